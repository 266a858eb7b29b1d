"""Run control: `emit`, `runs`, `tasks`, `decide`, `signal`, `cancel`, `retry` and `token`."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from hyperframes.cli import results
from hyperframes.cli import run as running
from hyperframes.cli.connection import Connection, connect, part
from hyperframes.cli.display import Json, plain, print_json, say, table, when
from hyperframes.cli.emitting import emit
from hyperframes.cli.inputs import read_json
from hyperframes.cli.tokens import token
from hyperframes.protocol.api import Cancellation, Decision
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.runs import ENDED, RunPage, RunView, TaskPage, root_of

__all__ = ["cancel", "decide", "emit", "retry", "runs", "signal", "tasks", "token"]

_PAGE = 200

RunId = Annotated[str, typer.Argument(metavar="RUN_ID", help="As `hyperframes runs` lists it.")]
Limit = Annotated[int, typer.Option(min=1, help="List at most this many.")]
Cursor = Annotated[str | None, typer.Option(help="Go on from where the last list ended.")]
Comment = Annotated[str | None, typer.Option("--comment", "-m", help="Why. It is kept on record.")]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Follow the run until it ends.")]


def runs(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]", help="Show this run alone.")] = None,
    status: Annotated[
        str | None, typer.Option(help="RUNNING, WAITING, COMPLETED, FAILED or TERMINATED.")
    ] = None,
    workflow: Annotated[str | None, typer.Option(help="Only this workflow's.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    follow: Follow = False,
    out: running.Out = None,
    as_json: Json = False,
) -> None:
    """List runs, or say what one waits for, since when, why, and what clears it."""
    if run_id is not None:
        return _show_run(_checked(run_id), follow, out, as_json)
    if follow or out:
        raise RejectedError(
            "--follow and --out need a RUN_ID; `hyperframes runs` lists them", code="bad_input"
        )
    filters = {"status": status and status.upper(), "workflow": workflow, "user": user}
    with connect() as gateway:
        found, cursor = _listed(gateway, "/v1/runs", RunPage, lambda page: page.runs, limit, cursor, filters)
    if as_json:
        return print_json(RunPage(found, cursor))
    rows = [(view.run_id, view.workflow, view.status, view.user, when(view.started_at)) for view in found]
    return _print_list(("RUN", "WORKFLOW", "STATUS", "USER", "STARTED"), rows, cursor, "No runs.")


def tasks(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]", help="Show this run's in full.")] = None,
    limit: Limit = 200,
    cursor: Cursor = None,
    as_json: Json = False,
) -> None:
    """List the open tasks that you may decide."""
    filters = {"run_id": run_id and _checked(run_id)}
    with connect() as gateway:
        found, cursor = _listed(
            gateway, "/v1/tasks", TaskPage, lambda page: page.tasks, limit, cursor, filters
        )
    if as_json:
        return print_json(TaskPage(found, cursor))
    if run_id and found:
        return print("\n\n".join(f"{results.describe_task(t)}\n{results.how_to_answer(t)}" for t in found))
    rows = [
        (t.confirm_id, t.workflow, t.activity_id, t.assignee, " ".join(t.available_operations)) for t in found
    ]
    return _print_list(("TASK", "WORKFLOW", "ACTIVITY", "FOR", "OPERATIONS"), rows, cursor, "No open tasks.")


def decide(
    confirm_id: Annotated[str, typer.Argument(metavar="TASK", help="As `hyperframes tasks` lists it.")],
    operation: Annotated[str, typer.Argument(help="One of the task's operations, such as CONFIRM.")],
    target: Annotated[str | None, typer.Option(help="A step; for DELEGATE a user, or role:NAME.")] = None,
    comment: Comment = None,
    data: Annotated[
        str | None,
        typer.Option(
            "--data", "--result", metavar="JSON|@FILE", help="The form's values, or the step's result."
        ),
    ] = None,
    follow: Follow = False,
    as_json: Json = False,
) -> None:
    """Answer a task."""
    decision = Decision(operation, target, comment, None if data is None else read_json(data, "--data"))
    _change(f"/v1/tasks/{_checked(confirm_id)}", decision, f"Decided {operation.upper()}", follow, as_json)


def signal(
    run_id: RunId,
    event: Annotated[str, typer.Argument(help="The event's name, such as ci.finished.")],
    body: Annotated[
        str, typer.Option("--body", "--payload", "--data", metavar="JSON|@FILE", help="The event's body.")
    ] = "{}",
    key: running.Key = None,
    follow: Follow = False,
    as_json: Json = False,
) -> None:
    """Deliver an outside event to a run. One that comes early is kept for its wait."""
    path = f"/v1/runs/{_checked(run_id)}/signals/{part(event)}"
    _change(path, read_json(body, "--body"), f"Delivered {event}", follow, as_json, key)


def cancel(run_id: RunId, comment: Comment = None, as_json: Json = False) -> None:
    """End a run, with its children, open tasks, timers and running skills."""
    _change(f"/v1/runs/{_checked(run_id)}/cancel", Cancellation(comment), "Cancelled", False, as_json)


def retry(run_id: RunId, follow: Follow = False, as_json: Json = False) -> None:
    """Take a failed run up again at the step that failed. Earlier steps are not redone."""
    _change(f"/v1/runs/{_checked(run_id)}/retry", {}, "Taken up again", follow, as_json)


def _checked(identifier: str) -> str:
    """Refuses what cannot be an id before a stack is started to look for it."""
    root_of(identifier.strip())
    return identifier.strip()


def _show_run(run_id: str, follow: bool, out: running.Out, as_json: bool) -> None:
    running.stop_on_terminate()
    with connect() as gateway:
        if follow:
            running.report(running.finish(gateway, run_id, out), as_json)
        view, saved = running.collect(gateway, gateway.get(f"/v1/runs/{run_id}", RunView), out)
    print_json(view) if as_json else print(results.describe_run(view))
    for path in saved:
        say(plain(f"Saved {path}"))
    if out and not saved:
        say("It has no files to save." if view.status in ENDED else "It has not ended; add --follow to wait.")


def _change(path: str, body: Any, done: str, follow: bool, as_json: bool, key: str | None = None) -> None:
    running.stop_on_terminate()
    with connect() as gateway:
        view = gateway.post(path, body, RunView, key=key)
        say(plain(f"{done}. Run {view.run_id} is {view.status}."))
        if follow:
            running.report(running.finish(gateway, view.run_id, None), as_json)
        if gateway.owns_stack and view.status not in ENDED:
            say(
                f"No stack is up. It goes on with `hyperframes up`, or: hyperframes runs {view.run_id} --follow"
            )
        if as_json:
            print_json(running.collect(gateway, view, None).run)


def _listed[Page: (RunPage, TaskPage)](
    gateway: Connection,
    path: str,
    shape: type[Page],
    items: Callable[[Page], list[Any]],
    limit: int,
    cursor: str | None,
    filters: dict[str, Any],
) -> tuple[list[Any], str | None]:
    found: list[Any] = []
    while True:
        page = gateway.get(path, shape, limit=min(limit - len(found), _PAGE), cursor=cursor, **filters)
        found, cursor = found + items(page), page.cursor
        if cursor is None or len(found) >= limit:
            return found, cursor


def _print_list(headings: tuple[str, ...], rows: list[Any], cursor: str | None, none: str) -> None:
    table(headings, rows) if rows else say(none)
    if cursor:
        say(plain(f"There may be more: add --cursor '{cursor}'"))
