"""The designer in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from hyperframes.protocol.documents import Document
from hyperframes.protocol.rules import Rule
from hyperframes.protocol.workflows import Workflow
from hyperframes.sdk.stack import Stack
from tests.integration.console.panels import Panel
from tests.integration.console.people import button, downloaded
from tests.projects import example_project

SCHEMA = Workflow.model_json_schema()
TYPES = SCHEMA["properties"]["activities"]["items"]["discriminator"]["mapping"]
NESTING = ("activities", "activitysSet", "branches")
# `config` is only another place to write the other fields.
NO_FIELD = (*NESTING, "type", "config")
SPELLINGS = """\
# Kept as it is written.
id: spellings
activities:
  # Stays with its activity.
  - id: ask
    type: HUMAN
    assignee: ana
    next: count
    show: {code: 010, big: 12345678901234567891, price: 1.10, day: 2024-06-01, answer: no}
    config: {timeout: 1h} # An older spelling.
  - {id: count, type: TASK, skills: [bump, bump]}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    project = example_project(tmp_path_factory.mktemp("designer"), {"workflows/spellings.yaml": SPELLINGS})
    with Stack(project) as running:
        yield running


def fields_of(kind):
    return SCHEMA["$defs"][TYPES[kind].rpartition("/")[2]]["properties"]


def exported(page):
    """The file as the platform reads it."""
    return Document("export.yaml", downloaded(page, button(page, "Export"))).data


def gap(page, *path, index):
    name = "+" + json.dumps([["activities", *path], index], separators=(",", ":"))
    return page.locator(f".react-flow__node[data-id='{name}'] button")


def add(page, kind, *path, index=0):
    gap(page, *path, index=index).click()
    page.locator(f"[role=menuitem][data-type={kind}]").click()


def step(page, name):
    return page.locator(f"[data-step='{name}'] > header")


def drag(page, source, target):
    source.hover()
    page.mouse.down()
    box = target.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=12)
    page.mouse.up()


def test_design_then_publish_then_run(visit):
    page = visit("root", "admin", at="/designer")
    button(page, "New workflow").click()
    page.get_by_label("Name").fill("twice")
    button(page, "Create").click()
    add(page, "TASK")
    skill = page.locator("[data-field=skill] input")
    skill.fill("bmup")
    expect(page.locator(".problems")).to_contain_text("did you mean 'bump'?")
    expect(step(page, "task1").get_by_role("img", name="Has a problem")).to_be_visible()
    expect(button(page, "Publish")).to_be_disabled()
    skill.fill("bump")
    add(page, "TASK", index=1)
    skill.fill("bump")
    page.locator("[data-field=input] textarea").fill("${task1}")
    page.reload()

    button(page, "Publish").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator(".difference")).to_contain_text("+     input: ${task1}")
    button(dialog, "Publish").click()
    expect(page.locator("h1")).to_contain_text("In force: published version 1")
    page.get_by_role("link", name="Start a run").click()
    page.get_by_label("Input").fill('{"n": 40}')
    button(page, "Start run").click()
    expect(page.get_by_role("region", name="Result")).to_contain_text("42")

    page.get_by_role("link", name="Designer").click()
    page.get_by_role("link", name="twice").click()
    button(page, "Versions").click()
    page.get_by_text("Take it out of force").click()
    button(page, "Withdraw the published version").click()
    expect(page.locator("h1")).to_contain_text("Not in force")


def test_activities_are_nested_connected_and_restored_on_the_canvas(visit):
    page = visit("root", "admin", at="/designer/workflows/slow3.yaml")
    original = exported(page)
    add(page, "PARALLEL", index=1)
    add(page, "TIMER", index=2)
    button(page, "Fit to view").click()
    drag(page, step(page, "count"), gap(page, 1, "branches", "second", index=0))
    assert exported(page)["activities"][0]["branches"] == {"first": [], "second": original["activities"]}
    step(page, "timer1").click()
    drag(
        page,
        page.locator("[data-step=timer1] [data-handleid=bottom]"),
        page.locator(".end [data-handleid=top]"),
    )
    page.get_by_label("Inside").select_option(label="parallel1 / first")
    timer = {"id": "timer1", "type": "TIMER", "duration": "1m", "defaultFlow": "END"}
    assert exported(page)["activities"][0]["branches"]["first"] == [timer]
    while page.get_by_text("Draft, not in force").count():
        button(page, "Undo").click()
    assert exported(page) == original


