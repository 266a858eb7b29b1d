"""Tasks, decisions and outside events."""

import pytest

from hyperframes.protocol.errors import ConflictError, ForbiddenError, NotFoundError, RejectedError
from hyperframes.protocol.runs import Decide, Signal
from hyperframes.protocol.wire import User
from tests.unit.engine.rig import (
    ADMIN,
    ANALYST,
    OPERATOR,
    OWNER,
    RUN,
    Rig,
    bump,
    child,
    each,
    event,
    flow,
    human,
    parallel,
)


def test_a_redone_step_gets_the_comment_and_a_later_one_does_not():
    noted = {"n": 1, "note": "${feedback}"}
    rig = Rig(flow(bump("first"), bump("draft", noted), human("h"), bump("later", noted))).work()
    rig.decide("BACKWARD", comment="shorter").work().decide("CONFIRM").work()
    assert [payload.get("note") for payload in rig.payloads] == [None, None, "shorter", None]
    assert rig.sent[1].idempotency_key != rig.sent[2].idempotency_key


def test_the_step_before_is_the_one_that_ran():
    rig = Rig(flow(bump("a", next="h"), bump("bypassed"), human("h"))).work()
    assert rig.task.targets == {"BACKWARD": ["a"]}
    with pytest.raises(RejectedError, match="choose from a"):
        rig.decide("BACKWARD", target="bypassed")


def test_sending_back_into_a_parallel_block_redoes_one_branch_and_joins_once():
    block = parallel("p", l=[bump("l1"), bump("l2", {"n": 7, "note": "${feedback}"})], r=[bump("r1")])
    rig = Rig(flow(block, bump("after"), human("h"), output="${p}")).work()
    rig.decide("BACKWARD", target="l2", comment="again").work().decide("CONFIRM")
    assert [rig.starts(name) for name in ("l1", "l2", "r1", "after")] == [1, 2, 1, 2]
    assert rig.output == {"l": {"n": 8, "note": "again"}, "r": {"n": 1}}


def test_an_approval_does_not_outlive_what_it_approved():
    first = human("first", when="not $.feedback")
    rig = Rig(flow(bump("draft"), first, human("second"), output="${first}")).work().decide("CONFIRM")
    assert rig.decide("BACKWARD", target="draft", comment="redo").work().decide("CONFIRM").output is None


def test_a_decision_names_what_was_shown_and_the_next_frame_references_it():
    rig = Rig(flow(human("h", show="${input}"), bump("a")))
    with pytest.raises(ConflictError):
        rig.control(Decide(rig.task.confirm_id, "CONFIRM", "sha256:other"), ADMIN)
    [decided] = rig.decide("CONFIRM").events("human_decided")
    assert [link.frame_id for link in rig.sent[0].references] == [decided.data["frame_id"]]


def test_a_rejection_does_not_go_on_as_an_approval():
    rig = Rig(
        flow(human("h", next=[{"condition": "$.input.n > 9", "to": "END"}], defaultFlow="a"), bump("a"))
    )
    assert (rig.decide("REJECT").status, rig.error.code, rig.sent) == ("FAILED", "rejected", [])


def test_a_route_may_act_on_the_verdict():
    routes = [{"condition": "$.h.approved", "to": "a"}]
    rig = Rig(flow(human("h", next=routes, defaultFlow="END"), bump("a"))).decide("REJECT")
    assert (rig.output["operation"], rig.sent) == ("REJECT", [])


def test_a_rejection_in_a_for_each_ends_only_its_item():
    rig = Rig(flow(each("all", [1, 2], human("h"), bump("pay", {"n": "${item}"}))))
    first, second = rig.tasks
    rig.decide("CONFIRM", second).decide("REJECT", first).work()
    assert (rig.output[0]["approved"], rig.output[1], rig.payloads) == (False, {"n": 3}, [{"n": 2}])


def test_special_forward_goes_only_where_the_definition_allows():
    jump = human("h", availableOperations=["SPECIAL_FORWARD"], targets=["b"])
    rig = Rig(flow(jump, bump("a"), bump("b"), bump("c")))
    for operation, target in (("SPECIAL_FORWARD", "c"), ("CONFIRM", None)):
        with pytest.raises(RejectedError):
            rig.decide(operation, target=target)
    assert [rig.decide("SPECIAL_FORWARD", target="b").work().starts("a"), rig.starts("b")] == [0, 1]


