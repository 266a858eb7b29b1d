"""The state of a run tree: a run and all its children, stored as rows so that a commit writes what changed.

Ids are structural: they follow from where a token is and what it has been through, never from the order in
which inputs happened to arrive. A replay of the same inputs therefore asks for the same frames.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from hyperframes.protocol import wire
from hyperframes.protocol.compose import Parent
from hyperframes.protocol.runs import ENDED, People, RunError, Status
from hyperframes.protocol.wire import Expected, Link, User

ROOT = "0"
NEVER = 2**53


class Value(Struct, omit_defaults=True, dict=True):
    """A result, with the frames that it came in."""

    raw: bytes
    cites: tuple[Parent, ...] = ()
    metadata: dict[str, Any] = {}

    @cached_property
    def data(self) -> Any:
        return wire.PAYLOAD.decode(self.raw)


class Wait(Struct, kw_only=True, omit_defaults=True, tag=True):
    """Whatever a token waits for. The first resolution that names its id wins; later ones are stale."""

    id: str = ""
    since: int = 0
    deadline: int = NEVER


class Retries(Struct, frozen=True, array_like=True):
    attempts: int = 3
    backoff_ms: int = 500
    multiplier: float = 2
    longest_ms: int = 300_000


class Call(Wait, kw_only=True):
    """One attempt at a skill. Until it is `sent`, this wait is also the outbox entry for its frame."""

    agent: str
    skill: str
    payload: bytes
    parents: tuple[Parent, ...]
    idempotency_key: str
    timeout_ms: int
    retries: Retries
    version: str | None = None
    metadata: dict[str, Any] = {}
    references: tuple[Link, ...] = ()
    reserved: dict[str, float] = {}
    attempt: int = 1
    standby: str | None = None
    """Set while the standby is asked in the agent's place."""
    frame_id: str = ""
    """Empty during the pause before the next attempt."""
    sent: bool = False
    held_back: str | None = None
    """Why the router does not take the frame for now."""
    watched: bool = False
    """There is a fallback, so the agent's heartbeat matters."""
    last_error: RunError | None = None
    expects: tuple[Expected, ...] = ()
    result: Value | None = None
    routed: dict[str, Value] = {}

    @property
    def receiver(self) -> str:
        return self.standby or self.agent


class Question(Wait, kw_only=True):
    """A task for a person."""

    activity_id: str
    mode: str
    operations: list[str]
    people: People
    show: bytes
    number: int = 0
    """Orders the tasks that open in the same millisecond."""
    shown_hash: str = ""
    title: str = ""
    form: dict[str, Any] | None = None
    targets: dict[str, list[str]] = {}
    not_requester: bool = False
    reason: str | None = None
    guard: tuple[str, str] | None = None
    """The run and the counter of the guard that tripped."""
    escalated: bool = False


class Listen(Wait, kw_only=True):
    events: list[str]
    all: bool
    correlation: Value
    until: int


class Sleep(Wait, kw_only=True):
    until: int


class Chore(Wait, kw_only=True):
    """Work for the shell: fold a join's many frames into one, or store a large output as an artifact."""

    job: Literal["fold", "spill"]
    value: Value


class Breather(Wait, kw_only=True):
    """A token that has done much at a stretch lets other runs have the engine."""


AnyWait = Call | Question | Listen | Sleep | Chore | Breather


