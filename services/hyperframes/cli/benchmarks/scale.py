"""How the engine's costs grow: long runs, many runs that wait, and many readers of events."""

import asyncio
import json
import resource
import time
from contextlib import AsyncExitStack
from typing import Any

import aiohttp
import uvloop

from hyperframes.cli.benchmarks.figures import Report, cpu_seconds, expect, percentile, scratch_stack, token
from hyperframes.cli.benchmarks.loads import alone
from hyperframes.protocol import names
from hyperframes.sdk import Client
from hyperframes.sdk.redis_link import connect
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import Stack

_WORKFLOWS = {
    "workflows/each.yaml": """
id: each
activities:
  - id: all
    type: FOR_EACH
    items: ${input.items}
    activities: [{id: one, type: TASK, skill: bump, input: "${item}"}]
output: ${all[-1]}
""",
    "workflows/loop.yaml": """
id: loop
activities:
  - {id: seed, type: SET, value: {n: 0}, saveAs: count}
  - id: step
    type: TASK
    skill: bump
    input: ${count}
    saveAs: count
    next: [{condition: $.count.n < $.input.steps, to: step, type: LOOP}]
    defaultFlow: END
""",
    "workflows/approval.yaml": """
id: approval
activities:
  - {id: draft, type: TASK, skill: bump}
  - {id: approve, type: HUMAN, assignee: {role: analyst}, show: "${draft}", timeout: 1d}
""",
    "workflows/listening.yaml": """
id: listening
activities: [{id: wait, type: AGENT_EVENT, waitConfig: {events: [go]}}]
""",
}
_AT_ONCE = 200
_READERS = 1000
_IDLE_SECONDS = 5


def measure(report: Report) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    with scratch_stack(files=_WORKFLOWS) as stack:
        uvloop.run(_measure(report, stack))


async def _measure(report: Report, stack: Stack) -> None:
    async with Client.connect(project=stack.project) as client:
        await _growth(report, stack, client, 1000 if report.large else 300)
        await _readers(report, stack, client)
        await _waiting(report, stack, client, 100_000 if report.large else 2000)


def _engine_seconds(stack: Stack) -> float:
    return cpu_seconds(stack.pid(names.ENGINE)) + cpu_seconds(stack.pid("redis"))


async def _growth(report: Report, stack: Stack, client: Client, small: int) -> None:
    async def cost(workflow: str, size: int) -> float:
        given = {"items": [{"n": n} for n in range(size)]} if workflow == "each" else {"steps": size}
        before = _engine_seconds(stack)
        expect((await client.run(workflow, given)).output["n"], size, f"the output of {workflow}")
        await asyncio.sleep(0.5)  # Its archive is part of its cost.
        return _engine_seconds(stack) - before

    for workflow, name in (("each", "for-each"), ("loop", "loop")):
        await cost(workflow, 20)
        short, long = await cost(workflow, small), await cost(workflow, 10 * small)
        report(
            f"{name} of {10 * small:,} against {small:,}: CPU of engine and Redis",
            long / short,
            "times",
            "< 13",
        )


async def _start_many(client: Client, workflow: str, count: int) -> list[str]:
    """Returns once all of them wait."""
    started: list[str] = []
    for first in range(0, count, _AT_ONCE):
        batch = await asyncio.gather(
            *(client.start(workflow, {"n": n}) for n in range(first, min(first + _AT_ONCE, count)))
        )
        started += [run.run_id for run in batch]
        while (await client.get(started[-1])).status == "RUNNING":
            await asyncio.sleep(0.02)
    await asyncio.sleep(3)  # Each is looked at once more, to see that its frames were sent.
    return started


async def _waiting(report: Report, stack: Stack, client: Client, count: int) -> None:
    redis: Any = connect(Settings.of(names.ENGINE, stack.project))
    before = (await redis.info("memory"))["used_memory"]
    started = set(await _start_many(client, "approval", count))
    each = ((await redis.info("memory"))["used_memory"] - before) / count
    await redis.aclose()
    report(f"Redis for each of {count:,} runs that wait for a person", each / 1000, "KB", "< 5")
    idle = _engine_seconds(stack)
    await asyncio.sleep(_IDLE_SECONDS)
    report(
        "  CPU of engine and Redis meanwhile",
        (_engine_seconds(stack) - idle) * 100 / _IDLE_SECONDS,
        "% of a core",
        "< 3",
    )

    async def decide(_: int) -> None:
        [task] = await client.tasks(limit=1)
        done = await client.decide(task, "CONFIRM")
        expect((done.status, done.run_id in started), ("COMPLETED", True), "the decided run")

    times = await alone(decide, 50)
    report("  finding and deciding one of their tasks, p50", percentile(times, 0.5), "ms")
    report("  the longest", max(times), "ms")


async def _readers(report: Report, stack: Stack, client: Client) -> None:
    """From the moment of the engine's decision, so the commit and its fsync are included."""
    started = await _start_many(client, "listening", _READERS)
    delays, connector = [], aiohttp.TCPConnector(limit=0)
    async with (
        aiohttp.ClientSession(stack.status().url, connector=connector) as http,
        AsyncExitStack() as held,
    ):
        streams = []
        for number, run_id in enumerate(started):
            login = {"Authorization": f"Bearer {token(stack, f'reader{number // 10}', 'admin')}"}
            request = http.get(f"/v1/runs/{run_id}/events", headers=login)
            streams.append(await held.enter_async_context(request))
            await _until(streams[-1], "event_waiting")
        for run_id, stream in list(zip(started, streams, strict=True))[::5]:
            _, delay = await asyncio.gather(client.signal(run_id, "go"), _until(stream, "run_completed"))
            delays.append(delay)
    report(f"an event to one of {_READERS:,} SSE readers, p50", percentile(delays, 0.5), "ms")
    report(f"an event to one of {_READERS:,} SSE readers, p99", percentile(delays, 0.99), "ms", "< 50")


async def _until(stream: aiohttp.ClientResponse, kind: str) -> float:
    """Read up to an event of this type, and give its age in milliseconds."""
    expect(stream.status, 200, "the status of an event stream")
    while line := await stream.content.readline():
        if line.startswith(b"data:") and (event := json.loads(line[5:]))["type"] == kind:
            return float(time.time() * 1000 - event["at"])
    expect(None, kind, "the last event of a stream")
    return 0.0
