"""The one expression language of rules and workflows: paths and conditions.

Each is compiled once into closures and reads nothing but its scope. A path starts with a name, so an
expression's `roots` are known at load and a scope can fetch just those, on demand.
"""

import json
import operator
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from decimal import Decimal
from enum import Enum
from typing import Any, Final, NamedTuple, Protocol

MAX_LENGTH = 8_000
MAX_DEPTH = 32

_NAME = r"[\w-]+"
_STEP = re.compile(rf"""\.({_NAME})|\[(-?\d{{1,18}})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3})?"
_DECIMAL = re.compile(r"-?\d{1,40}(?:\.\d{1,40})?")
_BRACKETS = rf"""\[(?:{_QUOTED}|[^\[\]'"]|\[[^\[\]]*\])*+\]"""
_TOKEN = re.compile(
    rf"\$\{{[^}}]*\}}|[$@](?:[\w.*-]|{_BRACKETS})*+|{_QUOTED}|{_NUMBER}(?![\w.])|[=!<>]=|\w+|&&|\|\||\S"
)
_LIST_STEP = re.compile(rf"\.\*|\.\.(?:{_NAME}|\*)|{_BRACKETS}")
_SLICE = re.compile(r"\[(-?\d{1,18})?:(-?\d{1,18})?(?::(-?[1-9]\d{0,17})?)?\]")
_MEMBER = "member"
_WORDS: Final = {"true": True, "false": False, "null": None}
_SPELLINGS: Final = {
    **dict.fromkeys(("&", "&&"), "and"),
    **dict.fromkeys(("|", "||"), "or"),
    "=": "==",
    "!": "not",
    "True": "true",
    "False": "false",
}


class ExpressionError(ValueError):
    """An expression that cannot be compiled."""


class _Missing(Enum):
    MISSING = "missing"

    def __bool__(self) -> bool:
        return False


MISSING: Final = _Missing.MISSING
"""What a path finds where there is nothing. It differs from a null that is really there."""


class Scope(Protocol):
    """What `$` stands for. A dict will do."""

    def get(self, name: str, default: Any, /) -> Any: ...


_Getter = Callable[[Scope], Any]
_Selector = Callable[[Any], Iterable[Any]]


class Path:
    """A JSONPath. Names and indexes find one value; a wildcard, slice or filter finds a list."""

    __slots__ = ("_rest", "_selectors", "plain", "root", "roots", "source", "steps")

    def __init__(self, source: str) -> None:
        self.source = source = _bounded(source).strip()
        steps: list[str | int] = []
        position = 1
        while step := _STEP.match(source, position):
            steps.append(_name_or_index(step))
            position = step.end()
        if not source.startswith("$") or not steps or not isinstance(steps[0], str):
            raise ExpressionError(f"{source!r} is not a path; start with a name, as in $.input.amount")
        self.root: str = steps[0]
        self.roots = frozenset([self.root])
        self.steps = tuple(steps)
        self.plain = position == len(source)
        self._rest = self.steps[1:]
        self._selectors = _selectors(source, position)

    def find(self, scope: Scope) -> Any:
        """The value at this path, or MISSING."""
        value = scope.get(self.root, MISSING)
        for step in self._rest:
            if isinstance(step, str):
                if not isinstance(value, dict):
                    return MISSING
                value = value.get(step, MISSING)
            elif isinstance(value, list | tuple) and -len(value) <= step < len(value):
                value = value[step]
            else:
                return MISSING
        if self.plain or value is MISSING:
            return value
        found = [value]
        for select in self._selectors:
            found = [member for each in found for member in select(each)]
        return found


def _name_or_index(step: re.Match[str]) -> str | int:
    return int(step[2]) if step[2] else step[step.lastindex or 1]


def _selectors(source: str, position: int) -> list[_Selector]:
    """The steps from the first that finds a list. With one `..` at most, a path's cost follows the data's size."""
    if re.sub(_QUOTED, "", source[position:]).count("..") > 1:
        raise ExpressionError(f"{source!r} has `..` more than once; name the steps between")
    selectors: list[_Selector] = []
    while position < len(source):
        if step := _STEP.match(source, position):
            selectors.append(_child(_name_or_index(step)))
        elif (step := _LIST_STEP.match(source, position)) and (select := _list_step(step[0])):
            selectors.append(select)
        else:
            raise ExpressionError(f"{source!r} is not a path; use names, [0], [*], [1:3] or [?(@.a > 1)]")
        position = step.end()
    return selectors


def _child(step: str | int) -> _Selector:
    if isinstance(step, str):
        return lambda value: [value[step]] if isinstance(value, dict) and step in value else ()
    return lambda value: (
        [value[step]] if isinstance(value, list | tuple) and -len(value) <= step < len(value) else ()
    )


def _list_step(step: str) -> _Selector | None:
    if step in (".*", "[*]"):
        return _members
    if step.startswith(".."):
        select = _members if step == "..*" else _child(step[2:])
        return lambda value: (found for each in _descendants(value) for found in select(each))
    if bounds := _SLICE.fullmatch(step):
        part = slice(*(int(bound) if bound else None for bound in bounds.groups()))
        return lambda value: value[part] if isinstance(value, list | tuple) else ()
    if step.startswith("[?"):
        try:
            test = _Parser(step[2:-1], in_filter=True).whole()
        except ExpressionError as error:
            raise ExpressionError(f"this is not a path, because of its filter: {error}") from None
        return lambda value: (member for member in _members(value) if test({_MEMBER: member}))
    return None


def _members(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()


def _descendants(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        yield (each := pending.pop())
        pending += reversed(list(_members(each)))


def _bounded(source: str) -> str:
    if len(source) > MAX_LENGTH:
        raise ExpressionError(f"an expression has {len(source)} characters, the limit is {MAX_LENGTH}")
    return source


def placeholder_path(inner: str) -> Path:
    inner = inner.strip()
    return Path(inner if inner.startswith("$") else f"${inner}" if inner.startswith("[") else f"$.{inner}")


def _number(value: Any) -> Decimal | None:
    """Money travels as decimal text, so such text counts as a number."""
    if type(value) in (int, float) or (type(value) is str and _DECIMAL.fullmatch(value)):
        number = Decimal(str(value))
        return None if number.is_nan() else number
    return None


def equal(left: Any, right: Any) -> bool:
    if type(left) is type(right):
        return bool(left == right)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return list(left) == list(right)
    return (number := _number(left)) is not None and number == _number(right)


def equality_key(value: Any) -> Hashable:
    """Values that are `equal` have the same key. Others may too: all lists and objects share one."""
    if isinstance(value, dict | list | tuple):
        return ...
    return value if (number := _number(value)) is None else number


class Pin(NamedTuple):
    """Something that a condition cannot hold without: a value at this path with one of these equality keys."""

    path: Path
    keys: frozenset[Hashable]


def _ordering(test: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def compare(left: Any, right: Any) -> bool:
        if type(left) in (int, float) and type(right) in (int, float):
            return test(left, right)
        first, second = _number(left), _number(right)
        if first is not None and second is not None:
            return test(first, second)
        return isinstance(left, str) and isinstance(right, str) and test(left, right)

    return compare


def _within(left: Any, right: Any) -> bool:
    if isinstance(right, list | tuple):
        return any(equal(left, member) for member in right)
    return isinstance(left, str) and isinstance(right, str | dict) and left in right


_COMPARISONS: Final[dict[str, Callable[[Any, Any], bool]]] = {
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "in": _within,
    "not in": lambda left, right: not _within(left, right),
}


class _Parser:
    """Recursive descent, loosest binding first: or, and, not, a comparison."""

    def __init__(self, source: str, *, in_filter: bool = False) -> None:
        self.source, self.in_filter = source, in_filter
        self.tokens = _TOKEN.findall(_bounded(source))[::-1]
        self.paths: list[Path] = []
        self.pins: dict[_Getter, list[Pin]] = {}
        self._literals: dict[_Getter, Any] = {}

    def whole(self) -> _Getter:
        test = self.either(0)
        if self.tokens:
            raise self.unexpected("a comparison, 'and' or 'or'")
        return test

    def either(self, depth: int) -> _Getter:
        tests = [self.both(depth)]
        while self.take("or"):
            tests.append(self.both(depth))
        if len(tests) == 1:
            return tests[0]

        def one_holds(scope: Scope) -> bool:
            return any(test(scope) for test in tests)

        ways = [{pin.path.steps: pin for pin in self.pins.get(test, ())} for test in tests]
        self.pins[one_holds] = [
            Pin(pin.path, frozenset(key for way in ways for key in way[steps].keys))
            for steps, pin in ways[0].items()
            if all(steps in way for way in ways)
        ]
        return one_holds

    def both(self, depth: int) -> _Getter:
        tests = [self.negation(depth)]
        while self.take("and"):
            tests.append(self.negation(depth))
        if len(tests) == 1:
            return tests[0]

        def all_hold(scope: Scope) -> bool:
            return all(test(scope) for test in tests)

        self.pins[all_hold] = [pin for test in tests for pin in self.pins.get(test, ())]
        return all_hold

    def negation(self, depth: int) -> _Getter:
        self.check_depth(depth)
        if self.take("not"):
            negated = self.negation(depth + 1)
            return lambda scope: not negated(scope)
        if self.take("("):
            inner = self.either(depth + 1)
            self.expect(")")
            return inner
        return self.comparison(depth)

    def comparison(self, depth: int) -> _Getter:
        known, left = len(self.paths), self.operand(depth)
        if self.take("not"):
            self.expect("in")
            compare = _COMPARISONS["not in"]
        elif self.tokens and self.tokens[-1] in _COMPARISONS:
            compare = _COMPARISONS[self.tokens.pop()]
        else:
            return left
        right = self.operand(depth)

        def test(scope: Scope) -> bool:
            first, second = left(scope), right(scope)
            return first is not MISSING and second is not MISSING and compare(first, second)

        if len(self.paths) == known + 1 and self.paths[-1].plain:
            wanted = self._literals.get(right, self._literals.get(left))
            if compare is equal:
                self.pins[test] = [Pin(self.paths[-1], frozenset([equality_key(wanted)]))]
            elif compare is _within and right in self._literals and isinstance(wanted, list):
                self.pins[test] = [Pin(self.paths[-1], frozenset(map(equality_key, wanted)))]
        return test

    def operand(self, depth: int) -> _Getter:
        if self.in_filter and self.tokens and self.tokens[-1].startswith(("@", "$")):
            if self.tokens[-1].startswith(("@.", "@[")) or self.tokens[-1] == "@":
                return Path(f"$.{_MEMBER}{self.tokens.pop()[1:]}").find
            raise self.unexpected("a path from the list's member, such as @.price")
        if self.tokens and self.tokens[-1].startswith("$"):
            token = self.tokens.pop()
            self.paths.append(placeholder_path(token[2:-1]) if token.startswith("${") else Path(token))
            return self.paths[-1].find
        value = self.literal(depth)

        def constant(_: Scope) -> Any:
            return value

        self._literals[constant] = value
        return constant

    def literal(self, depth: int) -> Any:
        self.check_depth(depth)
        if self.take("["):
            return self.members("]", lambda: self.literal(depth + 1))
        if self.take("{"):
            return dict(self.members("}", lambda: self.pair(depth + 1)))
        token = self.tokens[-1] if self.tokens else ""
        try:
            if token in _WORDS:
                value: Any = _WORDS[token]
            elif len(token) > 1 and token[0] == "'":
                value = re.sub(r"\\(.)", r"\1", token[1:-1])
            elif re.fullmatch(f"{_QUOTED}|{_NUMBER}", token):
                value = json.loads(token)
            else:
                raise ValueError(token)
        except ValueError:
            raise self.unexpected("a path such as $.input.amount, a number or quoted text") from None
        self.tokens.pop()
        return value

    def pair(self, depth: int) -> tuple[str, Any]:
        key = self.literal(depth)
        self.expect(":")
        return str(key), self.literal(depth)

    def members(self, closing: str, member: Callable[[], Any]) -> list[Any]:
        found: list[Any] = []
        while not self.take(closing):
            if found and not self.take(","):
                raise self.unexpected(f"',' or {closing!r}")
            found.append(member())
        return found

    def take(self, token: str) -> bool:
        if self.tokens and self.tokens[-1] == token:
            self.tokens.pop()
            return True
        return False

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected(repr(token))

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ExpressionError(f"a condition nests more than {MAX_DEPTH} deep; flatten it")

    def unexpected(self, wanted: str) -> ExpressionError:
        token = self.tokens[-1] if self.tokens else ""
        spelling = _SPELLINGS.get(token) or (token.lower() if token in ("AND", "OR", "NOT", "IN") else "")
        remedy = f"write {spelling!r}" if spelling else f"expected {wanted}"
        return ExpressionError(f"in {self.source!r}, found {repr(token) if token else 'the end'}; {remedy}")


class Condition:
    """A test such as `$.input.budget > 5000000 and not $.user.role in ["admin"]`."""

    __slots__ = ("_test", "paths", "pins", "roots", "source")

    def __init__(self, source: str) -> None:
        parser = _Parser(source)
        self.source = source
        self._test = parser.whole()
        self.paths, self.pins = tuple(parser.paths), tuple(parser.pins.get(self._test, ()))
        self.roots = frozenset(path.root for path in self.paths)

    def holds(self, scope: Scope) -> bool:
        """A missing path makes its comparison false. A path alone holds unless it is empty, 0 or false."""
        return bool(self._test(scope))
