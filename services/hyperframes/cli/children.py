"""The processes of a local stack."""

import ctypes
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from setproctitle import setproctitle

_PR_SET_PDEATHSIG = 1
_LONGEST_BACKOFF_SECONDS = 5.0
_LOG_BYTES = 16 * 1024 * 1024


def _dying_with_parent() -> Callable[[], object] | None:
    """So that even a supervisor that is killed outright leaves nothing behind."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


class Forked:
    """As much of Popen as a Child needs, for a process made by `fork`."""

    def __init__(self, pid: int) -> None:
        self.pid = pid

    def poll(self) -> int | None:
        pid, status = os.waitpid(self.pid, os.WNOHANG)
        return os.waitstatus_to_exitcode(status) if pid else None

    def send_signal(self, number: int) -> None:
        os.kill(self.pid, number)


@dataclass
class Child:
    name: str
    command: list[str]
    environment: dict[str, str]
    log: Path
    pass_fds: tuple[int, ...] = ()
    forkable: bool = False
    """It runs under this interpreter with nothing in its environment that only a fresh one would heed."""
    process: subprocess.Popen[bytes] | Forked | None = field(default=None, compare=False)
    ready: bool = field(default=False, compare=False)
    metrics_url: str | None = field(default=None, compare=False)
    restarts: int = field(default=0, compare=False)
    failed_starts: int = field(default=0, compare=False)
    start_at: float = field(default=0.0, compare=False)
    kill_at: float | None = field(default=None, compare=False)
    log_start: int = field(default=0, compare=False)

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.log_start = log.tell()
            self.process = subprocess.Popen(
                self.command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=self.pass_fds,
                process_group=0,
                preexec_fn=_dying_with_parent(),
            )

    def fork(self, main: Callable[[str], object]) -> None:
        """Start with this process's imports, which are most of a start's cost. No thread or loop may exist yet."""
        with self.log.open("ab") as log, Path(os.devnull).open("rb") as nothing:
            self.log_start = log.tell()
            if pid := os.fork():
                self.process = Forked(pid)
                return
            for source, target in ((nothing, 0), (log, 1), (log, 2)):
                os.dup2(source.fileno(), target)
        try:
            os.setpgid(0, 0)
            if die_with_parent := _dying_with_parent():
                die_with_parent()
            for descriptor in {int(link.name) for link in Path("/proc/self/fd").iterdir()} - {
                0,
                1,
                2,
                *self.pass_fds,
            }:
                with suppress(OSError):
                    os.close(descriptor)
            setproctitle(f"hyperframes serve {self.name}")
            os.environ.clear()
            os.environ.update(self.environment)
            main(self.name)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def stop(self, grace_seconds: float) -> None:
        """Ask it to drain. `reap` kills it if it takes too long."""
        if self.process:
            deadline = time.monotonic() + grace_seconds
            if self.kill_at is None:
                self.process.send_signal(signal.SIGTERM)
            self.kill_at = min(self.kill_at or deadline, deadline)

    def reap(self) -> int | None:
        """The exit status, if the process has just ended."""
        if self.process is None:
            return None
        if self.kill_at is not None and time.monotonic() > self.kill_at:
            self.process.send_signal(signal.SIGKILL)
        if (status := self.process.poll()) is None:
            return None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)  # Whatever a skill started and left running.
        gave_up = not self.ready and self.kill_at is None and status != -signal.SIGKILL
        self.failed_starts = self.failed_starts + 1 if gave_up else 0
        self.start_at = time.monotonic() + min(0.25 * (2**self.failed_starts - 1), _LONGEST_BACKOFF_SECONDS)
        self.failed_starts = min(self.failed_starts, 10)
        self.process, self.ready, self.kill_at = None, False, None
        self.restarts += 1
        return status

    def last_words(self) -> str:
        with self.log.open("rb") as log:
            log.seek(self.log_start)
            lines = log.read().decode(errors="replace").strip().splitlines()
        return "\n".join(lines[-12:]).removeprefix("error: ")

    def trim_log(self) -> None:
        if self.log.exists() and self.log.stat().st_size > _LOG_BYTES:
            self.log.with_suffix(".log.1").write_bytes(self.log.read_bytes())
            os.truncate(self.log, 0)
