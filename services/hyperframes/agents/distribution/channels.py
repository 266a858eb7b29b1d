"""Reads a project's channels.yaml. Errors name the line and the remedy, and never quote a setting's value."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hyperframes.agents.distribution.settings import TYPES, Channel

FILE_NAME = "channels.yaml"
_MAX_BYTES = 1_000_000
_SHAPE = "write `channels:` and, indented under it, each channel's name with its settings"
_PATTERNS = {"host": "give the server's name alone, and its port as `port`"}


class ChannelError(Exception):
    """One line for each fault in channels.yaml."""


def check_channels(project: Path) -> list[str]:
    """The names of a project's channels, if all are valid. No secret is read and nothing is contacted."""
    channels = ChannelFile(project)
    faults = []
    for name in channels.names:
        try:
            channels.channel(name)
        except ChannelError as error:
            faults.append(str(error))
    if faults:
        raise ChannelError("\n".join(faults))
    return channels.names


class _Loader(yaml.SafeLoader):
    """Leaves each value as it was written, so that `no` and `0123` mean what their setting takes them to."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        return super().construct_object(node, deep)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem="this name is used twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return node


class ChannelFile:
    """Channels are validated one by one, so that a fault in one does not stop the others."""

    def __init__(self, project: Path) -> None:
        self._root, document = _parse(project / FILE_NAME)
        if not isinstance(document, dict) or (document and "channels" not in document):
            raise ChannelError(f"{FILE_NAME}:{self._line()}: there is no `channels:`; {_SHAPE}")
        for key in document:
            if key not in ("channels", "version") and not str(key).startswith("x-"):
                raise ChannelError(f"{FILE_NAME}:{self._line(key)}: `{key}` is out of place; {_SHAPE}")
        if document.get("version", "1") != "1":
            raise ChannelError(f"{FILE_NAME}:{self._line('version')}: this release reads only `version: 1`")
        self._entries = document.get("channels") or {}
        if not isinstance(self._entries, dict) or None in self._entries:
            raise ChannelError(f"{FILE_NAME}:{self._line('channels')}: channels need names; {_SHAPE}")
        self.names: list[str] = list(self._entries)

    def channel(self, name: str) -> Channel:
        entry = self._entries[name]
        if not isinstance(entry, dict):
            raise ChannelError(self.fault(name, (), "has no settings; indent `type` and `role` under it"))
        model = TYPES.get(str(entry.get("type")).lower().replace("-", "_"))
        if model is None:
            raise ChannelError(self.fault(name, ("type",), f"must be one of {', '.join(TYPES)}"))
        try:
            return model.model_validate(entry)
        except ValidationError as error:
            faults = (self.fault(name, detail["loc"], _explain(detail, model)) for detail in error.errors())
            raise ChannelError("\n".join(faults)) from None

    def fault(self, name: str, path: tuple[str | int, ...], problem: str) -> str:
        setting = ".".join(part for part in path if isinstance(part, str))
        subject = f"`{setting}` of channel {name}" if setting else f"channel {name}"
        return f"{FILE_NAME}:{self._line('channels', name, *path)}: {subject} {problem}"

    def _line(self, *path: str | int) -> int:
        node, line = self._root, 0
        for part in path:
            pairs = node.value if isinstance(node, yaml.MappingNode) else []
            for key, value in pairs:
                if key.value == part:
                    node, line = value, key.start_mark.line
        return line + 1


def _parse(path: Path) -> tuple[yaml.Node | None, Any]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ChannelError(
                f"{FILE_NAME}:1: the file is over 1 MB; it should hold only channels' settings"
            )
        loader = _Loader(path.read_bytes())
        root = loader.get_single_node()
        return root, (root and loader.construct_document(root)) or {}
    except FileNotFoundError:
        return None, {}
    except OSError as error:
        raise ChannelError(
            f"{FILE_NAME}:1: {error.strerror}; make it a file that this user can read"
        ) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        remedy = "check the names, quotes and indentation (spaces, not tabs)"
        raise ChannelError(f"{FILE_NAME}:{line}: {error.problem}; {remedy}") from None
    except yaml.YAMLError, RecursionError:
        raise ChannelError(f"{FILE_NAME}:1: this is not YAML text; save the file as UTF-8") from None


def _explain(detail: ErrorDetails, model: type[Channel]) -> str:
    setting = str(detail["loc"][-1]) if detail["loc"] else ""
    match detail["type"]:
        case "missing" if setting == "role":
            return "is missing; say what its readers may see, such as `role: analyst` or `role: admin`"
        case "missing":
            return "is missing; add it"
        case "extra_forbidden" if len(detail["loc"]) > 1:
            return "is not a setting; write a secret with `env` or `file`, and a field with `from` and `as`"
        case "extra_forbidden":
            known = [field.alias or name for name, field in model.model_fields.items()]
            close = get_close_matches(setting.lower(), known, n=1)
            return "is not a setting; " + (f"write `{close[0]}`" if close else f"use {', '.join(known)}")
        case "value_error":
            return str(detail["ctx"]["error"])
        case "string_pattern_mismatch":
            return f"is malformed; {_PATTERNS.get(setting, 'give the id alone, not a link that holds it')}"
        case _:
            return f"is not valid; {detail['msg'].replace('Input', 'it', 1)}"
