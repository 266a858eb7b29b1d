"""The spans of frames. The router sees every frame, so agents in any language need do nothing to be traced.

A request gives a `send` span for its sender and a `route` span; its reply gives the `process` span of its
receiver's work. OpenTelemetry's messaging and GenAI conventions are not yet stable, and are applied only here.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hyperframes.protocol import names, runs, tracing, wire
from hyperframes.protocol.tracing import Place, span_id
from hyperframes.protocol.wire import Header
from hyperframes.router.lineage import Entry

if TYPE_CHECKING:
    from hyperframes.sdk.spans import Spans

_OPERATION, _MODEL, _TOOL = "gen_ai.operation.name", "gen_ai.request.model", "gen_ai.tool.name"
_FINISH = "gen_ai.response.finish_reasons"
# Named one by one, because the conventions also have attributes for prompts and answers.
_MODEL_FACTS = {
    _OPERATION: _OPERATION,
    _MODEL: _MODEL,
    "gen_ai.provider.name": "gen_ai.provider.name",
    "gen_ai.request.max_tokens": "gen_ai.request.max_tokens",
    "gen_ai.request.temperature": "gen_ai.request.temperature",
    "gen_ai.response.id": "gen_ai.response.id",
    "gen_ai.response.model": "gen_ai.response.model",
    "usage_input_tokens": "gen_ai.usage.input_tokens",
    "usage_output_tokens": "gen_ai.usage.output_tokens",
    "usage_cached_tokens": "gen_ai.usage.cache_read.input_tokens",
}


def trace(spans: Spans, entries: list[Entry]) -> None:
    """Trace an admitted frame, which comes first, and the frames that rules made of it."""
    first = entries[0]
    asked = first.parent.header if first.parent and first.header.kind == "reply" else first.header
    if asked.about and not asked.traceparent:
        return  # Only the engine knows which trace that run is in.
    if not spans.wanted(place := tracing.place_of(asked)):
        return
    made = {entry.header.frame_id: entry for entry in entries}
    for entry in entries:
        header = entry.header
        source = entry.parent or (made[header.parents[0].frame_id] if header.parents else None)
        if header.kind == "request":
            _request(spans, place, entry, source.header if source else None)
        elif source and header.kind == "reply":
            _work(spans, place, entry, source.header, source.seal.received_at)
        elif source and _is_citable(header):
            _note(spans, place, entry, source.header)


def _request(spans: Spans, place: Place, entry: Entry, source: Header | None) -> None:
    header, seal = entry.header, entry.seal
    if source is None or header.sender == names.ENGINE:
        parent = place.parent
    elif header.sender == names.ROUTER and source.kind == "request":
        parent = span_id("route", source.frame_id)
    else:
        parent = _work_behind(source)
    facts, sent = _facts(entry, header), span_id("send", header.frame_id)
    spans.add(
        f"send {header.receiver}",
        service=header.sender,
        kind="PRODUCER",
        trace_id=place.trace_id,
        span_id=sent,
        parent=parent,
        times_ms=(header.timestamp, seal.received_at),
        attributes=facts | _messaging("send", header),
        links=_links(entry),
    )
    spans.add(
        f"route {header.receiver}",
        service=names.ROUTER,
        kind="INTERNAL",
        trace_id=place.trace_id,
        span_id=span_id("route", header.frame_id),
        parent=sent,
        times_ms=(seal.received_at, seal.received_at),
        attributes=facts | {"rules": seal.rules or None, "delivered": entry.deliver_to != names.NOBODY},
    )


def _work(spans: Spans, place: Place, reply: Entry, asked: Header, since: int) -> None:
    header = reply.header
    facts = _facts(reply, asked) | _messaging("process", asked)
    facts |= {"reply.id": header.frame_id, "reply.status": header.status}
    name = f"process {asked.receiver}"
    if model := _gen_ai(asked, header):
        facts |= model | {"gen_ai.conversation.id": header.context_id}
        name = f"{model[_OPERATION]} {model.get(_TOOL) or model.get(_MODEL) or asked.skill}"
    spans.add(
        name,
        service=header.sender,
        kind="CONSUMER",
        trace_id=place.trace_id,
        span_id=span_id("process", asked.frame_id),
        parent=span_id("route", asked.frame_id),
        times_ms=(since, reply.seal.received_at),
        attributes=facts,
        links=_links(reply),
        error=_error_code(reply),
    )


def _note(spans: Spans, place: Place, note: Entry, source: Header) -> None:
    header = note.header
    spans.add(
        "join" if header.skill == "join" else "cached result",
        service=header.sender,
        kind="INTERNAL",
        trace_id=place.trace_id,
        span_id=_work_behind(header),
        parent=_work_behind(source),
        times_ms=(header.timestamp, note.seal.received_at),
        attributes={"frame.id": header.frame_id, "context.id": header.context_id},
        links=_links(note),
    )


def _is_citable(note: Header) -> bool:
    """The engine's steps descend from two kinds of note: a large join's folds, and cached results."""
    return note.sender == names.ENGINE and (note.skill == "join" or note.metadata.get("fallback") == "cache")


def _work_behind(frame: Header) -> str:
    """The span of the work that made a reply or note, or that a request asked for."""
    return span_id("process", frame.parents[0].frame_id if frame.kind == "reply" else frame.frame_id)


def _links(entry: Entry) -> Iterable[str]:
    """The results that a frame was built from, and the decisions and signals that let it go."""
    yield from (_work_behind(cited.header) for cited in entry.parents if cited.header.kind != "request")
    if entry.header.sender == names.ENGINE and entry.header.kind != "note":
        yield from (span_id("obey", link.frame_id) for link in entry.header.references)


def _gen_ai(asked: Header, reply: Header) -> dict[str, Any]:
    """A request inherits the metadata of the results before it, so only the reply can say that a model ran."""
    if reply.metadata.get(_OPERATION):
        facts = {name: reply.metadata[key] for key, name in _MODEL_FACTS.items() if key in reply.metadata}
        return facts | ({_FINISH: [reply.metadata[_FINISH]]} if reply.metadata.get(_FINISH) else {})
    if asked.sender == names.ENGINE and asked.metadata.get(_OPERATION) == "execute_tool":
        return {_OPERATION: "execute_tool", _TOOL: asked.metadata.get(_TOOL)}
    return {}


def _error_code(reply: Entry) -> str | None:
    return wire.PAYLOAD.decode(reply.frame.payload)["code"][:64] if reply.header.status == "error" else None


def _facts(entry: Entry, asked: Header) -> dict[str, Any]:
    run_id = asked.about or tracing.run_of(entry.seal.asker)
    if (asked.receiver, asked.skill) == (names.ENGINE, "start"):
        run_id = runs.run_id(asked.context_id, asked.frame_id if asked.parents else None)
    return {
        "frame.id": asked.frame_id,
        "context.id": asked.context_id,
        "run.id": run_id,
        "skill": asked.skill,
    }


def _messaging(operation: str, asked: Header) -> dict[str, Any]:
    return {
        "messaging.system": "nats",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": asked.receiver,
        "messaging.message.id": asked.frame_id,
        "messaging.message.conversation_id": asked.context_id,
    }
