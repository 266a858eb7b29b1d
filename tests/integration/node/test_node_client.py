"""The Node client of examples/node, on the test vectors and against a real stack."""

import json
import os
import shutil
import subprocess

import pytest

from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack
from tests.projects import REPO, example_project

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="Node and npm are not installed")

CONTRACTS = """
  words-agent:
    responsibility_scope: Counts words.
    skills:
      count:
        input_schema: {type: object, required: [text], properties: {text: {type: string}}}
        output_schema:
          type: object
          required: [words]
          error_handling: {on_missing_input: structured_error}
senders:
  shop:
    skills: [counter-agent.bump, witness-agent.witness, words-agent.count]
    workflows: [chain5]
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    root = tmp_path_factory.mktemp("node")
    shutil.copytree(REPO / "protocol" / "vectors", root / "protocol" / "vectors")
    ignored = shutil.ignore_patterns("node_modules")
    folder = shutil.copytree(REPO / "examples" / "node", root / "examples" / "node", ignore=ignored)
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run(install, cwd=folder, check=True, timeout=120)
    return folder


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    project = example_project(tmp_path_factory.mktemp("shop"))
    with (project / "agents.yaml").open("a") as agents:
        agents.write(CONTRACTS)
    with Stack(project) as running:
        yield running


@pytest.fixture(scope="module")
def node(installed, stack):
    def start(name, *arguments):
        settings = {
            "HYPERFRAMES_NAME": name,
            "HYPERFRAMES_NATS_URL": stack.status().nats_url,
            "HYPERFRAMES_SECRETS": str(stack.settings.state / "keys" / name),
            "HYPERFRAMES_TRUST_FILE": str(stack.settings.trust_file),
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            ["node", "main.js", *arguments], cwd=installed, env=os.environ | settings, **pipes
        )

    return start


def outcome(process):
    with process:
        try:
            output, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    return json.loads(output) if process.returncode == 0 else errors


@pytest.fixture
def words_agent(node):
    with node("words-agent", "serve") as process:
        yield process
        process.kill()


def test_it_passes_the_vectors(installed):
    result = subprocess.run(["npm", "test"], cwd=installed, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "a changed seal" in result.stdout


def test_it_emits_and_gets_the_reply(node):
    replies = outcome(node("shop", "emit", "counter-agent.bump", '{"n": 1, "note": "发票"}'))
    assert replies == [{"agent": "counter-agent", "status": "ok", "payload": {"n": 2, "note": "发票"}}]


def test_it_waits_for_every_reply_that_rules_cause(node):
    replies = outcome(node("shop", "emit", "counter-agent.bump", '{"n": 6000000}'))
    assert {reply["agent"]: reply["status"] for reply in replies} == {
        "counter-agent": "ok",
        "witness-agent": "ok",
    }


def test_it_reports_the_routers_refusal(node):
    assert outcome(node("shop", "emit", "counter-agent.bump", '{"n": "one"}')).startswith(
        "protocol_violation"
    )


def test_it_starts_a_run(node):
    run = outcome(node("shop", "run", "chain5", '{"n": 0}'))
    assert (run["status"], run["output"]["n"]) == ("COMPLETED", 5)


async def test_it_serves_a_skill(stack, words_agent):
    async with Client.connect(project=stack.project) as client:
        [counted] = await client.emit("words-agent", "count", {"text": "one two 三"})
        [blank] = await client.emit("words-agent", "count", {"text": " "})
    assert (counted.sender, counted.payload) == ("words-agent", {"words": 3})
    assert (blank.status, blank.payload["code"]) == ("error", "bad_input")
    words_agent.terminate()
    assert words_agent.wait(10) == 0


async def test_it_serves_a_task_that_may_have_been_sent_before(stack, words_agent):
    async with Client.connect(project=stack.project) as client:
        [reply] = await client.emit("words-agent", "count", {"text": "a b"}, idempotency_key="once")
    assert reply.payload == {"words": 2}
