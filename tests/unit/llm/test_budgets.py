import random

import pytest

from tests.unit.engine.rig import child, each, failure_of, flow
from tests.unit.llm.table import USAGE, Table, calls, llm, says

BUMP = calls(("bump", {"n": 1}))
DONE = says({"n": 2})


def test_the_budget_is_finite_by_default():
    table = Table(llm()).play(*[BUMP] * 4, usage=USAGE | {"usage_input_tokens": 500_000})
    assert (table.task.reason_code, table.outbox) == ("max_tokens_exceeded", [])


def test_a_person_grants_just_so_many_more_calls():
    table = Table(llm(), guards={"maxModelCalls": 2}).play(BUMP, BUMP)
    assert (table.task.reason_code, table.outbox) == ("max_model_calls_exceeded", [])
    table.crash().decide("RESUME", data={"grant": 1}).play(BUMP)
    assert (table.task.reason_code, len(table.asked())) == ("max_model_calls_exceeded", 3)
    assert table.decide("RESUME").play(DONE).output == {"n": 2}


def test_a_plain_resume_is_enough_for_a_call_that_is_larger_than_the_whole_budget():
    table = Table(llm(), guards={"maxTokens": 10}).play()
    assert table.asked() == []
    assert table.decide("RESUME").play(DONE).output == {"n": 2}


def test_the_answers_cap_shrinks_to_the_budget_unless_the_workflow_set_it():
    [asked] = Table(llm(), guards={"maxTokens": 2500}).play().asked()
    assert 256 <= asked["max_tokens"] < 2500
    firm = Table(llm(llmConfig={"maxTokens": 4000}), guards={"maxTokens": 2500}).play()
    assert firm.task.reason_code == "max_tokens_exceeded"


def test_a_child_run_spends_its_parents_budget():
    table = Table(llm(), child("c", "other"), others=[flow(llm(), id="other")], guards={"maxModelCalls": 1})
    assert table.play(DONE).task.reason_code == "max_model_calls_exceeded"


def test_a_stated_cost_limit_needs_a_price():
    assert Table(llm(), guards={"maxCost": 1}).play().error.code == "no_price"


def test_a_retry_does_not_go_past_what_the_failed_attempt_spent():
    table = Table(llm(), guards={"maxModelCalls": 1}).play()
    table.feed(failure_of(table.outbox.pop(), "stream_broken", metadata=USAGE)).wait("5s")
    assert (table.task.reason_code, table.outbox) == ("max_model_calls_exceeded", [])


def test_branches_wait_for_each_others_reservations_and_trouble_nobody():
    table = Table(each("all", list(range(8)), llm()), guards={"maxTokens": 12_000})
    while table.play().outbox:
        assert (len(table.outbox) <= 2, table.tasks, table.view.status) == (True, [], "RUNNING")
        table.play(*[DONE] * len(table.outbox)).wait("1s")
    assert table.output == [{"n": 2}] * 8


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("guard", "counter", "limit"),
    [("maxTokens", "tokens", 30_000), ("maxCost", "cost", 0.3), ("maxModelCalls", "calls", 7)],
)
def test_parallel_branches_never_overshoot(seed, guard, counter, limit):
    chance, table = (
        random.Random(seed),
        Table(each("all", list(range(10)), llm()), guards={guard: limit}, price=10),
    )
    spent = 0
    while table.play().outbox or len(table.tasks) < 10:
        if table.outbox:
            call = table.outbox.pop(chance.randrange(len(table.outbox)))
            tokens = chance.choice([call.reserved["tokens"], call.reserved["tokens"] // 2])
            usage = {"usage_input_tokens": tokens, "usage_cost": tokens * 10 / 1e6, "usage_calls": 1}
            spent += {"tokens": tokens, "cost": usage["usage_cost"], "calls": 1}[counter]
            table.feed(table.respond(call, BUMP, usage))
        table.wait("300ms")
    assert limit * 0.9 < spent <= limit
    assert table.view.spent[counter] == pytest.approx(spent)
    assert table.decide("RESUME", table.tasks[0]).outbox
