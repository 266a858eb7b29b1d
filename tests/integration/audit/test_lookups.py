import asyncio
from secrets import token_bytes, token_hex

import pytest

from hyperframes.cli.audit import check_ledger
from hyperframes.protocol import compose, wire
from hyperframes.protocol.errors import ForbiddenError, RejectedError
from hyperframes.protocol.lookups import ContextQuery, FramesQuery, SearchQuery
from hyperframes.protocol.wire import User
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from tests.projects import eventually


def note(skill, payload=b"{}", **metadata):
    draft = compose.root(
        "gateway", seed=token_hex(8), receiver="gateway", skill=skill, payload=payload, now=now(), kind="note"
    )
    draft.header.metadata = metadata
    return draft


async def test_an_answer_is_never_behind_a_receipt(office):
    async with office.node("gateway") as node:
        for _ in range(30):
            await node.send(draft := note("fresh"))
            assert draft.header.frame_id in await Ledger(node).frames([draft.header.frame_id])


async def test_the_first_record_of_a_frame_wins(office):
    async with office.node("gateway") as node:
        await node.send(first := note("twice", b'"first"'))
        second = note("twice", b'"second"')
        second.header.frame_id, second.header.context_id = first.header.frame_id, first.header.context_id
        await node.send(second)
        ledger = Ledger(node)
        for query in (
            FramesQuery([first.header.frame_id]),
            ContextQuery(first.header.context_id),
            SearchQuery(skill="twice"),
        ):
            assert [frame.payload() async for frame in ledger.each(query)] == ["first"]


async def test_a_request_signed_again_under_a_used_id_is_not_hidden(office):
    async with office.node("local") as node:
        at, seed = now(), token_hex(8)
        for event, resent in (("first", False), ("first", True), ("other", False)):
            payload = wire.to_json({"run_id": "ctx-" + "0" * 32, "event": event})
            draft = compose.root(
                "local", seed=seed, receiver="engine", skill="signal", payload=payload, now=at
            )
            draft.header.resent = resent
            await node.send(draft)
    trace = office.trace(draft.header.frame_id)
    assert [frame["payload"]["event"] for frame in (trace["frames"][0], *trace["repeats"])] == [
        "first",
        "other",
    ]
    assert office.verdict(office.pack(draft.header.frame_id)).findings == []


async def test_pages_are_bounded_in_bytes_and_lose_nothing(office):
    async with office.node("gateway") as node:
        drafts = [note("bulky", wire.to_json("x" * 400_000), n=n) for n in range(8)]
        await asyncio.gather(*map(node.send, drafts))
        ledger, wanted = Ledger(node), {draft.header.frame_id for draft in drafts}
        frames, page = await ledger.page(SearchQuery(skill="bulky"))
        assert len(frames) == 3
        assert page.cursor
        assert set(await ledger.frames(sorted(wanted))) == wanted
        found = [frame async for frame in ledger.each(SearchQuery(skill="bulky"))]
        assert sorted(frame.metadata["n"] for frame in found) == list(range(8))
        times = [frame.seal.received_at for frame in found]
        assert times == sorted(times, reverse=True)
        with pytest.raises(RejectedError, match="cursor"):
            await ledger.page(SearchQuery(cursor="yesterday"))


async def test_a_context_is_paged_with_the_roots_about_it(office):
    async with office.node("gateway") as node:
        root = note("head")
        await node.send(root)
        head = (await Ledger(node).frames([root.header.frame_id]))[root.header.frame_id]
        children = [
            compose.follow(
                "gateway",
                head,
                seed=token_hex(8),
                receiver="gateway",
                skill="leaf",
                payload=b"1",
                now=now(),
                kind="note",
            )
            for _ in range(1500)
        ]
        aside = note("aside")
        aside.header.about = root.header.context_id
        await asyncio.gather(*map(node.send, [*children, aside]))
        found = [
            frame.header.frame_id async for frame in Ledger(node).each(ContextQuery(root.header.context_id))
        ]
        assert sorted(found) == sorted(draft.header.frame_id for draft in (root, aside, *children))


