"""Writing checkpoints. Replicas race for each one, and the stream lets exactly one of them win."""

import asyncio
from collections.abc import Iterable

from hyperframes.auditor.follower import Follower
from hyperframes.auditor.index import place
from hyperframes.protocol import checkpoints, names, wire
from hyperframes.protocol.errors import UnavailableError
from hyperframes.sdk.bus import now

_EVERY_SECONDS = 10.0
_LEAVES = 4096
"""About how many frames a checkpoint covers at most, which bounds the work of an inclusion proof."""
_MOST_RACES_LOST = 50


class Checkpointer:
    def __init__(self, follower: Follower) -> None:
        self._follower, self._index, self._node = follower, follower.index, follower.node
        self._lock = asyncio.Lock()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            try:
                await self.cover(range(self._node.partitions))
            except UnavailableError as error:
                self._node.log.warning("checkpoint_postponed", error=error.message)

    async def cover(self, partitions: Iterable[int]) -> None:
        """Returns once every frame of these partitions that is in the index is under a checkpoint."""
        async with self._lock:
            for partition in partitions:
                await self._cover(partition, self._index.cursor(self._follower.partitions[partition].name))

    async def _cover(self, partition: int, end: int) -> None:
        subject, lost = f"{names.CHECKPOINT_SUBJECTS}.{partition}", 0
        while lost < _MOST_RACES_LOST:
            latest = await self._follower.catch_up_checkpoints()
            last = self._index.checkpoint(partition)
            first = last.unchecked().last_sequence + 1 if last else 1
            if not (head := self._index.leaves(partition, first, end, _LEAVES)):
                return
            last_sequence = place(head[-1][0])[1]
            # The limit may have cut the last message short.
            leaves = dict(head + self._index.leaves(partition, last_sequence, last_sequence))
            signed = checkpoints.following(
                last,
                self._node.key,
                partition=partition,
                last_sequence=last_sequence,
                leaves=list(leaves.values()),
                now=now(),
            )
            # Older servers ignore an expected last sequence of 0, but not that of a subject.
            expected = {f"Nats-Expected-Last-{'' if latest else 'Subject-'}Sequence": str(latest)}
            lost += not await self._follower.checkpoints.append(subject, wire.to_json(signed), expected)
        raise UnavailableError("other auditors keep writing checkpoints first; try again", code="overloaded")
