"""Rotation, revocation and keys of one's own, on a stack that is running."""

import asyncio
import json

import pytest

from hyperframes.protocol.errors import ForbiddenError, RejectedError, UnavailableError
from hyperframes.protocol.frames import verify_fully
from hyperframes.protocol.keys import Keyring
from hyperframes.protocol.storage import Entry
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import Stack
from tests.integration.security.office import AGENTS, FILES, acting_as, declare, give_task, printed, request
from tests.projects import cli, eventually, write_project


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with Stack(write_project(tmp_path_factory.mktemp("keys"), FILES)) as stack:
        yield stack


async def keys(stack, *arguments):
    return printed(await asyncio.to_thread(cli, stack.project, "keys", *arguments, "--json"))


def trusted(stack):
    return Keyring.parse(stack.settings.trust_file.read_bytes())


async def cannot_log_in(stack, bus_key):
    settings = Settings("local", {"HYPERFRAMES_PROJECT": str(stack.project), "HYPERFRAMES_BUS_KEY": bus_key})
    with pytest.raises(UnavailableError, match=r"(?i)authorization"):
        await Node.connect(settings, patience=1)


async def test_rotation_under_load_fails_no_frame(office, local):
    replies, done = [], asyncio.Event()

    async def load():
        while not done.is_set():
            replies.extend(await local.ask(request("local", "clerk", "note"), 10))
            await asyncio.sleep(0.01)

    old, before = local.key, office.status().services
    async with asyncio.TaskGroup() as group:
        for _ in range(4):
            group.create_task(load())
        await asyncio.gather(
            *(keys(office, "rotate", n, "--overlap", "5s") for n in ("router", "clerk", "local"))
        )
        await asyncio.sleep(5.2)
        done.set()

    assert {reply.header.status for reply in replies} == {"ok"}
    assert (
        len({reply.header.key_id for reply in replies}) == len({reply.seal.key_id for reply in replies}) == 2
    )
    assert office.status().services == before
    keyring = trusted(office)
    for reply in replies:
        verify_fully(reply.record, keyring)
    assert [key["state"] for key in (await keys(office))["keys"] if key["owner"] == "clerk"] == [
        "retired",
        "active",
    ]
    local.key = old
    with pytest.raises(RejectedError) as refused:
        await local.send(request("local", "clerk", "note"))
    assert refused.value.code == "expired_key"


async def test_revocation_ends_the_key_and_the_login_but_not_old_frames(office, local):
    async with acting_as(office, "billing") as billing:
        login = billing.settings.secret("bus.key")
        draft = request("billing", "clerk", "note")
        await billing.ask(draft, 10)
        assert [key["state"] for key in (await keys(office, "revoke", "billing"))["keys"]] == ["revoked"]
        assert not billing.bus.client.is_connected
    await cannot_log_in(office, login)

    own, local.key = local.key, billing.key
    with pytest.raises(RejectedError) as refused:
        await local.send(request("billing", "clerk", "note"))
    assert refused.value.code == "revoked_key"
    local.key = own
    [old] = (await Ledger(local).frames([draft.header.frame_id])).values()
    assert verify_fully(old.record, trusted(office)).header.key_id == billing.key.key_id

    await keys(office, "rotate", "billing")
    async with acting_as(office, "billing") as billing:
        [reply] = await billing.ask(request("billing", "clerk", "note"), 10)
    assert reply.header.status == "ok"
    await cannot_log_in(office, login)


@pytest.mark.long
async def test_an_agent_works_on_after_its_old_key_is_revoked(office, local):
    login = Settings.of("clerk", office.project).secret("bus.key")
    *_, old, new = (await keys(office, "rotate", "clerk"))["keys"]
    await keys(office, "revoke", old["key_id"])
    [reply] = await local.ask(request("local", "clerk", "note"), 30)
    assert (reply.header.status, reply.header.key_id) == ("ok", new["key_id"])
    await cannot_log_in(office, login)


async def test_a_sender_with_keys_of_its_own(office, local, tmp_path):
    made = printed(cli(tmp_path, "keys", "new", "shop", "--out", "mine", "--json"))
    entry = {
        "skills": ["finance-agent.analyse"],
        "public_key": made["public_key"],
        "bus_key": made["bus_key"],
    }
    await declare(office, local, f"{AGENTS}  shop: {json.dumps(entry)}\n")
    await asyncio.to_thread(eventually, lambda: made["key_id"] in trusted(office).keys)
    async with acting_as(office, "shop", HYPERFRAMES_SECRETS=str(tmp_path / "mine")) as shop:
        await shop.send(request("shop", "finance-agent", "analyse"))
        assert not (office.settings.state / "keys" / "shop").exists()
        await keys(office, "revoke", "shop")
        assert not shop.bus.client.is_connected
    await cannot_log_in(office, (tmp_path / "mine" / "bus.key").read_text())


@pytest.mark.long
async def test_a_revoked_router_key_grants_nothing(office, local, report):
    task = await give_task(local, report, "render")
    entry = Entry(f"{task.header.context_id}:report-agent:draft")
    await keys(office, "rotate", "router")
    await report.call("memory", "memory.get", entry, grant=task.sealed)
    await keys(office, "revoke", task.seal.key_id)
    with pytest.raises(ForbiddenError) as as_grant:
        await report.call("memory", "memory.get", entry, grant=task.sealed)
    with pytest.raises(ForbiddenError) as as_parent:
        await report.send(request(report.name, "clerk", "note", under=task))
    assert (as_grant.value.code, as_parent.value.code) == ("expired_grant", "expired_parent")
    [reply] = await local.ask(request("local", "clerk", "note"), 30)
    assert reply.header.status == "ok"


@pytest.mark.long
async def test_a_revoked_agent_is_stopped_and_its_tasks_wait_for_new_keys(office, local):
    await keys(office, "revoke", "clerk")
    await asyncio.to_thread(eventually, lambda: office.pid("clerk") is None)
    waiting = asyncio.create_task(local.ask(request("local", "clerk", "note"), 30))
    *_, new = (await keys(office, "rotate", "clerk"))["keys"]
    [reply] = await waiting
    assert (reply.header.status, reply.header.key_id) == ("ok", new["key_id"])
