import socket
import sys
import threading
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from hyperframes.cli.sync import synchronise
from hyperframes.sdk import BlockingClient, RejectedError, SetupError
from hyperframes.sdk.stack import Stack
from tests.integration.llm import mcp_shop
from tests.integration.llm.office import environment, open_task, token
from tests.integration.llm.provider import calls, says
from tests.projects import cli, write_project

AGENTS = """
agents:
  near:
    responsibility_scope: Adds on stdio.
    env: {SHOP_COLOUR: green}
    mcp: {command: ["%s", "%s"], tools: [math.add, variables, crash]}
  far:
    responsibility_scope: Adds over HTTP.
    mcp: {url: "http://127.0.0.1:%s/mcp", tools: [math.add]}
"""
WORKFLOWS = {
    "workflows/sum.yaml": """
        id: sum
        description: Adds two numbers.
        inputSchema: {type: object, required: [a, b]}
        activities: [{id: add, type: TASK, skill: far.math_add}]
    """,
    "workflows/risky.yaml": "{id: risky, activities: [{id: go, type: TASK, skill: crash}]}",
    "workflows/approve.yaml": "{id: approve, activities: [{id: ok, type: HUMAN}], output: '${user.id}'}",
    "workflows/think.yaml": """
        id: think
        llmConfig: {model: m}
        activities: [{id: answer, type: LLM_AGENT, prompt: Add., tools: [near.math_add]}]
    """,
}


@pytest.fixture(scope="module")
def http_port():
    server = uvicorn.Server(uvicorn.Config(mcp_shop.server.streamable_http_app(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join(30)


@pytest.fixture(scope="module")
def stack(tmp_path_factory, provider, http_port):
    agents = {"agents.yaml": AGENTS % (sys.executable, mcp_shop.__file__, http_port)}
    project = write_project(tmp_path_factory.mktemp("mcp"), WORKFLOWS | agents)
    synchronise(project, project / "agents.yaml", write=True)
    with Stack(project, environment(provider)) as stack:
        yield stack


@pytest.fixture
def client(stack):
    with BlockingClient.connect(project=stack.project) as client:
        yield client


@asynccontextmanager
async def connected(stack, bearer, mode="auto"):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {bearer}"}, timeout=60) as http:
        transport = streamable_http_client(f"{stack.status().url}/mcp", http_client=http)
        async with Client(transport, mode=mode) as client:
            yield client


@pytest.mark.parametrize("agent", ["near", "far"])
def test_a_tool_is_a_skill_under_its_contract(client, agent):
    assert client.emit(agent, "math_add", {"a": 2, "b": 3})[0].payload == {"total": 5}
    for skill, payload in (("math_add", {"a": "two", "b": 3}), ("unlisted", {})):
        with pytest.raises(RejectedError):
            client.emit(agent, skill, payload)


def test_a_command_gets_its_own_variables_and_no_secrets(client):
    names = client.emit("near", "variables", {})[0].payload["text"]
    assert [word in names for word in ("SHOP_COLOUR", "OPENAI", "HYPERFRAMES")] == [True, False, False]


def test_a_model_uses_the_tool_and_hears_its_error(client, provider):
    provider.script(calls(("math_add", {"a": -1, "b": 1}), ("math_add", {"a": 1, "b": 1})), says("2"))
    assert client.run("think", timeout=60).output == "2"
    assert provider.requests[0]["tools"][0]["function"]["description"] == "Adds two numbers."
    refused, added = (message["content"] for message in provider.requests[1]["messages"][-2:])
    assert ("must not be negative" in refused, added) == (True, '{"total":2}')


@pytest.mark.long
def test_the_commands_find_the_contracts_in_order(stack):
    for command in (["contracts", "sync", "--check"], ["check"]):
        assert (done := cli(stack.project, *command)).returncode == 0, done.stderr


def test_a_server_that_dies_mid_call_is_for_a_person_and_comes_back(client):
    started = client.start("risky")
    assert open_task(client, started).reason_code == "outcome_unknown"
    client.cancel(started.run_id)
    assert client.emit("near", "math_add", {"a": 1, "b": 1})[0].payload == {"total": 2}


def test_sync_says_when_the_server_cannot_start(tmp_path):
    agents = "agents: {x: {responsibility_scope: X., mcp: {command: ./absent --flag}}}"
    with pytest.raises(SetupError, match="x: the MCP server does not answer"):
        synchronise(write_project(tmp_path, {"agents.yaml": agents}), tmp_path / "agents.yaml", write=True)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_gateway_offers_workflows_as_tools(stack, mode):
    async with connected(stack, token(stack, "ana", "analyst"), mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["sum"].input_schema["required"] == ["a", "b"]
        assert (await client.call_tool("sum", {"a": 1, "b": 2})).structured_content["output"] == {"total": 3}
        for name, arguments in (("sum", {"a": 1}), ("sum", {"a": -1, "b": 1}), ("nothing", {})):
            assert (await client.call_tool(name, arguments)).is_error


async def test_a_run_is_the_callers_and_may_be_fetched_later(stack):
    ana = token(stack, "ana", "analyst")
    async with connected(stack, ana) as client, connected(stack, token(stack, "bo", "analyst")) as other:
        waiting = (await client.call_tool("approve", {})).structured_content
        asked = {"run_id": waiting["run_id"]}
        assert (await other.call_tool("hyperframes_get_run", asked)).is_error
        task = f"{stack.status().url}/v1/tasks/{waiting['waiting'][0]['confirm_id']}"
        httpx.post(task, json={"operation": "CONFIRM"}, headers={"Authorization": f"Bearer {ana}"})
        assert (await client.call_tool("hyperframes_get_run", asked)).structured_content["output"] == "ana"


async def test_a_limited_token_has_only_its_workflows_and_no_token_has_none(stack):
    async with connected(stack, token(stack, "bot", workflows=("sum",))) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["sum", "hyperframes_get_run"]
        assert (await client.call_tool("approve", {})).is_error
    assert httpx.post(f"{stack.status().url}/mcp", json={}).status_code == 401