async def test_each_role_sees_only_what_it_may(office):
    with office.client_of("ana", "analyst") as ana:
        [reply] = ana.emit("clerk-agent", "file", {"text": "ana's"})
    async with office.node("gateway") as node:

        async def seen_by(*user):
            frames, page = await Ledger(node, User(*user)).page(ContextQuery(reply.context_id))
            found, _ = await Ledger(node, User(*user)).page(SearchQuery(context_id=reply.context_id))
            assert len(found) == len(frames)
            replies = await Ledger(node, User(*user)).replies(reply.parents)
            assert [each.record.payload for each in replies] == [each.record.payload for each in frames[1:]]
            return [frame.payload() and frame.payload()["text"] for frame in frames], page.withheld

        assert await seen_by("ana", ("analyst",)) == (["ana's", "ana's"], False)
        assert await seen_by("bob", ("analyst",)) == ([], False)
        assert await seen_by("olga", ("operator",)) == ([None, None], True)
        assert await seen_by("aud", ("auditor",)) == (["ana's", "ana's"], False)


async def test_an_agent_may_only_ask_about_replies_and_is_on_record_when_it_asks_more(office):
    [reply] = office.client.emit("clerk-agent", "file", {"text": "secret"})
    async with office.node("local") as local, office.node("clerk-agent") as clerk:
        task = (await Ledger(local).frames(reply.parents))[reply.parents[0]]
        assert (await clerk.call("auditor", "answered", grant=task.sealed)).args(bool) is True
        assert await Ledger(clerk).replies(reply.parents) == []
        for op, args in (
            ("frames", FramesQuery(reply.parents)),
            ("search", SearchQuery()),
            ("export", {"type": "trace", "id": reply.frame_id}),
            ("forget", {"id": reply.frame_id}),
        ):
            with pytest.raises(ForbiddenError):
                await clerk.call("auditor", op, args, grant=task.sealed)
        with pytest.raises(ForbiddenError):
            await clerk.call("memory", "erase", {"contexts": {reply.context_id: []}, "uploads": []})
    query = {"skill": "access_denied", "sender": "auditor", "metadata": '{"by": "clerk-agent"}'}
    operator = office.http("olga", "operator")
    eventually(lambda: len(operator.get("/v1/ledger", dict, **query)["frames"]) == 4)


async def test_a_task_in_progress_is_not_answered(office):
    frame_id = office.client.send("clerk-agent", "file", {"text": "slow", "wait_for": "gate-1"})
    async with office.node("local") as local, office.node("clerk-agent") as clerk:
        task = (await Ledger(local).frames([frame_id]))[frame_id]
        assert (await clerk.call("auditor", "answered", grant=task.sealed)).args(bool) is False
        unsettled = SearchQuery(context_id=task.header.context_id, kind="request", unsettled=True)
        assert await Ledger(local).newest(unsettled)
        (office.project / "gate-1").touch()
        office.client.replies(frame_id)
        assert await Ledger(local).newest(unsettled) is None


def test_a_lost_or_damaged_index_is_rebuilt(office):
    run = office.approved("rebuilt")
    before = office.trace(run.run_id)
    with office.stack.held_down("auditor"):
        for file in (office.stack.settings.state / "data" / "auditor").glob("index-0.sqlite*"):
            file.write_bytes(b"not a database" * 100)
    assert office.trace(run.run_id) == before
    assert office.verdict(office.pack(run.run_id)).ok


def test_two_replicas_share_the_work_and_one_chain_of_checkpoints(office):
    upload = office.client.upload(token_bytes(3_000_000), name="noise.bin")
    with office.stack.replica("auditor"):
        eventually((office.stack.settings.state / "data" / "auditor" / "index-1.sqlite").exists)
        for n in range(4):
            run = office.client.run("keep", {"text": str(n), "source": upload})
            pack = office.pack(run.run_id, sources=1)
            assert len(pack) > 3_000_000
            assert office.verdict(pack).ok
        assert check_ledger(office.http()).findings == []
