"""The calls by which the auditor answers questions about the ledger.

    answered  (a task as the grant) -> bool    is a reply to that task on record?
    replies   RepliesQuery          -> Next    the replies that are addressed to the caller
    frames    FramesQuery           -> Page    by id, in ledger order
    context   ContextQuery          -> Page    a context's frames and the roots `about` it, in ledger order
    search    SearchQuery           -> Page    newest first

The frames are the answer's body, as `wire.Records` of about 1 MB at most. Only a frame's first record is
given, and no answer is behind a receipt that was issued before the call.

The platform's services see everything. A user sees their own frames; an admin or auditor everyone's; an
operator everyone's without the payloads. What a user may not see is left out. Agents have only the first two.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from hyperframes.protocol.wire import Metadata, Text, Time, User, Word

FrameIds = Annotated[list[Word], Meta(max_length=1000)]
PageSize = Annotated[int, Meta(ge=1, le=1000)]
Position = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class RepliesQuery(Struct, frozen=True):
    """Replies to these requests, or to what rules made of them. With a user: any that the user may see."""

    frame_ids: FrameIds
    after: Position | None = None


class Next(Struct, frozen=True):
    next: int | None
    """The `after` of the next page, or null on the last."""


class FramesQuery(Struct, frozen=True, omit_defaults=True):
    frame_ids: FrameIds
    cursor: Word | None = None


class ContextQuery(Struct, frozen=True, omit_defaults=True):
    context_id: Word
    cursor: Word | None = None


class SearchQuery(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """Frames that match every field that is given. Naming the `skill` or the context keeps a search cheap."""

    kind: Literal["request", "reply", "note"] | None = None
    sender: Word | None = None
    receiver: Word | None = None
    skill: Word | None = None
    status: Literal["ok", "error", "skipped"] | None = None
    root: bool | None = None
    """Whether the frame has no parent."""
    user: Text | None = None
    context_id: Word | None = None
    since: Time | None = None
    """Received by the router at this time or later."""
    until: Time | None = None
    """Received before this time."""
    metadata: Metadata = {}
    """Values that the sender's metadata must equal."""
    erased: bool = True
    """Whether to include frames whose payload was erased."""
    unsettled: bool = False
    """Keep only the frames that have no reply, or none but errors."""
    limit: PageSize = 50
    cursor: Word | None = None


class Page(Struct, frozen=True):
    cursor: str | None
    """Null on the last page. A page before it may be short, or even empty."""
    withheld: bool = False
    """Some payloads were left out because the user may not see them, not because they were erased."""


def audits(user: User) -> bool:
    """Whether a user may see everyone's payloads, source lines and evidence."""
    return "admin" in user.roles or "auditor" in user.roles
