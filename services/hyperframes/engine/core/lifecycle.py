"""The beginning and end of runs, and what their owners can do to them: signal, cancel and retry."""

from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from hyperframes.engine.core import calls, decisions, flow, listings, questions, signals, views
from hyperframes.engine.core.inputs import Begin, Control, Reply
from hyperframes.engine.core.machine import RESEND_MS, Machine
from hyperframes.engine.core.plans import Definition, Plan
from hyperframes.engine.core.scope import Scope, encode
from hyperframes.engine.core.state import (
    ROOT,
    Call,
    Chore,
    Origin,
    Progress,
    Question,
    Run,
    Token,
    Tree,
    Value,
)
from hyperframes.protocol import runs, wire
from hyperframes.protocol.durations import milliseconds
from hyperframes.protocol.errors import ConflictError, ForbiddenError, RejectedError
from hyperframes.protocol.runs import Event, People, RunError
from hyperframes.protocol.wire import Link, User

_AFTERLIFE_MS = 7 * 86_400_000
"""How long notifications and a schedule's failure report may outlast their run."""
_NOTIFIED_BYTES = 64 * 1024
_PROMISES = "promised"


class _Promise(NamedTuple):
    decision: runs.Decide
    user: User
    link: Link


def new_tree(origin: Origin, definition: Definition, now: int) -> Tree:
    return Tree(origin, Progress(now + _max_age(definition)))


def _max_age(definition: Definition) -> int:
    return milliseconds(definition.plans[definition.main].workflow.guards.max_age)


def begin(m: Machine, given: Begin) -> None:
    plan = m.definition.plans[m.definition.main]
    m.admit(given.artifacts)
    m.effects.listings |= dict.fromkeys(listings.run_entries(m.origin), True)
    token = Token(id=ROOT, run=ROOT, scopes=(ROOT,))
    m.tree.add_token(token)
    start_run(
        m, token, Run(key=ROOT, plan=plan.key, workflow=plan.workflow.id, started_at=m.now), given.input
    )


def start_run(m: Machine, token: Token, run: Run, given: Value) -> None:
    plan = m.definition.plans[run.plan]
    m.tree.put_run(run)
    m.tree.put_value(token.id, "input", _with_defaults(plan, given))
    facts = {"workflow": run.workflow}
    if run.parent:
        facts |= {"parent": m.origin.run_id(run.parent)} | m.within(token)
    m.announce("run_started", run.key, facts)
    m.announce("flow_plan", run.key, {"activities": plan.sketch})
    flow.enter(m, token, plan.places[0])


def _with_defaults(plan: Plan, given: Value) -> Value:
    if not plan.defaults or not isinstance(given.data, dict):
        return given
    return Value(encode(plan.defaults | given.data), given.cites, given.metadata)


def report_end(m: Machine) -> None:
    """The outermost run has just ended: tell those who asked to hear."""
    run, origin, progress = m.tree.runs[ROOT], m.origin, m.tree.progress
    progress.reported, progress.expires_at = progress.generation, m.now + _AFTERLIFE_MS
    m.effects.listings[listings.ended_entry(origin)] = True
    purpose = f"end {progress.generation}"
    if origin.schedule and run.outcome != "FAILED":
        return
    title = f"{run.workflow} {run.outcome.lower()}"
    facts: dict[str, Any] = {
        "run_id": origin.id,
        "status": run.outcome,
        "error": msgspec.to_builtins(run.error),
    }
    if origin.notify:
        text = f"Run {origin.id} {run.outcome.lower()}" + (f": {run.error.message}" if run.error else ".")
        data = facts | {"output": msgspec.Raw(run.output)}
        if len(run.output) <= _NOTIFIED_BYTES and not run.error:
            text += f"\n{run.output.decode()[:2000]}"
        calls.notify(m, ROOT, purpose, {"channel": origin.notify, "title": title, "text": text, "data": data})
    elif origin.schedule:
        report = Question(
            activity_id=f"schedule-{origin.schedule}",
            mode="CONFIRM",
            operations=["CONFIRM"],
            people=People(users=(origin.user.id,)),
            title=f"The scheduled run of {title}",
            show=encode(facts),
            reason="scheduled_run_failed",
        )
        m.later(m.errand(purpose, ROOT), questions.ask, report)


