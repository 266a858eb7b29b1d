"""Putting refusals on record, at a bounded rate, so that a flood cannot fill the disk."""

import time
from collections import Counter
from secrets import token_hex

from hyperframes.protocol import compose, wire
from hyperframes.protocol.quota import Bucket
from hyperframes.sdk.bus import now
from hyperframes.sdk.node import Node

_BURST = 120
_REFILL_SECONDS = 3600


class Incidents:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._buckets: dict[str, Bucket] = {}
        self._left_out: Counter[str] = Counter()

    def record(self, kind: str, *, by: str, code: str, **facts: str | None) -> None:
        """Send a note whose metadata says who was refused and why. Each identity has its own allowance."""
        by = by if by in self._node.keyring.owners else "unknown"
        bucket = self._buckets.setdefault(by, Bucket(_BURST, _REFILL_SECONDS))
        if not bucket.take(time.monotonic()):
            self._left_out[by] += 1
            return
        name = self._node.name
        note = compose.root(
            name, seed=token_hex(16), receiver=name, skill=kind, payload=b"{}", now=now(), kind="note"
        )
        metadata: dict[str, wire.Scalar] = {key: value[:256] for key, value in facts.items() if value}
        note.header.metadata = metadata | {"by": by, "code": code, "left_out": self._left_out.pop(by, 0)}
        self._node.log.warning(kind, **note.header.metadata)
        self._node.submit(note).add_done_callback(lambda sent: sent.cancelled() or sent.exception())
