import json
import random

import pytest
from pydantic import ValidationError

from hyperframes.engine.core.inputs import Refused
from hyperframes.protocol import runs
from hyperframes.protocol.errors import Failure, ForbiddenError, RejectedError
from hyperframes.protocol.workflow_checks import check_workflows
from tests.unit.engine import rig
from tests.unit.engine.rig import ANALYST, OWNER, RUN, bump, child, failure_of, flow, reply_to
from tests.unit.llm.table import Table, calls, llm, says

BUMP = calls(("bump", {"n": 1}))
DONE = says({"n": 2})


def at_the_tool(table, answer=BUMP):
    table.play()
    table.feed(table.respond(table.outbox.pop(), answer))
    return table.outbox.pop()


def test_a_tool_result_goes_back_and_the_answer_is_the_result():
    table = Table(llm()).play(BUMP, DONE)
    assert (table.output, table.told()) == ({"n": 2}, ['{"n":2}'])
    assert table.view.spent == {"steps": 1, "tokens": 220, "cost": 0, "calls": 2}


def test_without_a_schema_the_result_is_the_text():
    assert Table(llm(outputSchema=None)).play(says(" Two.\n")).output == "Two."


def test_an_answer_may_come_in_a_code_fence():
    assert Table(llm()).play(says('```json\n{"n": 2}\n```')).output == {"n": 2}


def test_parallel_calls_are_open_together_and_answered_in_their_own_order():
    table = Table(llm()).play()
    table.feed(table.respond(table.outbox.pop(), calls(*(("bump", {"n": n}) for n in range(20)))))
    assert len({call.idempotency_key for call in table.outbox}) == 20
    table.outbox.reverse()
    assert table.play(DONE).told() == [f'{{"n":{n + 1}}}' for n in range(20)]


def test_calls_past_the_limit_are_not_dropped_in_silence():
    table = Table(llm()).play(calls(*[("bump", {"n": 1})] * 70))
    assert len(table.asked("bump")) == 64
    assert "other 6" in table.told()[-1]


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (calls(("bump", '{"n": ')), "not valid JSON"),
        (calls(("bump", "[" * 100_000)), "not valid JSON"),
        (calls(("bump", "[1]")), "does not fit"),
        (calls(("bump", {"n": "one"})), "does not fit"),
        (calls(("lenient", {"n": 1})), "there is no tool"),
        (calls(("ask_person", {"question": "Who?"})), "there is no tool"),
        (calls(("bump", {"n": 1}), finish_reason="length"), "cut off"),
        (says({"n": 2}, finish_reason="length"), "cut off"),
        (says({"n": "two"}), "does not fit"),
        (says("It is 2."), "not valid JSON"),
        (says(""), "empty"),
    ],
)
def test_an_unusable_reply_goes_back_a_bounded_number_of_times(reply, complaint):
    table = Table(llm(maxRepairs=2)).play(reply, reply, reply)
    assert complaint in table.told()[0]
    assert {call.skill for call in table.sent} == {"quote", "chat"}
    for call in table.asked()[-1]["rounds"][-1][0].get("tool_calls", ()):
        assert isinstance(json.loads(call["function"]["arguments"]), dict)
    assert table.task.reason_code == "invalid_model_output"
    assert table.decide("RESUME").play(reply, DONE).output == {"n": 2}


@pytest.mark.parametrize("data", [None, {"n": "two"}])
def test_a_person_who_answers_for_the_model_is_held_to_its_schema(data):
    table = Table(llm(maxRepairs=0)).play(says(""))
    with pytest.raises(RejectedError, match="outputSchema"):
        table.decide("INTERVENE_EXCEPTION", data=data)
    assert table.decide("INTERVENE_EXCEPTION", data={"n": 2}).output == {"n": 2}


@pytest.mark.parametrize(
    ("before", "may_call"), [([], [True, True, True]), ([BUMP], [True, True, True, False])]
)
def test_the_last_repair_withholds_the_tools_only_from_a_model_that_has_used_one(before, may_call):
    table = Table(llm(maxRepairs=2)).play(*before, *[says("It is two.")] * 3)
    assert [request["may_call"] for request in table.asked()] == may_call
    assert table.decide("RESUME").play().asked()[-1]["may_call"]


def test_only_the_start_of_a_cut_off_answer_goes_back():
    table = Table(llm()).play(says("and so on " * 2000, finish_reason="length"))
    assert len(table.asked()[-1]["rounds"][-1][0]["content"]) == 500


def test_a_sound_round_starts_the_count_of_repairs_afresh():
    bad = calls(("nothing", {}))
    assert Table(llm(maxRepairs=1)).play(bad, BUMP, bad, BUMP, DONE).output == {"n": 2}


