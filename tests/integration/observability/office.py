"""A project that has every shape of work: joins, child runs, rules, people, failures and a model."""

import json
from contextlib import contextmanager

from hyperframes.sdk import BlockingClient
from hyperframes.sdk.stack import Stack
from tests.integration.llm.office import environment, token
from tests.integration.llm.provider import Provider, calls, says
from tests.projects import write_project

SECRET = "salary-of-the-director"

CODE = """
import asyncio

from hyperframes.sdk import Agent, BadInputError, Context

clerk, witness = Agent("clerk"), Agent("witness")
tried = set()


@clerk.skill
async def bump(n: int = 0) -> dict:
    return {"n": n + 1}


@clerk.skill
async def consult(ctx: Context) -> dict:
    ctx.log.info("consulting", about="weather")
    return (await ctx.emit("witness", "see", {}))[0].payload


@clerk.skill
async def crash(text: str = "") -> dict:
    raise ValueError(text)


@clerk.skill
async def refuse_once(ctx: Context) -> dict:
    if ctx.frame.context_id not in tried:
        tried.add(ctx.frame.context_id)
        raise BadInputError("not yet")
    return {}


@clerk.skill
async def hang() -> dict:
    await asyncio.Event().wait()


@clerk.skill
async def blab(text: str, ctx: Context) -> dict:
    ctx.metadata |= {"gen_ai.operation.name": "chat", "gen_ai.input.messages": text}
    return {}


@witness.skill
async def see(n: int = 0) -> dict:
    return {"seen": n}
"""
AGENTS = """
agents:
  clerk:
    responsibility_scope: Does the chores.
    run: office:clerk
    skills:
      bump: &anything
        input_schema: {type: object, properties: {n: {type: integer}, text: {type: string}}}
        output_schema: {type: object, error_handling: {on_missing_input: fallback_value, fallback_value: {}}}
      consult: *anything
      crash: *anything
      refuse_once: *anything
      hang: *anything
      blab:
        <<: *anything
        input_schema: {type: object, required: [text], properties: {text: {type: string}}}
  witness:
    responsibility_scope: Sees what it is shown.
    run: office:witness
    callers: [engine, gateway, clerk]
    skills: {see: *anything}
"""
RULES = """
- rule_id: copy
  match: {skill: bump}
  condition: $.input.n == 1000
  actions: [{type: route_to_agent, agent: witness}]
- rule_id: copy-of-reply
  match: {sender: clerk, kind: reply}
  condition: $.input.n == 2001
  actions: [{type: route_to_agent, agent: witness}]
- rule_id: skip
  match: {skill: bump}
  condition: $.input.n == 3000
  actions: [{type: skip}]
- rule_id: bad-copy
  match: {skill: bump}
  condition: $.input.n == 4000
  actions: [{type: route_to_agent, agent: witness, payload_mapping: {n: $.input.text}}]
- rule_id: start
  match: {skill: bump}
  condition: $.input.n == 5000
  actions: [{type: start_workflow, workflow: single, payload_mapping: {n: 1}}]
"""
MODELS = "providers: {openai: {prices: {example-model: {input: 2000, output: 8000}}}}"


def task(id, skill="bump", **settings):
    return {"id": id, "type": "TASK", "skill": skill} | settings


def child(id, workflow):
    return {"id": id, "type": "SUBPROCESS", "workflow": workflow, "input": {}}


def both(left, right):
    return {"id": "both", "type": "PARALLEL", "branches": {"left": [left], "right": [right]}}


WORKFLOWS = {
    "single": [task("only")],
    "team": [
        both(task("copied", input={"n": 1000}), child("inner", "consulting")),
        task("last", "see", input={"n": "${copied.n}", "other": "${inner.seen}"}),
    ],
    "consulting": [task("ask", "consult")],
    "wide": [
        {"id": "each", "type": "FOR_EACH", "items": "${input.items}", "activities": [task("one", input={})]},
        task("last", "see", input={"all": "${each}"}),
    ],
    "review": [{"id": "approve", "type": "HUMAN", "timeout": "1h"}, task("last")],
    "listening": [{"id": "news", "type": "AGENT_EVENT", "waitConfig": {"events": ["never"]}}],
    "second-try": [both(child("waits", "listening"), task("first", "refuse_once"))],
    "crashing": [task("only", "crash", retry={"maxAttempts": 1})],
    "slow": [task("only", "hang", timeout="100ms", retry={"maxAttempts": 1})],
    "loop": [
        task("seed", saveAs="count"),
        task(
            "again",
            input="${count}",
            saveAs="count",
            next=[{"condition": "$.count.n < 110", "to": "again", "type": "LOOP"}],
            defaultFlow="rest",
        ),
        task("rest", "hang", when="$.input.hang", input="${count}"),
    ],
    "thinking": [
        {"id": "answer", "type": "LLM_AGENT", "prompt": "Help with ${input.text}.", "tools": ["bump"]},
        task("last", "see", input={"answer": "${answer}"}),
    ],
}


class Office:
    def __init__(self, stack, provider, client):
        self.stack, self.provider, self.client = stack, provider, client

    def think(self):
        """A run of two model calls, each of 100 tokens in and 10 out, with a tool between them."""
        self.provider.script(calls(("bump", {"n": 1, "text": SECRET})), says(SECRET))
        return self.client.run("thinking", {"text": SECRET})

    def log(self, name):
        return [json.loads(line) for line in self.stack.log(name).read_text().splitlines()]


@contextmanager
def open_office(folder, collector_url, **settings):
    """Its client goes through the gateway."""
    files = {"office.py": CODE, "agents.yaml": AGENTS, "rules/all.yaml": RULES, "models.yaml": MODELS}
    model = {"provider": "openai", "model": "example-model"}
    for name, activities in WORKFLOWS.items():
        files[f"workflows/{name}.json"] = json.dumps(
            {"id": name, "llmConfig": model, "activities": activities}
        )
    settings["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector_url
    with (
        Provider() as provider,
        Stack(write_project(folder, files), environment(provider) | settings) as stack,
        BlockingClient.connect(url=stack.status().url, token=token(stack, "ana", "admin")) as client,
    ):
        yield Office(stack, provider, client)