def report_trouble(m: Machine, events: list[Event]) -> None:
    """A run that needs rescuing may not end for weeks, so whoever waits for word of it hears now."""
    for event in events:
        if event.type == "guard_escalation":
            facts = {"run_id": m.origin.id, "status": m.tree.runs[ROOT].status} | event.data
            title = f"{m.tree.runs[ROOT].workflow} needs a decision"
            text = f"{facts['message']}\nSee: hyperframes runs {m.origin.id}"
            message = {"channel": m.origin.notify, "title": title, "text": text, "data": facts}
            calls.notify(m, ROOT, f"trouble {facts['confirmId']}", message)
            return flow.settle(m)
    return None


def unfinished_business(tree: Tree) -> bool:
    """Whether an ended tree still has something to send or to wait for."""
    return bool(tree.notes) or any(token.role == "errand" for token in tree.tokens.values())


def conclude(m: Machine) -> None:
    """Have the shell reply to `start`, and archive the tree once nothing is left to do."""
    if not m.tree.progress.replied or not unfinished_business(m.tree):
        m.effects.conclude = True
        m.wake_by(m.now + RESEND_MS)


def concluded(m: Machine, generation: int, archived: bool) -> None:
    progress = m.tree.progress
    progress.replied = True
    if archived and generation == progress.generation:
        forget(m)


def forget(m: Machine) -> None:
    if not m.tree.runs[ROOT].ended:
        raise ConflictError("the run has not ended; cancel it first", code="run_in_progress")
    for token in m.tree.tokens.values():
        m.close(token)
    m.effects.archived, m.effects.conclude = True, False
    m.effects.sends.clear()
    m.effects.listings |= dict.fromkeys(
        (*listings.run_entries(m.origin), listings.ended_entry(m.origin)), False
    )


def may_steer(user: User, owner: str, run_id: str) -> None:
    """Cancelling and retrying are for the owner, admins and operators."""
    if not runs.sees_payloads(user, owner) and "operator" not in user.roles:
        raise not_yours(user, run_id)


def not_yours(user: User, run_id: str) -> Exception:
    if runs.inspects_all(user):
        return ForbiddenError("your role may look at this run, but not do that to it")
    return views.no_such_run(run_id)


def has_ended(status: str) -> ConflictError:
    return ConflictError(f"the run has already ended as {status}", code="run_ended")


def control(m: Machine, order: Control) -> None:
    request, user = order.request, order.user
    if order.link.frame_id in m.tree.marks:
        return
    if isinstance(request, runs.Decide) and order.promised:
        m.tree.progress.replayed = True
        promise = wire.to_json(_Promise(request, user, order.link))
        m.tree.put_value(_PROMISES, f"{len(m.tree.marks):09}", Value(promise))
    elif isinstance(request, runs.Decide):
        decisions.decide(m, request, user, order.link)
    elif isinstance(request, runs.Signal):
        _signal(m, views.find_run(m.tree, request.run_id), request, order)
    else:
        run = views.find_run(m.tree, request.run_id)
        may_steer(user, m.origin.user.id, request.run_id)
        if isinstance(request, runs.Retry):
            _retry(m, run, order)
        elif run.ended:
            raise has_ended(run.outcome)
        else:
            message = f"{user.id} cancelled it" + (f": {request.comment}" if request.comment else "")
            flow.terminate(m, run.key, RunError("cancelled", message))
    m.admit((order.link.frame_id, *order.artifacts))


