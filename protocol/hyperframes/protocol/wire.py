"""The wire format, version 1. SPEC.md is its definition; these structs generate the JSON Schemas.

What is signed (header, seal) is JSON and stays bytes from signer to verifier. The envelopes around it are
MessagePack arrays of byte strings. Times are milliseconds since the Unix epoch.
"""

from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct

from hyperframes.protocol.errors import Failure, RejectedError

WIRE_VERSION: Final = 1
MAX_PAYLOAD_BYTES = 512 * 1024
MAX_HEADER_BYTES = 32 * 1024
MAX_MESSAGE_BYTES = 2 * 1024 * 1024
MAX_PAYLOAD_DEPTH = 64
MAX_PARENTS = 16
MAX_STEPS = 16
MAX_HOPS = 16
MAX_ARTIFACTS = 256
MAX_BATCH = 256
INLINE_STEPS = 8
SALT_BYTES = 16
MAX_SKEW_MS = 60_000
QUICK_MS = 1000
"""A `quick` task this soon after its timestamp is the only copy: no other is sent for twice as long."""

Scalar = Annotated[str, Meta(max_length=256)] | int | float | bool | None
Word = Annotated[str, Meta(min_length=1, max_length=64)]
Text = Annotated[str, Meta(max_length=256)]
Time = Annotated[int, Meta(ge=0, le=253_402_300_799_999)]
Metadata = Annotated[dict[Word, Scalar], Meta(max_length=32)]

_ROLES_STRONGEST_FIRST = ("admin", "auditor", "analyst", "operator")


class User(Struct, frozen=True, gc=False):
    id: Text
    roles: Annotated[tuple[Word, ...], Meta(max_length=32)] = ()

    @property
    def role(self) -> str | None:
        """The strongest role. A project's own roles rank below the built-in ones, in the order given."""
        ranked = (role for role in (*_ROLES_STRONGEST_FIRST, *self.roles) if role in self.roles)
        return next(ranked, None)


class Link(Struct, frozen=True, gc=False):
    frame_id: Word
    hash: Word


class Step(Struct, frozen=True, gc=False):
    """Something that the sender says it did to the data."""

    step: Word
    data_hash: Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}$", max_length=71)]
    timestamp: Time


class Provenance(Struct, frozen=True, array_like=True, gc=False):
    """A step, with what the router knows of who took it."""

    step: str
    service: str
    timestamp: int
    permissions: tuple[str, ...]
    data_hash: str


class Header(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What the sender signs."""

    v: Literal[1]
    frame_id: Word
    kind: Literal["request", "reply", "note"]
    sender: Word
    key_id: Word
    receiver: Word
    skill: Word
    context_id: Word
    anchor: Time
    timestamp: Time
    payload_hash: Word
    version: Word | None = None
    status: Literal["ok", "error", "skipped"] = "ok"
    expires_at: Time | None = None
    user: User | None = None
    parents: Annotated[tuple[Link, ...], Meta(max_length=MAX_PARENTS)] = ()
    references: Annotated[tuple[Link, ...], Meta(max_length=MAX_PARENTS)] = ()
    about: Annotated[str, Meta(pattern=r"^ctx-[0-9a-f]{32}$", max_length=36)] | None = None
    metadata: Metadata = {}
    steps: Annotated[tuple[Step, ...], Meta(max_length=MAX_STEPS)] = ()
    artifacts: Annotated[tuple[Word, ...], Meta(max_length=MAX_ARTIFACTS)] = ()
    idempotency_key: Text | None = None
    correlation: Text | None = None
    inbox: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}$", max_length=16)] | None = None
    resent: bool = False
    quick: bool = False
    traceparent: Word | None = None


class Asker(Struct, frozen=True, omit_defaults=True, gc=False):
    """Who waits for the reply. For a rule's copy this is the sender of the original."""

    name: str
    frame_id: str
    correlation: str | None = None
    inbox: str | None = None


class Expected(Struct, frozen=True, gc=False):
    """A request whose reply the asker should wait for."""

    frame_id: str
    agent: str


class Seal(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What the router signs: the header's hash, and what only the router may say."""

    key_id: str
    frame_hash: str
    received_at: Time
    anchor: Time
    user: User
    rule_set: str
    version: str = "1.0"
    permissions: tuple[str, ...] = ()
    expires_at: Time | None = None
    asker: Asker | None = None
    expects: tuple[Expected, ...] = ()
    """Empty unless rules fanned the request out. The first entry is the request that was asked for."""
    provenance: tuple[Provenance, ...] = ()
    chain_length: int = 0
    hops: int = 0
    """How many times agents and rules, rather than a workflow, have passed the work on."""
    rules: tuple[str, ...] = ()
    metadata: dict[str, Any] = {}
    debug_trace: tuple[str, ...] = ()


class Sealed(Struct, frozen=True, array_like=True, gc=False):
    """A sealed header: all that is needed to cite a frame or to show a grant."""

    header: bytes
    seal: bytes
    seal_proof: bytes


class Submission(Struct, array_like=True, gc=False):
    """A frame on its way to the router."""

    header: bytes
    proof: bytes
    salt: bytes
    payload: bytes
    parents: Annotated[tuple[Sealed, ...], Meta(max_length=MAX_PARENTS)]


class Record(Struct, array_like=True, gc=False):
    """A frame in the ledger. An erased one has no salt and no payload."""

    header: bytes
    proof: bytes
    seal: bytes
    seal_proof: bytes
    salt: bytes | None
    payload: bytes | None


class Receipt(Struct, array_like=True, gc=False):
    """The router's answer about one frame: recorded, or the `failure` that says why not."""

    failure: Failure | None = None
    expects: tuple[Expected, ...] = ()
    sealed: Sealed | None = None
    """Given for a note, which is never delivered, so that its sender can cite it."""


class Submissions(Struct, array_like=True, gc=False):
    v: Literal[1]
    frames: Annotated[list[Submission], Meta(max_length=MAX_BATCH)]


class Records(Struct, array_like=True, gc=False):
    """The body of a ledger message."""

    v: Literal[1]
    frames: list[Record]


class Receipts(Struct, array_like=True, gc=False):
    v: Literal[1]
    receipts: list[Receipt]


pack = msgspec.msgpack.Encoder().encode
to_json = msgspec.json.Encoder().encode
HEADER = msgspec.json.Decoder(Header)
SEAL = msgspec.json.Decoder(Seal)
PAYLOAD: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
SUBMISSIONS = msgspec.msgpack.Decoder(Submissions)
RECORDS = msgspec.msgpack.Decoder(Records)
RECEIPTS = msgspec.msgpack.Decoder(Receipts)


def parse[T](decoder: msgspec.json.Decoder[T] | msgspec.msgpack.Decoder[T], data: bytes, what: str) -> T:
    """Decode bytes that nobody vouches for yet."""
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RejectedError(f"the {what} is malformed: {error}", code="malformed_frame") from error


def nests_deeper(data: bytes, value: Any, limit: int) -> bool:
    """Whether this JSON, given with its decoded `value`, has arrays or objects more than `limit` deep."""
    if len(data) - len(data.translate(None, b"{[")) <= limit:
        return False
    level = [value]
    for _ in range(limit):
        members = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        level = [inner for member in members for inner in member if type(inner) in (dict, list)]
    return bool(level)


def oversized(size: int) -> RejectedError:
    return RejectedError(
        f"the frame has {size:,} bytes and a payload may have {MAX_PAYLOAD_BYTES:,}; "
        "send bulk data as an artifact",
        code="oversized_frame",
    )
