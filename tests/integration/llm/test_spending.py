"""Budgets and crashes on a real stack. What the provider saw is the measure, not what the engine counted."""

import json
import threading

import pytest

from hyperframes.sdk import BlockingClient
from hyperframes.sdk.stack import Stack
from tests.integration.llm.office import environment, open_task
from tests.integration.llm.provider import calls, says
from tests.projects import eventually, example_project

BUMP, DONE = calls(("bump", {"n": 41})), says({"n": 42})
BRANCHES = 6
LIMITS = {"maxTokens": 9000, "maxCost": 0.09, "maxModelCalls": 4}
DOLLARS_A_TOKEN = 10 / 1e6


def fan(id, guards):
    """Each branch is a child run whose definition states no limit."""
    child = {"id": "one", "type": "SUBPROCESS", "workflow": "ask", "input": {"n": "${item}"}}
    each = {"id": "all", "type": "FOR_EACH", "items": "${input.items}", "activities": [child]}
    return {f"workflows/{id}.json": json.dumps({"id": id, "guards": guards, "activities": [each]})}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, provider):
    files = {
        "models.yaml": "providers: {openai: {max_output_tokens: 1000, prices: {'*': {input: 10, output: 10}}}}"
    }
    for guard, limit in LIMITS.items():
        files |= fan(guard, {guard: limit})
    with Stack(example_project(tmp_path_factory.mktemp("spending"), files), environment(provider)) as stack:
        yield stack


@pytest.fixture
def client(stack):
    with BlockingClient.connect(project=stack.project) as client:
        yield client


def all_stopped(client, run, branches):
    return eventually(lambda: len(tasks := client.tasks(run.run_id)) == branches and tasks, 60)


@pytest.mark.parametrize(
    ("guard", "counter", "reason"),
    [
        ("maxTokens", "tokens", "max_tokens_exceeded"),
        ("maxCost", "cost", "max_cost_exceeded"),
        ("maxModelCalls", "calls", "max_model_calls_exceeded"),
    ],
)
def test_parallel_child_runs_cannot_overshoot_and_one_grant_frees_them_all(
    client, provider, guard, counter, reason
):
    billed = []

    def spendthrift(request):
        usage = {
            "prompt_tokens": len(json.dumps(request)) // 2,
            "completion_tokens": request["max_completion_tokens"] - 1,
        }
        billed.append(sum(usage.values()))
        return calls(("bump", {"n": 1}), usage=usage)

    provider.script(otherwise=spendthrift)
    run = client.start(guard, {"items": list(range(BRANCHES))})
    tasks = all_stopped(client, run, BRANCHES)
    bill = {"tokens": sum(billed), "cost": sum(billed) * DOLLARS_A_TOKEN, "calls": len(billed)}[counter]
    assert {task.reason_code for task in tasks} == {reason}
    assert LIMITS[guard] * 0.7 < bill <= LIMITS[guard]
    assert client.get(run.run_id).spent[counter] == pytest.approx(bill)
    provider.script(otherwise=lambda _: DONE)
    client.decide(tasks[0], "RESUME", data={"grant": LIMITS[guard] * 2})
    assert client.wait(run.run_id, timeout=60).output == [{"n": 42}] * BRANCHES


def test_branches_that_wait_for_a_reservation_trouble_nobody(client, provider):
    answer = threading.Event()
    provider.script(otherwise=lambda _: answer.wait(60) and DONE)
    run = client.start("maxTokens", {"items": list(range(BRANCHES))})

    def queued():
        view = client.get(run.run_id)
        waits = [wait.on for wait in view.waiting]
        return waits.count("the engine") + waits.count("llm-agent.chat") == BRANCHES and view

    view = eventually(queued)
    answer.set()
    assert (view.status, "the engine" in [wait.on for wait in view.waiting]) == ("RUNNING", True)
    assert client.wait(run.run_id, timeout=60).output == [{"n": 42}] * BRANCHES


def restart_the_engine(stack):
    stack.kill("engine")
    stack.wait_ready()


def restart_everything(stack):
    stack.stop()
    stack.start()


@pytest.mark.parametrize(
    "restart", [restart_the_engine, pytest.param(restart_everything, marks=pytest.mark.long)]
)
def test_what_was_spent_and_granted_survives_a_restart(stack, provider, restart):
    provider.script(otherwise=lambda _: BUMP)
    with BlockingClient.connect(project=stack.project) as client:
        run = client.start("maxModelCalls", {"items": [1]})
        task = open_task(client, run)
    assert len(provider.requests) == 4
    restart(stack)
    with BlockingClient.connect(project=stack.project) as client:
        client.decide(task, "RESUME", data={"grant": 2})
        assert open_task(client, run).reason_code == "max_model_calls_exceeded"
        assert (len(provider.requests), client.get(run.run_id).spent["calls"]) == (6, 6)
        client.cancel(run.run_id)


def paid_for_once(client, provider, run):
    done = client.wait(run.run_id, timeout=90)
    assert (done.output, done.spent["tokens"], len(provider.requests)) == ({"n": 42}, 220, 2)


@pytest.mark.parametrize(
    "victim",
    ["engine", *(pytest.param(name, marks=pytest.mark.long) for name in ("router", "redis", "nats"))],
)
def test_an_answer_that_comes_while_a_process_is_dead_is_not_paid_for_again(stack, client, provider, victim):
    dead, answered = threading.Event(), threading.Event()

    def once_it_is_dead(handler):
        dead.wait(60)
        BUMP(handler)
        answered.set()

    provider.script(once_it_is_dead, DONE)
    run = client.start("ask", {"n": 41})
    eventually(lambda: provider.requests)
    with stack.held_down(victim):
        dead.set()
        assert answered.wait(60)
    paid_for_once(client, provider, run)


@pytest.mark.long
def test_a_crash_of_the_engine_and_the_agent_pays_for_no_finished_call_again(stack, client, provider):
    provider.script(BUMP, DONE)
    with stack.held_down("counter-agent"):
        run = client.start("ask", {"n": 41})
        eventually(lambda: [wait for wait in client.get(run.run_id).waiting if "bump" in wait.on])
        for name in ("engine", "llm-agent"):
            stack.kill(name)
    paid_for_once(client, provider, run)
