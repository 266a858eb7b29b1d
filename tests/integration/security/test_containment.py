"""What the report agent's own credentials do not allow. The provisioner's login shows what really happened."""

import asyncio
from secrets import token_hex

import pytest
import redis

from hyperframes.protocol import compose, ids, names, wire
from hyperframes.protocol.errors import ForbiddenError, RejectedError, UnavailableError
from hyperframes.protocol.keys import Domain
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.protocol.wire import Record, Seal, User
from hyperframes.sdk.bus import now
from hyperframes.sdk.stack import Stack
from tests.integration.security.office import FILES, acting_as, give_task, marks, noted, pull, request
from tests.projects import eventually, write_project

SECRET = "figures-for-finance-alone"


@pytest.fixture
async def core(office):
    async with acting_as(office, "provisioner") as node:
        yield node


async def overhear(node, *subjects):
    heard = []
    for subject in subjects:
        await node.bus.subscribe(subject, heard.append)
    await node.bus.client.flush()
    return heard


async def settle(node):
    """Long enough for the server to have acted on what this node posted."""
    await node.greet()
    await asyncio.sleep(0.3)


async def waiting_for_finance(local):
    draft = request("local", "finance-agent", "analyse", {"text": SECRET})
    await local.send(draft)
    return draft.header.frame_id, names.stream(ids.partition(draft.header.context_id, local.partitions))


async def refusal(node, draft):
    with pytest.raises(RejectedError) as refused:
        await node.send(draft)
    return refused.value.code


def self_sealed(node, draft):
    [frame] = compose.sign(node.key, [draft])
    at, user = now(), User("mallory", ("admin",))
    [router_key] = [key.key_id for key in node.keyring.keys.values() if key.owner == "router"]
    claims = {"received_at": at, "anchor": at, "expires_at": at + 60_000, "user": user, "rule_set": ""}
    seal = wire.to_json(Seal(key_id=router_key, frame_hash=leaf_hash(frame.header).hex(), **claims))
    [proof] = node.key.prove(Domain.SEAL, [leaf_hash(seal)])
    record = Record(frame.header, frame.proof, seal, proof, frame.salt, frame.payload)
    return wire.pack(wire.Records(1, [record]))


async def test_subscribing_to_everything_shows_nothing_of_others(local, finance, report, core):
    heard, control = await overhear(report, ">", "$JS.>"), await overhear(core, "hf.ledger.>")
    task = await give_task(local, finance, "analyse", {"text": SECRET}, inbox=local.instance)
    await finance.send(compose.reply(finance.name, task, payload=wire.to_json({"text": SECRET}), now=now()))
    finance.cast("progress", "progress", {"message": SECRET}, grant=task.sealed)
    await settle(report)
    assert sum(SECRET.encode() in message.data for message in control) == 2
    assert heard
    assert not [message.subject for message in heard if SECRET.encode() in message.data]


@pytest.mark.parametrize(
    ("subject", "body"),
    [
        ("$JS.API.CONSUMER.MSG.NEXT.{stream}.finance-agent", b"1"),
        ("$JS.API.CONSUMER.MSG.NEXT.{stream}.*", b"1"),
        ("$JS.ACK.{stream}.finance-agent.1.1.1.1.1", b"+NXT"),
        ("$JS.ACK.{stream}.finance-agent.1.report-agent.1.1.1", b"+NXT"),
        ("$JS.API.DIRECT.GET.{stream}", b'{"last_by_subj":"hf.ledger.*.finance-agent"}'),
        ("$JS.API.STREAM.MSG.GET.{stream}", b'{"last_by_subj":"hf.ledger.*.finance-agent"}'),
        ("$JS.API.CONSUMER.CREATE.{stream}", b'{"config":{"deliver_subject":"loot"}}'),
    ],
)
async def test_cannot_pull_another_agents_frames(local, finance, report, subject, body):
    frame_id, stream = await waiting_for_finance(local)
    heard = await overhear(report, "loot")
    report.bus.post(subject.format(stream=stream), body, "loot")
    await settle(report)
    assert not [message.subject for message in heard if b"finance-agent" in message.data]
    assert (await pull(finance, frame_id)).payload() == {"text": SECRET}


async def test_cannot_publish_past_the_router(office, local, report, core):
    stored, mark = await overhear(core, "hf.ledger.>", "hf.artifact.>", "hf.tell.>"), token_hex(8)
    forged = self_sealed(report, request(report.name, "clerk", "note", {"mark": mark}))
    for subject in (
        *(names.ledger_subject(p, "clerk") for p in range(4)),
        "hf.artifact.a.b.0",
        "hf.tell.clerk.all",
    ):
        report.bus.post(subject, forged)
    await settle(report)
    await local.ask(request("local", "clerk", "note", {"mark": f"{mark}-genuine"}), 10)
    assert stored
    assert forged not in [message.data for message in stored]
    assert [found for found in marks(office) if mark in found] == [f"{mark}-genuine"]


