"""What goes into the state machine, and what comes out."""

from collections.abc import Container, Mapping

from msgspec import Struct

from hyperframes.engine.core.state import Call, Chore, Note, Value
from hyperframes.protocol import runs
from hyperframes.protocol.contracts import Team
from hyperframes.protocol.errors import Failure
from hyperframes.protocol.runs import Event
from hyperframes.protocol.wire import Expected, Link, User


class World(Struct, frozen=True):
    """All that a decision may know of the outside."""

    now: int
    team: Team
    silent: Container[str] = ()
    """The agents whose heartbeats have stopped."""
    replayed_at: int = 0
    """When the store was last made good after it may have lost commits."""


class Begin(Struct):
    """The first input of a new tree."""

    input: Value
    artifacts: tuple[str, ...] = ()


class Reply(Struct):
    wait_id: str
    request_id: str
    frame_id: str
    status: str
    value: Value
    artifacts: tuple[str, ...] = ()
    expects: tuple[Expected, ...] = ()
    repeated: bool = False
    """It has probably been seen before, so it is no news if it is stale."""


class Control(Struct):
    """What a user asks. It is obeyed, or refused by raising before anything has changed."""

    request: runs.Decide | runs.Signal | runs.Cancel | runs.Retry
    user: User
    link: Link
    artifacts: tuple[str, ...] = ()
    replies: tuple[Reply, ...] = ()
    """For a retry: those on record for the calls that were abandoned."""
    promised: bool = False
    """The user has been told that it was obeyed, by a commit that may since have been lost."""


class Refused(Struct):
    """The router did not take a wait's frame, for now or for good."""

    wait_id: str
    failure: Failure


class Recalled(Struct):
    """A cached result for a call, or the news that there is none."""

    wait_id: str
    value: Value | None
    artifacts: tuple[str, ...] = ()


class ChoreDone(Struct):
    wait_id: str
    value: Value
    artifacts: tuple[str, ...] = ()


class Noted(Struct):
    seed: str


class Concluded(Struct):
    """The reply to `start` is on record, and perhaps the archive too."""

    generation: int
    archived: bool


class Wake(Struct):
    """Time has passed. It also tells which outbox entries need no resending."""

    sent: Mapping[str, tuple[Expected, ...]] = {}
    sending: Container[str] = ()


class Broken(Struct):
    """An input made the machine raise. The run fails, since the same input would do so for ever."""

    error: str


class Forget(Struct):
    """Drop an ended tree without archiving it."""


Input = Begin | Reply | Control | Refused | Recalled | ChoreDone | Noted | Concluded | Wake | Broken | Forget

CONCLUSION = "conclusion"
"""The name of a tree's reply and archive among its outbox entries."""


class Effects(Struct):
    """Events and listings are committed with the state. The rest is carried out afterwards."""

    events: list[Event] = []
    listings: dict[str, bool] = {}
    """Index entries to add (true) or remove."""
    sends: dict[str, tuple[Call | Chore | Note, bool]] = {}
    """Outbox entries by name, and whether each may have been sent before."""
    recalls: list[tuple[Call, str, int]] = []
    """Calls to find a cached result for, each with its cache key and the greatest age."""
    stops: list[Expected] = []
    spent: list[tuple[str, float]] = []
    """What replies reported as used, for the metrics."""
    conclude: bool = False
    archived: bool = False
    """The tree is on record in the ledger, and leaves the store."""
