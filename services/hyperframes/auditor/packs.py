"""Making an evidence pack from a story."""

import asyncio
import warnings
from collections.abc import Iterator
from typing import IO

from hyperframes.auditor.access import Viewer
from hyperframes.auditor.checkpointer import Checkpointer
from hyperframes.auditor.follower import Follower
from hyperframes.auditor.index import place
from hyperframes.auditor.lineage import Lineage, Recorded
from hyperframes.auditor.lookups import without_payload
from hyperframes.protocol import evidence, merkle, traces
from hyperframes.protocol.audits import ExportEvidence
from hyperframes.protocol.checkpoints import SignedCheckpoint
from hyperframes.protocol.errors import NotFoundError, RejectedError
from hyperframes.protocol.evidence import Entry, Manifest, PackWriter
from hyperframes.protocol.traces import File, Trace
from hyperframes.sdk.artifacts import ArtifactStore
from hyperframes.sdk.bus import now

_Proof = tuple[str, int, bytes]


class Packs:
    def __init__(self, follower: Follower, checkpointer: Checkpointer, lineage: Lineage) -> None:
        self._index, self._node = follower.index, follower.node
        self._checkpointer, self._lineage = checkpointer, lineage

    async def write(self, query: ExportEvidence, viewer: Viewer, target: IO[bytes]) -> None:
        story = await self._lineage.story(query.id, viewer, whole=True)
        rule_sets = await self._lineage.rule_sets(story)
        frames = story.frames + [
            note for note in rule_sets if note.frame.header.context_id != story.context_id
        ]
        checkpoints, proofs = await self._prove(frames)
        key = self._node.key
        # Files are named by payloads, so their hashes are taken before those are left out.
        files = traces.files_of(each.frame for each in story.frames)
        manifest = Manifest(
            version=1,
            subject=story.subject,
            context_id=story.context_id,
            exported_by=viewer.user.id,
            exported_at=now(),
            key_id=key.key_id,
            payloads=query.payloads,
            files=files,
            frames=[each.frame.link for each in frames],
        )
        writer = PackWriter(target)

        def write_members() -> None:
            writer.add_lines(evidence.FRAMES, _entries(frames, proofs, payloads=query.payloads))
            writer.add_lines(evidence.CHECKPOINTS, checkpoints)
            self._describe(writer, manifest, story.trace(viewer, payloads=query.payloads), rule_sets)

        with writer.zip:
            await asyncio.to_thread(write_members)
            for file in files if query.sources else ():
                if file.made_by is None:
                    await self._add_source(writer, file)
            writer.finish(manifest, key)

    def _describe(self, writer: PackWriter, manifest: Manifest, trace: Trace, notes: list[Recorded]) -> None:
        """The members that are for people to read."""
        # pyHanko's import warns of algorithms that are not used here, which would break the log's JSON lines.
        with warnings.catch_warnings(action="ignore"):
            from hyperframes.auditor import pack_pdf

        writer.add("trace.json", [evidence.readable(trace)])
        writer.add("decisions.json", [evidence.readable(trace.decisions)])
        writer.add("keys.json", [self._node.keyring.dump()])
        rule_sets = traces.rule_sets_of(note.frame for note in notes)
        for digest, files in rule_sets.items():
            for name, text in files.items():
                writer.add(evidence.member_name("rule-sets", digest, name), [text.encode()])
        pdf = pack_pdf.render(manifest, trace, set(rule_sets), writer.hashes[evidence.FRAMES])
        writer.add("evidence.pdf", [pack_pdf.sign(pdf, self._node.settings)])

    async def _add_source(self, writer: PackWriter, file: File) -> None:
        name = evidence.member_name("sources", file.artifact_id, file.name.replace("/", "_"))
        try:
            with writer.member(name) as write:
                async for chunk in ArtifactStore(self._node).stream(file.artifact_id, expected=file.sha256):
                    await asyncio.to_thread(write, chunk)
        except NotFoundError as error:
            raise NotFoundError(f"the source {file.name} was erased; export without the sources") from error

    async def _prove(self, frames: list[Recorded]) -> tuple[list[SignedCheckpoint], dict[int, _Proof]]:
        wanted = {each.row.position for each in frames}
        await self._checkpointer.cover({place(at)[0] for at in wanted})
        checkpoints: list[SignedCheckpoint] = []
        proofs: dict[int, _Proof] = {}
        for at in sorted(wanted):
            if at in proofs:
                continue
            partition, sequence, _ = place(at)
            signed = self._index.checkpoint(partition, covering=sequence)
            body = signed.unchecked() if signed else None
            leaves = self._index.leaves(partition, body.first_sequence, body.last_sequence) if body else []
            root, paths = merkle.tree([leaf for _, leaf in leaves])
            if signed is None or body is None or root.hex() != body.root or sequence < body.first_sequence:
                message = f"partition {partition} does not match its checkpoint near message {sequence}"
                raise RejectedError(f"{message}; run `hyperframes audit`", code="ledger_damaged")
            checkpoints.append(signed)
            proofs |= {
                each: (signed.hash, n, paths[n]) for n, (each, _) in enumerate(leaves) if each in wanted
            }
            await asyncio.sleep(0)
        return checkpoints, proofs


def _entries(frames: list[Recorded], proofs: dict[int, _Proof], *, payloads: bool) -> Iterator[Entry]:
    for each in frames:
        record = each.frame.record
        kept = record if payloads or traces.is_rule_set(each.frame) else without_payload(record)
        yield Entry.of(each.row.frame_id, kept, *proofs[each.row.position])
