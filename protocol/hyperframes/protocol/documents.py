"""Configuration files as data that remembers its line numbers, so that a problem names file, line and remedy."""

import codecs
import difflib
import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from hyperframes.protocol.errors import SetupError

MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_VALUES = 1_000_000
MAX_DEPTH = 100
MAX_PROBLEMS = 100
_MOST_DIGITS = 100
_SAFE_DEPTH = 2000
_TAG = "tag:yaml.org,2002:"
# YAML reads these otherwise than JSON does: a character escaped as two halves, and some that it takes for breaks.
_JSON_ONLY = re.compile(
    r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|[\x7f-\x9f\u2028\u2029\ufffe\uffff]"
)
_VERSION_KEYS = ("version", "retired")

Location = Sequence[str | int]


class Section(BaseModel):
    """A part of a configuration file. A misspelt key is an error, since ignoring it could drop a safeguard."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    message: str
    warning: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {'warning: ' if self.warning else ''}{self.message}"


class ProjectError(SetupError):
    code = "bad_project"

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = list(problems)


def suggestion(found: str, known: Iterable[str]) -> str:
    """The end of a message about a name that does not exist."""
    names = sorted(known)
    if close := difflib.get_close_matches(found, names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(names[:20])}" if names else "none is defined"


class _Loader(yaml.CSafeLoader):
    """Reads scalars as JSON would: `no`, `12:30`, `010` and `2024-06-01` stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


_SCALARS: dict[str, re.Pattern[str]] = {}
for _tag, _pattern, _first in (
    ("bool", r"true|True|TRUE|false|False|FALSE", "tTfF"),
    ("int", r"[-+]?(?:0|[1-9][0-9_]*)", "-+0123456789"),
    ("float", r"[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)|[-+]?[0-9]+\.[0-9]+", "-+0123456789"),
    ("null", r"~|null|Null|NULL|", ["~", "n", "N", ""]),
):
    _SCALARS[_TAG + _tag] = re.compile(rf"(?:{_pattern})\Z")
    _Loader.add_implicit_resolver(_TAG + _tag, _SCALARS[_TAG + _tag], list(_first))
_Loader.add_implicit_resolver(_TAG + "merge", re.compile(r"<<\Z"), ["<"])
_OWN_TAGS = {yaml.ScalarNode: _TAG + "str", yaml.SequenceNode: _TAG + "seq", yaml.MappingNode: _TAG + "map"}


