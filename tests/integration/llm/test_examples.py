"""The shipped examples, merged into one project so that they share a stack, and the report's written summary."""

import json
import shutil

import pytest
import yaml

from hyperframes.sdk import BlockingClient
from hyperframes.sdk.stack import Stack
from tests.integration.llm.office import environment, open_task
from tests.integration.llm.provider import USAGE, calls, refuses, says, whole
from tests.projects import REPO, cli

EXAMPLES = ("intent-dispatch", "architect-pipeline", "langchain")
LEDGER = "date,vendor,amount\n2024-06-03,Larkfield,1200.50\n2024-06-04,3M,800.00\n"


@pytest.fixture(scope="module")
def stack(tmp_path_factory, provider):
    project, agents = tmp_path_factory.mktemp("examples"), {}
    for name in EXAMPLES:
        folder = REPO / "examples" / name
        shutil.copytree(folder, project, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
        agents |= yaml.safe_load((folder / "agents.yaml").read_text())["agents"]
    (project / "agents.yaml").write_text(yaml.safe_dump({"agents": agents}))
    with Stack(project, environment(provider)) as stack:
        yield stack


@pytest.fixture
def client(stack):
    with BlockingClient.connect(project=stack.project) as client:
        yield client


def test_intent_dispatch(client, provider):
    provider.script(
        says({"intent": "delivery", "summary": "Where is A-100?"}),
        says({"intent": "refund", "summary": "Refund the leaking tent, A-100."}),
        calls(("find_order", {"order_id": "A-100"})),
        calls(("refund", {"order_id": "A-100", "cents": 18900})),
        says("Refunded in full."),
    )
    run = client.start("intent-dispatch", {"request": "My tent leaks, confidentially."})
    client.decide(open_task(client, run), "BACKWARD", comment="They want money.")
    client.decide(open_task(client, run), "CONFIRM")
    task = open_task(client, run)
    assert task.show["arguments"]["cents"] == 18900
    client.decide(task, "CONFIRM")
    assert client.wait(run.run_id, timeout=60).output == {"intent": "refund", "reply": "Refunded in full."}
    outside, inside = (json.dumps(provider.requests[index]) for index in (1, 2))
    words = (
        "They want money.",
        "confidentially",
        "wants money back",
        "faulty item is refunded",
        "three working days",
    )
    assert [word in outside for word in words] == [True, True, True, False, False]
    assert [word in inside for word in words] == [False, False, False, True, False]


def test_architect_pipeline(client, provider):
    design, vote = (
        {"summary": "One service.", "components": ["rooms"]},
        {"vote": "APPROVE", "score": 0.9, "reason": "."},
    )
    provider.script(says(vote | {"proposal": design}), says(vote))
    run = client.start("architect-pipeline", {"requirement": "Book rooms."})
    task = open_task(client, run)
    assert task.show == design
    client.decide(task, "CONFIRM")
    assert client.wait(run.run_id, timeout=60).output == design


def test_a_langchain_chains_spending_counts(client, provider):
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": "Boil better."},
    }
    answer = {"id": "1", "model": "m", "choices": [choice], "usage": USAGE}
    provider.script(otherwise=lambda _: whole(answer))
    done = client.run("taglines", {"products": ["a kettle", "a tent"]}, timeout=60)
    assert (done.output, done.spent["tokens"]) == ([{"tagline": "Boil better."}] * 2, 220)
    provider.script(otherwise=lambda _: whole(answer | {"usage": USAGE | {"prompt_tokens": 400_000}}))
    run = client.start("taglines", {"products": list("abcdefgh")})
    assert open_task(client, run).reason_code == "max_cost_exceeded"
    client.cancel(run.run_id)


@pytest.mark.parametrize(
    ("reply", "kept", "shown"),
    [
        (says({"summary": "Spend was £2,000.50, and 3M took £800."}), True, "Spend was £2,000"),
        (says({"summary": "Spend was £2,100.50."}), False, "was left out"),
        (refuses(401), False, "At a glance"),
    ],
)
def test_the_report_has_a_written_summary_only_if_its_numbers_are_right(
    stack, provider, tmp_path, reply, kept, shown
):
    provider.script(reply)
    (ledger := tmp_path / "ledger.csv").write_text(LEDGER)
    options = "--file", f"ledger={ledger}", "--input", '{"currency": "GBP"}', "--out", tmp_path / "out"
    assert cli(stack.project, "run", "campaign-report", *options).returncode == 0
    summary, text = (
        json.loads((tmp_path / "out/summary.json").read_text()),
        (tmp_path / "out/report.md").read_text(),
    )
    assert (bool(summary.get("written_summary")), shown in text, "2,100" in text) == (kept, True, False)
    assert '"spend":"2000.50"' in provider.requests[0]["messages"][1]["content"]
