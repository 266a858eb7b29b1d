"""What frames say when they are read together: steps, files, decisions and the rules in force."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw, Struct, structs

from hyperframes.protocol import ids, names
from hyperframes.protocol.frames import Frame, FrameStep, VerifiedFrame, moment
from hyperframes.protocol.storage import ArtifactInfo

_PRINTED_ID = re.compile(rb"hyperframes:frame_id=(HF-[\w-]{50})")
_MARKED = ("fallback", "reason", "cached_at", "supplied_by_person")
_UNMARKED = ("confirm_id", "shown_hash", "report_depth")


class File(Struct, frozen=True):
    """An artifact, at the frame that first names it."""

    frame_id: str
    artifact_id: str
    name: str
    size: int
    sha256: str
    made_by: str | None
    """Null for one that came from outside: an upload."""
    handed_to: list[str] = []
    """The skills that were given it, such as the ones that delivered it."""


class Decision(Struct, frozen=True):
    """What a person decided, and what they were looking at. Without payloads, only who and when."""

    frame_id: str
    user: str
    time: datetime
    accepted: bool
    operation: str | None
    target: str | None
    comment: str | None
    shown_hash: str | None
    shown: Any


class Trace(Struct, frozen=True):
    subject: str
    context_id: str
    frames: list[Frame]
    """Parents and references come before the frames that cite them."""
    steps: dict[str, list[FrameStep]]
    """By frame id, the steps that each frame added to the provenance."""
    files: list[File]
    decisions: list[Decision]
    repeats: list[Frame] = []
    """Requests signed again under a used id without saying so. A receiver may have acted on each."""
    withheld: bool = False
    """Payloads were left out, on request or because the user may not see them."""


class SourceLines(Struct, frozen=True):
    """The source lines of one vendor or category. `total` is the sum of those that count."""

    name: str
    total: str
    currency: str
    lines: list[dict[str, str]]
    sources: list[File]


def id_printed_in(report: bytes) -> str | None:
    """The frame id in a report PDF's document properties."""
    found = _PRINTED_ID.search(report)
    return found[1].decode() if found else None


def trace(subject: str, context_id: str, frames: Sequence[VerifiedFrame], erased: set[str]) -> Trace:
    """`erased` names the frames whose payloads are gone; any other that has none was withheld."""
    first: dict[str, VerifiedFrame] = {}
    for frame in frames:
        first.setdefault(frame.header.frame_id, frame)
    shown = list(first.values())

    def view(frame: VerifiedFrame) -> Frame:
        # A payload stays as it was signed, so that 125000.00 is not shown as 125000.0.
        return structs.replace(frame.view(), payload=Raw(frame.body), erased=frame.header.frame_id in erased)

    return Trace(
        subject,
        context_id,
        list(map(view, shown)),
        {frame_id: steps for frame_id, frame in first.items() if (steps := own_steps(frame))},
        files_of(shown),
        decisions_of(shown),
        [
            view(frame)
            for frame in frames
            if frame is not first[frame.header.frame_id] and is_unannounced(frame)
        ],
        any(frame.record.payload is None and frame_id not in erased for frame_id, frame in first.items()),
    )


def is_unannounced(frame: VerifiedFrame) -> bool:
    """Whether a receiver would act on this record without first looking for a reply to an earlier one."""
    return frame.header.kind == "request" and not frame.header.resent


def own_steps(frame: VerifiedFrame) -> list[FrameStep]:
    """The seal shows only the journey's last steps, but these are all of the frame's own."""
    header, journey = frame.header, frame.seal.provenance
    if not journey:
        return []
    last = journey[-1]
    steps = [
        FrameStep(s.step, header.sender, moment(s.timestamp), last.permissions, s.data_hash)
        for s in header.steps
    ]
    if last.data_hash == f"sha256:{header.payload_hash}":
        steps.append(
            FrameStep(last.step, last.service, moment(last.timestamp), last.permissions, last.data_hash)
        )
    return steps


