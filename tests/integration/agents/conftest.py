"""A project with one agent whose skills leave marks in files, so that tests can count what really ran."""

import pytest

from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack
from tests.projects import write_project

CODE = """
import asyncio, hashlib, os, threading, time
from pathlib import Path

from hyperframes.sdk import Agent, Artifact, BadInputError, Context

agent = Agent("probe-agent")


def mark(name, text):
    with open(f"{name}.marks", "a") as marks:
        print(text, file=marks)


@agent.skill
async def nap(tag: str, seconds: float, ctx: Context) -> dict:
    mark(tag, f"start {ctx.idempotency_key}")
    await asyncio.sleep(seconds)
    mark(tag, "end")
    return {"pid": os.getpid()}


@agent.skill
def block(seconds: float) -> dict:
    time.sleep(seconds)
    return {"main_thread": threading.current_thread() is threading.main_thread()}


@agent.skill
async def fail(how: str) -> dict:
    if how == "input":
        raise BadInputError("no such account; check the number")
    raise KeyError(how)


@agent.skill
async def assess(rate_as_text: bool) -> dict:
    return {"tax_rate": "0.13" if rate_as_text else 0.13}


@agent.skill
async def annotate(ctx: Context) -> dict:
    ctx.add_step("source_fetch", data=b"rows")
    ctx.set_metadata("data_quality_score", 0.9)
    return {"reply_id": ctx.reply_id}


@agent.skill
async def digest(file: Artifact, ctx: Context) -> dict:
    hashed = hashlib.sha256()
    async for chunk in ctx.artifacts.stream(file):
        hashed.update(chunk)
    receipt = await ctx.artifacts.put(hashed.hexdigest().encode(), name="digest.txt")
    return {"receipt": receipt}


@agent.skill
async def large(size: int) -> dict:
    return {"text": "x" * size}


@agent.skill
async def relay(ctx: Context) -> dict:
    [reply] = await ctx.emit("narrow-agent", "nap", {"tag": "relayed", "seconds": 0})
    return {"from": reply.sender, "user": reply.user.id}
"""
AGENTS = """
agents:
  probe-agent:
    responsibility_scope: Does what a test asks.
    run: probe:agent
    skills:
      nap: &any
        input_schema: {type: object}
        output_schema: {type: object, error_handling: {on_missing_input: structured_error}}
      block: *any
      fail: *any
      annotate: *any
      digest: *any
      large: *any
      relay: *any
      assess:
        input_schema: {type: object}
        output_schema:
          type: object
          properties: {tax_rate: {type: number}}
          error_handling: {on_missing_input: structured_error}
  narrow-agent:
    responsibility_scope: The same code, two tasks at a time.
    run: probe:agent
    callers: [gateway, probe-agent]
    concurrency: 2
    skills: {nap: *any}
  hasty-agent:
    responsibility_scope: The same code, with a short deadline.
    run: probe:agent
    timeout: 1s
    skills: {nap: *any}
"""


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    with Stack(
        write_project(tmp_path_factory.mktemp("probe"), {"probe.py": CODE, "agents.yaml": AGENTS})
    ) as stack:
        yield stack


@pytest.fixture
async def client(stack):
    stack.wait_ready()
    async with Client.connect(project=stack.project) as client:
        yield client


@pytest.fixture
def marks(stack):
    def read(tag):
        path = stack.project / f"{tag}.marks"
        return path.read_text().splitlines() if path.exists() else []

    return read
