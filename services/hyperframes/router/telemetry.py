"""What the router counts and traces. It sees every frame, so agents in any language need do nothing for either.

OpenTelemetry's messaging and GenAI conventions are not yet stable, and their names are used only here.
"""

from collections import Counter
from typing import TYPE_CHECKING, Any

from hyperframes.protocol import names, runs, tracing
from hyperframes.protocol.tracing import span_id
from hyperframes.protocol.wire import Header
from hyperframes.router.lineage import Entry
from hyperframes.sdk.metrics import Values
from hyperframes.sdk.node import Node

if TYPE_CHECKING:
    from hyperframes.sdk.spans import Spans

_CHAIN_BOUNDS = (1, 2, 3, 5, 8, 13, 20, 50, 100, 250, 1000, 10_000)
_MOST_MODELS = 100
_TOKENS = {"input": "usage_input_tokens", "output": "usage_output_tokens", "cached": "usage_cached_tokens"}
_USAGE = {
    "usage_input_tokens": "gen_ai.usage.input_tokens",
    "usage_output_tokens": "gen_ai.usage.output_tokens",
    "usage_cached_tokens": "gen_ai.usage.cache_read.input_tokens",
}


class Telemetry:
    def __init__(self, node: Node) -> None:
        metrics, self._node, self._spans = node.metrics, node, node.spans
        self.received = metrics.counter(
            "hyperframes_frames", "Frames admitted.", "kind", "sender", "receiver", "skill", "version"
        )
        self.refused = metrics.counter("hyperframes_refused", "Frames refused.", "sender", "receiver", "code")
        self.fired = metrics.counter("hyperframes_rules_fired", "Frames on which a rule fired.", "rule")
        self._replies = metrics.counter("hyperframes_replies", "Agents' replies.", "agent", "skill", "status")
        self._tokens = metrics.counter("hyperframes_tokens", "Tokens reported.", "agent", "model", "type")
        self._cost = metrics.counter("hyperframes_cost", "Money reported as spent.", "agent", "model")
        self._models: set[str] = set()
        self._chains = metrics.histogram(
            "provenance_chain_length",
            "Data steps behind a finished run or emit.",
            "workflow",
            bounds=_CHAIN_BOUNDS,
        )
        described = "hyperframes_received", "Frames for each receiver: valid, or the code of the refusal."
        metrics.read("counter", *described, "agent", "status", read=self._by_receiver)

    async def _by_receiver(self) -> Values:
        counts = Counter[tuple[str, ...]]()
        for (kind, _, receiver, _, _), count in self.received.items():
            counts[receiver, "valid"] += count * (kind != "note")
        for (_, receiver, code), count in self.refused.items():
            counts[receiver, code] += count
        return +counts

    def admitted(self, entries: list[Entry]) -> None:
        for entry in entries:
            header, seal = entry.header, entry.seal
            self.received[header.kind, header.sender, header.receiver, header.skill, seal.version] += 1
            if header.kind == "reply":
                self._count_reply(entry)
        if len(entries) > 1 or entries[0].seal.rules:
            self.fired.update({(rule,) for entry in entries for rule in entry.seal.rules})
        if self._spans and entries[0].header.kind != "note":
            _trace(self._spans, entries)

    def _count_reply(self, entry: Entry) -> None:
        header = entry.header
        if header.sender != names.ENGINE:
            self._replies[header.sender, header.skill, header.status] += 1
            if "usage_calls" in header.metadata:
                self._count_usage(header)
            if header.receiver != names.ENGINE:
                self._chains.observe(("",), entry.seal.chain_length, header.frame_id)
        elif header.skill == "start" and header.status == "ok":
            self._chains.observe(
                (entry.payload.get("workflow", ""),), entry.seal.chain_length, header.frame_id
            )

    def _count_usage(self, header: Header) -> None:
        model = str(header.metadata.get("gen_ai.request.model", ""))
        if len(self._models) < _MOST_MODELS:
            self._models.add(model)
        labels = header.sender, model if model in self._models else "other"
        for kind, key in _TOKENS.items():
            self._tokens[*labels, kind] += _amount(header, key)
        self._cost[labels] += _amount(header, "usage_cost")


def _amount(header: Header, key: str) -> Any:
    value = header.metadata.get(key)
    return value if isinstance(value, int | float) and 0 < value < 1e15 else 0


def _trace(spans: "Spans", entries: list[Entry]) -> None:
    """A request gives a span for its sender and one for the router; its reply, one for its receiver's work."""
    first = entries[0]
    asked = first.parent.header if first.parent and first.header.kind == "reply" else first.header
    if not spans.wanted(place := tracing.place_of(asked)):
        return
    for entry in entries:
        if entry.header.kind == "request":
            _trace_request(spans, entry, place)
        elif entry.parent and (entry.header.sender, entry.header.skill) != (names.ENGINE, "start"):
            _trace_work(spans, entry, entry.parent.header, entry.parent.seal.received_at, place)


def _trace_request(spans: "Spans", entry: Entry, place: tracing.Place) -> None:
    header, seal = entry.header, entry.seal
    parent, sent = place.parent, span_id("send", header.frame_id)
    cited = entry.parents
    if header.sender == names.ROUTER:
        parent = span_id("route" if seal.asker else "process", header.parents[0].frame_id)
    elif cited and header.sender != names.ENGINE:
        parent = span_id("process", cited[0].header.frame_id)
    elif header.about and parent is None:
        parent = span_id("run", header.about)
    facts = _facts(entry, header)
    spans.add(
        f"send {header.receiver}",
        service=header.sender,
        kind="PRODUCER",
        trace_id=place.trace_id,
        span_id=sent,
        parent=parent,
        times_ms=(header.timestamp, seal.received_at),
        attributes=facts | _messaging("send", header),
        links=[span_id("process", p.header.parents[0].frame_id) for p in cited if p.header.kind == "reply"],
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


def _trace_work(spans: "Spans", reply: Entry, asked: Header, since: int, place: tracing.Place) -> None:
    header = reply.header
    metadata = asked.metadata | header.metadata
    facts = _facts(reply, asked) | _messaging("process", asked) | {"reply.id": header.frame_id}
    name = f"process {asked.receiver}"
    if operation := metadata.get("gen_ai.operation.name"):
        facts |= {_USAGE.get(k, k): v for k, v in metadata.items() if k.startswith("gen_ai.") or k in _USAGE}
        if reason := metadata.get("gen_ai.response.finish_reasons"):
            facts["gen_ai.response.finish_reasons"] = [reason]
        facts["gen_ai.conversation.id"] = header.context_id
        subject = "gen_ai.tool.name" if operation == "execute_tool" else "gen_ai.request.model"
        name = f"{operation} {metadata.get(subject, '')}".strip()
    spans.add(
        name,
        service=header.sender,
        kind="CONSUMER",
        trace_id=place.trace_id,
        span_id=span_id("process", asked.frame_id),
        parent=span_id("route", asked.frame_id),
        times_ms=(since, reply.seal.received_at),
        attributes=facts,
        error=reply.payload["code"][:64] if header.status == "error" else None,
    )


def _facts(entry: Entry, asked: Header) -> dict[str, Any]:
    asker = entry.seal.asker
    run_id = asked.about or (
        tracing.run_of(asker.correlation) if asker and asker.name == names.ENGINE else None
    )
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
