"""Limits on what a run and its children may use up. A guard that trips asks a person."""

from collections.abc import Mapping
from typing import NamedTuple

from hyperframes.engine.core.machine import Machine
from hyperframes.engine.core.state import NEVER, ROOT, Run, Token

_REASONS = {
    "steps": ("max_steps_exceeded", "maxSteps"),
    "backward": ("global_backward_exceeded", "maxGlobalBackwardCount"),
    "duration": ("max_duration_exceeded", "maxDuration"),
    "depth": ("max_depth_exceeded", "maxDepth"),
    "tokens": ("max_tokens_exceeded", "maxTokens"),
    "cost": ("max_cost_exceeded", "maxCost"),
    "calls": ("max_model_calls_exceeded", "maxModelCalls"),
}


class Trip(NamedTuple):
    run: str
    counter: str

    @property
    def reason(self) -> str:
        return _REASONS[self.counter][0]

    @property
    def message(self) -> str:
        return f"the run has reached its {_REASONS[self.counter][1]}; RESUME grants as much again"


def _limits(m: Machine, run: Run) -> Mapping[str, float]:
    plan = m.definition.plans[run.plan]
    return plan.stated_limits if run.parent else plan.limits


def tripped(m: Machine, token: Token, wanted: Mapping[str, float]) -> Trip | None:
    """The first guard that is past its limit, or would be if `wanted` were spent too."""
    for run in m.tree.enclosing(token.run):
        spent, granted = run.spent, run.granted
        for name, limit in _limits(m, run).items():
            used = m.now - run.started_at if name == "duration" else spent.get(name, 0) + wanted.get(name, 0)
            if used > limit and used > limit + granted.get(name, 0):
                return Trip(run.key, name)
    return None


def too_deep(m: Machine, token: Token) -> Trip | None:
    root = m.tree.runs[ROOT]
    limit = m.definition.plans[root.plan].workflow.guards.max_depth + root.granted.get("depth", 0)
    return Trip(ROOT, "depth") if m.tree.runs[token.run].depth >= limit else None


def time_is_up(m: Machine, token: Token) -> int:
    """The first moment at which a maxDuration is exceeded."""
    moments = [
        run.started_at + int(limit + run.granted.get("duration", 0)) + 1
        for run in m.tree.enclosing(token.run)
        if (limit := _limits(m, run).get("duration"))
    ]
    return min(moments, default=NEVER)


def reset(m: Machine, token: Token, trip: Trip, grant: float | None = None) -> None:
    """Start the count afresh, or allow `grant` more than has been used."""
    run = m.tree.runs[trip.run]
    gauges = {"duration": m.now - run.started_at, "depth": m.tree.runs[token.run].depth}
    used = gauges.get(trip.counter, run.spent.get(trip.counter, 0))
    limit = _limits(m, run).get(trip.counter)
    grant = grant or max(limit or 0, token.memo.get("wanted", {}).get(trip.counter, 0))
    # Even a limit of nought lets the one step through that a person has allowed.
    run.granted[trip.counter] = used if limit is None else used - limit + (grant or 1)
    m.tree.put_run(run)


def send_back_limit(m: Machine, token: Token) -> int:
    if (own := m.place(token).activity.max_backward_count) is not None:
        return own
    around = [m.definition.plans[run.plan].workflow.guards for run in m.tree.enclosing(token.run)]
    stated = [guards for guards in around if "max_backward_count" in guards.model_fields_set]
    return (stated or around)[0].max_backward_count
