"""The example project with one more agent, and ways to reach its gateway as different people."""

import json
import socket
import time
from contextlib import contextmanager, suppress

import httpx

from hyperframes.protocol import tokens
from hyperframes.protocol.tokens import NewToken
from hyperframes.sdk.settings import TOKEN_SECRET, Settings
from hyperframes.sdk.stack import Stack
from tests.projects import eventually, example_project, shared

ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b31m[bold]x[/bold]\u202e"

_CLERK = """
    import asyncio
    import os
    from pathlib import Path

    from hyperframes.sdk import Agent, Artifact, BadInputError, Context

    agent = Agent("clerk")

    @agent.skill
    async def copy(source: Artifact, ctx: Context, names: list[str] = ["copy.txt"]) -> dict:
        content = await ctx.artifacts.read(source)
        files = [await ctx.artifacts.put(content, name=name, media_type="text/plain") for name in names]
        secret = await ctx.artifacts.put(b"rows", name="rows.csv", media_type="text/csv", roles=["admin"])
        return {"files": files, "rows": secret}

    @agent.skill
    async def tally(name: str, ctx: Context) -> dict:
        with Path(f"{name}.tally").open("a") as file:
            file.write("x")
        return {"key": ctx.idempotency_key}

    @agent.skill
    async def speak(text: str, ctx: Context, until: str = "") -> dict:
        ctx.progress(text, 0.5)
        while until and not os.path.exists(until):
            await asyncio.sleep(0.05)
            ctx.progress(text, 0.5)
        return {"text": text}

    @agent.skill
    async def refuse(text: str, unless: str = "") -> dict:
        if not os.path.exists(unless):
            raise BadInputError(text)
        return {"text": text}

    @agent.skill
    async def inflate(size: int) -> dict:
        return {"text": "x" * size}
"""
_CONTRACTS = """
  clerk:
    responsibility_scope: Does odd jobs.
    run: clerk:agent
    skills:
      copy: &anything
        input_schema: {type: object}
        output_schema: {type: object, error_handling: {on_missing_input: structured_error}}
      tally: *anything
      speak: *anything
      refuse: *anything
      inflate: *anything

senders:
  billing:
    skills: [counter-agent.bump]
    workflows: [chain5]
"""


def _one_task(skill):
    return f'{{id: {skill}, activities: [{{id: work, type: TASK, skill: {skill}, input: "${{input}}"}}]}}'


_WORKFLOWS = {
    **{skill: _one_task(skill) for skill in ("copy", "tally", "speak", "refuse", "inflate")},
    "approve": """
        id: approve
        inputSchema: {type: object, properties: {title: {type: string}}}
        activities:
          - {id: check, type: HUMAN, assignee: {role: analyst}, show: "${input}"}
        output: {verdict: "${check.operation}"}
    """,
    "listen": """
        id: listen
        activities:
          - {id: heard, type: AGENT_EVENT, waitConfig: {events: [ping], timeout: 10m}}
        output: ${heard}
    """,
}


def office_stack(folder):
    files = {f"workflows/{name}.yaml": text for name, text in _WORKFLOWS.items()}
    contracts = shared("example", "agents.yaml").read_text() + _CONTRACTS
    return Stack(example_project(folder, files | {"clerk.py": _CLERK, "agents.yaml": contracts}))


def secret_of(stack):
    return Settings.of("gateway", stack.project).secret(TOKEN_SECRET)


def token_for(stack, user, *roles, **limits):
    return tokens.issue(secret_of(stack), NewToken(user, roles, **limits), now_seconds=int(time.time())).token


def http(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # Plain HTTP on loopback; a client that verifies loads every root certificate first.
    return httpx.Client(base_url=url, headers=headers, timeout=60, verify=False, trust_env=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def second_gateway(stack, **settings):
    """Gives the URL and the process of another replica."""
    port = free_port()
    environment = {f"HYPERFRAMES_{name}": str(value) for name, value in {"PORT": port, **settings}.items()}
    with stack.replica("gateway", environment) as process, http(f"http://127.0.0.1:{port}") as probe:

        def ready():
            assert process.poll() is None, stack.log("gateway-replica").read_text()
            with suppress(httpx.TransportError):
                return probe.get("/readyz").is_success

        eventually(ready)
        yield f"http://127.0.0.1:{port}", process


def start(client, workflow, given=None, wait=0):
    answer = client.post("/v1/runs", params={"wait": wait}, json={"workflow": workflow, "input": given or {}})
    assert answer.status_code == 200, answer.text
    return answer.json()


def open_task(client, run_id):
    return eventually(lambda: client.get("/v1/tasks", params={"run_id": run_id}).json()["tasks"])[0]


def events_in(response):
    """Each event of a stream as (its SSE id or None, its data)."""
    assert response.status_code == 200, response.read()
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
            continue
        if "data" in fields:
            data = json.loads(fields["data"])
            assert fields["event"] == data["type"]
            yield (int(fields["id"]) if "id" in fields else None), data
        fields = {}


def refusal(answer):
    assert answer.headers["content-type"] == "application/problem+json", answer.text
    assert answer.json()["status"] == answer.status_code
    return answer.status_code, answer.json()["code"]