def test_a_form_is_checked():
    rig = Rig(flow(human("h", form={"required": ["amount"], "properties": {"amount": {"type": "number"}}})))
    with pytest.raises(RejectedError, match="amount"):
        rig.decide("CONFIRM", data={"amount": "lots"})
    assert rig.decide("CONFIRM", data={"amount": 5}).output["data"] == {"amount": 5}


def test_the_requester_cannot_decide_or_be_handed_a_task_that_excludes_them():
    rig = Rig(flow(human("h", assignee={"role": "analyst"}, notRequester=True)))
    with pytest.raises(ForbiddenError):
        rig.decide("CONFIRM", user=User(OWNER.id, ("admin", "analyst")))
    with pytest.raises(RejectedError):
        rig.decide("DELEGATE", user=ANALYST, target=OWNER.id)
    assert rig.decide("CONFIRM", user=ANALYST).output["user"] == "ana"


@pytest.mark.parametrize("stuck_at", ["a", "h"])
def test_the_requester_cannot_go_around_a_task_that_excludes_them(stuck_at):
    nowhere = {stuck_at: {"next": [{"condition": "$.a.n > 9", "to": "pay"}]}}
    approval = human("h", assignee={"role": "analyst"}, notRequester=True, **nowhere.get("h", {}))
    rig = Rig(flow(bump("a", **nowhere.get("a", {})), approval, bump("pay"))).work()
    if stuck_at == "h":
        rig.decide("CONFIRM", user=ANALYST)
    assert rig.view.waiting[0].clears.endswith("SEND --target ACTIVITY")
    with pytest.raises(ForbiddenError, match="past h"):
        rig.decide("SEND", target="pay", user=User(OWNER.id, ("admin",)))
    assert rig.decide("SEND", target="pay").work().status == "COMPLETED"


def test_the_requester_may_send_a_run_as_far_as_the_task_that_excludes_them():
    own = human("own", availableOperations=["SPECIAL_FORWARD"])
    rig = Rig(flow(own, bump("a"), human("h", notRequester=True), bump("pay")))
    with pytest.raises(ForbiddenError, match="past h"):
        rig.decide("SPECIAL_FORWARD", target="pay", user=OWNER)
    assert rig.decide("SPECIAL_FORWARD", target="h", user=OWNER).task.activity_id == "h"


def test_the_requester_cannot_skip_a_child_run_that_holds_a_task_that_excludes_them():
    own = human("own", availableOperations=["SPECIAL_FORWARD"])
    rig = Rig(
        flow(own, child("checks", "outer"), bump("pay")),
        flow(child("approval", "inner"), id="outer"),
        flow(human("h", notRequester=True), id="inner"),
    )
    with pytest.raises(ForbiddenError, match="past h"):
        rig.decide("SPECIAL_FORWARD", target="pay", user=OWNER)
    assert rig.decide("SPECIAL_FORWARD", target="pay").work().status == "COMPLETED"


def test_a_verdict_supplied_in_an_intervention_names_who_supplied_it():
    approval = human("h", notRequester=True, availableOperations=["BACKWARD"], maxBackwardCount=0)
    rig = Rig(flow(bump("a"), approval)).work().decide("BACKWARD")
    forged = {"approved": True, "user": "ana", "automatic": True}
    with pytest.raises(ForbiddenError):
        rig.decide("INTERVENE_EXCEPTION", data=forged, user=User(OWNER.id, ("admin",)))
    verdict = rig.decide("INTERVENE_EXCEPTION", data=forged).output
    assert verdict == {"approved": True, "user": ADMIN.id, "automatic": False, "source": "person"}


def test_an_assignee_that_is_missing_does_not_fall_to_the_requester():
    with pytest.raises(ForbiddenError):
        Rig(flow(human("h", assignee="${input.boss}"))).decide("CONFIRM", user=OWNER)


def test_an_overdue_task_escalates_once_and_stays_answerable():
    rig = Rig(flow(human("h", assignee="ana", escalateTo={"role": "operator"})))
    task = rig.task
    with pytest.raises(ForbiddenError):
        rig.wait("179s").decide("CONFIRM", user=OPERATOR)
    assert len(rig.wait("2d").events("guard_escalation")) == 1
    assert rig.task.escalated and rig.task.assignee.include(OPERATOR)
    assert rig.decide("CONFIRM", task, user=ANALYST).output["automatic"] is False