def text_of(content: bytes, errors: str = "strict") -> str:
    """UTF-8, or the UTF-16 that some Windows editors write."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig", errors)


def _json_as_yaml(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        character = json.loads(f'"{found[0]}"')
        return f"\\U{ord(character):08x}"

    # Tabs may indent JSON but not YAML, and cannot occur inside a JSON string.
    return _JSON_ONLY.sub(escape, text.replace("\t", " "))


class Document:
    """One YAML or JSON file. Its data is what JSON can hold, and nothing else."""

    def __init__(self, file: str, content: bytes) -> None:
        self.file = file
        if len(content) > MAX_FILE_BYTES:
            raise ProjectError([Problem(file, 1, f"the file is over {MAX_FILE_BYTES} bytes; split it")])
        try:
            text = text_of(content)
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise ProjectError([Problem(file, line, "this is not UTF-8; save the file as UTF-8")]) from error
        content = (_json_as_yaml(text) if file.lower().endswith(".json") else text).encode()
        loader = _Loader(content)
        try:
            self._check_depth(content)
            self._node = loader.get_single_node()
            self._check_nodes()
            self.data: Any = loader.construct_document(self._node) if self._node else None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cause = " ".join(filter(None, (error.context, error.problem)))
            message = f"{cause}; check the indentation, and quote text that holds : # {{ or ["
            raise ProjectError([Problem(file, line, message)]) from error
        except (yaml.YAMLError, UnicodeDecodeError) as error:
            line = content.count(b"\n", 0, getattr(error, "position", 0)) + 1
            raise ProjectError([Problem(file, line, f"{str(error).splitlines()[0]}; remove it")]) from error

    def _check_depth(self, content: bytes) -> None:
        """Before composing, which recurses in C and would crash the process."""
        longest_line = max(map(len, content.splitlines()), default=0)
        if content.count(b"[") + content.count(b"{") + longest_line < _SAFE_DEPTH:
            return
        depth = 0
        for event in yaml.parse(content, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._at(event, f"values nest more than {MAX_DEPTH} deep; flatten them")

    def _check_nodes(self) -> None:
        pending, count = [(self._node, 0, "")] if self._node else [], 0
        while pending:
            node, depth, under = pending.pop()
            count += 1
            if count > MAX_VALUES or depth > MAX_DEPTH:
                limits = f"over {MAX_VALUES:,} values or nests over {MAX_DEPTH} deep, aliases included"
                raise self._at(node, f"the file has {limits}; remove some")
            if node.tag != _OWN_TAGS[type(node)]:
                self._check_scalar(node, under)
            elif isinstance(node, yaml.SequenceNode):
                pending += [(member, depth + 1, under) for member in node.value]
            elif isinstance(node, yaml.MappingNode):
                self._check_keys([key for key, _ in node.value])
                pending += [(value, depth + 1, key.value) for key, value in node.value]

    def _check_scalar(self, node: Any, under: str) -> None:
        form = _SCALARS.get(node.tag) if isinstance(node, yaml.ScalarNode) else None
        if form is None or not form.match(node.value):
            raise self._at(node, "a value cannot start with ! or be << here; put it in quotes")
        is_float = node.tag == _TAG + "float"
        if len(node.value) > _MOST_DIGITS or (is_float and not math.isfinite(float(node.value))):
            raise self._at(node, "this number is too large; put it in quotes")
        if is_float and under in _VERSION_KEYS and re.fullmatch(r"\d+\.\d+0", node.value):
            node.tag = _TAG + "str"  # As a number, version 1.10 would become 1.1.

    def _check_keys(self, keys: list[Any]) -> None:
        seen = set()
        for key in keys:
            if not isinstance(key, yaml.ScalarNode):
                raise self._at(key, "a key must be a name; put text that starts with { or [ in quotes")
            if key.value in seen:
                raise self._at(key, f"{key.value[:100]!r} occurs twice here; keep one")
            seen.add(key.value)
            if key.tag != _TAG + "merge":
                key.tag = _TAG + "str"

    def _at(self, marked: Any, message: str) -> ProjectError:
        return ProjectError([Problem(self.file, marked.start_mark.line + 1, message)])

    def problem(self, location: Location, message: str, *, warning: bool = False) -> Problem:
        """A problem at the deepest part of `location` that is in the file. Parts that are not are skipped."""
        node: Any = self._node
        line = node.start_mark.line if node else 0
        for part in location:
            if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == str(part):
                        node, line = value, key.start_mark.line
                        break
        return Problem(self.file, line + 1, message, warning)

    def parse[M: BaseModel](self, model: type[M], data: Any, at: Location = ()) -> M:
        """Validate `data`, which stands at `at` in this file."""
        try:
            return model.model_validate(data)
        except ValidationError as error:
            errors = error.errors(include_url=False, include_input=False)[:MAX_PROBLEMS]
            problems = [self._explain(model, found, (*at, *found["loc"])) for found in errors]
            raise ProjectError(problems) from error

    def _explain(self, model: type[BaseModel], error: Any, location: Location) -> Problem:
        name, within = (str(location[-1]), location[:-1]) if location else ("", ())
        if error["type"] == "missing":
            message = f"{name!r} is required; add it"
        elif error["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, _keys_of(model) - {name}, n=1)
            message = f"{name!r} is not a setting here; " + (
                f"did you mean {close[0]!r}?" if close else "remove it"
            )
        elif error["type"] in ("model_type", "model_attributes_type", "dict_type"):
            within, message = location, "write settings here, each as `name: value`"
        else:
            within, message = location, error["msg"].removeprefix("Value error, ")
        place = ".".join(map(str, within))
        return self.problem(location, f"{place}: {message}" if place else message)


@cache
def _keys_of(model: type[BaseModel]) -> frozenset[str]:
    schema = model.model_json_schema()
    parts = (schema, *schema.get("$defs", {}).values())
    return frozenset(key for part in parts for key in part.get("properties", ()))
