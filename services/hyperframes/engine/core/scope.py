"""What a token's expressions see, and what the frames built from it inherit."""

from collections.abc import Iterable
from typing import Any

from hyperframes.engine.core.machine import ActivityError, Machine
from hyperframes.engine.core.state import Token, Value
from hyperframes.protocol import wire
from hyperframes.protocol.compose import Parent
from hyperframes.protocol.durations import milliseconds, parse_duration
from hyperframes.protocol.storage import MAX_RESULT_BYTES
from hyperframes.protocol.workflow_outline import Place

ROUTED = "routed."

_WORST = {"data_quality_score": min, "source_latency_ms": max, "validation_passed": min, "cached_at": min}
_MOST_METADATA = 28


class Scope:
    """`$` for one token. It remembers which values were read."""

    __slots__ = ("_final", "_m", "_token", "read")

    def __init__(self, m: Machine, token: Token, *, final: bool = False) -> None:
        self._m, self._token, self._final = m, token, final
        self.read: list[Value] = []

    def get(self, name: str, default: Any, /) -> Any:
        m, token = self._m, self._token
        if value := m.find(token, name):
            self.read.append(value)
            return value.data
        if name == "user":
            user = m.origin.user
            return {"id": user.id, "roles": list(user.roles), "role": user.role}
        if name == "feedback" and token.feedback:
            comment, given_at = token.feedback
            # A comment is for the work that is being redone, not for what follows its approval.
            return comment if comment and (self._final or m.place(token).order <= given_at) else default
        if name == "error" and token.error:
            return {"code": token.error.code, "message": token.error.message, "at": token.error.activity_id}
        return self._routed() if name == "routed" else default

    def _routed(self) -> dict[str, Any]:
        found = {
            name.removeprefix(ROUTED): value
            for scope in self._token.scopes
            for name, value in self._m.tree.values.get(scope, {}).items()
            if name.startswith(ROUTED)
        }
        self.read += [found[name] for name in sorted(found)]
        return {name: found[name].data for name in sorted(found)}

    def render(self, place: Place, field: str) -> Any:
        """One of an activity's templates. What is missing is null."""
        template = place.templates.get(field)
        return template.render(self) if template else None

    def span_ms(self, place: Place, field: str) -> int | None:
        if (value := self.render(place, field)) is None:
            return None
        try:
            return milliseconds(parse_duration(value))
        except ValueError as error:
            raise ActivityError(
                "bad_input", f"{place.activity.id}'s {field}: {error}", bad_input=True
            ) from None

    def value(self, data: Any) -> Value:
        """A value that is made from what was read, and as trustworthy as the worst of it."""
        return Value(encode(data), (), merged_metadata(self.read))

    def parents(self) -> tuple[Parent, ...]:
        """The frames that were read, and those of the step before."""
        return merged_cites([*self.read, Value(b"", lineage(self._m, self._token))])


def lineage(m: Machine, token: Token) -> tuple[Parent, ...]:
    value = m.find(token, token.last) or m.find(token, "input")
    return value.cites if value and value.cites else (m.origin.start,)


def encode(data: Any) -> bytes:
    try:
        return bounded(wire.to_json(data))
    except RecursionError:
        raise ActivityError("oversized_result", "the value nests too deeply; flatten it") from None


def bounded(raw: bytes) -> bytes:
    if len(raw) > MAX_RESULT_BYTES:
        message = f"the value has {len(raw):,} bytes and the limit is {MAX_RESULT_BYTES:,}; use artifacts"
        raise ActivityError("oversized_result", message)
    return raw


def merged_cites(values: Iterable[Value]) -> tuple[Parent, ...]:
    return tuple({cite.link.frame_id: cite for value in values for cite in value.cites}.values())


def merged_metadata(values: Iterable[Value]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for value in values:
        for key, fact in value.metadata.items():
            if key not in _WORST:
                if len(merged) < _MOST_METADATA and not key.startswith("usage_"):
                    merged[key] = fact
            elif key not in merged:
                merged[key] = fact
            elif fact is None or merged[key] is None or isinstance(fact, str) != isinstance(merged[key], str):
                merged[key] = None  # What cannot be compared must not pass for good.
            else:
                merged[key] = _WORST[key](merged[key], fact)
    return merged


def joined(raw: bytes, parts: list[Value]) -> Value:
    return Value(bounded(raw), merged_cites(parts), merged_metadata(parts))
