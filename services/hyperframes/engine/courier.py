"""Carrying out a commit's effects: frames, cancellations and live events.

Nothing here has to succeed. What is not confirmed stays in the tree's outbox, and a wake sends it again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from msgspec import Raw

from hyperframes.engine import archive, bulk, replies
from hyperframes.engine.core import lifecycle, views
from hyperframes.engine.core.inputs import (
    CONCLUSION,
    ChoreDone,
    Concluded,
    Effects,
    Input,
    Noted,
    Recalled,
    Refused,
)
from hyperframes.engine.core.state import ROOT, Call, Chore, Note, Origin, Tree, Value
from hyperframes.engine.desk import Desk, Entry, Job
from hyperframes.engine.heartbeats import Heartbeats
from hyperframes.engine.store import OUTAGE
from hyperframes.engine.telemetry import Telemetry
from hyperframes.protocol import compose, ids, names, runs, wire
from hyperframes.protocol.calls import Cancel
from hyperframes.protocol.compose import Draft, Parent
from hyperframes.protocol.errors import HyperFramesError, RejectedError, UnavailableError
from hyperframes.protocol.frames import moment
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.wire import Receipt
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.logs import Log
from hyperframes.sdk.node import Node

_CAST_BYTES = 512 * 1024


class Courier:
    def __init__(self, node: Node, desk: Desk, heartbeats: Heartbeats) -> None:
        self._node, self._desk, self._ledger, self._heartbeats = node, desk, Ledger(node), heartbeats
        self._telemetry = Telemetry(node, desk)
        self._news: list[dict[str, Any]] = []
        self._news_bytes = 0

    def act(self, entry: Entry, tree: Tree, effects: Effects, events: list[bytes]) -> None:
        for name, (item, again) in effects.sends.items():
            if isinstance(item, Call):
                self._call(entry, tree, item, again)
            elif isinstance(item, Note):
                self._start(entry, tree.origin, name, self._note(tree.origin, item))
            else:
                self._start(entry, tree.origin, name, self._chore(tree.origin, item))
        for call, key, age_ms in effects.recalls:
            self._start(entry, tree.origin, f"recall {call.id}", self._recall(tree.origin, call, key, age_ms))
        for stop in effects.stops:
            self._node.tell(stop.agent, "cancel", Cancel(stop.frame_id))
        if effects.conclude and CONCLUSION not in entry.sending:
            self._conclude(entry, tree)
        if events:
            self._report(tree, events)
        if events or effects.spent:
            self._telemetry.observe(tree, effects)

    def _report(self, tree: Tree, events: list[bytes]) -> None:
        size = sum(map(len, events))
        if size > _CAST_BYTES:
            events, size = [], 0
        if self._news_bytes + size > _CAST_BYTES:
            self.flush()
        self._news_bytes += size + 512
        origin, last = tree.origin, tree.progress.events
        news = {
            "root_run_id": origin.id,
            "owner": origin.user.id,
            "last_id": last,
            "events": list(map(Raw, events)),
        }
        self._news.append(news)

    def flush(self) -> None:
        if self._news:
            self._node.cast(runs.EVENTS_TOPIC, "events", self._news)
            self._news, self._news_bytes = [], 0

    async def has_room(self) -> None:
        await self._node.outbox.emptied.wait()

    def _log(self, origin: Origin) -> Log:
        return self._node.log.about_run(origin.id, origin.context_id, origin.traceparent)

    def _start(
        self, entry: Entry, origin: Origin, name: str, work: Coroutine[Any, Any, Input | None]
    ) -> None:
        """Do one thing for an outbox entry, and tell the tree how it went."""

        async def attend() -> None:
            try:
                outcome = await work
            except HyperFramesError as error:
                self._log(origin).warning("send_failed", code=error.code)
                outcome = Refused(name, error.failure())  # Ignored unless `name` is a wait's.
            except OUTAGE:
                outcome = None
            except Exception as error:
                self._log(origin).crash("sending_crashed", error)
                outcome = None
            finally:
                entry.sending.discard(name)
            if outcome is not None:
                self._desk.submit(entry.id, Job(outcome))

        if name in entry.sending:
            work.close()
        else:
            entry.sending.add(name)
            self._node.spawn(attend())

    def _call(self, entry: Entry, tree: Tree, call: Call, again: bool) -> None:
        granted = _granted(tree, call.payload)
        if (
            len(call.parents) > wire.MAX_PARENTS
            or len(call.payload) > wire.MAX_PAYLOAD_BYTES
            or tree.progress.replayed
        ):
            return self._start(
                entry, tree.origin, call.id, self._call_with_care(entry, tree, call, granted, again)
            )
        draft = self._request(tree, call, call.parents, call.payload, granted, again)
        if not again and self._heartbeats.is_quick(call.receiver, call.skill):
            # Resends are timed from the decision, so the receiver must judge lateness from it too.
            draft.header.quick, draft.header.timestamp = True, call.since
        receipt = self._node.submit(draft)
        entry.sending.add(call.id)
        return receipt.add_done_callback(partial(self._called, entry, call))

    def _called(self, entry: Entry, call: Call, receipt: asyncio.Future[Receipt]) -> None:
        entry.sending.discard(call.id)
        if not isinstance(error := receipt.exception(), HyperFramesError):
            entry.sent[call.id] = receipt.result().expects
        elif error.code != call.held_back:
            self._desk.submit(entry.id, Job(Refused(call.id, error.failure())))

    async def _call_with_care(
        self, entry: Entry, tree: Tree, call: Call, granted: tuple[str, ...], again: bool
    ) -> None:
        origin, payload = tree.origin, call.payload
        parents = await bulk.fold(self._node, origin, call.parents, wire.MAX_PARENTS)
        if len(payload) > wire.MAX_PAYLOAD_BYTES:
            payload, holder = await bulk.spill(self._node, origin, payload)
            granted = (holder, *granted)
        receipt = await self._node.submit(self._request(tree, call, parents, payload, granted, again))
        if tree.progress.replayed:
            # Its reply may have come, and been acked, in a past that the store has lost.
            for frame in await self._ledger.replies([call.frame_id]):
                self._desk.submit(
                    entry.id, Job(await replies.read_whole(self._node, frame, call.id, repeated=True))
                )
        entry.sent[call.id] = receipt.expects

    def _request(
        self,
        tree: Tree,
        call: Call,
        parents: tuple[Parent, ...],
        payload: bytes,
        granted: tuple[str, ...],
        again: bool,
    ) -> Draft:
        origin = tree.origin
        address = origin.address(call)
        draft = compose.child(
            names.ENGINE,
            parents,
            context_id=origin.context_id,
            anchor=origin.anchor,
            seed=address,
            receiver=call.receiver,
            skill=call.skill,
            payload=payload,
            now=now(),
        )
        header = draft.header
        header.correlation, header.idempotency_key, header.expires_at = (
            address,
            call.idempotency_key,
            call.deadline,
        )
        header.version, header.metadata, header.references = call.version, call.metadata, call.references
        header.artifacts, header.resent, header.traceparent = (
            granted,
            again,
            self._telemetry.traceparent(tree, call),
        )
        return draft

    async def _note(self, origin: Origin, note: Note) -> Noted:
        draft = bulk.note(origin, f"{origin.id} {note.seed}", note.skill, note.parents, note.payload)
        draft.header.metadata = note.metadata
        try:
            await self._node.submit(draft)
        except RejectedError as error:
            self._log(origin).error("note_refused", skill=note.skill, code=error.code)
        return Noted(note.seed)

    async def _chore(self, origin: Origin, chore: Chore) -> ChoreDone:
        value = chore.value
        if chore.job == "fold":
            cites = await bulk.fold(self._node, origin, value.cites, 1)
            return ChoreDone(chore.id, Value(value.raw, cites, value.metadata))
        payload, holder = await bulk.spill(self._node, origin, value.raw)
        return ChoreDone(chore.id, Value(payload, value.cites, value.metadata), (holder,))

    async def _recall(self, origin: Origin, call: Call, key: str, age_ms: int) -> Recalled:
        """A cached result stands in as a new frame, which references the old one and says how old it is."""
        query = SearchQuery(
            kind="note",
            sender=names.ENGINE,
            skill="cache_entry",
            user=origin.user.id,
            since=max(now() - age_ms, 0),
            metadata={"key": key},
            erased=False,
        )
        found = await self._ledger.newest(query)
        frames = await self._ledger.frames([str(found.header.metadata["reply"])]) if found else {}
        old = next(iter(frames.values()), None)
        if old is None or old.record.payload is None or old.seal.received_at < now() - age_ms:
            return Recalled(call.id, None)
        reply = await replies.read_whole(self._node, old, call.id, repeated=True)
        if reply.status != "ok":
            return Recalled(call.id, None)
        parents = await bulk.fold(self._node, origin, call.parents, wire.MAX_PARENTS)
        draft = bulk.note(origin, f"cached {origin.address(call)}", "fallback_triggered", parents, old.body)
        metadata = {key: fact for key, fact in old.header.metadata.items() if not key.startswith("usage_")}
        metadata = dict(list(metadata.items())[:28]) | {"cached_at": moment(old.seal.received_at).isoformat()}
        draft.header.metadata = metadata | {"agent": call.agent, "skill": call.skill, "fallback": "cache"}
        draft.header.references, draft.header.artifacts = (old.link,), old.header.artifacts
        return Recalled(
            call.id,
            Value(reply.value.raw, (await bulk.record(self._node, draft),), metadata),
            reply.artifacts,
        )

    def _conclude(self, entry: Entry, tree: Tree) -> None:
        """Everything is read from the tree now, since a retry may change it while this is on its way."""
        progress, sends = tree.progress, []
        if not progress.replied:
            sends.append(self._node.submit(_answer(tree)))
        archives = not lifecycle.unfinished_business(tree)
        done = Concluded(progress.generation, archives)
        if archives and len(entry.log) == progress.events:
            payload, parts = archive.write(tree, entry.definition, entry.log, inline=True)
            if not parts:
                entry.sending.add(CONCLUSION)
                sends.append(self._node.submit(_archive_note(tree, payload)))
                return sends[-1].add_done_callback(partial(self._concluded, entry, sends, done))
        return self._start(entry, tree.origin, CONCLUSION, self._conclude_slowly(entry, tree, sends, done))

    def _concluded(
        self, entry: Entry, sends: list[asyncio.Future[Receipt]], done: Concluded, _: object
    ) -> None:
        entry.sending.discard(CONCLUSION)
        if all(sent.done() and not sent.exception() for sent in sends):
            self._desk.submit(entry.id, Job(done))
        elif entry.tree:
            self._start(
                entry,
                entry.tree.origin,
                CONCLUSION,
                self._conclude_slowly(entry, entry.tree, sends[:-1], done),
            )

    async def _conclude_slowly(
        self, entry: Entry, tree: Tree, sends: list[asyncio.Future[Receipt]], done: Concluded
    ) -> Concluded | None:
        for sent in sends:
            await _unless_refused(sent, partial(self._log(tree.origin).error, "reply_refused"))
        if done.archived:
            events = await self._desk.store.events(entry.id, 0, tree.progress.events)
            if tree.progress.generation != done.generation or len(events) != tree.progress.events:
                return None
            payload, parts = archive.write(tree, entry.definition, events, inline=False)
            head, origin = _archive_note(tree, payload), tree.origin
            for seed, part in parts.items():
                await self._node.submit(bulk.note(origin, seed, archive.PART_SKILL, (origin.start,), part))
            head.header.timestamp = now()
            await self._node.submit(head)
        return done


async def _unless_refused(sent: Awaitable[Receipt], complain: Callable[..., None]) -> None:
    try:
        await sent
    except UnavailableError:
        raise
    except HyperFramesError as error:
        complain(code=error.code)


def _granted(tree: Tree, payload: bytes) -> tuple[str, ...]:
    """Naming an artifact in a payload grants nothing, unless a frame has brought it to the run."""
    return tuple([found for found in ids.artifact_ids(payload) if found in tree.marks]) if tree.marks else ()


def _answer(tree: Tree) -> Draft:
    """The reply to `start`. It descends from the last frames of the run, so that its lineage is the run's."""
    origin, root = tree.origin, tree.runs[ROOT]
    output = tree.values[ROOT].get("#output")
    also = [cite for cite in (output.cites if output else ()) if cite.link != origin.start.link]
    payload = wire.to_json(views.summary(tree, root, output=True))
    draft = compose.reply(
        names.ENGINE, bulk.start_of(origin), payload=payload, now=now(), also=also[1 - wire.MAX_PARENTS :]
    )
    draft.header.artifacts = _granted(tree, root.output)[: wire.MAX_ARTIFACTS]
    draft.header.references = tree.tokens[ROOT].references
    return draft


def _archive_note(tree: Tree, payload: bytes) -> Draft:
    origin, root, generation = tree.origin, tree.runs[ROOT], tree.progress.generation
    draft = bulk.note(origin, f"archive {origin.id} {generation}", archive.SKILL, (origin.start,), payload)
    draft.header.metadata = {
        "run_id": origin.id,
        "generation": generation,
        "workflow": root.workflow,
        "status": root.outcome,
    }
    return draft
