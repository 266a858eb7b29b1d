"""Starting, watching and stopping a project's local stack from another process."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self, cast

from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.names import LOCAL
from hyperframes.sdk.settings import STATE_FOLDER, Settings, StackStatus

_START_SECONDS = 300.0
_STOP_SECONDS = 40.0
_POLL_SECONDS = 0.02
_LARGE_BYTES = 1024 * 1024


def module_command(module: str, *arguments: str, python: str = sys.executable) -> list[str]:
    """`-P` keeps a project's own files, such as a `token.py`, from shadowing the platform's imports."""
    return [python, "-P", "-m", f"hyperframes.cli.{module}", *arguments]


class Stack:
    """As a context manager, a stack that ends with the block, or with this process if that is killed."""

    def __init__(self, project: Path, environment: Mapping[str, str] | None = None) -> None:
        self.settings = Settings.of(LOCAL, project)
        self.project = self.settings.project
        self.environment = {**self.settings.environment, **(environment or {})}
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, *, detach: bool = False) -> StackStatus:
        """Returns once every process is ready. What goes wrong on the way is written to stderr or raised."""
        self._process = process = subprocess.Popen(
            module_command("supervisor", *([] if detach else ["--tethered"])),
            cwd=self.project,
            env=self.environment | {"PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL if detach else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            verdict = self._follow_start(process)
            if verdict != "ready\n":
                raise SetupError(verdict.strip() or f"the stack did not start; see {self.log('stack')}")
            return self.status()
        except BaseException:
            self.stop()
            raise

    def _follow_start(self, process: subprocess.Popen[bytes]) -> str:
        verdict = ""
        with cast(IO[bytes], process.stdout) as lines:
            for line in map(bytes.decode, lines):
                if line.startswith("note: "):
                    print(line.removeprefix("note: "), end="", file=sys.stderr)
                else:
                    verdict += line
        return verdict

    def stop(self) -> bool:
        """Stop what this object started, or else the stack that is up. Says whether there was one."""
        if process := self._process:
            self._process = None
            process.terminate()
            process.wait(_STOP_SECONDS)
            if process.stdin:
                process.stdin.close()
            return True
        if status := self.settings.stack():
            with suppress(ProcessLookupError):
                os.kill(status.pid, signal.SIGTERM)
            _until(lambda: not self.settings.stack_is_locked(), _STOP_SECONDS, "the stack to stop")
        return status is not None

    def status(self) -> StackStatus:
        return self.settings.require_stack()

    def log(self, name: str) -> Path:
        return self.settings.state / "logs" / f"{name}.log"

    def pid(self, name: str) -> int | None:
        return next((service.pid for service in self.status().services if service.name == name), None)

    def kill(self, name: str, number: int = signal.SIGKILL) -> None:
        """Signal one of the stack's processes. If that ends it, the stack starts another."""
        if (pid := self.pid(name)) is None:
            raise SetupError(f"the stack has no running process named {name}")
        os.kill(pid, number)
        if number == signal.SIGKILL:
            _until(lambda: self.pid(name) != pid, _STOP_SECONDS, f"{name} to end")

    def wait_ready(self) -> None:
        _until(lambda: all(service.ready for service in self.status().services), _START_SECONDS, "the stack")

    @contextmanager
    def held_down(self, name: str) -> Iterator[None]:
        """Kill a process and keep the stack from starting another until the block ends."""
        with self.replacing(name):
            with suppress(SetupError, ProcessLookupError):
                self.kill(name)
            yield
        self.wait_ready()

    @contextmanager
    def replacing(self, name: str, *, debugging: bool = False) -> Iterator[None]:
        """While the block runs, the stack starts no process of this name. With `debugging` it stops its own."""
        marker = self.settings.state / ("debugging" if debugging else "held") / name
        marker.parent.mkdir(exist_ok=True)
        draft = marker.parent.with_name(f"{name}.marker")
        draft.write_text(str(os.getpid()))
        draft.replace(marker)
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)

    @contextmanager
    def replica(
        self, name: str, environment: Mapping[str, str] | None = None
    ) -> Iterator[subprocess.Popen[bytes]]:
        """One more process of a service or agent. It may take a moment to be ready."""
        with self.log(f"{name}-replica").open("ab") as log:
            process = subprocess.Popen(
                module_command("serve", name),
                cwd=self.project,
                env={**self.environment, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()


@contextmanager
def ensure_stack(project: Path) -> Iterator[StackStatus]:
    """The project's running stack, or else one for the length of the block."""
    stack = Stack(project)
    if stack.settings.stack_is_locked():
        _until(lambda: not stack.settings.stack_is_locked() or bool(stack.settings.stack()), 30, "the stack")
    if status := stack.settings.stack():
        yield status
    else:
        with stack:
            yield stack.status()


def copy_project(source: Path, target: Path) -> Path:
    """A scratch copy without the project's state. Environments and large files are linked instead of copied."""
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.name == STATE_FOLDER or not path.exists() or target.resolve().is_relative_to(path.resolve()):
            continue
        is_environment = path.name in (".git", "node_modules") or (path / "pyvenv.cfg").exists()
        if is_environment or (path.is_dir() and path.is_symlink()) or path.stat().st_size > _LARGE_BYTES:
            (target / path.name).symlink_to(path.resolve())
        elif path.is_dir():
            copy_project(path, target / path.name)
        elif path.is_file():
            Path(shutil.copyfile(path, target / path.name)).chmod(path.stat().st_mode | 0o200)
    return target


def _until(condition: Callable[[], bool], seconds: float, what: str) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SetupError(f"waited {seconds:.0f} s for {what}; see the logs in .hyperframes/logs")
        time.sleep(_POLL_SECONDS)
