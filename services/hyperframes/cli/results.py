"""What came of a run or a frame: its whole value, its files, and how it reads on a terminal."""

import shlex
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from hyperframes.cli.connection import Connection, part
from hyperframes.cli.display import as_json, lines, plain, say, when
from hyperframes.protocol import api
from hyperframes.protocol.errors import ForbiddenError, SetupError
from hyperframes.protocol.runs import RunView, TaskView

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
_SHOWN_CHARACTERS = 4000


def whole(gateway: Connection, value: Any, run_id: str | None = None) -> Any:
    """The value, with each result that was too large for a frame fetched into its place."""
    contents = {
        held.artifact_id: gateway.content(f"/v1/artifacts/{held.artifact_id}", run_id=run_id)
        for held in api.spills_in(value)
    }
    return api.unspill(value, contents) if contents else value


def prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"--out: cannot make the folder {folder} ({error.strerror}); choose another"
        ) from None


def save_artifacts(
    gateway: Connection, value: Any, folder: Path, *, run_id: str | None = None, keep: Iterable[Path] = ()
) -> list[Path]:
    """Save the artifacts in a value that the caller may read. A file in `keep` is never written over."""
    prepare_folder(folder)
    kept, saved = list(keep), list[Path]()
    taken: set[str] = set()
    for artifact in {found.artifact_id: found for found in api.artifacts_in(value)}.values():
        wanted = folder / api.safe_name(artifact.name)
        choices = (wanted if n == 1 else wanted.with_stem(f"{wanted.stem}-{n}") for n in count(1))
        target = next(
            path for path in choices if path.name.casefold() not in taken and not _among(path, kept)
        )
        try:
            path = f"/v1/artifacts/{part(artifact.artifact_id)}"
            saved.append(gateway.save(path, target, expected=artifact.sha256, run_id=run_id))
            taken.add(target.name.casefold())
        except ForbiddenError as error:
            say(f"Not saved: {plain(artifact.name)} ({plain(error.message)})")
    return saved


def _among(path: Path, kept: list[Path]) -> bool:
    return path.is_dir() or (path.exists() and any(other.exists() and path.samefile(other) for other in kept))


def exit_status(run: RunView) -> int:
    if run.status in ("FAILED", "TERMINATED"):
        return EXIT_BAD_INPUT if run.error and run.error.bad_input else EXIT_FAILED
    return 0


def readable(value: Any) -> str:
    """JSON for people, in which an artifact is just its name and size."""
    return as_json(_brief(value))


def _brief(value: Any) -> Any:
    if (
        isinstance(value, dict)
        and "artifact_id" in value
        and (artifact := next(api.artifacts_in(value), None))
    ):
        return f"{artifact.name} ({artifact.size:,} bytes)"
    if isinstance(value, dict):
        return {key: _brief(item) for key, item in value.items()}
    return [_brief(item) for item in value] if isinstance(value, list) else value


def describe_run(run: RunView) -> str:
    """Where a run stands, and for each open wait: on whom, since when, why, and what clears it."""
    facts = [f"Run       {run.run_id}", f"Workflow  {run.workflow}", f"Status    {run.status}"]
    facts += [f"User      {run.user}", f"Started   {when(run.started_at)}"]
    if run.ended_at:
        facts.append(f"Ended     {when(run.ended_at)}")
    if run.error:
        place = f" at {run.error.activity_id}" if run.error.activity_id else ""
        facts.append(f"Error     {run.error.code}{place}: {run.error.message}")
    for wait in run.waiting:
        child = "" if wait.run_id == run.run_id else f" in {wait.run_id}"
        facts += ["", f"{wait.activity_id}{child} waits on {wait.on}", f"  Cause       {wait.cause}"]
        facts += [f"  Since       {when(wait.since)}", f"  Deadline    {when(wait.deadline)}"]
        if wait.attempt > 1 or wait.last_error:
            facts.append(f"  Attempt     {wait.attempt}")
        if wait.last_error:
            facts.append(f"  Last error  {wait.last_error.code}: {wait.last_error.message}")
        facts.append(f"  Cleared by  {wait.clears}")
    if run.open_waits > len(run.waiting):
        facts += ["", f"And {run.open_waits - len(run.waiting):,} more waits."]
    output = "" if run.output is None else f"\nOutput    {readable(run.output)}"
    return "\n".join(map(plain, facts)) + output


def describe_task(task: TaskView) -> str:
    facts = [f"{task.title or task.activity_id}: a decision for {task.assignee}"]
    if task.reason_code:
        facts.append(f"  Reason    {task.reason_code} at {task.failed_activity_id or task.activity_id}")
    facts.append(f"  {'Escalated' if task.escalated else 'Due'.ljust(9)} {when(task.deadline)}")
    facts += [
        f"  {operation} to {', '.join(targets)}" for operation, targets in task.targets.items() if targets
    ]
    text = "\n".join(map(plain, facts))
    for label, value in (("Shows", task.show), ("Form", task.form)):
        if value is not None:
            text += f"\n  {label:<9} {_cut(readable(value), task).replace(chr(10), chr(10) + '  ')}"
    return lines(text)


def how_to_answer(task: TaskView) -> str:
    choices = "|".join(task.available_operations)
    data = " --data JSON" if task.form else ""
    return plain(f"Answer with: hyperframes decide {shlex.quote(task.confirm_id)} {choices}{data}")


def _cut(text: str, task: TaskView) -> str:
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    return f"{text[:_SHOWN_CHARACTERS]}\n... see all of it with: hyperframes tasks {task.run_id} --json"
