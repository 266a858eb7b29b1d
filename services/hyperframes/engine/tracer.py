"""The spans that only the engine can make: runs, what befalls them, and the orders that they obey."""

from typing import TYPE_CHECKING, Any

from hyperframes.engine.core.state import ROOT, Call, Run, Tree
from hyperframes.protocol import names, runs, tracing
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.runs import Event
from hyperframes.protocol.tracing import span_id
from hyperframes.sdk.bus import now

if TYPE_CHECKING:
    from hyperframes.sdk.spans import Spans

_MARKED = frozenset({"human_confirm", "guard_escalation", "fallback_triggered"})


class Tracer:
    def __init__(self, spans: Spans) -> None:
        self._spans = spans

    def traceparent(self, tree: Tree, call: Call) -> str:
        """Puts a step under the span of the run that it belongs to."""
        token = tree.tokens.get(call.id.partition("-")[0])
        place = _place(tree)
        return place.under(_run_span(tree, token.run if token else ROOT), sampled=self._spans.wanted(place))

    def observe(self, tree: Tree, events: list[Event]) -> None:
        if not self._spans.wanted(_place(tree)):
            return
        for event in events:
            key = run_key(event)
            if event.type in runs.END_EVENTS:
                # A failure leaves the other child runs halted, for a retry. Their steps still need a parent.
                halted = [run for run in tree.runs.values() if key == ROOT and not run.ended]
                for run in filter(None, (tree.runs.get(key), *halted)):
                    self._run(tree, run, event.at)
            elif event.type in _MARKED:
                self._mark(tree, event, None)
            elif event.type == "skill_failure" and event.data["code"] == "timeout":
                self._mark(tree, event, "timeout")  # With no reply, the router has no span to mark as failed.

    def obeyed(self, tree: Tree, frame: VerifiedFrame) -> None:
        """A decision, signal, cancellation or retry is the root of another context, but belongs to this trace."""
        if self._spans.wanted(_place(tree)):
            header, times = frame.header, (frame.seal.received_at, now())
            span, facts = span_id("obey", header.frame_id), {"frame.id": header.frame_id}
            self._add(tree, header.skill, span, _run_span(tree, ROOT), times, facts, None)

    def _run(self, tree: Tree, run: Run, end: int) -> None:
        origin = tree.origin
        parent = _run_span(tree, run.parent) if run.parent else span_id("process", origin.start.link.frame_id)
        facts = {"workflow": run.workflow, "child.id": origin.run_id(run.key) if run.parent else None}
        span, error = _run_span(tree, run.key), run.error.code[:64] if run.error else None
        self._add(tree, f"run {run.workflow}", span, parent, (run.started_at, end), facts, error)

    def _mark(self, tree: Tree, event: Event, error: str | None) -> None:
        facts = {
            "activity.id": event.activity_id,
            "agent": event.data.get("agent"),
            "reason": event.data.get("reasonCode") or event.data.get("fallback"),
        }
        span, parent = span_id("event", f"{tree.origin.id} {event.id}"), _run_span(tree, run_key(event))
        self._add(tree, event.type, span, parent, (event.at, event.at), facts, error)

    def _add(
        self,
        tree: Tree,
        name: str,
        span: str,
        parent: str,
        times_ms: tuple[int, int],
        facts: dict[str, Any],
        error: str | None,
    ) -> None:
        self._spans.add(
            name,
            service=names.ENGINE,
            kind="INTERNAL",
            trace_id=_place(tree).trace_id,
            span_id=span,
            parent=parent,
            times_ms=times_ms,
            attributes=facts | {"run.id": tree.origin.id, "context.id": tree.origin.context_id},
            error=error,
        )


def run_key(event: Event) -> str:
    """Of the run in the tree that an event is about."""
    return event.run_id.partition(".")[2] or ROOT


def _place(tree: Tree) -> tracing.Place:
    return tracing.place(tree.origin.context_id, tree.origin.traceparent)


def _run_span(tree: Tree, key: str) -> str:
    """A span cannot end twice, so each retry of an ended run has spans of its own."""
    return span_id("run", f"{tree.origin.run_id(key)} {tree.progress.generation}")
