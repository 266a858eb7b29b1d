"""JSON Schema as contracts use it: checking a value, and checking that one schema's values fit another."""

from collections.abc import Iterator
from typing import Any

import jsonschema_rs

JsonSchema = dict[str, Any]

_MOST_VIOLATIONS = 5
_BOUNDS = (
    *((name, 1) for name in ("minimum", "exclusiveMinimum", "minLength", "minItems")),
    *((name, -1) for name in ("maximum", "exclusiveMaximum", "maxLength", "maxItems")),
)


class Validator:
    """Never fetches a `$ref`, and never repeats a value in a message."""

    def __init__(self, schema: JsonSchema) -> None:
        try:
            self._compiled = jsonschema_rs.validator_for(schema, mask="the value", offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            where = ".".join(map(str, getattr(error, "instance_path", ())))
            raise ValueError(
                f"not a valid JSON Schema at {where or 'its top'}: {str(error).splitlines()[0]}"
            ) from None

    def violations(self, value: Any) -> str | None:
        """What is wrong with the value, field by field, or None."""
        if self._compiled.is_valid(value):
            return None
        found = [_describe(error) for error in self._compiled.iter_errors(value)][:_MOST_VIOLATIONS]
        return "; ".join(found)[:2000]


def _describe(error: jsonschema_rs.ValidationError) -> str:
    # An optional field is "this or null", and the useful message is the one about "this".
    branches = getattr(error.kind, "context", None)
    if branches and (useful := [b[0] for b in branches if b and not b[0].message.endswith('type "null"')]):
        return " or ".join(dict.fromkeys(map(_describe, useful[:3])))
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.instance_path)
    return f"{path.removeprefix('.')}: {error.message}" if path else error.message


def misfits(given: JsonSchema, wanted: JsonSchema, *, strict: bool = False) -> list[str]:
    """Ways in which a value that is valid under `given` could be refused by `wanted`.

    Types, required fields, enumerations and closed objects are compared, and with `strict` also bounds and
    patterns. Where `given` says nothing about a value's type, only `strict` counts that as a misfit.
    """
    return list(dict.fromkeys(_Comparison(given, wanted, strict).compare(given, wanted, "")))


class _Comparison:
    def __init__(self, given: JsonSchema, wanted: JsonSchema, strict: bool) -> None:
        self.given_root, self.wanted_root, self.strict = given, wanted, strict
        self.open_pairs: set[tuple[int, int]] = set()

    def compare(self, given: Any, wanted: Any, path: str) -> Iterator[str]:
        pair = id(given), id(wanted)
        if pair in self.open_pairs:
            return
        self.open_pairs.add(pair)
        choices = _alternatives(wanted, self.wanted_root)
        for offer in _alternatives(given, self.given_root):
            same_type = [choice for choice in choices if self._types_fit(offer, choice)]
            if not same_type:
                kinds = " or ".join(dict.fromkeys(str(choice.get("type")) for choice in choices))
                yield f"{path or 'the payload'} may be {offer.get('type', 'anything')}, but must be {kinds}"
            else:
                yield from min((list(self._details(offer, choice, path)) for choice in same_type), key=len)
        self.open_pairs.discard(pair)

    def _types_fit(self, offer: JsonSchema, choice: JsonSchema) -> bool:
        kinds = offer.get("type"), choice.get("type")
        unknown = kinds[0] is None and not self.strict
        return unknown or kinds[1] in (None, kinds[0]) or kinds == ("integer", "number")

    def _details(self, offer: JsonSchema, choice: JsonSchema, path: str) -> Iterator[str]:
        offered, accepted = offer.get("properties", {}), choice.get("properties", {})
        prefix = f"{path}." if path else ""
        if offer.get("type") == "object" and (self.strict or "properties" in offer or "required" in offer):
            for name in choice.get("required", ()):
                if name not in offer.get("required", ()):
                    yield f"{prefix}{name} is required, but may be absent"
        for name, schema in offered.items():
            if name in accepted:
                yield from self.compare(schema, accepted[name], prefix + name)
            elif choice.get("additionalProperties") is False:
                yield f"{prefix}{name} is not allowed"
        if "items" in offer and "items" in choice:
            yield from self.compare(offer["items"], choice["items"], f"{path}[]")
        if "enum" in choice and ("enum" in offer or self.strict):
            extra = [value for value in offer.get("enum", ["any value"]) if value not in choice["enum"]]
            if extra:
                yield f"{path} may be {extra[0]}, which is not among {choice['enum']}"
        if self.strict:
            for name, sign in _BOUNDS:
                if name in choice and (name not in offer or sign * offer[name] < sign * choice[name]):
                    yield f"{path} has a tighter {name}"
            if choice.get("pattern") not in (None, offer.get("pattern")):
                yield f"{path} has another pattern"


def _alternatives(schema: Any, root: JsonSchema, depth: int = 0) -> list[JsonSchema]:
    """The schema as a union of schemas with at most one type each."""
    if not isinstance(schema, dict) or depth > 32:
        return [{}]
    if str(schema.get("$ref", "")).startswith("#"):
        target: Any = root
        for part in schema["$ref"].split("/")[1:]:
            target = target.get(part, {}) if isinstance(target, dict) else {}
        return _alternatives(target, root, depth + 1)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return [found for member in members for found in _alternatives(member, root, depth + 1)]
    if "const" in schema:
        schema = {**schema, "enum": [schema["const"]]}
    if isinstance(schema.get("type"), list):
        return [{**schema, "type": kind} for kind in schema["type"]]
    return [schema]
