"""What the router counts, and the way in to its tracing."""

from collections import Counter
from typing import Any

from hyperframes.protocol import names
from hyperframes.protocol.wire import Header
from hyperframes.router import tracer
from hyperframes.router.lineage import Entry
from hyperframes.sdk.metrics import FewValues, Values
from hyperframes.sdk.node import Node

_CHAIN_BOUNDS = (1, 2, 3, 5, 8, 13, 20, 50, 100, 250, 1000, 10_000)
_TOKENS = {"input": "usage_input_tokens", "output": "usage_output_tokens", "cached": "usage_cached_tokens"}


class Telemetry:
    def __init__(self, node: Node) -> None:
        metrics, self._spans = node.metrics, node.spans
        self.received = metrics.counter(
            "hyperframes_frames", "Frames admitted.", "kind", "sender", "receiver", "skill", "version"
        )
        self.refused = metrics.counter("hyperframes_refused", "Frames refused.", "sender", "receiver", "code")
        self.fired = metrics.counter("hyperframes_rules_fired", "Frames on which a rule fired.", "rule")
        self._replies = metrics.counter("hyperframes_replies", "Agents' replies.", "agent", "skill", "status")
        self._tokens = metrics.counter("hyperframes_tokens", "Tokens reported.", "agent", "model", "type")
        self._cost = metrics.counter("hyperframes_cost", "Money reported as spent.", "agent", "model")
        self._model = FewValues()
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
        if self._spans:
            tracer.trace(self._spans, entries)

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
        labels = header.sender, self._model(str(header.metadata.get("gen_ai.request.model", "")))
        for kind, key in _TOKENS.items():
            self._tokens[*labels, kind] += _amount(header, key)
        self._cost[labels] += _amount(header, "usage_cost")


def _amount(header: Header, key: str) -> Any:
    value = header.metadata.get(key)
    return value if isinstance(value, int | float) and 0 < value < 1e15 else 0
