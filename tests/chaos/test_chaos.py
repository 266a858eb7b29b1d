"""Runs under kills, pauses, restarts and cut connections. Set CHAOS_SEED to try another order of faults."""

import asyncio
import json
import os
from contextlib import AsyncExitStack
from dataclasses import replace
from random import Random

import pytest

from hyperframes.protocol import names
from hyperframes.provisioner.streams import DEFAULT_PARTITIONS
from hyperframes.sdk import Client
from hyperframes.sdk.node import Node
from tests.chaos import checker
from tests.chaos.faults import Faults
from tests.chaos.site import running_site
from tests.chaos.users import Users
from tests.projects import cli, newer_nats

SEED = int(os.environ.get("CHAOS_SEED", "1"))


async def ordeal(folder, *, runs, faults, at_once, seconds, environment=None):
    """At least that many runs and faults. Gives what the checker needs."""
    async with running_site(folder, newer_nats() | (environment or {})) as site, AsyncExitStack() as stack:
        token = site.token("ana", "analyst")
        clients = [await stack.enter_async_context(Client.connect(url=u, token=token)) for u in site.gateways]
        users, harm = Users(clients, Random(SEED)), Faults(site, Random(SEED))
        harming = asyncio.create_task(harm.run(seconds_apart=3) if faults else asyncio.sleep(0))

        def enough(started):
            if finished := started >= runs and len(harm.done) > faults - 1:
                harming.cancel()
            return finished

        try:
            await asyncio.wait_for(users.work(enough, at_once), seconds)
        finally:
            harming.cancel()
            print(f"seed {SEED}: {len(users.told)} runs, retries {dict(users.retries)}", *harm.done, sep="\n")
            print(*[run for run in users.told if run.status != "COMPLETED"][:10], sep="\n")
        await site.ready()
        await asyncio.sleep(5)  # Redeliveries and runs whose start was never acknowledged.
        operator = {"HYPERFRAMES_URL": site.gateways[0], "HYPERFRAMES_TOKEN": site.token("root", "admin")}
        audit = await asyncio.to_thread(cli, folder, "audit", env=os.environ | operator, timeout=600)
        assert audit.returncode == 0, audit.stdout + audit.stderr
        node = await Node.connect(site.settings(names.PROVISIONER))
        messages, ends = await checker.read_ledger(node.js, DEFAULT_PARTITIONS)
        await node.close()
    lines = map(str.split, (folder / "executions.log").read_text().splitlines())
    return {
        "messages": messages,
        "ends": ends,
        "trust": json.loads((folder / ".hyperframes" / "trust.json").read_bytes()),
        "executions": [(request, key, float(began)) for request, key, began in lines],
        "told": users.told,
        "pauses": harm.pauses,
    }


def kinds(record, **changes):
    return {breach.partition(":")[0] for breach in checker.check(**record | changes)}


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return asyncio.run(ordeal(tmp_path_factory.mktemp("chaos"), runs=200, faults=8, at_once=16, seconds=300))


@pytest.mark.timeout(600)
def test_every_guarantee_holds(short):
    assert checker.check(**short) == []


@pytest.mark.timeout(600)
def test_the_checker_sees_each_kind_of_breach(short):
    messages, told = short["messages"], short["told"]
    at = next(index for index, message in enumerate(messages) if b'"receiver":"tally"' in message.data)
    assert {"gap"} <= kinds(short, messages=messages[:at] + messages[at + 1 :])
    assert {"gap", "chain"} <= kinds(
        short, messages=[m for m in messages if b'"receiver":"tally"' not in m.data]
    )
    forged = messages[at]._replace(data=messages[at].data.replace(b'"skill":"add"', b'"skill":"sub"'))
    assert "signature" in kinds(short, messages=[*messages, forged])
    assert kinds(short, told=[replace(told[0], output={"n": -1})]) == {"output"}
    assert kinds(short, told=[replace(run, winners=["yes", "aye"]) for run in told]) == {"decision"}
    request, key, began = short["executions"][0]
    assert kinds(short, executions=[(request, key, began + 3600)]) == {"rerun"}


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_a_planted_bug_is_caught(tmp_path):
    record = await ordeal(tmp_path, runs=50, faults=0, at_once=8, seconds=120, environment={"PLANT_BUG": "1"})
    assert kinds(record) == {"rerun"}


@pytest.mark.long
@pytest.mark.timeout(3000)
async def test_ten_thousand_runs(tmp_path):
    record = await ordeal(tmp_path, runs=10_000, faults=46, at_once=96, seconds=1800)
    assert checker.check(**record) == []
    assert any(message.data.count(b'"quick":true') > 1 for message in record["messages"])
