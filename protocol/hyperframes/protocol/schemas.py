"""JSON Schema as contracts use it: checking a value, and checking that one schema's values fit another."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import jsonschema_rs

from hyperframes.protocol.wire import MAX_PAYLOAD_DEPTH

JsonSchema = dict[str, Any]

_MOST_VIOLATIONS = 5
_MOST_MISFITS = 20
_SMALL_VALUES, _SMALL_DEPTH = 200, 5
_UNIONS = ("anyOf", "oneOf")
_BOUNDS = (
    *((name, 1) for name in ("minimum", "exclusiveMinimum", "minLength", "minItems")),
    *((name, -1) for name in ("maximum", "exclusiveMaximum", "maxLength", "maxItems")),
)


class Validator:
    """Never fetches a `$ref`, and never repeats a value in a message."""

    def __init__(self, schema: JsonSchema) -> None:
        self._schema = schema
        try:
            self._compiled = _compile(schema)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            where = ".".join(map(str, getattr(error, "instance_path", ())))
            raise ValueError(
                f"not a valid JSON Schema at {where or 'its top'}: {str(error).splitlines()[0]}"
            ) from None

    def violations(self, value: Any) -> str | None:
        """What is wrong with the value, field by field, or None."""
        if self._compiled.is_valid(value):
            return None
        if _is_small(value):
            found = [_describe(error) for error in self._compiled.iter_errors(value)][:_MOST_VIOLATIONS]
            return "; ".join(found)[:2000]
        # Listing all that is wrong with a large or deep value can take minutes, so only the first is named.
        try:
            self._lazy.validate(value)
        except jsonschema_rs.ValidationError as error:
            return _describe(error)[:2000]
        return "the value has none of the allowed forms"

    @cached_property
    def _lazy(self) -> Any:
        with suppress(ValueError, jsonschema_rs.ReferencingError):  # A `$ref` may point into a union.
            return _compile(_with_lazy_unions(self._schema))
        return _compile({})


def _compile(schema: JsonSchema) -> Any:
    return jsonschema_rs.validator_for(schema, mask="the value", offline=True)


def _is_small(value: Any) -> bool:
    level, room = [value], _SMALL_VALUES
    for _ in range(_SMALL_DEPTH):
        groups = [
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list | tuple)
        ]
        if (room := room - sum(map(len, groups))) < 0:
            return False
        level = [member for group in groups for member in group]
    return not any(isinstance(member, dict | list | tuple) and member for member in level)


def _with_lazy_unions(schema: Any, under: str = "") -> Any:
    """A union that fails gathers every error of every branch. As an `if`, it only fails."""
    if isinstance(schema, list):
        return [_with_lazy_unions(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    if under == "properties":
        return {name: _with_lazy_unions(part) for name, part in schema.items()}
    lazy = {k: part if k in ("const", "enum") else _with_lazy_unions(part, k) for k, part in schema.items()}
    for union in _UNIONS:
        if isinstance(lazy.get(union), list) and isinstance(lazy.get("allOf", []), list):
            branches = lazy.pop(union)
            useful = [branch for branch in branches if branch != {"type": "null"}]
            test = {"if": {union: branches}, "else": False}
            if len(useful) == 1 < len(branches):
                test = {"if": {"type": "null"}, "else": useful[0]}
            lazy["allOf"] = [*lazy.get("allOf", ()), test]
    return lazy


def _describe(error: jsonschema_rs.ValidationError) -> str:
    # Of a union's branches, the useful message is from one that has the value's type, and never from null.
    branches = getattr(error.kind, "context", None)
    if branches and (useful := [b[0] for b in branches if b and not b[0].message.endswith('type "null"')]):
        wrong_type = jsonschema_rs.ValidationErrorKind.Type
        near = [
            e for e in useful if e.instance_path != error.instance_path or not isinstance(e.kind, wrong_type)
        ]
        return " or ".join(dict.fromkeys(map(_describe, (near or useful)[:3])))
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.instance_path)
    never = isinstance(error.kind, jsonschema_rs.ValidationErrorKind.FalseSchema)
    message = "the value has none of the allowed forms" if never else error.message
    return f"{path.removeprefix('.')}: {message}" if path else message


def misfits(given: JsonSchema, wanted: JsonSchema, *, strict: bool = False) -> list[str]:
    """Ways in which a value that is valid under `given` could be refused by `wanted`.

    Types, required fields, enumerations and closed objects are compared, and with `strict` also bounds and
    patterns. Where `given` says nothing about a value's type, only `strict` counts that as a misfit.
    """
    found = _Comparison(given, wanted, strict).compare(given, wanted, 0)
    return [f"{path.removeprefix('.') or 'the payload'} {how}" for path, how in found]


_Misfit = tuple[str, str]
"""Where, from the schemas that were compared, and how."""


class _Comparison:
    """Compares each pair of parts once, however many references lead to it."""

    def __init__(self, given: JsonSchema, wanted: JsonSchema, strict: bool) -> None:
        self.given_root, self.wanted_root, self.strict = given, wanted, strict
        self.compared: dict[tuple[int, int], list[_Misfit]] = {}

    def compare(self, given: Any, wanted: Any, depth: int) -> list[_Misfit]:
        pair = id(given), id(wanted)
        if pair in self.compared or depth > MAX_PAYLOAD_DEPTH:
            return self.compared.get(pair, [])
        self.compared[pair] = []  # What a schema that refers to itself finds meanwhile.
        found: list[_Misfit] = []
        choices = _alternatives(wanted, self.wanted_root, set()) or [{}]
        for offer in _alternatives(given, self.given_root, set()):
            if same_type := [choice for choice in choices if self._types_fit(offer, choice)]:
                misfits = [list(self._details(offer, each, depth + 1)) for each in same_type]
                found.extend(sorted(misfits, key=len)[0])
            else:
                kinds = " or ".join(dict.fromkeys(str(choice.get("type")) for choice in choices))
                found.append(("", f"may be {offer.get('type', 'anything')}, but must be {kinds}"))
        self.compared[pair] = list(dict.fromkeys(found))[:_MOST_MISFITS]
        return self.compared[pair]

    def _types_fit(self, offer: JsonSchema, choice: JsonSchema) -> bool:
        kinds = offer.get("type"), choice.get("type")
        unknown = kinds[0] is None and not self.strict
        return unknown or kinds[1] in (None, kinds[0]) or kinds == ("integer", "number")

    def _details(self, offer: JsonSchema, choice: JsonSchema, depth: int) -> Iterator[_Misfit]:
        offered, accepted = offer.get("properties", {}), choice.get("properties", {})
        if offer.get("type") == "object" and (self.strict or "properties" in offer or "required" in offer):
            for name in choice.get("required", ()):
                if name not in offer.get("required", ()):
                    yield f".{name}", "is required, but may be absent"
        parts = [(f".{name}", schema, accepted[name]) for name, schema in offered.items() if name in accepted]
        for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(offer.get(keyword), dict) and isinstance(choice.get(keyword), dict):
                parts.append((step, offer[keyword], choice[keyword]))
        for step, given, wanted in parts:
            yield from ((step + path, how) for path, how in self.compare(given, wanted, depth))
        if choice.get("additionalProperties") is False:
            yield from ((f".{name}", "is not allowed") for name in offered if name not in accepted)
        if "enum" in choice and ("enum" in offer or self.strict):
            extra = [value for value in offer.get("enum", ["any value"]) if value not in choice["enum"]]
            if extra:
                yield "", f"may be {extra[0]}, which is not among {choice['enum']}"
        if self.strict:
            for name, sign in _BOUNDS:
                if name in choice and (name not in offer or sign * offer[name] < sign * choice[name]):
                    yield "", f"has a tighter {name}"
            if choice.get("pattern") not in (None, offer.get("pattern")):
                yield "", "has another pattern"


def _alternatives(schema: Any, root: JsonSchema, seen: set[int], depth: int = 0) -> list[JsonSchema]:
    """The schema as a union of schemas with at most one type each. A part that was `seen` adds nothing."""
    if not isinstance(schema, dict) or depth > 32:
        return [{}]
    if id(schema) in seen:
        return []
    seen.add(id(schema))
    if str(schema.get("$ref", "")).startswith("#"):
        target: Any = root
        for part in schema["$ref"].split("/")[1:]:
            target = target.get(part) if isinstance(target, dict) else None
        return _alternatives(target, root, seen, depth + 1)
    # Beside `properties`, a union only adds conditions, such as that one of two fields is required.
    if (members := schema.get("anyOf") or schema.get("oneOf")) and "properties" not in schema:
        return [found for member in members for found in _alternatives(member, root, seen, depth + 1)]
    if "const" in schema:
        schema = {**schema, "enum": [schema["const"]]}
    if isinstance(schema.get("type"), list):
        return [{**schema, "type": kind} for kind in schema["type"]]
    return [schema]
