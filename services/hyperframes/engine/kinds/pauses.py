"""AGENT_EVENT and TIMER. Both are cut short by a run's maxDuration, since no work is lost by that."""

from typing import cast

from hyperframes.engine.core import flow, guards, signals
from hyperframes.engine.core.machine import ActivityError, Kind, Machine
from hyperframes.engine.core.scope import Scope, encode
from hyperframes.engine.core.state import Listen, Sleep, Token, Value
from hyperframes.protocol.expressions import Path
from hyperframes.protocol.frames import moment
from hyperframes.protocol.workflow_outline import Place
from hyperframes.protocol.workflows import AgentEvent, zoned_time

_DAY_MS = 86_400_000


class _Pause(Kind):
    def resolved(self, m: Machine, token: Token, place: Place, value: Value) -> None:
        flow.finish(m, token, value)


class EventKind(_Pause):
    def enter(self, m: Machine, token: Token, place: Place) -> None:
        config, scope = cast(AgentEvent, place.activity).wait_config, Scope(m, token)
        missing: list[Path] = []
        correlation = place.templates["correlation"].render(scope, missing)
        if missing:
            raise ActivityError(
                "missing_input", f"{token.at} correlates on {missing[0].source}, which is missing"
            )
        until = m.now + (scope.span_ms(place, "timeout") or _DAY_MS)
        listen = Listen(
            events=config.events,
            all=config.merge_strategy == "ALL",
            correlation=Value(encode(correlation)),
            until=until,
            deadline=min(until, guards.time_is_up(m, token)),
        )
        facts = {"events": config.events, "mergeStrategy": config.merge_strategy}
        m.emit("event_waiting", token, facts | {"deadline": moment(until).isoformat()})
        if taken := signals.available(m, token, listen):
            signals.take(m, token, listen, taken)
        else:
            m.open(token, listen)


class TimerKind(_Pause):
    def enter(self, m: Machine, token: Token, place: Place) -> None:
        until = token.memo["until"] = token.memo.get("until") or _end(m, token, place)
        m.emit("timer_started", token, {"until": moment(until).isoformat()})
        m.open(token, Sleep(until=until, deadline=min(until, guards.time_is_up(m, token))))


def _end(m: Machine, token: Token, place: Place) -> int:
    scope = Scope(m, token)
    if span := scope.span_ms(place, "duration"):
        return m.now + span
    if end := zoned_time(scope.render(place, "until")):
        return max(int(end.timestamp() * 1000), m.now)
    message = f"{token.at} needs a duration such as 10m, or a time such as 2030-01-31T09:00:00+01:00"
    raise ActivityError("bad_input", message, bad_input=True)
