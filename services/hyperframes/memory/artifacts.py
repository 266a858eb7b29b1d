"""Artifacts in JetStream: a message for each chunk, then one for the manifest. The first write of each wins.

Subjects are `hf.artifact.<maker's tag>.<rest of the id>.<chunk index, or "manifest">`.
"""

import msgspec
import nats.errors
from nats.js import errors as js_errors
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from hyperframes.protocol import ids, names, wire
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ForbiddenError, NotFoundError, RejectedError, UnavailableError
from hyperframes.protocol.storage import (
    CHUNK_BYTES,
    ArtifactInfo,
    Manifest,
    ReadArtifact,
    WriteChunk,
    role_may_read,
)
from hyperframes.sdk import disk
from hyperframes.sdk.bus import now, status_of
from hyperframes.sdk.node import Answer, Node
from hyperframes.sdk.streams import insist

MANIFEST = "manifest"
_FIRST_WRITE_ONLY = {"Nats-Expected-Last-Subject-Sequence": "0"}
_ALREADY_WRITTEN = 10071
_NO_LEADER = 10008
_SILENCE_SECONDS = 5.0
_ELECTION_SECONDS = 20.0

# A NATS cluster that has lost a server is silent until it has a new leader. Reads and writes are safe to repeat.
_through_elections = retry(
    retry=retry_if_exception(lambda error: isinstance(error, UnavailableError) and error.code == "bus_down"),
    stop=stop_after_delay(_ELECTION_SECONDS),
    wait=wait_fixed(0.2),
    reraise=True,
)


def subject(artifact_id: str, part: int | str) -> str:
    _, tag, rest = artifact_id.split("-")
    return f"{names.ARTIFACT_SUBJECTS}.{tag}.{rest}.{part}"


class Artifacts:
    def __init__(self, node: Node) -> None:
        self._node, self._disk = node, disk.Disk(node.settings)

    async def write(self, call: Call) -> None:
        chunk = call.args(WriteChunk)
        self._check_maker(call, chunk.artifact_id)
        if not 0 < len(call.body) <= CHUNK_BYTES:
            raise RejectedError(f"a chunk has 1 to {CHUNK_BYTES} bytes", code="bad_request")
        await self._store(subject(chunk.artifact_id, chunk.index), call.body)

    async def commit(self, call: Call) -> None:
        info = call.args(ArtifactInfo)
        context_id = self._check_maker(call, info.artifact_id)
        user = call.grant.seal.user if call.grant else self._node.user_of(call)
        manifest = Manifest(1, info, call.sender, user.id, context_id or None, now())
        await self._store(subject(info.artifact_id, MANIFEST), wire.to_json(manifest))

    async def stat(self, call: Call) -> Manifest:
        wanted = call.args(ReadArtifact)
        # A caller with no claim on the id is refused before the look-up, and so learns nothing.
        if self._is_agent(call):
            task = call.task(now()).header
            own = wanted.artifact_id.startswith(ids.artifact_prefix(call.sender, task.context_id))
            if not own and wanted.artifact_id not in task.artifacts:
                raise ForbiddenError(f"{wanted.artifact_id} was not handed to this task of {call.sender}")
        manifest = msgspec.json.decode(await self._load(wanted.artifact_id, MANIFEST), type=Manifest)
        self._check_reader(call, wanted, manifest)
        return manifest

    async def read(self, call: Call) -> Answer:
        info, index = (await self.stat(call)).info, call.args(ReadArtifact).index
        return Answer(info, await self._load(info.artifact_id, index) if info.size else b"")

    def _is_agent(self, call: Call) -> bool:
        return (
            call.sender not in names.SERVICES
            and self._node.project.current.declared_user(call.sender) is None
        )

    def _check_maker(self, call: Call, artifact_id: str) -> str:
        task = call.task(now()) if self._is_agent(call) else call.grant
        context_id = task.header.context_id if task else ""
        if not artifact_id.startswith(ids.artifact_prefix(call.sender, context_id)):
            raise ForbiddenError(f"{artifact_id} is not an id that {call.sender} may write here")
        return context_id

    def _check_reader(self, call: Call, wanted: ReadArtifact, manifest: Manifest) -> None:
        info = manifest.info
        if self._is_agent(call):
            if info.agents is not None and call.sender not in (manifest.maker, *info.agents):
                raise ForbiddenError(f"{info.artifact_id} is not for {call.sender} to read")
        elif call.sender not in names.CORE:
            user = self._node.user_of(call)
            shown = wanted.shown and call.sender == names.GATEWAY
            if not (shown or user.id == manifest.user or "admin" in user.roles):
                raise ForbiddenError(f"{info.artifact_id} belongs to another user")
            if not role_may_read(info.roles, user.roles):
                raise ForbiddenError(f"{info.artifact_id} is only for the roles {_listed(info)}")
        if wanted.as_role is not None and not role_may_read(info.roles, (wanted.as_role,)):
            raise ForbiddenError(f"{info.artifact_id} is only for the roles {_listed(info)}")

    @_through_elections
    async def _store(self, where: str, data: bytes) -> None:
        if self._disk.free_bytes() < disk.KEPT_FROM_NEW_WORK:
            raise disk.no_room("store_full")
        ack = await self._node.bus.request(where, data, _SILENCE_SECONDS, _FIRST_WRITE_ONLY)
        error = wire.PAYLOAD.decode(ack.data).get("error") if ack else None
        if ack is None or (error and error.get("err_code") == _NO_LEADER):
            raise UnavailableError("the artifact store does not answer; try again", code="bus_down")
        if error and error.get("err_code") != _ALREADY_WRITTEN:
            message = f"the artifact store refuses writes ({error.get('description')}); free disk space"
            raise UnavailableError(message, code="store_full")

    @_through_elections
    async def _load(self, artifact_id: str, part: int | str) -> bytes:
        where = subject(artifact_id, part)
        found = await self._node.bus.request(
            f"$JS.API.DIRECT.GET.{names.ARTIFACT_STREAM}.{where}", b"", _SILENCE_SECONDS
        )
        if found is not None and status_of(found) is None:
            return found.data
        # Any replica answers a direct get, and one may lag. Only the leader can say that there is nothing.
        if stored := await insist(lambda: self._ask_leader(where)):
            return stored
        raise NotFoundError(f"there is no artifact {artifact_id}; it may have been erased")

    async def _ask_leader(self, where: str) -> bytes | None:
        try:
            return (await self._node.js.get_last_msg(names.ARTIFACT_STREAM, where)).data
        except js_errors.NotFoundError:
            return None
        except (nats.errors.Error, TimeoutError) as error:
            raise UnavailableError(
                "the artifact store does not answer; try again", code="bus_down"
            ) from error


def _listed(info: ArtifactInfo) -> str:
    return ", ".join(dict.fromkeys(["admin", *(info.roles or ())]))
