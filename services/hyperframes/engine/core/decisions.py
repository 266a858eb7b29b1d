"""What people decide, and what happens when they do not."""

from typing import Any

from hyperframes.engine.core import flow, guards, questions, views
from hyperframes.engine.core.machine import Machine
from hyperframes.engine.core.scope import Scope, encode, lineage
from hyperframes.engine.core.state import Question, Token, Tree, Value
from hyperframes.protocol import wire
from hyperframes.protocol.errors import ConflictError, ForbiddenError, RejectedError
from hyperframes.protocol.runs import Decide, People, RunError
from hyperframes.protocol.schemas import Validator
from hyperframes.protocol.wire import Link, User
from hyperframes.protocol.workflows import Human, LlmAgent


def already_decided() -> ConflictError:
    return ConflictError("this task is no longer open; see `hyperframes tasks`", code="already_decided")


def open_question(tree: Tree, confirm_id: str, user: User) -> tuple[Token, Question]:
    """The task, if it is open and the user's to decide."""
    token = tree.waiter(confirm_id.partition("_")[2])
    if token is None or not isinstance(token.wait, Question):
        raise already_decided()
    if objection := views.objection(tree, token.wait, user):
        raise objection
    return token, token.wait


def decide(m: Machine, decision: Decide, user: User, link: Link) -> None:
    token, question = open_question(m.tree, decision.confirm_id, user)
    operation = decision.operation.strip().upper()
    target = _check(m, question, operation, decision)
    if user.id == m.origin.user.id:
        _refuse_own_approval(m, token, operation, target)
    if operation == "INTERVENE_EXCEPTION":
        _check_result(m, token, decision.data)
    facts = {
        "confirmId": decision.confirm_id,
        "operation": operation,
        "by": user.id,
        "automatic": False,
        "target": target,
        "comment": decision.comment,
        "shownHash": question.shown_hash,
        "frame_id": link.frame_id,
    }
    m.emit("human_decided", token, facts, question.people)
    token.references = (*token.references, link)[-wire.MAX_PARENTS :]
    if operation == "DELEGATE":
        questions.reassign(m, token, question, _delegate(str(target)))
        return questions.publish(m, token, question)
    m.close(token)
    if question.mode == questions.INTERVENTION:
        return m.later(token, _intervene, question, operation, target, decision, user)
    verdict = _verdict(operation, user.id, "person", decision.comment, decision.data)
    return m.later(token, _obey, verdict, target)


def _check(m: Machine, question: Question, operation: str, decision: Decide) -> str | None:
    """Refuse a decision that cannot be carried out. Gives its target."""
    if decision.shown_hash != question.shown_hash:
        raise ConflictError("the task does not show what you saw; read it again", code="stale_view")
    if operation not in question.operations:
        message = f"{operation} is not offered here; choose from {', '.join(question.operations)}"
        raise RejectedError(message, code="unknown_operation")
    if operation == "CONFIRM" and question.form:
        values = {} if decision.data is None else decision.data
        if wrong := Validator(question.form).violations(values):
            raise RejectedError(f"the form is not filled in correctly: {wrong}", code="invalid_form")
    if operation == "RESUME":
        _grant(decision)
    target = (decision.target or "").strip()
    if operation == "DELEGATE":
        to = _delegate(target)
        if "" in to.users + to.roles:
            raise RejectedError("DELEGATE needs a target: a user's id, or role:NAME", code="bad_target")
        if question.not_requester and m.origin.user.id in to.users:
            raise RejectedError(
                "the requester may not decide this task; name someone else", code="bad_target"
            )
        return target
    if (allowed := question.targets.get(operation)) is None:
        return None
    if operation == "BACKWARD" and allowed and not target:
        return allowed[0]
    if target not in allowed:
        choices = f"choose from {', '.join(allowed[:30])}" if allowed else "there is none to go to from here"
        raise RejectedError(f"{operation} needs an activity as its target; {choices}", code="bad_target")
    return target


def _refuse_own_approval(m: Machine, token: Token, operation: str, target: str | None) -> None:
    """The requester may neither stand in for a `notRequester` step nor go around it."""
    if operation not in ("INTERVENE_EXCEPTION", "SEND", "SPECIAL_FORWARD"):
        return
    plan, here = m.plan(token), m.place(token)
    if operation == "INTERVENE_EXCEPTION":
        passed = [place for place in plan.places if here in place.lineage()]
    else:
        goal = plan.by_id[str(target)]
        # Leaving a block abandons its other branches too.
        left = [place.order for place in here.lineage() if place not in goal.lineage()]
        passed = plan.places[min(left) : goal.order] if goal.order > here.order and left else []
    for place in m.definition.with_children(plan, passed):
        if isinstance(place.activity, Human) and place.activity.not_requester:
            message = f"you requested this run, so someone else must decide to get past {place.activity.id}"
            raise ForbiddenError(message, code="own_request")