@pytest.mark.parametrize("reply", [says("", refusal="No."), says({"n": 2}, finish_reason="content_filter")])
def test_a_refusal_is_no_result(reply):
    assert Table(llm()).play(reply).task.reason_code == "model_refused"


def test_a_tool_that_refuses_its_input_tells_the_model():
    table = Table(llm())
    table.feed(failure_of(at_the_tool(table), "bad_input", retryable=False))
    assert "bad_input" in table.told()[0]
    assert table.play(DONE).output == {"n": 2}
    assert table.events("activity_failed") == []


def test_a_tool_that_the_user_may_not_use_tells_the_model():
    table = Table(llm())
    table.feed(Refused(at_the_tool(table).id, Failure("forbidden_role", "only for admins")))
    assert "only for admins" in table.told()[0]


def test_a_tool_with_an_unknown_outcome_is_for_a_person_and_not_the_model():
    table = Table(llm())
    first = at_the_tool(table)
    table.feed(failure_of(first, "outcome_unknown", retryable=False))
    assert (table.task.reason_code, table.outbox) == ("outcome_unknown", [])
    again = table.decide("RESUME").outbox.pop()
    assert again.idempotency_key == first.idempotency_key
    table.feed(failure_of(again, "outcome_unknown", retryable=False))
    assert table.decide("INTERVENE_EXCEPTION", data={"n": 7}).told() == ['{"n":7}']


def test_a_cancelled_run_is_retried_without_asking_the_model_again():
    table = Table(llm())
    at_the_tool(table)
    table.control(runs.Cancel(RUN)).control(runs.Retry(RUN))
    assert table.play(DONE).output == {"n": 2}
    assert len(table.asked()) == 2


def test_a_confirmed_call_has_exactly_the_arguments_shown():
    table = Table(llm(tools=[{"skill": "bump", "confirm": True}])).play(BUMP)
    assert (table.task.show, table.asked("bump")) == ({"tool": "counter.bump", "arguments": {"n": 1}}, [])
    table.decide("CONFIRM", user=OWNER, data={"n": 99}).play(BUMP)
    assert table.asked("bump") == [{"n": 1}]
    assert next(call for call in table.sent if call.skill == "bump").references
    table.decide("REJECT", comment="Once will do.")
    assert "Once will do." in table.told()[0]
    assert table.asked("bump") == [{"n": 1}]


def test_neither_time_nor_a_scene_confirms_a_call():
    inner = llm(tools=[{"skill": "bump", "assignee": "role:analyst"}])
    scene = {"id": "s", "type": "TASK", "activitysSet": [inner], "sgHumanStrategy": "AUTO_HANDLE"}
    table = Table(scene).play(BUMP).wait("1d")
    assert table.task.escalated
    assert table.asked("bump") == []
    with pytest.raises(ForbiddenError):
        table.decide("CONFIRM", user=OWNER)
    assert table.decide("CONFIRM", user=ANALYST).play(DONE).output == {"n": 2}


def test_a_persons_answer_outlasts_its_round():
    table = Table(llm(askPerson=True)).play(calls(("ask_person", {"question": "From where?"})))
    assert (table.status, table.task.title) == ("WAITING", "From where?")
    table.decide("CONFIRM", user=OWNER, data={"answer": "From forty."})
    assert table.told() == ['{"answer":"From forty."}']
    assert "From forty." in table.play(*[BUMP] * 4).asked()[-1]["task"]


@pytest.mark.parametrize(("level", "rounds", "detailed"), [("standard", 3, False), ("deepDesign", 10, True)])
def test_history_is_the_last_whole_rounds(level, rounds, detailed):
    table = Table(llm(contextLevel=level, detail="the small print"))
    table.play(*(calls(("bump", {"n": n}), ("bump", {"n": -n})) for n in range(12)))
    last = table.asked()[-1]
    assert [json.loads(r[1]["content"])["n"] for r in last["rounds"]] == list(range(13 - rounds, 13))
    assert all([m.get("tool_call_id") for m in r] == [None, "c0", "c1"] for r in last["rounds"])
    assert ("the small print" in last["task"]) == detailed
    assert f"bump ({2 * (12 - rounds)}x)" in last["task"]


def test_the_static_layers_hold_nothing_of_the_run():
    def static(n):
        table = Table(llm(prompt="Count from ${input.n}."), input={"n": n}).play(*[BUMP] * 5, DONE)
        return {
            json.dumps([asked[key] for key in ("system", "process", "knowledge", "tools")])
            for asked in table.asked()
        }

    assert len(static(1) | static(2)) == 1


