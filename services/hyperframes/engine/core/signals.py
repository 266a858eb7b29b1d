"""Outside events. Each is kept until one wait takes it, and they are taken in the order that they came."""

from typing import Any

import msgspec

from hyperframes.engine.core import flow
from hyperframes.engine.core.machine import Machine
from hyperframes.engine.core.scope import encode
from hyperframes.engine.core.state import Early, Listen, Run, Token, Value
from hyperframes.protocol import wire
from hyperframes.protocol.errors import ConflictError
from hyperframes.protocol.expressions import equal
from hyperframes.protocol.runs import Signal
from hyperframes.protocol.wire import Link, User
from hyperframes.protocol.workflows import AgentEvent

MAX_EARLY = 10_000


def receive(m: Machine, run: Run, signal: Signal, user: User, link: Link) -> None:
    tree = m.tree
    if len(tree.early) >= MAX_EARLY:
        message = f"the run already holds {MAX_EARLY} events that nothing has taken; wait until it does"
        raise ConflictError(message, code="too_many_events")
    awaited = any(
        isinstance(place.activity, AgentEvent) and signal.event in place.activity.wait_config.events
        for plan in m.definition.plans.values()
        for place in plan.places
    )
    facts = {"event": signal.event, "by": user.id, "frame_id": link.frame_id}
    m.announce("event_received" if awaited else "event_ignored", run.key, facts)
    if not awaited:
        return
    tree.progress.signals += 1
    early = Early(tree.progress.signals, run.key, signal.event, Value(encode(signal.body)), link)
    tree.put_early(early)
    waits = [(token, token.wait) for token in tree.tokens.values() if isinstance(token.wait, Listen)]
    for token, listen in sorted(
        waits, key=lambda found: (found[1].since, found[0].slot.zfill(12), found[1].id)
    ):
        if _fits(m, token, listen, early) and (taken := available(m, token, listen)):
            m.close(token)
            m.later(token, take, listen, taken)
            return


def available(m: Machine, token: Token, listen: Listen) -> list[Early] | None:
    """The oldest events that satisfy the wait, all of them or none, so that a timeout swallows nothing."""
    found: dict[str, Early] = {}
    for early in m.tree.early.values():
        if early.event not in found and _fits(m, token, listen, early):
            found[early.event] = early
            if not listen.all or len(found) == len(set(listen.events)):
                return list(found.values())
    return None


def take(m: Machine, token: Token, listen: Listen, taken: list[Early]) -> None:
    for early in taken:
        m.tree.drop_early(early)
    token.references = (*token.references, *(early.link for early in taken))[-wire.MAX_PARENTS :]
    bodies = {early.event: msgspec.Raw(early.body.raw) for early in taken}
    flow.resolve(m, token, Value(encode(bodies)) if listen.all else taken[0].body)


def _fits(m: Machine, token: Token, listen: Listen, early: Early) -> bool:
    if early.event not in listen.events or not _correlates(listen.correlation, early.body):
        return False
    return any(run.key == early.run for run in m.tree.enclosing(token.run))


def _correlates(wanted: Value, body: Value) -> bool:
    for path, expected in wanted.data.items():
        found: Any = body.data
        for step in path.removeprefix("$.").split("."):
            if not isinstance(found, dict) or step not in found:
                return False
            found = found[step]
        if not equal(found, expected):
            return False
    return True