def _check_result(m: Machine, token: Token, data: Any) -> None:
    """A person who answers in a model's place is held to the same schema."""
    activity = m.place(token).activity
    if not isinstance(activity, LlmAgent) or not activity.output_schema or token.role == "helper":
        return
    if data is None and (token.phase in ("route", "back") or m.kept(token).get("offer")):
        return
    if wrong := Validator(activity.output_schema).violations(data):
        message = f"the data must fit the outputSchema of {activity.id}: {wrong}"
        raise RejectedError(message, code="invalid_form")


def _grant(decision: Decide) -> float | None:
    """A mistyped grant must not pass for none, which allows a whole budget more."""
    match decision.data:
        case {"grant": int() | float() as grant} if not isinstance(grant, bool) and 0 < grant < 1e15:
            return grant
        case data if data is None or data == {}:
            return None
    raise RejectedError('RESUME takes no data, or {"grant": N} with a number above 0', code="bad_grant")


def _delegate(target: str) -> People:
    if target.startswith("role:"):
        return People(roles=(target.removeprefix("role:"),))
    return People(users=(target.removeprefix("user:"),))


def _verdict(operation: str, user: str | None, source: str, comment: str | None, data: Any) -> dict[str, Any]:
    return {
        "operation": operation,
        "approved": operation == "CONFIRM",
        "user": user,
        "automatic": user is None,
        "source": source,
        "comment": comment,
        "data": data,
    }


def answer_automatically(
    m: Machine, token: Token, operation: str, source: str, comment: str | None = None, data: Any = None
) -> None:
    """The timer or the scene answers in a person's place, and is on record as having done so."""
    facts = {"operation": operation, "automatic": True, "source": source}
    if isinstance(question := token.wait, Question):
        m.emit("human_decided", token, facts | {"confirmId": m.origin.address(question)}, question.people)
    else:
        m.emit("human_decided", token, facts)
    about = f"{m.origin.id} {m.instance(token)} {token.waits}"
    m.note("automatic_decision", about, lineage(m, token), facts | {"activity": token.at})
    m.close(token)
    _obey(m, token, _verdict(operation, None, source, comment, data), None)


def _obey(m: Machine, token: Token, verdict: dict[str, Any], target: str | None) -> None:
    value = Value(encode(verdict))
    if target is None:
        return flow.resolve(m, token, value)
    flow.conclude(m, token, value)
    return _send(m, token, target, verdict["comment"])


def _send(m: Machine, token: Token, target: str, comment: str | None) -> None:
    if m.plan(token).by_id[target].order <= (here := m.place(token).order):
        token.feedback = comment, here
    flow.go(m, token, target)


def _intervene(
    m: Machine,
    token: Token,
    question: Question,
    operation: str,
    target: str | None,
    decision: Decide,
    user: User,
) -> None:
    if operation == "RESUME":
        resume(m, token, question, _grant(decision))
    elif operation == "TERMINATE":
        message = f"it was terminated after {question.reason}" + (
            f": {decision.comment}" if decision.comment else ""
        )
        flow.terminate(m, token.run, RunError("terminated", message, token.at))
    elif target is not None:
        # The person's word is the guard here, so this is not counted as a send-back.
        token.feedback = (decision.comment, m.place(token).order) if decision.comment else token.feedback
        flow.jump(m, token, m.plan(token).by_id[target])
    elif token.phase in ("route", "back") and decision.data is None:
        flow.enter(m, token, m.place(token).following)
    elif decision.data is None and (offer := m.kept(token).get("offer")):
        flow.finish(m, token, offer)
    else:
        data = decision.data
        if isinstance(m.place(token).activity, Human) and isinstance(data, dict):
            data = data | {"user": user.id, "automatic": False, "source": "person"}
        flow.finish(m, token, Value(encode(data), (), {"supplied_by_person": True}))


def resume(m: Machine, token: Token, question: Question, grant: float | None = None) -> None:
    if question.guard:
        guards.reset(m, token, guards.Trip(*question.guard), grant)
        # One guard stops every branch that reaches it, and one word frees them all.
        for other in list(m.tree.tokens.values()):
            if isinstance(other.wait, Question) and other.wait.guard == question.guard:
                m.abandon(other)
                m.later(other, flow.resume)
    flow.resume(m, token, afresh=question.reason == "backward_exhausted")


def overdue(m: Machine, token: Token, question: Question) -> None:
    """Escalate: more people may answer the same task, for as long as the run may live."""
    if token.role == "errand" or question.escalated:
        question.deadline = m.tree.progress.expires_at
        return m.wake_by(question.deadline)
    activity = m.place(token).activity
    human = activity if isinstance(activity, Human) else None
    if human and human.on_timeout != "ESCALATE":
        return answer_automatically(m, token, human.on_timeout, "timer")
    more = questions.people(Scope(m, token), human.escalate_to if human else None) or questions.rescuers(
        m, token
    )
    users, roles = question.people.users + more.users, question.people.roles + more.roles
    questions.reassign(m, token, question, People(tuple(dict.fromkeys(users)), tuple(dict.fromkeys(roles))))
    question.escalated, question.reason, question.deadline = True, "human_timeout", m.tree.progress.expires_at
    m.wake_by(question.deadline)
    message = f"nobody has answered {token.at} in time; {more} may now answer too"
    return questions.announce_escalation(m, token, question, message)
