"""The auditor: following the router at full load, catching up, and tracing one run in a large ledger."""

import asyncio
import io
import time
from collections.abc import Callable
from functools import partial
from secrets import token_hex

import uvloop

from hyperframes.cli.audit import check_ledger
from hyperframes.cli.benchmarks.figures import Report, cpu_seconds, expect, percentile, scratch_stack
from hyperframes.cli.benchmarks.loads import NOTE, load, running
from hyperframes.cli.benchmarks.runs import CHAIN5_FRAMES
from hyperframes.cli.connection import Connection, connect
from hyperframes.protocol import api, compose, names, wire
from hyperframes.protocol.evidence_checks import verify_pack
from hyperframes.protocol.keys import Keyring
from hyperframes.protocol.lookups import FramesQuery, SearchQuery
from hyperframes.protocol.traces import Trace
from hyperframes.sdk import Client
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import Stack

_WIDE = """
id: wide
activities:
  - id: all
    type: FOR_EACH
    items: ${input.items}
    activities: [{id: one, type: TASK, skill: bump, input: {n: "${item}"}}]
output: {}
"""
_FRAMES_PER_RUN = CHAIN5_FRAMES + 1  # With the note that archives it.
_FILLER_AT_ONCE = 2000
_FILLER = "filler"
_SAMPLES = 9
_WIDE_ITEMS = 5000


def measure(report: Report) -> None:
    with scratch_stack(report.project, {"workflows/wide.yaml": _WIDE}) as stack:
        run_ids, wide, total = uvloop.run(_fill(report, stack))
        trust = Keyring.parse(stack.settings.trust_file.read_bytes())
        with connect(stack.project) as gateway:
            _one_run(report, gateway, trust, run_ids, f"among {total:,} frames")
            pack = gateway.content(f"/v1/evidence/{wide}")
            start = time.perf_counter()
            verdict = verify_pack(io.BytesIO(pack), Keyring(trust.keys.values()))
            taken = time.perf_counter() - start
            expect(
                (verdict.findings, verdict.frames > 2 * _WIDE_ITEMS), ([], True), "the large pack's verdict"
            )
            report(
                f"verify, offline, a pack of {verdict.frames:,} frames",
                verdict.frames / taken,
                "frames/s",
                "> 10000",
            )
            start = time.perf_counter()
            audit = check_ledger(gateway)
            expect(audit.findings, [], "what the audit found")
            report("audit of the whole ledger", audit.frames / (time.perf_counter() - start), "frames/s")


def _one_run(report: Report, gateway: Connection, trust: Keyring, run_ids: list[str], among: str) -> None:
    """Each sample is another run, from the ledger's start, so that no answer is a repeat."""

    def timed(what: str, run_id: str, check: Callable[[bytes], None]) -> float:
        start = time.perf_counter()
        answer = gateway.content(f"/v1/{what}/{run_id}")
        taken = time.perf_counter() - start
        check(answer)
        return taken * 1000

    def traced(answer: bytes) -> None:
        expect(len(api.decode_answer(answer, Trace).frames), CHAIN5_FRAMES, "the number of frames traced")

    def verified(answer: bytes) -> None:
        expect(verify_pack(io.BytesIO(answer), trust).findings, [], "what is wrong with the pack")

    traces = [timed("traces", run_id, traced) for run_id in run_ids[:_SAMPLES]]
    report(f"trace of one run {among}, p50", percentile(traces, 0.5), "ms", "< 200")
    first, *packs = (timed("evidence", run_id, verified) for run_id in run_ids[_SAMPLES:])
    report(f"evidence of one run {among}, p50", percentile(packs, 0.5), "ms", "< 1000")
    report("  the first after a start, which loads the PDF libraries", first, "ms")


async def _fill(report: Report, stack: Stack) -> tuple[list[str], str, int]:
    seconds, wanted = (10.0, 1_000_000) if report.large else (3.0, 50_000)
    node = await Node.connect(Settings.of(names.GATEWAY, stack.project))
    try:
        async with Client.connect(project=stack.project) as client:
            run_ids = [
                (await client.run("chain5", {"n": n, "note": NOTE})).run_id for n in range(2 * _SAMPLES + 1)
            ]
            wide = await client.run("wide", {"items": list(range(_WIDE_ITEMS))}, timeout=300)
            expect(wide.status, "COMPLETED", "the wide run")
            frames = await _follow(report, stack, client, Ledger(node), seconds) + 2 * _WIDE_ITEMS
        filler = max(wanted - frames, 0) // _FILLER_AT_ONCE + 1
        for _ in range(filler):
            await _add_filler(node)
        await _page(report, Ledger(node), min(filler * _FILLER_AT_ONCE, 100_000))
    finally:
        await node.close()
    return run_ids, wide.run_id, frames + filler * _FILLER_AT_ONCE


async def _follow(report: Report, stack: Stack, client: Client, ledger: Ledger, seconds: float) -> int:
    """Every answer waits for the index to catch up, so an empty look-up measures the lag."""
    caught_up, chain5 = partial(ledger.page, FramesQuery([])), running(client, "chain5")
    await caught_up()
    before = cpu_seconds(stack.pid(names.AUDITOR))
    runs, _ = await load(chain5, seconds)
    start = time.perf_counter()
    await caught_up()
    report("auditor's lag at the end of full load", (time.perf_counter() - start) * 1000, "ms", "< 1000")
    cost = (cpu_seconds(stack.pid(names.AUDITOR)) - before) / (runs * _FRAMES_PER_RUN)
    report("auditor's CPU under that load", cost * 1e6, "µs/frame")
    with stack.held_down(names.AUDITOR):
        missed, taken = await load(chain5, seconds)
        start = time.perf_counter()
    await caught_up()
    name = f"restart and catch-up, after being killed for {taken:.0f} s of that load"
    report(name, time.perf_counter() - start, "s", f"< {taken:.1f}")
    return (runs + missed) * _FRAMES_PER_RUN


async def _add_filler(node: Node) -> None:
    """Notes of 1 KB through the router, each in a context of its own, which is the worst case for the index."""
    payload, name = wire.to_json(NOTE), node.name
    notes = (
        compose.root(
            name, seed=token_hex(16), receiver=name, skill=_FILLER, payload=payload, now=now(), kind="note"
        )
        for _ in range(_FILLER_AT_ONCE)
    )
    await asyncio.gather(*map(node.submit, notes))


async def _page(report: Report, ledger: Ledger, count: int) -> None:
    await ledger.page(FramesQuery([]))
    start, seen = time.perf_counter(), set()
    async for frame in ledger.each(SearchQuery(skill=_FILLER, limit=1000)):
        seen.add(frame.header.frame_id)
        if len(seen) == count:
            break
    expect(len(seen), count, "the number of frames paged")
    report(
        f"paging through the newest {count:,} frames of a search",
        count / (time.perf_counter() - start),
        "frames/s",
    )
