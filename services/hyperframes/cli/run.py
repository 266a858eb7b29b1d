"""`run`: start a workflow, follow it, and save what it made."""

import signal
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NoReturn

import typer
from msgspec import structs

from hyperframes.cli import prompts, results
from hyperframes.cli.connection import Connection, connect, part
from hyperframes.cli.display import Json, plain, print_json, say
from hyperframes.cli.inputs import read_files, read_json
from hyperframes.cli.progress import Progress
from hyperframes.protocol.api import NewRun
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.names import LOCAL
from hyperframes.protocol.runs import ENDED, RunView
from hyperframes.sdk.settings import Settings

EXIT_INTERRUPTED = 130

Files = Annotated[
    list[str] | None,
    typer.Option("--file", metavar="NAME=PATH", help="Upload a file, which becomes the artifact at NAME."),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Save the files of the result here.")]
Notify = Annotated[str | None, typer.Option(metavar="CHANNEL", help="Deliver the result or failure there.")]
Key = Annotated[
    str | None, typer.Option("--idempotency-key", metavar="KEY", help="With the same key, it happens once.")
]


class Outcome(NamedTuple):
    run: RunView
    saved: list[Path]


def run(
    workflow: Annotated[str, typer.Argument(help="Its id, such as campaign-report.")],
    given: Annotated[str, typer.Option("--input", metavar="JSON|@FILE", help="The run's input.")] = "{}",
    file: Files = None,
    out: Out = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once it has started.")] = False,
    notify: Notify = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Start a run and follow it, with a stack of its own if none is up."""
    value = read_json(given, "--input")
    files = read_files(file or (), value)
    if detach and out:
        message = "--detach does not wait for files; get them later with `hyperframes runs RUN_ID --out DIR`"
        raise RejectedError(message, code="bad_input")
    _check_offline(workflow)
    if out:
        results.prepare_folder(out)
    stop_on_terminate()
    with connect(detach=detach) as gateway:
        started = start(gateway, workflow, value, files, notify=notify, key=key)
        if not detach:
            keep = [*files.values(), *([Path(given[1:])] if given.startswith("@") else [])]
            report(finish(gateway, started.run_id, out, keep=keep), as_json)
        say(f"Follow it with: hyperframes runs {started.run_id} --follow")
        print_json(started) if as_json else print(started.run_id)


def run_and_save(
    gateway: Connection, workflow: str, value: Any, files: Mapping[str, Path], out: Path | None
) -> Outcome:
    """Start a run, show its progress until it ends, and save its files."""
    return finish(gateway, start(gateway, workflow, value, files).run_id, out, keep=files.values())


def start(
    gateway: Connection,
    workflow: str,
    value: Any,
    files: Mapping[str, Path],
    *,
    notify: str | None = None,
    key: str | None = None,
) -> RunView:
    new = NewRun(workflow, with_files(gateway, value, files), notify)
    started = gateway.post("/v1/runs", new, RunView, key=key)
    say(plain(f"Started {workflow} as {started.run_id}"))
    return started


def with_files(gateway: Connection, value: Any, files: Mapping[str, Path]) -> Any:
    return value | {name: gateway.upload(path) for name, path in files.items()} if files else value


def finish(gateway: Connection, run_id: str, out: Path | None, *, keep: Iterable[Path] = ()) -> Outcome:
    """Follow a run to its end. Ctrl-C stops the following and not the run."""
    try:
        ended = _follow(gateway, run_id)
    except KeyboardInterrupt:
        goes_on = "goes on when a stack is next up" if gateway.owns_stack else "goes on"
        say(f"\nThe run {goes_on}. Follow it: hyperframes runs {run_id} --follow")
        say(f"Or end it: hyperframes cancel {run_id}")
        raise typer.Exit(EXIT_INTERRUPTED) from None
    return collect(gateway, ended, out, keep=keep)


def collect(gateway: Connection, view: RunView, out: Path | None, *, keep: Iterable[Path] = ()) -> Outcome:
    output = results.whole(gateway, view.output, view.run_id)
    saved = results.save_artifacts(gateway, output, out, run_id=view.run_id, keep=keep) if out else []
    return Outcome(structs.replace(view, output=output), saved)


def report(outcome: Outcome, as_json: bool) -> NoReturn:
    """Say how a run ended, and exit accordingly."""
    view = outcome.run
    if as_json:
        print_json(view)
    elif view.status == "COMPLETED" and not outcome.saved:
        print(results.readable(view.output))
    for path in outcome.saved:
        say(plain(f"Saved {path}"))
    if view.status != "COMPLETED":
        say(f"error: {view.error.message if view.error else 'the run was ended'}")
        if view.status == "FAILED" and not (view.error and view.error.bad_input):
            say(f"Take it up again at that step with: hyperframes retry {view.run_id}")
    raise typer.Exit(results.exit_status(view))


def stop_on_terminate() -> None:
    """Treat SIGTERM as Ctrl-C, so that a stack of the command's own is stopped in good order."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _follow(gateway: Connection, run_id: str) -> RunView:
    after = 0
    with Progress() as progress:
        while True:
            for event in gateway.events(run_id, after):
                after = event.get("id", after)
                progress.show(event)
                if event["type"] == "human_confirm":
                    with progress.paused():
                        prompts.attend(gateway, event["confirmId"])
            # Someone may have retried the run between its end and this look.
            if (view := gateway.get(f"/v1/runs/{part(run_id)}", RunView)).status in ENDED:
                return view


def _check_offline(workflow: str) -> None:
    """A stack takes seconds to start, which a mistyped name should not cost. A running one checks for itself."""
    settings = Settings.of(LOCAL)
    if not settings.get("URL") and not settings.stack_is_locked():
        from hyperframes.protocol.project import load_project
        from hyperframes.sdk import watch

        load_project(watch.read_files(settings.project)).workflow(workflow)
