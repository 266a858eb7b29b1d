"""A retry is a new frame with the step's idempotency key. A re-run after a crash is the same frame."""

import asyncio
import random
from datetime import timedelta

import pytest

from hyperframes.agents.distribution import feishu
from hyperframes.protocol import names
from hyperframes.sdk import SkillError
from tests.integration.distribution.loopback import Reply, Server
from tests.integration.distribution.vendors import hang_up


async def outcome(office, frame):
    try:
        return (await office.deliver(frame_id=frame))["status"]
    except SkillError as error:
        assert not (error.retryable and error.code == "outcome_unknown")
        return error.code


async def crash_mid_send(office, vendors, server):
    arrived, loop = asyncio.Event(), asyncio.get_running_loop()

    def hold(reply):
        loop.call_soon_threadsafe(arrived.set)
        server.closing.wait()

    vendors.script = [hold]
    delivery = asyncio.create_task(office.deliver(frame_id="first"))
    await arrived.wait()
    delivery.cancel()
    await asyncio.wait([delivery])


@pytest.mark.parametrize("kind", ["slack", "dingtalk", "wecom", "feishu"])
async def test_a_lost_answer_waits_for_a_person_whose_retry_sends(office, vendors, kind):
    office.configure(kind)
    vendors.script = [hang_up]
    assert [await outcome(office, "first") for _ in range(2)] == ["outcome_unknown"] * 2
    assert len(vendors.texts) == 1
    assert await outcome(office, "person") == "delivered"
    assert len(vendors.texts) == 2


async def test_the_engines_own_retry_is_not_a_persons(office, vendors, monkeypatch):
    # The harness sends as whoever `names.LOCAL` is.
    monkeypatch.setattr(names, "LOCAL", names.ENGINE)
    office.configure("slack")
    vendors.script = [hang_up]
    assert await outcome(office, "first") == "outcome_unknown"
    assert (await outcome(office, "after a timeout"), len(vendors.texts)) == ("outcome_unknown", 1)


@pytest.mark.parametrize("next_frame", ["first", "automatic retry"])
async def test_a_crash_mid_send_is_not_repeated_unasked(office, vendors, server, next_frame):
    office.configure("slack")
    await crash_mid_send(office, vendors, server)
    assert (await outcome(office, next_frame), len(vendors.texts)) == ("outcome_unknown", 1)
    assert (await outcome(office, "person"), len(vendors.texts)) == ("delivered", 2)


@pytest.mark.parametrize("kind", ["webhook", "feishu_app", "feishu_bitable"])
async def test_with_an_idempotency_key_a_crash_needs_nobody(office, vendors, server, kind):
    office.configure(kind)
    await crash_mid_send(office, vendors, server)
    assert await outcome(office, "first") == "delivered"
    assert len(vendors.texts + vendors.records) == 1


async def test_a_key_past_its_life_is_no_protection(office, vendors, monkeypatch):
    office.configure("feishu_app")
    vendors.script = [hang_up, Reply({"code": 230002}, 400)]
    assert await outcome(office, "first") == "channel_unavailable"
    assert await outcome(office, "second") == "channel_refused"
    monkeypatch.setattr(feishu, "_UUID_LIFE", timedelta(microseconds=1))
    assert (await outcome(office, "third"), len(vendors.texts)) == ("outcome_unknown", 1)
    assert (await outcome(office, "person"), len(vendors.texts)) == ("delivered", 2)


async def test_a_repeat_that_bitable_will_not_confirm_goes_to_a_person(office, vendors):
    office.configure("feishu_bitable")
    vendors.script = [Reply({"code": 1254608}, 403)]
    assert [await outcome(office, frame) for frame in ("first", "person")] == ["outcome_unknown", "delivered"]


async def test_only_the_part_in_doubt_is_sent_again(office, vendors):
    office.configure("wecom", "admin")
    vendors.script = [None, hang_up]
    assert [await outcome(office, frame) for frame in ("first", "person")] == ["outcome_unknown", "delivered"]
    assert len(vendors.texts) == 1
    assert [name for name, _ in vendors.files] == ["report.pdf", "report.pdf", "data.csv"]


async def test_silence_is_a_doubt_and_a_refused_connection_is_not(office, vendors, server):
    with Server(vendors) as closed:
        office.url = closed.url
    office.configure("slack")
    assert await outcome(office, "first") == "channel_unavailable"
    office.url = server.url
    office.configure("slack", timeout_seconds=1.5)
    vendors.script = [lambda reply: server.closing.wait() and None]
    assert await outcome(office, "second") == "outcome_unknown"


@pytest.mark.parametrize("seed", range(8))
async def test_under_any_faults_each_repeat_was_a_persons_choice(office, vendors, seed):
    rng = random.Random(seed)
    office.configure("wecom", "admin")
    faults = [None, hang_up, Reply({"errcode": -1}), Reply({"errcode": 45009}), Reply({"errcode": 93000})]
    vendors.script = rng.choices(faults, k=7)
    frame = choices = 0
    while (result := await outcome(office, f"frame {frame}")) != "delivered":
        if rng.random() < 0.6:
            frame += 1
            choices += result == "outcome_unknown"
    assert {name for name, _ in vendors.files} == {"report.pdf", "data.csv"}
    assert len(vendors.texts) + len(vendors.files) == 3 + choices
