"""Workflows of trivial steps on a 1 KB payload: throughput, latency, and what each process costs."""

import gc
import itertools
import os
from contextlib import ExitStack

import uvloop

from hyperframes.cli.benchmarks.figures import (
    Report,
    cpu_seconds,
    megabytes,
    percentile,
    scratch_stack,
    stored_bytes,
)
from hyperframes.cli.benchmarks.loads import AGENT, Work, alone, http_client, load, running
from hyperframes.protocol import names
from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack

# The start, the request and reply of each step, and the final reply. Notes are not counted.
CHAIN5_FRAMES = 12
_SCALED = (names.ROUTER, names.ENGINE, AGENT)


def measure(report: Report) -> None:
    with scratch_stack(report.project) as stack:
        for name in _SCALED:
            report(f"{name}, idle", megabytes(stack.pid(name)), "MB", "< 100")
        uvloop.run(_measure(report, stack, 20.0 if report.large else 6.0))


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
        count, _ = await load(chain5, 1)
        report("ledger for a run of chain5", stored_bytes(stack, ".blk") / count / 1000, "KB")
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
