"""How tokens move: into an activity, along its routes, back, out of a block, and out of the way of a failure."""

from functools import partial

import msgspec

from hyperframes.engine.core import guards, questions
from hyperframes.engine.core.machine import ActivityError, Machine
from hyperframes.engine.core.scope import ROUTED, Scope, encode, lineage
from hyperframes.engine.core.state import ROOT, Breather, Call, Chore, Run, Token, Value
from hyperframes.protocol import wire
from hyperframes.protocol.runs import RunError, Status
from hyperframes.protocol.workflow_outline import Place
from hyperframes.protocol.workflow_parts import Route
from hyperframes.protocol.workflows import END, Human

MAX_OUTPUT_BYTES = 400 * 1024
"""A larger output becomes an artifact, since it must fit in a frame with the rest of the run's view."""

_DEEPEST_OUTPUT = wire.MAX_PAYLOAD_DEPTH - 8
_STEPS_AT_A_STRETCH = 2000
ONE_STEP = {"steps": 1}
_ONE_SEND_BACK = {"backward": 1}
_END_EVENTS = {"COMPLETED": "run_completed", "FAILED": "run_failed", "TERMINATED": "run_terminated"}


def settle(m: Machine) -> None:
    """Work until every token is at rest."""
    tokens = m.tree.tokens
    while m.agenda or m.at_rest:
        if not m.agenda:
            m.at_rest.popleft()()
            continue
        token, visits, action, args = m.agenda.popleft()
        if tokens.get(token.id) is token and token.visits == visits and not token.halted:
            m.tree.touch(token)
            try:
                action(m, token, *args)
            except ActivityError as raised:
                fail(m, token, m.error(token, raised), fatal=raised.fatal)


def enter(m: Machine, token: Token, place: Place | None, target: str | None = None) -> None:
    """Move to an activity, or with None, to the end of the token's block."""
    m.tree.drop_scope(token.id + "+")
    token.visits += 1
    if place is None:
        token.phase = "leave"
        return m.later(token, _leave)
    token.at, token.phase, token.target, token.memo = place.activity.id, "begin", target, {}
    return m.later(token, _begin)


def _begin(m: Machine, token: Token) -> None:
    m.steps += 1
    if m.steps > _STEPS_AT_A_STRETCH:
        # Not counted among the token's waits, since no id may depend on where a stretch happened to end.
        token.wait = Breather(id=f"{token.id}-0-0", since=m.now, deadline=m.now)
        return m.wake_by(m.now)
    place = m.place(token)
    if trip := guards.tripped(m, token, ONE_STEP):
        return questions.trip_guard(m, token, trip)
    m.charge(token, ONE_STEP)
    if place.when and not place.when.holds(Scope(m, token)):
        m.emit("activity_skipped", token, {})
        m.tree.drop_value(token.scopes[0], token.at)
        return route(m, token, lenient=True)
    facts = {"activityType": place.activity.type}
    m.emit(
        "activity_started", token, facts | {"slot": token.slot} | m.within(token) if token.parent else facts
    )
    token.phase = "work"
    return m.kinds[place.activity.type].enter(m, token, place)


def resolve(m: Machine, token: Token, value: Value) -> None:
    """Give the answer to a wait to the kind that opened it."""
    if token.role == "errand":
        return m.tree.drop_token(token)
    place = m.place(token)
    return m.kinds[place.activity.type].resolved(m, token, place, value)


def finish(m: Machine, token: Token, value: Value) -> None:
    """End the activity with this result, and go on. A helper's result goes to its parent."""
    if len(value.cites) > wire.MAX_PARENTS:
        return start_chore(m, token, Chore(job="fold", value=value))
    if token.role == "helper":
        return _hand_over(m, token, value)
    conclude(m, token, value)
    return route(m, token)


def conclude(m: Machine, token: Token, value: Value) -> None:
    """Record the activity's result, and leave it to the caller where to go."""
    m.tree.put_value(token.scopes[0], token.at, value)
    if alias := m.place(token).activity.save_as:
        m.tree.put_value(token.scopes[0], alias, value)
    token.result = token.at
    facts: dict[str, str] = {}
    if value.cites:
        token.last = token.at
        facts["frame_id"] = value.cites[0].link.frame_id
    m.emit("activity_completed", token, facts)


