"""Erasing artifacts and context memory, for the auditor alone. Every step can be repeated."""

import asyncio
from collections.abc import AsyncIterator

from redis.asyncio import Redis
from redis.exceptions import ResponseError

from hyperframes.memory.entries import index_key
from hyperframes.protocol import ids, names
from hyperframes.protocol.audits import Erase, Uploads, UploadsQuery
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ForbiddenError, UnavailableError
from hyperframes.sdk.node import Node
from hyperframes.sdk.redis_link import one_server, primaries
from hyperframes.sdk.streams import Stored, Stream

_REWRITE_SECONDS = 600.0
_UPLOADS_PER_CALL = 50


def _subjects(artifact_id: str) -> str:
    """Those of one artifact or, given only a prefix, of all that have it."""
    return ".".join([names.ARTIFACT_SUBJECTS, *filter(None, artifact_id.split("-")[1:]), ">"])


class Erasure:
    def __init__(self, node: Node, redis: Redis) -> None:
        self._node, self._redis = node, redis
        self._stream = Stream(node, names.ARTIFACT_STREAM, silence_seconds=10)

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
        await self._stream.end()
        await self._delete([*prefixes, *what.uploads])

    async def _delete(self, prefixes: list[str]) -> None:
        for doomed in prefixes:
            async for stored in self._stored(_subjects(doomed), 0):
                await self._stream.destroy(stored.seq)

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

    async def _stored(self, subjects: str, after: int) -> AsyncIterator[Stored]:
        while stored := await self._stream.peek(after + 1, subjects):
            yield stored
            after = stored.seq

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
