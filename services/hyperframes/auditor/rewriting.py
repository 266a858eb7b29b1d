"""Taking payloads out of the ledger while every checkpoint stays valid.

A message cannot be changed, so it is stored again without the payloads and salts, where nobody is delivered it,
under a header that says where it belongs. Only then are its earlier copies destroyed. Each pass starts from
what the stream holds, so a crash, or another replica erasing from the same message, costs only another pass.
"""

import asyncio
from collections.abc import Iterable

from hyperframes.auditor.checkpointer import Checkpointer
from hyperframes.auditor.follower import Follower
from hyperframes.auditor.index import Row, place, position
from hyperframes.auditor.lookups import without_payload
from hyperframes.protocol import names, wire
from hyperframes.protocol.errors import UnavailableError
from hyperframes.protocol.wire import Record
from hyperframes.sdk.bus import now
from hyperframes.sdk.streams import EARLIER, Message

_AT_ONCE = 16
_MOST_PASSES = 8
_ACK_SECONDS = 6.0


class Rewriter:
    def __init__(self, follower: Follower, checkpointer: Checkpointer) -> None:
        self._follower, self._index, self._checkpointer = follower, follower.index, checkpointer

    async def wait_for_engine(self, rows: Iterable[Row]) -> None:
        """The engine's messages hold frames of many contexts, so none may be moved before the engine has it."""
        last: dict[int, int] = {}
        for row in rows:
            shape = self._index.shapes[row.shape]
            if row.size and shape.receiver == names.ENGINE and shape.kind != "note":
                partition, sequence, _ = place(row.position)
                last[partition] = max(sequence, last.get(partition, 0))
        try:
            async with asyncio.timeout(_ACK_SECONDS):
                for partition, sequence in last.items():
                    while await self._follower.partitions[partition].awaits(names.ENGINE, sequence):
                        await asyncio.sleep(0.05)
        except TimeoutError:
            message = "the engine has not yet taken up this context's frames; see `hyperframes status`"
            raise UnavailableError(message, code="engine_down") from None

    async def strip(self, rows: list[Row]) -> set[int]:
        """Leave one copy of each of these frames' messages, with no payload of any erased context.

        Gives the positions of the frames whose message is still in use or changing.
        """
        await self.wait_for_engine(rows)
        origins = sorted({place(row.position)[:2] for row in rows})
        # A rebuilt index meets a moved message late, too late to give it its place in a new checkpoint.
        await self._checkpointer.cover({partition for partition, _ in origins})
        for _ in range(_MOST_PASSES):
            unsettled = []
            for start in range(0, len(origins), _AT_ONCE):
                some = origins[start : start + _AT_ONCE]
                settled = await asyncio.gather(*(self._advance(*origin) for origin in some))
                unsettled += [origin for origin, done in zip(some, settled, strict=True) if not done]
            if not (origins := unsettled):
                break
            await self._follower.catch_up()
        left = set(origins)
        return {row.position for row in rows if place(row.position)[:2] in left}

    async def _advance(self, partition: int, origin: int) -> bool:
        """Take one message a step further. Says whether there was nothing left to do."""
        stream, sequences = self._follower.partitions[partition], self._index.copies(partition, origin)
        copies = [message for sequence in sequences if (message := await stream.get(sequence))]
        if not copies:
            await self._follower.catch_up()
            if self._index.copies(partition, origin) != sequences:
                return False
            # Somebody deleted it, which is for `audit` to report. Its payloads are gone either way.
            span = position(partition, origin), position(partition, origin + 1) - 1
            self._index.db.execute("UPDATE frames SET size = 0 WHERE position BETWEEN ? AND ?", span)
            return True
        latest, *older = copies
        records = wire.parse(wire.RECORDS, latest.data, "ledger message").frames
        contexts = (wire.parse(wire.HEADER, record.header, "header").context_id for record in records)
        kept = [
            without_payload(r) if self._index.is_erased(c) else r
            for r, c in zip(records, contexts, strict=True)
        ]
        if kept != records:
            if await self._is_needed(partition, latest, kept):
                return False
            headers = {
                EARLIER: " ".join(map(str, reversed(sequences))),
                "Nats-Msg-Id": f"erasure {sequences[0]} {latest.sequence}",
            }
            data = wire.pack(wire.Records(wire.WIRE_VERSION, kept))
            await stream.append(names.ledger_subject(partition, names.NOBODY), data, headers)
            return False
        for message in older:
            await stream.destroy(message.sequence)
        return not older

    async def _is_needed(self, partition: int, message: Message, kept: list[Record]) -> bool:
        """Quick tasks of several contexts share a message, which their agent must have until it has answered."""
        for record in kept:
            header = wire.parse(wire.HEADER, record.header, "header")
            if (
                header.quick
                and record.payload is not None
                and message.subject == names.ledger_subject(partition, header.receiver)
                and (wire.parse(wire.SEAL, record.seal, "seal").expires_at or 0) > now()
                and not self._index.replies_to(header.frame_id)
            ):
                return await self._follower.partitions[partition].awaits(header.receiver, message.sequence)
        return False