class Token(Struct, kw_only=True, omit_defaults=True):
    """A thread of control. At rest it has a wait, or children, or has been halted by a failure."""

    id: str
    run: str
    scopes: tuple[str, ...]
    """Where it finds values, innermost first."""
    parent: str | None = None
    slot: str = ""
    """Which of its parent's branches, items or helpers it is."""
    role: Literal["flow", "helper", "errand"] = "flow"
    """A helper works within its parent's activity. An errand is a notification, which nothing waits for."""
    at: str = ""
    phase: Literal["begin", "work", "route", "back", "leave"] = "begin"
    """What it would do again after an intervention or a retry."""
    target: str | None = None
    """The activity that it is sending work back to, or is on its way into a block to redo."""
    visits: int = 0
    waits: int = 0
    wait: AnyWait | None = None
    memo: dict[str, Any] = {}
    """For the activity's kind to keep its place."""
    last: str = "input"
    """The name of the latest value that came in frames. The next frame descends from those."""
    result: str | None = None
    references: tuple[Link, ...] = ()
    feedback: tuple[str | None, int] | None = None
    """A send-back's comment, and the position of the activity that gave it."""
    error: RunError | None = None
    halted: bool = False
    abandoned: tuple[Call, ...] = ()
    """The call that was open when it was halted. A retry takes its reply, if one came."""
    parked: int = 0
    """How many of its children have failed and wait for the others."""


class Run(Struct, kw_only=True, omit_defaults=True):
    key: str
    """The id of its first token."""
    plan: str
    workflow: str
    started_at: int
    parent: str | None = None
    depth: int = 0
    scene: tuple[str, str] | None = None
    """The plan and activity of the scene group that it runs in."""
    automatic: bool = False
    pauses_parent: bool = True
    pauses: int = 0
    """Its open waits for people, events and timers."""
    spent: dict[str, float] = {}
    granted: dict[str, float] = {}
    outcome: Status = "RUNNING"
    ended_at: int | None = None
    output: bytes = b"null"
    error: RunError | None = None

    @property
    def ended(self) -> bool:
        return self.outcome in ENDED

    @property
    def status(self) -> Status:
        return "WAITING" if self.pauses and not self.ended else self.outcome


class Origin(Struct, kw_only=True, frozen=True):
    """What never changes. Its `version` is that of all the tree's rows."""

    version: Literal[1] = 1
    id: str
    anchor: int
    user: User
    definition: str
    start: Parent
    notify: str | None = None
    schedule: str | None = None
    traceparent: str | None = None

    @property
    def context_id(self) -> str:
        return self.id[:36]

    def run_id(self, key: str) -> str:
        return self.id if key == ROOT else f"{self.id}.{key}"

    def address(self, wait: Wait) -> str:
        """A wait's public name: a task's confirmId, and a frame's correlation."""
        return f"{self.id}_{wait.id}"


class Progress(Struct, array_like=True):
    expires_at: int
    due: int = NEVER
    """No wait needs attention before this."""
    events: int = 0
    signals: int = 0
    generation: int = 0
    """How often the run has been retried."""
    reported: int = -1
    """The generation whose end was last made known."""
    replied: bool = False
    replayed: bool = False
    """Commits may have been lost, so any frame that it sends may have been sent and answered before."""


class Early(Struct, array_like=True):
    """An outside event that no wait has taken yet."""

    number: int
    run: str
    event: str
    body: Value
    link: Link


class Note(Struct, array_like=True):
    """An outbox entry for a frame that is only for the record."""

    seed: str
    skill: str
    parents: tuple[Parent, ...]
    metadata: dict[str, Any]
    payload: bytes = b"{}"


