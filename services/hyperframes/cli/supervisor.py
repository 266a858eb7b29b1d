"""The process behind `hyperframes up`: starts the servers, services and agents, and keeps them running.

It tells whoever started it how the start went on stdout: any number of `note:` lines, then `ready` or the error.
"""

import asyncio
import fcntl
import gc
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

import msgspec
import nats.errors
from nats.js.errors import APIError

from hyperframes.cli import baseline, serve
from hyperframes.cli.children import Child
from hyperframes.cli.plan import LOOPBACK, Plan, prepare_state
from hyperframes.protocol import names
from hyperframes.protocol.calls import Call, Pulse
from hyperframes.protocol.errors import HyperFramesError, SetupError
from hyperframes.protocol.project import load_project
from hyperframes.provisioner import streams
from hyperframes.provisioner.keystore import write_private
from hyperframes.sdk.lifecycle import DRAIN_SECONDS, EXIT_SETUP
from hyperframes.sdk.logs import Log
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import ServiceStatus, Settings, StackStatus
from hyperframes.sdk.watch import ProjectWatch, stamp

_BUSY_TICK_SECONDS = 0.025
_CALM_TICK_SECONDS = 0.1
_LOOK_SECONDS = 0.4
_START_SECONDS = 120.0
_STOP_GRACE_SECONDS = 4.0
_MOST_SOURCE_FILES = 5000
_NOT_SOURCE = ("tests", "node_modules", "__pycache__", "site-packages")
_SERVERS = ("nats", "redis")
_STOPPED_LATER = ((names.ROUTER, names.MEMORY, names.AUDITOR), _SERVERS)


