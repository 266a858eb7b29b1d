"""Checking a recorded frame, and the form in which people and programs see one."""

from base64 import b64encode
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from msgspec import Struct

from hyperframes.protocol import wire
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.keys import SIGNATURE_BYTES, Domain, Keyring
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.protocol.names import ROUTER
from hyperframes.protocol.wire import Header, Link, Record, Seal, Sealed

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)


def payload_hash(salt: bytes, payload: bytes) -> str:
    return sha256(salt + payload).hexdigest()


def check_payload(header: Header, salt: bytes, payload: bytes) -> None:
    if len(salt) != wire.SALT_BYTES or payload_hash(salt, payload) != header.payload_hash:
        raise RejectedError("the payload is not the one that was signed", code="altered_payload")


class FrameUser(Struct, frozen=True):
    id: str
    roles: tuple[str, ...]
    role: str | None


class FrameStep(Struct, frozen=True):
    step: str
    service: str
    timestamp: datetime
    permissions: tuple[str, ...]
    data_hash: str


class Frame(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """A frame as the SDK, the command line and the API show it."""

    frame_id: str
    kind: str
    status: str
    version: str
    sender: str
    receiver: str
    skill: str
    user: FrameUser
    parents: list[str]
    references: list[str]
    timestamp: datetime
    anchor_timestamp: datetime
    context_id: str
    signature: str
    payload: Any
    metadata: dict[str, Any]
    provenance: list[FrameStep]
    chain_length: int
    rule_set: str
    rules: list[str]
    erased: bool = False
    debug_trace: list[str] | None = None


class VerifiedHeader(Struct, gc=False):
    """A header whose seal was checked. Only this module and the router make one."""

    header: Header
    seal: Seal
    sealed: Sealed

    @property
    def link(self) -> Link:
        return Link(self.header.frame_id, self.seal.frame_hash)

    @property
    def metadata(self) -> dict[str, Any]:
        """The sender's metadata, overlaid with what rules have set."""
        return self.header.metadata | self.seal.metadata


class VerifiedFrame(VerifiedHeader, gc=False):
    """A sealed frame with the payload that its sender signed, unless that was erased."""

    record: Record

    @property
    def body(self) -> bytes:
        """The payload as signed. An erased one reads as JSON null."""
        return self.record.payload or b"null"

    def payload(self) -> Any:
        return wire.PAYLOAD.decode(self.body)

    def view(self) -> Frame:
        header, seal = self.header, self.seal
        return Frame(
            frame_id=header.frame_id,
            kind=header.kind,
            status=header.status,
            version=seal.version,
            sender=header.sender,
            receiver=header.receiver,
            skill=header.skill,
            user=FrameUser(seal.user.id, seal.user.roles, seal.user.role),
            parents=[link.frame_id for link in header.parents],
            references=[link.frame_id for link in header.references],
            timestamp=moment(header.timestamp),
            anchor_timestamp=moment(seal.anchor),
            context_id=header.context_id,
            signature=f"ed25519:{header.key_id}:{b64encode(self.record.proof[:SIGNATURE_BYTES]).decode()}",
            payload=self.payload(),
            metadata=self.metadata,
            provenance=[
                FrameStep(p.step, p.service, moment(p.timestamp), p.permissions, p.data_hash)
                for p in seal.provenance
            ],
            chain_length=seal.chain_length,
            rule_set=seal.rule_set,
            rules=list(seal.rules),
            erased=self.record.payload is None,
            debug_trace=list(seal.debug_trace) or None,
        )


def verify_header(sealed: Sealed, keyring: Keyring) -> VerifiedHeader:
    """Check the router's seal, which vouches for the sender's signature."""
    seal = wire.parse(wire.SEAL, sealed.seal, "seal")
    leaf = leaf_hash(sealed.seal)
    keyring.check(Domain.SEAL, leaf, sealed.seal_proof, owner=ROUTER, key_id=seal.key_id, at=seal.received_at)
    if leaf_hash(sealed.header).hex() != seal.frame_hash:
        raise RejectedError("the seal belongs to another header", code="bad_signature")
    return VerifiedHeader(wire.parse(wire.HEADER, sealed.header, "header"), seal, sealed)


def verify(record: Record, keyring: Keyring) -> VerifiedFrame:
    """What a receiver checks: the seal, and the payload against its signed hash."""
    checked = verify_header(Sealed(record.header, record.seal, record.seal_proof), keyring)
    if record.payload is not None:
        check_payload(checked.header, record.salt or b"", record.payload)
    return VerifiedFrame(checked.header, checked.seal, checked.sealed, record)


def verify_fully(record: Record, keyring: Keyring) -> VerifiedFrame:
    """What an auditor checks: the sender's own signature too, as of the time when the router received it."""
    frame = verify(record, keyring)
    header, seal = frame.header, frame.seal
    leaf = bytes.fromhex(seal.frame_hash)
    keyring.check(
        Domain.FRAME, leaf, record.proof, owner=header.sender, key_id=header.key_id, at=seal.received_at
    )
    return frame
