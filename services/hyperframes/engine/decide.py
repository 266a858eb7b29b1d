"""The state machine's one entry point.

`decide` is deterministic: the time, the contracts and the heartbeats come in as its `world`, and ids derive
from the state. It changes the tree in place, so that its cost follows what changes, and adds to `effects`
what the shell must store and do. A shell that cannot commit throws the tree away and loads it again.
"""

from hyperframes.engine.core import calls, decisions, flow, guards, lifecycle, questions
from hyperframes.engine.core.inputs import (
    CONCLUSION,
    Begin,
    Broken,
    ChoreDone,
    Concluded,
    Control,
    Effects,
    Forget,
    Input,
    Noted,
    Recalled,
    Refused,
    Reply,
    Wake,
    World,
)
from hyperframes.engine.core.machine import RESEND_MS, ActivityError, Machine
from hyperframes.engine.core.plans import Definition
from hyperframes.engine.core.state import (
    NEVER,
    ROOT,
    Breather,
    Call,
    Chore,
    Listen,
    Note,
    Question,
    Sleep,
    Token,
    Tree,
    Value,
)
from hyperframes.engine.kinds import KINDS
from hyperframes.protocol.frames import moment
from hyperframes.protocol.runs import RunError


def decide(definition: Definition, tree: Tree, given: Input, world: World, effects: Effects) -> None:
    """A `Control` that is refused raises its reason and changes nothing."""
    m = Machine(definition, tree, world, effects, KINDS)
    known = len(effects.events)
    # The ledger cannot replay what the clock or the shell set off, so a tree that was due may have got further.
    if world.replayed_at and tree.progress.due <= world.replayed_at + RESEND_MS:
        tree.progress.replayed = True
    _apply(m, given)
    flow.settle(m)
    if tree.progress.replayed:
        lifecycle.keep_promises(m)
    if tree.origin.notify and not tree.runs[ROOT].ended:
        lifecycle.report_trouble(m, effects.events[known:])
    if tree.runs[ROOT].ended and not effects.archived:
        if tree.progress.reported < tree.progress.generation:
            lifecycle.report_end(m)
            flow.settle(m)
        if not (isinstance(given, Wake) and CONCLUSION in given.sending):
            lifecycle.conclude(m)


def _apply(m: Machine, given: Input) -> None:
    if isinstance(given, Reply):
        _reply(m, given)
    elif isinstance(given, Begin):
        lifecycle.begin(m, given)
    elif isinstance(given, Concluded):
        lifecycle.concluded(m, given.generation, given.archived)
    elif isinstance(given, Control):
        lifecycle.control(m, given)
    elif isinstance(given, Wake):
        _wake(m, given)
    elif isinstance(given, Noted):
        m.tree.drop_note(given.seed)
    elif isinstance(given, Forget):
        lifecycle.forget(m)
    elif isinstance(given, Broken):
        if not m.tree.runs[ROOT].ended:
            message = f"the engine could not go on ({given.error}); see its log, then retry the run"
            flow.terminate(m, ROOT, RunError("engine_error", message), "FAILED")
    elif token := m.tree.waiter(given.wait_id):
        m.later(token, _outcome, given)


def _reply(m: Machine, reply: Reply) -> None:
    token = m.tree.waiter(reply.wait_id)
    if token and isinstance(token.wait, Call) and calls.is_news(token.wait, reply):
        m.later(token, calls.replied, token.wait, reply)
    elif not reply.repeated and not m.tree.runs[ROOT].ended:
        m.announce("stale_result", ROOT, {"frame_id": reply.frame_id, "request": reply.request_id})


def _outcome(m: Machine, token: Token, given: Refused | Recalled | ChoreDone) -> None:
    wait = token.wait
    if isinstance(wait, Call) and isinstance(given, Refused):
        calls.refused(m, token, wait, given.failure)
    elif isinstance(wait, Call) and isinstance(given, Recalled):
        calls.recalled(m, token, wait, given)
    elif isinstance(wait, Chore) and isinstance(given, ChoreDone):
        m.close(token)
        m.admit(given.artifacts)
        (flow.finish if wait.job == "fold" else flow.complete)(m, token, given.value)
    elif isinstance(given, Refused) and not given.failure.retryable:
        m.close(token)
        raise ActivityError(given.failure.code, given.failure.message)


def _wake(m: Machine, wake: Wake) -> None:
    """Fire what is due, resend what is unconfirmed, and work out when to look again."""
    tree = m.tree
    tree.progress.due = NEVER
    if m.now >= tree.progress.expires_at and not tree.runs[ROOT].ended:
        message = "it reached its maxAge and nobody came to its rescue; retry it to go on"
        flow.terminate(m, ROOT, RunError("max_age_exceeded", message), "FAILED")
        flow.settle(m)
    for token in list(tree.tokens.values()):
        if not (wait := token.wait) or token.halted:
            continue
        if isinstance(wait, Call) and not wait.sent and wait.id in wake.sent:
            wait.sent, wait.held_back, wait.expects = True, None, wake.sent[wait.id]
            tree.touch(token)
        if wait.deadline <= m.now:
            m.later(token, _due, wait.id)
            continue
        m.wake_by(wait.deadline)
        if isinstance(wait, Chore) or (isinstance(wait, Call) and wait.frame_id and not wait.sent):
            _resend(m, wake, wait.id, wait)
        if isinstance(wait, Call) and wait.watched:
            m.later(token, _watch, wait.id)
    for note in tree.notes.values():
        _resend(m, wake, note.seed, note)
    if CONCLUSION in wake.sending:
        m.wake_by(m.now + RESEND_MS)


def _resend(m: Machine, wake: Wake, name: str, entry: Call | Chore | Note) -> None:
    if name in wake.sending or name in m.effects.sends:
        m.wake_by(m.now + RESEND_MS)
    elif isinstance(entry, Call) and m.now < entry.since + RESEND_MS:
        m.wake_by(entry.since + RESEND_MS)  # Or it could overtake a quick first copy that still looks fresh.
    else:
        m.send(name, entry, again=True)


def _watch(m: Machine, token: Token, wait_id: str) -> None:
    if isinstance(token.wait, Call) and token.wait.id == wait_id:
        calls.watch(m, token, token.wait)


def _due(m: Machine, token: Token, wait_id: str) -> None:
    wait = token.wait
    if wait is None or wait.id != wait_id:
        return None
    if token.role == "errand" and m.now >= m.tree.progress.expires_at:
        m.abandon(token)
        raise ActivityError("timeout", "nobody took the notification")
    if isinstance(wait, Call):
        return calls.due(m, token, wait)
    if isinstance(wait, Question):
        return decisions.overdue(m, token, wait)
    m.close(token)
    if isinstance(wait, Breather):
        return flow.resume(m, token)
    if isinstance(wait, Sleep | Listen) and m.now < wait.until:
        trip = guards.tripped(m, token, {})
        return questions.trip_guard(m, token, trip) if trip else flow.resume(m, token)
    if isinstance(wait, Sleep):
        return flow.resolve(m, token, Value(b'{"fired_at":"%s"}' % moment(m.now).isoformat().encode()))
    events = " or ".join(wait.events) if isinstance(wait, Listen) else "the engine's own work"
    raise ActivityError("event_timeout", f"{events} did not come in time", fatal=False)
