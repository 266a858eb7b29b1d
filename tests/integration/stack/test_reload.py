"""Contracts, rules and code change under a running stack."""

import asyncio
import itertools

import pytest

from hyperframes.sdk import BlockingClient, Client
from tests.projects import cli, eventually, write_project

TAG = (
    "- {rule_id: tag, match: {receiver: counter-agent}, actions: [{type: set_metadata, key: tag, value: %s}]}"
)
ECHO = """
from hyperframes.sdk import Agent

agent = Agent("echo-agent")


@agent.skill
def echo(word: str) -> dict:
    return {"word": word + "%s"}
"""
ECHO_CONTRACT = """
  echo-agent:
    responsibility_scope: Repeats.
    run: echo:agent
    skills:
      echo:
        input_schema: {type: object}
        output_schema: {type: object, error_handling: {on_missing_input: structured_error}}
"""


@pytest.fixture
def client(stack):
    with BlockingClient.connect(project=stack.project) as client:
        yield client


def tag_seen(client):
    return client.emit("counter-agent", "bump", {"n": 1})[0].metadata.get("tag")


async def test_rules_reload_on_every_replica_with_no_dropped_frame(stack):
    stack.wait_ready()
    pids, seen = [service.pid for service in stack.status().services], []
    with stack.replica("router"):
        async with Client.connect(project=stack.project) as client:
            for tag in ("first", "second"):
                write_project(stack.project, {"rules/tag.yaml": TAG % tag})
                async with asyncio.timeout(30):
                    for n in itertools.count():
                        [reply] = await client.emit("counter-agent", "bump", {"n": n})
                        assert reply.payload["n"] == n + 1
                        seen.append(reply.metadata.get("tag"))
                        if seen[-50:] == [tag] * 50:
                            break
    assert [service.pid for service in stack.status().services] == pids


def test_a_broken_file_leaves_the_last_good_set_in_force(stack, client):
    write_project(stack.project, {"rules/tag.yaml": TAG % "good"})
    eventually(lambda: tag_seen(client) == "good")
    write_project(stack.project, {"rules/tag.yaml": "- rule_id: tag\n  condition: $.input.n >\n"})
    assert eventually(lambda: stack.status().problems)[0].startswith("rules/tag.yaml:2: ")
    eventually(lambda: "rules/tag.yaml:2" in stack.log("router").read_text())
    assert tag_seen(client) == "good"
    assert "rules/tag.yaml:2" in cli(stack.project, "status").stderr
    (stack.project / "rules/tag.yaml").unlink()
    eventually(lambda: tag_seen(client) is None and not stack.status().problems)


def test_a_config_map_style_swap_is_seen(stack, client):
    rules = stack.project / "rules"
    for tag in ("one", "two"):
        write_project(rules / f"..{tag}", {"mapped.yaml": TAG % tag})
        (rules / "..next").symlink_to(f"..{tag}")
        (rules / "..next").replace(rules / "..data")
        if tag == "one":
            (rules / "mapped.yaml").symlink_to("..data/mapped.yaml")
        eventually(lambda tag=tag: tag_seen(client) == tag)
    (rules / "mapped.yaml").unlink()


def test_a_new_agent_starts_and_restarts_when_its_code_changes(stack, client):
    contracts, counter = (stack.project / "agents.yaml").read_text(), stack.pid("counter-agent")
    write_project(stack.project, {"echo.py": ECHO % "!", "agents.yaml": contracts + ECHO_CONTRACT})
    eventually(lambda: any(s.name == "echo-agent" and s.ready for s in stack.status().services))
    assert client.emit("echo-agent", "echo", {"word": "hi"})[0].payload == {"word": "hi!"}
    write_project(stack.project, {"echo.py": ECHO % "??"})
    eventually(lambda: client.emit("echo-agent", "echo", {"word": "hi"})[0].payload == {"word": "hi??"})
    assert stack.pid("counter-agent") == counter
    write_project(stack.project, {"agents.yaml": contracts})
    eventually(lambda: all(service.name != "echo-agent" for service in stack.status().services))
