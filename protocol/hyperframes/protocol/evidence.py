"""The evidence pack, version 1: a zip whose signed manifest covers every member. EVIDENCE.md defines it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import IO, Final, Literal
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec
from msgspec import Struct

from hyperframes.protocol import wire
from hyperframes.protocol.checkpoints import Count
from hyperframes.protocol.keys import Domain, SigningKey
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.protocol.traces import File
from hyperframes.protocol.wire import Link, Record, Time

MANIFEST: Final = "manifest.json"
SIGNATURE: Final = "manifest.sig"
FRAMES: Final = "frames.jsonl"
CHECKPOINTS: Final = "checkpoints.jsonl"

MAX_FRAMES: Final = 250_000
MAX_PAYLOAD_BYTES: Final = 1024**3


class Manifest(Struct, frozen=True, kw_only=True):
    version: Literal[1]
    subject: str
    context_id: str
    exported_by: str
    exported_at: Time
    key_id: str
    payloads: bool
    files: list[File]
    frames: list[Link]
    """One for each line of `frames.jsonl`."""
    members: dict[str, str] = {}
    """The SHA-256 of every member but the manifest and its signature."""


class Entry(Struct, frozen=True, gc=False):
    """A line of `frames.jsonl`: a frame's exact bytes, and the proof that a checkpoint covers it."""

    frame_id: str
    header: bytes
    proof: bytes
    seal: bytes
    seal_proof: bytes
    salt: bytes | None
    payload: bytes | None
    checkpoint: str
    index: Count
    path: bytes

    @classmethod
    def of(cls, frame_id: str, record: Record, checkpoint: str, index: int, path: bytes) -> Entry:
        signed = record.header, record.proof, record.seal, record.seal_proof
        return cls(frame_id, *signed, record.salt, record.payload, checkpoint, index, path)

    @property
    def record(self) -> Record:
        return Record(self.header, self.proof, self.seal, self.seal_proof, self.salt, self.payload)


def readable(value: object) -> bytes:
    return msgspec.json.format(wire.to_json(value)) + b"\n"


def member_name(*parts: str) -> str:
    """A path that unpacks safely on any system, whatever the files were called."""
    pieces = (piece for part in parts for piece in part.split("/"))
    kept = ("".join(c for c in piece if c.isalnum() or c in "._- ").strip(". ") for piece in pieces)
    return "/".join(piece or "_" for piece in kept)


class PackWriter:
    def __init__(self, target: IO[bytes]) -> None:
        self.zip = ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1)
        self.hashes: dict[str, str] = {}

    @contextmanager
    def member(self, name: str) -> Iterator[Callable[[bytes], None]]:
        while name in self.hashes:
            name += "_"
        digest = sha256()

        def write(chunk: bytes) -> None:
            digest.update(chunk)
            member.write(chunk)

        with self.zip.open(name, "w", force_zip64=True) as member:
            yield write
        self.hashes[name] = digest.hexdigest()

    def add(self, name: str, chunks: Iterable[bytes]) -> None:
        with self.member(name) as write:
            for chunk in chunks:
                write(chunk)

    def add_lines(self, name: str, values: Iterable[object]) -> None:
        self.add(name, (wire.to_json(value) + b"\n" for value in values))

    def finish(self, manifest: Manifest, key: SigningKey) -> None:
        text = readable(msgspec.structs.replace(manifest, key_id=key.key_id, members=self.hashes))
        [proof] = key.prove(Domain.EVIDENCE, [leaf_hash(text)])
        with self.zip:
            self.zip.writestr(MANIFEST, text)
            self.zip.writestr(SIGNATURE, proof)
