"""Sequences, routes, blocks, children and guards."""

import pytest

from hyperframes.engine.kinds import blocks
from hyperframes.protocol.errors import ConflictError, ForbiddenError, NotFoundError
from hyperframes.protocol.runs import Cancel, Retry
from hyperframes.protocol.wire import User
from tests.unit.engine.rig import (
    ADMIN,
    ANALYST,
    OPERATOR,
    RUN,
    Rig,
    bump,
    child,
    each,
    event,
    failure_of,
    flow,
    human,
    parallel,
    reply_to,
)


def items(count):
    return [{"n": n} for n in range(count)]


def looping(until, **route):
    seed = {"id": "seed", "type": "SET", "value": "${input}", "saveAs": "count"}
    again = {"condition": f"$.count.n < {until}", "to": "step", **route}
    return [seed, bump("step", "${count}", saveAs="count", next=[again], defaultFlow="END")]


def scene(strategy, workflow="leaf", **more):
    return {"id": "scene", "type": "TASK", "sceneGroupId": workflow, "sgHumanStrategy": strategy, **more}


def test_the_first_matching_route_wins_and_the_default_takes_the_rest():
    routes = [{"condition": "$.a.n > 100", "to": "big"}, {"condition": "$.a.n > 10", "to": "END"}]
    source = flow(bump("a", next=routes, defaultFlow="small"), bump("big", next="END"), bump("small"))
    ran = [
        Rig(source, input={"n": n}).work().events("activity_started")[-1].activity_id for n in (200, 20, 2)
    ]
    assert ran == ["big", "a", "small"]


def test_an_unmatched_route_asks_a_person_who_can_send_the_run_on():
    rig = Rig(flow(bump("a", next=[{"condition": "$.a.n > 9", "to": "b"}]), bump("b", "${a}"))).work()
    [escalation] = rig.events("guard_escalation")
    assert escalation.data["reasonCode"] == "no_route_matched" and escalation.data["failedActivityId"] == "a"
    assert escalation.data["availableOperations"] == ["INTERVENE_EXCEPTION", "RESUME", "TERMINATE", "SEND"]
    assert escalation.data["interventionActivityId"] == rig.task.activity_id == f"intervene-a-{rig.now}"
    assert (rig.status, rig.task.human_mode) == ("WAITING", "EXCEPTION_INTERVENTION")
    assert rig.decide("SEND", target="b").work().output == {"n": 2}


def test_a_result_supplied_by_hand_is_routed_like_any_other():
    rig = Rig(flow(bump("a", next=[{"condition": "$.a.n > 9", "to": "b"}]), bump("b", "${a}"))).work()
    assert rig.decide("INTERVENE_EXCEPTION", data={"n": 41}).work().output == {"n": 42}


def test_a_for_each_keeps_to_its_concurrency_and_to_the_order_of_its_items():
    rig = Rig(flow(each("all", items(5), bump("one", "${item}"), concurrency=2), output=["${all}", "${one}"]))
    while rig.outbox:
        assert len(rig.outbox) <= 2
        rig.feed(reply_to(rig.outbox.pop()))
    assert rig.output == [[{"n": n + 1} for n in range(5)], None]


def test_a_skipped_branch_an_empty_branch_and_an_empty_for_each_all_join():
    block = parallel(
        "p", a=[bump("x", when="$.input.n > 0")], b=[], c=[each("e", [], bump("y"))], d=[bump("z")]
    )
    assert Rig(flow(block)).work().output == {"a": None, "b": None, "c": [], "d": {"n": 1}}


def test_a_join_of_many_results_is_folded_into_one_parent():
    rig = Rig(flow(each("all", items(40), bump("one", "${item}")), bump("after", "${all[39]}"))).work()
    assert rig.output == {"n": 41}
    assert [parent.link.frame_id[:4] for parent in rig.sent[-1].parents] == ["fold"]


@pytest.mark.parametrize("source", [flow(each("all", "${input.items}", bump("one", "${item}"))), None])
def test_what_is_written_grows_no_faster_than_the_work(source):
    def written(count):
        sizes = []

        class Measured(Rig):
            def commit(self, given):
                before = dict(self.rows) if len(sizes) % 50 == 1 else None
                effects = super().commit(given)
                sizes.append(
                    before and sum(len(row) for name, row in self.rows.items() if before.get(name) != row)
                )
                return effects

        Measured(
            source or flow(*looping(count, type="LOOP")), input={"n": 0, "items": items(count * bool(source))}
        ).work()
        return max(filter(None, sizes[: count - 1]))

    assert written(2000) < 1.2 * written(200)


