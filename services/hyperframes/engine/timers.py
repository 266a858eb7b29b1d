"""Waking the trees that are due. A tree that waits costs nothing until then."""

import asyncio
from contextlib import suppress

from hyperframes.engine.core.inputs import Wake
from hyperframes.engine.desk import Desk, Job
from hyperframes.engine.partitions import Partitions
from hyperframes.engine.store import OUTAGE
from hyperframes.protocol.errors import RejectedError, UnavailableError
from hyperframes.sdk.bus import now

_LOOK_MS = 1000
"""How often to look for what other replicas have committed."""
_FINEST_SECONDS = 0.02
_AT_ONCE = 256
_TROUBLE_MS = 30_000


class Timers:
    def __init__(self, desk: Desk, partitions: Partitions) -> None:
        self._desk, self._partitions = desk, partitions
        self._next = 0
        self._sooner = asyncio.Event()

    def expect(self, moment: int = 0) -> None:
        if moment < self._next:
            self._next = moment
            self._sooner.set()

    async def run(self) -> None:
        while True:
            self._next = now() + _LOOK_MS
            self._desk.tidy()
            with suppress(*OUTAGE):
                coming = await self._desk.store.due(list(self._partitions.open), self._next, _AT_ONCE)
                moment = now()
                self.expect(min((at for _, at in coming), default=self._next))
                await asyncio.gather(*(self._wake(tree_id) for tree_id, at in coming if at <= moment))
            await asyncio.sleep(_FINEST_SECONDS)
            while (left := self._next - now()) > 0:
                self._sooner.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._sooner.wait(), left / 1000)

    async def _wake(self, tree_id: str) -> None:
        with suppress(UnavailableError):
            with suppress(RejectedError):
                if await self._desk.settle(tree_id, Job(Wake()), lambda _: True):
                    return
            await self._desk.store.postpone(tree_id, now() + _TROUBLE_MS)