def test_state_and_frames_do_not_grow_over_200_rounds():
    table, sizes = Table(llm()), []
    for _ in range(2):
        table.play(*[BUMP] * 100)
        sizes.append(sum(map(len, table.rows.values())) + len(table.sent[-1].payload))
    assert sizes[1] < sizes[0] * 1.01


def test_a_huge_result_is_cut_and_says_so():
    table = Table(llm())
    table.feed(reply_to(at_the_tool(table), {"n": 2, "note": "x" * 400_000}))
    assert len(table.told()[0]) < 33_000
    assert "Cut off" in table.told()[0]


def test_later_steps_inherit_the_tools_data_quality_and_not_the_models_metadata():
    table = Table(llm(), bump("next", "${ask}"))
    table.feed(reply_to(at_the_tool(table), metadata={"data_quality_score": 0.4}))
    assert table.play(DONE).sent[-1].metadata == {"data_quality_score": 0.4}


def test_a_plan_is_published_and_ticked_off():
    table = Table(llm(plan=True, tools=["bump", "lenient"]))
    table.play(says({"tools": ["lenient", "bump", "bump"]}), BUMP, BUMP, BUMP, DONE)
    assert table.events("flow_plan")[-1].data["tools"] == ["lenient", "bump", "bump"]
    assert [event.data.get("planStep") for event in table.events("tool_completed")] == [1, 2, None]
    assert [asked["may_call"] for asked in table.asked()[:2]] == [False, True]


def test_work_goes_on_without_a_plan_that_the_model_cannot_make():
    table = Table(llm(plan=True, maxRepairs=1)).play(BUMP, says({"tools": ["rm"]}), DONE)
    assert (table.output, table.asked("bump"), table.asked()[-1]["rounds"]) == ({"n": 2}, [], [])


def test_a_prompt_with_a_gap_is_not_sent():
    table = Table(llm(prompt="Count from ${input.start}. ${feedback}"))
    assert (table.error.code, table.error.bad_input, table.sent) == ("missing_input", True, [])


@pytest.mark.parametrize(
    ("inherit", "model"),
    [({"llmConfigInherit": "PROCESS"}, "m"), ({"llmConfigInherit": "SCENE_GROUP"}, "sg"), ({}, "sg")],
)
def test_a_scene_has_its_own_knowledge_and_perhaps_its_own_model(inherit, model):
    scene = {"id": "s", "type": "TASK", "activitysSet": [llm("in")], "sgLlmConfig": {"model": "sg"}} | inherit
    scene["sgKnowledgeBindings"] = [{"sourceRef": "scene.md"}]
    table = Table(
        scene,
        child("c", "other"),
        llm(),
        others=[flow(llm(), id="other")],
        knowledgeBindings={"KNOWLEDGE": "main.md"},
    )
    table.play(DONE, DONE, DONE)
    seen = [
        (asked["model"], [binding["source"] for binding in asked["knowledge"]]) for asked in table.asked()
    ]
    assert seen == [(model, ["scene.md"]), ("m", []), ("m", ["main.md"])]


def test_one_providers_model_is_not_asked_of_another():
    assert Table(llm(llmConfig={"provider": "deepseek"})).error.code == "no_model"


@pytest.mark.parametrize(
    "wrong",
    [
        {"llmConfig": {"model": "m", "baseUrl": "http://127.0.0.1:1"}},
        {"tools": ["primary.guarded", "spare.guarded"]},
        {"maxRounds": 2},
        {"prompt": ""},
    ],
)
def test_a_definition_is_refused(wrong):
    with pytest.raises(ValidationError):
        rig.workflows(flow(llm(**wrong)))


def test_the_llm_agent_is_no_tool():
    [finding] = check_workflows(rig.workflows(flow(llm(tools=["chat"]))), rig.team())
    assert "may not call llm-agent" in finding.message


@pytest.mark.parametrize("seed", range(20))
def test_any_order_of_replies_duplicates_and_crashes_gives_the_same_conversation(seed):
    script = [calls(*(("bump", {"n": n}) for n in range(width))) for width in (3, 1, 4)] + [says("x"), DONE]
    chance, table, given, answers = random.Random(seed), Table(llm()), [], list(script)
    while table.outbox:
        call = table.outbox.pop(chance.randrange(len(table.outbox)))
        given.append(table.respond(call, answers.pop(0) if call.skill == "chat" else None))
        table.feed(given[-1])
        if table.status == "RUNNING":
            (table.crash() if chance.random() < 0.5 else table).feed(chance.choice(given))
    calm = Table(llm()).play(*script)
    assert (table.asked(), table.view.spent) == (calm.asked(), calm.view.spent)
