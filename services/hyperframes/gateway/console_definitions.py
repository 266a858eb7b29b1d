"""Workflow and rule files for the designer: reading, checking, trying out and publishing them.

The project's models are slow to import, so each handler awaits `direct.project()` before it imports them.
"""

import asyncio
from datetime import datetime
from hashlib import sha256
from secrets import token_hex
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from hyperframes.gateway.console_team import publishing_is_on, require_inspector
from hyperframes.gateway.endpoints import Visit, endpoint
from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.errors import ConflictError, ForbiddenError, RejectedError
from hyperframes.protocol.wire import Text, Word
from hyperframes.sdk import publications
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.publications import FilePath, Publication, Published

_SPREAD_SECONDS = 1.0
"""The router that stored a version has it in force, and the engine follows. Other routers look twice in this time."""

FileText = Annotated[str, Meta(max_length=publications.MAX_TEXT_LENGTH)]


class Version(Struct, frozen=True):
    number: int
    by: str
    at: int
    comment: str
    frame_id: str
    text: str | None
    """Null for a withdrawal."""


class Definition(Struct, kw_only=True, frozen=True):
    path: str
    source: Literal["built_in", "file", "published", "none"]
    """Which text is in force."""
    text: str
    hash: str
    workflow: str | None
    versions: list[Version]
    """The last twenty, newest first."""
    file_text: str | None
    """The project's own file, or else the built-in one, whether or not it is in force."""
    file_changed: bool
    """A published version is in force, and the file beneath it has been edited since."""


class Definitions(Struct, frozen=True):
    files: list[Definition]
    skills: list[str]
    agents: list[str]
    problems: list[str]
    """Why the latest files and versions are refused. The last good set is in force meanwhile."""


class Draft(Struct, frozen=True, forbid_unknown_fields=True):
    path: FilePath
    text: FileText


class Finding(Struct, frozen=True):
    file: str
    line: int
    message: str
    warning: bool


class Findings(Struct, frozen=True):
    problems: list[Finding]


class Sample(Struct, frozen=True, forbid_unknown_fields=True):
    receiver: Word
    skill: Word
    payload: Any = field(default_factory=dict)
    metadata: wire.Metadata = {}
    user: Text = "tester"
    roles: Annotated[list[Word], Meta(max_length=32)] = []
    sender: Word = names.GATEWAY
    anchor: datetime | None = None
    version: Word | None = None


class DryRun(Draft, frozen=True):
    sample: Sample


class NewVersion(Struct, frozen=True, forbid_unknown_fields=True):
    path: FilePath
    text: FileText | None
    """Null withdraws the published version."""
    base: Text
    """The `hash` of the text in force that this replaces; empty for a new file."""
    comment: Annotated[str, Meta(max_length=1000)] = ""


@endpoint("GET", "/v1/definitions")
async def list_definitions(visit: Visit) -> Definitions:
    """List the workflow and rule files, each with the text in force and where that comes from."""
    require_inspector(visit)
    files, project = await _survey(visit), visit.node.project.current
    skills = [f"{agent}.{skill}" for agent, skill in project.skills]
    return Definitions(
        files, skills, list(project.agents), [str(each) for each in visit.node.project.problems]
    )


@endpoint("GET", "/v1/definitions/schemas")
async def get_definition_schemas(visit: Visit) -> dict[str, Any]:
    """Give the JSON Schemas of a workflow and of a rule, made from the models that run them."""
    await visit.direct.project()
    from hyperframes.protocol.rules import Rule
    from hyperframes.protocol.workflows import Workflow

    return await asyncio.to_thread(
        lambda: {"workflow": Workflow.model_json_schema(), "rule": Rule.model_json_schema()}
    )


@endpoint("POST", "/v1/definitions/check")
async def check_definition(visit: Visit, body: Draft) -> Findings:
    """Check a draft against the rest of the project. Nothing changes."""
    require_inspector(visit)
    return Findings(await _check(visit, body.path, body.text))


@endpoint("POST", "/v1/definitions/dry-run")
async def dry_run_rules(visit: Visit, body: DryRun) -> Any:
    """Explain what the router would do with a sample frame if this draft were in force. Nothing is sent."""
    require_inspector(visit)
    _refuse_errors(await _check(visit, body.path, body.text))
    return (await visit.node.call(names.ROUTER, "rehearse", body, user=visit.user)).args(dict[str, Any])


