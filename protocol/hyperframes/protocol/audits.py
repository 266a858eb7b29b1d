"""The calls behind `trace`, `evidence`, `audit` and `forget`. All but the last two go to the auditor.

export       Export       -> Piece        the start of a document that may be large, as the body
export.read  ReadPiece    -> Piece        its later pieces, from the replica that made it
audit.plan                -> AuditPlan
audit        AuditQuery   -> AuditStretch
forget       Forget       -> Forgotten
erase        Erase                        to the memory service
uploads      UploadsQuery -> Uploads      to the memory service
"""

from typing import Annotated, Final

from msgspec import Meta, Struct

from hyperframes.protocol.checkpoints import Count
from hyperframes.protocol.storage import ArtifactId
from hyperframes.protocol.wire import Text, Time, Word

ERASURE_BEGUN: Final = "erasure"
ERASURE_DONE: Final = "erasure_done"
"""The skills of the auditor's two notes `about` a context that it erases."""

ContextId = Annotated[str, Meta(pattern=r"^ctx-[0-9a-f]{32}$", max_length=36)]


class Finding(Struct, frozen=True):
    """Something that does not check out, and exactly where."""

    code: str
    place: str
    message: str


class ExportTrace(Struct, frozen=True, tag="trace"):
    """A `traces.Trace` as JSON."""

    id: Text


class ExportLines(Struct, frozen=True, tag="lines"):
    """A `traces.SourceLines` as JSON."""

    id: Text
    vendor: str | None = None
    category: str | None = None


class ExportEvidence(Struct, frozen=True, tag="evidence"):
    id: Text
    payloads: bool = True
    sources: bool = False


class ExportCheckpoints(Struct, frozen=True, tag="checkpoints"):
    """Every checkpoint, as lines of JSON."""


Export = ExportTrace | ExportLines | ExportEvidence | ExportCheckpoints


class Piece(Struct, frozen=True):
    ticket: str
    size: int | None
    """Of the whole document. Null, with no body, while it is being made."""


class ReadPiece(Struct, frozen=True):
    ticket: Word
    offset: Count


class AuditPlan(Struct, frozen=True):
    ends: list[int]
    """The last sequence of each partition. Everything up to it is under a checkpoint."""


class AuditQuery(Struct, frozen=True):
    partition: Count
    end: Count
    cursor: Count = 0


class AuditStretch(Struct):
    """The outcome of checking the next few checkpoints of a partition."""

    reached: int = 0
    """The sequence up to which the partition has been checked."""
    cursor: int | None = None
    """Null at the end."""
    checkpoints: int = 0
    frames: int = 0
    erased: int = 0
    findings: list[Finding] = []


class Forget(Struct, frozen=True):
    id: Text
    """Of a context, or of a run or frame in it."""


class Forgotten(Struct, frozen=True):
    context_id: str
    frames: int
    artifacts: int
    shared_uploads: list[str]
    """Kept until the other contexts that use them are forgotten too."""
    record: str
    """The frame id of the signed note that records the erasure."""


class Erase(Struct, frozen=True):
    contexts: dict[ContextId, list[Word]]
    """Whose memory and artifacts to erase, each with everyone who may have made an artifact in it."""
    uploads: list[ArtifactId]


class UploadsQuery(Struct, frozen=True):
    maker: Word
    after: Count
    before: Time


class Uploads(Struct, frozen=True):
    """A maker's uploads that are older than a time, oldest first. Empty when there are no more."""

    artifact_ids: list[str]
    after: int
