"""Retries, fallbacks, missing input and what rules fan out."""

import pytest

from hyperframes.engine.core.inputs import Recalled, Refused
from hyperframes.engine.core.state import Value
from hyperframes.protocol.errors import Failure
from hyperframes.protocol.runs import Retry
from hyperframes.protocol.wire import Expected
from tests.unit.engine.rig import OPERATOR, RUN, Rig, bump, cite, failure_of, flow, parallel, reply_to


def fanned_out(call):
    return Expected(call.frame_id, "counter"), Expected("copy", "witness")


def test_attempts_back_off_share_one_key_and_end_with_a_person():
    rig = Rig(flow(bump("a", retry={"maxAttempts": 3, "backoff": "10s"}))).work(failure_of)
    [waiting] = rig.wait("9s").view.waiting
    assert (waiting.cause, waiting.attempt, waiting.last_error.code) == ("backoff", 2, "skill_failure")
    assert len(rig.wait("4s").work(failure_of).wait("19s").sent) == 2
    assert rig.wait("7s").work(failure_of).task.reason_code == "retries_exhausted"
    assert rig.control(Retry(RUN), OPERATOR).work().output == {"n": 1}
    assert len({call.frame_id for call in rig.sent}) == 4 and len({c.idempotency_key for c in rig.sent}) == 1
    assert [bool(call.references) for call in rig.sent] == [False, False, False, True]


def test_an_unknown_outcome_is_not_retried_but_put_to_a_person():
    rig = (
        Rig(flow(bump("a")))
        .work(lambda call: failure_of(call, "outcome_unknown", retryable=False))
        .wait("1h")
    )
    assert (rig.task.reason_code, len(rig.sent)) == ("outcome_unknown", 1)


def test_bad_input_fails_the_run_at_once():
    rig = Rig(flow(bump("a"))).work(lambda call: failure_of(call, "bad_input", retryable=False))
    assert (rig.status, rig.error.message, rig.error.bad_input) == ("FAILED", "it said bad_input", True)


def test_a_late_or_repeated_result_is_stale():
    rig = Rig(flow(bump("a", timeout="5s"), bump("b", "${a}"))).wait("6s")
    late, second = rig.outbox
    rig.outbox.clear()
    rig.feed(reply_to(late, {"n": 99})).feed(reply_to(second)).feed(reply_to(second, {"n": 77}))
    assert [stop.frame_id for stop in rig.stops] == [late.frame_id]
    assert (len(rig.events("stale_result")), rig.work().output) == (2, {"n": 2})


def test_an_unconfirmed_frame_is_sent_again_under_its_id_and_a_confirmed_one_is_not():
    rig = Rig(flow(bump("a"))).crash().wait("1m").crash().wait("1m")
    assert [call.frame_id for call in rig.sent] == [rig.sent[0].frame_id] * 2


def test_each_skill_of_a_sequence_is_a_step_of_its_own():
    rig = Rig(flow({"id": "a", "type": "TASK", "skills": ["bump", "bump", "bump"]}))
    rig.feed(reply_to(rig.outbox.pop())).feed(failure_of(rig.outbox.pop(), "bad_input", retryable=False))
    assert rig.crash().control(Retry(RUN)).work().output == {"n": 3}
    assert [payload["n"] for payload in rig.payloads] == [0, 1, 1, 2]


def test_a_crash_moves_to_the_standby_in_the_same_decision():
    rig = Rig(flow(bump("a", skill="guarded")))
    rig.feed(failure_of(rig.outbox.pop()))
    assert [call.receiver for call in rig.sent] == ["primary", "spare"]
    assert [note.skill for note in rig.notes] == ["skill_failure", "fallback_triggered"]
    assert rig.work().output == {"n": 1} and rig.events("skill_failure")


def test_a_silent_agent_or_an_open_circuit_moves_to_the_standby():
    silent, broken = (Rig(flow(bump("a", skill="guarded"))) for _ in range(2))
    silent.silent.add("primary")
    broken.feed(Refused(broken.sent[0].id, Failure("circuit_open", "", retryable=True)))
    assert silent.wait("1s").sent[-1].receiver == broken.sent[-1].receiver == "spare"


def test_without_a_fallback_work_waits_and_says_why():
    rig = Rig(flow(bump("a")))
    rig.silent.add("counter")
    [waiting] = rig.wait("29m").view.waiting
    assert (waiting.cause, waiting.clears, rig.recalls) == ("no_replica", "hyperframes serve counter", [])
    assert rig.work().output == {"n": 1}