def test_an_edit_keeps_comments_and_other_spellings(visit):
    page = visit("root", "admin", at="/designer/workflows/spellings.yaml")
    step(page, "ask").click()
    expect(page.locator("[data-field=assignee] [data-field=user]")).to_contain_text("ana")
    expect(page.locator("[data-field=next] [data-field=to] input")).to_have_value("count")
    page.locator("[data-field=timeout] input").fill("2h")
    assert downloaded(page, button(page, "Export")).decode() == SPELLINGS.replace("1h", "2h")
    button(page, "Move down").click()
    assert "# Stays with its activity.\n  - id: ask" in downloaded(page, button(page, "Export")).decode()


def test_a_json_file_stays_json(visit, stack):
    page = visit("root", "admin", at="/designer/workflows/dispatch.json")
    step(page, "scene").click()
    page.locator("[data-field=sgHumanStrategy] select").select_option("CRITICAL_PAUSE")
    wanted = json.loads((stack.project / "workflows/dispatch.json").read_text())
    wanted["activities"][0]["config"]["sgHumanStrategy"] = "CRITICAL_PAUSE"
    assert json.loads(downloaded(page, button(page, "Export"))) == wanted


def test_every_activity_type_has_a_panel_with_each_of_its_fields(visit):
    page = visit("root", "admin", at="/designer/workflows/all.yaml")
    editor = page.get_by_role("textbox", name="Text")
    editor.press("ControlOrMeta+a")
    editor.press("Delete")
    editor.fill(json.dumps({"id": "all", "activities": [{"id": kind, "type": kind} for kind in TYPES]}))
    button(page, "Fit to view").click()
    panel = Panel(page.get_by_role("complementary", name="Settings"), SCHEMA)
    for kind in TYPES:
        step(page, kind).click()
        assert panel.names() - {"branches"} == fields_of(kind).keys() - NO_FIELD, kind


@pytest.mark.parametrize(
    "kind", [kind if kind == "HUMAN" else pytest.param(kind, marks=pytest.mark.long) for kind in TYPES]
)
def test_every_field_of_an_activity_type_makes_the_round_trip(visit, kind):
    """Values are made from the model's schema, so a field that is added to the model is tested too."""
    page = visit("root", "admin", at=f"/designer/workflows/{kind}.yaml")
    add(page, kind)
    panel = Panel(page.get_by_role("complementary", name="Settings"), SCHEMA)
    fields = fields_of(kind)
    wanted, inner = {"type": kind}, [{"id": "choice1", "type": "CHOICE"}]
    if "taskMode" in fields:
        page.get_by_label("Task mode").select_option("SCENE_GROUP")
    for name in fields.keys() & NESTING:
        add(page, "CHOICE", 0, name, *(["first"] if name == "branches" else []))
        wanted[name] = {"first": inner, "second": []} if name == "branches" else inner
        step(page, f"{kind.lower()}1").click()
    wanted |= panel.fill({name: each for name, each in fields.items() if name not in NO_FIELD})
    shown = panel.shown()
    assert exported(page)["activities"] == [wanted]

    # Read afresh from the text, the panel shows what was typed.
    page.get_by_role("link", name="Designer").first.click()
    page.go_back()
    page.locator("[data-step] > header").first.click()
    assert panel.shown() == shown


@pytest.mark.long
def test_every_field_of_a_workflow_and_of_a_rule_makes_the_round_trip(visit, stack):
    page = visit("root", "admin", at="/designer/workflows/whole.yaml")
    fields = {name: each for name, each in SCHEMA["properties"].items() if name != "activities"}
    wanted = Panel(page.get_by_role("complementary", name="Settings"), SCHEMA).fill(fields)
    assert exported(page) == wanted | {"activities": []}

    page.goto(f"{stack.status().url}/#/designer/rules/whole.yaml")
    button(page, "Add a rule").click()
    schema = Rule.model_json_schema()
    wanted = Panel(page.locator(".rule"), schema).fill(schema["properties"])
    assert len(wanted["actions"]) == len(schema["properties"]["actions"]["items"]["oneOf"])
    assert exported(page) == [wanted]


def test_a_dry_run_uses_the_draft_and_an_operator_cannot_publish_it(visit):
    page = visit("olga", "operator", at="/designer/rules/router.yaml")
    trial = page.get_by_role("form", name="Dry run")
    trial.get_by_label("Skill").select_option("counter-agent.bump")
    trial.get_by_label("Payload").fill("n: 50")
    button(trial, "Try it").click()
    expect(trial).to_contain_text("Does not fire")
    page.get_by_label("Condition").fill("$.input.n > 10")
    button(trial, "Try it").click()
    expect(trial).to_contain_text("Delivered: witness-agent")
    expect(page.locator(".problems")).to_have_text("No problems")
    expect(button(page, "Publish")).to_be_disabled()
