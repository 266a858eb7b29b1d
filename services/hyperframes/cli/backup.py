"""`backup` and `restore` of a local stack.

A running stack's two servers are paused while their files are copied. The copy is then what a power cut would
have left, at one instant for both, which is a state that every service recovers from.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec
import typer

from hyperframes.cli.display import Json, print_json, say
from hyperframes.protocol import names
from hyperframes.protocol.errors import RejectedError, SetupError, UnavailableError
from hyperframes.sdk.settings import STATE_FOLDER, Settings

_VERSION = 1
_MANIFEST = "backup.json"
_SERVERS = ("redis", "nats")
# The auditor's index is rebuilt, and the rest belongs to one start of the stack on one machine.
_LEFT_OUT = (
    "data/auditor",
    "logs",
    "held",
    "debugging",
    "stack.lock",
    "stack.json",
    "ports.json",
    "nats.conf",
    "redis.conf",
)
_ATTEMPTS = 5


class _Manifest(msgspec.Struct):
    version: int
    created_at: datetime | None = None
    files: int = 0


def backup(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE.zip]", dir_okay=False, help="By default, named after the time."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.zip", dir_okay=False, help="The same as FILE.zip.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Save the local stack's keys, ledger, artifacts and runs in one file. The stack may be up."""
    settings, created = Settings.of(names.LOCAL), datetime.now(UTC).replace(microsecond=0)
    target = file or out or Path(f"hyperframes-backup-{created:%Y%m%d-%H%M%S}.zip")
    if not (settings.state / "data" / "nats").is_dir():
        raise SetupError(
            f"no stack has run in {settings.project}; go to the project's folder", code="no_stack"
        )
    os.umask(0o077)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=target.parent) as work:
        copy, draft = Path(work, "state"), Path(work, "backup.zip")
        paths = _snapshot(settings, copy)
        with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            archive.writestr(_MANIFEST, msgspec.json.encode(_Manifest(_VERSION, created, len(paths))))
            for path in paths:
                archive.write(copy / path, f"state/{path}")
        _sync(draft)
        draft.replace(target)
    say(f"Wrote {target}. It holds the private keys and all data: keep it safe, and out of git.")
    if as_json:
        print_json({"path": str(target), "bytes": target.stat().st_size})


def _snapshot(settings: Settings, copy: Path) -> list[str]:
    """A copy counts only if nothing changed while it was made: a pause takes a moment, and a server may restart."""
    for _ in range(_ATTEMPTS):
        shutil.rmtree(copy, ignore_errors=True)
        with _paused(settings), suppress(FileNotFoundError):
            before = _listing(settings.state)
            for path, stamp in before.items():
                (copy / path).parent.mkdir(parents=True, exist_ok=True)
                if stamp is None:
                    (copy / path).mkdir(exist_ok=True)
                else:
                    shutil.copyfile(settings.state / path, copy / path)
            if _listing(settings.state) == before:
                return list(before)
    raise UnavailableError(
        "the stack's files keep changing; run `hyperframes down`, then back up", code="busy"
    )


def _listing(state: Path) -> dict[str, tuple[int, int] | None]:
    """Each file's size and time, and None for each folder."""
    listing: dict[str, tuple[int, int] | None] = {}
    for folder, folders, files in os.walk(state, followlinks=True):
        here = Path(folder).relative_to(state)
        # Hidden names are drafts and locks, and `temp-` is a rewrite of Redis's log that is under way.
        folders[:], files = (
            sorted(
                name
                for name in each
                if not name.startswith((".", "temp-")) and (here / name).as_posix() not in _LEFT_OUT
            )
            for each in (folders, files)
        )
        listing |= {(here / name).as_posix(): None for name in folders}
        for name in files:
            stat = Path(folder, name).stat()
            listing[(here / name).as_posix()] = stat.st_size, stat.st_mtime_ns
    return listing


@contextmanager
def _paused(settings: Settings) -> Iterator[None]:
    stack = settings.stack()
    pids = (
        [service.pid for service in stack.services if service.name in _SERVERS and service.pid]
        if stack
        else []
    )
    with ExitStack() as cleanup:
        if pids:
            # It wakes the servers when its input closes, even if this process is killed.
            waker = ["sh", "-c", 'read line; kill -CONT "$@"', "sh", *map(str, pids)]
            cleanup.enter_context(subprocess.Popen(waker, stdin=subprocess.PIPE, start_new_session=True))
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        yield


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE.zip", help="A file from `hyperframes backup`.")],
    force: Annotated[bool, typer.Option("--force", help="Set this folder's own data aside first.")] = False,
    as_json: Json = False,
) -> None:
    """Put a backup in this project's folder. Waiting runs go on at the next `hyperframes up`."""
    settings = Settings.of(names.LOCAL)
    state, aside = settings.state, None
    os.umask(0o077)
    with _locked(state), tempfile.TemporaryDirectory(prefix=".restore-", dir=settings.project) as work:
        in_use = (state / "data").exists() or (state / "keys").exists()
        if in_use and not force:
            message = (
                f"{state} has data of its own; restore in another folder, or add --force to set it aside"
            )
            raise SetupError(message, code="state_exists")
        manifest = _unpack(file, Path(work))
        if in_use:
            aside = state.rename(
                tempfile.mkdtemp(prefix=f"{STATE_FOLDER}-before-restore-", dir=settings.project)
            )
        else:
            shutil.rmtree(state)
        Path(work, "state").rename(state)
    say(f"Restored the stack as of {manifest.created_at}. Start it with `hyperframes up`.")
    if aside:
        say(
            f"What was here before is in {aside}, where `forget` does not reach; delete it once you are sure."
        )
    if as_json:
        print_json({"created_at": manifest.created_at, "set_aside": aside and str(aside)})


@contextmanager
def _locked(state: Path) -> Iterator[None]:
    """Keeps a stack from starting meanwhile."""
    state.mkdir(exist_ok=True)
    (state / ".gitignore").write_text("*\n")
    with (state / "stack.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                "the stack is up; stop it first with `hyperframes down`", code="stack_up"
            ) from None
        yield


def _unpack(file: Path, work: Path) -> _Manifest:
    """zipfile checks each member's checksum, makes no links, and keeps every path inside `work`."""
    try:
        with ZipFile(file) as archive:
            with archive.open(_MANIFEST) as member:
                manifest = msgspec.json.decode(member.read(65536), type=_Manifest)
            if manifest.version != _VERSION:
                raise RejectedError(f"{file} is a backup of version {manifest.version}; upgrade HyperFrames")
            members = [member for member in archive.infolist() if member.filename.startswith("state/")]
            if len(members) != manifest.files or "state/trust.json" not in archive.namelist():
                raise BadZipFile("some of its files are missing")
            if (needed := sum(member.file_size for member in members)) > shutil.disk_usage(work).free:
                raise SetupError(
                    f"the backup unpacks to {needed:,} bytes; free some disk space", code="disk_full"
                )
            for entry in members:
                _sync(Path(archive.extract(entry, work)))
    except (BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        message = f"{file} is damaged or is not from `hyperframes backup` ({error}); nothing was changed"
        raise RejectedError(message, code="bad_backup") from error
    (work / "state" / ".gitignore").write_text("*\n")
    return manifest


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
