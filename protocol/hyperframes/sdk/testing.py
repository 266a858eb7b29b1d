"""Testing an agent: `Harness` calls a skill with its contract enforced and no servers."""

import asyncio
import mimetypes
from collections.abc import AsyncIterable, AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import Any

import msgspec
from pydantic_core import to_json

from hyperframes.protocol import compose, ids, names, wire
from hyperframes.protocol.calls import Progress
from hyperframes.protocol.errors import ForbiddenError, RejectedError, SetupError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.storage import ArtifactInfo, Entry, role_may_read
from hyperframes.protocol.team import load_team
from hyperframes.protocol.wire import Record, Seal, Sealed, Step, User
from hyperframes.sdk.agent import Agent
from hyperframes.sdk.bus import now
from hyperframes.sdk.context import Artifact, Context
from hyperframes.sdk.logs import Log
from hyperframes.sdk.watch import read_files

__all__ = ["Harness", "Result"]


@dataclass(frozen=True)
class Result:
    payload: Any
    metadata: dict[str, Any]
    steps: list[Step]
    progress: list[Progress]


class Harness:
    """Artifacts and memory are kept in this object. Errors, the router's refusals among them, are raised."""

    def __init__(self, agent: Agent, scratch: Path, *, project: Path = Path()) -> None:
        self.scratch_root = scratch
        self.log = Log(agent.name)
        self._agent = agent
        self._team = load_team(read_files(project), only=agent.name)
        self._seed = token_hex(16)
        self._artifacts: dict[str, tuple[ArtifactInfo, bytes]] = {}
        self._entries: dict[str, Any] = {}
        self._progress: list[Progress] = []
        self._readable: set[str] = set()

    def upload(
        self, content: Path | bytes, *, name: str | None = None, media_type: str | None = None, **access: Any
    ) -> Artifact:
        """Make an artifact to pass as input. `access` takes `roles` and `agents`."""
        name = name or (content.name if isinstance(content, Path) else "upload")
        data = content.read_bytes() if isinstance(content, Path) else content
        media_type = media_type or mimetypes.guess_type(name)[0] or "application/octet-stream"
        return Artifact(**msgspec.structs.asdict(self._keep(data, name, media_type, **access)))

    def read(self, artifact: Artifact | Mapping[str, Any]) -> bytes:
        return self._artifacts[Artifact.model_validate(artifact).artifact_id][1]

    async def call(
        self,
        skill: str,
        payload: Any,
        *,
        roles: Sequence[str] = ("admin",),
        metadata: Mapping[str, Any] | None = None,
        version: str | None = None,
        anchor: datetime | None = None,
        idempotency_key: str | None = None,
        frame_id: str | None = None,
    ) -> Result:
        """Calls share one context, so memory carries over.

        Repeat an `idempotency_key` to play a retry, and its `frame_id` too to play a re-run after a crash.
        """
        self.loop = asyncio.get_running_loop()
        contract = self._team.skill(self._agent.name, skill)
        version = version or contract.contract.version
        body, self._progress = to_json(payload), []
        contract.check_input(wire.PAYLOAD.decode(body), version)
        if contract.must_fall_back(dict(metadata or {})):
            return Result(
                contract.contract.at(version).error_handling.fallback_value, {"fallback": True}, [], []
            )
        task = self._task(skill, body, version, User("tester", tuple(roles)), anchor)
        task.header.frame_id = frame_id or ids.frame_id(names.LOCAL, task.header.anchor, token_hex(16))
        task.header.metadata = dict(metadata or {})
        task.header.idempotency_key = idempotency_key or token_hex(16)
        self._readable |= set(ids.artifact_ids(body))
        context = Context(task, self)
        try:
            result = await self._agent.find(skill, version).run(body, context, None)
        finally:
            context.wipe()
        if len(result) > wire.MAX_PAYLOAD_BYTES:
            raise wire.oversized(len(result))
        contract.check_output(wire.PAYLOAD.decode(result), version)
        await asyncio.sleep(0)  # Lets the last progress reports arrive.
        return Result(wire.PAYLOAD.decode(result), dict(context.metadata), context.steps, self._progress)

    def _task(
        self, skill: str, body: bytes, version: str, user: User, anchor: datetime | None
    ) -> VerifiedFrame:
        at = round(anchor.timestamp() * 1000) if anchor else now()
        name = self._agent.name
        draft = compose.root(names.LOCAL, seed=self._seed, receiver=name, skill=skill, payload=body, now=at)
        seal = Seal(
            key_id="", frame_hash="", received_at=at, anchor=at, user=user, rule_set="", version=version
        )
        return VerifiedFrame(
            draft.header, seal, Sealed(b"", b"", b""), Record(b"", b"", b"", b"", draft.salt, body)
        )

    def _keep(self, data: bytes, name: str, media_type: str, **access: Any) -> ArtifactInfo:
        artifact_id = ids.artifact_prefix(self._agent.name, "") + token_hex(16)
        info = ArtifactInfo(artifact_id, name, media_type, len(data), sha256(data).hexdigest(), **access)
        self._artifacts[artifact_id] = info, data
        return info

    # The rest is the platform, as a skill's context sees it.

    def store(self, task: VerifiedFrame) -> Harness:
        return self

    async def put(
        self, content: AsyncIterable[bytes], *, name: str, media_type: str, **access: Any
    ) -> ArtifactInfo:
        info = self._keep(b"".join([chunk async for chunk in content]), name, media_type, **access)
        self._readable.add(info.artifact_id)
        return info

    async def stream(
        self, artifact_id: str, *, expected: str | None, as_role: str | None
    ) -> AsyncIterator[bytes]:
        info, data = self._artifacts[artifact_id]
        if artifact_id not in self._readable or (as_role and not role_may_read(info.roles, (as_role,))):
            raise ForbiddenError(f"{as_role or self._agent.name} may not read {artifact_id}")
        yield data

    def progress(self, task: VerifiedFrame, progress: Progress) -> None:
        self._progress.append(progress)

    async def entry(self, task: VerifiedFrame, op: str, entry: Entry) -> Any:
        try:
            msgspec.json.decode(wire.to_json(entry), type=Entry)
        except msgspec.ValidationError as error:
            raise RejectedError(f"bad arguments for memory.{op}: {error}", code="bad_request") from error
        if op == "readable":
            kept = sorted(self._entries.items())
            return [(key, value) for key, value in kept if key > entry.key and value is not None]
        if entry.key.split(":")[1] != self._agent.name:
            raise ForbiddenError(f"{entry.key} is not shared with {self._agent.name}")
        if op != "get":
            self._entries[entry.key] = entry.value
        return self._entries.get(entry.key)

    async def emit(
        self, task: VerifiedFrame, receiver: str, skill: str, payload: bytes
    ) -> list[VerifiedFrame]:
        raise SetupError(
            "a skill that asks another agent needs a real stack; use the `hyperframes_stack` fixture"
        )
