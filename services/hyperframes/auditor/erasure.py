"""Forgetting a context: its run data, caches, memory, artifacts and payloads.

A signed note comes first, and from then on the erasure is owed: any replica finishes one that has no closing
note, after a crash or when a late frame brings a new payload. The ledger goes last, because its headers are
what says which artifacts to erase.
"""

import asyncio
from collections.abc import Iterable
from secrets import token_hex

from hyperframes.auditor.access import Access
from hyperframes.auditor.checkpointer import Checkpointer
from hyperframes.auditor.follower import Follower
from hyperframes.auditor.index import Row
from hyperframes.auditor.lineage import Lineage
from hyperframes.auditor.rewriting import Rewriter
from hyperframes.protocol import compose, ids, names, wire
from hyperframes.protocol.audits import ERASURE_BEGUN, ERASURE_DONE, Erase, Forget, Forgotten
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ConflictError, HyperFramesError, RejectedError, UnavailableError
from hyperframes.protocol.wire import Header, Scalar
from hyperframes.sdk.bus import now

CONTEXTS_AT_ONCE = 200

_RESUME_SECONDS = 2.0
_MEMORY_SILENCE_SECONDS = 15.0


class Eraser:
    def __init__(
        self, follower: Follower, checkpointer: Checkpointer, lineage: Lineage, access: Access
    ) -> None:
        self._follower, self._index, self._node = follower, follower.index, follower.node
        self._rewriter = Rewriter(follower, checkpointer)
        self._lineage, self._access = lineage, access
        self._lock = asyncio.Lock()

    async def forget(self, call: Call) -> Forgotten:
        viewer = self._access.admin(call, "erase a context")
        context_id, about = await self._lineage.context_of(call.args(Forget).id, viewer)
        if about:
            raise RejectedError(f"this is part of {about}; forget that as a whole", code="not_erasable")
        if all(self._index.shapes[row.shape].kind == "note" for row in self._index.family(context_id)):
            raise RejectedError(
                "this is one of the platform's own records, which are kept", code="not_erasable"
            )
        done = await self.erase([context_id], {"reason": "request", "by": viewer.user.id})
        if not done:
            message = f"{context_id} has a run in progress; wait for it, or end it with `hyperframes cancel`"
            raise ConflictError(message, code="run_in_progress")
        return done[0]

    async def erase(self, contexts: list[str], facts: dict[str, Scalar]) -> list[Forgotten]:
        """Those with a run in progress are left alone."""
        async with self._lock:
            await self._rewriter.wait_for_engine(row for each in contexts for row in self._index.family(each))
            ended = await self._ask_engine(contexts, check=True)
            await self._begin(ended, facts)
            return await self._finish(ended)

    async def resume(self) -> None:
        while True:
            await asyncio.sleep(_RESUME_SECONDS)
            async with self._lock:
                query = f"SELECT context_id FROM erasures WHERE NOT done LIMIT {CONTEXTS_AT_ONCE}"
                try:
                    await self._finish([context_id for (context_id,) in self._index.db.execute(query)])
                except HyperFramesError as error:
                    self._node.log.warning("erasure_postponed", code=error.code)

    async def erase_stored(self, what: Erase) -> None:
        await self._node.call(names.MEMORY, "erase", what, silence=_MEMORY_SILENCE_SECONDS, patience=40)

    async def headers(self, rows: Iterable[Row]) -> list[Header]:
        """Of those frames that are still there: a damaged ledger must not keep the rest from being erased."""
        headers, positions = [], [row.position for row in rows]
        for start in range(0, len(positions), 256):
            records = await self._follower.records(positions[start : start + 256], strict=False)
            headers += [wire.parse(wire.HEADER, record.header, "header") for record in records.values()]
        return headers

    async def _finish(self, contexts: list[str]) -> list[Forgotten]:
        rows = {each: self._index.family(each) for each in contexts}
        await self._rewriter.wait_for_engine(row for family in rows.values() for row in family)
        if not (ended := await self._ask_engine(contexts, check=False)):
            return []
        await self._follower.catch_up()
        rows = {each: self._index.family(each) for each in ended}
        headers = {each: await self.headers(rows[each]) for each in ended}
        makers: dict[str, set[str]] = {each: set() for each in ended}
        for header in (header for family in headers.values() for header in family):
            makers.setdefault(header.context_id, set()).update((header.sender, header.receiver))
        # A decision or signal is a context of its own, and goes with the one that it is about.
        attached = [each for each in makers if each not in rows]
        await self._begin(attached, {"reason": "attached"})
        uploads = {each: self._uploads(headers[each]) for each in ended}
        every = {upload for some in uploads.values() for upload in some}
        shared = {upload for upload in every if self._is_in_use(upload)}
        await self.erase_stored(
            Erase({each: sorted(who) for each, who in makers.items()}, sorted(every - shared))
        )
        left = await self._rewriter.strip([row for family in rows.values() for row in family])
        pending = [each for each in ended if any(row.position in left for row in rows[each])]
        owed = {*pending, *(header.context_id for each in pending for header in headers[each])}
        closing = [each for each in (*ended, *attached) if each not in owed]
        records = await asyncio.gather(*(self._note(ERASURE_DONE, each, {}) for each in closing))
        await self._follower.catch_up()
        if pending:
            message = "part of the ledger is still in use or changing; the erasure will go on by itself"
            raise UnavailableError(message, code="erasure_pending")
        return [
            Forgotten(
                each,
                len({header.frame_id for header in headers[each]}),
                len(_own_artifacts(headers[each]) | (uploads[each] - shared)),
                sorted(uploads[each] & shared),
                record,
            )
            for each, record in zip(ended, records, strict=False)
        ]

    async def _begin(self, contexts: list[str], facts: dict[str, Scalar]) -> None:
        if fresh := [each for each in contexts if not self._index.is_erased(each)]:
            await asyncio.gather(*(self._note(ERASURE_BEGUN, each, facts) for each in fresh))
            await self._follower.catch_up()

    async def _ask_engine(self, contexts: list[str], *, check: bool) -> list[str]:
        """The contexts with no run in progress. Unless it is only a `check`, the engine drops all it has of them."""
        if not contexts:
            return []
        answer = await self._node.call(names.ENGINE, "forget", {"context_ids": contexts, "check": check})
        live = answer.args(set[str])
        return [each for each in contexts if each not in live]

    async def _note(self, skill: str, context_id: str, facts: dict[str, Scalar]) -> str:
        name = self._node.name
        note = compose.root(
            name, seed=token_hex(16), receiver=name, skill=skill, payload=b"{}", now=now(), kind="note"
        )
        note.header.about, note.header.metadata = context_id, facts
        await self._node.send(note)
        return note.header.frame_id

    def _uploads(self, headers: list[Header]) -> set[str]:
        prefixes = tuple(ids.artifact_prefix(maker, "") for maker in self._node.keyring.owners)
        return {
            artifact for header in headers for artifact in header.artifacts if artifact.startswith(prefixes)
        }

    def _is_in_use(self, upload: str) -> bool:
        return any(not self._index.is_erased_key(row.context) for row in self._index.linked_to(upload))


def _own_artifacts(headers: list[Header]) -> set[str]:
    return {
        artifact
        for header in headers
        for artifact in header.artifacts
        if artifact.startswith(ids.artifact_prefix(header.sender, header.context_id))
    }
