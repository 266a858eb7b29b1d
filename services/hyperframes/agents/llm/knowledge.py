"""Knowledge bindings as text. Only the project's own documents can be bound: never its keys or settings."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import yaml

from hyperframes.agents.llm import providers
from hyperframes.agents.llm.messages import Binding
from hyperframes.sdk import BadInputError

SEARCHED_ONLY = "RECALL"
MAX_PREFIX_BYTES = 512 * 1024
MAX_BYTES = 16 * 1024**2
MAX_FILES = 2000

_STRUCTURED = (".json", ".yaml", ".yml")
_SUFFIXES = (".md", ".txt", ".csv", *_STRUCTURED)
_SETTINGS = ("agents.yaml", "channels.yaml", "models.yaml", "sources.yaml")
_HEADING = re.compile(r"(#{1,6})[ \t]+(.*)")
_FENCE = re.compile(r"[ \t]*+(`{3,}+(?!.*`)|~{3,})")


class Document(NamedTuple):
    layer: str
    source: str
    text: str


def documents(bindings: list[Binding], project: Path = Path()) -> list[Document]:
    """In the order of the bindings, and within a folder by name, so that the text is the same each time."""
    found: list[Document] = []
    root, size = project.resolve(), 0
    key_files = [provider.api_key_file for provider in providers.load(project).providers.values()]
    barred = {(root / name).resolve() for name in key_files if name}
    for binding in bindings:
        wanted = set(binding.keys)
        for source, path in _files(root, binding.source, barred):
            status = path.stat()
            if (size := size + status.st_size) > MAX_BYTES or len(found) >= MAX_FILES:
                limit = f"{MAX_BYTES // 1024**2} MB or {MAX_FILES:,} files"
                raise BadInputError(f"with {binding.source} the knowledge is over {limit}; bind less")
            text, keys = _text(path, source, tuple(binding.keys), (status.st_mtime_ns, status.st_size))
            wanted -= keys
            found += [Document(binding.layer, source, text)] if text else []
        if wanted:
            message = (
                f"{binding.source} has no top-level key or heading {min(wanted)!r}; correct its scopeKeys"
            )
            raise BadInputError(message)
    return list(dict.fromkeys(found))


def prefix(system: str, process: str, known: list[Document]) -> str:
    """The static layers. A layer of the project's own, such as INTENT, is a part of KNOWLEDGE."""
    layers = {"SYSTEM": [system], "PROCESS": [process], "KNOWLEDGE": []}
    for document in known:
        if document.layer != SEARCHED_ONLY:
            label = "" if document.layer in layers else f"{document.layer}: "
            part = f"## {label}{document.source}\n{document.text}"
            layers.get(document.layer, layers["KNOWLEDGE"]).append(part)
    text = "\n\n".join(f"# {name}\n" + "\n\n".join(parts) for name, parts in layers.items() if any(parts))
    if len(text.encode()) > MAX_PREFIX_BYTES:
        remedy = f"narrow it with scopeKeys, or give it the layer {SEARCHED_ONLY} so that it is searched"
        raise BadInputError(f"the knowledge for each call is over {MAX_PREFIX_BYTES // 1024} KB; {remedy}")
    return text


def _files(root: Path, source: str, barred: set[Path]) -> list[tuple[str, Path]]:
    named = root / source.replace("\\", "/")
    try:
        if not _may_be_bound(root, named, barred):
            remedy = "keep knowledge in a folder of the project, such as knowledge/"
            raise BadInputError(
                f"{source} is outside the project, hidden, a key or a settings file; {remedy}"
            )
        inside = sorted(named.rglob("*")) if named.is_dir() else [named]
        paths = [
            p
            for p in inside
            if p.suffix.lower() in _SUFFIXES and p.is_file() and _may_be_bound(root, p, barred)
        ]
    except OSError, ValueError, RuntimeError:
        paths = []
    if not paths:
        raise BadInputError(f"there is no {', '.join(_SUFFIXES)} file at {source}; correct the sourceRef")
    return [(path.relative_to(root).as_posix(), path) for path in paths]


def _may_be_bound(root: Path, path: Path, barred: set[Path]) -> bool:
    real = path.resolve()
    if real == root or not (real.is_relative_to(root) and path.is_relative_to(root)):
        return False
    # A mounted ConfigMap keeps its files in a folder whose name starts with two dots.
    parts = [part for part in real.relative_to(root).parts if not part.startswith("..")]
    hidden = any(part.startswith(".") for part in (*parts, *path.relative_to(root).parts))
    return not hidden and real not in barred and "/".join(parts).lower() not in _SETTINGS


@lru_cache(maxsize=MAX_FILES)
def _text(path: Path, source: str, keys: tuple[str, ...], _version: object) -> tuple[str, set[str]]:
    """The file's text, or with `keys` its parts of those names; and which of them it has."""
    suffix = path.suffix.lower()
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
        if not keys:
            return text, set()
        if suffix not in _STRUCTURED:
            return _sections(text, keys)
        data = json.loads(text) if suffix == ".json" else yaml.safe_load(text)
    except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
        remedy = f"save it as {suffix[1:].upper() if suffix in _STRUCTURED else 'text'} in UTF-8"
        raise BadInputError(f"{source} cannot be read ({type(error).__name__}); {remedy}") from None
    chosen = {str(k): value for k, value in data.items() if str(k) in keys} if isinstance(data, dict) else {}
    return yaml.safe_dump(chosen, allow_unicode=True, sort_keys=False).strip() if chosen else "", set(chosen)


def headings(text: str) -> Iterator[re.Match[str]]:
    """Markdown's headings. A comment in a block of code is none."""
    fence = ""
    for line in re.finditer(".+", text):
        if fence:
            fence = "" if line[0].strip().startswith(fence) else fence
        elif opened := _FENCE.match(line[0]):
            fence = opened[1]
        elif heading := _HEADING.match(text, line.start()):
            yield heading


def _sections(text: str, keys: tuple[str, ...]) -> tuple[str, set[str]]:
    """Each heading that is named, down to the next that is as high."""
    by_title = {key.casefold(): key for key in keys}
    parts, found, start, depth = [], set(), None, 0
    for heading in headings(text):
        if start is not None and len(heading[1]) <= depth:
            parts.append(text[start : heading.start()])
            start = None
        if key := by_title.get(heading[2].strip().casefold()):
            found.add(key)
            if start is None:
                start, depth = heading.start(), len(heading[1])
    return "".join([*parts, text[start:] if start is not None else ""]).strip(), found
