"""`emit`: one frame to one skill, with no workflow."""

import time
from typing import Annotated, Any

import msgspec
import typer
from msgspec import structs

from hyperframes.cli import results
from hyperframes.cli import run as running
from hyperframes.cli.connection import Connection, connect, part
from hyperframes.cli.display import Json, plain, print_json, say
from hyperframes.cli.inputs import read_files, read_json
from hyperframes.protocol import wire
from hyperframes.protocol.api import Emitted, NewFrame
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.frames import Frame

_POLL_SECONDS = 50.0


def emit(
    agent: Annotated[str | None, typer.Argument(help="The receiver, such as counter-agent.")] = None,
    skill: Annotated[str | None, typer.Argument(help="Its skill.")] = None,
    payload: Annotated[str | None, typer.Option(metavar="JSON|@FILE", help="The skill's input.")] = None,
    file: running.Files = None,
    earlier: Annotated[
        str | None, typer.Option("--from", metavar="FRAME_ID", help="Send a recorded request's input again.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="The version of the skill's contract.")] = None,
    metadata: Annotated[str | None, typer.Option(metavar="JSON", help="The frame's metadata.")] = None,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for replies.")
    ] = 1800,
    out: running.Out = None,
    notify: running.Notify = None,
    key: running.Key = None,
    as_json: Json = False,
) -> None:
    """Send one frame to a skill and print the replies."""
    if bool(agent) != bool(skill) or not (agent or earlier):
        raise _bad("name an agent and its skill, as in `hyperframes emit counter-agent bump`, or give --from")
    if earlier and (payload or file):
        raise _bad("--from sends the recorded input, so leave out --payload and --file")
    value = read_json(payload or "{}", "--payload")
    files = read_files(file or (), value)
    tags = None if metadata is None else _metadata(metadata)
    if out:
        results.prepare_folder(out)
    running.stop_on_terminate()
    with connect(detach=wait == 0) as gateway:
        new = (
            _recorded(gateway, earlier)
            if earlier
            else NewFrame("", "", running.with_files(gateway, value, files))
        )
        if agent and skill and (agent, skill) != (new.receiver, new.skill):
            new = structs.replace(new, receiver=agent, skill=skill, version=None)
        new = structs.replace(
            new,
            version=version or new.version,
            metadata=new.metadata if tags is None else tags,
            notify=notify,
        )
        sent = _send(gateway, new, key, wait)
        replies = [
            structs.replace(reply, payload=results.whole(gateway, reply.payload)) for reply in sent.replies
        ]
        payloads = [reply.payload for reply in replies]
        for path in results.save_artifacts(gateway, payloads, out, keep=files.values()) if out else ():
            say(plain(f"Saved {path}"))
    raise typer.Exit(_report(structs.replace(sent, replies=replies), wait, as_json))


def _metadata(text: str) -> dict[str, wire.Scalar]:
    try:
        tags: dict[str, wire.Scalar] = msgspec.convert(read_json(text, "--metadata"), wire.Metadata)
    except msgspec.ValidationError as error:
        raise _bad(f"--metadata is a flat object of up to 32 short values: {error}") from None
    return tags


def _recorded(gateway: Connection, frame_id: str) -> NewFrame:
    frame = gateway.get(f"/v1/frames/{part(frame_id)}", Emitted).frame
    if frame is None or frame.kind != "request":
        asked = f"; its request is {frame.parents[0]}" if frame and frame.kind == "reply" else ""
        raise _bad(f"{frame_id} is not a request{asked}")
    if frame.erased:
        raise _bad(f"the input of {frame_id} was erased; give another with --payload")
    return NewFrame(frame.receiver, frame.skill, frame.payload, frame.version, frame.metadata)


def _send(gateway: Connection, new: NewFrame, key: str | None, wait: float) -> Emitted:
    deadline = time.monotonic() + wait
    sent = gateway.post("/v1/frames", new, Emitted, key=key, wait=min(wait, 2))
    if wait > 2 and not sent.complete:
        say(plain(f"{sent.frame_id} is on record; waiting for {new.receiver}"))
    while not sent.complete and (left := round(deadline - time.monotonic(), 2)) > 0:
        sent = gateway.get(f"/v1/frames/{sent.frame_id}", Emitted, wait=min(left, _POLL_SECONDS))
    return structs.replace(sent, frame=None)


def _report(sent: Emitted, wait: float, as_json: bool) -> int:
    if as_json:
        print_json({name: value for name, value in structs.asdict(sent).items() if value is not None})
    elif not sent.replies:
        print(sent.frame_id)
    for reply in sent.replies:
        if reply.status == "error":
            say(f"error: {plain(reply.sender)}: {_failure(reply).get('message')}")
        elif not as_json:
            skipped = f", skipped: {reply.metadata.get('reason')}" if reply.status == "skipped" else ""
            say(plain(f"{reply.sender} replied with {reply.frame_id}{skipped}"))
            print(results.readable(reply.payload), flush=True)
    if wait and not sent.complete:
        say(
            f"error: {sent.frame_id} is on record, but not answered after {wait:g} s; see `hyperframes status`"
        )
        return results.EXIT_FAILED
    if not sent.replies:
        return 0
    first = sent.replies[0]
    if sent.run_id and first.sender == "engine" and (error := _failure(first).get("error")):
        say(f"error: {error['message']}")
        return results.EXIT_BAD_INPUT if error["bad_input"] else results.EXIT_FAILED
    if first.status != "error":
        return 0
    return results.EXIT_BAD_INPUT if _failure(first).get("code") == "bad_input" else results.EXIT_FAILED


def _failure(reply: Frame) -> dict[str, Any]:
    return reply.payload if isinstance(reply.payload, dict) else {}


def _bad(message: str) -> RejectedError:
    return RejectedError(message, code="bad_input")
