"""Ended runs, as notes in the ledger. Erasure and backups of the ledger therefore cover them."""

import zlib
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from hyperframes.engine.core import views
from hyperframes.engine.core.plans import Definition
from hyperframes.engine.core.state import ROOT, Tree
from hyperframes.protocol import ids, names, runs, wire
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.runs import RunView
from hyperframes.sdk.ledger import Ledger

SKILL = "archive"
PART_SKILL = "archive_part"

_INLINE_BYTES = 400 * 1024
_PART_BYTES = 360 * 1024


class Detail(Struct, omit_defaults=True):
    output: Raw
    events: list[Raw]
    children: list[RunView] = []
    marks: list[str] = []
    rows: dict[str, bytes] = {}
    """The whole state of a run that did not complete, for a retry."""
    definition: bytes = b""


class Archive(Struct, omit_defaults=True):
    version: Literal[1]
    generation: int
    run: RunView
    detail: Raw = Raw()
    parts: list[str] = []
    """The notes that hold the detail, compressed, if it is too large for this one."""


class Ended(Struct):
    generation: int
    run: RunView
    detail: Detail

    def view(self, run_id: str, *, output: bool) -> RunView:
        root = msgspec.structs.replace(self.run, output=self.detail.output)
        for view in (root, *self.detail.children):
            if view.run_id == run_id:
                return view if output else msgspec.structs.replace(view, output=None)
        raise views.no_such_run(run_id)


_ARCHIVE = msgspec.json.Decoder(Archive)
_DETAIL = msgspec.json.Decoder(Detail)


def write(
    tree: Tree, definition: Definition, events: list[bytes], *, inline: bool
) -> tuple[bytes, dict[str, bytes]]:
    """The payload of the archive's note, and by their seeds those of the parts that must be on record first."""
    root = tree.runs[ROOT]
    detail = Detail(
        Raw(root.output),
        list(map(Raw, events)),
        [views.summary(tree, run, output=True) for run in tree.runs.values() if run is not root],
        sorted(tree.marks),
    )
    if root.outcome != "COMPLETED":
        detail.rows = {name: wire.pack(row) for name, row in tree.all_rows().items()}
        detail.definition = definition.source
    archive, parts = Archive(1, tree.progress.generation, views.summary(tree, root)), {}
    content = wire.to_json(detail)
    if inline and len(content) <= _INLINE_BYTES:
        archive.detail = Raw(content)
    else:
        packed = zlib.compress(content, 1)
        for start in range(0, len(packed), _PART_BYTES):
            part = wire.to_json(packed[start : start + _PART_BYTES])
            seed = f"{PART_SKILL} {tree.origin.id} {start} {ids.digest(part.decode())}"
            archive.parts.append(ids.frame_id(names.ENGINE, tree.origin.anchor, seed))
            parts[seed] = part
    return wire.to_json(archive), parts


def head(note: VerifiedFrame) -> Archive:
    return _ARCHIVE.decode(note.body)


async def latest(ledger: Ledger, tree_id: str) -> VerifiedFrame | None:
    """A run that was retried has an archive for each time that it ended."""
    query = SearchQuery(
        kind="note", sender=names.ENGINE, skill=SKILL, context_id=tree_id[:36], metadata={"run_id": tree_id}
    )
    notes = [note async for note in ledger.each(query)]
    return max(notes, key=lambda note: int(note.header.metadata["generation"] or 0), default=None)


async def read(ledger: Ledger, note: VerifiedFrame) -> Ended | None:
    """None if the run has been forgotten."""
    if note.record.payload is None:
        return None
    archive = head(note)
    content = bytes(archive.detail)
    if archive.parts:
        found = await ledger.frames(archive.parts)
        if any(part not in found or found[part].record.payload is None for part in archive.parts):
            return None
        content = zlib.decompress(
            b"".join(msgspec.json.decode(found[p].body, type=bytes) for p in archive.parts)
        )
    return Ended(archive.generation, archive.run, _DETAIL.decode(content))


async def queued_start(ledger: Ledger, tree_id: str) -> VerifiedFrame | None:
    """The frame that starts this run, if it is on record."""
    query = SearchQuery(
        kind="request", receiver=names.ENGINE, skill="start", context_id=tree_id[:36], erased=False
    )
    async for frame in ledger.each(query):
        if tree_of(frame) == tree_id:
            return frame
    return None


def tree_of(start: VerifiedFrame) -> str:
    header = start.header
    return runs.run_id(header.context_id, header.frame_id if header.parents else None)
