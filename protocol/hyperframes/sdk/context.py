"""What a skill can see and do while it works on one frame."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Coroutine
from datetime import timedelta
from functools import cached_property
from hashlib import sha256 as hash_of
from pathlib import Path
from secrets import token_hex
from typing import Any, Protocol

import msgspec
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python

from hyperframes.protocol import ids, tracing, wire
from hyperframes.protocol.calls import Progress
from hyperframes.protocol.errors import SkillError
from hyperframes.protocol.frames import Frame, VerifiedFrame
from hyperframes.protocol.storage import ArtifactInfo, Entry, role_may_read
from hyperframes.protocol.wire import Scalar, Step, User
from hyperframes.sdk.artifacts import chunks_of
from hyperframes.sdk.bus import now
from hyperframes.sdk.logs import Log


class Artifact(BaseModel):
    """A file that travels by reference."""

    model_config = ConfigDict(frozen=True)

    artifact_id: str
    name: str
    media_type: str
    size: int
    sha256: str
    roles: list[str] | None = None
    agents: list[str] | None = None

    def readable_by(self, role: str | None) -> bool:
        return role_may_read(self.roles, (role,) if role else ())


class Store(Protocol):
    async def put(
        self,
        content: AsyncIterable[bytes],
        *,
        name: str,
        media_type: str,
        roles: list[str] | None,
        agents: list[str] | None,
    ) -> ArtifactInfo: ...

    def stream(
        self, artifact_id: str, *, expected: str | None, as_role: str | None
    ) -> AsyncIterator[bytes]: ...


class Platform(Protocol):
    """What lies outside the skill's process: the real services, or the test harness."""

    loop: asyncio.AbstractEventLoop
    log: Log
    scratch_root: Path

    def store(self, task: VerifiedFrame) -> Store: ...

    def progress(self, task: VerifiedFrame, progress: Progress) -> None: ...

    async def entry(self, task: VerifiedFrame, op: str, entry: Entry) -> Any: ...

    async def emit(
        self, task: VerifiedFrame, receiver: str, skill: str, payload: bytes
    ) -> list[VerifiedFrame]: ...


class Artifacts:
    """The artifacts in the skill's input, and those that it makes."""

    def __init__(self, store: Store, context: Context) -> None:
        self._store, self._context = store, context

    async def put(
        self,
        content: bytes | Path,
        *,
        name: str,
        media_type: str = "application/octet-stream",
        roles: list[str] | None = None,
        agents: list[str] | None = None,
    ) -> Artifact:
        """Store a file. `roles` and `agents` narrow who may read it."""
        info = await self._store.put(
            chunks_of(content), name=name, media_type=media_type, roles=roles, agents=agents
        )
        return Artifact(**msgspec.structs.asdict(info))

    def stream(self, artifact: Artifact, *, as_role: str | None = None) -> AsyncIterator[bytes]:
        """With `as_role`, raises ForbiddenError unless a user with that role may read it."""
        return self._store.stream(artifact.artifact_id, expected=artifact.sha256, as_role=as_role)

    async def read(self, artifact: Artifact, *, as_role: str | None = None) -> bytes:
        return b"".join([chunk async for chunk in self.stream(artifact, as_role=as_role)])

    async def download(self, artifact: Artifact, *, as_role: str | None = None) -> Path:
        """Stream it into the scratch folder. The file keeps the name's suffix, but not the name."""
        suffix = Path(artifact.name).suffix
        path = self._context.scratch / (
            token_hex(8) + (suffix if suffix[1:].isalnum() and len(suffix) < 16 else "")
        )
        with path.open("wb") as file:
            async for chunk in self.stream(artifact, as_role=as_role):
                file.write(chunk)
        return path


class Memory:
    """JSON values that last for the context, across crashes and re-runs. Keys are `context:agent:name`."""

    def __init__(self, platform: Platform, task: VerifiedFrame) -> None:
        self._platform, self._task = platform, task

    async def get(self, name: str, *, agent: str | None = None) -> Any:
        """The value, or None. Another `agent`'s entry raises ForbiddenError unless it was shared."""
        return await self._platform.entry(self._task, "get", Entry(self._key(name, agent)))

    async def put(
        self, name: str, value: Any, *, ttl: timedelta = timedelta(days=1), share_with: str | None = None
    ) -> None:
        """`share_with` names a permission: agents whose contract has it may read the entry."""
        entry = Entry(
            self._key(name), to_jsonable_python(value), ttl // timedelta(milliseconds=1), share_with
        )
        await self._platform.entry(self._task, "put", entry)

    async def readable(self) -> dict[tuple[str, str], Any]:
        """The agent's own entries and those shared with it, by agent and name."""
        found: dict[tuple[str, str], Any] = {}
        after = self._key("-", "-")  # Before the name of any agent.
        while page := await self._platform.entry(self._task, "readable", Entry(after)):
            for after, value in page:
                _, agent, name = after.split(":", 2)
                found[agent, name] = value
        return found

    async def delete(self, name: str) -> None:
        await self._platform.entry(self._task, "delete", Entry(self._key(name)))

    def _key(self, name: str, agent: str | None = None) -> str:
        return f"{self._task.header.context_id}:{agent or self._task.header.receiver}:{name}"


