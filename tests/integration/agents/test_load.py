"""What changes under load: quick tasks share ledger messages, and senders hold back for a router that is behind."""

import asyncio
import itertools
import signal
from collections import Counter

import pytest

from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.audits import ERASURE_BEGUN, ERASURE_DONE, Forget, Forgotten
from hyperframes.protocol.errors import UnavailableError
from hyperframes.provisioner.streams import DEFAULT_PARTITIONS
from hyperframes.sdk.bus import now
from hyperframes.sdk.node import PULSE_SECONDS, Node
from tests.chaos.checker import read_ledger
from tests.integration.agents.conftest import AGENTS, CODE
from tests.integration.audit.office import office_in
from tests.projects import eventually, write_project

FLOW = """
id: {0}
activities:
  - id: all
    type: FOR_EACH
    items: ${{input.naps}}
    activities: [{{id: one, type: TASK, skill: {0}-agent.nap, input: "${{item}}"}}]
output: ${{all}}
"""


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    files = {"probe.py": CODE, "agents.yaml": AGENTS.replace("[gateway, probe-agent]", "[engine]")}
    files |= {f"workflows/{name}.yaml": FLOW.format(name) for name in ("probe", "narrow")}
    with office_in(write_project(tmp_path_factory.mktemp("load"), files)) as office:
        yield office


@pytest.fixture
def stack(office):
    return office.stack


def naps(tag, *seconds):
    return {"naps": [{"tag": tag, "seconds": each} for each in seconds]}


async def warm_up(office, client, workflow):
    """Keep the skill busy until a heartbeat has said so. A new process has seen no task come late."""
    office.stack.kill(f"{workflow}-agent")
    for _ in range(2):
        until = now() + 1200 * PULSE_SECONDS
        while now() < until:
            await client.run(workflow, naps("warm", *[0] * 64))


async def messages_with(office, text):
    """The tasks' messages in which this text occurs."""
    async with office.node(names.PROVISIONER) as node:
        messages, _ = await read_ledger(node.js, DEFAULT_PARTITIONS)
    return [m for m in messages if text.encode() in m.data and b'"skill":"nap"' in first_header(m)]


async def leave_erasure_unfinished(office, context_id):
    async with office.node(names.AUDITOR) as node:
        note = compose.root(
            node.name,
            seed=context_id,
            receiver=node.name,
            skill=ERASURE_BEGUN,
            payload=b"{}",
            now=now(),
            kind="note",
        )
        note.header.about = context_id
        await node.send(note)


async def closed_erasures(office):
    async with office.node(names.PROVISIONER) as node:
        messages, _ = await read_ledger(node.js, DEFAULT_PARTITIONS)
    notes = (record.header for message in messages for record in wire.RECORDS.decode(message.data).frames)
    return {wire.HEADER.decode(header).about for header in notes if ERASURE_DONE.encode() in header}


def first_header(message):
    header = wire.RECORDS.decode(message.data).frames[0].header
    return header if b'"kind":"request"' in header else b""


def sizes(messages):
    return [len(wire.RECORDS.decode(message.data).frames) for message in messages]


def starts(lines):
    return Counter(line for line in lines if line.startswith("start"))


async def test_quick_tasks_share_messages_and_still_keep_to_the_concurrency(office, client, marks):
    await warm_up(office, client, "narrow")
    await client.run("narrow", naps("shared", *[0.002] * 64))
    assert max(sizes(await messages_with(office, '"shared"'))) > 2
    running = list(itertools.accumulate(1 if line.startswith("start") else -1 for line in marks("shared")))
    assert (len(running), max(running)) == (128, 2)


async def test_a_skill_that_turns_slow_gets_its_tasks_singly_again(office, client):
    await warm_up(office, client, "probe")
    slow = await client.start("probe", naps("lingering", 60))
    await asyncio.sleep(5)
    await client.run("probe", naps("single", *[0] * 8))
    assert sizes(await messages_with(office, '"single"')) == [1] * 8
    await client.cancel(slow.run_id)


async def test_a_late_copy_of_a_shared_message_runs_nothing_again(office, client, marks):
    await warm_up(office, client, "probe")
    await client.run("probe", naps("copied", *[0] * 8))
    [message] = await messages_with(office, '"copied"')
    await asyncio.sleep(wire.QUICK_MS / 1000)
    async with office.node(names.PROVISIONER) as node:
        stored = await node.js.publish(
            names.ledger_subject(int(message.stream[-1]), "probe-agent"), message.data
        )
        while (await node.js.consumer_info(message.stream, "probe-agent")).ack_floor.stream_seq < stored.seq:
            await asyncio.sleep(0.05)
    assert list(starts(marks("copied")).values()) == [1] * 8


