"""Configuration files as data that remembers its line numbers, so that a problem names file, line and remedy."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from hyperframes.protocol.errors import SetupError

MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_VALUES = 1_000_000
MAX_DEPTH = 100
_SAFE_DEPTH = 2000

Location = Sequence[str | int]
M = TypeVar("M", bound=BaseModel)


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


for _tag, _pattern, _first in (
    ("bool", r"true|True|TRUE|false|False|FALSE", "tTfF"),
    ("int", r"[-+]?(?:0|[1-9][0-9_]*)", "-+0123456789"),
    ("float", r"[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)|[-+]?[0-9]+\.[0-9]+", "-+0123456789"),
    ("null", r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    ("merge", r"<<", "<"),
):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), list(_first))


class Document:
    """One YAML or JSON file."""

    def __init__(self, file: str, content: bytes) -> None:
        self.file = file
        if len(content) > MAX_FILE_BYTES:
            raise ProjectError([Problem(file, 1, f"the file is over {MAX_FILE_BYTES} bytes; split it")])
        # Tabs may indent JSON but not YAML, and cannot occur inside a JSON string.
        content = content.expandtabs(1) if file.endswith(".json") else content
        loader = _Loader(content)
        try:
            self._check_depth(content)
            self._node = loader.get_single_node()
            self._check_size_and_keys()
            self.data: Any = loader.construct_document(self._node) if self._node else None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cause = " ".join(filter(None, (error.context, error.problem)))
            message = f"{cause}; check the indentation, and quote text that holds : # {{ or ["
            raise ProjectError([Problem(file, line, message)]) from error
        except (yaml.YAMLError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise ProjectError([Problem(file, 1, f"{cause}; save the file as UTF-8 YAML")]) from error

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

    def _check_size_and_keys(self) -> None:
        pending, count = [(self._node, 0)], 0
        while pending:
            node, depth = pending.pop()
            count += 1
            if count > MAX_VALUES or depth > MAX_DEPTH:
                raise self._at(node, "aliases expand to too much data, or refer to themselves; remove some")
            if isinstance(node, yaml.SequenceNode):
                pending += [(member, depth + 1) for member in node.value]
            elif isinstance(node, yaml.MappingNode):
                seen = set()
                for key, value in node.value:
                    if (name := str(key.value)) in seen:
                        raise self._at(key, f"{name!r} occurs twice here; keep one")
                    seen.add(name)
                    pending.append((value, depth + 1))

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

    def parse(self, model: type[M], data: Any, at: Location = ()) -> M:
        """Validate `data`, which stands at `at` in this file."""
        try:
            return model.model_validate(data)
        except ValidationError as error:
            problems = [self._explain(model, found, (*at, *found["loc"])) for found in error.errors()]
            raise ProjectError(problems) from error

    def _explain(self, model: type[BaseModel], error: Any, location: Location) -> Problem:
        name, within = (str(location[-1]), location[:-1]) if location else ("", ())
        if error["type"] == "missing":
            message = f"{name!r} is required; add it"
        elif error["type"] == "extra_forbidden":
            schema = model.model_json_schema()
            known = {
                key
                for part in (schema, *schema.get("$defs", {}).values())
                for key in part.get("properties", ())
            }
            close = difflib.get_close_matches(name, known - {name}, n=1)
            message = f"{name!r} is not a setting here; " + (
                f"did you mean {close[0]!r}?" if close else "remove it"
            )
        else:
            within, message = location, error["msg"].removeprefix("Value error, ")
        place = ".".join(map(str, within))
        return self.problem(location, f"{place}: {message}" if place else message)
