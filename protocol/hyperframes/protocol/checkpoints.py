"""Checkpoints: the auditor's signed, chained statements of what a partition of the ledger holds.

A signature shows that a frame is genuine. A checkpoint shows that none was removed or moved. Its leaves are
seals, which bind headers but not payloads, so erasing a payload leaves every checkpoint valid.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from hyperframes.protocol import merkle, names, wire
from hyperframes.protocol.keys import Domain, Keyring, SigningKey
from hyperframes.protocol.wire import Time, Word

Count = Annotated[int, Meta(ge=0, le=2**53)]


class Checkpoint(Struct, frozen=True, kw_only=True):
    """Covers the frames of the ledger messages `first_sequence` to `last_sequence`, in order."""

    version: Literal[1]
    partition: Count
    number: Count
    previous: Word | None
    """The hash of the partition's checkpoint before this one. Null for number 0."""
    first_sequence: Count
    last_sequence: Count
    size: Count
    root: Word
    time: Time
    key_id: Word


class SignedCheckpoint(Struct, frozen=True):
    body: str
    """A `Checkpoint` as JSON text, whose UTF-8 bytes are what is signed."""
    proof: bytes

    @property
    def hash(self) -> str:
        return merkle.leaf_hash(self.body.encode()).hex()

    def unchecked(self) -> Checkpoint:
        return wire.parse(_BODY, self.body.encode(), "checkpoint")

    def verify(self, keyring: Keyring) -> Checkpoint:
        body, leaf = self.unchecked(), bytes.fromhex(self.hash)
        keyring.check(
            Domain.CHECKPOINT, leaf, self.proof, owner=names.AUDITOR, key_id=body.key_id, at=body.time
        )
        return body


_BODY = msgspec.json.Decoder(Checkpoint)
SIGNED = msgspec.json.Decoder(SignedCheckpoint)


def root_of(leaves: Sequence[bytes]) -> str:
    """The root of `merkle.tree`, without the cost of its paths."""
    level = list(leaves) or [sha256().digest()]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [merkle.node_hash(left, right) for left, right in pairs] + level[len(level) & ~1 :]
    return level[0].hex()


def following(
    last: SignedCheckpoint | None,
    key: SigningKey,
    *,
    partition: int,
    last_sequence: int,
    leaves: Sequence[bytes],
    now: int,
) -> SignedCheckpoint:
    """The next checkpoint of a partition, over the leaves that came after the last one."""
    before = last.unchecked() if last else None
    body = wire.to_json(
        Checkpoint(
            version=1,
            partition=partition,
            number=before.number + 1 if before else 0,
            previous=last.hash if last else None,
            first_sequence=before.last_sequence + 1 if before else 1,
            last_sequence=last_sequence,
            size=len(leaves),
            root=root_of(leaves),
            time=now,
            key_id=key.key_id,
        )
    )
    [proof] = key.prove(Domain.CHECKPOINT, [merkle.leaf_hash(body)])
    return SignedCheckpoint(body.decode(), proof)
