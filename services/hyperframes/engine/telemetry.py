"""What the engine counts: runs, their events, and what waits."""

from heapq import nlargest
from itertools import islice

from hyperframes.engine.core import listings
from hyperframes.engine.core.inputs import Effects
from hyperframes.engine.core.state import ROOT, Call, Tree
from hyperframes.engine.desk import Desk
from hyperframes.engine.tracer import Tracer, run_key
from hyperframes.protocol import runs, wire
from hyperframes.sdk.bus import now
from hyperframes.sdk.metrics import FewValues, Labels, Values
from hyperframes.sdk.node import Node

_RUN_SECONDS = (0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600, 86_400, 604_800)
_NOTABLE = frozenset({"fallback_triggered", "guard_escalation", "skill_failure", *runs.END_EVENTS})
_BUSIEST = 100


class Telemetry:
    def __init__(self, node: Node, desk: Desk) -> None:
        metrics, self._desk, self._store = node.metrics, desk, desk.store
        self._tracer = node.spans and Tracer(node.spans)
        self._events = metrics.counter("hyperframes_run_events", "Events of runs.", "workflow")
        self._runs = metrics.counter("hyperframes_runs_ended", "Runs that ended.", "workflow", "status")
        self._fallbacks = metrics.counter("hyperframes_fallbacks", "Stand-ins for a result.", "workflow")
        self._escalations = metrics.counter(
            "hyperframes_escalations", "Exceptions handed to a person.", "workflow", "reason"
        )
        self._reason = FewValues()
        self._failures = metrics.counter(
            "hyperframes_step_failures", "Attempts that failed.", "workflow", "agent", "cause"
        )
        self._spent = metrics.counter(
            "hyperframes_run_spend", "What the steps of runs used.", "workflow", "unit"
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
        described = "Data steps behind the longest chain at work."
        metrics.read("gauge", "hyperframes_live_chain_length", described, "workflow", read=self._chains)

    def observe(self, tree: Tree, effects: Effects) -> None:
        workflow, events = tree.runs[ROOT].workflow, effects.events
        self._events[workflow,] += len(events)
        for unit, amount in effects.spent:
            self._spent[workflow, unit] += amount  # type: ignore[assignment]  # A Counter adds floats too.
        for event in events:
            if event.type not in _NOTABLE:
                continue
            if event.type == "fallback_triggered":
                self._fallbacks[workflow,] += 1
            elif event.type == "guard_escalation":
                self._escalations[workflow, self._reason(event.data["reasonCode"])] += 1
            elif event.type == "skill_failure":
                cause = "timeout" if event.data["code"] == "timeout" else "error"
                self._failures[workflow, event.data["agent"], cause] += 1
            elif run := tree.runs.get(run_key(event)):
                self._runs[run.workflow, event.type.removeprefix("run_")] += 1
                seconds = (event.at - run.started_at) / 1000
                self._durations.observe((run.workflow,), seconds, tree.origin.start.link.frame_id)
        if self._tracer:
            self._tracer.observe(tree, events)

    def traceparent(self, tree: Tree, call: Call) -> str | None:
        return self._tracer.traceparent(tree, call) if self._tracer else tree.origin.traceparent

    async def _chains(self) -> Values:
        """A loop that never ends has no finished chain to count, so the busiest runs are looked at as they go."""
        longest: dict[Labels, int] = {}
        trees = [entry.tree for entry in self._desk.entries.values() if entry.tree]
        for tree in nlargest(_BUSIEST, trees, key=lambda tree: tree.progress.events):
            calls = (token.wait for token in tree.tokens.values() if isinstance(token.wait, Call))
            cited = islice((parent for call in calls for parent in call.parents), wire.MAX_PARENTS)
            workflow = (tree.runs[ROOT].workflow,)
            for parent in cited:
                length = wire.SEAL.decode(parent.sealed.seal).chain_length
                longest[workflow] = max(longest.get(workflow, 0), length)
        return longest

    async def _live(self) -> Values:
        return {(): await self._store.count(listings.ALL_RUNS)}

    async def _tasks(self) -> Values:
        return {(): await self._store.count(listings.ALL_TASKS)}

    async def _lag(self) -> Values:
        at = now()
        overdue = await self._store.due(range(self._store.partitions), at, 1)
        return {(): max((at - due for _, due in overdue), default=0) / 1000}