def keep_promises(m: Machine) -> None:
    """A replay can bring a decision before its task has opened again. It then counts as soon as it can."""
    for name, value in sorted(m.tree.values.get(_PROMISES, {}).items()):
        with suppress(RejectedError):
            decisions.decide(m, *msgspec.json.decode(value.raw, type=_Promise))
            m.tree.drop_value(_PROMISES, name)
            flow.settle(m)


def _signal(m: Machine, run: Run, signal: runs.Signal, order: Control) -> None:
    if not runs.sees_payloads(order.user, m.origin.user.id):
        first = m.tree.tokens.get(run.key)
        allowed = first and questions.people(
            Scope(m, first), m.definition.plans[run.plan].workflow.signallers
        )
        if not allowed or not allowed.include(order.user):
            raise not_yours(order.user, signal.run_id)
    if run.ended:
        raise has_ended(run.outcome)
    signals.receive(m, run, signal, order.user, order.link)


def _retry(m: Machine, run: Run, order: Control) -> None:
    facts = {"by": order.user.id, "frame_id": order.link.frame_id}
    if not run.ended:
        return _retry_failed_steps(m, run, order, facts)
    if run.outcome == "COMPLETED" or run.key != ROOT:
        remedy = f"retry {m.origin.id}, the run around it" if run.parent else "start another"
        raise ConflictError(f"this run cannot be retried; {remedy}", code="not_retryable")
    tree, progress = m.tree, m.tree.progress
    progress.generation += 1
    progress.expires_at = m.now + _max_age(m.definition)
    m.effects.listings |= dict.fromkeys(listings.run_entries(m.origin), True)
    m.effects.listings[listings.ended_entry(m.origin)] = False
    m.effects.conclude = False
    m.announce("run_retried", ROOT, facts)
    for token in list(tree.tokens.values()):
        if token.role == "errand" and isinstance(token.wait, Question):
            m.close(token)
            tree.drop_token(token)
        elif token.halted:
            _revive(m, token, order)
    return None


def _revive(m: Machine, token: Token, order: Control) -> None:
    token.halted, token.parked = False, 0
    m.tree.touch(token)
    if token.id == token.run:
        run = m.tree.runs[token.run]
        run.outcome, run.error, run.ended_at = "RUNNING", None, None
        m.tree.put_run(run)
    abandoned, token.abandoned = token.abandoned, ()
    replies = [reply for call in abandoned for reply in order.replies if reply.wait_id == call.id]
    if isinstance(token.wait, Chore):
        token.wait.deadline = m.tree.progress.expires_at
        m.send(token.wait.id, token.wait, again=True)
    elif any(reply.status != "error" and not calls.routed_agent(reply) for reply in replies):
        token.wait = abandoned[0]
        token.wait.reserved = {}
        m.later(token, _take_recorded, replies)
    elif token.id not in m.tree.children:
        token.references = (order.link,)
        m.later(token, flow.resume)
    else:
        token.memo.pop("failed", None)


def _take_recorded(m: Machine, token: Token, replies: list[Reply]) -> None:
    call = token.wait
    if isinstance(call, Call):
        for reply in replies:
            if token.wait is call and calls.is_news(call, reply):
                calls.replied(m, token, call, reply)
        if token.wait is call:
            calls.due(m, token, call)


def _retry_failed_steps(m: Machine, run: Run, order: Control, facts: dict[str, Any]) -> None:
    """In a live run, a retry is a RESUME of the steps that failed. Guards stay with those who may lift them."""
    failed = [token for token, wait in views.open_waits(m.tree, run) if _is_failure(token, wait)]
    if not failed:
        message = f"no step of this run has failed; `hyperframes runs {m.origin.id}` says what it waits for"
        raise ConflictError(message, code="not_retryable")
    m.announce("run_retried", run.key, facts)
    for token in failed:
        m.abandon(token)
        token.references = (order.link,)
        m.later(token, flow.resume)


def _is_failure(token: Token, wait: object) -> bool:
    return (
        isinstance(wait, Question) and wait.mode == questions.INTERVENTION and bool(token.memo.get("failed"))
    )