class Context:
    def __init__(self, task: VerifiedFrame, platform: Platform) -> None:
        self._task, self._platform = task, platform
        self.steps: list[Step] = []
        self.metadata: dict[str, Scalar] = {}
        """The reply's metadata so far. The request's is `frame.metadata`."""
        self.sources: list[VerifiedFrame] = []
        """Replies to this skill's own emits, which its reply will cite."""

    @cached_property
    def frame(self) -> Frame:
        return self._task.view()

    @property
    def user(self) -> User:
        return self._task.seal.user

    @property
    def idempotency_key(self) -> str:
        """The same on every re-run and retry of this step, and on no other step. Give it to outside systems."""
        asked = self._task.header
        if asked.idempotency_key is None:
            return asked.frame_id
        # With the context in it, a caller cannot choose a key that suppresses somebody else's effect.
        return ids.digest(f"{asked.context_id} {asked.idempotency_key}")

    @property
    def reply_id(self) -> str:
        """The frame id that this skill's reply will have."""
        asked = self._task.header
        return ids.reply_id(asked.receiver, asked.anchor, asked.frame_id)

    @property
    def traceparent(self) -> str:
        """W3C trace context under which the skill's own spans and outgoing requests belong."""
        place = tracing.place_of(self._task.header)
        return place.under(
            tracing.span_id("process", self._task.header.frame_id), sampled=place.sampled is not False
        )

    @cached_property
    def log(self) -> Log:
        """`ctx.log.info("event_name", field=…)` writes a line with the frame, context, run and trace ids."""
        return self._platform.log.about(self._task)

    @cached_property
    def artifacts(self) -> Artifacts:
        return Artifacts(self._platform.store(self._task), self)

    @cached_property
    def memory(self) -> Memory:
        return Memory(self._platform, self._task)

    @cached_property
    def scratch(self) -> Path:
        """A private folder, in memory where the system has such storage, wiped when the skill returns."""
        return Path(tempfile.mkdtemp(prefix=f"hyperframes-{os.getpid()}-", dir=self._platform.scratch_root))

    def wipe(self) -> None:
        if "scratch" in self.__dict__:
            shutil.rmtree(self.__dict__.pop("scratch"), ignore_errors=True)

    def progress(self, message: str = "", fraction: float | None = None, *, text: str | None = None) -> None:
        """Show progress, or a piece of streamed `text`, to whoever watches. It never blocks and may be lost."""
        progress = Progress(message[:1000], fraction, text)
        self._platform.loop.call_soon_threadsafe(self._platform.progress, self._task, progress)

    def add_step(self, step: str, *, data: bytes | None = None, sha256: str | None = None) -> None:
        """Add a provenance step, with the data that it read or made, or that data's SHA-256 in hex."""
        digest = hash_of(data).hexdigest() if data is not None else sha256
        if digest is None or len(self.steps) >= wire.MAX_STEPS:
            raise SkillError(f"a reply has up to {wire.MAX_STEPS} steps, each with data= or sha256=")
        self.steps.append(Step(step, f"sha256:{digest.removeprefix('sha256:')}", now()))

    def set_metadata(self, key: str, value: Scalar) -> None:
        """Metadata outlives erasure, so keep personal data out of it."""
        self.metadata[key] = value

    def report_usage(
        self,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cached_tokens: int = 0,
        cost: float = 0.0,
        calls: int = 1,
    ) -> None:
        """Count spending on a model or a paid service against the run's budget. Reports add up."""
        spent = {
            "usage_input_tokens": input_tokens,
            "usage_output_tokens": output_tokens,
            "usage_cached_tokens": cached_tokens,
            "usage_cost": float(cost),
            "usage_calls": calls,
        }
        for key, amount in spent.items():
            before = self.metadata.get(key)
            self.metadata[key] = amount + (before if isinstance(before, int | float) else 0)

    async def emit(self, receiver: str, skill: str, payload: Any) -> list[Frame]:
        """Ask another agent, whose contract must list this one among its `callers`."""
        replies = await self._platform.emit(
            self._task, receiver, skill, wire.to_json(to_jsonable_python(payload))
        )
        self.sources += replies
        return [reply.view() for reply in replies]

    def wait[T](self, work: Coroutine[Any, Any, T]) -> T:
        """From a plain function: run one of the coroutines above and give its result."""
        return asyncio.run_coroutine_threadsafe(work, self._platform.loop).result()
