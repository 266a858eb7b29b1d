"""Single frames: the router's cost, one hop's latency, and how both follow payloads, rules and agents."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from secrets import token_hex

import grpc
import uvloop

from hyperframes.cli.benchmarks.figures import (
    PROJECT,
    Report,
    cpu_seconds,
    expect,
    percentile,
    scratch_stack,
    token,
)
from hyperframes.cli.benchmarks.loads import AGENT, NOTE, Work, alone, http_client, load, paced
from hyperframes.gateway import hyperframes_pb2 as messages
from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.compose import Draft
from hyperframes.sdk import Client
from hyperframes.sdk.bus import now
from hyperframes.sdk.node import Node
from hyperframes.sdk.stack import Stack

_PAYLOADS = {"100 B": 80, "10 KB": 10_000, "500 KB": 500_000}
_UNSERVED = """
  unserved-{}:
    responsibility_scope: Has no process, so that only the router works on its frames.
    max_backlog: 10000000
    skills: {{count-{}: *count}}"""
_RULE = "- {{rule_id: r{0}, match: {{receiver: {1}}}, condition: $.input.n {2} -{0}, actions: [{{type: reject}}]}}\n"


def _project(agents: int = 1, rules_on: str = "", rules: int = 0, test: str = "==") -> dict[str, str]:
    more = "".join(_UNSERVED.format(number, number) for number in range(agents))
    return {
        "agents.yaml": (PROJECT / "agents.yaml").read_text() + more,
        "rules/more.yaml": "".join(_RULE.format(number, rules_on, test) for number in range(1, rules + 1)),
    }


def measure(report: Report) -> None:
    seconds = 10.0 if report.large else 3.0
    with scratch_stack(files=_project(1, "unserved-0", 1)) as stack:
        uvloop.run(_hops(report, stack, seconds))
        uvloop.run(_interfaces(report, stack))
        for name, singly, target in (("in batches", False, "> 20000"), ("singly", True, "> 8000")):
            rate = uvloop.run(_router_rate(stack, seconds, singly=singly))
            report(f"router, frames signed {name}", rate, "frames/CPU-s", target)
    for name, files in (
        ("200 agents", _project(200, "unserved-0", 1)),
        ("1,000 rules on another receiver", _project(2, "unserved-1", 1000)),
        ("1,000 rules on this receiver, each for one value", _project(1, "unserved-0", 1000)),
        ("1,000 rules on this receiver, each with a threshold", _project(1, "unserved-0", 1000, "<")),
    ):
        with scratch_stack(files=files) as stack:
            report(f"  with {name}", uvloop.run(_router_rate(stack, seconds)), "frames/CPU-s")


async def _router_rate(stack: Stack, seconds: float, *, singly: bool = False) -> float:
    node = await Node.connect(stack.settings)

    def draft(n: int) -> Draft:
        payload = wire.to_json({"n": n, "note": NOTE})
        return compose.root(
            node.name, seed=token_hex(16), receiver="unserved-0", skill="count-0", payload=payload, now=now()
        )

    async def in_a_batch(n: int) -> None:
        await node.submit(draft(n))

    async def by_itself(n: int) -> None:
        data = wire.pack(wire.Submissions(wire.WIRE_VERSION, compose.sign(node.key, [draft(n)])))
        answer = await node.bus.request(names.SUBMIT_SUBJECT, data, 30)
        expect(answer and wire.RECEIPTS.decode(answer.data).receipts, [wire.Receipt()], "the receipt")

    work, router = by_itself if singly else in_a_batch, stack.pid(names.ROUTER)
    await load(work, 0.5)
    before = cpu_seconds(router)
    count, _ = await load(work, seconds)
    await node.close()
    return count / (cpu_seconds(router) - before)


async def _hops(report: Report, stack: Stack, seconds: float) -> None:
    async with Client.connect(project=stack.project) as client:
        delays: list[float] = []

        async def hop(_: int) -> None:
            [reply] = await client.emit(AGENT, "clock", {"n": time.monotonic_ns(), "note": NOTE})
            delays.append(reply.payload["n"] / 1e6)

        await load(hop, 1)
        delays.clear()
        await alone(hop, 1000)
        report("one hop, emit to skill, idle, p50", percentile(delays, 0.5), "ms", "< 1")
        count, taken = await load(hop, seconds)
        report("emits with their replies, at the peak", count / taken, "emits/s")
        delays.clear()
        await paced(hop, seconds, count / taken / 2)
        report("one hop at half of that, p50", percentile(delays, 0.5), "ms")
        report("one hop at half of that, p99", percentile(delays, 0.99), "ms", "< 4.5")


async def _interfaces(report: Report, stack: Stack) -> None:
    async with Client.connect(project=stack.project) as direct, http_client(stack) as remote:
        for size, length in _PAYLOADS.items():
            note = "x" * length
            async with _over_grpc(stack, note) as over_grpc:
                ways = {
                    "the SDK": _emitting(direct, note),
                    "HTTP": _emitting(remote, note),
                    "gRPC": over_grpc,
                }
                for way, work in ways.items():
                    times = await alone(work, 100)
                    report(f"emit and reply of {size} through {way}, p50", percentile(times, 0.5), "ms")


def _emitting(client: Client, note: str) -> Work:
    async def emit(n: int) -> None:
        [reply] = await client.emit(AGENT, "bump", {"n": n, "note": note})
        expect(reply.payload, {"n": n + 1, "note": note}, "the reply")

    return emit


@asynccontextmanager
async def _over_grpc(stack: Stack, note: str) -> AsyncIterator[Work]:
    login = (("authorization", f"Bearer {token(stack, 'bench', 'analyst')}"),)
    async with grpc.aio.insecure_channel(stack.status().grpc) as channel:
        call = channel.unary_unary(
            "/hyperframes.v1.Gateway/Emit",
            messages.EmitRequest.SerializeToString,
            messages.Emitted.FromString,
        )

        async def emit(n: int) -> None:
            payload = json.dumps({"n": n, "note": note})
            request = messages.EmitRequest(receiver=AGENT, skill="bump", payload_json=payload)
            [reply] = (await call(request, metadata=login)).replies
            expect(json.loads(reply.payload_json), {"n": n + 1, "note": note}, "the reply")

        yield emit