def test_auto_confirm_is_recorded_as_the_timers_act():
    verdict = Rig(flow(human("h", onTimeout="CONFIRM", timeout="1m"))).wait("1m").output
    assert (verdict["approved"], verdict["user"], verdict["source"]) == (True, None, "timer")


def test_a_new_task_notifies_without_waiting_for_the_channel():
    rig = Rig(flow(human("h", notify=["chat", "mail"])))
    assert [(p["channel"], p["data"]["confirmId"]) for p in rig.payloads] == [
        (channel, rig.task.confirm_id) for channel in ("chat", "mail")
    ]
    assert (rig.decide("CONFIRM").status, rig.archived) == ("COMPLETED", False)
    assert rig.work().archived


def test_a_failed_scheduled_run_gives_its_owner_a_task():
    rig = Rig(flow({"id": "f", "type": "FAIL", "message": "no data"}), schedule="monthly")
    assert (rig.status, rig.task.reason_code) == ("FAILED", "scheduled_run_failed")
    assert rig.task.show["error"]["message"] == "no data"
    assert rig.decide("CONFIRM", user=OWNER).archived


def test_any_gives_the_first_body_and_all_a_map():
    rig = Rig(
        flow(
            event("one", "a", "b"), event("both", "a", "b", mergeStrategy="ALL"), output=["${one}", "${both}"]
        )
    )
    assert rig.signal("b", 1).signal("a", 2).signal("a", 3).status == "WAITING"
    assert rig.signal("b", 4).output == [1, {"a": 2, "b": 4}]


def test_correlation_gives_each_item_its_own_event():
    rig = Rig(flow(each("all", ["x", "y"], event("e", "done", correlation={"order.id": "${item}"}))))
    for order in "zyx":
        rig.signal("done", {"order": {"id": order}})
    assert [body["order"]["id"] for body in rig.output] == ["x", "y"]


def test_a_wait_that_timed_out_swallows_nothing():
    rig = Rig(flow(event("e", "a", "b", mergeStrategy="ALL", timeout="1m"))).signal("a", 1).wait("2m")
    assert rig.task.reason_code == "event_timeout"
    assert rig.signal("b", 2).decide("RESUME").output == {"a": 1, "b": 2}


def test_a_repeated_signal_frame_is_one_event():
    rig = Rig(flow(event("one", "a"), event("two", "a")))
    order = rig.order(Signal(RUN, "a", 1))
    assert rig.feed(order).crash().feed(order).status == "WAITING"


def test_only_the_requester_admins_and_named_signallers_may_signal():
    rig = Rig(flow(event("e", "a"), signallers={"role": "ci"}))
    with pytest.raises(NotFoundError):
        rig.signal("a", user=ANALYST)
    assert rig.signal("a", 1, User("robot", ("ci",))).output == 1


def test_an_operator_sees_a_tasks_event_without_what_it_shows():
    [asked] = Rig(flow(human("h", show="secret", title="for ${input.n}", assignee="ana"))).events(
        "human_confirm"
    )
    assert asked.seen_by(ANALYST, OWNER.id).data["show"] == "secret"
    assert not {"show", "title"} & asked.seen_by(OPERATOR, OWNER.id).data.keys()
    assert asked.seen_by(User("stranger"), OWNER.id) is None


def test_a_replayed_decision_that_comes_before_its_task_counts_once_the_task_opens():
    source = flow({"id": "t", "type": "TIMER", "duration": "1m"}, human("h", show="${input}"))
    lost = Rig(source).wait("1m")
    order = lost.order(
        Decide(lost.task.confirm_id, "CONFIRM", lost.task.shown_hash, comment="as before"), ADMIN
    )
    order.promised = True
    assert Rig(source).feed(order).crash().wait("1m").output["comment"] == "as before"
    assert Rig(source, input={"n": "other"}).feed(order).wait("1m").status == "WAITING"


@pytest.mark.parametrize("data", [{"grant": "500"}, {"grant": 0}, {"grant": True}, {"grnat": 5}, 5])
def test_a_mistyped_grant_is_refused_and_the_task_stays_open(data):
    rig = Rig(flow(human("a"), human("b"), guards={"maxSteps": 1})).decide("CONFIRM")
    with pytest.raises(RejectedError, match="number above 0"):
        rig.decide("RESUME", data=data)
    assert rig.task.reason_code == "max_steps_exceeded"
