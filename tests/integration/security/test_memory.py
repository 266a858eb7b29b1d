"""Context memory, artifacts and scratch folders."""

import asyncio
from pathlib import Path

import pytest

from hyperframes.gateway.problems import problem
from hyperframes.protocol import compose, wire
from hyperframes.protocol.errors import ForbiddenError
from hyperframes.protocol.storage import Entry, ReadArtifact
from hyperframes.sdk.artifacts import ArtifactStore, chunks_of
from hyperframes.sdk.bus import now
from tests.integration.security.office import give_task, noted, request


@pytest.fixture
async def tasks(local, finance, report):
    """A task of each agent, in one context."""
    first = await give_task(local, finance, "analyse")
    return first, await give_task(local, report, "render", under=first)


def key(task, name="totals"):
    return f"{task.header.context_id}:{task.header.receiver}:{name}"


async def memory(node, task, op, entry):
    return (await node.call("memory", f"memory.{op}", entry, grant=task.sealed)).args(object)


async def denied(local, node, task, op, args, code="forbidden"):
    with pytest.raises(ForbiddenError) as refused:
        await node.call("memory", op, args, grant=task.sealed)
    assert (refused.value.code, problem(refused.value).status_code) == (code, 403)
    await noted(local, "access_denied", by=node.name, operation=op, code=code, frame_id=task.header.frame_id)


@pytest.mark.parametrize("op", ["get", "put", "delete"])
async def test_another_agents_key_is_refused(local, finance, report, tasks, op):
    await memory(finance, tasks[0], "put", Entry(key(tasks[0]), 42))
    await denied(local, report, tasks[1], f"memory.{op}", Entry(key(tasks[0]), 0))
    assert await memory(finance, tasks[0], "get", Entry(key(tasks[0]))) == 42


async def test_its_own_key_in_another_context_is_refused(local, report, tasks):
    await memory(report, tasks[1], "put", Entry(key(tasks[1]), 42))
    elsewhere = await give_task(local, report, "render")
    await denied(local, report, elsewhere, "memory.get", Entry(key(tasks[1])))


async def test_an_expired_grant_is_refused(local, report):
    task = await give_task(local, report, "render", expires_at=now() + 1500)
    await memory(report, task, "put", Entry(key(task), 42))
    await asyncio.sleep((task.seal.expires_at - now() + 20) / 1000)
    await denied(local, report, task, "memory.get", Entry(key(task)), "expired_grant")


async def test_another_agents_grant_is_refused(local, finance, report, tasks):
    await memory(finance, tasks[0], "put", Entry(key(tasks[0]), 42))
    with pytest.raises(ForbiddenError) as refused:
        await memory(report, tasks[0], "get", Entry(key(tasks[0])))
    assert refused.value.code == "no_grant"
    await noted(local, "access_denied", by=report.name, code="no_grant")


async def test_sharing_needs_the_permission_and_gives_only_reading(local, finance, report, tasks):
    shared, other = key(tasks[0], "shared"), key(tasks[0], "other")
    await memory(finance, tasks[0], "put", Entry(shared, 42, share_with="REPORT_READ_CONTEXT"))
    await memory(finance, tasks[0], "put", Entry(other, 43, share_with="AUDIT_READ_CONTEXT"))
    assert await memory(report, tasks[1], "get", Entry(shared)) == 42
    await denied(local, report, tasks[1], "memory.get", Entry(other))
    await denied(local, report, tasks[1], "memory.put", Entry(shared, 0))
    await denied(local, report, await give_task(local, report, "render"), "memory.get", Entry(shared))


async def test_an_entry_expires(finance, tasks):
    await memory(finance, tasks[0], "put", Entry(key(tasks[0]), 42, ttl_ms=1000))
    assert await memory(finance, tasks[0], "get", Entry(key(tasks[0]))) == 42
    await asyncio.sleep(1.05)
    assert await memory(finance, tasks[0], "get", Entry(key(tasks[0]))) is None


async def store(node, task, **limits):
    content = chunks_of(b"vendor,amount")
    return await ArtifactStore(node, task=task).put(content, name="rows.csv", media_type="text/csv", **limits)


async def test_an_artifact_that_was_merely_seen_is_refused(local, finance, report, tasks):
    rows = await store(finance, tasks[0])
    reply = compose.reply(finance.name, tasks[0], payload=b"{}", now=now())
    reply.header.steps = (wire.Step("source_fetch", f"sha256:{rows.sha256}", now()),)
    waiting = asyncio.create_task(local.replies.wait(tasks[0].header.frame_id, 10))
    await finance.send(reply)
    [answer] = await waiting
    seen = await give_task(local, report, "render", {"rows": rows}, under=answer)
    assert f"sha256:{rows.sha256}" in [step.data_hash for step in seen.seal.provenance]
    await denied(local, report, seen, "artifact.read", ReadArtifact(rows.artifact_id))

    with pytest.raises(ForbiddenError) as refused:
        await report.send(request(report.name, "clerk", "note", under=seen, artifacts=(rows.artifact_id,)))
    assert refused.value.code == "foreign_artifact"

    handed = await give_task(local, report, "render", under=answer, artifacts=(rows.artifact_id,))
    read = await report.call("memory", "artifact.read", ReadArtifact(rows.artifact_id), grant=handed.sealed)
    assert read.body == b"vendor,amount"


async def test_an_artifact_for_other_agents_is_refused_even_if_handed(local, finance, report, tasks):
    rows = await store(finance, tasks[0], agents=["distribution-agent"])
    handed = await give_task(local, report, "render", under=tasks[0], artifacts=(rows.artifact_id,))
    await denied(local, report, handed, "artifact.read", ReadArtifact(rows.artifact_id))


@pytest.mark.parametrize("fail", [False, True])
async def test_scratch_is_private_and_wiped(office, local, fail):
    [reply] = await local.ask(request("local", "clerk", "scribble", {"text": "draft", "fail": fail}), 10)
    folder, mode = (office.project / "scratch.txt").read_text().split()
    assert (reply.header.status == "error", mode) == (fail, "700")
    assert Path(folder).parent == Path("/dev/shm") or not Path("/dev/shm").exists()
    assert not Path(folder).exists()
