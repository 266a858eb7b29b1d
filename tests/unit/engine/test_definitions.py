import pytest
import yaml
from pydantic import ValidationError

from hyperframes.engine.core.plans import Definition
from hyperframes.engine.schedules import next_slot
from hyperframes.protocol.frames import moment
from hyperframes.protocol.schemas import Validator
from hyperframes.protocol.workflow_checks import check_workflows
from hyperframes.protocol.workflow_parts import Schedule
from hyperframes.protocol.workflows import Workflow
from hyperframes.sdk.watch import built_in_folder
from tests.projects import shared
from tests.unit.engine.rig import bump, child, each, flow, human, parallel, team, workflows

SCENE = {
    "id": "scene",
    "type": "TASK",
    "taskMode": "SCENE_GROUP",
    "sceneGroupId": "design",
    "sceneGroupContextInjection": {"wish": "${intent}", "source": "dispatch"},
    "llmConfigInherit": "SCENE_GROUP",
    "config": {
        "sgHumanStrategy": "AUTO_HANDLE",
        "skills": [{"skillId": "second", "priority": 2}, {"skillId": "first", "priority": 1}],
        "sgKnowledgeBindings": [
            {"bindingId": "kb", "layer": "INTENT", "scopeKeys": ["k"], "sourceRef": "k.json"}
        ],
        "sgLlmConfig": {"provider": "openai", "model": "m", "temperature": 0.3, "maxTokens": 8000},
    },
}


def activity(source):
    return workflows(flow(source))["main"].activities[0]


def findings(*sources):
    return [(f.severity, f.location, f.message) for f in check_workflows(workflows(*sources), team())]


def test_a_scene_group_takes_its_settings_from_config_and_offers_skills_by_priority():
    scene = activity(SCENE)
    assert (scene.sg_human_strategy, scene.skill_names()) == ("AUTO_HANDLE", ["first", "second"])


def test_other_spellings_give_the_same_activity():
    plain = {"id": "a", "type": "TASK", "taskMode": "SKILLS", "skills": ["x"]}
    assert activity(
        {"id": "a", "type": "TASK", "config": {"taskMode": "SKILLS", "skills": ["x"]}}
    ) == activity(plain)
    as_map = activity(SCENE | {"sgKnowledgeBindings": {"INTENT": "k.json"}})
    assert [(b.layer, b.source_ref) for b in as_map.sg_knowledge_bindings] == [("INTENT", "k.json")]


@pytest.mark.parametrize(
    "source",
    [
        {"id": "a", "type": "TASK"},
        {"id": "a", "type": "HUMAN", "notRequestor": True},
        {"id": "a", "type": "TIMER", "duration": "soon"},
        bump("a", "${input"),
        bump("a", next=[{"condition": "$.a = 1", "to": "END"}]),
        bump("a b"),
        bump("a", timeout=True),
        bump("a", config={"config": {"skll": 1}}),
        each("e", "input.items", bump("a")),
        {"id": "a", "type": "TIMER", "until": "2030-01-01T09:00:00"},
    ],
)
def test_a_malformed_activity_is_refused(source):
    with pytest.raises(ValidationError):
        activity(source)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"id": "a", "type": "foreach"}, "'foreach' is not a type of activity; did you mean 'FOR_EACH'"),
        ({"id": "a"}, "needs a `type`; choose from AGENT_EVENT"),
        (bump("my step"), "letters, digits"),
    ],
)
def test_a_wrong_type_or_id_is_told_its_remedy(source, words):
    with pytest.raises(ValidationError, match=words):
        activity(source)