class Supervisor:
    def __init__(self, settings: Settings, report: IO[str]) -> None:
        self._settings, self._report = settings, report
        self._log = Log("stack")
        self._watch = ProjectWatch(settings.project, load_project, self._log)
        self._plan = Plan(settings, lambda note: print(f"note: {note}", file=report, flush=True))
        self._children: dict[str, Child] = {}
        self._leaving: list[Child] = []
        self._sources: dict[Path, object] = {}
        self._trust: object = None
        self._status = b""
        self._changed = asyncio.Event()
        self._provisioned = False
        self.stopping = asyncio.Event()

    def launch(self) -> None:
        """The first start of each process, before the event loop. Later ones are ordinary subprocesses."""
        self._plan.configure(self._watch.current)
        self._children = self._plan.children(self._watch.current)
        for name in _SERVERS:
            self._tend_one(self._children[name])
        for shared in ("worker", "probes"):
            import_module(f"hyperframes.sdk.{shared}")
        gc.freeze()
        for child in self._children.values():
            if child.forkable and not self._is_held(child.name):
                child.fork(serve.main)

    async def run(self) -> None:
        self._watch.on_change.append(self._changed.set)
        tasks = [
            asyncio.create_task(work) for work in (self._tend(), self._provision(), self._watch.follow())
        ]
        try:
            waiting = asyncio.create_task(self.stopping.wait())
            done, _ = await asyncio.wait([*tasks, waiting], return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._stop_all()

    async def _tend(self) -> None:
        deadline, next_look = time.monotonic() + _START_SECONDS, 0.0
        while True:
            for child in self._children.values():
                self._tend_one(child)
            self._leaving = [child for child in self._leaving if child.reap() is None and child.process]
            if time.monotonic() >= next_look:
                self._look_around()
                next_look = time.monotonic() + _LOOK_SECONDS
            self._write_status()
            if not self._report.closed:
                self._report_start(deadline)
            calm = self._report.closed and all(child.ready for child in self._children.values())
            await asyncio.sleep(_CALM_TICK_SECONDS if calm else _BUSY_TICK_SECONDS)

    def _tend_one(self, child: Child) -> None:
        if (status := child.reap()) is not None:
            if not self._report.closed and (status == EXIT_SETUP or child.failed_starts > 1):
                raise SetupError(f"{child.name} did not start: {child.last_words()}")
            self._log.info("process_ended", name=child.name, status=status)
        if child.process is None and time.monotonic() >= child.start_at and not self._is_held(child.name):
            try:
                child.start()
            except OSError as error:
                message = (
                    f"cannot run {child.command[0]} for {child.name} ({error.strerror}); correct its `python`"
                )
                if not self._report.closed:
                    raise SetupError(message) from error
                self._log.error("cannot_start", problem=message)
                child.start_at = time.monotonic() + 5
        elif child.process and not child.ready and child.name in _SERVERS:
            with socket.socket() as probe:
                child.ready = probe.connect_ex((LOOPBACK, self._plan.port(child.name))) == 0

    def _report_start(self, deadline: float) -> None:
        late = [
            child.name
            for child in self._children.values()
            if not child.ready and not self._is_held(child.name)
        ]
        if not late and self._provisioned:
            with suppress(BrokenPipeError), self._report:
                self._report.write("ready\n")
        elif time.monotonic() > deadline:
            raise SetupError(f"{', '.join(late)} did not get ready in time; see .hyperframes/logs")

    def _is_held(self, name: str, *kinds: str) -> bool:
        """Whether a live process has asked to stand in for this one, or to keep it down."""
        for kind in kinds or ("held", "debugging"):
            marker = self._settings.state / kind / name
            try:
                os.kill(int(marker.read_text()), 0)
            except FileNotFoundError, ProcessLookupError, PermissionError, ValueError:
                marker.unlink(missing_ok=True)
            else:
                return True
        return False

    def _look_around(self) -> None:
        # A revoked key also loses its bus login.
        if (trust := stamp([self._settings.state / "trust.json"])) != self._trust:
            if self._trust:
                self._changed.set()
            self._trust = trust
        for child in self._children.values():
            child.trim_log()
            if self._is_held(child.name, "debugging"):
                child.stop(_STOP_GRACE_SECONDS)
        runs = {
            name: (agent.run or "").partition(":")[0] for name, agent in self._watch.current.agents.items()
        }
        own = {
            name: module for name, module in runs.items() if module and not module.startswith("hyperframes.")
        }
        before, self._sources = self._sources, self._source_stamps() if own else {}
        for path in (path for path, seen in self._sources.items() if before.get(path, seen) != seen):
            module = ".".join(path.relative_to(self._settings.project).with_suffix("").parts)
            # A file that is no agent's own module may be imported by any of them.
            for name in [name for name in own if own[name] == module] or own:
                if agent := self._children.get(name):
                    agent.stop(DRAIN_SECONDS + 3)
                    agent.start_at = 0.0

    def _source_stamps(self) -> dict[Path, object]:
        paths = []
        for folder, subfolders, files in islice(os.walk(self._settings.project), _MOST_SOURCE_FILES):
            is_environment = "pyvenv.cfg" in files
            subfolders[:] = [
                s for s in subfolders if not (is_environment or s.startswith(".") or s in _NOT_SOURCE)
            ]
            paths += [
                Path(folder, file) for file in files if file.endswith(".py") and not file.startswith("test_")
            ]
        return {found[0]: found for found in stamp(paths[:_MOST_SOURCE_FILES])}

    async def _provision(self) -> None:
        node = await Node.connect(Settings(names.PROVISIONER, self._plan.environment), patience=None)
        try:
            await node.listen("pulse", self._pulse)
            while True:
                await self._make_streams(node)
                self._provisioned = True
                known = baseline.of(self._watch.current) | baseline.remembered(self._settings)
                baseline.remember(self._settings, known)
                await self._changed.wait()
                self._changed.clear()
                await self._follow_project()
        finally:
            await node.close()

    async def _make_streams(self, node: Node) -> None:
        partitions = int(self._settings.get("PARTITIONS") or streams.DEFAULT_PARTITIONS)
        max_bytes = int(self._settings.get("STREAM_MAX_BYTES") or -1)
        while True:
            try:
                await streams.provision(
                    node.js, self._watch.current.agents, partitions=partitions, max_bytes=max_bytes
                )
                return
            except (APIError, nats.errors.Error, TimeoutError) as error:
                if isinstance(error, APIError) and error.code != 503 and not self._report.closed:
                    raise SetupError(f"NATS would not make the ledger: {error.description}") from error
                self._log.warning("provisioning_failed", error=str(error))
                await asyncio.sleep(0.5)

    async def _follow_project(self) -> None:
        project = self._watch.current
        try:
            # A new account's imports work only after a second reload.
            for _ in range(2 if self._plan.configure(project) else 0):
                if server := self._children["nats"].process:
                    server.send_signal(signal.SIGHUP)
                await asyncio.sleep(0.1)
        except SetupError as error:
            return self._log.error("project_refused", problems=[error.message])
        wanted = self._plan.children(project)
        for name, child in self._children.items():
            if wanted.get(name) == child:
                wanted[name] = child
            else:
                child.stop(DRAIN_SECONDS + 3)
                self._leaving.append(child)
        self._children = wanted
        return None

    def _pulse(self, call: Call) -> None:
        pulse, child = call.args(Pulse), self._children.get(call.sender)
        # A `python` that is a wrapper script has another pid than the agent, but the same process group.
        with suppress(OSError, OverflowError):
            if child and child.process and child.process.pid == os.getpgid(pulse.pid):
                child.ready = child.ready or pulse.ready
                child.metrics_url = f"http://{LOOPBACK}:{pulse.ops_port}/metrics" if pulse.ops_port else None

    def _write_status(self) -> None:
        plan = self._plan
        services = [
            ServiceStatus(
                child.name,
                child.process.pid if child.process else None,
                child.ready and not child.kill_at,
                child.restarts,
                child.metrics_url,
            )
            for child in self._children.values()
        ]
        problems = [str(problem) for problem in self._watch.problems]
        status = StackStatus(
            1, os.getpid(), plan.url, plan.grpc, plan.nats_url, plan.redis_url, services, problems
        )
        if (encoded := msgspec.json.encode(status)) != self._status:
            write_private(self._settings.state / "stack.json", encoded)
            self._status = encoded
            targets = [urlsplit(service.metrics_url).netloc for service in services if service.metrics_url]
            write_private(
                self._settings.state / "scrape-targets.json", msgspec.json.encode([{"targets": targets}])
            )

    async def _stop_all(self) -> None:
        """Those who send first, then those whom they need in order to finish."""
        children = [*self._children.values(), *self._leaving]
        first = {child.name for child in children}.difference(*_STOPPED_LATER)
        for group in (first, *_STOPPED_LATER):
            members = [child for child in children if child.name in group]
            for child in members:
                child.stop(_STOP_GRACE_SECONDS if child.ready else 0.2)
            while any([child.reap() is None and child.process for child in members]):  # noqa: C419 - reaps all
                await asyncio.sleep(0.005)


async def _supervise(supervisor: Supervisor, *, tethered: bool) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, supervisor.stopping.set)
    if tethered:
        # The starter never writes, so this is its end of the pipe closing, however it died.
        def starter_left() -> None:
            loop.remove_reader(sys.stdin)
            supervisor.stopping.set()

        loop.add_reader(sys.stdin, starter_left)
    await supervisor.run()


def _lock(state: Path) -> IO[str]:
    lock = (state / "stack.lock").open("w")
    # Those who only ask whether a stack is up hold the lock for an instant.
    for _ in range(20):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (state / "stack.json").unlink(missing_ok=True)
            return lock
        time.sleep(0.01)
    raise SetupError("a stack is already up for this project; see `hyperframes status`", code="stack_up")


def main() -> None:
    settings = Settings.of(names.PROVISIONER)
    report = os.fdopen(os.dup(1), "w")
    try:
        prepare_state(settings.state)
        with _lock(settings.state), (settings.state / "logs" / "stack.log").open("a") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            try:
                supervisor = Supervisor(settings, report)
                supervisor.launch()
                asyncio.run(_supervise(supervisor, tethered="--tethered" in sys.argv))
            finally:
                (settings.state / "stack.json").unlink(missing_ok=True)
    except (HyperFramesError, OSError) as error:
        print(error, file=sys.stderr if report.closed else report, flush=True)
        os._exit(EXIT_SETUP)
    os._exit(0)


if __name__ == "__main__":
    main()