@endpoint("POST", "/v1/definitions/versions", statuses=(201,))
async def publish_version(visit: Visit, body: NewVersion) -> Definition:
    """Put a version in force on every replica, or withdraw one. For admins. Runs in flight keep their own."""
    visit.require_admin()
    if body.text is not None and not publishing_is_on(visit):
        message = "publishing is off here (HYPERFRAMES_PUBLISHING); export the file and deploy it"
        raise ForbiddenError(message, code="publishing_off")
    before = next((file for file in await _survey(visit) if file.path == body.path), None)
    sequence = len(_history(visit)) + 1
    if body.base != (before.hash if before else ""):
        message = f"{body.path} has changed since you opened it; compare again, then publish"
        raise ConflictError(message, code="stale_view")
    if body.text is None and not (before and before.versions and before.versions[0].text is not None):
        raise ConflictError(f"no version of {body.path} is published", code="not_published")
    _refuse_errors(await _check(visit, body.path, body.text))
    file_hash = _hash(before.file_text) if before and before.file_text is not None else None
    await _record(visit, Publication(1, sequence, body.path, body.text, body.comment, file_hash))
    await asyncio.sleep(_SPREAD_SECONDS)
    return next(file for file in await _survey(visit) if file.path == body.path)


async def _record(visit: Visit, what: Publication) -> None:
    node, payload = visit.node, wire.to_json(what)
    note = compose.root(
        node.name,
        seed=token_hex(16),
        receiver=node.name,
        skill=publications.SKILL,
        payload=payload,
        now=now(),
        kind="note",
    )
    note.header.user, note.header.metadata = visit.user, {"path": what.path, "sequence": what.sequence}
    await node.send(note)
    [sealed] = (await Ledger(node).frames([note.header.frame_id])).values()
    await node.call(names.ROUTER, "publish", body=wire.pack(wire.Records(1, [sealed.record])))


def _refuse_errors(findings: list[Finding]) -> None:
    if errors := [f"{each.file}:{each.line}: {each.message}" for each in findings if not each.warning]:
        raise RejectedError("\n".join(errors[:20]), code="bad_definition")


async def _check(visit: Visit, path: str, text: str | None) -> list[Finding]:
    """What would be wrong with the project if this text were published, or with None, withdrawn."""
    await visit.direct.project()
    from hyperframes.protocol.documents import ProjectError
    from hyperframes.protocol.project import load_project
    from hyperframes.sdk.watch import laid_over, read_files

    published = {name: held for name, held in (visit.node.project.published or {}).items() if name != path}
    published |= {} if text is None else {path: text.encode()}
    folder = visit.node.settings.project
    try:
        project = await asyncio.to_thread(lambda: load_project(laid_over(read_files(folder), published)))
        problems = [remark for remark in project.remarks if remark.file == path and text is not None]
    except ProjectError as error:
        problems = error.problems
    return [Finding(each.file, each.line, each.message, each.warning) for each in problems]


def _history(visit: Visit) -> list[Published]:
    known = visit.node.project.publications
    return known.history if known else []


async def _survey(visit: Visit) -> list[Definition]:
    await visit.direct.project()
    from hyperframes.protocol.team import BUILT_IN
    from hyperframes.sdk.watch import read_files

    await visit.node.project.refresh()
    project, on_disk = visit.node.project.current, read_files(visit.node.settings.project)
    published = visit.node.project.published or {}
    workflows = {path: name for name, path in project.workflow_files.items()}
    history: dict[str, list[Published]] = {}
    for each in _history(visit):
        history.setdefault(each.what.path, []).append(each)

    def describe(path: str) -> Definition:
        name, past = path if path in project.files else BUILT_IN + path, history.get(path, [])
        held, beneath = project.files.get(name), on_disk.get(path, on_disk.get(BUILT_IN + path))
        text, file_text = _text(held or b""), None if beneath is None else _text(beneath)
        # While a newer version or a withdrawal is refused, an earlier version is still what is in force.
        is_published = (
            name == path and (path in published or held != beneath) and any(e.what.text == text for e in past)
        )
        versions = [
            Version(n, e.by, e.at, e.what.comment, e.frame_id, e.what.text) for n, e in enumerate(past, 1)
        ]
        return Definition(
            path=path,
            source="published"
            if is_published
            else "file"
            if name == path
            else "none"
            if held is None
            else "built_in",
            text=text,
            hash="" if held is None else _hash(text),
            workflow=workflows.get(name),
            versions=versions[:-21:-1],
            file_text=file_text,
            file_changed=is_published
            and file_text not in (None, text)
            and _hash(file_text or "") != past[-1].what.file_hash,
        )

    paths = {name.removeprefix(BUILT_IN) for name in project.files} | history.keys()
    return [describe(path) for path in sorted(paths) if path.startswith(("workflows/", "rules/"))]


def _text(content: bytes) -> str:
    return content.decode(errors="replace")


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()
