"""Reading a project's files, and again whenever they change.

It polls. That is the one way that sees an editor's save, a network folder and a ConfigMap's swap of links alike.
"""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from hyperframes.protocol.documents import Problem, ProjectError
from hyperframes.protocol.errors import UnavailableError
from hyperframes.protocol.team import AGENTS_FILE, BUILT_IN, DEBUGGING, Files
from hyperframes.sdk.bus import now
from hyperframes.sdk.logs import Log

if TYPE_CHECKING:
    from hyperframes.sdk.publications import Publications

_POLL_SECONDS = 0.4
_SUFFIXES = (".yaml", ".yml", ".json")


@cache
def built_in_folder() -> Path:
    spec = find_spec("hyperframes.builtin")
    return Path(next(iter(spec.submodule_search_locations or ()))) if spec else Path(os.devnull)


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []


def project_paths(folder: Path) -> dict[str, str]:
    """Where each of a project's files is, by the name that messages give it.

    Every process asks several times a second, and plain strings cost a fifth of what `Path` does.
    """
    built_in = built_in_folder()
    folders = {f"{BUILT_IN}{name}/": f"{built_in}/{name}" for name in ("agents", "rules", "workflows")}
    folders |= {f"{name}/": f"{folder}/{name}" for name in ("rules", "workflows")}
    paths = {
        prefix + name: f"{parent}/{name}"
        for prefix, parent in folders.items()
        for name in _names_in(parent)
        if name[0] not in ".#" and name.lower().endswith(_SUFFIXES)
    }
    paths |= {DEBUGGING + name: f"{folder}/{DEBUGGING}{name}" for name in _names_in(f"{folder}/{DEBUGGING}")}
    return paths | {AGENTS_FILE: f"{folder}/{AGENTS_FILE}"}


def read_files(folder: Path) -> Files:
    files = {}
    for name, path in project_paths(folder).items():
        try:
            with suppress(FileNotFoundError):
                files[name] = Path(path).read_bytes()
        except OSError as error:
            raise ProjectError([Problem(name, 1, f"cannot be read: {error.strerror}")]) from error
    return files


def stamp[P: (str, Path)](paths: Iterable[P]) -> list[tuple[P, int, int, int]]:
    """Differs whenever one of these files does."""
    stamps = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            stamps.append((path, status.st_ino, status.st_mtime_ns, status.st_size))
    return stamps


def laid_over(files: Files, published: Files) -> Files:
    """A published file that has no namesake comes where one on disk would, as rules apply in that order."""
    merged = {**files, **published}
    if published.keys() <= files.keys():
        return merged
    return dict(sorted(merged.items(), key=lambda file: (not file[0].startswith(BUILT_IN), file[0])))


class ProjectWatch[T]:
    def __init__(
        self, folder: Path, load: Callable[[Files], T], log: Log, publications: Publications | None = None
    ) -> None:
        self._folder, self._load, self._log = folder, load, log
        self._stamp = self._look()
        self.publications = publications
        self.published: Files | None = None
        """What lies over the files. None until it has been read."""
        self.current = load(read_files(folder))
        """The last set of files that had no problem."""
        self.as_of = 0
        """`current` holds every change made before this time, in milliseconds."""
        self.problems: list[Problem] = []
        self.on_change: list[Callable[[], None]] = []
        self._refreshing = asyncio.Lock()

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(UnavailableError):
                await self.refresh()

    async def caught_up(self) -> None:
        """Wait until `current` includes the published versions. Act on nothing before that."""
        while self.published is None:
            try:
                await self.refresh()
            except UnavailableError:
                await asyncio.sleep(0.1)

    async def refresh(self) -> None:
        async with self._refreshing:
            began = now()
            published = await self.publications.read() if self.publications else {}
            if self._look() != self._stamp or published != (self.published or {}):
                await self._reload(published)
            self.published, self.as_of = published, began

    async def _reload(self, published: Files) -> None:
        # An editor that empties a file before writing it must not be caught halfway.
        while (seen := self._look()) != self._stamp:
            self._stamp = seen
            await asyncio.sleep(0.1)
        problems = await self._try(published)
        # At start there is no last good set, and one version that no longer fits must not take the others along.
        if self.published is None and (unfit := {problem.file for problem in problems}):
            await self._try({path: text for path, text in published.items() if path not in unfit})
        self.problems = problems
        if problems:
            self._log.error("project_refused", problems=[str(problem) for problem in problems])
        for callback in self.on_change:
            callback()

    async def _try(self, published: Files) -> list[Problem]:
        try:
            self.current = await asyncio.to_thread(
                lambda: self._load(laid_over(read_files(self._folder), published))
            )
        except ProjectError as error:
            return error.problems
        return []

    def _look(self) -> object:
        return stamp(project_paths(self._folder).values())
