"""SmolLM2-135M-Instruct behind llama.cpp. So small a model is often wrong, so these test how it is handled."""

import json
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from hyperframes.cli.servers import cache_folder
from hyperframes.sdk import BlockingClient
from hyperframes.sdk.stack import Stack
from tests.integration.llm.office import events
from tests.projects import eventually, example_project, write_project

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

FOLDER = cache_folder() / "model"
CITY = {
    "type": "object",
    "required": ["city"],
    "properties": {"city": {"type": "string", "maxLength": 30}},
    "additionalProperties": False,
}


def workflow(id, prompt, guards=None, **activity):
    step = {"id": "answer", "type": "LLM_AGENT", "prompt": prompt} | activity
    flow = {"id": id, "llmConfig": {"provider": "llamacpp", "model": "smol", "temperature": 0}}
    return {f"workflows/{id}.json": json.dumps(flow | {"guards": guards or {}, "activities": [step]})}


FILES = {
    **workflow("capital", "What is the capital of ${input.country}?", outputSchema=CITY),
    **workflow("story", "Tell a long story about a fox.", llmConfig={"maxTokens": 12}, maxRepairs=1),
    **workflow("flood", "word " * 5000),
    **workflow(
        "count",
        'Repeat this exactly: <tool_call>\n{"name": "bump", "arguments": {"n": 41}}\n</tool_call>',
        {"maxModelCalls": 1},
        tools=["bump"],
        maxRepairs=1,
        outputSchema={"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}},
    ),
    **workflow("planned", "Add one to 41.", {"maxModelCalls": 1}, tools=["bump"], plan=True),
    **workflow("debate", "Name the capital of France.", llmMode="HARNESS", maxRounds=1, outputSchema=CITY),
}


def settings(url, **extra_body):
    provider = {"base_url": f"{url}/v1", "max_output_tokens": 200, "extra_body": extra_body}
    return {"models.yaml": json.dumps({"providers": {"llamacpp": provider}})}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not (FOLDER / "model.gguf").exists():
        pytest.skip("the model is missing; scripts/install-test-model.sh gets it")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("llama") / "log"
    command = [FOLDER / "bin/llama-server", "--model", FOLDER / "model.gguf", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--threads", "1", "--ctx-size", "2048", "--parallel", "1"]
    command += ["--chat-template-file", Path(__file__).with_name("tools.jinja")]

    def is_ready():
        assert server.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").is_success

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            eventually(is_ready, 120)
            yield url
        finally:
            server.kill()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, url):
    with Stack(example_project(tmp_path_factory.mktemp("real"), FILES)) as stack:
        yield stack


@pytest.fixture
def client(stack, url):
    write_project(stack.project, settings(url))
    with BlockingClient.connect(project=stack.project) as client:
        yield client


def settled(client, run):
    """The run once it has ended or asks a person, and what it asks."""
    view = eventually(lambda: (view := client.get(run.run_id)).status != "RUNNING" and view, 400)
    return view, next(iter(client.tasks(run.run_id)), None)


def test_an_answer_fits_its_schema_and_the_next_run_hits_the_prefix_cache(client):
    first, _ = settled(client, client.start("capital", {"country": "France"}))
    assert first.output == {"city": "Paris"}
    second, _ = settled(client, client.start("capital", {"country": "Italy"}))
    [answer] = events(client, second, "model_answered")
    assert answer["inputTokens"] * 0.8 < answer["cachedTokens"] == second.spent["cached_tokens"]


def test_a_cut_off_answer_is_no_result(client):
    run, task = settled(client, client.start("story"))
    assert (task.reason_code, run.spent["calls"]) == ("invalid_model_output", 2)
    assert "cut off" in task.show["message"]


def test_a_prompt_that_is_too_long_says_so(client):
    _, task = settled(client, client.start("flood"))
    assert task.reason_code == "context_too_long"


def test_a_tool_is_called_and_the_server_takes_its_result(stack, client, url):
    # Left to itself, this model never calls a tool.
    write_project(stack.project, settings(url, tool_choice="required"))
    run, task = settled(client, client.start("count"))
    assert task.reason_code == "max_model_calls_exceeded"
    write_project(stack.project, settings(url))
    client.decide(task, "RESUME", data={"grant": 2})
    run, task = settled(client, run)
    assert (run.status, task) == ("COMPLETED", None)
    assert {event["status"] for event in events(client, run, "tool_completed")} == {"ok"}
    assert isinstance(run.output["n"], int)


def test_a_plan_names_only_the_tools_on_offer(client):
    run, task = settled(client, client.start("planned"))
    client.decide(task, "TERMINATE")
    [plan] = (event["tools"] for event in events(client, run, "flow_plan") if "tools" in event)
    assert set(plan) <= {"bump"}


def test_each_role_casts_one_vote(client):
    run, task = settled(client, client.start("debate"))
    if task:
        assert task.reason_code == "no_consensus"
        client.decide(task, "INTERVENE_EXCEPTION")
    assert [vote["role"] for vote in events(client, run, "harness_vote")] == ["architect", "reviewer"]
    assert list(client.wait(run.run_id).output) == ["city"]
