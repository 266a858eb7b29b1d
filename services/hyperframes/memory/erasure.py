"""Erasing artifacts and context memory, for the auditor alone. Every step can be repeated."""

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime

import msgspec
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from hyperframes.memory.entries import index_key
from hyperframes.protocol import ids, names, wire
from hyperframes.protocol.audits import Erase, Uploads, UploadsQuery
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ForbiddenError, UnavailableError
from hyperframes.sdk.node import Node
from hyperframes.sdk.redis_link import one_server, primaries

_SILENCE_SECONDS = 10.0
_REWRITE_SECONDS = 600.0
_UPLOADS_PER_CALL = 50
_NO_MESSAGE = 10037


class _Stored(msgspec.Struct):
    seq: int
    subject: str
    time: datetime


class _Response(msgspec.Struct):
    message: _Stored | None = None
    error: dict[str, int | str] | None = None


def _subjects(artifact_id: str) -> str:
    """Those of one artifact or, given only a prefix, of all that have it."""
    return ".".join([names.ARTIFACT_SUBJECTS, *filter(None, artifact_id.split("-")[1:]), ">"])


class Erasure:
    def __init__(self, node: Node, redis: Redis) -> None:
        self._node, self._redis = node, redis

    async def erase(self, call: Call) -> None:
        """Going by prefix also finds what a crashed skill stored and never named."""
        what = _from_auditor(call).args(Erase)
        prefixes = [
            ids.artifact_prefix(maker, each) for each, makers in what.contexts.items() for maker in makers
        ]
        await self._delete([*prefixes, *what.uploads])
        for context_id in what.contexts:
            index = index_key(context_id)
            await self._redis.delete(index, *await self._redis.zrange(index, 0, -1))
        if what.contexts:
            await self._rewrite_logs()
        # A NATS leader that had just been replaced may have said that there was nothing more.
        await self._delete([*prefixes, *what.uploads])

    async def _delete(self, prefixes: list[str]) -> None:
        for doomed in prefixes:
            async for stored in self._stored(_subjects(doomed), 0):
                # Deleting overwrites the bytes on disk. It fails if a repeat of this call came first.
                failed = (await self._api("DELETE", {"seq": stored.seq})).error
                if failed and (await self._api("GET", {"seq": stored.seq})).message:
                    raise UnavailableError(
                        f"NATS will not erase: {failed.get('description')}", code="bus_error"
                    )

    async def uploads(self, call: Call) -> Uploads:
        """Found by their first chunks, so that one that was broken off is found too."""
        query = _from_auditor(call).args(UploadsQuery)
        prefix = ids.artifact_prefix(query.maker, "")
        found: list[str] = []
        after = query.after
        async for stored in self._stored(_subjects(prefix).replace(">", "*.0"), after):
            if stored.time.timestamp() * 1000 >= query.before or len(found) >= _UPLOADS_PER_CALL:
                break
            found.append(prefix + stored.subject.split(".")[-2])
            after = stored.seq
        return Uploads(found, after)

    async def _stored(self, subjects: str, after: int) -> AsyncIterator[_Stored]:
        while True:
            response = await self._api("GET", {"seq": after + 1, "next_by_subj": subjects})
            if response.error and response.error.get("err_code") != _NO_MESSAGE:
                raise UnavailableError(f"NATS says: {response.error.get('description')}", code="bus_error")
            if response.message is None:
                return
            yield response.message
            after = response.message.seq

    async def _api(self, verb: str, request: dict[str, int | str]) -> _Response:
        subject = f"$JS.API.STREAM.MSG.{verb}.{names.ARTIFACT_STREAM}"
        if (answer := await self._node.bus.request(subject, wire.to_json(request), _SILENCE_SECONDS)) is None:
            raise UnavailableError("the artifact store does not answer; try again", code="bus_down")
        return msgspec.json.decode(answer.data, type=_Response)

    async def _rewrite_logs(self) -> None:
        """Redis's log keeps deleted values, the engine's too, until a rewrite that began after they went."""
        settings = self._node.settings
        async with asyncio.timeout(_REWRITE_SECONDS), primaries(self._redis, settings) as servers:
            for primary in servers:
                if not await _rewrite_log(primary):
                    continue
                state = await primary.info("replication")
                written = state["master_repl_offset"]
                for place in (state[f"slave{n}"] for n in range(state["connected_slaves"])):
                    async with one_server(settings, place["ip"], place["port"]) as replica:
                        while (await replica.info("replication"))["master_repl_offset"] < written:
                            await asyncio.sleep(0.02)
                        await _rewrite_log(replica)


async def _rewrite_log(server: Redis) -> bool:
    """Says whether the server keeps a log at all."""
    if not (await _at_rest(server))["aof_enabled"]:
        return False
    try:
        await server.bgrewriteaof()
    except ResponseError as error:
        if "in progress" not in str(error):
            raise
    if (await _at_rest(server))["aof_last_bgrewrite_status"] != "ok":
        raise UnavailableError("Redis could not rewrite its log; see its own log", code="redis_down")
    return True


async def _at_rest(server: Redis) -> dict[str, object]:
    while True:
        state: dict[str, object] = await server.info("persistence")
        if not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"]):
            return state
        await asyncio.sleep(0.02)


def _from_auditor(call: Call) -> Call:
    if call.sender != names.AUDITOR:
        raise ForbiddenError("only the auditor erases; use `hyperframes forget`")
    return call
