"""Checking the whole ledger, a stretch at a time, from what JetStream holds.

The index is only a guide, to where erasure put a message and to the name of a frame that has gone. What is
found is judged against signed checkpoints alone.
"""

import asyncio
from dataclasses import dataclass, field
from itertools import groupby

from hyperframes.auditor.access import Access
from hyperframes.auditor.checkpointer import Checkpointer
from hyperframes.auditor.follower import Follower
from hyperframes.auditor.index import place
from hyperframes.auditor.scan import Scan
from hyperframes.protocol import checkpoints, names, wire
from hyperframes.protocol.audits import AuditPlan, AuditQuery, AuditStretch, Finding
from hyperframes.protocol.calls import Call
from hyperframes.protocol.checkpoints import Checkpoint, SignedCheckpoint
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.frames import verify_fully
from hyperframes.protocol.keys import Keyring
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.sdk.streams import Message

_FRAMES_PER_CALL = 8000
_CHECKPOINTS_PER_CALL = 500
_MOST_FINDINGS = 100


@dataclass
class _Seen:
    """What the messages under one checkpoint turned out to hold."""

    leaves: dict[int, list[bytes]] = field(default_factory=dict)
    """By each message's first sequence."""
    bare: list[tuple[str, str]] = field(default_factory=list)
    """The place and context of each frame that has no payload."""
    findings: list[Finding] = field(default_factory=list)


class Inspection:
    def __init__(self, follower: Follower, checkpointer: Checkpointer, access: Access) -> None:
        self._follower, self._index, self._node = follower, follower.index, follower.node
        self._checkpointer, self._access = checkpointer, access

    async def plan(self, call: Call) -> AuditPlan:
        self._access.auditor(call, "audit the ledger")
        await self._follower.catch_up()
        await self._checkpointer.cover(range(self._node.partitions))
        latest = map(self._index.checkpoint, range(self._node.partitions))
        return AuditPlan([signed.unchecked().last_sequence if signed else 0 for signed in latest])

    async def audit(self, call: Call) -> AuditStretch:
        self._access.auditor(call, "audit the ledger")
        query = call.args(AuditQuery)
        if query.partition >= self._node.partitions:
            raise RejectedError(f"the ledger has {self._node.partitions} partitions", code="bad_request")
        await self._follower.catch_up()
        stream, chain = self._follower.partitions[query.partition], self._follower.checkpoints
        stored = await chain.get(query.cursor) if query.cursor else None
        last = _readable(stored.data) if stored else None
        stretch = AuditStretch(last.unchecked().last_sequence if last else 0)
        cursor, subject = query.cursor, f"{names.CHECKPOINT_SUBJECTS}.{query.partition}"
        keyring, scan = Keyring(self._node.keyring.keys.values()), Scan(stream, stretch.reached)
        try:
            while stretch.reached < query.end:
                if (stored := await chain.first_from(cursor + 1, subject)) is None:
                    where = f"{stream.name} from message {stretch.reached + 1}"
                    stretch.findings.append(Finding("checkpoint_removed", where, "no checkpoint covers this"))
                    break
                cursor = stored.sequence
                if signed := _next_link(stored, last, query.partition, keyring, stretch.findings):
                    last = signed
                    await self._check(signed.unchecked(), scan, keyring, stretch)
                    if stretch.frames >= _FRAMES_PER_CALL or stretch.checkpoints >= _CHECKPOINTS_PER_CALL:
                        stretch.cursor = cursor
                        break
        finally:
            await scan.close()
        del stretch.findings[_MOST_FINDINGS:]
        return stretch

    async def _check(
        self, checkpoint: Checkpoint, scan: Scan, keyring: Keyring, stretch: AuditStretch
    ) -> None:
        partition, first, last = checkpoint.partition, checkpoint.first_sequence, checkpoint.last_sequence
        seen, name = _Seen(), scan.stream.name
        while batch := await scan.batch(last):
            originals = {m.sequence: m for m in batch if m.sequence >= first and not m.earlier}
            await asyncio.to_thread(_examine, originals, name, keyring, seen)
        if len(seen.leaves) <= last - first:
            # An erasure may have moved a message while it was being read.
            await self._follower.catch_up()
        for origin in sorted(self._index.moves("origin", partition, first, last)):
            if message := await self._follower.message(partition, origin):
                _examine({origin: message}, name, keyring, seen)
        stretch.findings += seen.findings
        stretch.findings += [
            Finding("payload_removed", where, "its payload has gone, and no erasure is on record")
            for where, context_id in seen.bare
            if not self._index.is_erased(context_id)
        ]
        stretch.findings += self._differences(checkpoint, seen)
        stretch.reached = last
        stretch.checkpoints += 1
        stretch.frames += sum(map(len, seen.leaves.values()))
        stretch.erased += len(seen.bare)

    def _differences(self, checkpoint: Checkpoint, seen: _Seen) -> list[Finding]:
        partition, first, last = checkpoint.partition, checkpoint.first_sequence, checkpoint.last_sequence
        name = names.stream(partition)
        accounted = seen.leaves.keys() | self._index.moves("copy", partition, first, last)
        gaps = []
        for missing, run in groupby(range(first, last + 1), lambda sequence: sequence not in accounted):
            if missing:
                start, *more = run
                where = f"{name} messages {start} to {more[-1]}" if more else f"{name} message {start}"
                gaps.append(Finding("frame_removed", where, "it was deleted from the ledger"))
        leaves = [leaf for sequence in sorted(seen.leaves) for leaf in seen.leaves[sequence]]
        if checkpoints.root_of(leaves) == checkpoint.root:
            return gaps
        indexed = self._index.leaves(partition, first, last)
        if checkpoints.root_of([leaf for _, leaf in indexed]) == checkpoint.root:
            return self._by_name(indexed, seen, name) or gaps or [_mismatch(checkpoint, len(leaves))]
        return [*gaps, _mismatch(checkpoint, len(leaves))]

    def _by_name(self, indexed: list[tuple[int, bytes]], seen: _Seen, stream: str) -> list[Finding]:
        """The index still has what the checkpoint covered, so each frame that differs can be named."""
        present = {leaf for leaves in seen.leaves.values() for leaf in leaves}
        findings = []
        for at, leaf in indexed:
            _, sequence, slot = place(at)
            now_there = seen.leaves.get(sequence, [])[slot : slot + 1]
            if now_there != [leaf]:
                how = "reordered" if leaf in present else "altered" if now_there else "removed"
                [row] = self._index.rows("position = ?", [at])
                where = f"{stream} message {sequence} ({row.frame_id})"
                findings.append(
                    Finding(f"frame_{how}", where, f"it was {how} after its checkpoint was signed")
                )
        return findings


