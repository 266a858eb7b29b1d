"""Bad days: too much work, a slow agent, a lost replica, and a long stretch of load."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack
from typing import Any

import uvloop

from hyperframes.cli.benchmarks.figures import PROJECT, Report, expect, megabytes, percentile, scratch_stack
from hyperframes.cli.benchmarks.loads import AGENT, alone, load, paced, running
from hyperframes.protocol import names
from hyperframes.protocol.errors import UnavailableError
from hyperframes.sdk import Client
from hyperframes.sdk.redis_link import connect
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import Stack

_SLOW_CONTRACT = """
  slow-agent:
    responsibility_scope: Takes an hour over everything.
    run: slow:agent
    skills: {dawdle: *count}
"""
_SLOW_CODE = """
import asyncio
from hyperframes.sdk import Agent

agent = Agent("slow-agent")

@agent.skill
async def dawdle(n: int) -> dict:
    return await asyncio.sleep(3600, {"n": n})
"""
_SLOW_FLOW = "{id: slow, activities: [{id: step, type: TASK, skill: dawdle}]}"
_STUCK_RUNS = 2000
_REPLICATED = (names.ROUTER, names.ENGINE, AGENT)
_SOAK_PARTS = 10


def measure(report: Report) -> None:
    contracts = (PROJECT / "agents.yaml").read_text() + _SLOW_CONTRACT
    files = {"agents.yaml": contracts, "slow.py": _SLOW_CODE, "workflows/slow.yaml": _SLOW_FLOW}
    for part in (_overload, _lost_replica, _soak, _slow_agent):
        with scratch_stack(files=files) as stack:
            uvloop.run(part(report, stack))
            if part is _slow_agent:
                stack.kill("slow-agent")  # Or the stack would wait for it to drain.


async def _peak(client: Client) -> float:
    await load(running(client, "chain5"), 1)
    count, taken = await load(running(client, "chain5"), 4)
    return count / taken


def _memory(stack: Stack) -> dict[str, float]:
    return {service.name: megabytes(service.pid) for service in stack.status().services if service.pid}


async def _overload(report: Report, stack: Stack) -> None:
    async with Client.connect(project=stack.project) as client:
        chain5, peak, seconds = running(client, "chain5"), await _peak(client), 60 if report.large else 15
        outcomes = Counter[str]()

        async def offer(n: int) -> None:
            try:
                await chain5(n)
                outcomes["done"] += 1
            except UnavailableError as error:
                expect(error.code, "overloaded", "the refusal")
                outcomes["refused"] += 1

        start = time.perf_counter()
        await paced(offer, seconds, 3 * peak)
        taken = time.perf_counter() - start
        report(
            f"3x the peak for {seconds} s: refused", outcomes["refused"] / outcomes.total() * 100, "%", "> 1"
        )
        report("  finished meanwhile", outcomes["done"] / taken / peak * 100, "% of the peak")
        report("  the last accepted run ended after a further", taken - seconds, "s")
        report("  the engine then held", _memory(stack)[names.ENGINE], "MB")
        await asyncio.sleep(1)
        report("  throughput afterwards", await _peak(client) / peak * 100, "% of the peak", "> 80")


async def _slow_agent(report: Report, stack: Stack) -> None:
    async with Client.connect(project=stack.project) as client:
        chain5, peak = running(client, "chain5"), await _peak(client)
        await asyncio.gather(*(client.start("slow", {"n": n}) for n in range(_STUCK_RUNS)))
        await asyncio.sleep(5)
        share = await _peak(client) / peak * 100
        report(
            f"chain5 beside {_STUCK_RUNS:,} runs that wait on a slow agent", share, "% of the peak", "> 80"
        )
        report("  chain5 alone meanwhile, p50", percentile(await alone(chain5), 0.5), "ms")


async def _lost_replica(report: Report, stack: Stack) -> None:
    """Runs that were in the dead process's hands are the slowest, so their time is the time to resume."""
    async with Client.connect(project=stack.project) as client:
        chain5, times = running(client, "chain5"), list[float]()

        async def timed(n: int) -> None:
            start = time.perf_counter()
            await chain5(n)
            times.append(time.perf_counter() - start)

        for name in _REPLICATED:
            with ExitStack() as replicas:
                doomed = replicas.enter_context(stack.replica(name))
                await load(timed, 4, in_flight=16)
                times.clear()
                asyncio.get_running_loop().call_later(1, doomed.kill)
                await load(timed, 3, in_flight=16)
            report(f"the slowest run when one of two replicas of {name} is killed", max(times), "s", "< 5")


async def _soak(report: Report, stack: Stack) -> None:
    """Tombstones, NATS's duplicate window and caches take the first minutes to fill."""
    seconds, redis = 600 if report.large else 30, connect(Settings.of(names.ENGINE, stack.project))
    server: Any = redis
    async with Client.connect(project=stack.project) as client:
        rate, samples = await _peak(client) / 2, []
        for _ in range(_SOAK_PARTS):
            await paced(running(client, "chain5"), seconds / _SOAK_PARTS, rate)
            samples.append(_memory(stack) | {"Redis's data": (await server.info())["used_memory"] / 1e6})
    await redis.aclose()
    middle, last = samples[3:6], samples[-3:]
    report(f"{seconds} s of chain5 at half the peak", rate * seconds, "runs")
    for name in (*names.SERVICES, AGENT, "nats", "Redis's data"):
        was, now = (max(sample[name] for sample in part) for part in (middle, last))
        report(f"  {name} ended at {now:.0f} MB; since the middle", now - was, "MB more")
