"""What every suite needs: a place for its figures, a stack of its own, and a process's use of the machine."""

import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from msgspec import Struct
from nacl.signing import SigningKey

from hyperframes.protocol import names, tokens
from hyperframes.protocol.errors import HyperFramesError
from hyperframes.sdk.settings import TOKEN_SECRET, Settings
from hyperframes.sdk.stack import Stack, copy_project

PROJECT = Path(__file__).with_name("project")


class WrongResultError(HyperFramesError):
    """A figure means nothing if the work behind it was not done right."""

    code = "wrong_result"


class Figure(Struct):
    name: str
    value: float
    unit: str
    target: str | None
    met: bool | None


@dataclass
class Report:
    large: bool = False
    project: Path = PROJECT
    """A project with the workflows `chain5` and `fan8`."""
    files: dict[str, Path] = field(default_factory=dict)
    """Files for the main job, in place of generated ones."""
    figures: list[Figure] = field(default_factory=list)

    def __call__(self, name: str, value: float, unit: str, target: str | None = None) -> None:
        """`target` is a bound such as "< 6" or "> 400"."""
        met = None
        if target:
            bound = float(target.lstrip("<>= "))
            met = value <= bound if target.startswith("<") else value >= bound
        self.figures.append(Figure(name, value, unit, target, met))
        shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        verdict = f"{'met' if met else 'MISSED'}: {target}" if target else ""
        print(f"{name:<66} {shown:>9} {unit:<14} {verdict}".rstrip(), file=sys.stderr, flush=True)


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise WrongResultError(f"{what} was {str(found)[:300]}, not {str(wanted)[:300]}")


@contextmanager
def scratch_stack(
    project: Path = PROJECT, files: Mapping[str, str] | None = None, settings: Mapping[str, str] | None = None
) -> Iterator[Stack]:
    """A stack on a throwaway copy of a project, with `files` written over it."""
    with tempfile.TemporaryDirectory(prefix="hyperframes-bench-") as folder:
        copy_project(project, Path(folder))
        for name, text in (files or {}).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        with Stack(Path(folder), settings) as stack:
            yield stack


def token(stack: Stack, user: str, *roles: str) -> str:
    secret = Settings.of(names.GATEWAY, stack.project).secret(TOKEN_SECRET)
    return tokens.issue(secret, tokens.NewToken(user, roles), now_seconds=int(time.time())).token


def signature_microseconds() -> float:
    """A yardstick for the machine, whose speed may change from one minute to the next."""
    key, count = SigningKey.generate(), 2000
    signed, start = key.sign(b""), time.perf_counter()
    for _ in range(count):
        key.verify_key.verify(signed)
    return (time.perf_counter() - start) / count * 1e6


def cpu_seconds(pid: int | None) -> float:
    times = psutil.Process(pid).cpu_times()
    return float(times.user + times.system)


def stored_bytes(stack: Stack, *suffixes: str) -> int:
    """NATS's messages are in ".blk" files, and Redis's log in ".aof" files."""
    files = (stack.settings.state / "data").rglob("*")
    return sum(path.stat().st_size for path in files if path.suffix in suffixes)


def megabytes(pid: int | None) -> float:
    return float(psutil.Process(pid).memory_info().rss / 1e6)


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]
