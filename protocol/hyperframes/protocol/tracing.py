"""W3C trace context for frames. Span ids are derived, so processes agree on them without passing them around."""

import re
from typing import NamedTuple

from hyperframes.protocol import ids, names
from hyperframes.protocol.wire import Asker, Header

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})")


class Place(NamedTuple):
    """Where in a trace something belongs."""

    trace_id: str
    parent: str | None
    sampled: bool | None
    """None unless a caller has decided."""

    def under(self, span: str, *, sampled: bool = True) -> str:
        return f"00-{self.trace_id}-{span}-{int(sampled):02x}"


def place(context_id: str, traceparent: str | None) -> Place:
    """The caller's trace if it gave one. Otherwise the context's id is the trace's."""
    if found := _TRACEPARENT.fullmatch(traceparent or ""):
        return Place(found[1], found[2], bool(int(found[3], 16) & 1))
    return Place(context_id[4:36], None, None)


def place_of(header: Header) -> Place:
    return place(header.about or header.context_id, header.traceparent)


def span_id(role: str, identifier: str) -> str:
    """Of the `send`, `route` or `process` span of a request, or the engine's `run`, `event` or `obey` span."""
    return ids.digest(f"span {role} {identifier}")[:16]


def run_of(asker: Asker | None) -> str | None:
    """The run that a frame from the engine is a step of."""
    if asker and asker.name == names.ENGINE and asker.correlation:
        return asker.correlation.partition("_")[0]
    return None
