"""A problem in a project's files names the file, the line and what to do."""

import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperframes.protocol.documents import Document, ProjectError
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.project import load_project
from hyperframes.protocol.schemas import Validator, misfits
from hyperframes.protocol.workflow_outline import Outline
from hyperframes.protocol.workflows import Task
from hyperframes.sdk.watch import read_files
from tests.desk import AGENTS, Desk
from tests.projects import write_project


def problem(files):
    with pytest.raises(ProjectError) as refused:
        Desk(files)
    return str(refused.value.problems[0])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "    responsibility_scope: Works out tax.\n",
            "",
            "agents.yaml:3: agents.tax-agent: 'responsibility_scope'",
        ),
        ("          error_handling: {on_missing_input: structured_error}\n", "", "add `error_handling"),
        (
            "timeout: 10m",
            "timeot: 10m",
            "agents.yaml:6: agents.tax-agent: 'timeot' is not a setting here; did you mean 'timeout'?",
        ),
        ("timeout: 10m", "timeout: soon", "agents.yaml:6: agents.tax-agent.timeout: write a duration"),
        ("timeout: 10m", "rate: fast", "write a rate as 100/s"),
        ("timeout: 10m", "standby: nobody", "agents.yaml:6: tax-agent: the standby must be another agent"),
        ("timeout: 10m", "standby: clerk-agent", "has none of this agent's skills"),
        ("timeout: 10m", "timeout: 10m\n    timeout: 1m", "agents.yaml:7: 'timeout' occurs twice"),
        (
            "{amount: {type: number}}",
            "{amount: {type: money}}",
            "not a valid JSON Schema at properties.amount.type",
        ),
        ("{amount: {type: number}}", "{amount: {$ref: 'http://127.0.0.1:1/x'}}", "not a valid JSON Schema"),
        ("gateway, tax-agent]", "gateway, tax-agnet]", "did you mean 'tax-agent'?"),
        ("[tax-agent.assess]", "[tax-agent.asses]", "did you mean 'tax-agent.assess'?"),
        ("fallback_value: {filed: false}", "fallback_value: 3", "the fallback_value breaks this schema"),
        (", fallback_value: {filed: false}", "", "add the fallback_value"),
        ("  billing:", "  router:", "this name is taken"),
        ("  billing:", "  Billing Service:", "lower-case letters"),
        ("permissions: [TAX_READ]", "permissions: [TAX_READ", "agents.yaml:6: while parsing a flow sequence"),
    ],
)
def test_bad_contract(old, new, expected):
    assert old in AGENTS
    assert expected in problem({"agents.yaml": AGENTS.replace(old, new)})


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("condition: $.input.n >> 1\n  actions: [{type: skip}]", "rules/a.yaml:2: "),
        ("condition: $.budget > 1\n  actions: [{type: skip}]", "write $.input.budget"),
        ("actions: [{type: route_to_agent, agent: clerk}]", "did you mean 'clerk-agent'?"),
        ("actions: [{type: start_workflow, workflow: none}]", "there is no workflow 'none'"),
        ("actions: [{type: explode}]", "'route_to_agent'"),
        ("actions: [{type: transform_payload, template: '{{ range .x }}'}]", "a template has only fields"),
        ("timezone: Mars/Base\n  actions: [{type: skip}]", "is not a time zone"),
        ("match: {kind: reply}\n  actions: [{type: skip}]", "a reply cannot be skipped"),
        (
            "actions: [{type: skip}]\n- rule_id: r\n  actions: [{type: skip}]",
            "rules/a.yaml:3: 'r' is also in",
        ),
    ],
)
def test_bad_rule(rule, expected):
    assert expected in problem({"rules/a.yaml": f"- rule_id: r\n  {rule}\n"})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(encoding):
    project = load_project({"agents.yaml": AGENTS.replace("\n", "\r\n").encode(encoding)})
    assert list(project.agents) == ["tax-agent", "clerk-agent"]


def test_scalars_are_read_as_json_would_read_them():
    data = Document("a.yaml", b"[no, on, 010, 12:30, 2024-06-01, 5e6, 1_000, true, null]").data
    assert data == ["no", "on", "010", "12:30", "2024-06-01", 5e6, 1000, True, None]


