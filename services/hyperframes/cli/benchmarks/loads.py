"""Ways to drive work: as fast as it goes, at a set pace, or one at a time."""

import asyncio
import itertools
import time
from collections.abc import Callable, Coroutine
from typing import Any

from hyperframes.cli.benchmarks.figures import expect, token
from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack

AGENT = "counter-agent"
IN_FLIGHT = 256
NOTE = "x" * 1000
STEPS_ADDED = {"chain5": 5, "fan8": 3}

Work = Callable[[int], Coroutine[Any, Any, None]]


def running(client: Client, workflow: str, note: str = NOTE) -> Work:
    async def run(n: int) -> None:
        done = await client.run(workflow, {"n": n, "note": note}, timeout=120)
        expect(done.output, {"n": n + STEPS_ADDED[workflow], "note": note}, f"the output of {workflow}")

    return run


def http_client(stack: Stack) -> Client:
    return Client.connect(url=stack.status().url, token=token(stack, "bench", "analyst"))


async def load(work: Work, seconds: float, in_flight: int = IN_FLIGHT) -> tuple[int, float]:
    """Keep `in_flight` going for that long and let them finish. Gives how many were done, and the time taken."""
    numbers, start = itertools.count(), time.perf_counter()

    async def keep_going() -> None:
        while time.perf_counter() - start < seconds:
            await work(next(numbers))

    await asyncio.gather(*(keep_going() for _ in range(in_flight)))
    return next(numbers), time.perf_counter() - start


async def paced(work: Work, seconds: float, per_second: float) -> None:
    """Start work by the clock, however slowly it ends, and then let it finish."""
    start = time.perf_counter()
    async with asyncio.TaskGroup() as started:
        for n in range(int(seconds * per_second)):
            if (early := start + n / per_second - time.perf_counter()) > 0:
                await asyncio.sleep(max(early, 0.001))
            started.create_task(work(n))


async def alone(work: Work, count: int = 300) -> list[float]:
    """Milliseconds for each, one at a time."""
    times = []
    for n in range(count):
        start = time.perf_counter()
        await work(n)
        times.append((time.perf_counter() - start) * 1000)
    return times
