"""The ledger over HTTP: lineage, evidence, checkpoints, search and erasure. The auditor authorises each."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs
from starlette.responses import Response, StreamingResponse

from hyperframes.gateway.artifact_routes import attachment
from hyperframes.gateway.endpoints import Visit, decode_json, endpoint
from hyperframes.protocol import audits, names, wire
from hyperframes.protocol.frames import Frame
from hyperframes.protocol.keys import Trust
from hyperframes.protocol.lookups import FramesQuery, PageSize, SearchQuery
from hyperframes.protocol.traces import SourceLines, Trace
from hyperframes.protocol.wire import Text, Time, Word
from hyperframes.sdk.ledger import Ledger

_JSON = "application/json"
_SLOW_CALL_SECONDS = 20.0


class Lines(Struct, frozen=True):
    vendor: Annotated[str, Meta(max_length=2000)] | None = None
    category: Annotated[str, Meta(max_length=2000)] | None = None


class Evidence(Struct, frozen=True):
    payloads: bool = True
    sources: Annotated[bool, Meta(description="Include the uploaded files.")] = False


class Search(Struct, frozen=True):
    kind: Literal["request", "reply", "note"] | None = None
    sender: Word | None = None
    receiver: Word | None = None
    skill: Word | None = None
    status: Literal["ok", "error", "skipped"] | None = None
    user: Text | None = None
    context_id: Word | None = None
    since: Annotated[Time, Meta(description="Milliseconds since the epoch.")] | None = None
    until: Time | None = None
    metadata: Annotated[str, Meta(description="A JSON object of values that must be equal.")] = "{}"
    limit: PageSize = 50
    cursor: Word | None = None


class Found(Struct, frozen=True):
    frames: list[Frame]
    cursor: str | None
    """Null on the last page. A page before it may be short."""


@endpoint("GET", "/v1/traces/{subject}")
async def get_trace(visit: Visit, subject: str) -> Annotated[Response, Trace]:
    """The lineage of a frame or run: its frames, steps, files and decisions."""
    return await _export(visit, audits.ExportTrace(subject), _JSON)


@endpoint("GET", "/v1/traces/{subject}/lines")
async def get_source_lines(visit: Visit, subject: str, query: Lines) -> Annotated[Response, SourceLines]:
    """The source lines behind a vendor's or category's total, for an admin or auditor."""
    return await _export(visit, audits.ExportLines(subject, query.vendor, query.category), _JSON)


@endpoint("GET", "/v1/evidence/{subject}", produces="application/zip")
async def get_evidence(visit: Visit, subject: str, query: Evidence) -> Response:
    """The evidence pack of the run that a frame or run id belongs to, for an admin or auditor."""
    wanted = audits.ExportEvidence(subject, query.payloads, query.sources)
    response = await _export(visit, wanted, "application/zip")
    response.headers["Content-Disposition"] = attachment(f"evidence-{subject}.zip")
    return response


@endpoint("GET", "/v1/trust")
async def get_trust(visit: Visit) -> Trust:
    """Every public key, with the times between which it was good."""
    visit.node.reload_trust()
    return Trust(1, list(visit.node.keyring.keys.values()))


@endpoint("GET", "/v1/ledger")
async def search_ledger(visit: Visit, query: Search) -> Found:
    """Search the frames that the caller may see, newest first."""
    metadata = decode_json(query.metadata.encode(), wire.Metadata, "metadata")
    wanted = SearchQuery(**structs.asdict(query) | {"metadata": metadata})
    frames, page = await Ledger(visit.node, visit.user).page(wanted)
    views = [frame.view() for frame in frames]
    return Found(
        [structs.replace(view, erased=False) for view in views] if page.withheld else views, page.cursor
    )


@endpoint("GET", "/v1/ledger/checkpoints", produces="application/x-ndjson")
async def get_checkpoints(visit: Visit) -> Response:
    """Every checkpoint, to keep elsewhere, for an admin or auditor."""
    return await _export(visit, audits.ExportCheckpoints(), "application/x-ndjson")


@endpoint("GET", "/v1/ledger/audit")
async def plan_audit(visit: Visit) -> audits.AuditPlan:
    """Put everything recorded so far under a checkpoint, and say how far each partition goes."""
    return await _slow_call(visit, "audit.plan", None, audits.AuditPlan)


@endpoint("GET", "/v1/ledger/audit/stretch")
async def audit_stretch(visit: Visit, query: audits.AuditQuery) -> audits.AuditStretch:
    """Check the next few thousand frames of a partition against their signatures and checkpoints."""
    return await _slow_call(visit, "audit", query, audits.AuditStretch)


@endpoint("POST", "/v1/erasures")
async def forget_context(visit: Visit, body: audits.Forget) -> audits.Forgotten:
    """Erase a context's payloads, artifacts, memory and run data, for an admin. 409 while a run is in progress."""
    return await _slow_call(visit, "forget", body, audits.Forgotten)


async def _slow_call[T](visit: Visit, op: str, args: object, shape: type[T]) -> T:
    # A quick call first, so that an auditor that is down is reported at once.
    await Ledger(visit.node, visit.user).page(FramesQuery([]))
    answer = await visit.node.call(
        names.AUDITOR, op, args, user=visit.user, silence=_SLOW_CALL_SECONDS, patience=3 * _SLOW_CALL_SECONDS
    )
    return answer.args(shape)


async def _export(visit: Visit, what: audits.Export, media_type: str) -> Response:
    """The first piece is awaited here, so that a refusal still gets its own status."""
    pieces = Ledger(visit.node, visit.user).export(what)
    first = await anext(pieces, b"")

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for piece in pieces:
            yield piece

    return StreamingResponse(whole(), media_type=media_type)
