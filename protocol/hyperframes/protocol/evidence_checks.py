"""Checking an evidence pack against a trust root, with no server, network or clock.

Nothing in the pack is believed because it is there: its own copy of the keys is never used. The checks go on
after a failure, so that a pack whose manifest no longer fits still shows which frame was touched.
"""

import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from io import BufferedReader
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import msgspec
from msgspec import Struct

from hyperframes.protocol import checkpoints, evidence, merkle, names, storage, traces, wire
from hyperframes.protocol.audits import Finding
from hyperframes.protocol.checkpoints import Checkpoint
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.evidence import CHECKPOINTS, FRAMES, MANIFEST, SIGNATURE, Entry, Manifest
from hyperframes.protocol.frames import VerifiedFrame, verify_fully
from hyperframes.protocol.keys import Domain, Keyring
from hyperframes.protocol.traces import File

MAX_FINDINGS = 100

_MAX_MANIFEST_BYTES = 128 * 1024**2
_MAX_LINE_BYTES = 2 * 1024**2
_MAX_MEMBER_BYTES = 2 * storage.MAX_ARTIFACT_BYTES
_MAX_PACK_BYTES = 8 * _MAX_MEMBER_BYTES
# What zipfile raises for damaged, encrypted or unusually compressed input.
_DAMAGE = (BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, OverflowError)
_ENTRY = msgspec.json.Decoder(Entry)
_MANIFEST = msgspec.json.Decoder(Manifest)


class Verdict(Struct):
    ok: bool = False
    subject: str | None = None
    frames: int = 0
    payloads: int = 0
    """How many of the frames came with their payload."""
    checkpoints: int = 0
    report: File | None = None
    """The file that the given report turned out to be."""
    findings: list[Finding] = []


class _EnoughError(Exception):
    pass


def verify_pack(pack: IO[bytes], trust: Keyring, *, report: bytes | None = None) -> Verdict:
    check = _Check(trust)
    try:
        with check.at("the pack"), ZipFile(pack) as archive:
            check.run(archive, report)
    except _EnoughError:
        pass
    check.verdict.ok = not check.verdict.findings
    return check.verdict


