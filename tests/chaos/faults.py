"""What is done to the site, drawn from a seed."""

import asyncio
import signal
import time
from itertools import cycle

from tests.chaos.site import REPLICATED


class Faults:
    def __init__(self, site, random):
        self._site, self._random = site, random
        self.done = []
        self.pauses = []
        """From when until when some process was frozen."""

    async def run(self, seconds_apart):
        """The order is shuffled, so that even a short run reaches each server and each kind of fault."""
        victims = list(self._site.children)
        plan = [
            (self._kill, name) for name in ("redis", "nats 0", "relay", "engine 1", "tally 2", "router 1")
        ]
        plan += [(self._pause, "nats 1"), (self._restart_in_turn, "engine")]
        rest = [(fault, name) for fault in (self._kill, self._pause) for name in victims]
        rest += [(self._restart_in_turn, name) for name in REPLICATED]
        for fault, name in cycle([*self._shuffled(plan), *self._shuffled(rest)]):
            await asyncio.sleep(self._random.uniform(0.5, 1.5) * seconds_apart)
            self.done.append(f"{time.strftime('%X')} {fault.__name__.strip('_')} {name}")
            await fault(name)

    def _shuffled(self, items):
        return self._random.sample(items, len(items))

    async def _kill(self, name):
        self._site.signal(name, signal.SIGKILL)

    async def _pause(self, name):
        start = time.time()
        self._site.signal(name, signal.SIGSTOP)
        try:
            await asyncio.sleep(self._random.uniform(1, 6))
        finally:
            self._site.signal(name, signal.SIGCONT)
            self.pauses.append((start, time.time()))

    async def _restart_in_turn(self, service):
        for name in (f"{service} 1", f"{service} 2"):
            child = self._site.children[name]
            before = child.restarts
            child.stop(25)
            while child.restarts == before and child.process:
                await asyncio.sleep(0.05)
            await self._site.ready(name)
