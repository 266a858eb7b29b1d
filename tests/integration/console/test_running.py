"""Starting, following and deciding runs in a real browser."""

import io
import json
import re
import zipfile

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from hyperframes.sdk.stack import Stack
from tests.integration.console.people import button, call, downloaded, start
from tests.integration.llm import provider
from tests.projects import eventually, example_project

ANA = ("ana", "analyst")
PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}
FILES = {
    "workflows/stuck.yaml": """
        id: stuck
        activities:
          - {id: count, type: TASK, skill: bump, next: [{condition: $.count.n > 100, to: again}]}
          - {id: again, type: TASK, skill: bump, input: "${count}"}
    """,
    "workflows/invoices.yaml": """
        id: invoices
        activities:
          - id: all
            type: FOR_EACH
            items: ${input.invoices}
            activities:
              - id: sign
                type: HUMAN
                title: ${item.title}
                show: ${item}
                timeout: 1h
                form:
                  type: object
                  required: [account, urgent]
                  properties: {account: {type: integer}, urgent: {type: boolean}}
    """,
    "workflows/planner.yaml": """
        id: planner
        llmConfig: {provider: openai, model: example-model}
        activities:
          - {id: think, type: LLM_AGENT, prompt: Add one to 1, plan: true, tools: [{skill: bump, confirm: true}]}
    """,
    "workflows/council.yaml": """
        id: council
        llmConfig: {provider: openai, model: example-model}
        activities: [{id: agree, type: LLM_AGENT, llmMode: HARNESS, prompt: Pick a number}]
    """,
    "brittle.py": """
        from pathlib import Path
        from hyperframes.sdk import Agent

        agent = Agent("brittle-agent")

        @agent.skill
        def snap() -> dict:
            return {"mended": Path(__file__).with_name("mended").read_text()}
    """,
}
BRITTLE = """
  brittle-agent:
    run: brittle:agent
    responsibility_scope: Fails until it is mended.
    skills:
      snap:
        input_schema: {type: object}
        output_schema: {type: object, error_handling: {on_missing_input: structured_error}}
"""


