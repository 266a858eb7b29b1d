"""Finding the NATS and Redis servers, and getting them from the system's package source if they are missing."""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from hyperframes.protocol.errors import SetupError

_APT_SECONDS = 240


class _Kind(NamedTuple):
    title: str
    setting: str
    programs: tuple[str, ...]
    packages: tuple[str, ...]
    oldest: tuple[int, int]
    elsewhere: str


NATS = _Kind("NATS", "HYPERFRAMES_NATS_SERVER", ("nats-server",), ("nats-server",), (2, 9), "nats-server")
REDIS = _Kind(
    "Redis",
    "HYPERFRAMES_REDIS_SERVER",
    ("redis-server", "valkey-server"),
    ("redis-server", "redis-tools", "liblzf1", "libjemalloc2", "libatomic1"),
    (7, 0),
    "redis",
)


class Server(NamedTuple):
    program: str
    environment: dict[str, str]
    version: tuple[int, int]


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hyperframes"


def find(kind: _Kind, say: Callable[[str], None], settings: Mapping[str, str] = os.environ) -> Server:
    """From the setting, or PATH, or the user's cache."""
    environment = {}
    search = os.pathsep.join([settings.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
    if chosen := settings.get(kind.setting):
        if (program := shutil.which(chosen)) is None:
            raise SetupError(f"{kind.setting} is {chosen}, which is not a program; correct or unset it")
    elif (
        program := next(filter(None, (shutil.which(name, path=search) for name in kind.programs)), None)
    ) is None:
        root = _unpacked(kind, say)
        program = str(next(root.glob(f"usr/*bin/{kind.programs[0]}")))
        environment = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, root.glob("usr/lib/*-linux-*")))}
    said = subprocess.run(
        [program, "--version"], env=environment or None, capture_output=True, text=True, check=False
    )
    found = re.search(r"v=?(\d+)\.(\d+)", said.stdout)
    if found is None or (version := (int(found[1]), int(found[2]))) < kind.oldest:
        raise SetupError(
            f"{program} says {(said.stdout or said.stderr).strip()[:200]!r}, and {kind.title} "
            f"{kind.oldest[0]}.{kind.oldest[1]} or later is needed; upgrade it, or set {kind.setting}"
        )
    return Server(program, environment, version)


def _unpacked(kind: _Kind, say: Callable[[str], None]) -> Path:
    """Download and unpack the distribution's packages. That needs no root and starts no daemon."""
    root = cache_folder() / kind.programs[0]
    if root.exists():
        return root
    remedy = f"install it (for example `brew install {kind.elsewhere}`), or set {kind.setting} to the program"
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise SetupError(f"{kind.programs[0]} is not on PATH; {remedy}")
    root.parent.mkdir(parents=True, exist_ok=True)
    with (root.parent / "lock").open("w") as lock, tempfile.TemporaryDirectory(dir=root.parent) as work:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            say(f"{kind.programs[0]} is not on PATH. Getting it from the system's package source into {root}")
            try:
                _download(kind.packages, Path(work))
            except subprocess.SubprocessError as error:
                cause = (getattr(error, "stderr", None) or str(error)).strip().splitlines()[-1]
                raise SetupError(f"could not get {kind.programs[0]} ({cause}); {remedy}") from error
            (Path(work) / "root").rename(root)
    return root


def _download(packages: tuple[str, ...], work: Path) -> None:
    def run(*command: str) -> None:
        subprocess.run(command, cwd=work, check=True, capture_output=True, text=True, timeout=_APT_SECONDS)

    try:
        run("apt-get", "download", *packages)
    except subprocess.CalledProcessError:
        # The system's package lists are absent or stale, and only root could refresh those.
        (work / "lists" / "partial").mkdir(parents=True)
        own = (
            "-o",
            f"Dir::State::Lists={work / 'lists'}",
            "-o",
            f"Dir::Cache={work}",
            "-o",
            "Debug::NoLocking=1",
        )
        # One unreachable extra source fails the update, but need not fail the download.
        subprocess.run(("apt-get", *own, "update"), capture_output=True, timeout=_APT_SECONDS, check=False)
        run("apt-get", *own, "download", *packages)
    for package in work.glob("*.deb"):
        run("dpkg-deb", "--extract", package.name, "root")
