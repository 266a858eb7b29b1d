"""Workflows of trivial steps on a 1 KB payload: throughput, latency, and what each process costs."""

import asyncio
import gc
import itertools
import os
import subprocess
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

import uvloop

from hyperframes.cli.benchmarks.figures import (
    Report,
    cpu_seconds,
    expect,
    megabytes,
    percentile,
    scratch_stack,
)
from hyperframes.protocol import names
from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack, module_command

IN_FLIGHT = 256
NOTE = "x" * 1000
STEPS_ADDED = {"chain5": 5, "fan8": 3}
# The start, the request and reply of each step, and the final reply. Notes are not counted.
CHAIN5_FRAMES = 12
_AGENT = "counter-agent"
_SCALED = (names.ROUTER, names.ENGINE, _AGENT)

Work = Callable[[int], Awaitable[None]]


def measure(report: Report) -> None:
    with scratch_stack(report.project) as stack:
        for name in _SCALED:
            report(f"{name}, idle", megabytes(stack.pid(name)), "MB", "< 100")
        uvloop.run(_measure(report, stack, 20.0 if report.large else 6.0))


def running(client: Client, workflow: str, note: str = NOTE) -> Work:
    async def run(n: int) -> None:
        done = await client.run(workflow, {"n": n, "note": note}, timeout=120)
        expect(done.output, {"n": n + STEPS_ADDED[workflow], "note": note}, f"the output of {workflow}")

    return run


async def load(work: Work, seconds: float, in_flight: int = IN_FLIGHT) -> tuple[int, float]:
    """Keep `in_flight` going for that long and let them finish. Gives how many were done, and the time taken."""
    numbers, start = itertools.count(), time.perf_counter()

    async def keep_going() -> None:
        while time.perf_counter() - start < seconds:
            await work(next(numbers))

    await asyncio.gather(*(keep_going() for _ in range(in_flight)))
    return next(numbers), time.perf_counter() - start


async def alone(work: Work, count: int = 300) -> list[float]:
    """Milliseconds for each, one at a time."""
    times = []
    for n in range(count):
        start = time.perf_counter()
        await work(n)
        times.append((time.perf_counter() - start) * 1000)
    return times


def http_client(stack: Stack) -> Client:
    command = module_command("main", "token", "bench", "--role", "analyst")
    token = subprocess.run(
        command, cwd=stack.project, env=stack.environment, capture_output=True, text=True, check=True
    )
    return Client.connect(url=stack.status().url, token=token.stdout.strip())


async def _costs(work: Work, seconds: float, pids: dict[str, int]) -> tuple[float, dict[str, float]]:
    """Runs per second, and each process's CPU seconds per run."""
    await load(work, 1)
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    count, taken = await load(work, seconds)
    return count / taken, {name: (cpu_seconds(pid) - before[name]) / count for name, pid in pids.items()}


async def _measure(report: Report, stack: Stack, seconds: float) -> None:
    gc.freeze()
    pids = {service.name: service.pid for service in stack.status().services if service.pid} | {
        "client": os.getpid()
    }
    async with Client.connect(project=stack.project) as client, http_client(stack) as remote:
        chain5 = running(client, "chain5")
        await load(chain5, 1)
        report("chain5 alone, p50", percentile(await alone(chain5), 0.5), "ms", "< 13")
        report(
            "chain5 alone through HTTP, p50", percentile(await alone(running(remote, "chain5")), 0.5), "ms"
        )
        rate, costs = await _costs(chain5, seconds, pids)
        report("chain5 through the SDK", rate, "runs/s", "> 400")
        report("router under that load", CHAIN5_FRAMES / costs[names.ROUTER], "frames/CPU-s", "> 10000")
        for name, cost in costs.items():
            if cost > 2e-5:
                report(f"  CPU of {name}", cost * 1e6, "µs/run")
        for name, work in (
            ("fan8 through the SDK", running(client, "fan8")),
            ("chain5 through HTTP", running(remote, "chain5")),
        ):
            report(name, (await _costs(work, seconds, {}))[0], "runs/s")
        with ExitStack() as replicas:
            for copy, name in itertools.product((2, 3), _SCALED):
                pids[f"{name} {copy}"] = replicas.enter_context(stack.replica(name)).pid
            await load(chain5, 8, in_flight=8)
            _, scaled = await _costs(chain5, seconds, pids)
        more = (sum(scaled.values()) / sum(costs.values()) - 1) * 100
        report("CPU per run with three routers, engines and agents", more, "% more", "< 15")
