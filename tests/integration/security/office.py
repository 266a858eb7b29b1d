"""A project for the security tests, and ways to act as one of its identities.

Finance and report have no `run` here, so a test holds their credentials and takes their tasks itself.
"""

import asyncio
import json
from contextlib import asynccontextmanager
from itertools import cycle
from secrets import token_hex

from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings
from tests.projects import write_project

AGENTS = """
agents:
  finance-agent:
    responsibility_scope: Holds the figures.
    run: null
    skills:
      analyse: &anything
        input_schema: {type: object}
        output_schema: {type: object, error_handling: {on_missing_input: structured_error}}
  report-agent:
    responsibility_scope: Writes the report.
    run: null
    permissions: [REPORT_READ_CONTEXT]
    skills: {render: *anything}
  competitive-agent:
    responsibility_scope: Is not needed here.
    run: null
    skills: {compare: *anything}
  clerk:
    responsibility_scope: Notes each task that it runs.
    run: clerk:agent
    callers: [engine, gateway, billing, meter, report-agent]
    skills: {note: *anything, scribble: *anything, crash: *anything, die: *anything, fussy: *anything}
senders:
  billing: {skills: [clerk.note], roles: [analyst]}
  meter: {skills: [clerk.note], rate: 3/h}
"""

CLERK = """
import asyncio
import os
from pathlib import Path

from hyperframes.sdk import Agent, Context, SkillError

agent = Agent("clerk")


@agent.skill
async def note(ctx: Context, mark: str = "", seconds: float = 0) -> dict:
    with Path("ran.txt").open("a") as ran:
        ran.write(mark + "\\n")
    await asyncio.sleep(seconds)
    return {"user": ctx.user.id, "roles": list(ctx.user.roles)}


@agent.skill
async def scribble(ctx: Context, text: str = "", fail: bool = False) -> dict:
    (ctx.scratch / "draft").write_text(text)
    Path("scratch.txt").write_text(f"{ctx.scratch} {ctx.scratch.stat().st_mode & 0o777:o}")
    if fail:
        raise ValueError(text)
    return {}


@agent.skill
async def crash(text: str = "") -> dict:
    return {"n": int(text)}


@agent.skill
async def die() -> dict:
    await asyncio.sleep(0.2)
    os._exit(1)


@agent.skill
async def fussy(ctx: Context, needs: str = "", code: str = "no_file", retryable: bool = False) -> dict:
    if not Path(needs).exists():
        raise SkillError("the file is not there yet", code=code, retryable=retryable)
    return {"user": ctx.user.id}
"""

FILES = {
    "agents.yaml": AGENTS,
    "clerk.py": CLERK,
    "workflows/errand.yaml": """
        id: errand
        activities:
          - {id: ask, type: TASK, skill: clerk.fussy, input: "${input}", retry: {maxAttempts: 2, backoff: 50ms}}
    """,
    "rules/rename.yaml": """
        - rule_id: rename
          match: {receiver: clerk, skill: fussy}
          condition: $.input.rename == true
          actions:
            - {type: transform_payload, template: '{"needs": "{{ .needs }}.renamed", "rename": true}'}
    """,
}


@asynccontextmanager
async def acting_as(stack, name, **environment):
    node = await Node.connect(Settings(name, {"HYPERFRAMES_PROJECT": str(stack.project), **environment}))
    try:
        await node.greet()
        yield node
    finally:
        await node.close()


def request(sender, receiver, skill, payload=None, *, under=None, **fields):
    """A root, or with `under` a child of that frame. `fields` are laid over the header."""
    common = {"seed": token_hex(8), "receiver": receiver, "skill": skill, "now": now()}
    common["payload"] = wire.to_json(payload or {})
    draft = compose.follow(sender, under, **common) if under else compose.root(sender, **common)
    for field, value in fields.items():
        setattr(draft.header, field, value)
    return draft


async def give_task(giver, taker, skill, payload=None, **options):
    """Send a request, and pull it as its receiver."""
    draft = request(giver.name, taker.name, skill, payload, **options)
    await giver.send(draft)
    return await pull(taker, draft.header.frame_id)


async def pull(node, frame_id):
    """Take and ack the node's tasks up to this one."""
    inbox = await node.bus.client.subscribe(f"_INBOX.{token_hex(8)}")
    partitions = cycle(range(node.partitions))
    async with asyncio.timeout(10):
        while True:
            subject = names.pull_subject(names.stream(next(partitions)), node.name)
            node.bus.post(subject, b'{"batch":1,"no_wait":true}', inbox.subject)
            if (message := await inbox.next_msg(None)).data:
                node.bus.post(message.reply)
                if (frame := node.open(message.data)[0]).header.frame_id == frame_id:
                    return frame


async def noted(node, skill, **metadata):
    """Wait for the audit record with this metadata."""
    query = SearchQuery(kind="note", skill=skill, metadata=metadata)
    async with asyncio.timeout(10):
        while not (found := await Ledger(node).newest(query)):
            await asyncio.sleep(0.05)
    return found


async def declare(stack, local, agents):
    """Replace agents.yaml, and wait until the router has it."""

    async def rule_set():
        return (await local.call("router", "stats")).args(dict)["rule_set"]

    before = await rule_set()
    write_project(stack.project, {"agents.yaml": agents})
    async with asyncio.timeout(10):
        while await rule_set() == before:
            await asyncio.sleep(0.05)


def marks(stack):
    """The `mark` of every task that the clerk's `note` has run."""
    path = stack.project / "ran.txt"
    return path.read_text().split() if path.exists() else []


def printed(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
