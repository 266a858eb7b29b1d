"""What the engine counts and traces: runs, their events, and what waits."""

from hyperframes.engine.core import listings
from hyperframes.engine.core.state import ROOT, Call, Run, Tree
from hyperframes.engine.store import Store
from hyperframes.protocol import names, runs, tracing
from hyperframes.protocol.runs import Event
from hyperframes.protocol.tracing import span_id
from hyperframes.sdk.bus import now
from hyperframes.sdk.metrics import Values
from hyperframes.sdk.node import Node

_RUN_SECONDS = (0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600, 86_400, 604_800)
_NOTABLE = frozenset({"fallback_triggered", "guard_escalation", *runs.END_EVENTS})


class Telemetry:
    def __init__(self, node: Node, store: Store) -> None:
        metrics, self._spans, self._store = node.metrics, node.spans, store
        self._events = metrics.counter("hyperframes_run_events", "Events of runs.", "workflow")
        self._runs = metrics.counter("hyperframes_runs_ended", "Runs that ended.", "workflow", "status")
        self._fallbacks = metrics.counter("hyperframes_fallbacks", "Stand-ins for a result.", "workflow")
        self._escalations = metrics.counter(
            "hyperframes_escalations", "Exceptions handed to a person.", "workflow", "reason"
        )
        self._spent = metrics.counter(
            "hyperframes_run_spend", "Spent by runs that ended.", "workflow", "unit"
        )
        self._durations = metrics.histogram(
            "hyperframes_run_duration_seconds",
            "From a run's start to its end.",
            "workflow",
            bounds=_RUN_SECONDS,
        )
        for name, described, read in (
            ("hyperframes_live_runs", "Runs that have not been archived.", self._live),
            ("hyperframes_waiting_tasks", "Open tasks for people.", self._tasks),
            (
                "hyperframes_timer_lag_seconds",
                "How long the most overdue run has needed attention.",
                self._lag,
            ),
        ):
            metrics.read("gauge", name, described, read=read)

    def observe(self, tree: Tree, events: list[Event]) -> None:
        workflow = tree.runs[ROOT].workflow
        self._events[workflow,] += len(events)
        for event in events:
            if event.type not in _NOTABLE:
                continue
            if event.type == "fallback_triggered":
                self._fallbacks[workflow,] += 1
            elif event.type == "guard_escalation":
                self._escalations[workflow, event.data["reasonCode"]] += 1
            elif event.type in runs.END_EVENTS and (
                run := tree.runs.get(event.run_id.partition(".")[2] or ROOT)
            ):
                self._ended(tree, run, event)

    def traceparent(self, tree: Tree, call: Call) -> str | None:
        """Puts a step under the span of the run that it belongs to."""
        origin = tree.origin
        if self._spans is None:
            return origin.traceparent
        token = tree.tokens.get(call.id.partition("-")[0])
        place = tracing.place(origin.context_id, origin.traceparent)
        span = span_id("run", origin.run_id(token.run if token else ROOT))
        return place.under(span, sampled=self._spans.wanted(place))

    def _ended(self, tree: Tree, run: Run, event: Event) -> None:
        origin = tree.origin
        start = origin.start.link.frame_id
        self._runs[run.workflow, event.type.removeprefix("run_")] += 1
        self._durations.observe((run.workflow,), (event.at - run.started_at) / 1000, start)
        for unit in ("tokens", "cost") if run.parent is None else ():
            if spent := run.spent.get(unit):
                self._spent[run.workflow, unit] += spent  # type: ignore[assignment]  # A Counter adds floats too.
        if self._spans and self._spans.wanted(place := tracing.place(origin.context_id, origin.traceparent)):
            facts = {"run.id": origin.id, "child.id": event.run_id if run.parent else None}
            self._spans.add(
                f"run {run.workflow}",
                service=names.ENGINE,
                kind="CONSUMER",
                trace_id=place.trace_id,
                span_id=span_id("run", event.run_id),
                parent=span_id("run", origin.run_id(run.parent)) if run.parent else span_id("route", start),
                times_ms=(run.started_at, event.at),
                attributes=facts | {"context.id": origin.context_id, "workflow": run.workflow},
                error=run.error.code if run.error else None,
            )

    async def _live(self) -> Values:
        return {(): await self._store.count(listings.ALL_RUNS)}

    async def _tasks(self) -> Values:
        return {(): await self._store.count(listings.ALL_TASKS)}

    async def _lag(self) -> Values:
        at = now()
        overdue = await self._store.due(range(self._store.partitions), at, 1)
        return {(): max((at - due for _, due in overdue), default=0) / 1000}