def test_an_error_route_takes_its_code_and_cancels_the_rest_of_the_block():
    block = parallel("p", l=[bump("a")], r=[bump("b")]) | {"onError": [{"code": "bad_input", "to": "sorry"}]}
    rig = Rig(flow(block, bump("on", next="END"), {"id": "sorry", "type": "SET", "value": "${error}"}))
    failing, other = rig.outbox
    rig.feed(failure_of(failing, "bad_input", retryable=False))
    assert rig.output == {"code": "bad_input", "message": "it said bad_input", "at": "a"}
    assert [stop.frame_id for stop in rig.stops] == [other.frame_id]


def test_without_fail_fast_the_other_items_finish_first_and_a_retry_redoes_only_the_failed_one():
    rig = Rig(flow(each("all", items(3), bump("one", "${item}"), failFast=False, concurrency=1)))
    rig.feed(failure_of(rig.outbox.pop(), "bad_input", retryable=False))
    assert rig.status == "RUNNING"
    assert (rig.work().status, rig.error.code, len(rig.sent)) == ("FAILED", "bad_input", 3)
    assert rig.crash().control(Retry(RUN)).work().output == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert rig.payloads[3:] == [{"n": 0}]


def test_a_scene_sees_only_what_is_injected():
    leaf = flow({"id": "s", "type": "SET", "value": ["${start}", "${a}", "${input.secret}"]}, id="leaf")
    source = flow(bump("a"), scene("SCENE_DRIVE", sceneGroupContextInjection={"start": "${a.n}"}))
    assert Rig(source, leaf, input={"n": 0, "secret": 1}).work().output == [1, None, None]


def test_a_scene_of_skills_alone_runs_them_by_priority():
    skills = [{"skillId": "lenient", "priority": 2}, {"skillId": "bump", "priority": 1}]
    rig = Rig(flow(scene("SCENE_DRIVE", "none", skills=skills, sceneGroupContextInjection={"n": 5}))).work()
    assert (rig.output, [call.skill for call in rig.sent]) == ({"n": 7}, ["bump", "lenient"])


@pytest.mark.parametrize(
    ("strategy", "status"),
    [("AUTO_HANDLE", "RUNNING"), ("SCENE_DRIVE", "RUNNING"), ("CRITICAL_PAUSE", "WAITING")],
)
def test_a_scene_pauses_its_parent_only_if_it_is_critical(strategy, status):
    rig = Rig(flow(scene(strategy)), flow(human("h"), id="leaf"))
    assert rig.status == status
    assert rig.decide("CONFIRM").output["user"] == "root"


@pytest.mark.parametrize(("strategy", "asked"), [("AUTO_HANDLE", 0), ("SCENE_DRIVE", 1)])
def test_only_a_scene_that_handles_itself_takes_the_declared_answer(strategy, asked):
    rig = Rig(flow(scene(strategy)), flow(human("h", autoHandle="CONFIRM"), id="leaf"))
    assert len(rig.tasks) == asked
    if not asked:
        assert (rig.output["automatic"], rig.output["user"], rig.output["source"]) == (True, None, "scene")
        assert [note.skill for note in rig.notes] == ["automatic_decision"]


def test_a_childs_failure_fails_the_parent_or_takes_its_error_route():
    leaf = flow(human("h"), id="leaf")
    assert Rig(flow(child("c", "leaf")), leaf).decide("REJECT").error.code == "rejected"
    caught = Rig(flow(child("c", "leaf", onError="END")), leaf).decide("REJECT", comment="too dear")
    assert caught.output == {"error": {"code": "rejected", "message": "root rejected h: too dear"}}
    assert [run.outcome for run in caught.tree.runs.values()] == ["COMPLETED", "FAILED"]


def test_mutual_recursion_is_stopped():
    rig = Rig(flow(child("c", "other")), flow(child("c", "main"), id="other"))
    assert (rig.task.reason_code, len(rig.tree.runs)) == ("max_depth_exceeded", 17)
    assert rig.decide("TERMINATE").status == "TERMINATED"


def test_a_route_backwards_is_limited_and_resume_counts_afresh():
    rig = Rig(flow(*looping(6))).work()
    assert (rig.task.reason_code, rig.starts("step")) == ("backward_exhausted", 4)
    assert rig.decide("RESUME").work().output == {"n": 6}


