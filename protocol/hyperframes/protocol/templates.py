"""Templates of rules and workflows: JSON values with paths in their strings, compiled once."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from hyperframes.protocol.expressions import (
    MAX_DEPTH,
    MISSING,
    ExpressionError,
    Path,
    Scope,
    placeholder_path,
)

MAX_TEMPLATE_VALUES = 200_000

_PLACEHOLDER = re.compile(r"(\$?)\$\{([^}]*)(\}?)")

_Renderer = Callable[[Scope, "list[Path] | None"], Any]


class Template:
    """A JSON value whose strings may hold `${a.b}`. What is read stays data: it is never expanded again."""

    __slots__ = ("_found", "_render", "_size", "paths", "roots", "source")

    def __init__(self, source: Any) -> None:
        self.source = source
        self._found: list[Path] = []
        self._size = 0
        self._render = self._compile(source, 0)
        self.paths = tuple(self._found)
        self.roots = frozenset(path.root for path in self.paths)

    def render(self, scope: Scope, missing: list[Path] | None = None) -> Any:
        """Fill in the template. A missing path is null, or nothing within text.

        Given a `missing` list, such paths are added to it instead, and a field that needed one is left
        out of its object. A text or list with a gap is itself MISSING.
        """
        return self._render(scope, missing)

    def _compile(self, source: Any, depth: int) -> _Renderer:
        self._size += 1
        if depth > MAX_DEPTH or self._size > MAX_TEMPLATE_VALUES:
            raise ExpressionError(
                f"a template may nest {MAX_DEPTH} deep and hold {MAX_TEMPLATE_VALUES} values; "
                "pass larger data as input"
            )
        if isinstance(source, str) and "${" in source:
            return self._compile_text(source)
        if isinstance(source, dict):
            fields = [(str(key), self._compile(value, depth + 1)) for key, value in source.items()]
            return lambda scope, missing: {
                key: value for key, field in fields if (value := field(scope, missing)) is not MISSING
            }
        if isinstance(source, list):
            members = [self._compile(member, depth + 1) for member in source]
            return lambda scope, missing: _complete([member(scope, missing) for member in members])
        return lambda _scope, _missing: source

    def _compile_text(self, source: str) -> _Renderer:
        parts: list[str | Path] = []
        position = 0
        for match in _PLACEHOLDER.finditer(source):
            parts.append(source[position : match.start()])
            position = match.end()
            if match[1]:
                parts.append(match[0][1:])
            elif not match[3]:
                raise ExpressionError(f"{match[0][:60]!r} lacks its '}}'; write $${{ for a plain ${{")
            else:
                self._found.append(placeholder_path(match[2]))
                parts.append(self._found[-1])
        parts = [part for part in (*parts, source[position:]) if part != ""]
        if len(parts) == 1 and isinstance(parts[0], Path):
            return _value_of(parts[0])
        pieces = [_value_of(part) if isinstance(part, Path) else _constant(part) for part in parts]

        def render(scope: Scope, missing: list[Path] | None) -> Any:
            values = [piece(scope, missing) for piece in pieces]
            return _complete(values) and "".join(map(_text, values))

        return render


def _complete(values: list[Any]) -> Any:
    return MISSING if any(value is MISSING for value in values) else values


def _constant(text: str) -> _Renderer:
    return lambda _scope, _missing: text


def _value_of(path: Path) -> _Renderer:
    def render(scope: Scope, missing: list[Path] | None) -> Any:
        value = path.find(scope)
        if value is MISSING:
            if missing is None:
                return None
            missing.append(path)
        return value

    return render


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()
