"""The part of a project's folder that a deployment carries: its definitions, and none of its code, data or keys."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hyperframes.protocol.project import Project
from hyperframes.protocol.team import AGENTS_FILE
from hyperframes.provisioner.keystore import write_private

SETTINGS_FILES = (AGENTS_FILE, "channels.yaml", "models.yaml", "sources.yaml")
DEFINITION_FOLDERS = ("rules/", "workflows/")
TEMPLATES = "templates"

_KNOWLEDGE = "knowledge"
_KNOWLEDGE_SUFFIXES = (".md", ".txt", ".csv", ".json", ".yaml", ".yml")


def bundle_of(folder: Path, project: Project) -> dict[str, bytes]:
    """Each file's content by its path in the project. A link that leads out of it, or to a hidden file, is left out."""
    root = folder.resolve()
    bound = {
        root / source.replace("\\", "/")
        for workflow in project.workflows.values()
        for key, source in texts_in(workflow.model_dump(by_alias=False))
        if key == "source_ref"
    }
    sources = sorted(path for path in {root / _KNOWLEDGE, *bound} if _is_own(path, root))
    found = [path for source in sources for path in (source, *sorted(source.rglob("*")))]
    assets = [path for path in found if path.suffix.lower() in _KNOWLEDGE_SUFFIXES]
    assets += sorted((root / TEMPLATES).rglob("*"))
    paths = [*(root / name for name in SETTINGS_FILES), *(path for path in assets if _is_own(path, root))]
    files = {name: content for name, content in project.files.items() if name.startswith(DEFINITION_FOLDERS)}
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()} | files


def texts_in(data: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every plain value of a document, with the key that it is under."""
    if isinstance(data, dict | list | tuple):
        for name, child in data.items() if isinstance(data, dict) else ((key, each) for each in data):
            yield from texts_in(child, str(name))
    elif data is not None:
        yield key, str(data)


def mirror(files: Mapping[str, bytes], folder: Path) -> None:
    """Make a folder hold just these files. One that is unchanged is left alone, so nobody reloads it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if not (folder / name).is_file() or (folder / name).read_bytes() != content:
            write_private(folder / name, content, durable=True)
    for path in list(folder.rglob("*")):
        if path.is_file() and path.relative_to(folder).as_posix() not in files:
            path.unlink()


def _is_own(path: Path, root: Path) -> bool:
    return all(
        root in each.parents and not any(part.startswith(".") for part in each.relative_to(root).parts)
        for each in (path, path.resolve())
    )