def start_chore(m: Machine, token: Token, chore: Chore) -> None:
    m.open(token, chore, "".join(cite.link.frame_id for cite in chore.value.cites).encode())
    m.send(chore.id, chore)


def route(m: Machine, token: Token, lenient: bool = False) -> None:
    token.phase = "route"
    place = m.place(token)
    activity = place.activity
    if activity.next:
        scope = Scope(m, token)
        for way in activity.next:
            if way.test is None or way.test.holds(scope):
                return _take(m, token, way)
    if activity.default_flow:
        return go(m, token, activity.default_flow)
    if activity.next and not lenient:
        message = f"no route of {activity.id} matches, and it has no defaultFlow"
        return questions.escalate(m, token, "no_route_matched", message)
    return enter(m, token, place.following)


def _take(m: Machine, token: Token, way: Route) -> None:
    if way.type == "LOOP":
        jump(m, token, m.plan(token).by_id.get(way.to), forget=False)
    else:
        go(m, token, way.to)


def go(m: Machine, token: Token, name: str) -> None:
    """Go to a named activity. Going to an earlier one is a send-back."""
    target = None if name == END else m.plan(token).by_id[name]
    if target and target.order <= m.place(token).order:
        token.phase, token.target = "back", name
        _send_back(m, token)
    else:
        jump(m, token, target)


def _send_back(m: Machine, token: Token, afresh: bool = False) -> None:
    target = m.plan(token).by_id[str(token.target)]
    scope, name = _mover(m, token, target).scopes[0], f"#{token.at}"
    earlier = m.tree.values.get(scope, {}).get(name)
    count = 0 if afresh or not earlier else earlier.data
    if not afresh and count >= (limit := guards.send_back_limit(m, token)):
        message = f"{token.at} has sent work back {limit} times; RESUME sends it back and counts afresh"
        return questions.escalate(m, token, "backward_exhausted", message)
    if trip := guards.tripped(m, token, _ONE_SEND_BACK):
        m.tree.put_value(scope, name, Value(encode(count)))
        return questions.trip_guard(m, token, trip)
    m.charge(token, _ONE_SEND_BACK)
    m.tree.put_value(scope, name, Value(encode(count + 1)))
    m.emit("sent_back", token, {"target": token.target, "count": count + 1})
    return jump(m, token, target)


def _way(m: Machine, token: Token, target: Place) -> tuple[Place, Place]:
    if way := m.place(token).way_to(target):
        return way
    raise ActivityError("bad_route", f"there is no way from {token.at} to {target.activity.id}")


def _mover(m: Machine, token: Token, target: Place) -> Token:
    """The token that walks the sequence in which the jump happens."""
    name = _way(m, token, target)[0].activity.id
    return next(t for t in m.tree.ancestry(token) if t.at == name and t.role == "flow")


def jump(m: Machine, token: Token, target: Place | None, *, forget: bool = True) -> None:
    if target is None:
        return enter(m, token, None)
    (departure, arrival), mover = _way(m, token, target), _mover(m, token, target)
    if forget and target.order <= m.place(token).order:
        _forget(m, mover, m.place(token), target, departure)
    mover.feedback, mover.references, mover.error = token.feedback, token.references, token.error
    clear(m, mover)
    return enter(m, mover, arrival, None if arrival is target else target.activity.id)


def _forget(m: Machine, mover: Token, sender: Place, target: Place, departure: Place) -> None:
    """Drop the results that are being redone, so that none outlives a second pass that takes another route."""
    needed = {sender.activity.id, *(path.root for path in target.paths())}
    around = {place.container: place.branch for place in target.lineage()}
    scope = mover.scopes[0]
    for place in m.plan(mover).places[target.order :]:
        chain = list(place.lineage())
        if place.order > departure.order and departure not in chain:
            break
        if any(around.get(p.container, p.branch) != p.branch for p in chain):
            continue  # A finished branch beside the one that is redone.
        name = place.activity.id
        if isinstance(place.activity, Human):
            # An approval is of what was shown. It never carries over to what is made anew.
            if (verdict := m.find(mover, name)) and _approved(verdict):
                m.tree.drop_value(scope, name)
                m.tree.drop_value(scope, place.activity.save_as or name)
        elif name not in needed and place is not target:
            m.tree.drop_value(scope, name)
            m.tree.drop_value(scope, ROUTED + name)