def _mismatch(checkpoint: Checkpoint, found: int) -> Finding:
    where = f"{names.stream(checkpoint.partition)} messages {checkpoint.first_sequence} to {checkpoint.last_sequence}"
    message = (
        f"these {found} frames are not the {checkpoint.size} of checkpoint {checkpoint.number}, in its order"
    )
    return Finding("checkpoint_mismatch", where, message)


def _readable(data: bytes) -> SignedCheckpoint:
    return wire.parse(checkpoints.SIGNED, data, "checkpoint")


def _next_link(
    stored: Message, last: SignedCheckpoint | None, partition: int, keyring: Keyring, findings: list[Finding]
) -> SignedCheckpoint | None:
    """The checkpoint in this message, if it is the auditor's and can be the next of its chain."""
    where = f"{names.CHECKPOINT_STREAM} message {stored.sequence}"
    try:
        signed = _readable(stored.data)
        body = signed.verify(keyring)
    except RejectedError as error:
        findings.append(Finding(error.code, where, error.message))
        return None
    if body.partition != partition or (last and body.first_sequence <= last.unchecked().last_sequence):
        findings.append(Finding("checkpoint_misplaced", where, "it belongs elsewhere"))
        return None
    if body.previous != (last.hash if last else None):
        message = f"checkpoint {body.number} of partition {partition} does not follow the one before it"
        findings.append(Finding("checkpoint_removed", where, message))
    return signed


def _examine(messages: dict[int, Message], stream: str, keyring: Keyring, seen: _Seen) -> None:
    for origin, message in messages.items():
        where, leaves = f"{stream} message {origin}", []
        try:
            records = wire.parse(wire.RECORDS, message.data, "message").frames
        except RejectedError as error:
            seen.findings.append(Finding(error.code, where, error.message))
            records = []
        for record in records:
            leaves.append(leaf_hash(record.seal))
            try:
                header = verify_fully(record, keyring).header
            except RejectedError as error:
                seen.findings.append(Finding(error.code, f"{where} ({_claimed_id(record)})", error.message))
                continue
            if record.payload is None:
                seen.bare.append((f"{where} ({header.frame_id})", header.context_id))
        seen.leaves[origin] = leaves


def _claimed_id(record: wire.Record) -> str:
    try:
        return wire.parse(wire.HEADER, record.header, "header").frame_id
    except RejectedError:
        return "unreadable header"
