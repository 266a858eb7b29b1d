"""Which partitions this replica looks after, and making good what a change of Redis server may have lost.

Replicas share the partitions out so that their caches stay warm. That is all that the sharing is for: while
two of them overlap, the compare-and-set keeps them right.

A frame is acked only after its commit, so all that the consumer's ack floor covers has been committed. Each
partition keeps that floor in Redis, beside the server's replication id. Replication keeps the order of
writes, so if a failover loses commits, it also loses every floor that would cover them.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from hyperframes.engine.store import OUTAGE, Store
from hyperframes.protocol import names
from hyperframes.protocol.errors import HyperFramesError, RejectedError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.sdk.consumer import Consumer
from hyperframes.sdk.node import Node
from hyperframes.sdk.streams import Stream

_ROLL_CALL_SECONDS = 0.5
_ABSENT_AFTER_MS = 2000
_MARK_SECONDS = 1.0
_REPLAY_FRAMES = 512

Replay = Callable[[list[VerifiedFrame]], Awaitable[None]]


class Partitions:
    def __init__(self, node: Node, store: Store) -> None:
        self._node, self._store = node, store
        self.mine: set[int] = set()
        self.open: set[int] = set()
        """Those of mine whose state is known to be up to date."""
        self.on_open: Callable[[], None] = lambda: None
        self._streams = [Stream(node, names.stream(p), silence_seconds=1) for p in range(node.partitions)]
        self._outages = 0
        self._changed = [asyncio.Event() for _ in range(node.partitions)]

    async def start(self, consumer: Consumer, replay: Replay) -> None:
        consumer.only = self.open
        await consumer.start()
        self._node.spawn(self._attend())
        for partition in range(self._node.partitions):
            self._node.spawn(self._look_after(partition, consumer, replay))

    def doubt(self) -> None:
        """Redis was out of reach, and the server that answers next may know less."""
        self._outages += 1
        self.open.clear()
        for changed in self._changed:
            changed.set()

    async def leave(self) -> None:
        with suppress(HyperFramesError, *OUTAGE):
            await self._store.leave()
            for partition in list(self.open):
                await self._store.low_water(partition, await self._streams[partition].acked(names.ENGINE))

    async def _attend(self) -> None:
        while not self._node.stopping.is_set():
            with suppress(*OUTAGE):
                present = (
                    await self._store.attend(_ABSENT_AFTER_MS) if self._node.bus.client.is_connected else []
                )
                share = range(self._node.partitions if present else 0)
                mine = {p for p in share if present[p % len(present)] == self._store.instance}
                for partition in mine - self.mine:
                    self._changed[partition].set()
                self.mine = mine
                self.open &= mine
            await asyncio.sleep(_ROLL_CALL_SECONDS)

    async def _look_after(self, partition: int, consumer: Consumer, replay: Replay) -> None:
        changed = self._changed[partition]
        while True:
            changed.clear()
            try:
                outages = self._outages
                if partition in self.mine:
                    await self._catch_up(partition, replay)
                if partition in self.mine - self.open and outages == self._outages:
                    self.open.add(partition)
                    consumer._plan()
                    self.on_open()
            except (HyperFramesError, *OUTAGE):
                await asyncio.sleep(0.1)
                continue
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _MARK_SECONDS)

    async def _catch_up(self, partition: int, replay: Replay) -> None:
        acked = await self._streams[partition].acked(names.ENGINE)
        if partition not in self.open:
            await self._store.prepare()
        while gap := await self._store.low_water(partition, acked):
            if partition in self.open:
                self.doubt()
            await self._store.prepare()
            end = await self._streams[partition].delivered(names.ENGINE)
            if end > gap.after:
                self._node.log.info("ledger_replayed", partition=partition, after=gap.after, until=end)
                await self._replay(partition, gap.after, end, replay)
            await self._store.low_water(partition, acked, gap.server)

    async def _replay(self, partition: int, after: int, end: int, replay: Replay) -> None:
        subject, frames = names.ledger_subject(partition, names.ENGINE), []
        while after < end:
            message = await self._streams[partition].first_from(after + 1, subject)
            after = message.sequence if message else end
            if message and message.sequence <= end:
                with suppress(RejectedError):
                    opened = self._node.open(message.data)
                    frames += [f for f in opened if f.header.receiver == names.ENGINE and f.record.payload]
            if len(frames) >= _REPLAY_FRAMES or after >= end:
                await replay(frames)
                frames = []