def _approved(verdict: Value) -> bool:
    return not isinstance(verdict.data, dict) or verdict.data.get("approved") is not False


def _leave(m: Machine, token: Token) -> None:
    result = m.find(token, token.result) if token.result else None
    raw, metadata = (result.raw, result.metadata) if result else (b"null", {})
    if token.id != token.run:
        return _hand_over(m, token, Value(raw, lineage(m, token), metadata))
    if output := m.plan(token).output:
        scope = Scope(m, token, final=True)
        made = scope.value(output.render(scope))
        raw, metadata = made.raw, made.metadata
    value = Value(raw, lineage(m, token), metadata)
    if token.id == ROOT and (
        len(raw) > MAX_OUTPUT_BYTES or wire.nests_deeper(raw, value.data, _DEEPEST_OUTPUT)
    ):
        return start_chore(m, token, Chore(job="spill", value=value))
    return complete(m, token, value)


def complete(m: Machine, token: Token, output: Value) -> None:
    run = m.tree.runs[token.run]
    run.output = output.raw if len(output.raw) <= MAX_OUTPUT_BYTES else b"null"
    end_run(m, run, "COMPLETED", None)
    if token.parent:
        _hand_over(m, token, output)
    else:
        m.tree.put_value(ROOT, "#output", Value(b"null", output.cites))


def _hand_over(m: Machine, token: Token, value: Value) -> None:
    parent = m.tree.tokens[str(token.parent)]
    parent.references = tuple(dict.fromkeys(parent.references + token.references))[-wire.MAX_PARENTS :]
    _remove(m, token)
    # At once, so that a parent has taken every result by the time that it finds no child left.
    m.agenda.appendleft((parent, parent.visits, _join, (token.slot, value)))


def _join(m: Machine, token: Token, slot: str, value: Value) -> None:
    place = m.place(token)
    m.kinds[place.activity.type].joined(m, token, place, slot, value)


def _remove(m: Machine, token: Token) -> None:
    m.tree.drop_scope(token.id)
    m.tree.drop_scope(token.id + "+")
    m.tree.drop_token(token)


def end_run(m: Machine, run: Run, status: Status, error: RunError | None) -> None:
    run.outcome, run.error, run.ended_at = status, error, m.now
    m.tree.put_run(run)
    facts = {"status": status, "error": msgspec.to_builtins(error)} if error else {"status": status}
    m.announce(_END_EVENTS[status], run.key, facts)


def clear(m: Machine, token: Token) -> None:
    """Give up whatever the token and its descendants are doing."""
    for member in reversed(m.tree.descendants(token)):
        _stop(m, member)
        if member.id == member.run and not m.tree.runs[member.run].ended:
            end_run(m, m.tree.runs[member.run], "TERMINATED", RunError("cancelled", "its parent moved on"))
        _remove(m, member)
    m.abandon(token)
    token.parked = 0


def _stop(m: Machine, token: Token) -> None:
    if token.phase == "work" and token.role == "flow" and not token.halted and not token.memo.get("failed"):
        m.emit("activity_cancelled", token, {})
    m.abandon(token)


def fail(
    m: Machine, token: Token, error: RunError, *, fatal: bool = True, reason: tuple[str, str] | None = None
) -> None:
    """Take the nearest error route. Without one, a fatal error ends the runs around it; others ask a person."""
    if token.role == "errand":
        facts = msgspec.to_builtins(error)
        m.note("notification_failed", token.id, (), {"code": error.code[:256]}, encode(facts))
        if not m.tree.runs[token.run].ended:
            m.announce("notification_failed", token.run, {"error": facts})
        return m.tree.drop_token(token)
    if fatal and token.role == "helper" and m.kinds[m.place(token).activity.type].forgives(m, token, error):
        return None
    m.emit("activity_failed", token, {"error": msgspec.to_builtins(error)})
    token.memo["failed"] = True
    if not _propagate(m, [], list(m.tree.ancestry(token)), error, fatal, "FAILED"):
        questions.escalate(m, token, *(reason or (error.code, error.message)))
    return None


