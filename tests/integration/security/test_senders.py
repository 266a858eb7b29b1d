"""A service that is no agent, on NATS with a key of its own."""

import pytest

from hyperframes.protocol.errors import ForbiddenError, UnavailableError
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.wire import User
from hyperframes.sdk import Client
from hyperframes.sdk.ledger import Ledger
from tests.integration.security.office import AGENTS, acting_as, declare, request


async def test_a_sender_emits_as_its_declared_self(office):
    async with Client.connect(project=office.project, sender="billing") as client:
        [reply] = await client.emit("clerk", "note", {})
    assert reply.payload == {"user": "billing", "roles": ["analyst"]}


@pytest.mark.parametrize(
    ("target", "payload", "fields", "code"),
    [
        (("clerk", "scribble"), {}, {}, "forbidden_receiver"),
        (("finance-agent", "analyse"), {}, {}, "forbidden_receiver"),
        (("engine", "start"), {"workflow": "campaign-report"}, {}, "forbidden_receiver"),
        (("engine", "start"), {"receiver": "clerk", "skill": "scribble"}, {}, "forbidden_receiver"),
        (("engine", "decide"), {}, {}, "forbidden_receiver"),
        (("clerk", "note"), {}, {"user": User("root", ("admin",))}, "forged_user"),
    ],
)
async def test_a_sender_gets_only_what_is_listed(office, target, payload, fields, code):
    async with acting_as(office, "billing") as billing:
        with pytest.raises(ForbiddenError) as refused:
            await billing.send(request("billing", *target, payload, **fields))
    assert refused.value.code == code


async def test_a_sender_reads_only_its_own_frames(office, local):
    await local.ask(request("local", "clerk", "note"), 10)
    async with acting_as(office, "billing") as billing:
        await billing.ask(request("billing", "clerk", "note"), 10)
        seen = [frame async for frame in Ledger(billing).each(SearchQuery(skill="note"))]
    assert {frame.seal.user.id for frame in seen} == {"billing"}


async def test_a_senders_rate_also_counts_its_child_frames(office):
    async with acting_as(office, "meter") as meter:
        replies = [await meter.ask(request("meter", "clerk", "note"), 10) for _ in range(3)]
        for under in (None, replies[0][0]):
            with pytest.raises(UnavailableError) as refused:
                await meter.send(request("meter", "clerk", "note", under=under))
            assert refused.value.code == "rate_limited"


async def test_an_old_frame_does_not_keep_roles_that_a_sender_has_lost(office, local):
    async with acting_as(office, "billing") as billing:
        [old] = await billing.ask(request("billing", "clerk", "note"), 10)
        await billing.send(request("billing", "clerk", "note", under=old))
        await declare(office, local, AGENTS.replace("roles: [analyst]", "roles: []"))
        try:
            with pytest.raises(ForbiddenError, match="roles"):
                await billing.send(request("billing", "clerk", "note", under=old))
        finally:
            await declare(office, local, AGENTS)
