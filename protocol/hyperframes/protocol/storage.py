"""The calls of the memory service: artifacts, and context memory."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from hyperframes.protocol.calls import MAX_BODY_BYTES
from hyperframes.protocol.wire import Word

CHUNK_BYTES = MAX_BODY_BYTES
MAX_ARTIFACT_BYTES = 2 * 1024**3
MAX_RESULT_BYTES = 64 * 1024**2
MAX_ENTRY_BYTES = 256 * 1024
MAX_ENTRIES = 1000
MAX_TTL_MS = 30 * 86_400_000

SPILLED = "$artifact"
"""The only key of a payload that was too large for a frame. Its value is the artifact that holds the JSON."""

ArtifactId = Annotated[str, Meta(pattern=r"^art-[0-9a-f]{16}-[0-9a-f]{32}$", max_length=53)]
ChunkIndex = Annotated[int, Meta(ge=0, lt=MAX_ARTIFACT_BYTES // CHUNK_BYTES)]
Names = Annotated[list[Word], Meta(max_length=64)]


class ArtifactInfo(Struct, frozen=True):
    """An artifact as payloads refer to it."""

    artifact_id: ArtifactId
    name: Annotated[str, Meta(min_length=1, max_length=255)]
    media_type: Annotated[str, Meta(pattern=r"^[\w.+-]+/[\w.+-]+(; ?[\w-]+=[\w.-]+)*\Z", max_length=128)]
    size: Annotated[int, Meta(ge=0, le=MAX_ARTIFACT_BYTES)]
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$", max_length=64)]
    roles: Names | None = None
    """The user roles that may read it besides admin. None: whoever may see the run."""
    agents: Names | None = None
    """The agents that may read it besides its maker. None: any that is handed it."""


class Manifest(Struct, frozen=True):
    """What the memory service stores about an artifact."""

    version: Literal[1]
    info: ArtifactInfo
    maker: str
    user: str
    context_id: str | None
    created_at: int


class WriteChunk(Struct, frozen=True):
    """`artifact.write`: the body is the chunk. `artifact.commit`, with an ArtifactInfo, follows the last."""

    artifact_id: ArtifactId
    index: ChunkIndex


class ReadArtifact(Struct, frozen=True, omit_defaults=True):
    """`artifact.read` answers with the ArtifactInfo and one chunk; `artifact.stat` with the Manifest."""

    artifact_id: ArtifactId
    index: ChunkIndex = 0
    as_role: Word | None = None
    """Also refuse unless this role may read it."""
    shown: bool = False
    """From the gateway: the user is not its owner, but may see a run or task that holds it."""


class Entry(Struct, frozen=True, omit_defaults=True):
    """`memory.get`, `memory.readable`, `memory.put` and `memory.delete`. A key is `context:agent:name`."""

    key: Annotated[str, Meta(pattern=r"^ctx-[0-9a-f]{32}:[a-z0-9_-]+:.", max_length=400)]
    value: Any = None
    ttl_ms: Annotated[int, Meta(ge=1, le=MAX_TTL_MS)] = 86_400_000
    share_with: Word | None = None
    """A permission. Other agents of this context whose contract has it may read the entry."""


def role_may_read(roles: list[str] | None, held: tuple[str, ...]) -> bool:
    return roles is None or "admin" in held or any(role in held for role in roles)


def spilled(payload: Any) -> Any:
    """The artifact that stands in for this payload, or None."""
    return payload.get(SPILLED) if type(payload) is dict and len(payload) == 1 else None
