"""Gathering the frames that tell the story of a run or of one frame."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter

from hyperframes.auditor.access import Viewer
from hyperframes.auditor.follower import Follower
from hyperframes.auditor.index import Row
from hyperframes.auditor.lookups import without_payload
from hyperframes.auditor.search import search
from hyperframes.protocol import evidence, ids, names, runs, traces
from hyperframes.protocol.errors import NotFoundError, RejectedError
from hyperframes.protocol.frames import VerifiedFrame, verify
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.wire import Link

_BOOKKEEPING = ("archive", "archive_part", "cache_entry")


@dataclass(frozen=True)
class Recorded:
    row: Row
    frame: VerifiedFrame

    @property
    def links(self) -> tuple[Link, ...]:
        return self.frame.header.parents + self.frame.header.references


@dataclass(frozen=True)
class Story:
    subject: str
    context_id: str
    frames: list[Recorded]
    """Each after those that it cites. A frame is there twice if two of its records matter."""

    def trace(self, viewer: Viewer, *, payloads: bool = True) -> traces.Trace:
        shown = []
        for each in self.frames:
            frame = each.frame
            if frame.header.kind == "note" and frame.header.skill in _BOOKKEEPING:
                continue
            if not (payloads and viewer.sees_payloads(each.row.user)):
                frame = VerifiedFrame(frame.header, frame.seal, frame.sealed, without_payload(frame.record))
            shown.append(frame)
        erased = {each.row.frame_id for each in self.frames if each.frame.record.payload is None}
        return traces.trace(self.subject, self.context_id, shown, erased)


class Lineage:
    def __init__(self, follower: Follower) -> None:
        self._follower, self._index = follower, follower.index

    async def context_of(self, subject: str, viewer: Viewer) -> tuple[str, str | None]:
        """The context that an id belongs to and, as for a decision, the other one that it is about."""
        await self._follower.catch_up()
        if ids.is_frame_id(subject):
            rows = self._index.with_id(subject)[:1]
        else:
            try:
                context_id = runs.context_of(subject)
            except NotFoundError:
                message = f"{subject[:120]!r} is not the id of a frame (HF-...) or of a run (ctx-...); copy it whole"
                raise RejectedError(message, code="bad_id") from None
            rows = self._root(context_id)
        if not rows or not viewer.sees(rows[0].user):
            raise NotFoundError(f"{subject} is not in this ledger, or is not yours to see; check the id")
        [found] = await self._load(rows)
        if found.frame.header.parents:
            [found] = await self._load(self._root(found.frame.header.context_id) or rows)
        header = found.frame.header
        target = self._root(header.about) if header.about else []
        return header.context_id, header.about if target and viewer.sees(target[0].user) else None

    async def story(self, subject: str, viewer: Viewer, *, whole: bool) -> Story:
        """A context and all that it cites. Or, for a frame and not `whole`, what led to it and what came of it."""
        own, about = await self.context_of(subject, viewer)
        context_id = about or own
        notes = [
            row for row in self._index.linked_to(context_id) if self._index.shapes[row.shape].kind == "note"
        ]
        loaded = await self._load(sorted({*self._index.family(context_id), *notes}))
        by_hash: dict[str, Recorded] = {}
        first: dict[tuple[str, int], Recorded] = {}
        for each in loaded:
            by_hash.setdefault(each.frame.seal.frame_hash, each)
            first.setdefault((each.row.frame_id, each.row.context), each)
        wanted = list(first.values())
        if ids.is_frame_id(subject) and not whole:
            wanted = _descendants(wanted, subject)
        chosen = await self._with_ancestors(wanted, by_hash)
        told = {each.row.frame_id for each in chosen.values()}
        again = [
            each
            for each in by_hash.values()
            if each.row.frame_id in told and traces.is_unannounced(each.frame)
        ]
        chosen |= await self._with_ancestors(
            [e for e in again if e.frame.seal.frame_hash not in chosen], by_hash
        )
        return Story(subject, context_id, _in_order(chosen))

    async def rule_sets(self, story: Story) -> list[Recorded]:
        """The router's notes of every rule set that the story's seals name."""
        found: dict[tuple[str, int], Recorded] = {}
        for digest in sorted({each.frame.seal.rule_set for each in story.frames}):
            cursor, missing = None, True
            while missing:
                query = SearchQuery(
                    kind="note",
                    sender=names.ROUTER,
                    skill="rule_set",
                    metadata={"rule_set": digest},
                    limit=1,
                    cursor=cursor,
                )
                rows, cursor = search(self._index, query, user=None)
                for note in await self._load(rows):
                    found.setdefault((digest, note.frame.metadata["part"]), note)
                    missing = any((digest, part) not in found for part in range(note.frame.metadata["parts"]))
                missing = missing and cursor is not None
        return list(found.values())

    def _root(self, context_id: str) -> list[Row]:
        return search(self._index, SearchQuery(context_id=context_id, root=True, limit=1), user=None)[0]

    async def _with_ancestors(
        self, wanted: list[Recorded], by_hash: dict[str, Recorded]
    ) -> dict[str, Recorded]:
        chosen: dict[str, Recorded] = {}
        while wanted:
            chosen |= {each.frame.seal.frame_hash: each for each in wanted}
            links = {link for each in wanted for link in each.frame.header.parents}
            # The router does not check references, so an agent's could name anything: only the engine's lead out.
            links |= {
                link
                for each in wanted
                for link in each.frame.header.references
                if each.frame.header.sender == names.ENGINE or link.hash in by_hash
            }
            elsewhere = {link.frame_id for link in links if link.hash not in by_hash}
            for each in await self._load(
                [row for frame_id in elsewhere for row in self._index.with_id(frame_id)]
            ):
                by_hash.setdefault(each.frame.seal.frame_hash, each)
            wanted = [
                by_hash[link.hash] for link in links if link.hash in by_hash and link.hash not in chosen
            ]
        return chosen

    async def _load(self, rows: list[Row]) -> list[Recorded]:
        if len(rows) > evidence.MAX_FRAMES or sum(row.size for row in rows) > evidence.MAX_PAYLOAD_BYTES:
            limits = f"{evidence.MAX_FRAMES:,} frames and {evidence.MAX_PAYLOAD_BYTES:,} bytes of payload"
            raise RejectedError(
                f"this run is over the limit of {limits}; page it with /v1/ledger", code="oversized_run"
            )
        loaded = []
        for start in range(0, len(rows), 1024):
            some = rows[start : start + 1024]
            records = await self._follower.records([row.position for row in some])
            for row in some:
                try:
                    loaded.append(Recorded(row, verify(records[row.position], self._follower.node.keyring)))
                except RejectedError as error:
                    message = f"{row.frame_id} does not verify: {error.message}; run `hyperframes audit`"
                    raise RejectedError(message, code="ledger_damaged") from error
        return loaded


def _descendants(frames: list[Recorded], frame_id: str) -> list[Recorded]:
    """The frame, what follows from it, and the decisions on the tasks among those."""
    following: dict[str, list[Recorded]] = defaultdict(list)
    for each in frames:
        for link in each.links:
            following[link.frame_id].append(each)
        header = each.frame.header
        if header.about and header.kind == "note":
            following[frame_id].append(each)
        elif header.skill == "decide" and header.about and isinstance(said := each.frame.payload(), dict):
            following[str(said.get("confirm_id"))].append(each)
    found = [each for each in frames if each.row.frame_id == frame_id]
    for each in found:
        found += following.pop(each.row.frame_id, ())
        found += following.pop(str(each.frame.header.metadata.get("confirm_id", "")), ())
    return found


def _in_order(frames: dict[str, Recorded]) -> list[Recorded]:
    """By time, except that nothing comes before what it cites: routers' clocks may differ."""
    cites: dict[str, Iterable[str]] = {
        frame_hash: [link.hash for link in each.links if link.hash in frames]
        for frame_hash, each in frames.items()
    }
    rank: dict[str, tuple[int, int]] = {}
    for frame_hash in TopologicalSorter(cites).static_order():
        after = ((rank[cited][0], rank[cited][1] + 1) for cited in cites[frame_hash])
        rank[frame_hash] = max([(frames[frame_hash].row.time, 0), *after])
    return [
        frames[frame_hash] for frame_hash in sorted(frames, key=lambda h: (rank[h], frames[h].row.position))
    ]
