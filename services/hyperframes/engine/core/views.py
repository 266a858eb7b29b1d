"""A tree's state as users see it, including why each open wait is still open."""

import heapq
import shlex
from collections.abc import Container
from typing import Any

import msgspec

from hyperframes.engine.core.state import ROOT, AnyWait, Call, Listen, Question, Run, Sleep, Token, Tree
from hyperframes.protocol import wire
from hyperframes.protocol.errors import ForbiddenError, NotFoundError
from hyperframes.protocol.frames import moment
from hyperframes.protocol.runs import RunError, RunView, TaskView, Waiting
from hyperframes.protocol.wire import User

_WAITS_SHOWN = 100


def no_such_run(run_id: str) -> NotFoundError:
    return NotFoundError(f"you have no run {run_id}; see `hyperframes runs`", code="unknown_run")


def find_run(tree: Tree, run_id: str) -> Run:
    run = tree.runs.get(run_id.partition(".")[2] or ROOT)
    if run is None or tree.origin.run_id(run.key) != run_id:
        raise no_such_run(run_id)
    return run


def summary(tree: Tree, run: Run, *, output: bool = False, **details: Any) -> RunView:
    origin = tree.origin
    return RunView(
        run_id=origin.run_id(run.key),
        status=run.status,
        output=msgspec.Raw(run.output) if output else None,
        error=run.error,
        workflow=run.workflow,
        definition=origin.definition,
        user=origin.user.id,
        context_id=origin.context_id,
        parent_run_id=run.parent and origin.run_id(run.parent),
        started_at=moment(run.started_at),
        ended_at=moment(run.ended_at) if run.ended_at else None,
        spent=dict(run.spent),
        last_event_id=tree.progress.events,
        **details,
    )


def open_waits(tree: Tree, run: Run) -> list[tuple[Token, AnyWait]]:
    """Those of the run and its children."""
    first = tree.tokens.get(run.key)
    tokens = [first, *tree.descendants(first)] if first else []
    tokens += [token for token in tree.tokens.values() if token.role == "errand" and run.key == ROOT]
    return [(token, token.wait) for token in tokens if token.wait and not token.halted]


def run(tree: Tree, shown: Run, *, output: bool, silent: Container[str], working: Container[str]) -> RunView:
    """`silent` and `working` are the agents that have no heartbeat, and that report work in hand."""
    waits = open_waits(tree, shown)
    oldest = heapq.nsmallest(_WAITS_SHOWN, waits, key=lambda found: (found[1].since, found[1].id))
    waiting = [_waiting(tree, token, wait, silent, working) for token, wait in oldest]
    return summary(tree, shown, output=output, waiting=waiting, open_waits=len(waits))


def _waiting(
    tree: Tree, token: Token, wait: AnyWait, silent: Container[str], working: Container[str]
) -> Waiting:
    run_id = tree.origin.run_id(token.run)
    why: dict[str, Any] = {"cause": "working", "on": "the engine", "clears": "it ends by itself"}
    if isinstance(wait, Call):
        why = {"on": f"{wait.receiver}.{wait.skill}", "attempt": wait.attempt, "last_error": wait.last_error}
        why["cause"], why["clears"] = _call_cause(wait, silent, working)
    elif isinstance(wait, Question):
        confirm_id = tree.origin.address(wait)
        why = {"cause": "person", "on": str(wait.people), "confirm_id": confirm_id}
        why["clears"] = f"hyperframes decide {confirm_id} {_way_out(wait)}"
        if "RESUME" in wait.operations:
            why["last_error"] = RunError(
                str(wait.reason), wire.PAYLOAD.decode(wait.show)["message"], token.at
            )
            why["attempt"] = token.memo.get("attempts", 1)
    elif isinstance(wait, Listen):
        why = {"cause": "event", "on": (" and " if wait.all else " or ").join(wait.events)}
        why["clears"] = f"hyperframes signal {run_id} {shlex.quote(wait.events[0])}"
    elif isinstance(wait, Sleep):
        why = {"cause": "timer", "on": "the clock", "clears": "it ends by itself"}
    return Waiting(
        run_id=run_id,
        activity_id=wait.activity_id if isinstance(wait, Question) else token.at,
        since=moment(wait.since),
        deadline=moment(wait.deadline),
        **why,
    )


def _way_out(question: Question) -> str:
    if question.reason == "no_route_matched":
        return "SEND --target ACTIVITY"
    operation = "RESUME" if "RESUME" in question.operations else question.operations[0]
    needs_data = operation == "CONFIRM" and question.form and question.form.get("required")
    return f"{operation} --data JSON" if needs_data else operation


def _call_cause(call: Call, silent: Container[str], working: Container[str]) -> tuple[str, str]:
    owing = [e.agent for e in call.expects[1:] if e.agent not in call.routed] if call.result else []
    agent = owing[0] if owing else call.receiver
    if not call.frame_id:
        return "backoff", "the next attempt starts by itself"
    if agent in silent:
        return "no_replica", f"hyperframes serve {agent}"
    if call.held_back == "circuit_open":
        return "circuit_open", f"{agent} must answer a trial request; see its log"
    if call.held_back:
        return "queued", f"the router takes it once `{call.held_back}` has passed"
    if agent in working:
        return "working", f"{agent}'s reply; to give up, hyperframes cancel"
    return "queued", f"{agent} takes it next; if it does not, add a replica"


def task(tree: Tree, token: Token, question: Question) -> TaskView:
    return TaskView(
        confirm_id=tree.origin.address(question),
        run_id=tree.origin.run_id(token.run),
        workflow=tree.runs[token.run].workflow,
        activity_id=question.activity_id,
        human_mode=question.mode,
        available_operations=question.operations,
        reason_code=question.reason,
        failed_activity_id=token.at if question.reason and token.at else None,
        title=question.title,
        show=wire.PAYLOAD.decode(question.show),
        shown_hash=question.shown_hash,
        form=question.form,
        targets=question.targets,
        assignee=question.people,
        requester=tree.origin.user.id,
        escalated=question.escalated,
        created_at=moment(question.since),
        deadline=moment(question.deadline),
    )


def objection(tree: Tree, question: Question, user: User) -> ForbiddenError | None:
    """Why this user may not decide the task, if there is a reason."""
    if question.not_requester and user.id == tree.origin.user.id:
        return ForbiddenError("you requested this run, so someone else must decide", code="own_request")
    if "admin" in user.roles or question.people.include(user):
        return None
    return ForbiddenError(
        "this task is assigned to someone else; see `hyperframes tasks`", code="not_assignee"
    )
