"""Dead letters as the API and the command line show them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from hyperframes.protocol.errors import Failure
from hyperframes.protocol.wire import Word


class DeadLetter(Struct, kw_only=True, frozen=True):
    """A request that failed or expired, and that nothing will try again by itself."""

    frame_id: str
    receiver: str
    skill: str
    user: str
    sent_at: datetime
    reason: Literal["failed", "expired"]
    error: Failure | None = None
    """Null if it expired, and for those who may not see payloads."""
    run_id: str | None = None
    confirm_id: str | None = None
    """The open task in which a person decides about this step."""
    payload: Any = None
    """Null in lists, and for those who may not see payloads."""


class DeadLettersQuery(Struct, kw_only=True, frozen=True):
    receiver: Word | None = None
    days: Annotated[int, Meta(ge=1, le=3650, description="How far back to look.")] = 30
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    cursor: Word | None = None


class DeadLetterPage(Struct, frozen=True):
    dead_letters: list[DeadLetter]
    cursor: str | None = None
    """Null on the last page. A page before it may be short, or even empty."""


class Resent(Struct, frozen=True):
    """The new frame of an emit, or the run in which a step goes on."""

    frame_id: str | None = None
    run_id: str | None = None