class Tree:
    """The rows, and which of them have changed since `take_changes`."""

    def __init__(self, origin: Origin, progress: Progress) -> None:
        self.origin, self.progress = origin, progress
        self.runs: dict[str, Run] = {}
        self.tokens: dict[str, Token] = {}
        self.children: dict[str, dict[str, Token]] = {}
        self.values: dict[str, dict[str, Value]] = {}
        self.early: dict[int, Early] = {}
        self.notes: dict[str, Note] = {}
        self.marks: set[str] = set()
        """The ids of artifacts that reached the tree, and of control frames that it has obeyed."""
        self.changed: dict[str, object] = {"h": origin}

    def put_run(self, run: Run) -> None:
        self.runs[run.key] = self.changed["r" + run.key] = run

    def touch(self, token: Token) -> None:
        self.changed["t" + token.id] = token

    def add_token(self, token: Token) -> None:
        self.tokens[token.id] = self.changed["t" + token.id] = token
        if token.parent:
            self.children.setdefault(token.parent, {})[token.id] = token

    def drop_token(self, token: Token) -> None:
        del self.tokens[token.id]
        self.changed["t" + token.id] = None
        if token.parent:
            del self.children[token.parent][token.id]
            if not self.children[token.parent]:
                del self.children[token.parent]

    def put_value(self, scope: str, name: str, value: Value) -> None:
        self.values.setdefault(scope, {})[name] = self.changed[f"x{scope}/{name}"] = value

    def drop_value(self, scope: str, name: str) -> None:
        if self.values.get(scope, {}).pop(name, None):
            self.changed[f"x{scope}/{name}"] = None

    def drop_scope(self, scope: str) -> None:
        for name in self.values.pop(scope, ()):
            self.changed[f"x{scope}/{name}"] = None

    def put_early(self, early: Early) -> None:
        self.early[early.number] = self.changed[f"s{early.number}"] = early

    def drop_early(self, early: Early) -> None:
        del self.early[early.number]
        self.changed[f"s{early.number}"] = None

    def put_note(self, note: Note) -> None:
        self.notes[note.seed] = self.changed["n" + note.seed] = note

    def drop_note(self, seed: str) -> None:
        if self.notes.pop(seed, None):
            self.changed["n" + seed] = None

    def mark(self, identifier: str) -> None:
        if identifier not in self.marks:
            self.marks.add(identifier)
            self.changed["m" + identifier] = True

    def waiter(self, wait_id: str) -> Token | None:
        """The token whose open wait this is."""
        token = self.tokens.get(wait_id.partition("-")[0])
        return token if token and token.wait and token.wait.id == wait_id and not token.halted else None

    def ancestry(self, token: Token) -> Iterator[Token]:
        """The token, its parent and so on, through the boundaries of child runs."""
        yield token
        while token.parent:
            yield (token := self.tokens[token.parent])

    def descendants(self, token: Token) -> list[Token]:
        """Each before its own descendants."""
        found = list(self.children.get(token.id, {}).values())
        for member in found:
            found += self.children.get(member.id, {}).values()
        return found

    def enclosing(self, key: str) -> list[Run]:
        """A run, its parent and so on."""
        found = [self.runs[key]]
        while parent := found[-1].parent:
            found.append(self.runs[parent])
        return found

    def take_changes(self) -> dict[str, object]:
        """The rows to write, and as None those to delete."""
        changed, self.changed = self.changed, {}
        changed["p"] = self.progress
        return changed

    def all_rows(self) -> dict[str, object]:
        rows: dict[str, object] = {"h": self.origin, "p": self.progress}
        rows |= {"r" + key: run for key, run in self.runs.items()}
        rows |= {"t" + key: token for key, token in self.tokens.items()}
        rows |= {f"x{s}/{name}": value for s, scope in self.values.items() for name, value in scope.items()}
        rows |= {f"s{number}": early for number, early in self.early.items()}
        rows |= {"n" + seed: note for seed, note in self.notes.items()}
        return rows | {"m" + mark: True for mark in self.marks}

    @classmethod
    def from_rows(cls, rows: dict[str, bytes]) -> Self:
        """Any selection of rows will do for reading, so long as it has the origin and the progress."""
        decode = msgspec.msgpack.decode
        tree = cls(decode(rows["h"], type=Origin), decode(rows["p"], type=Progress))
        for name, row in sorted(rows.items()):
            match name[0]:
                case "r":
                    tree.put_run(decode(row, type=Run))
                case "t":
                    tree.add_token(decode(row, type=Token))
                case "x":
                    scope, _, value_name = name[1:].partition("/")
                    tree.put_value(scope, value_name, decode(row, type=Value))
                case "s":
                    tree.put_early(decode(row, type=Early))
                case "n":
                    tree.put_note(decode(row, type=Note))
                case "m":
                    tree.marks.add(name[1:])
        tree.early = dict(sorted(tree.early.items()))
        tree.changed = {}
        return tree