class _Check:
    def __init__(self, trust: Keyring) -> None:
        self.verdict, self._trust = Verdict(), trust
        self._checkpoints: dict[str, Checkpoint | None] = {}
        self._frames: dict[str, tuple[str, VerifiedFrame]] = {}
        """By hash, each genuine frame and its place."""
        self._lines: list[tuple[str, str]] = []
        """The id that each line claims, and its header's hash."""

    def fail(self, code: str, place: str, message: str) -> None:
        self.verdict.findings.append(Finding(code, place, message))
        if len(self.verdict.findings) >= MAX_FINDINGS:
            raise _EnoughError

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        try:
            yield
        except RejectedError as error:
            self._refused(place, error)
        except KeyError:
            self.fail("member_missing", place, "the pack has no such member")
        except _DAMAGE as error:
            self.fail("damaged", place, f"it cannot be read as part of a zip file ({error})")

    def _refused(self, place: str, error: RejectedError) -> None:
        unknown = error.code in ("unknown_key", "unknown_sender")
        message = "it is signed with a key that is not in the trust file" if unknown else error.message
        self.fail("unknown_key" if unknown else error.code, place, message)

    def run(self, archive: ZipFile, report: bytes | None) -> None:
        sizes = [member.file_size for member in archive.infolist()]
        if sum(sizes) > _MAX_PACK_BYTES or max(sizes, default=0) > _MAX_MEMBER_BYTES:
            raise RejectedError("it unpacks to more than any evidence pack does", code="oversized_pack")
        # zipfile unpacks the other methods in one go, whatever size the member claims.
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in archive.infolist()):
            raise RejectedError(
                "it is compressed otherwise than with deflate; get the original", code="damaged"
            )
        if (manifest := self._manifest(archive)) is None:
            return
        self.verdict.subject = manifest.subject
        with self.at(CHECKPOINTS):
            for number, line in _lines(archive, CHECKPOINTS):
                with self.at(f"{CHECKPOINTS} line {number}"):
                    self._checkpoint(line)
        with self.at(FRAMES):
            for number, line in _lines(archive, FRAMES):
                self._frame(f"{FRAMES} line {number}", line)
        self._order(manifest)
        self._lineage()
        self._members(archive, manifest)
        if report is not None:
            self._report(report, manifest)

    def _manifest(self, archive: ZipFile) -> Manifest | None:
        manifest = None
        with self.at(MANIFEST):
            text = _whole(archive, MANIFEST, _MAX_MANIFEST_BYTES)
            version = wire.parse(msgspec.json.Decoder(_Versioned), text, "manifest").version
            if version != 1:
                raise RejectedError(
                    f"it is of version {version}; upgrade HyperFrames", code="unknown_version"
                )
            manifest = wire.parse(_MANIFEST, text, "manifest")
        if manifest:
            with self.at(f"{MANIFEST} and {SIGNATURE}"):
                signer = self._trust.keys.get(manifest.key_id)
                if signer is None or signer.owner != names.AUDITOR:
                    who = f"{signer.owner}'s key" if signer else "a key that is not in the trust file"
                    message = f"the pack is signed with {who} ({manifest.key_id}), not by the trusted auditor"
                    raise RejectedError(message, code="foreign_signer")
                leaf, proof = merkle.leaf_hash(text), _whole(archive, SIGNATURE, 1024)
                self._trust.check(
                    Domain.EVIDENCE,
                    leaf,
                    proof,
                    owner=signer.owner,
                    key_id=signer.key_id,
                    at=manifest.exported_at,
                )
        return manifest

    def _checkpoint(self, line: bytes) -> None:
        signed = wire.parse(checkpoints.SIGNED, line, "checkpoint")
        # Known but not good, unless the next line passes: its frames then add no findings of their own.
        self._checkpoints[signed.hash] = None
        self._checkpoints[signed.hash] = signed.verify(self._trust)
        self.verdict.checkpoints += 1

    def _frame(self, place: str, line: bytes) -> None:
        try:
            entry = wire.parse(_ENTRY, line, "line")
            place = f"{place} ({entry.frame_id})"
            self._lines.append((entry.frame_id, merkle.leaf_hash(entry.header).hex()))
            frame = verify_fully(entry.record, self._trust)
        except RejectedError as error:
            return self._refused(place, error)
        self.verdict.frames += 1
        self.verdict.payloads += entry.payload is not None
        if not frame.header.artifacts:
            frame.record.payload = None
        self._frames[frame.seal.frame_hash] = place, frame
        if frame.header.frame_id != entry.frame_id:
            self.fail("frame_swapped", place, f"the line holds another frame, {frame.header.frame_id}")
        if entry.checkpoint not in self._checkpoints:
            self.fail("checkpoint_missing", place, f"its checkpoint is not in {CHECKPOINTS}")
        elif covering := self._checkpoints[entry.checkpoint]:
            root = merkle.root_from(merkle.leaf_hash(entry.seal), entry.index, covering.size, entry.path)
            if root is None or root.hex() != covering.root:
                message = f"it is not leaf {entry.index} of checkpoint {covering.number}"
                self.fail("not_included", place, message)
        return None

    def _order(self, manifest: Manifest) -> None:
        listed = [(link.frame_id, link.hash) for link in manifest.frames]
        if listed == self._lines:
            return
        present = {frame_id for frame_id, _ in self._lines}
        for number, (frame_id, _) in enumerate(listed, 1):
            if frame_id not in present:
                self.fail(
                    "frame_dropped", f"{FRAMES} line {number} ({frame_id})", "the frame is listed, but gone"
                )
        known, hashes = set(listed), {frame_id for frame_id, _ in listed}
        for number, line in enumerate(self._lines, 1):
            if line not in known and line[1] in self._frames:
                code = "frame_swapped" if line[0] in hashes else "frame_added"
                self.fail(
                    code, f"{FRAMES} line {number} ({line[0]})", "the manifest does not list this frame"
                )
        expected = (frame_id for frame_id, _ in listed if frame_id in present)
        found = ((number, line[0]) for number, line in enumerate(self._lines, 1) if line[0] in hashes)
        for wanted, (number, frame_id) in zip(expected, found, strict=False):
            if wanted != frame_id:
                self.fail("frame_swapped", f"{FRAMES} line {number} ({frame_id})", f"{wanted} belongs here")
                break

    def _lineage(self) -> None:
        claimed = {frame_hash for _, frame_hash in self._lines}
        for place, frame in self._frames.values():
            header, seal = frame.header, frame.seal
            if header.anchor != seal.anchor or (not header.parents and header.anchor != header.timestamp):
                self.fail(
                    "changed_anchor", place, "its anchor is not the one of its seal or of its own start"
                )
            for link in header.parents:
                if link.hash not in claimed:
                    self.fail("parent_missing", place, f"its parent {link.frame_id} is not in the pack")
                elif found := self._frames.get(link.hash):
                    self._inherits(place, frame, found[1])

    def _inherits(self, place: str, frame: VerifiedFrame, parent: VerifiedFrame) -> None:
        of = f"that of its parent {parent.header.frame_id}"
        if frame.header.anchor != parent.header.anchor:
            self.fail("changed_anchor", place, f"its anchor differs from {of}")
        if frame.header.context_id != parent.header.context_id:
            self.fail("changed_context", place, f"its context differs from {of}")
        if frame.seal.user != parent.seal.user:
            self.fail("changed_user", place, f"its user differs from {of}")

    def _members(self, archive: ZipFile, manifest: Manifest) -> None:
        for name, count in Counter(
            member.filename for member in archive.infolist() if not member.is_dir()
        ).items():
            if count > 1 or (name not in manifest.members and name not in (MANIFEST, SIGNATURE)):
                self.fail("member_added", name, "the manifest does not cover this member")
        for name, expected in manifest.members.items():
            with self.at(name), archive.open(name) as member:
                digest = sha256()
                while chunk := member.read(1024 * 1024):
                    digest.update(chunk)
                if digest.hexdigest() != expected:
                    self.fail("member_altered", name, "its bytes are not those that the manifest lists")

    def _report(self, report: bytes, manifest: Manifest) -> None:
        """An agent's own signature must vouch for the file, unless the pack has no payloads to show it."""
        digest, frames = sha256(report).hexdigest(), [frame for _, frame in self._frames.values()]
        rendered = (
            File(frame.header.frame_id, "", "report.pdf", len(report), digest, frame.header.sender)
            for frame in frames
            for step in frame.header.steps
            if (step.step, step.data_hash) == ("report_render", f"sha256:{digest}")
        )
        files = traces.files_of(frames) if manifest.payloads else manifest.files
        made = [file for file in (*files, *rendered) if file.sha256 == digest and file.made_by]
        printed = traces.id_printed_in(report)
        self.verdict.report = next(
            (file for file in made if file.frame_id == printed), made[0] if made else None
        )
        if not made:
            ours = any(frame.header.frame_id == printed for frame in frames)
            message = (
                f"it was changed after {printed} made it"
                if ours
                else "no frame in this pack made these bytes"
            )
            self.fail("report_differs", "the report", message)


class _Versioned(Struct):
    version: int


def _whole(archive: ZipFile, name: str, limit: int) -> bytes:
    if archive.getinfo(name).file_size > limit:
        raise RejectedError(f"{name} is over the limit of {limit:,} bytes", code="oversized_pack")
    with archive.open(name) as member:
        return member.read(limit + 1)


def _lines(archive: ZipFile, name: str) -> Iterator[tuple[int, bytes]]:
    with BufferedReader(archive.open(name), 256 * 1024) as member:  # type: ignore[type-var]  # It has readinto.
        for number, line in enumerate(iter(lambda: member.readline(_MAX_LINE_BYTES), b""), 1):
            if number > 2 * evidence.MAX_FRAMES:
                raise RejectedError("it has more lines than any evidence pack", code="oversized_pack")
            yield number, line