async def test_a_frozen_replica_does_not_run_what_another_has_finished_meanwhile(office, client, marks):
    await warm_up(office, client, "narrow")
    run = await client.start("narrow", naps("frozen", *[0.1] * 32))
    await asyncio.to_thread(eventually, lambda: marks("frozen"))
    office.stack.kill("narrow-agent", signal.SIGSTOP)
    try:
        with office.stack.replica("narrow-agent"):
            await client.wait(run.run_id, timeout=60)
        finished = starts(marks("frozen"))
    finally:
        office.stack.kill("narrow-agent", signal.SIGCONT)
    await asyncio.sleep(2)
    assert sizes(await messages_with(office, '"frozen"'))[0] == 32
    assert starts(marks("frozen")) == finished


async def test_a_crash_repeats_only_the_unanswered_tasks_of_a_message(office, client, marks):
    await warm_up(office, client, "probe")
    run = await client.start("probe", naps("crashed", 3, *[0] * 7))
    await asyncio.to_thread(eventually, lambda: marks("crashed").count("end") == 7)
    await asyncio.sleep(1)
    office.stack.kill("probe-agent")
    assert (await client.wait(run.run_id, timeout=60)).status == "COMPLETED"
    assert sizes(await messages_with(office, '"crashed"')) == [8]
    assert sorted(starts(marks("crashed")).values()) == [1] * 7 + [2]


async def test_an_erasure_takes_no_task_from_a_run_that_shares_its_message(office, client, marks):
    await warm_up(office, client, "probe")
    unrelated = await client.run("narrow", naps("unrelated", 0))
    with office.stack.held_down("probe-agent"):
        runs = await asyncio.gather(*(client.start("probe", naps(f"ERASED-{n:02}-", 0)) for n in range(40)))
        await asyncio.sleep(0.5)
        shared = max(await messages_with(office, "ERASED-"), key=lambda message: sizes([message]))
        gone, kept, *_ = [n for n in range(40) if f"ERASED-{n:02}-".encode() in shared.data]
        await client.cancel(runs[gone].run_id)
        with pytest.raises(UnavailableError, match="will go on"):
            await asyncio.to_thread(office.http().post, "/v1/erasures", Forget(runs[gone].run_id), Forgotten)
        # An erasure that a crash left unfinished is taken up together with that one, and need not wait for it.
        await leave_erasure_unfinished(office, unrelated.run_id)
        async with asyncio.timeout(30):
            while not (closed := await closed_erasures(office)):
                await asyncio.sleep(0.5)
        assert closed == {unrelated.run_id}
    assert (await client.wait(runs[kept].run_id, timeout=60)).status == "COMPLETED"
    assert marks(f"ERASED-{gone:02}-") == []
    await asyncio.to_thread(eventually, lambda: not office.holding(f"ERASED-{gone:02}-"))


async def test_a_sender_holds_back_while_the_router_is_behind(stack):
    node, payload = await Node.connect(stack.settings), wire.to_json({"ballast": "x" * 100_000})
    drafts = [
        compose.root(
            node.name, seed=str(n), receiver="probe-agent", skill="annotate", payload=payload, now=now()
        )
        for n in range(200)
    ]
    stack.kill(names.ROUTER, signal.SIGSTOP)
    try:
        receipts = asyncio.gather(*map(node.submit, drafts))
        await asyncio.sleep(0.5)
        assert 1e6 < node.bus.client.stats["out_bytes"] < 5e6
    finally:
        stack.kill(names.ROUTER, signal.SIGCONT)
    assert await receipts == [wire.Receipt()] * 200
    await node.close()


async def test_tasks_that_turn_out_slow_are_handed_back_for_other_replicas(office, client, marks):
    """Last, since a replica that missed the cancellations would stay busy with these tasks."""
    await warm_up(office, client, "probe")
    runs = await asyncio.gather(*(client.start("probe", naps("hoard", *[60] * 64)) for _ in range(6)))
    await asyncio.to_thread(eventually, lambda: len(marks("hoard")) == 256)
    with office.stack.replica("probe-agent"):
        await asyncio.to_thread(eventually, lambda: len(marks("hoard")) >= 6 * 64 - 32)
        await asyncio.gather(*(client.cancel(run.run_id) for run in runs))
