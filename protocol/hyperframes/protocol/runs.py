"""What the engine exchanges with the gateway and the SDK client.

Changes are frames to the engine: `start`, and the roots `decide`, `signal`, `cancel` and `retry`, whose
`about` is `context_of()` the run id or confirmId. Each is answered with a reply whose payload is a `RunView`
(`start`: when the run ends) or, with the status `error`, a `Failure`.

Reads are calls to the engine, made as the authenticated user:

    run       RunQuery      -> RunView
    runs      RunsQuery     -> RunPage
    events    EventsQuery   -> EventPage
    tasks     TasksQuery    -> TaskPage
    task      TaskQuery     -> TaskView    conflict once decided, forbidden if not the caller's
    artifact  ArtifactQuery -> bool

The engine authorises all of them. Another user's run is `not_found`. New events are also cast on
`EVENTS_TOPIC`, unfiltered: whoever relays them applies `Event.seen_by`.
"""

import re
from datetime import datetime
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Struct, field, structs

from hyperframes.protocol import ids
from hyperframes.protocol.errors import NotFoundError
from hyperframes.protocol.wire import Text, User

EVENTS_TOPIC: Final = "events"
"""Its one op is also "events", and its arguments are a `list[RunEvents]`."""

Status = Literal["RUNNING", "WAITING", "COMPLETED", "FAILED", "TERMINATED"]
ENDED: Final = frozenset({"COMPLETED", "FAILED", "TERMINATED"})
END_EVENTS: Final = frozenset({"run_completed", "run_failed", "run_terminated"})

Comment = Annotated[str, Meta(max_length=10_000)]
PageSize = Annotated[int, Meta(ge=1, le=1000)]

_ID = re.compile(r"(ctx-[0-9a-f]{32}(?:-[0-9a-f]{12})?)(?:[._][0-9a-f-]{1,64})?")
_PAYLOAD_FIELDS = frozenset({"show", "title", "comment", "data", "body", "text"})


def run_id(context_id: str, start_frame_id: str | None = None) -> str:
    """A run's id is its context's. One whose `start` has a parent shares a context, so it adds that frame."""
    return f"{context_id}-{ids.digest(start_frame_id)[:12]}" if start_frame_id else context_id


def root_of(identifier: str) -> str:
    """The id of the outermost run, from the id of any run in its tree or the confirmId of any task."""
    if match := _ID.fullmatch(identifier):
        return match[1]
    raise NotFoundError(f"{identifier[:120]!r} is not the id of a run or task; copy it whole")


def context_of(identifier: str) -> str:
    """The context of a run id or a confirmId."""
    return root_of(identifier)[:36]


def comes_next(correlation: str, confirm_id: str) -> bool:
    """Whether a task was opened straight after a request, on the same branch of the same run.

    Both are named `<run>_<branch>-<the wait's number on that branch, in hex>-<checksum>`.
    """
    (branch, asked, _), (other, opened, _) = correlation.rsplit("-", 2), confirm_id.rsplit("-", 2)
    return branch == other and int(opened, 16) == int(asked, 16) + 1


class People(Struct, frozen=True, omit_defaults=True):
    """Anyone who is one of these users or has one of these roles."""

    users: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()

    def include(self, user: User) -> bool:
        return user.id in self.users or any(role in self.roles for role in user.roles)

    def __str__(self) -> str:
        return " or ".join([*self.users, *(f"any {role}" for role in self.roles)])


def sees_payloads(user: User, owner: str) -> bool:
    return user.id == owner or "admin" in user.roles


def inspects_all(user: User) -> bool:
    """Whether a user may see that any run exists, and how it is doing."""
    return any(role in ("admin", "operator", "auditor") for role in user.roles)


class Start(Struct, frozen=True, omit_defaults=True):
    """Either `workflow` and `input`, or a run of one task: `receiver`, `skill` and `payload`."""

    workflow: str | None = None
    input: Any = field(default_factory=dict)
    receiver: str | None = None
    skill: str | None = None
    payload: Any = field(default_factory=dict)
    notify: Text | None = None
    schedule: Text | None = None
    """Set by the engine on a run that one of the workflow's schedules starts."""


class Decide(Struct, frozen=True, omit_defaults=True):
    confirm_id: Text
    operation: Text
    shown_hash: Text
    """`TaskView.shown_hash`. If the client does not say what it saw, take it from a `task` call."""
    target: Text | None = None
    """An activity's id; for DELEGATE a user's id, or `role:NAME`."""
    comment: Comment | None = None
    data: Any = None
    """The form's values; for INTERVENE_EXCEPTION, the activity's result."""


class Signal(Struct, frozen=True, omit_defaults=True):
    run_id: Text
    event: Text
    body: Any = None


