"""Context memory in Redis. An entry is its agent's alone, within one context, unless that agent shares it."""

from typing import Any

import msgspec
from redis.asyncio import Redis

from hyperframes.protocol import wire
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ForbiddenError, RejectedError
from hyperframes.protocol.storage import MAX_ENTRIES, MAX_ENTRY_BYTES, Entry
from hyperframes.sdk.bus import now

# KEYS: the entry, and the context's index of entries scored by expiry. ARGV: value, lifetime, limit.
_PUT = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now)
if not redis.call('ZSCORE', KEYS[2], KEYS[1]) and redis.call('ZCARD', KEYS[2]) >= tonumber(ARGV[3]) then
  return 0
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
redis.call('ZADD', KEYS[2], now + ARGV[2], KEYS[1])
if redis.call('PTTL', KEYS[2]) < tonumber(ARGV[2]) then redis.call('PEXPIRE', KEYS[2], ARGV[2]) end
return 1
"""
_AT_ONCE = 50


class _Stored(msgspec.Struct):
    version: int
    value: Any
    share_with: str | None


def index_key(context_id: str) -> str:
    """A sorted set whose members are the Redis keys of the context's entries."""
    return f"hf:memory:{{{context_id}}}"


def _redis_key(key: str) -> str:
    context_id, _, rest = key.partition(":")
    return f"{index_key(context_id)}:{rest}"


class Entries:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._put = redis.register_script(_PUT)

    async def get(self, call: Call) -> Any:
        entry, own = self._scoped(call)
        data = await self._redis.get(_redis_key(entry.key))
        stored = msgspec.json.decode(data, type=_Stored) if data else None
        if own:
            return stored and stored.value
        # An entry that is not there is refused too, so that nobody can probe for names.
        if stored is None or stored.share_with not in call.task(now()).seal.permissions:
            raise ForbiddenError(f"that entry is another agent's, and is not shared with {call.sender}")
        return stored.value

    async def readable(self, call: Call) -> list[tuple[str, Any]]:
        """All that `get` would give the caller, by key. The key that it asks with is where the page starts."""
        entry, _ = self._scoped(call)
        context_id, permissions = entry.key.partition(":")[0], call.task(now()).seal.permissions
        prefix = f"{index_key(context_id)}:"
        keys: list[Any] = await self._redis.zrange(index_key(context_id), 0, -1)
        listed = [key.decode().removeprefix(prefix) for key in keys]
        names = sorted(name for name in listed if f"{context_id}:{name}" > entry.key)
        page: list[tuple[str, Any]] = []
        size = 0
        for start in range(0, len(names), _AT_ONCE):
            batch = names[start : start + _AT_ONCE]
            for name, data in zip(batch, await self._redis.mget([prefix + n for n in batch]), strict=True):
                stored = msgspec.json.decode(data, type=_Stored) if data else None
                if (
                    data
                    and stored
                    and (name.startswith(f"{call.sender}:") or stored.share_with in permissions)
                ):
                    page.append((f"{context_id}:{name}", stored.value))
                    if (size := size + len(name) + len(data)) > MAX_ENTRY_BYTES:
                        return page
        return page

    async def put(self, call: Call) -> None:
        entry = self._own(call)
        data = wire.to_json(_Stored(1, entry.value, entry.share_with))
        if len(data) > MAX_ENTRY_BYTES:
            message = f"an entry may have {MAX_ENTRY_BYTES:,} bytes; store larger data as an artifact"
            raise RejectedError(message, code="oversized_entry")
        keys = _redis_key(entry.key), index_key(entry.key.partition(":")[0])
        if not await self._put(keys, (data, entry.ttl_ms, MAX_ENTRIES)):
            raise RejectedError(
                f"a context may have {MAX_ENTRIES:,} entries; delete some", code="too_many_entries"
            )

    async def delete(self, call: Call) -> None:
        key = self._own(call).key
        await self._redis.delete(_redis_key(key))
        await self._redis.zrem(index_key(key.partition(":")[0]), _redis_key(key))

    def _own(self, call: Call) -> Entry:
        entry, own = self._scoped(call)
        if not own:
            raise ForbiddenError(f"{call.sender} may change only its own entries")
        return entry

    @staticmethod
    def _scoped(call: Call) -> tuple[Entry, bool]:
        entry = call.args(Entry)
        context_id, agent, _ = entry.key.split(":", 2)
        if context_id != call.task(now()).header.context_id:
            raise ForbiddenError("that entry is of another context than the task")
        return entry, agent == call.sender
