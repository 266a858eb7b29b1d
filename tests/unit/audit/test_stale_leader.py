"""A NATS leader that was frozen answers once from what it knew, before the one that replaced it."""

import json
from base64 import b64encode
from types import SimpleNamespace

import pytest

from hyperframes.protocol.errors import UnavailableError
from hyperframes.sdk.streams import Stream

MISSING = {"error": {"err_code": 10037}}


def stream_answering(*answers):
    left = list(answers)

    async def request(*_):
        return SimpleNamespace(data=json.dumps(left.pop(0)))

    return Stream(SimpleNamespace(bus=SimpleNamespace(request=request)), "HF_LEDGER_0")


def stored(sequence):
    message = {"seq": sequence, "subject": "hf.ledger.0.engine", "time": "2027-01-01T00:00:00.123456789Z"}
    return {"message": message | {"data": b64encode(b"frames").decode()}}


async def test_a_message_is_missing_only_if_that_is_said_again_or_a_later_one_exists():
    assert (await stream_answering(MISSING, stored(7)).get(7)).data == b"frames"
    assert await stream_answering(stored(8)).get(7) is None
    assert await stream_answering(MISSING, MISSING, MISSING).get(7) is None


async def test_a_stream_has_shrunk_only_if_that_is_said_again():
    short, whole = {"state": {"last_seq": 5}}, {"state": {"last_seq": 9}}
    assert await stream_answering(short, whole).end(at_least=8) == 9
    assert await stream_answering(short, short, short).end(at_least=8) == 5


async def test_a_leader_that_has_lost_touch_does_not_say_where_a_stream_ends():
    def info(end, *seconds):
        return {"state": {"last_seq": end}, "cluster": {"replicas": [{"active": s * 10**9} for s in seconds]}}

    assert await stream_answering(info(5, 6, 6), info(9, 1, 6)).end() == 9
    with pytest.raises(UnavailableError):
        await stream_answering(*[info(5, 6, 0)] * 3).end()


async def test_a_consumer_that_has_not_seen_a_message_is_asked_again():
    idle = {"delivered": {"stream_seq": 5}, "ack_floor": {"stream_seq": 5}}
    assert await stream_answering(idle, idle | {"num_pending": 1}).awaits("engine", 7)
    assert not await stream_answering(idle).awaits("engine", 5)


async def test_a_leader_that_has_lost_touch_does_not_say_how_far_a_replay_must_go():
    def info(delivered, seconds):
        return {
            "delivered": {"stream_seq": delivered},
            "cluster": {"replicas": [{"active": seconds * 10**9}] * 2},
        }

    assert await stream_answering(info(5, 6), info(9, 1)).delivered("engine") == 9
    with pytest.raises(UnavailableError):
        await stream_answering(*[info(5, 6)] * 3).delivered("engine")
