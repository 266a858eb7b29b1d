"""The project's sources.yaml. Secrets come from the environment and appear in no frame or message."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from hyperframes.agents.finance.request import Layout
from hyperframes.sdk import BadInputError

FILE = "sources.yaml"
DEFAULT_SOURCE = "erp"
DEFAULT_SANDBOX = "sandbox"
Scalar = str | int | bool


class Common(Layout):
    """The layout fields are defaults for runs that read this source."""

    sandbox: str | None = None
    roles: list[str] | None = None
    timeout_seconds: float = Field(default=60, gt=0, le=600)


class FileSource(Common):
    type: Literal["file"]
    path: str


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    next: str | None = None
    cursor: str | None = None
    cursor_param: str = "cursor"
    page_param: str | None = None
    first_page: int = 1
    offset_param: str | None = None
    total: str | None = None
    max_pages: int = Field(default=10_000, gt=0)


class Web(Common):
    headers: dict[str, str] = {}
    username: str | None = None
    password: str = ""
    records: str | None = None


class HttpSource(Web):
    type: Literal["http"]
    url: str
    params: dict[str, Scalar] = {}
    paging: Paging = Paging()


class SoapSource(Web):
    type: Literal["soap"]
    wsdl: str
    operation: str
    arguments: dict[str, Any] = {}


class SqlSource(Common):
    type: Literal["sql"]
    url: str
    password: str | None = None
    query: str


Source = FileSource | HttpSource | SoapSource | SqlSource


def choose_source(
    project: Path, name: str | None, *, test: bool, roles: tuple[str, ...]
) -> tuple[str, Source]:
    """A test run gets the sandbox or an error, never the real source."""
    entries = _entries(project)
    if name is None and DEFAULT_SOURCE not in entries and not (test and DEFAULT_SANDBOX in entries):
        raise BadInputError(
            f"there is no ledger to read. Pass --file ledger=PATH, or name a `source` from {FILE}"
            + (f": {', '.join(entries)}." if entries else ".")
        )
    if name is not None and name not in entries:
        raise BadInputError(f"{FILE} has no source {name!r}. It has: {', '.join(entries) or 'none'}.")
    name = name or DEFAULT_SOURCE
    if test and name not in {entry.get("sandbox") for entry in entries.values()}:
        sandbox = entries.get(name, {}).get("sandbox", DEFAULT_SANDBOX)
        if not isinstance(sandbox, str) or sandbox not in entries:
            raise BadInputError(
                f"a campaign_id that starts with TEST reads the sandbox in place of {name!r}, but {FILE} has "
                f"no source {sandbox!r}. Add it."
            )
        name = sandbox
    source = _parsed(name, entries[name])
    if source.roles is not None and not {"admin", *source.roles} & set(roles):
        raise BadInputError(f"source {name!r} is only for the roles {', '.join(['admin', *source.roles])}.")
    return name, source


def is_sandbox(project: Path, name: str) -> bool:
    return name == DEFAULT_SANDBOX or any(
        entry.get("sandbox") == name for entry in _entries(project).values()
    )


def _entries(project: Path) -> dict[str, dict[str, Any]]:
    if not (project / FILE).exists():
        return {}
    try:
        document = yaml.safe_load((project / FILE).read_bytes()) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)  # The error's own text would quote the line.
        raise BadInputError(f"{FILE} is not valid YAML near line {mark.line + 1 if mark else 1}.") from None
    entries = document.get("sources") if isinstance(document, dict) else None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise BadInputError(f"{FILE} must hold `sources:`, with each source's settings under its name.")
    if document.get("version", 1) != 1:
        raise BadInputError(f"{FILE} is of a version that this release cannot read; it reads version 1.")
    return {str(name): entry for name, entry in entries.items()}


def _parsed(name: str, entry: dict[str, Any]) -> Source:
    adapter: TypeAdapter[Source] = TypeAdapter(Annotated[Source, Field(discriminator="type")])
    try:
        return adapter.validate_python(_with_environment(entry, name))
    except ValidationError as error:
        wrong = "; ".join(f"{'.'.join(map(str, e['loc'][1:])) or 'type'}: {e['msg']}" for e in error.errors())
        raise BadInputError(f"source {name!r} in {FILE}: {wrong}.") from None


def _with_environment(node: Any, name: str) -> Any:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise BadInputError(
                f"source {name!r} needs {match[1]} in the finance agent's environment. Set it."
            )
        return os.environ[match[1]]

    if isinstance(node, dict):
        return {key: _with_environment(child, name) for key, child in node.items()}
    if isinstance(node, list):
        return [_with_environment(child, name) for child in node]
    return re.sub(r"\$\{(\w+)\}", value, node) if isinstance(node, str) else node
