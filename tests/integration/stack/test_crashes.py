"""Runs end with the right answer whichever process is killed under them."""

import asyncio

import pytest

from hyperframes.sdk import Client

# The engine and the gateway are also killed by the tests of their own folders.
REPEATS = [pytest.param(name, marks=pytest.mark.long) for name in ("engine", "gateway", "memory", "auditor")]


@pytest.mark.parametrize("victim", ["nats", "redis", "router", "counter-agent", *REPEATS])
async def test_runs_survive_a_sigkill(stack, victim):
    stack.wait_ready()
    killed, under_way, finished = asyncio.Event(), asyncio.Event(), []
    async with Client.connect(project=stack.project) as client:

        async def keep_running(workflow, added, n):
            while not killed.is_set():
                run = await client.run(workflow, {"n": n}, timeout=90)
                assert (run.status, run.output["n"]) == ("COMPLETED", n + added)
                finished.append(killed.is_set())
                if len(finished) >= 20:
                    under_way.set()

        async with asyncio.TaskGroup() as group:
            for n in range(4):
                group.create_task(keep_running("chain5", 5, n))
                group.create_task(keep_running("slow3", 3, n))
            await under_way.wait()
            await asyncio.to_thread(stack.kill, victim)
            killed.set()
    assert any(finished), "no run was in progress at the kill"