def test_a_cached_result_marks_all_that_is_built_on_it():
    rig = Rig(flow(bump("a", skill="cached"), bump("b", "${a}"), bump("c", "${b}")))
    rig.silent.add("counter")
    call, _, age_ms = rig.wait("1s").recalls[0]
    rig.outbox.clear()
    rig.feed(Recalled(call.id, Value(b'{"n":1}', (cite("stand-in"),), {"cached_at": "then"}))).work()
    assert age_ms == 3_600_000 and rig.events("fallback_triggered")[0].data["cached_at"] == "then"
    assert [call.metadata.get("cached_at") for call in rig.sent] == [None, "then", "then"]


def test_the_cache_key_follows_a_files_content_and_not_its_upload():
    def key(**file):
        return (
            Rig(flow(bump("a", skill="cached")), input={"n": 0, "file": file}).work().notes[0].metadata["key"]
        )

    assert (
        key(artifact_id="1", sha256="a")
        == key(sha256="a", artifact_id="2")
        != key(artifact_id="1", sha256="b")
    )


def test_an_optional_gap_is_left_out_and_only_a_null_that_was_asked_for_is_sent():
    mapping = {"n": 1, "note": "${input.none}", "maybe": "${input.none}", "other": "${input.gone}"}
    assert Rig(flow(bump("a", mapping)), input={"none": None}).payloads == [{"n": 1, "maybe": None}]


@pytest.mark.parametrize(
    "mapping", [{"n": "${input.gone}"}, {"n": "${input.none}"}, "${input.gone}", "${input.none}"]
)
def test_a_required_gap_goes_to_the_skills_error_handling(mapping):
    strict = Rig(flow(bump("a", mapping)), input={"none": None})
    lenient = Rig(flow(bump("a", mapping, skill="lenient")), input={"none": None})
    assert (strict.error.code, strict.sent) == ("missing_input", [])
    assert (lenient.output, lenient.sent, len(lenient.events("fallback_triggered"))) == ({"n": -1}, [], 1)


def test_a_step_waits_for_what_rules_fanned_out():
    rig = Rig(flow(bump("a"), output="${routed.a}"))
    call = rig.outbox.pop()
    assert rig.feed(reply_to(call, expects=fanned_out(call))).status == "RUNNING"
    rig.crash().feed(reply_to(call, {"seen": 1}, request="copy", expects=fanned_out(call)))
    assert rig.output == {"witness": {"seen": 1}}


@pytest.mark.parametrize("fails", [True, False])
def test_a_routed_reply_that_fails_or_never_comes_is_null_and_noted(fails):
    rig = Rig(flow(bump("a"), output=["${a}", "${routed.a}"]))
    call = rig.outbox.pop()
    if fails:
        rig.feed(failure_of(call, request="copy", expects=fanned_out(call)))
    rig.feed(reply_to(call, expects=fanned_out(call))).wait("31m")
    assert (rig.output, len(rig.events("routed_reply_missing"))) == ([{"n": 1}, {"witness": None}], 1)


def test_a_step_inherits_the_worst_metadata_of_what_it_reads():
    rig = Rig(flow(parallel("p", l=[bump("a")], r=[bump("b")]), bump("c", {"n": "${a.n}", "x": "${b.n}"})))
    for score, latency, passed in ((0.9, 10, True), (0.95, 50, False)):
        facts = {"data_quality_score": score, "source_latency_ms": latency, "validation_passed": passed}
        rig.feed(reply_to(rig.outbox.pop(0), metadata=facts | {"usage_cost": 0.1}))
    assert rig.sent[-1].metadata == {
        "data_quality_score": 0.9,
        "source_latency_ms": 50,
        "validation_passed": False,
    }


def test_a_result_is_notified_until_the_channel_takes_it():
    rig = Rig(flow(bump("a")), notify="chat")
    rig.feed(reply_to(rig.outbox.pop())).work(failure_of)
    assert (rig.status, rig.archived) == ("COMPLETED", False)
    assert rig.crash().wait("2s").work().archived
    assert rig.payloads[-1]["data"] == {
        "run_id": RUN,
        "status": "COMPLETED",
        "error": None,
        "output": {"n": 1},
    }


def test_a_run_that_needs_rescuing_says_so_on_its_channel():
    rig = Rig(flow(bump("a")), notify="chat")
    rig.feed(failure_of(rig.outbox.pop(), "outcome_unknown", retryable=False))
    assert rig.payloads[-1]["data"]["confirmId"] == rig.task.confirm_id


@pytest.mark.parametrize(("due", "suspect"), [("1m", True), ("1h", False)])
def test_a_run_that_fell_due_before_a_failover_was_made_good_looks_its_replies_up(due, suspect):
    rig = Rig(flow({"id": "t", "type": "TIMER", "duration": due}, bump("a"))).wait("10s")
    rig.replayed_at = rig.now + 120_000
    assert (len(rig.wait(due).sent), rig.tree.progress.replayed) == (1, suspect)
