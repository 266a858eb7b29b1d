"""Signing admitted frames, and packing them into ledger messages."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hyperframes.protocol import ids, names, wire
from hyperframes.protocol.frames import VerifiedHeader
from hyperframes.protocol.keys import Domain, SigningKey
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.protocol.wire import Record, Sealed
from hyperframes.router.admission import Admission
from hyperframes.router.lineage import Entry, KnownSeals

_BUNDLE_BYTES = 384 * 1024
_BUNDLE_TASKS = 32


class Bundle(NamedTuple):
    """One ledger message."""

    partition: int
    receiver: str
    members: list[int]
    """Positions among the entries that were bundled."""


def seal(entries: Sequence[Entry], key: SigningKey, known: KnownSeals) -> list[Record]:
    if own := [entry for entry in entries if not entry.frame.proof]:
        for entry in own:
            Admission.settle(entry)
        leaves = [bytes.fromhex(entry.seal.frame_hash) for entry in own]
        for entry, proof in zip(own, _prove(key, Domain.FRAME, leaves), strict=True):
            entry.frame.proof = proof
    seals = [wire.to_json(entry.seal) for entry in entries]
    proofs = _prove(key, Domain.SEAL, [leaf_hash(data) for data in seals])
    records = []
    for entry, data, proof in zip(entries, seals, proofs, strict=True):
        frame = entry.frame
        records.append(Record(frame.header, frame.proof, data, proof, frame.salt, frame.payload))
        if entry.deliver_to != names.NOBODY:
            known.add(VerifiedHeader(entry.header, entry.seal, Sealed(frame.header, data, proof)))
    return records


def _prove(key: SigningKey, domain: Domain, leaves: list[bytes]) -> Iterator[bytes]:
    for start in range(0, len(leaves), wire.MAX_BATCH):
        yield from key.prove(domain, leaves[start : start + wire.MAX_BATCH])


def bundle(entries: Sequence[Entry], records: Sequence[Record], partitions: int) -> list[Bundle]:
    """Frames share a message, and so an fsync. A message goes to one replica, so a task shares only if it is quick."""
    bundles: list[Bundle] = []
    filling: dict[tuple[int, str], tuple[Bundle, int]] = {}
    for position, (entry, record) in enumerate(zip(entries, records, strict=True)):
        header, receiver = entry.header, entry.deliver_to
        place = ids.partition(header.about or header.context_id, partitions), receiver
        is_task = receiver != names.ENGINE and receiver != names.NOBODY
        if is_task and not header.quick:
            bundles.append(Bundle(*place, [position]))
            continue
        current, size = filling.get(place) or (None, _BUNDLE_BYTES)
        if current is None or size >= _BUNDLE_BYTES or (is_task and len(current.members) == _BUNDLE_TASKS):
            bundles.append(current := Bundle(*place, []))
            size = 0
        current.members.append(position)
        filling[place] = (
            current,
            size + len(record.header) + len(record.seal) + len(entry.frame.payload) + 1024,
        )
    return bundles
