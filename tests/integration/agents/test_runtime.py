import asyncio
import hashlib
import itertools
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from hyperframes.protocol import compose, wire
from hyperframes.sdk import RejectedError, UnavailableError
from hyperframes.sdk.bus import now
from hyperframes.sdk.consumer import ACK_WAIT_SECONDS
from hyperframes.sdk.node import Node
from tests.projects import eventually


async def ask(client, skill, agent="probe-agent", **payload):
    [reply] = await client.emit(agent, skill, payload, timeout=60)
    return reply


async def started(marks, tag):
    await asyncio.to_thread(eventually, lambda: marks(tag))


async def test_a_reply_carries_the_requests_moment_and_its_own_provenance(client):
    reply = await ask(client, "annotate")
    assert reply.frame_id == reply.payload["reply_id"]
    assert reply.metadata == {"data_quality_score": 0.9}
    assert [(step.step, step.service) for step in reply.provenance] == [
        ("request", "local"),
        ("source_fetch", "probe-agent"),
        ("annotate", "probe-agent"),
    ]
    assert reply.provenance[1].data_hash == "sha256:" + hashlib.sha256(b"rows").hexdigest()


async def test_a_plain_function_does_not_hold_up_the_event_loop(client):
    slow = asyncio.create_task(ask(client, "block", seconds=2))
    await ask(client, "annotate")
    assert not slow.done()
    assert (await slow).payload == {"main_thread": False}


async def test_a_result_that_breaks_the_contract_is_stopped_at_its_source(client):
    reply = await ask(client, "assess", rate_as_text=True)
    assert (reply.status, reply.payload["code"]) == ("error", "protocol_violation")
    assert "tax_rate" in reply.payload["message"]


async def test_errors_are_structured_and_a_crash_does_not_quote_the_payload(client, stack):
    assert (await ask(client, "fail", how="input")).payload["code"] == "bad_input"
    crash = (await ask(client, "fail", how="confidential")).payload
    assert (crash["code"], crash["retryable"]) == ("skill_failure", True)
    assert "KeyError at probe.py:" in crash["message"]
    assert "confidential" not in crash["message"] + stack.log("probe-agent").read_text()


async def test_concurrency_is_bounded_and_all_of_it_is_used(client, marks):
    await asyncio.gather(*(ask(client, "nap", "narrow-agent", tag="narrow", seconds=0.1) for _ in range(20)))
    running = list(itertools.accumulate(1 if line.startswith("start") else -1 for line in marks("narrow")))
    assert (len(running), max(running)) == (40, 2)


@pytest.mark.parametrize(
    "seconds", [2 * ACK_WAIT_SECONDS, pytest.param(600, marks=[pytest.mark.long, pytest.mark.timeout(700)])]
)
async def test_a_long_skill_runs_once_though_another_replica_is_idle(client, stack, marks, seconds):
    with stack.replica("probe-agent"):
        await client.emit("probe-agent", "nap", {"tag": f"long{seconds}", "seconds": seconds})
    assert [line.split()[0] for line in marks(f"long{seconds}")] == ["start", "end"]


async def test_a_killed_agents_task_runs_again_with_the_same_key(client, stack, marks):
    asking = asyncio.create_task(ask(client, "nap", tag="killed", seconds=1))
    await started(marks, "killed")
    stack.kill("probe-agent")
    assert (await asking).status == "ok"
    first, second, end = marks("killed")
    assert (first, end) == (second, "end")


async def test_a_signal_lets_work_in_hand_finish(client, stack, marks):
    asking = asyncio.create_task(ask(client, "nap", tag="drained", seconds=1))
    await started(marks, "drained")
    pid = stack.pid("probe-agent")
    stack.kill("probe-agent", signal.SIGTERM)
    assert (await asking).payload == {"pid": pid}
    assert len(marks("drained")) == 2
    eventually(lambda: stack.pid("probe-agent") != pid)


async def test_work_outlives_the_bus(client, stack, marks):
    asking = asyncio.create_task(ask(client, "nap", tag="bus", seconds=0.5))
    await started(marks, "bus")
    stack.kill("nats")
    assert (await asking).status == "ok"
    assert (await ask(client, "annotate")).status == "ok"
    assert len(marks("bus")) == 2


async def test_a_skill_is_stopped_at_its_deadline(client, marks):
    # After a restart of the bus, the agent may take longer to come back than its deadline allows.
    for _ in range(20):
        with suppress(UnavailableError):
            await client.emit("hasty-agent", "nap", {"tag": "awake", "seconds": 0}, timeout=1)
            break
    with pytest.raises(UnavailableError):
        await client.emit("hasty-agent", "nap", {"tag": "late", "seconds": 2}, timeout=3)
    assert [line.split()[0] for line in marks("late")] == ["start"]


async def test_a_replay_takes_effect_once(stack, marks):
    node = await Node.connect(stack.settings)
    payload = wire.to_json({"tag": "replayed", "seconds": 0})
    draft = compose.root(
        "local", seed="replay", receiver="probe-agent", skill="nap", payload=payload, now=now()
    )
    await node.ask(draft, 30)
    message = wire.pack(wire.Submissions(1, compose.sign(node.key, [draft])))
    for _ in range(3):
        [receipt] = wire.RECEIPTS.decode((await node.bus.request("hf.submit", message, 10)).data).receipts
        assert receipt.failure is None
    # Work sent after the replays is done after them, so they have had their chance.
    later = [
        compose.root("local", seed=str(n), receiver="probe-agent", skill="annotate", payload=b"{}", now=now())
        for n in range(20)
    ]
    await asyncio.gather(*(node.ask(each, 30) for each in later))
    await node.close()
    assert len(marks("replayed")) == 2


async def test_an_agent_can_ask_another_for_the_same_user(client):
    reply = await ask(client, "relay")
    assert reply.payload == {"from": "narrow-agent", "user": "local"}
    assert [step.service for step in reply.provenance] == ["local", "narrow-agent", "probe-agent"]


async def test_a_large_result_travels_as_an_artifact_up_to_the_limit(client):
    assert (await ask(client, "large", size=3_000_000)).payload == {"text": "x" * 3_000_000}
    assert (await ask(client, "large", size=70_000_000)).payload["code"] == "oversized_result"


async def test_an_oversized_request_is_refused_at_once(client):
    with pytest.raises(RejectedError, match="artifact") as refused:
        await ask(client, "annotate", text="x" * 3_000_000)
    assert refused.value.code == "oversized_frame"


def peak_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


@pytest.mark.parametrize("size", [0, 1, 2**20, 5 * 2**20 + 7, pytest.param(2**30, marks=pytest.mark.long)])
async def test_a_file_streams_through_whole(client, stack, tmp_path, size):
    block, expected = os.urandom(2**20 - 3), hashlib.sha256()
    with (tmp_path / "file").open("wb") as file:
        while left := size - file.tell():
            expected.update(block[:left])
            file.write(block[:left])
    before = peak_bytes(stack.pid("memory"))
    [reply] = await client.emit("probe-agent", "digest", {}, files={"file": tmp_path / "file"})
    assert await client.read(reply.payload["receipt"]) == expected.hexdigest().encode()
    assert peak_bytes(stack.pid("memory")) - before < 100 * 2**20