@pytest.mark.parametrize(
    ("activities", "severity", "words"),
    [
        ([bump("a"), bump("a")], "error", "another activity has this id"),
        ([bump("input")], "error", "meaning of its own"),
        ([bump("a", skill="bmup")], "error", "did you mean 'bump'"),
        ([bump("a", next="nowhere")], "error", "no activity 'nowhere'"),
        ([bump("a", next="b"), each("e", [], bump("b"))], "error", "inside another block"),
        ([parallel("p", l=[bump("a")], r=[bump("b", next="a")])], "error", "inside another block"),
        ([child("c", "absent")], "error", "no workflow 'absent'"),
        ([human("h", targets=["END"])], "error", "no activity 'END'"),
        ([bump("a", output="${a.n}")], "error", "`output` would have no effect"),
        ([{"id": "s", "type": "TASK", "activitysSet": [human("h")], "timeout": "1m"}], "error", "no effect"),
        ([{"id": "s", "type": "TASK", "sceneGroupId": "main", "input": {}}], "error", "ContextInjection"),
        ([human("h", assignee="${inpt.boss}")], "warning", "did you mean 'input'"),
        ([human("h", show={"n": "$.input.n"})], "warning", "write ${input.n}"),
        ([human("h", title="{{ .input.title }}")], "warning", "write ${input.title}"),
        ([bump("a", next=["END", {"to": "a", "condition": "$.a.n < 3"}])], "warning", "always taken"),
        ([bump("a", {"n": "five"})], "mismatch", "n may be string, but must be integer"),
        ([bump("a", {"note": "x"})], "mismatch", "n is required"),
        ([bump("a"), bump("b", {"n": "${a.note}"})], "mismatch", "n may be string"),
        ([bump("first"), bump("b", "${frist}")], "warning", "did you mean 'first'"),
        ([each("e", [], bump("a")), bump("b", "${a}")], "warning", "stays inside its for-each"),
    ],
)
def test_check_names_the_fault(activities, severity, words):
    [(found, _, message)] = findings(flow(*activities))
    assert found == severity and words in message


def test_a_finding_points_into_a_scene_that_is_written_in_place():
    scene = {"id": "s", "type": "TASK", "sceneGroupContextInjection": {"x": 1}}
    inner = [bump("a", {"n": "${x}"}), bump("b", skill="absent")]
    [(_, location, _)] = findings(flow(scene | {"activitysSet": inner}))
    assert location == ("activities", 0, "activitysSet", 1, "skill")


def test_a_definition_is_named_by_all_that_it_can_reach_and_nothing_else():
    def name(inner, other):
        known = workflows(
            flow(child("c", "leaf")), flow(bump(inner), id="leaf"), flow(bump(other), id="other")
        )
        return Definition("main", known).hash

    assert name("a", "x") == name("a", "y") != name("b", "x")


def test_a_schedule_keeps_its_local_hour_across_a_change_of_clocks():
    schedule = Schedule(cron="0 8 * * *", timezone="Europe/Paris", user="u")
    saturday = next_slot(schedule, 1_711_756_800_000)
    hours = [moment(slot).hour for slot in (saturday, next_slot(schedule, saturday))]
    assert hours == [7, 6]


@pytest.mark.parametrize(
    "wrong", [{"cron": "daily"}, {"timezone": "Mars/Olympus"}, {"timezone": "../etc"}, {"input": "${now}"}]
)
def test_a_bad_schedule_is_refused(wrong):
    with pytest.raises(ValidationError):
        Schedule(**{"cron": "0 8 * * *", "user": "u"} | wrong)


def test_what_a_workflow_gives_itself_is_checked_as_it_will_be_sent():
    def found(schedules=(), **properties):
        schema = {"required": list(properties), "properties": properties}
        return [
            message
            for *_, message in findings(flow(human("h"), inputSchema=schema, schedules=list(schedules)))
        ]

    daily, date = {"cron": "0 8 * * *", "user": "u"}, {"type": "string", "pattern": "^20"}
    assert (
        found([daily], scheduled_time=date)
        == found([daily | {"input": {"at": "${scheduled_time}"}}], at=date)
        == []
    )
    assert "breaks the inputSchema" in found([daily], at=date)[0]
    assert "another schedule has this id" in found([daily | {"id": "x"}] * 2)[0]
    assert "a default breaks" in found(at=date | {"default": 1})[0]


def test_the_published_schema_takes_every_spelling_that_the_loader_takes():
    schema = Validator(Workflow.model_json_schema())
    files = [*shared("example", "workflows").iterdir(), *(built_in_folder() / "workflows").glob("*.yaml")]
    sources = [*(yaml.safe_load(path.read_text()) for path in files), flow(SCENE, bump("a", next="END"))]
    assert [schema.violations(source) for source in sources] == [None] * len(sources)
    assert schema.violations(flow(bump("a", nxet="END")))
