"""The engine and the memory service on Redis Sentinel and Redis Cluster."""

import json
import os
from contextlib import ExitStack, closing
from secrets import token_hex

import pytest

from hyperframes.protocol.errors import SetupError
from hyperframes.provisioner.accounts import REDIS_USERS, redis_settings
from hyperframes.provisioner.keystore import KeyStore
from hyperframes.sdk import redis_link
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import Stack
from tests.integration.deploy.host import Host
from tests.integration.deploy.jobs import main_job, steady_runs, succeed
from tests.integration.deploy.redis_sets import Sentinels, Shards
from tests.projects import eventually, example_project

pytestmark = pytest.mark.timeout(400)

KEEPER = """
    from hyperframes.sdk import Agent, Context

    agent = Agent("witness-agent")

    @agent.skill
    async def witness(seen: int, ctx: Context) -> dict:
        await ctx.memory.put("seen", f"<{seen}>")
        return {"seen": int((await ctx.memory.get("seen")).strip("<>"))}
"""


@pytest.fixture(scope="module", params=[Sentinels, Shards], ids=["sentinel", "cluster"])
def deployed(request, tmp_path_factory):
    """A local stack whose own Redis is down, and whose engine and memory service use the set."""
    folder = tmp_path_factory.mktemp("redis")
    project = example_project(folder / "project", {"witness.py": KEEPER})
    with ExitStack() as cleanup:
        host, stack = cleanup.enter_context(closing(Host(folder))), Stack(project)
        store = KeyStore(stack.settings.state / "keys", stack.settings.trust_file)
        servers = request.param(host, redis_settings(store.redis_passwords()))
        for name in ("redis", *REDIS_USERS):
            cleanup.enter_context(stack.replacing(name))
        cleanup.enter_context(stack)
        for name in REDIS_USERS:
            cleanup.enter_context(stack.replica(name, servers.environment))
        token = succeed(project, None, "token", "ana", "--role", "admin").strip()
        yield servers, os.environ | {"HYPERFRAMES_URL": stack.status().url, "HYPERFRAMES_TOKEN": token}


@pytest.mark.long
def test_the_main_job_runs(deployed, tmp_path):
    servers, admin = deployed
    main_job(tmp_path, admin)
    assert "COMPLETED" in succeed(tmp_path, admin, "runs")
    assert (
        sum(servers.info(port)["db0"]["keys"] > 0 for port in servers.primaries())
        == len(servers.servers) // 2
    )


@pytest.mark.long
def test_forgetting_reaches_every_primary_and_replica(deployed, tmp_path):
    servers, admin = deployed
    seen = int(token_hex(6), 16)
    emit = ("emit", "witness-agent", "witness", "--payload", json.dumps({"seen": seen}), "--json")
    sent = json.loads(succeed(tmp_path, admin, *emit))
    assert sent["replies"][0]["payload"] == {"seen": seen}
    eventually(lambda: servers.stored().count(f"<{seen}>".encode()) == 2)
    succeed(tmp_path, admin, "forget", sent["frame_id"], "--yes")
    eventually(lambda: f"<{seen}>".encode() not in servers.stored())


@pytest.mark.long
def test_a_failover_loses_no_run(deployed, tmp_path):
    servers, admin = deployed
    with steady_runs(admin, "slow3", steps=3):
        primaries = servers.primaries()
        servers.kill(primaries[0])
        eventually(lambda: len(servers.primaries()) == len(primaries), 60)
    main_job(tmp_path, admin)


@pytest.mark.parametrize(
    "url",
    ["host:6379", "redis+ring://host", "redis+sentinel://host", "redis://a,b", "redis://me:hunter2@host:x"],
)
def test_a_wrong_address_is_explained_and_not_quoted(url):
    with pytest.raises(SetupError, match=r"write redis://HOST:PORT") as refusal:
        redis_link.connect(Settings("engine", {"HYPERFRAMES_REDIS_URL": url}))
    assert "hunter2" not in refusal.value.message
