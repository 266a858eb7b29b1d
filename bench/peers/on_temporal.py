"""Temporal on its development server, with async activities and eager starts."""

import asyncio
import os
from datetime import timedelta
from functools import partial
from uuid import uuid4

import uvloop
from harness import Count, add_one, address, drive
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

QUEUE = f"bench-{os.getpid()}"


@activity.defn
async def bump(count: Count) -> Count:
    return add_one(count)


step = partial(workflow.execute_activity, bump, start_to_close_timeout=timedelta(minutes=1))


@workflow.defn(name="chain5")
class Chain5:
    @workflow.run
    async def run(self, count: Count) -> Count:
        for _ in range(5):
            count = await step(count)
        return count


@workflow.defn(name="fan8")
class Fan8:
    @workflow.run
    async def run(self, count: Count) -> Count:
        first = await step(count)
        return await step((await asyncio.gather(*(step(first) for _ in range(8))))[7])


async def main() -> None:
    client, loop = await Client.connect(address()), asyncio.get_running_loop()

    def run(name: str, count: Count) -> Count:
        running = client.execute_workflow(
            name, count, id=uuid4().hex, task_queue=QUEUE, request_eager_start=True
        )
        return asyncio.run_coroutine_threadsafe(running, loop).result()

    runner = UnsandboxedWorkflowRunner()
    async with Worker(
        client, task_queue=QUEUE, workflows=[Chain5, Fan8], activities=[bump], workflow_runner=runner
    ):
        await asyncio.to_thread(drive, {name: partial(run, name) for name in ("chain5", "fan8")})


uvloop.run(main())