def test_send_backs_are_also_counted_over_the_whole_tree():
    source = flow(child("x", "leaf"), child("y", "leaf"), guards={"maxGlobalBackwardCount": 3})
    rig = Rig(source, flow(*looping(3), id="leaf")).work()
    assert rig.task.reason_code == "global_backward_exceeded"
    assert rig.decide("RESUME").work().output == {"n": 3}


def test_one_resume_frees_every_branch_that_a_guard_stopped():
    rig = Rig(flow(each("all", items(6), bump("one", "${item}")), guards={"maxSteps": 4})).work()
    assert ([task.reason_code for task in rig.tasks], len(rig.sent)) == (["max_steps_exceeded"] * 3, 3)
    assert len(rig.decide("RESUME", rig.tasks[0]).work().output) == 6


def test_spending_in_children_trips_the_parents_guard_and_a_person_can_grant_more():
    source = flow(child("c", "leaf"), bump("b"), bump("d"), guards={"maxCost": 1})
    rig = Rig(source, flow(bump("a"), id="leaf")).work(
        lambda call: reply_to(call, metadata={"usage_cost": 1.5})
    )
    assert (rig.task.reason_code, rig.view.spent["cost"]) == ("max_cost_exceeded", 1.5)
    rig.decide("RESUME", data={"grant": 2}).work(lambda call: reply_to(call, metadata={"usage_cost": 1.5}))
    assert rig.status == "COMPLETED"


def test_wall_time_interrupts_a_timer_which_keeps_its_end():
    rig = Rig(flow({"id": "t", "type": "TIMER", "duration": "90m"}, guards={"maxDuration": "1h"})).wait("61m")
    assert rig.task.reason_code == "max_duration_exceeded"
    assert rig.decide("RESUME").wait("28m").status == "WAITING"
    assert rig.wait("1m").status == "COMPLETED"


def test_a_run_that_nobody_rescues_ends_at_its_maximum_age():
    rig = Rig(flow(human("h"))).wait("29d")
    assert rig.status == "WAITING"
    assert (rig.wait("1d").status, rig.error.code, rig.archived) == ("FAILED", "max_age_exceeded", True)


def test_cancel_reaches_children_tasks_timers_and_running_skills():
    waits = parallel("p", a=[human("h")], b=[event("e", "x")], c=[child("c", "leaf")])
    rig = Rig(flow(waits), flow(bump("slow"), id="leaf")).control(Cancel(RUN), OPERATOR)
    assert [run.outcome for run in rig.tree.runs.values()] == ["TERMINATED"] * 2
    assert ([stop.frame_id for stop in rig.stops], rig.tasks) == ([rig.sent[0].frame_id], [])
    assert rig.archived and rig.index == set()


@pytest.mark.parametrize(
    ("user", "error"), [(ANALYST, NotFoundError), (User("a", ("auditor",)), ForbiddenError)]
)
def test_others_may_not_cancel(user, error):
    with pytest.raises(error):
        Rig(flow(human("h"))).control(Cancel(RUN), user)


def test_retry_keeps_earlier_steps_and_takes_a_result_that_came_after_the_failure():
    rig = Rig(flow(bump("a"), parallel("p", l=[bump("b")], r=[bump("c", "${a}")])))
    rig.feed(reply_to(rig.outbox.pop()))
    failing, other = rig.outbox.pop(0), rig.outbox.pop()
    rig.feed(failure_of(failing, "bad_input", retryable=False))
    rig.crash().control(Retry(RUN), ADMIN, replies=[reply_to(other)]).work()
    assert rig.output == {"l": {"n": 1}, "r": {"n": 2}}
    [again] = rig.sent[3:]
    assert again.idempotency_key == failing.idempotency_key and again.frame_id != failing.frame_id


def test_retry_does_not_lift_a_guard():
    with pytest.raises(ConflictError):
        Rig(flow(*looping(6))).work().control(Retry(RUN), OPERATOR)


def test_a_long_loop_that_never_waits_gives_way_to_other_runs():
    spin = {"id": "spin", "type": "CHOICE", "next": [{"to": "spin", "type": "LOOP"}]}
    rig = Rig(flow(spin, guards={"maxSteps": 5000}))
    assert (rig.status, rig.starts("spin")) == ("RUNNING", 2000)
    assert (rig.crash().wait("1s").task.reason_code, rig.starts("spin")) == ("max_steps_exceeded", 5000)


def test_nested_loops_cannot_multiply_their_tokens_without_bound(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_TOKENS", 50)
    rig = Rig(flow(each("outer", items(20), each("inner", items(20), bump("one", "${item}")))))
    assert len(rig.tree.tokens) <= 50 + 20
    assert [len(row) for row in rig.work().output] == [20] * 20
