"""A project whose agents write down every call, and people who use it over HTTP."""

import json
import time

import httpx
from redis import Redis

from hyperframes.protocol import tokens
from hyperframes.sdk.settings import TOKEN_SECRET, Settings
from tests.projects import eventually, example_project, write_project

AGENTS = """
import asyncio
import json
import os
from pathlib import Path

from pydantic import BaseModel

from hyperframes.sdk import Agent, BadInputError, Context

clerk, deputy = Agent("clerk"), Agent("deputy")


class Job(BaseModel):
    n: int = 0
    note: str = ""
    seconds: float = 0
    size: int = 0
    needs: str = ""


def write_down(ctx, what, job):
    line = {"run": ctx.frame.context_id, "what": what, "n": job.n, "note": job.note[:40], "key": ctx.idempotency_key}
    with Path("calls.log").open("a") as log:
        log.write(json.dumps(line) + "\\n")


@clerk.skill
async def work(job: Job, ctx: Context) -> Job:
    write_down(ctx, "work", job)
    if job.needs and not os.path.exists(job.needs):
        raise BadInputError(f"{job.needs} is missing")
    try:
        await asyncio.sleep(job.seconds)
    except asyncio.CancelledError:
        write_down(ctx, "cancelled", job)
        raise
    if job.note == "vast":
        ctx.set_metadata("count", 10**30)
    return Job(n=job.n + 1, note=job.note + "x" * job.size)


@clerk.skill
async def quote(job: Job, ctx: Context) -> Job:
    return await work(job, ctx)


@clerk.skill
async def fragile(job: Job) -> Job:
    raise RuntimeError("always")


@deputy.skill(name="fragile")
async def steady(job: Job) -> Job:
    return Job(n=job.n + 1, note="deputy")
"""

CONTRACTS = """
  clerk:
    responsibility_scope: Does as told, and keeps a list.
    run: office_agents:clerk
    standby: deputy
    skills:
      work: &any
        input_schema: {type: object}
        output_schema: {type: object, error_handling: {on_missing_input: structured_error}}
      quote: {<<: *any, cache: 1h}
      fragile: *any
  deputy:
    responsibility_scope: Stands in for the clerk.
    run: office_agents:deputy
    skills: {fragile: *any}
"""


def project(folder, workflows, files=None):
    example_project(folder, {"office_agents.py": AGENTS} | (files or {}))
    with (folder / "agents.yaml").open("a") as contracts:
        contracts.write(CONTRACTS)
    return write_workflows(folder, workflows)


def write_workflows(folder, workflows):
    return write_project(
        folder, {f"workflows/{source['id']}.json": json.dumps(source) for source in workflows}
    )


def work(id, input="${input}", **more):
    return {"id": id, "type": "TASK", "skill": "work", "input": input} | more


class Person:
    def __init__(self, stack, name, *roles, url=None):
        secret = Settings.of("gateway", stack.project).secret(TOKEN_SECRET)
        token = tokens.issue(secret, tokens.NewToken(name, roles), now_seconds=int(time.time())).token
        self.project = stack.project
        self.http = httpx.Client(
            base_url=url or stack.status().url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=60,
            trust_env=False,
        )

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def start(self, workflow, input=None, **more):
        body = {"workflow": workflow, "input": input or {"n": 0}} | more
        return self.http.post("/v1/runs", json=body).raise_for_status().json()["run_id"]

    def run(self, run_id, wait=0):
        return self.get(f"/v1/runs/{run_id}", wait=wait)

    def output(self, run_id):
        run = self.run(run_id, wait=50)
        assert run["status"] == "COMPLETED", run
        return run["output"]

    def tasks(self, run_id, expected=1):
        def listed():
            found = self.get("/v1/tasks", run_id=run_id)["tasks"]
            return len(found) == expected and [found]

        return eventually(listed)[0]

    def decide(self, task, operation="CONFIRM", **more):
        return self.http.post(
            f"/v1/tasks/{task['confirmId']}", json={"operation": operation} | more
        ).status_code

    def signal(self, run_id, event, body):
        self.http.post(f"/v1/runs/{run_id}/signals/{event}", json=body).raise_for_status()

    def events(self, run_id, after=0, at_most=None):
        found = []
        with self.http.stream(
            "GET", f"/v1/runs/{run_id}/events", headers={"Last-Event-ID": str(after)}
        ) as stream:
            for line in stream.raise_for_status().iter_lines():
                if line.startswith("data:") and "id" in (event := json.loads(line[5:])):
                    found.append(event)
                if len(found) == at_most:
                    break
        return found

    def count(self, run_id, kind, activity=None):
        return sum(e["type"] == kind and activity in (None, e.get("activityId")) for e in self.events(run_id))

    def calls(self, run_id):
        log = self.project / "calls.log"
        lines = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [line for line in lines if line["run"] == run_id]


def roster(stack):
    """How many engines Redis has heard from lately."""
    with redis_of(stack) as redis:
        return redis.zcount("hf:engine:{all}:roster", time.time() * 1000 - 1000, "+inf")


def redis_of(stack):
    settings = Settings.of("engine", stack.project)
    return Redis.from_url(settings.redis_url, username="engine", password=settings.secret("redis.password"))
