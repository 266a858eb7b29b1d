"""The primitives of one decision: events, tokens, values and the one wait mechanism.

Every change goes through a `Machine`, which notes what must be written and done. Work is queued on an agenda
and not done by recursion, so a long loop needs no stack.
"""

from collections import deque
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any
from zlib import crc32

from hyperframes.engine.core import listings
from hyperframes.engine.core.inputs import Effects, World
from hyperframes.engine.core.plans import Definition, Plan
from hyperframes.engine.core.state import (
    ROOT,
    AnyWait,
    Breather,
    Call,
    Chore,
    Note,
    Question,
    Token,
    Tree,
    Value,
)
from hyperframes.protocol import wire
from hyperframes.protocol.compose import Parent
from hyperframes.protocol.runs import Event, People, RunError
from hyperframes.protocol.wire import Expected
from hyperframes.protocol.workflow_outline import Place

RESEND_MS = 2 * wire.QUICK_MS
"""How long an outbox entry may go unconfirmed before whoever holds the tree sends it again."""


class ActivityError(Exception):
    """Raised on a token's turn. Unless an error route takes it, it fails the run (`fatal`) or asks a person."""

    def __init__(self, code: str, message: str, *, fatal: bool = True, bad_input: bool = False) -> None:
        super().__init__(message)
        self.code, self.message, self.fatal, self.bad_input = code, message, fatal, bad_input


class Kind:
    """How one type of activity behaves. A kind opens waits or forks tokens, and ends with `flow.finish`."""

    def enter(self, m: Machine, token: Token, place: Place) -> None:
        """Do the activity's work. After an intervention or a retry it is called again, with the memo kept."""
        raise NotImplementedError

    def resolved(self, m: Machine, token: Token, place: Place, value: Value) -> None:
        """A skill, a person, an event or a timer has answered the wait that the kind opened."""
        raise NotImplementedError

    def joined(self, m: Machine, token: Token, place: Place, slot: str, value: Value) -> None:
        """A token that the kind forked has ended."""
        raise NotImplementedError

    def forgives(self, m: Machine, token: Token, error: RunError) -> bool:
        """Whether the kind has dealt with a helper's fatal error itself."""
        return False

    def spares(self, place: Place) -> bool:
        """Whether a child's failure must wait for its siblings."""
        return False

    def parked(self, m: Machine, token: Token, place: Place) -> None:
        """Such a child has failed."""
        raise NotImplementedError


def token_id(seed: str) -> str:
    return blake2b(seed.encode(), digest_size=8).hexdigest()


