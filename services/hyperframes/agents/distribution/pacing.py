"""Keeps this process under each destination's rate limits."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from hyperframes.agents.distribution.outcomes import ThrottledError

# Long enough to sit out a limit counted by the minute. A longer wait goes back to the engine.
MAX_WAIT_SECONDS = 70


class Rate(NamedTuple):
    messages: int
    seconds: float


@dataclass
class _Destination:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    sent: deque[float] = field(default_factory=lambda: deque(maxlen=100))
    closed_until: float = 0


class Pacer:
    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._clock = clock
        self._sleep = sleep
        self._destinations: dict[str, _Destination] = defaultdict(_Destination)

    @asynccontextmanager
    async def turn(self, destination: str, rates: Sequence[Rate]) -> AsyncIterator[None]:
        """Under a rate, one send at a time, counted from its end: never before the vendor counted it."""
        state = self._destinations[destination]
        async with state.lock if rates else nullcontext():
            openings = [state.sent[-count] + seconds for count, seconds in rates if len(state.sent) >= count]
            wait = max([state.closed_until, *openings]) - self._clock()
            if wait > MAX_WAIT_SECONDS:
                raise ThrottledError(f"it is rate limited for another {wait:.0f} s", seconds=wait)
            if wait > 0:
                await self._sleep(wait)
            try:
                yield
            except ThrottledError as error:
                state.closed_until = self._clock() + error.seconds
                raise
            finally:
                state.sent.append(self._clock())
