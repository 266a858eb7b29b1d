"""Documents that may not fit in one answer. Each is written to a nameless file, and read in pieces by ticket."""

import asyncio
import io
import time
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO

from hyperframes.auditor import source_lines
from hyperframes.auditor.access import Access, Viewer
from hyperframes.auditor.checkpointer import Checkpointer
from hyperframes.auditor.follower import Follower
from hyperframes.auditor.lineage import Lineage
from hyperframes.auditor.packs import Packs
from hyperframes.protocol import calls, wire
from hyperframes.protocol.audits import Export, ExportEvidence, ExportLines, ExportTrace, Piece, ReadPiece
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import UnavailableError
from hyperframes.sdk.artifacts import ArtifactStore
from hyperframes.sdk.node import Answer

_MOST_AT_ONCE = 32
_IN_MEMORY_BYTES = 4 * 1024 * 1024
_WAIT_SECONDS = 1.0
_ABANDONED_SECONDS = 60.0
_REPEAT_SECONDS = 3.0


@dataclass
class _Document:
    reader: tuple[str, wire.User | None]
    file: IO[bytes]
    making: asyncio.Task[None]
    expires: float
    read: bool = False


class Exports:
    def __init__(
        self, follower: Follower, checkpointer: Checkpointer, lineage: Lineage, access: Access
    ) -> None:
        self._follower, self._node, self._access = follower, follower.node, access
        self._checkpointer, self._lineage = checkpointer, lineage
        self._packs = Packs(follower, checkpointer, lineage)
        self._documents: dict[str, _Document] = {}

    async def export(self, call: Call) -> Answer:
        what: Export = call.args(Export)  # type: ignore[arg-type]  # msgspec takes a union too.
        if isinstance(what, ExportTrace):
            viewer = self._access.viewer(call)
        else:
            action = "see source lines" if isinstance(what, ExportLines) else "export evidence"
            viewer = self._access.auditor(call, action)
        # A call keeps its nonce when it is repeated, so a repeat finds the same document.
        if call.nonce not in self._documents:
            if sum(not document.read for document in self._documents.values()) >= _MOST_AT_ONCE:
                raise UnavailableError("the auditor is busy with other exports; try again", code="overloaded")
            file = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(self._node.settings.data))  # noqa: SIM115 - see `tidy`
            making = asyncio.create_task(self._make(what, viewer, file))
            self._documents[call.nonce] = _Document((call.sender, call.user), file, making, float("inf"))
        return await self._piece(call, ReadPiece(call.nonce, 0))

    async def read(self, call: Call) -> Answer:
        return await self._piece(call, call.args(ReadPiece))

    async def tidy(self) -> None:
        while True:
            await asyncio.sleep(1)
            for ticket, document in list(self._documents.items()):
                if document.expires < time.monotonic():
                    del self._documents[ticket]
                    if not document.making.cancel():
                        document.making.exception()
                    document.file.close()

    async def _piece(self, call: Call, wanted: ReadPiece) -> Answer:
        document = self._documents.get(wanted.ticket)
        if document is None or document.reader != (call.sender, call.user):
            raise UnavailableError("this auditor has no such document", code="unknown_ticket")
        document.expires = time.monotonic() + _ABANDONED_SECONDS
        await asyncio.wait([document.making], timeout=_WAIT_SECONDS)
        if not document.making.done():
            return Answer(Piece(wanted.ticket, None), b"")
        size = document.file.seek(0, io.SEEK_END)
        if document.making.exception() or wanted.offset + calls.MAX_BODY_BYTES >= size:
            document.read, document.expires = True, time.monotonic() + _REPEAT_SECONDS
        document.making.result()
        document.file.seek(min(wanted.offset, size))
        return Answer(Piece(wanted.ticket, size), document.file.read(calls.MAX_BODY_BYTES))

    async def _make(self, what: Export, viewer: Viewer, file: IO[bytes]) -> None:
        if isinstance(what, ExportEvidence):
            await self._packs.write(what, viewer, file)
        elif isinstance(what, ExportTrace):
            story = await self._lineage.story(what.id, viewer, whole=False)
            file.write(await asyncio.to_thread(lambda: wire.to_json(story.trace(viewer))))
        elif isinstance(what, ExportLines):
            await self._lines(what, viewer, file)
        else:
            await self._follower.catch_up()
            await self._checkpointer.cover(range(self._node.partitions))
            query = "SELECT signed FROM checkpoints ORDER BY part, last_sequence"
            for (signed,) in self._follower.index.db.execute(query):
                file.write(signed + b"\n")

    async def _lines(self, query: ExportLines, viewer: Viewer, file: IO[bytes]) -> None:
        trace = (await self._lineage.story(query.id, viewer, whole=False)).trace(viewer)
        record, sources = source_lines.record_of(trace), [file for file in trace.files if not file.made_by]
        with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(self._node.settings.data)) as rows:
            async for chunk in ArtifactStore(self._node).stream(record.artifact_id, expected=record.sha256):
                rows.write(chunk)
            rows.seek(0)
            text = io.TextIOWrapper(rows, encoding="utf-8-sig", newline="")
            file.write(wire.to_json(await asyncio.to_thread(source_lines.select, text, query, sources)))