class Cancel(Struct, frozen=True, omit_defaults=True):
    run_id: Text
    comment: Comment | None = None


class Retry(Struct, frozen=True):
    run_id: Text


class RunError(Struct, frozen=True):
    code: str
    message: str
    activity_id: str | None = None
    bad_input: bool = False
    """The caller must change the input: the command line exits with 2."""


class Waiting(Struct, kw_only=True, frozen=True):
    """One answer to "why is this run not finished?"."""

    run_id: str
    activity_id: str
    cause: Literal["working", "queued", "no_replica", "circuit_open", "backoff", "person", "event", "timer"]
    on: str
    """The skill, the people or the events."""
    since: datetime
    deadline: datetime
    attempt: int = 1
    last_error: RunError | None = None
    confirm_id: str | None = None
    clears: str
    """What ends the wait; a command where there is one."""


class RunView(Struct, kw_only=True, frozen=True):
    run_id: str
    status: Status
    output: Any = None
    """Null in lists, and for those who may only inspect."""
    error: RunError | None = None
    workflow: str = ""
    definition: str = ""
    """The hash of the definitions that the run began with."""
    user: str = ""
    context_id: str = ""
    parent_run_id: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    waiting: list[Waiting] = []
    """The oldest hundred open waits, those of child runs included."""
    open_waits: int = 0
    spent: dict[str, float] = {}
    last_event_id: int = 0


class TaskView(Struct, kw_only=True, frozen=True, rename="camel"):
    confirm_id: str
    run_id: str
    workflow: str
    activity_id: str
    human_mode: str
    available_operations: list[str]
    reason_code: str | None = None
    failed_activity_id: str | None = None
    title: str = ""
    show: Any = None
    shown_hash: str
    form: dict[str, Any] | None = None
    targets: dict[str, list[str]] = {}
    """For BACKWARD, SPECIAL_FORWARD and SEND, the activities that may be named, the default first."""
    assignee: People
    requester: str
    escalated: bool = False
    created_at: datetime
    deadline: datetime


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of a run tree's log. Ids count from 1 without gaps; a child run sees a selection."""

    id: int
    type: str
    at: int
    """Milliseconds since the epoch."""
    run_id: str
    activity_id: str | None = None
    data: dict[str, Any] = {}
    audience: People | None = None
    """Those who may see this event though not the run: a task's assignees."""

    def flat(self) -> dict[str, Any]:
        """The form that SSE and the command line show."""
        head = {"id": self.id, "type": self.type, "at": self.at, "run_id": self.run_id}
        return head | ({"activityId": self.activity_id} if self.activity_id else {}) | self.data

    def seen_by(self, user: User, owner: str) -> Event | None:
        """As much of the event as this user may see."""
        if sees_payloads(user, owner) or (self.audience and self.audience.include(user)):
            return self
        if not inspects_all(user):
            return None
        return structs.replace(self, data={k: v for k, v in self.data.items() if k not in _PAYLOAD_FIELDS})


class RunEvents(Struct, frozen=True, gc=False):
    """Newly committed events of one run tree. After a gap in the ids, catch up with an `events` call."""

    root_run_id: str
    owner: str
    last_id: int
    events: list[Event]
    """Empty if they were too large to cast."""


class RunQuery(Struct, frozen=True):
    run_id: Text


class RunsQuery(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """Outermost runs: those in progress, newest first, and then those that ended, latest first."""

    status: Status | None = None
    workflow: Text | None = None
    user: Text | None = None
    limit: PageSize = 50
    cursor: Text | None = None


class RunPage(Struct, frozen=True):
    runs: list[RunView]
    cursor: str | None = None
    """Null on the last page. A page before it may be short."""


class EventsQuery(Struct, frozen=True, omit_defaults=True):
    run_id: Text
    after: Annotated[int, Meta(ge=0, le=2**53)] = 0
    limit: PageSize = 1000


class EventPage(Struct, frozen=True):
    events: list[Event]
    owner: str
    next_after: int
    """The id up to which the log was read."""
    more: bool
    ended: bool
    """The run has ended, and no event follows these."""


class TasksQuery(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """The open tasks that the caller may decide, oldest first. A run's include those of its children."""

    run_id: Text | None = None
    limit: PageSize = 200
    cursor: Text | None = None


class TaskPage(Struct, frozen=True):
    tasks: list[TaskView]
    cursor: str | None = None


class TaskQuery(Struct, frozen=True):
    confirm_id: Text


class ArtifactQuery(Struct, frozen=True):
    """Did this artifact reach a run whose payloads the caller may see, or a task that they may decide?

    The artifact's own `roles` are for the memory service to check.
    """

    artifact_id: Text
    run_id: Text
    """A run id or a confirmId."""
