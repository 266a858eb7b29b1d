"""Calls: signed messages that are not recorded. Reads, artifact chunks, heartbeats and progress are calls.

A call names its destination and time. An answer is a call too, addressed to the nonce of what it answers.
"""

from hashlib import sha256
from typing import Any, Literal

import msgspec
from msgspec import Struct

from hyperframes.protocol import wire
from hyperframes.protocol.errors import ForbiddenError, RejectedError
from hyperframes.protocol.frames import VerifiedHeader, verify_header
from hyperframes.protocol.keys import Domain, Keyring, SigningKey
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.protocol.wire import Sealed, Time, User, Word

MAX_BODY_BYTES = 1024 * 1024


class CallHeader(Struct, kw_only=True, omit_defaults=True, gc=False):
    sender: Word
    key_id: Word
    to: wire.Text
    op: Word
    nonce: Word
    timestamp: Time
    args_hash: Word
    body_hash: Word
    user: User | None = None


class Envelope(Struct, array_like=True, gc=False):
    v: Literal[1]
    header: bytes
    proof: bytes
    args: bytes
    body: bytes
    grant: Sealed | None


class Pulse(Struct, frozen=True):
    """The heartbeat that each process casts every second, and once more as it leaves."""

    instance: Word
    pid: int
    ready: bool
    running: int = 0
    ops_port: int = 0
    quick: tuple[Word, ...] = ()
    """The skills whose tasks may come several to a message."""


class Progress(Struct, frozen=True, omit_defaults=True):
    """Cast by a skill, with its task as the grant."""

    message: str = ""
    fraction: float | None = None
    text: str | None = None
    """A piece of streamed text."""


class Cancel(Struct, frozen=True):
    """Told to an agent by the engine: stop working on this request."""

    frame_id: Word


class Call(Struct, gc=False):
    """A call whose signature, destination and time were checked."""

    sender: str
    op: str
    nonce: str
    user: User | None
    raw_args: bytes
    body: bytes
    grant: VerifiedHeader | None
    """A sealed request to the sender. Whether it is still good is `task()`'s question."""

    def args[T](self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.raw_args, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise RejectedError(f"bad arguments for {self.op}: {error}", code="bad_request") from error

    def task(self, now: int) -> VerifiedHeader:
        """The unexpired task under which an agent makes this call."""
        if self.grant is None:
            raise ForbiddenError(f"{self.op} needs the frame of a task as its grant", code="no_grant")
        if (self.grant.seal.expires_at or 0) < now:
            raise ForbiddenError(f"task {self.grant.header.frame_id} has expired", code="expired_grant")
        return self.grant


_ENVELOPE = msgspec.msgpack.Decoder(Envelope)
_HEADER = msgspec.json.Decoder(CallHeader)


def sign_call(
    key: SigningKey,
    *,
    to: str,
    op: str,
    args: Any,
    nonce: str,
    now: int,
    body: bytes = b"",
    user: User | None = None,
    grant: Sealed | None = None,
) -> bytes:
    raw_args = wire.to_json(args)
    header = wire.to_json(
        CallHeader(
            sender=key.owner,
            key_id=key.key_id,
            to=to,
            op=op,
            nonce=nonce,
            timestamp=now,
            args_hash=sha256(raw_args).hexdigest(),
            body_hash=sha256(body).hexdigest(),
            user=user,
        )
    )
    [proof] = key.prove(Domain.CALL, [leaf_hash(header)])
    return wire.pack(Envelope(wire.WIRE_VERSION, header, proof, raw_args, body, grant))


def verify_call(data: bytes, keyring: Keyring, *, to: str, now: int) -> Call:
    envelope = wire.parse(_ENVELOPE, data, "call")
    header = wire.parse(_HEADER, envelope.header, "call's header")
    leaf = leaf_hash(envelope.header)
    keyring.check(Domain.CALL, leaf, envelope.proof, owner=header.sender, key_id=header.key_id, at=now)
    if header.to != to:
        raise RejectedError(f"this call is for {header.to!r}, not {to!r}", code="misdirected")
    if abs(header.timestamp - now) > wire.MAX_SKEW_MS:
        raise RejectedError(
            f"the clocks of {header.sender} and this host differ too much", code="stale_frame"
        )
    hashes = sha256(envelope.args).hexdigest(), sha256(envelope.body).hexdigest()
    if hashes != (header.args_hash, header.body_hash):
        raise RejectedError("the call's content is not what was signed", code="altered_payload")
    grant = verify_header(envelope.grant, keyring) if envelope.grant else None
    if grant and (grant.header.kind != "request" or grant.header.receiver != header.sender):
        raise ForbiddenError(f"the grant is not a task of {header.sender}", code="no_grant")
    if grant and keyring.is_revoked(grant.seal.key_id, now):
        # Whoever stole a router's key can backdate a seal, so its grants end with it.
        grant.seal.expires_at = 0
    return Call(header.sender, header.op, header.nonce, header.user, envelope.args, envelope.body, grant)


def header_of(data: bytes) -> CallHeader:
    """What a call claims. Nothing is checked."""
    return wire.parse(_HEADER, wire.parse(_ENVELOPE, data, "call").header, "call's header")


def nonce_of(data: bytes) -> str:
    """Where to address the answer, even to a call that is refused."""
    try:
        return header_of(data).nonce
    except RejectedError:
        return "-"
