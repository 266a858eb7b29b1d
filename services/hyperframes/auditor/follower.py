"""Keeping the index up with the streams: lazily, in large batches, or at once when an answer depends on it."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from hyperframes.auditor.index import Index, discard, place
from hyperframes.auditor.scan import Scan
from hyperframes.protocol import names, wire
from hyperframes.protocol.errors import HyperFramesError, RejectedError, UnavailableError
from hyperframes.protocol.wire import Record
from hyperframes.sdk.node import Node
from hyperframes.sdk.streams import Message, Stream

_LAZY_SECONDS = 0.5
_COMMIT_SECONDS = 2.0
_READS_AT_ONCE = 32


class Follower:
    def __init__(self, node: Node, index: Index) -> None:
        self.node, self.index = node, index
        self.partitions = [Stream(node, names.stream(number)) for number in range(node.partitions)]
        self.checkpoints = Stream(node, names.CHECKPOINT_STREAM)
        self._scans = {
            stream.name: Scan(stream, index.cursor(stream.name))
            for stream in (*self.partitions, self.checkpoints)
        }
        self._checkpoints_lock = asyncio.Lock()
        self._waiting: list[asyncio.Future[None]] = []
        self._wanted = asyncio.Event()
        self._committed = time.monotonic()

    async def start(self) -> None:
        """Returns once the index is up to date."""
        while True:
            try:
                await self._round()
                break
            except UnavailableError as error:
                self.node.log.warning("ledger_unreachable", error=error.message)
                await asyncio.sleep(_LAZY_SECONDS)
        self.node.spawn(self._follow())

    async def catch_up(self) -> None:
        """Returns once everything that was recorded before this call is in the index."""
        self._waiting.append(waiter := asyncio.get_running_loop().create_future())
        self._wanted.set()
        await waiter

    async def lag(self) -> dict[tuple[str, ...], int]:
        """How many ledger messages are not yet in the index."""
        return {(): sum([max(await s.end() - self._scans[s.name].cursor, 0) for s in self.partitions])}

    async def catch_up_checkpoints(self) -> int:
        """Gives the sequence of the last one."""
        async with self._checkpoints_lock:
            stream, end = self.checkpoints, await self._end(self.checkpoints)
            if end < self._scans[stream.name].cursor:
                self.node.log.error("checkpoints_behind_index", remedy="run `hyperframes audit --against`")
                self.index.db.execute("DELETE FROM checkpoints")
                self._scans[stream.name] = Scan(stream, 0)
            await self._read(stream, end, self.index.add_checkpoints)
            return end

    async def message(self, partition: int, origin: int) -> Message | None:
        """A message, wherever erasure has put it."""
        for again in (False, True):
            if again:
                await self.catch_up()
            for sequence in self.index.copies(partition, origin):
                if message := await self.partitions[partition].get(sequence):
                    return message
        return None

    async def records(self, positions: Sequence[int], *, strict: bool = True) -> dict[int, Record]:
        """The records at these positions. If `strict`, one that was removed or replaced is an error."""
        wanted: dict[tuple[int, int], list[int]] = {}
        for at in sorted(positions):
            wanted.setdefault(place(at)[:2], []).append(at)
        found, origins = {}, list(wanted)
        for start in range(0, len(origins), _READS_AT_ONCE):
            some = origins[start : start + _READS_AT_ONCE]
            for origin, message in zip(
                some, await asyncio.gather(*(self.message(*o) for o in some)), strict=True
            ):
                frames = wire.parse(wire.RECORDS, message.data, "ledger message").frames if message else []
                for at in wanted[origin]:
                    slot = place(at)[2]
                    if slot < len(frames) and (not strict or self.index.holds(at, frames[slot].seal)):
                        found[at] = frames[slot]
                    elif strict:
                        text = f"message {origin[1]} of {names.stream(origin[0])} was removed or changed"
                        raise RejectedError(f"{text}; run `hyperframes audit`", code="ledger_damaged")
        return found

    async def _follow(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _LAZY_SECONDS)
            self._wanted.clear()
            waiting, self._waiting = self._waiting, []
            failure = None
            try:
                await self._round()
            except HyperFramesError as error:
                failure = error.failure()
            for waiter in waiting:
                if failure and not waiter.done():
                    waiter.set_exception(failure.error())
                elif not waiter.done():
                    waiter.set_result(None)

    async def _round(self) -> None:
        ends = await asyncio.gather(*map(self._end, self.partitions))
        if any(
            end < self._scans[stream.name].cursor for stream, end in zip(self.partitions, ends, strict=True)
        ):
            await self._start_over()
        reads = (
            self._read(self.partitions[n], end, partial(self.index.add, n)) for n, end in enumerate(ends)
        )
        for outcome in await asyncio.gather(*reads, return_exceptions=True):
            if (
                isinstance(outcome, sqlite3.DatabaseError)
                and outcome.sqlite_errorcode == sqlite3.SQLITE_CORRUPT
            ):
                discard(self.index.path)  # The process ends, and the next one builds a new index.
            if isinstance(outcome, BaseException):
                raise outcome
        self._commit()

    async def _end(self, stream: Stream) -> int:
        return await stream.end(at_least=self._scans[stream.name].cursor)

    async def _start_over(self) -> None:
        """The ledger is shorter than the index: it was restored, or cut."""
        self.node.log.error("ledger_behind_index", remedy="run `hyperframes audit`")
        async with self._checkpoints_lock:
            old, self._scans = self._scans, {name: Scan(scan.stream, 0) for name, scan in self._scans.items()}
            self.index.clear()
        for scan in old.values():
            await scan.close()

    async def _read(self, stream: Stream, end: int, add: Callable[[list[Message]], list[int]]) -> None:
        scan = self._scans[stream.name]
        while messages := await scan.batch(end):
            for sequence in add(messages):
                self.node.log.error("unreadable_message", stream=stream.name, sequence=sequence)
            self.index.advance(stream.name, scan.cursor)
            self._commit()

    def _commit(self) -> None:
        """Rarely: this process sees its own writes, and what a crash loses is read again."""
        if time.monotonic() - self._committed > _COMMIT_SECONDS:
            self.index.db.commit()
            self._committed = time.monotonic()
