"""Reading a project's files, and again whenever they change.

It polls. That is the one way that sees an editor's save, a network folder and a ConfigMap's swap of links alike.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Generic, TypeVar

from hyperframes.protocol.documents import Problem, ProjectError
from hyperframes.protocol.team import AGENTS_FILE, BUILT_IN, DEBUGGING, Files
from hyperframes.sdk.logs import Log

_POLL_SECONDS = 0.4
_SUFFIXES = (".yaml", ".yml", ".json")

T = TypeVar("T")


def built_in_folder() -> Path:
    spec = find_spec("hyperframes.builtin")
    return Path(next(iter(spec.submodule_search_locations or ()))) if spec else Path(os.devnull)


def project_paths(folder: Path) -> dict[str, Path]:
    """Where each of a project's files is, by the name that messages give it."""
    built_in = built_in_folder()
    folders = {f"{BUILT_IN}{name}/": built_in / name for name in ("agents", "rules", "workflows")}
    folders |= {f"{name}/": folder / name for name in ("rules", "workflows")}
    paths = {
        prefix + path.name: path
        for prefix, parent in folders.items()
        for path in sorted(parent.glob("[!.#]*"))
        if path.suffix.lower() in _SUFFIXES
    }
    paths |= {DEBUGGING + path.name: path for path in (folder / DEBUGGING).glob("*")}
    return paths | {AGENTS_FILE: folder / AGENTS_FILE}


def read_files(folder: Path) -> Files:
    files = {}
    for name, path in project_paths(folder).items():
        try:
            with suppress(FileNotFoundError):
                files[name] = path.read_bytes()
        except OSError as error:
            raise ProjectError([Problem(name, 1, f"cannot be read: {error.strerror}")]) from error
    return files


def stamp(paths: list[Path]) -> list[tuple[Path, int, int, int]]:
    """Differs whenever one of these files does."""
    stamps = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            stamps.append((path, status.st_ino, status.st_mtime_ns, status.st_size))
    return stamps


class ProjectWatch(Generic[T]):
    def __init__(self, folder: Path, load: Callable[[Files], T], log: Log) -> None:
        self._folder, self._load, self._log = folder, load, log
        self._stamp = self._look()
        self.current = load(read_files(folder))
        """The last set of files that had no problem."""
        self.problems: list[Problem] = []
        self.on_change: list[Callable[[], None]] = []

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._look() != self._stamp:
                await self._reload()

    async def _reload(self) -> None:
        # An editor that empties a file before writing it must not be caught halfway.
        while (seen := self._look()) != self._stamp:
            self._stamp = seen
            await asyncio.sleep(0.1)
        try:
            self.current = await asyncio.to_thread(lambda: self._load(read_files(self._folder)))
            self.problems = []
        except ProjectError as error:
            self.problems = error.problems
            self._log.error("project_refused", problems=[str(problem) for problem in error.problems])
        for callback in self.on_change:
            callback()

    def _look(self) -> object:
        return stamp(list(project_paths(self._folder).values()))
