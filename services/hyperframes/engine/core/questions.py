"""Asking people: a HUMAN activity's task, and the intervention that anything unforeseen becomes."""

from hashlib import sha256
from typing import Any

import msgspec

from hyperframes.engine.core import views
from hyperframes.engine.core.guards import Trip
from hyperframes.engine.core.machine import ActivityError, Machine
from hyperframes.engine.core.scope import Scope, lineage
from hyperframes.engine.core.state import Question, Token
from hyperframes.protocol import wire
from hyperframes.protocol.runs import People
from hyperframes.protocol.workflow_parts import Assignee

ADMINS = People(roles=("admin",))
INTERVENTION = "EXCEPTION_INTERVENTION"
MAX_SHOWN_BYTES = 256 * 1024

_MOST_TARGETS = 200


def people(scope: Scope, assignee: Assignee | None) -> People | None:
    """None if the assignee names nobody."""
    if assignee is None:
        return None
    named = assignee.mapping.render(scope)
    users, roles = _names(named["user"]), _names(named["role"])
    roles += tuple(name.removeprefix("role:") for name in users if name.startswith("role:"))
    users = tuple(name for name in users if not name.startswith("role:"))
    return People(users, roles) if users or roles else None


def _names(values: list[Any]) -> tuple[str, ...]:
    flat = [name for value in values for name in (value if isinstance(value, list) else [value])]
    return tuple(dict.fromkeys(str(name)[:256] for name in flat[:100] if name not in (None, "")))


def rescuers(m: Machine, token: Token) -> People:
    for run in m.tree.enclosing(token.run):
        assignee = m.definition.plans[run.plan].workflow.escalate_to
        if found := people(Scope(m, m.tree.tokens[run.key]), assignee):
            return found
    return ADMINS


def ask(m: Machine, token: Token, question: Question) -> None:
    """Open a task. Its hash covers all that the person is shown."""
    if len(question.show) > MAX_SHOWN_BYTES:
        message = (
            f"`show` has {len(question.show):,} bytes, the limit is {MAX_SHOWN_BYTES:,}; show an artifact"
        )
        raise ActivityError("oversized_show", message)
    shown = wire.to_json({"title": question.title, "show": msgspec.Raw(question.show), "form": question.form})
    question.shown_hash = f"sha256:{sha256(shown).hexdigest()}"
    question.number = m.tree.progress.events % 2**24
    m.open(token, question, shown)
    facts = {"confirm_id": m.origin.address(question), "shown_hash": question.shown_hash}
    m.note("task", question.id, lineage(m, token), facts, shown)
    publish(m, token, question)


def publish(m: Machine, token: Token, question: Question) -> None:
    task = msgspec.to_builtins(views.task(m.tree, token, question))
    m.emit("human_confirm", token, task, question.people)


def reassign(m: Machine, token: Token, question: Question, to: People) -> None:
    m.list_task(question, False)
    question.people = to
    m.list_task(question, True)
    m.tree.touch(token)


def escalate(
    m: Machine, token: Token, reason: str, message: str, trip: Trip | None = None, **shown: Any
) -> None:
    """Hand the token to a person, who can let it do again what it was about to do."""
    question = Question(
        activity_id=f"intervene-{token.at}-{m.now}",
        mode=INTERVENTION,
        operations=["INTERVENE_EXCEPTION", "RESUME", "TERMINATE", "SEND"],
        people=rescuers(m, token),
        title=f"{token.at} needs a decision: {reason}",
        show=wire.to_json({"failedActivityId": token.at, "reasonCode": reason, "message": message} | shown),
        targets={"SEND": reachable(m, token)},
        reason=reason,
        guard=trip and (trip.run, trip.counter),
    )
    ask(m, token, question)
    announce_escalation(m, token, question, message)


def announce_escalation(m: Machine, token: Token, question: Question, message: str) -> None:
    facts = {
        "failedActivityId": token.at,
        "interventionActivityId": question.activity_id,
        "reasonCode": question.reason,
        "availableOperations": question.operations,
        "confirmId": m.origin.address(question),
        "message": message,
    }
    m.emit("guard_escalation", token, facts, question.people)


def trip_guard(m: Machine, token: Token, trip: Trip) -> None:
    escalate(m, token, trip.reason, trip.message, trip)


def reachable(m: Machine, token: Token) -> list[str]:
    """The activities that a token can be sent to. In a huge workflow, the nearest."""
    here = m.place(token)
    near = m.plan(token).places[max(here.order - _MOST_TARGETS, 0) : here.order + _MOST_TARGETS]
    return [place.activity.id for place in near if here.way_to(place)]