def terminate(m: Machine, run: str, error: RunError, status: Status = "TERMINATED") -> None:
    """End a run from outside. To its parent, that is a failure like any other."""
    first, *above = m.tree.ancestry(m.tree.tokens[run])
    _propagate(m, [first], above, error, True, status)


def _propagate(
    m: Machine, path: list[Token], above: list[Token], error: RunError, fatal: bool, status: Status
) -> bool:
    """Climb until something takes the error. Says whether anything did."""
    for holder in above:
        place = m.place(holder)
        if fatal and path and m.kinds[place.activity.type].spares(place):
            m.at_rest.append(partial(_park, m, path, error, status))
            return True
        if holder.role == "flow" and (way := error_route(m, holder, error)):
            _end_runs(m, path, status, error)
            _recover(m, holder, error, way)
            return True
        path.append(holder)
    if fatal:
        m.at_rest.append(partial(halt, m, path, error, status))
    return fatal


def error_route(m: Machine, token: Token, error: RunError) -> Route | None:
    # An error on the way out of an activity is not the activity's own, and taking it could loop for ever.
    ways = m.place(token).activity.on_error if token.phase in ("begin", "work") else []
    for way in ways:
        earlier, token.error = token.error, error
        taken = (not way.code or error.code in way.code) and (not way.test or way.test.holds(Scope(m, token)))
        token.error = earlier
        if taken:
            return way
    return None


def _recover(m: Machine, token: Token, error: RunError, way: Route) -> None:
    clear(m, token)
    token.error, token.result, token.phase = error, "#error" + token.id, "route"
    outcome = {"error": {"code": error.code, "message": error.message}}
    m.tree.put_value(token.scopes[0], token.result, Value(encode(outcome)))
    m.tree.drop_value(token.scopes[0], token.at)
    token.visits += 1  # Whatever it still had on the agenda lapses.
    m.later(token, _take, way)


def _end_runs(m: Machine, path: list[Token], status: Status, error: RunError) -> None:
    for token in path:
        if token.id == token.run and not m.tree.runs[token.run].ended:
            end_run(m, m.tree.runs[token.run], status, error)


def halt(m: Machine, path: list[Token], error: RunError, status: Status) -> bool:
    """Stop the last token of `path` and all below it where they stand, so that a retry can go on from there."""
    top = path[-1]
    if m.tree.tokens.get(path[0].id) is not path[0] or top.halted:
        return False
    members = [top, *m.tree.descendants(top)]
    for token in reversed(members):
        if isinstance(token.wait, Call) and token.wait.frame_id:
            token.abandoned = (token.wait,)
        if not isinstance(token.wait, Chore):
            _stop(m, token)
        token.halted = True
        m.tree.touch(token)
    failing = {token.id for token in path}
    others = [token for token in reversed(members) if token.id not in failing]
    _end_runs(m, others, "TERMINATED", RunError("cancelled", "its parent ended"))
    _end_runs(m, path, status, error)
    return True


def _park(m: Machine, path: list[Token], error: RunError, status: Status) -> None:
    if halt(m, path, error, status):
        parent = m.tree.tokens[str(path[-1].parent)]
        parent.error = parent.error if parent.parked else error
        parent.parked += 1
        place = m.place(parent)
        m.later(parent, m.kinds[place.activity.type].parked, place)


def resume(m: Machine, token: Token, afresh: bool = False) -> None:
    """Do again what the token was about to do."""
    token.memo.pop("failed", None)
    if token.phase == "begin":
        _begin(m, token)
    elif token.phase == "route":
        route(m, token)
    elif token.phase == "leave":
        _leave(m, token)
    elif token.phase == "back":
        _send_back(m, token, afresh)
    else:
        token.waits += 1  # So that whatever it forks anew has new ids.
        place = m.place(token)
        m.kinds[place.activity.type].enter(m, token, place)