@pytest.mark.parametrize(
    "content",
    [
        b"[" * 100_000,
        b"- " * 100_000 + b"x",
        b"a: &a [*a]",
        b"a0: &a0 [1,1]\n" + b"".join(b"a%d: &a%d [*a%d,*a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)),
        b"a: !!python/object/apply:os.getcwd []",
        b"\xff\xfe\xfd",
    ],
    ids=["brackets", "dashes", "cycle", "aliases", "tag", "binary"],
)
def test_a_hostile_file_is_refused(content):
    with pytest.raises(ProjectError, match=r"a\.yaml:\d+"):
        Document("a.yaml", content)


@given(st.data())
def test_any_edit_loads_or_is_reported(data):
    at = data.draw(st.integers(0, len(AGENTS)))
    text = (
        AGENTS[:at]
        + data.draw(st.text("[]{}:-#&*!|>'\" \n\tax0", max_size=4))
        + AGENTS[at + data.draw(st.integers(0, 30)) :]
    )
    try:
        assert load_project({"agents.yaml": text.encode()}).digest
    except ProjectError as error:
        assert all(problem.file == "agents.yaml" and problem.line >= 1 for problem in error.problems)


def test_an_entry_without_run_adjusts_a_built_in_agent(tmp_path):
    write_project(
        tmp_path,
        {"agents.yaml": "agents: {finance-agent: {debug_mode: true, skills: {analyse: {cache: 1h}}}}"},
    )
    finance = load_project(read_files(tmp_path)).agents["finance-agent"]
    assert finance.debug_mode
    assert finance.skills["analyse"].cache.total_seconds() == 3600
    assert finance.run.startswith("hyperframes.agents.")


def test_replacing_a_built_in_agent_sets_aside_what_needed_it(tmp_path):
    own = AGENTS.replace("tax-agent", "finance-agent").replace("    timeout: 10m", "    run: mine:agent")
    project = load_project(read_files(write_project(tmp_path, {"agents.yaml": textwrap.dedent(own)})))
    assert "campaign-report" not in project.workflows
    assert any("left out" in remark.message for remark in project.remarks)


def test_a_bare_skill_name_means_the_projects_own_agent_before_a_built_in(tmp_path):
    built_in = load_project(read_files(tmp_path))
    anything = {
        "input_schema": {},
        "output_schema": {"error_handling": {"on_missing_input": "structured_error"}},
    }
    mine = {"responsibility_scope": "Does it all.", "skills": {name: anything for _, name in built_in.skills}}

    def loaded(*agents):
        contracts = json.dumps({"agents": dict.fromkeys(agents, mine)})
        return load_project(read_files(write_project(tmp_path, {"agents.yaml": contracts})))

    project = loaded("mine")
    assert {project.resolve_skill(name).agent for name in mine["skills"]} == {"mine"}
    for workflow in project.workflows.values():
        tasks = [place.activity for place in Outline(workflow).places if isinstance(place.activity, Task)]
        assert "mine" not in {project.resolve_skill(n).agent for task in tasks for n in task.skill_names()}
    with pytest.raises(RejectedError, match=r"write mine\.analyse or ours\.analyse"):
        loaded("mine", "ours").resolve_skill("analyse")


def obj(required=(), **properties):
    return {"type": "object", "required": list(required), "properties": properties}


@pytest.mark.parametrize(
    ("given_schema", "wanted", "expected"),
    [
        (obj(["a"], a={"type": "integer"}), obj(["a"], a={"type": "number"}), []),
        (
            obj(["a"], a={"type": "number"}),
            obj(a={"type": "integer"}),
            ["a may be number, but must be integer"],
        ),
        (obj(a={}), obj(["a"], a={}), ["a is required, but may be absent"]),
        (
            obj(a={"type": ["string", "null"]}),
            obj(a={"type": "string"}),
            ["a may be null, but must be string"],
        ),
        (obj(a={"enum": [1, 2]}), obj(a={"enum": [1]}), ["a may be 2, which is not among [1]"]),
        (obj(a={}), obj() | {"additionalProperties": False}, ["a is not allowed"]),
        (obj(next={"$ref": "#"}), obj(next={"$ref": "#"}), []),
    ],
)
def test_misfits(given_schema, wanted, expected):
    assert misfits(given_schema, wanted) == expected


def test_a_violation_names_the_field_and_not_the_value():
    schema = obj(rows={"items": obj(tax_rate={"anyOf": [{"type": "number"}, {"type": "null"}]})})
    wrong = Validator(schema).violations({"rows": [{"tax_rate": "secret"}]})
    assert wrong == 'rows[0].tax_rate: the value is not of type "number"'