class Machine:
    def __init__(
        self, definition: Definition, tree: Tree, world: World, effects: Effects, kinds: Mapping[str, Kind]
    ) -> None:
        self.definition, self.tree, self.world, self.effects = definition, tree, world, effects
        self.now = world.now
        self.origin = tree.origin
        self.kinds = kinds
        self.steps = 0
        self.agenda: deque[tuple[Token, int, Callable[..., None], tuple[Any, ...]]] = deque()
        self.at_rest: deque[Callable[[], object]] = deque()
        """What may happen only once every token has come to rest."""

    def plan(self, token: Token) -> Plan:
        return self.definition.plans[self.tree.runs[token.run].plan]

    def place(self, token: Token) -> Place:
        return self.plan(token).by_id[token.at]

    def later(self, token: Token, action: Callable[..., None], *args: Any) -> None:
        """Queue `action(machine, token, *args)`. It lapses if the token is moved or discarded first."""
        self.agenda.append((token, token.visits, action, args))

    def emit(self, kind: str, token: Token, data: dict[str, Any], audience: People | None = None) -> None:
        if token.role != "errand":
            data["instance"] = self.instance(token)
            self.announce(kind, token.run, data, token.at, audience)

    def instance(self, token: Token) -> str:
        """Tells the visits to an activity apart in the log. A helper is part of its parent's visit."""
        if token.role == "helper":
            return self.instance(self.tree.tokens[str(token.parent)])
        return f"{token.id}-{token.visits}"

    def within(self, token: Token) -> dict[str, Any]:
        return {"within": self.instance(self.tree.tokens[token.parent])} if token.parent else {}

    def announce(
        self, kind: str, run: str, data: dict[str, Any], at: str | None = None, audience: People | None = None
    ) -> None:
        progress = self.tree.progress
        progress.events += 1
        event = Event(progress.events, kind, self.now, self.origin.run_id(run), at, data, audience)
        self.effects.events.append(event)

    def note(
        self,
        skill: str,
        about: str,
        parents: tuple[Parent, ...],
        facts: dict[str, Any],
        payload: bytes = b"{}",
    ) -> None:
        """Put something on record in the ledger. The `facts` are never erased, so they hold no user's data."""
        cited = parents[: wire.MAX_PARENTS] or (self.origin.start,)
        note = Note(f"{skill} {about}", skill, cited, facts, payload)
        self.tree.put_note(note)
        self.send(note.seed, note)

    def send(self, name: str, entry: Call | Chore | Note, *, again: bool = False) -> None:
        self.effects.sends[name] = entry, again or self.tree.progress.replayed
        self.wake_by(self.now + RESEND_MS)

    def wake_by(self, moment: int) -> None:
        if moment < self.tree.progress.due:
            self.tree.progress.due = moment

    def fork(self, parent: Token, slot: str, *, scoped: bool = False) -> Token:
        """A child token, in the parent's run and at its activity. A `scoped` one keeps its results to itself."""
        key = token_id(f"{parent.id} {parent.visits} {parent.waits} {slot}")
        child = Token(
            id=key,
            run=parent.run,
            scopes=(key, *parent.scopes) if scoped else parent.scopes,
            parent=parent.id,
            slot=slot,
            at=parent.at,
            last=parent.last,
            references=parent.references,
            feedback=parent.feedback,
            error=None if parent.parked else parent.error,
        )
        self.tree.add_token(child)
        return child

    def errand(self, purpose: str, run: str) -> Token:
        token = Token(id=token_id(purpose), run=run, scopes=(ROOT,), role="errand", phase="work")
        self.tree.add_token(token)
        return token

    def find(self, token: Token, name: str) -> Value | None:
        for scope in token.scopes:
            if (values := self.tree.values.get(scope)) and (value := values.get(name)):
                return value
        return None

    def keep(self, token: Token, name: str, value: Value) -> None:
        """Store a value for as long as the token stays at its activity."""
        self.tree.put_value(token.id + "+", name, value)

    def kept(self, token: Token) -> dict[str, Value]:
        return self.tree.values.get(token.id + "+", {})

    def admit(self, artifacts: tuple[str, ...]) -> None:
        for artifact in artifacts:
            self.tree.mark(artifact)

    def open(self, token: Token, wait: AnyWait, content: bytes = b"") -> None:
        """The id names this visit and its `content`, so an answer can never land on another question."""
        token.waits += 1
        wait.id = f"{token.id}-{token.waits:x}-{crc32(content, crc32(token.at.encode())):x}"
        wait.since = self.now
        wait.deadline = min(wait.deadline, self.tree.progress.expires_at)
        token.wait = wait
        self.tree.touch(token)
        self.wake_by(wait.deadline)
        if type(wait) is not Call:
            self._count_pause(token, wait, 1)
        elif wait.reserved:
            self.charge(token, wait.reserved)

    def close(self, token: Token) -> None:
        if wait := token.wait:
            token.wait = None
            self.tree.touch(token)
            self.effects.sends.pop(wait.id, None)
            if type(wait) is not Call:
                self._count_pause(token, wait, -1)
            elif wait.reserved:
                self.charge(token, wait.reserved, -1)

    def abandon(self, token: Token) -> None:
        """Close a wait that was not answered, and tell whoever works on it."""
        wait = token.wait
        if isinstance(wait, Call) and wait.frame_id and wait.id not in self.effects.sends:
            self.effects.stops += {Expected(wait.frame_id, wait.receiver), *wait.expects}
        elif isinstance(wait, Question):
            self.emit("task_withdrawn", token, {"confirmId": self.origin.address(wait)}, wait.people)
        self.close(token)

    def list_task(self, question: Question, listed: bool) -> None:
        self.effects.listings |= dict.fromkeys(listings.task_entries(self.origin, question), listed)

    def charge(self, token: Token, amounts: Mapping[str, float], sign: int = 1) -> None:
        """Count spending against the token's run and each run around it."""
        for run in self.tree.enclosing(token.run):
            for name, amount in amounts.items():
                run.spent[name] = run.spent.get(name, 0) + sign * amount
            self.tree.put_run(run)

    def error(self, token: Token, raised: ActivityError) -> RunError:
        return RunError(raised.code, raised.message[:8000], token.at or None, raised.bad_input)

    def _count_pause(self, token: Token, wait: AnyWait, step: int) -> None:
        if isinstance(wait, Question):
            self.list_task(wait, step > 0)
        if isinstance(wait, Chore | Breather) or token.role == "errand":
            return
        for run in self.tree.enclosing(token.run):
            run.pauses += step
            self.tree.put_run(run)
            if not run.pauses_parent:
                break
