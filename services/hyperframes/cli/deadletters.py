"""`hyperframes dead-letters`: the requests that failed or expired, and that nothing will try again."""

from typing import Annotated

import typer

from hyperframes.cli.connection import connect, part
from hyperframes.cli.display import Json, as_json, plain, print_json, say, table, when
from hyperframes.protocol.dead_letters import DeadLetter, DeadLetterPage, Resent

_PATH = "/v1/dead-letters"
_PAGE = 200

dead_letters = typer.Typer(help="List, inspect and resend requests that failed or expired.")

FrameId = Annotated[str, typer.Argument(help="As `hyperframes dead-letters` lists it.")]


@dead_letters.callback(invoke_without_command=True)
def _bare(context: typer.Context, json: Json = False) -> None:
    if context.invoked_subcommand is None:
        list_letters(json=json)
    elif json:
        raise typer.BadParameter(f"put --json after `{context.invoked_subcommand}`")


@dead_letters.command("list")
def list_letters(
    agent: Annotated[str | None, typer.Option(help="Only those for this agent.")] = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How far back to look.")] = 30,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 100,
    json: Json = False,
) -> None:
    """List dead letters, newest first."""
    letters: list[DeadLetter] = []
    cursor = None
    with connect() as gateway:
        while True:
            page = gateway.get(_PATH, DeadLetterPage, receiver=agent, days=days, limit=_PAGE, cursor=cursor)
            letters += page.dead_letters
            if (cursor := page.cursor) is None or len(letters) > limit:
                break
    if len(letters) > limit:
        say(f"These are the newest {limit}; raise --limit for more.")
    if json:
        print_json({"dead_letters": letters[:limit]})
    elif letters:
        rows = [
            (d.frame_id, f"{d.receiver}.{d.skill}", d.user, when(d.sent_at), _why(d)) for d in letters[:limit]
        ]
        table(("FRAME", "SKILL", "USER", "SENT", "WHY"), rows)
    else:
        say(f"There are no dead letters from the last {days} days.")


@dead_letters.command()
def show(frame_id: FrameId, json: Json = False) -> None:
    """Show a dead letter's error and payload."""
    with connect() as gateway:
        letter = gateway.get(f"{_PATH}/{part(frame_id)}", DeadLetter)
    if json:
        return print_json(letter)
    facts = {
        "Skill": f"{letter.receiver}.{letter.skill}",
        "User": letter.user,
        "Sent": when(letter.sent_at),
        "Why": f"{letter.error.code}: {letter.error.message}" if letter.error else letter.reason,
        "Run": letter.run_id,
        "Task": letter.confirm_id,
    }
    print("\n".join(f"{name:<6} {plain(value)}" for name, value in facts.items() if value))
    if letter.payload is not None:
        print(as_json(letter.payload))
    return None


@dead_letters.command()
def resend(frame_id: FrameId, json: Json = False) -> None:
    """Send a dead letter again: an emit as a new frame, and a workflow's step within its run."""
    # The work outlasts this command, so a stack that it starts must too.
    with connect(detach=True) as gateway:
        resent = gateway.post(f"{_PATH}/{part(frame_id)}/resend", {}, Resent)
    if json:
        print_json(resent)
    elif resent.run_id:
        print(f"The step is being tried again; see `hyperframes runs {resent.run_id}`.")
    else:
        print(f"Resent as {resent.frame_id}; see `hyperframes trace {resent.frame_id}`.")


def _why(letter: DeadLetter) -> str:
    return letter.error.code if letter.error else letter.reason