def files_of(frames: Iterable[VerifiedFrame]) -> list[File]:
    files: dict[str, File] = {}
    for frame in frames:
        header = frame.header
        for info in _artifacts(frame.payload(), header.artifacts) if header.artifacts else ():
            if info.artifact_id not in files:
                made = info.artifact_id.startswith(ids.artifact_prefix(header.sender, header.context_id))
                maker = header.sender if made else None
                files[info.artifact_id] = File(
                    header.frame_id, info.artifact_id, info.name, info.size, info.sha256, maker
                )
            handed, skill = files[info.artifact_id].handed_to, f"{header.receiver}.{header.skill}"
            if header.kind == "request" and header.receiver != names.ENGINE and skill not in handed:
                handed.append(skill)
    return list(files.values())


def _artifacts(value: Any, granted: tuple[str, ...]) -> Iterator[ArtifactInfo]:
    if isinstance(value, dict) and value.get("artifact_id") in granted:
        try:
            yield msgspec.convert(value, ArtifactInfo)
        except msgspec.ValidationError:
            return
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _artifacts(member, granted)


def decisions_of(frames: Sequence[VerifiedFrame]) -> list[Decision]:
    from_engine = [frame for frame in frames if frame.header.sender == names.ENGINE]
    accepted = {
        f.header.parents[0].frame_id
        for f in from_engine
        if f.header.kind == "reply" and f.header.status == "ok"
    }
    accepted |= {link.frame_id for frame in from_engine for link in frame.header.references}
    tasks = (frame for frame in from_engine if frame.header.skill == "task" and frame.record.payload)
    shown = {f"sha256:{sha256(task.body).hexdigest()}": Raw(task.body) for task in tasks}
    decisions = []
    for frame in frames:
        header = frame.header
        if (header.kind, header.receiver, header.skill) == ("request", names.ENGINE, "decide"):
            said = payload if isinstance(payload := frame.payload(), dict) else {}
            operation, target, comment, shown_hash = (
                value if isinstance(value := said.get(field), str) else None
                for field in ("operation", "target", "comment", "shown_hash")
            )
            who, when = frame.seal.user.id, moment(frame.seal.received_at)
            facts = operation, target, comment, shown_hash, shown.get(shown_hash or "")
            decisions.append(Decision(header.frame_id, who, when, header.frame_id in accepted, *facts))
    return decisions


def is_rule_set(frame: VerifiedFrame) -> bool:
    header = frame.header
    return (header.kind, header.sender, header.skill) == ("note", names.ROUTER, "rule_set")


def rule_sets_of(frames: Iterable[VerifiedFrame]) -> dict[str, dict[str, str]]:
    """The text of each rule set's files, by the digest that seals name, from the router's notes."""
    notes = [frame for frame in frames if is_rule_set(frame) and frame.record.payload]
    sets: dict[str, dict[str, str]] = {}
    for note in sorted(notes, key=lambda note: note.metadata["part"]):
        files = sets.setdefault(note.metadata["rule_set"], {})
        for name, text in note.payload().items():
            files[name] = files.get(name, "") + text
    return sets


def title(frame: Frame) -> str:
    """One line that says what a frame is, and marks whatever was not an agent's own fresh result."""
    if frame.kind == "note":
        text = (
            f"{frame.sender} asked a person"
            if frame.skill == "task"
            else f"{frame.sender} noted {frame.skill}"
        )
    elif frame.kind == "reply":
        text = f"{frame.sender} answered {frame.skill}"
    else:
        asker = f"{frame.user.id} ({frame.sender})" if not frame.parents else frame.sender
        text = f"{asker} asked {frame.receiver} to {frame.skill}"
    marks = [f"rule {rule}" for rule in frame.rules] + [frame.status] * (frame.status != "ok")
    shown = frame.metadata if frame.kind == "note" else _MARKED
    marks += [
        f"{key}={frame.metadata[key]}" for key in shown if key in frame.metadata and key not in _UNMARKED
    ]
    marks += ["erased"] * frame.erased
    return f"{text} [{', '.join(marks)}]" if marks else text


def step_line(step: FrameStep) -> str:
    permissions = f" with {', '.join(step.permissions)}" if step.permissions else ""
    return f"{step.step} by {step.service}{permissions}: {step.data_hash}"