@pytest.fixture(scope="module")
def model():
    with provider.Provider() as served:
        yield served
        served.shutdown()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, model):
    project = example_project(tmp_path_factory.mktemp("console"), FILES)
    team = project / "agents.yaml"
    team.write_text(re.sub(r"(?m)^agents:", f"agents:{BRITTLE}", team.read_text()))
    settings = {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": "test"}
    with Stack(project, settings | {"HYPERFRAMES_GRAFANA_URL": "http://grafana.test/"}) as running:
        yield running


def status(page):
    return page.locator("h1 .status")


def finished(page, activity):
    return page.get_by_role("region", name="Finished").locator(f"[data-activity={activity}]")


def tab_to(page, control):
    for _ in range(20):
        if control.evaluate("(control) => control === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {control}")


def test_a_finance_user_gets_from_an_upload_to_the_pdf(visit, tmp_path):
    ledger = tmp_path / "spend.csv"
    ledger.write_text("Date,Supplier,Amount\n2024-06-03,Acme,1200.50\n2024-06-20,Globex,800.25\n")
    page = visit(*ANA, at="/start")
    page.get_by_label("Ledger", exact=True).set_input_files(ledger)
    expect(page.get_by_text("spend.csv")).to_be_visible()
    button(page, "Start run").click()

    # The file names no currency. The form is still filled in when the user comes back to say it.
    page.get_by_role("link", name="Correct the input").click()
    page.get_by_label("Currency", exact=True).fill("GBP")
    page.reload()
    button(page, "Start run").click()

    expect(status(page)).to_have_text("Completed")
    pdf = downloaded(page, button(page, "Download report.pdf"))
    assert "2,000.75" in PdfReader(io.BytesIO(pdf)).pages[0].extract_text()
    expect(page.locator("iframe")).to_have_attribute("src", re.compile("^blob:"))
    expect(button(page, "Download data.csv")).to_have_count(0)
    button(page, "Preview summary.json").click()
    assert json.loads(page.locator("pre.preview").inner_text())["spend"]["total"] == "2000.75"


def test_work_is_sent_back_then_delegated_and_approved_on_a_phone(visit, stack):
    run = start(stack, "review", {"n": 1}, user=ANA)["run_id"]
    page = visit(*ANA, at=f"/runs/{run}")
    card = page.get_by_role("region", name="In progress").locator("[data-activity=approve] .task")
    expect(card.get_by_role("timer")).to_contain_text("min")
    expect(card.get_by_role("button")).to_have_text(["Approve", "Send back", "Delegate"])
    card.get_by_label("Comment").fill("Count again")
    page.reload()
    button(card, "Send back").click()
    expect(card.get_by_label("To which activity")).to_have_value("draft")
    button(card, "Send back").click()
    expect(finished(page, "draft")).to_have_count(2)
    finished(page, "approve").locator("summary").first.click()
    expect(finished(page, "approve")).to_contain_text("ana sent it back to draft Count again")

    phone = visit("bo", at="/inbox", **PHONE)
    expect(phone.get_by_text("Nothing waits for you")).to_be_visible()
    button(card, "Delegate").click()
    card.get_by_label("To whom").fill("bo")
    card.get_by_label("To whom").press("Enter")
    expect(card).to_contain_text("for bo")
    expect(card.get_by_role("button")).to_have_count(0)
    button(phone, "Approve").tap()
    expect(phone.get_by_text("bo approved")).to_be_visible()

    expect(page.locator("[data-activity=shipped]")).to_contain_text("Waiting for the event ci.finished")
    expect(card).to_have_count(0)
    call(stack, f"runs/{run}/signals/ci.finished", {"build": 7})
    expect(status(page)).to_have_text("Completed")


def test_an_escalation_is_pinned_explained_and_resolved(visit, stack):
    page = visit("root", "admin")
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    run = start(stack, "stuck", {"n": 1})["run_id"]
    expect(page.locator(f"a.run-row[href$='{run}']")).to_contain_text("Waiting for any admin")
    start(stack, "chain5", {"n": 1}, wait=30)
    button(page, "Notifications").click()
    news = page.locator(".news li")
    expect(news).to_contain_text(["None of this activity's routes applies", "Run completed"])

    # Whoever opens the console later finds it pinned too.
    page = visit("olga", "admin")
    button(page, "Notifications").click()
    page.locator(".news li[data-pinned]").get_by_role("link").click()

    card = page.locator("[data-activity=count] .task[data-tone=red]")
    button(card, "Supply the result").click()
    card.get_by_label("The result to go on with").fill("n: 200")
    button(card, "Supply the result").click()
    expect(page.get_by_role("region", name="Result")).to_contain_text("201")
    button(page, "Notifications").click()
    expect(page.locator(".news li[data-pinned]")).to_have_count(0)


def test_each_item_gets_its_own_form_and_payloads_stay_text(visit, stack):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    invoices = [{"title": markup, "amount": 12345678901234567891}, {"title": "second"}]
    run = start(stack, "invoices", {"invoices": invoices}, user=ANA)["run_id"]
    page = visit(*ANA, at=f"/runs/{run}")
    first, second = (page.get_by_role("region", name=each["title"]) for each in invoices)
    expect(first).to_contain_text("12345678901234567891")
    expect(first.get_by_role("heading")).to_have_text(markup)
    assert page.locator("main img, main b").count() == 0

    button(second, "Approve").click()  # Refused by the browser: the account is missing.
    first.get_by_label("Account").fill("1")
    first.get_by_label("Account").press("Enter")  # Decides nothing.
    second.get_by_label("Account").fill("2")
    button(second, "Approve").click()
    expect(second).to_have_count(0)
    first.get_by_label("Urgent").check()
    button(first, "Approve").click()
    output = call(stack, f"runs/{run}?wait=30").json()["output"]
    assert [each["data"] for each in output] == [
        {"account": 1, "urgent": True},
        {"account": 2, "urgent": False},
    ]


def test_a_models_plan_and_tool_calls_show_in_its_activity(visit, stack, model):
    model.script(
        provider.says({"tools": ["bump"]}), provider.calls(("bump", {"n": 1})), provider.says("It is 2")
    )
    page = visit(*ANA, at=f"/runs/{start(stack, 'planner', {}, user=ANA)['run_id']}")
    activity = page.locator("[data-activity=think]")
    expect(activity).to_contain_text("The model plans to call")
    button(activity, "Approve").click()
    finished(page, "think").locator("summary").first.click()
    expect(activity).to_contain_text(re.compile("Called the tool bump.*The model answered It is 2"))
    expect(activity.get_by_role("img", name="Completed")).to_have_count(2)


def test_votes_and_rounds_show_in_their_activity(visit, stack, model):
    approval = {"vote": "APPROVE", "score": 0.9, "reason": "Sound."}
    model.script(provider.says(approval | {"proposal": "Seven"}), provider.says(approval))
    page = visit(*ANA, at=f"/runs/{start(stack, 'council', {}, wait=30, user=ANA)['run_id']}")
    activity = finished(page, "agree")
    expect(activity).to_contain_text("Round 1: consensus is 0.9, and 0.85 is needed")
    activity.locator("summary").first.click()
    expect(activity).to_contain_text(re.compile("architect votes APPROVE.*reviewer votes APPROVE"))


def test_a_task_is_found_and_approved_with_the_keyboard_alone(visit, stack):
    invoices = {"invoices": [{"title": "By keyboard"}]}
    run = start(stack, "invoices", invoices, user=("kay",))["run_id"]
    page = visit("kay")
    for control, key in (
        (page.get_by_role("link", name="Inbox"), "Enter"),
        (page.get_by_role("textbox", name="Account"), "7"),
        (page.get_by_label("Urgent"), "Space"),
        (button(page, "Approve"), "Enter"),
    ):
        tab_to(page, control)
        page.keyboard.press(key)
    [decision] = call(stack, f"runs/{run}?wait=30").json()["output"]
    assert decision["data"] == {"account": 7, "urgent": True}


def test_the_timeline_goes_on_after_the_gateway_is_lost(visit, stack):
    run = start(stack, "review", {"n": 1}, user=ANA)["run_id"]
    page = visit(*ANA, at=f"/runs/{run}")
    page.get_by_label("Comment").fill("Typed before")
    with stack.held_down("gateway"):
        expect(page.get_by_text("The connection is lost")).to_be_visible()
    expect(page.get_by_text("The connection is lost")).to_have_count(0)
    expect(page.get_by_label("Comment")).to_have_value("Typed before")
    button(page, "Approve").click()
    expect(finished(page, "approve")).to_have_count(1)
    expect(finished(page, "draft")).to_have_count(1)
    button(page, "Cancel run").click()
    button(page.get_by_role("dialog"), "Cancel run").click()
    expect(status(page)).to_have_text("Terminated")


def test_child_runs_lineage_and_evidence(visit, stack):
    run = start(stack, "dispatch", {"n": 1}, wait=30)["run_id"]
    page = visit("vera", "auditor", at=f"/runs/{run}")
    page.get_by_role("list", name="Plan").get_by_role("button", name="scene").click()
    expect(finished(page, "glance")).to_contain_text("Automatically (scene): approved")
    link = page.get_by_role("link", name="Trace in Grafana")
    expect(link).to_have_attribute("href", f"http://grafana.test/d/hyperframes-chain?var-id={run}")
    page.get_by_role("link", name="Lineage").click()
    page.locator(".react-flow__node", has_text="counter-agent → engine").first.click()
    expect(page.get_by_role("complementary", name="Frame")).to_contain_text("the signature of counter-agent")
    assert zipfile.ZipFile(io.BytesIO(downloaded(page, button(page, "Evidence pack")))).testzip() is None


def test_the_team_page_shows_rules_refusals_and_dead_letters(visit, stack):
    call(stack, "frames", {"receiver": "counter-agent", "skill": "bump", "payload": {"n": 6_000_000}})
    call(stack, "frames", {"receiver": "counter-agent", "skill": "bump", "payload": {"n": "one"}})
    call(stack, "frames", {"receiver": "brittle-agent", "skill": "snap"})
    assert call(stack, "team", user=ANA).status_code == 403
    page = visit("olga", "operator", at="/team")
    expect(page.get_by_role("article", name="counter-agent").locator("dd").first).to_have_text("1")
    page.get_by_role("tab", name="Rules").click()
    expect(page.get_by_role("row", name="large-counts").get_by_role("cell").last).to_have_text("1")
    page.get_by_role("tab", name="Refused").click()
    expect(page.get_by_role("row", name="counter-agent.bump")).to_contain_text("protocol_violation")
    page.get_by_role("tab", name="Dead letters").click()
    (stack.project / "mended").write_text("yes")
    button(page.get_by_role("row", name="brittle-agent.snap"), "Resend").click()
    expect(page.get_by_text("Sent again")).to_be_visible()
    assert eventually(lambda: call(stack, "ledger?sender=brittle-agent&status=ok").json()["frames"])


def test_every_page_fits_a_phone_in_chinese_and_in_the_dark(visit, stack):
    run = start(stack, "review", {"n": 1})["run_id"]
    page = visit("root", "admin", **PHONE, locale="zh-CN", color_scheme="dark")
    landmarks = {
        "/": "全部工作流",
        "/start": "将文件拖到这里",
        "/inbox": "批准",
        f"/runs/{run}": "进行中",
        f"/lineage/{run}": "锚点时间",
        "/team": "积压",
        "/designer": "新建工作流",
        "/designer/workflows/review.yaml": "当前生效：项目文件",
    }
    for path, text in landmarks.items():
        page.goto(f"{stack.status().url}/#{path}")
        expect(page.locator("main")).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 19, 25)")
