"""The engine's state in Redis. All of a partition's keys share one hash tag.

s:<tree>   hash of the tree's rows; `v` is a stamp that no other commit ever has
e:<tree>   list of its events
g:<tree>   tombstone of an archived tree: its generation
d:<hash>   a definition
due        sorted set of trees, by when each next needs attention
index      sorted set of live runs and open tasks (see core.listings)
low        the server's replication id, the ledger sequence up to which all is committed here, the last replay's time
"""

import heapq
from collections.abc import Iterable, Sequence
from hashlib import sha1
from importlib.resources import files
from itertools import islice
from typing import Any, NamedTuple, cast

from redis.asyncio import Redis

from hyperframes.protocol import ids, wire
from hyperframes.sdk.bus import now
from hyperframes.sdk.redis_link import OUTAGE as OUTAGE

TOMBSTONE_SECONDS = 150
COMMITTED, CONFLICT, NO_DEFINITION = 1, 0, 2

_ROSTER = "hf:engine:{all}:roster"
_SCHEDULES = "hf:engine:{all}:schedules"

_ATTEND = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - ARGV[2])
return redis.call('ZRANGE', KEYS[1], 0, -1)
"""
_ROWS_OF_KINDS = """
local found = {}
for _, name in ipairs(redis.call('HKEYS', KEYS[1])) do
  if string.find(ARGV[1], string.sub(name, 1, 1), 1, true) then
    found[#found + 1] = name
    found[#found + 1] = redis.call('HGET', KEYS[1], name)
  end
end
return found
"""
_LOW_WATER = """
local server = string.match(redis.call('INFO', 'replication'), 'master_replid:(%w+)')
local known = redis.call('HMGET', KEYS[1], 'server', 'sequence', 'replayed')
local replayed = known[3] or '0'
if known[1] ~= server then
  if ARGV[2] ~= server then return {replayed, server, known[2] or '0'} end
  if known[1] then replayed = ARGV[3] end
end
if known[1] ~= server or known[2] ~= ARGV[1] then
  redis.call('HSET', KEYS[1], 'server', server, 'sequence', ARGV[1], 'replayed', replayed)
end
return {replayed}
"""


class Commit(NamedTuple):
    """The fields that commit.lua reads, in its order. Rows and events are given by their sizes."""

    tree: str
    expected: str
    definition: str
    revives: str
    rows: list[str | int]
    dropped: list[str]
    events: list[int]
    due: str
    listed: list[str]
    unlisted: list[str]
    grave: str


class Gap(NamedTuple):
    """Commits for frames after this ledger sequence may have been lost by the time of this server."""

    server: str
    after: int


class Store:
    def __init__(self, redis: Redis, partitions: int, instance: str) -> None:
        self.redis: Any = redis
        self.partitions, self.instance = partitions, instance
        self.replayed_at = 0
        """The latest of the partitions' replays, known for each before it opens."""
        self._prefixes = [f"hf:engine:{{{partition}}}:" for partition in range(partitions)]
        # Nobody else loads this text, so a server that does not know it is not the one that we last spoke to.
        self._commit = f"{files('hyperframes.engine').joinpath('commit.lua').read_text()}-- {instance}"
        self._commit_sha = sha1(self._commit.encode(), usedforsecurity=False).hexdigest()

    def partition(self, tree: str) -> int:
        return ids.partition(tree, self.partitions)

    def _key(self, kind: str, tree: str) -> str:
        return f"{self._prefixes[self.partition(tree)]}{kind}:{tree}"

    async def prepare(self) -> None:
        await self.redis.script_load(self._commit)

    async def commit(self, batches: dict[int, tuple[list[Commit], list[bytes]]]) -> list[list[int]]:
        """One round trip, and so one fsync, for all partitions."""
        pipeline = self.redis.pipeline(transaction=False)
        for partition, (commits, content) in batches.items():
            arguments = wire.pack(commits), b"".join(content), TOMBSTONE_SECONDS
            pipeline.evalsha(self._commit_sha, 1, self._prefixes[partition], *arguments)
        return cast(list[list[int]], await pipeline.execute())

    async def load(self, trees: Sequence[str]) -> list[tuple[dict[str, bytes], str | None]]:
        """Each tree's rows, and its tombstone."""
        pipeline = self.redis.pipeline(transaction=False)
        for tree in trees:
            pipeline.hgetall(self._key("s", tree)).get(self._key("g", tree))
        found = await pipeline.execute()
        return [
            ({name.decode(): row for name, row in rows.items()}, grave and grave.decode())
            for rows, grave in zip(found[::2], found[1::2], strict=True)
        ]

    async def rows(self, wanted: Sequence[tuple[str, Sequence[str]]]) -> list[dict[str, bytes]]:
        """For each tree, those of the named rows that it has."""
        pipeline = self.redis.pipeline(transaction=False)
        for tree, names in wanted:
            pipeline.hmget(self._key("s", tree), names)
        return [
            {name: row for name, row in zip(names, rows, strict=True) if row}
            for (_, names), rows in zip(wanted, await pipeline.execute(), strict=True)
        ]

    async def rows_of_kinds(self, tree: str, initials: str) -> dict[str, bytes]:
        found = await self.redis.eval(_ROWS_OF_KINDS, 1, self._key("s", tree), initials)
        return {name.decode(): row for name, row in zip(found[::2], found[1::2], strict=True)}

    async def events(self, tree: str, after: int, until: int) -> list[bytes]:
        return await self.redis.lrange(self._key("e", tree), after, until - 1) if until > after else []

    async def definition(self, tree: str, name: str) -> bytes | None:
        return cast(bytes | None, await self.redis.get(f"{self._prefixes[self.partition(tree)]}d:{name}"))

    async def define(self, tree: str, name: str, source: bytes) -> None:
        await self.redis.set(f"{self._prefixes[self.partition(tree)]}d:{name}", source)

    async def due(self, partitions: Iterable[int], by: int, limit: int) -> list[tuple[str, int]]:
        pipeline = self.redis.pipeline(transaction=False)
        for partition in partitions:
            pipeline.zrangebyscore(self._prefixes[partition] + "due", 0, by, 0, limit, withscores=True)
        return [(tree.decode(), int(at)) for found in await pipeline.execute() for tree, at in found]

    async def postpone(self, tree: str, until: int) -> None:
        await self.redis.zadd(self._prefixes[self.partition(tree)] + "due", {tree: until}, xx=True)

    async def shelves(
        self, shelves: Sequence[str], beyond: str, limit: int, *, newest_first: bool
    ) -> list[str]:
        """The next entries of these shelves of the index, without the shelf's name. Each is `time|id`."""
        pipeline = self.redis.pipeline(transaction=False)
        for key in (prefix + "index" for prefix in self._prefixes):
            for shelf in shelves:
                if newest_first:
                    pipeline.zrevrangebylex(key, f"({shelf}{beyond or '~'}", f"({shelf}", 0, limit)
                else:
                    pipeline.zrangebylex(key, f"({shelf}{beyond}", f"({shelf}~", 0, limit)
        found = [[entry.decode().partition("|")[2] for entry in part] for part in await pipeline.execute()]
        return list(islice(dict.fromkeys(heapq.merge(*found, reverse=newest_first)), limit))

    async def count(self, shelf: str) -> int:
        pipeline = self.redis.pipeline(transaction=False)
        for prefix in self._prefixes:
            pipeline.zlexcount(prefix + "index", f"({shelf}", f"({shelf}~")
        return sum(await pipeline.execute())

    async def low_water(self, partition: int, acked: int, replayed_on: str = "") -> Gap | None:
        """Raise the mark to `acked`, unless the server has changed and the gap has not been replayed on it."""
        key = self._prefixes[partition] + "low"
        replayed_at, *gap = await self.redis.eval(_LOW_WATER, 1, key, acked, replayed_on, now())
        self.replayed_at = max(self.replayed_at, int(replayed_at))
        return Gap(gap[0].decode(), int(gap[1])) if gap else None

    async def attend(self, absent_after_ms: int) -> list[str]:
        """Say that this replica is alive, and learn which are."""
        present = await self.redis.eval(_ATTEND, 1, _ROSTER, self.instance, absent_after_ms)
        return sorted(name.decode() for name in present)

    async def leave(self) -> None:
        await self.redis.zrem(_ROSTER, self.instance)

    async def schedules_served(self) -> dict[str, int]:
        """For each schedule, the time up to which it has fired."""
        return {name.decode(): int(at) for name, at in (await self.redis.hgetall(_SCHEDULES)).items()}

    async def serve_schedule(self, name: str, until: int | None) -> None:
        await (self.redis.hset(_SCHEDULES, name, until) if until else self.redis.hdel(_SCHEDULES, name))
