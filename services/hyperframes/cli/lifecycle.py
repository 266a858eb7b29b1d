"""`up`, `down`, `status` and `serve`."""

import signal
import sys
import time
from contextlib import ExitStack, suppress
from typing import Annotated

import msgspec
import typer

from hyperframes.cli.connection import local_admin_token
from hyperframes.cli.display import Json
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.names import GATEWAY, LOCAL
from hyperframes.sdk.settings import Settings, StackStatus
from hyperframes.sdk.stack import Stack

_LINK_SECONDS = 86_400
_FORWARDING_PAGE = """<!doctype html>
<title>HyperFrames</title>
<meta http-equiv="refresh" content="0; url={link}">
<a href="{link}">Open the console</a>
"""


def up(
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once ready, and leave it running.")
    ] = False,
    port: Annotated[int | None, typer.Option(help="The gateway's HTTP port. By default a free one.")] = None,
    as_json: Json = False,
) -> None:
    """Start this project's local stack: NATS, Redis, the services and every agent, on loopback."""
    stack = Stack(Settings.of(LOCAL).project, {"HYPERFRAMES_PORT": str(port)} if port else {})
    if running := stack.settings.stack():
        if port and not running.url.endswith(f":{port}"):
            raise SetupError(f"the stack is already up at {running.url}; run `hyperframes down` to move it")
        stack.wait_ready()
        return _announce(stack.status(), "already up", as_json)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _announce(stack.start(detach=detach), "up", as_json)
    if not detach:
        print("Press Ctrl-C to stop.", file=sys.stderr)
        try:
            with suppress(KeyboardInterrupt):
                _follow_logs(stack)
        finally:
            stack.stop()
    return None


def _announce(stack: StackStatus, state: str, as_json: bool) -> None:
    print(f"HyperFrames is {state} at {stack.url} (gRPC {stack.grpc})", file=sys.stderr)
    print(f"Open the console, signed in as an admin for a day:\n  {_console_link(stack)}", file=sys.stderr)
    if as_json:
        print(msgspec.json.encode(stack).decode())


def _console_link(stack: StackStatus) -> str:
    """Off a terminal this may end up in a log, so there it leads through a page that only the user can read."""
    settings = Settings.of(GATEWAY)
    link = f"{stack.url}/#token={local_admin_token(settings, _LINK_SECONDS)}"
    if sys.stderr.isatty():
        return link
    from hyperframes.provisioner.keystore import write_private

    page = settings.state / "console.html"
    write_private(page, _FORWARDING_PAGE.format(link=link))
    return page.as_uri()


def _follow_logs(stack: Stack) -> None:
    offsets = {path: path.stat().st_size for path in stack.log("stack").parent.glob("*.log")}
    while stack.settings.stack_is_locked():
        for path in stack.log("stack").parent.glob("*.log"):
            with path.open("rb") as log:
                offset = offsets.get(path, 0)
                log.seek(offset if offset <= path.stat().st_size else 0)
                for line in log:
                    print(f"{path.stem:>18} | {line.decode(errors='replace').rstrip()}", file=sys.stderr)
                offsets[path] = log.tell()
        time.sleep(0.2)


def down() -> None:
    """Stop the local stack. Its data stays, and unfinished runs go on at the next start."""
    stopped = Stack(Settings.of(LOCAL).project).stop()
    print("Stopped." if stopped else "No stack is up in this folder.", file=sys.stderr)


def status(as_json: Json = False) -> None:
    """Show the local stack's processes. Exits with 1 unless a stack is up."""
    stack = Settings.of(LOCAL).stack()
    if as_json:
        print(msgspec.json.encode(stack or {"url": None, "services": []}).decode())
    elif stack:
        print(f"Gateway  {stack.url}\ngRPC     {stack.grpc}\nLogs     .hyperframes/logs\n")
        for service in stack.services:
            restarts = f"restarted {service.restarts} time(s)" if service.restarts else ""
            state = "ready" if service.ready else "starting" if service.pid else "stopped"
            print(f"{service.name:<24} {state:<9} {service.pid or '-':<8} {restarts}".rstrip())
    if stack is None:
        print("No stack is up in this folder; start one with `hyperframes up`.", file=sys.stderr)
        raise typer.Exit(1)
    if stack.problems:
        print("\nThe last good files are in force, because:", *stack.problems, sep="\n  ", file=sys.stderr)


def serve(
    name: Annotated[str, typer.Argument(help="router, engine, memory, auditor, gateway, or an agent.")],
    debug: Annotated[
        bool, typer.Option("--debug", help="Replace this agent in the local stack, with no deadlines.")
    ] = False,
) -> None:
    """Run one service or agent in the foreground. This is a container's command."""
    from hyperframes.cli import serve as serving

    with ExitStack() as cleanup:
        if debug:
            stack = Stack(Settings.of(LOCAL).project)
            serving.declared_run(Settings.of(name))
            stack.status()
            cleanup.enter_context(stack.replacing(name, debugging=True))
            while stack.pid(name):
                time.sleep(0.05)
            time.sleep(1)  # Routers and engines notice the debugger at their next look at the project.
            print(f"Serving {name} in this process. Press Ctrl-C to hand it back.", file=sys.stderr)
        serving.serve(name)