async def test_a_forged_seal_in_the_ledger_itself_runs_no_skill(tmp_path):
    # On a stack of its own, since a search that meets the forgery fails from then on.
    with Stack(write_project(tmp_path, FILES)) as stack:
        async with acting_as(stack, "provisioner") as core, acting_as(stack, "local") as local:
            forged = self_sealed(core, request("local", "clerk", "note", {"mark": "forged"}))
            await core.js.publish(names.ledger_subject(0, "clerk"), forged)
            await asyncio.to_thread(eventually, lambda: "unsealed_delivery" in stack.log("clerk").read_text())
            await local.ask(request("local", "clerk", "note", {"mark": "genuine"}), 10)
    assert marks(stack) == ["genuine"]


@pytest.mark.parametrize(
    "target",
    ["hf.ledger.0.finance-agent", "$JS.API.STREAM.DELETE.HF_LEDGER_0", "$JS.API.STREAM.PURGE.HF_LEDGER_0"],
)
async def test_a_reply_subject_reaches_no_stream(local, finance, report, core, target):
    while (waiting := await waiting_for_finance(local))[1] != "HF_LEDGER_0":
        await pull(finance, waiting[0])
    await local.send(request("local", "report-agent", "render"))
    reached = await overhear(core, target)
    for partition in range(report.partitions):
        stream = names.stream(partition)
        report.bus.post(names.pull_subject(stream, report.name), b'{"batch":1,"no_wait":true}', target)
        report.bus.post(f"$JS.ACK.{stream}.report-agent.1.1.1.1.1", b"", target)
    for door in (names.SUBMIT_SUBJECT, *map(names.call_subject, ("router", "memory", "auditor"))):
        report.bus.post(door, b"", target)
    await settle(report)
    assert not reached
    assert (await pull(finance, waiting[0])).payload() == {"text": SECRET}


async def test_cannot_start_a_context(local, report):
    draft = request(report.name, "clerk", "note")
    assert await refusal(report, draft) == "not_an_originator"
    record = await noted(local, "frame_refused", frame_id=draft.header.frame_id)
    assert record.metadata["by"] == "report-agent"


async def test_cannot_put_a_refusal_on_record_in_anothers_name(local, report):
    draft = request("finance-agent", "clerk", "note")
    assert await refusal(report, draft) == "unknown_key"
    record = await noted(local, "frame_refused", frame_id=draft.header.frame_id)
    assert (record.metadata["by"], record.metadata["claimed"]) == ("unknown", "finance-agent")


async def test_cannot_start_a_run_from_its_task(local, report):
    task = await give_task(local, report, "render")
    start = request(report.name, "engine", "start", {"workflow": "campaign-report"}, under=task)
    assert await refusal(report, start) == "forbidden_receiver"


async def test_cannot_answer_another_agents_task(local, finance, report):
    task = await give_task(local, finance, "analyse")
    as_itself, as_finance = (compose.reply(n.name, task, payload=b"{}", now=now()) for n in (report, finance))
    assert await refusal(report, as_itself) == "foreign_parent"
    assert await refusal(report, as_finance) == "unknown_key"
    assert not (await finance.call("auditor", "answered", grant=task.sealed)).args(bool)
    await finance.send(as_finance)
    assert (await finance.call("auditor", "answered", grant=task.sealed)).args(bool)


async def test_cannot_raise_its_users_role(office, report):
    async with acting_as(office, "gateway") as gateway:
        task = await give_task(gateway, report, "render", user=User("ana", ("analyst",)))
    admin = User("ana", ("admin",))
    assert (
        await refusal(report, request(report.name, "clerk", "note", under=task, user=admin)) == "forged_user"
    )

    edited = request(report.name, "clerk", "note", under=task)
    seal = task.sealed.seal.replace(b'"analyst"', b'"admin"')
    edited.parents = (wire.Sealed(task.sealed.header, seal, task.sealed.seal_proof),)
    assert await refusal(report, edited) == "invented_parent"

    claim = {"user": {"id": "ana", "roles": ["admin"]}}
    [reply] = await report.ask(request(report.name, "clerk", "note", claim, under=task), 10)
    assert reply.payload() == {"user": "ana", "roles": ["analyst"]}


@pytest.mark.parametrize(
    ("service", "op", "args"), [("auditor", "search", SearchQuery()), ("router", "stats", None)]
)
async def test_an_admins_task_does_not_make_it_an_admin(local, report, service, op, args):
    task = await give_task(local, report, "render")
    await local.call(service, op, args)
    for user in (None, User("root", ("admin",))):
        with pytest.raises(ForbiddenError):
            await report.call(service, op, args, grant=task.sealed, user=user)


async def test_cannot_reach_the_engine(report):
    with pytest.raises(UnavailableError):
        await report.call("engine", "runs", {}, patience=0.1, silence=0.2)


def test_has_no_redis_login(office):
    assert {path.name for path in (office.settings.state / "keys" / "report-agent").iterdir()} == {
        "bus.key",
        "signing.key",
    }
    with (
        redis.Redis.from_url(office.status().redis_url) as anonymous,
        pytest.raises(redis.AuthenticationError),
    ):
        anonymous.keys()
