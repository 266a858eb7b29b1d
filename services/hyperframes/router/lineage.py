"""Who sent a frame, and where it comes from: signature, identity, parents, anchor and user.

Parents travel with their child, so all of this is decided from the submission alone.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from hyperframes.protocol import ids, names, wire
from hyperframes.protocol.contracts import Team
from hyperframes.protocol.errors import ForbiddenError, RejectedError
from hyperframes.protocol.frames import VerifiedHeader, check_payload, verify_header
from hyperframes.protocol.keys import Domain, Keyring
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.protocol.wire import Header, Provenance, Seal, Sealed, Submission, User

_SEALS_REMEMBERED = 4096
_TRACE_LENGTH = 64
_MAY_HAND_OUT_ARTIFACTS = frozenset({*names.SERVICES, names.LOCAL})


class Entry(Struct, gc=False):
    """A frame on its way into the ledger. The seal is filled in as the router learns what to say."""

    header: Header
    frame: Submission
    seal: Seal
    payload: Any
    parents: Sequence[VerifiedHeader] = ()
    """Empty for a root, and for a frame of the router's own."""
    deliver_to: str = names.NOBODY

    @property
    def parent(self) -> VerifiedHeader | None:
        return self.parents[0] if self.parents else None


class KnownSeals:
    """Parents that were sealed or checked a moment ago. Forgetting one only costs checking it again."""

    def __init__(self) -> None:
        self._newer: dict[bytes, VerifiedHeader] = {}
        self._older: dict[bytes, VerifiedHeader] = {}

    def add(self, known: VerifiedHeader) -> None:
        if len(self._newer) >= _SEALS_REMEMBERED:
            self._older, self._newer = self._newer, {}
        self._newer[known.sealed.seal_proof] = known

    def check(self, sealed: Sealed, keyring: Keyring) -> VerifiedHeader:
        known = self._newer.get(sealed.seal_proof) or self._older.get(sealed.seal_proof)
        if known is not None and known.sealed == sealed:
            return known
        try:
            return verify_header(sealed, keyring)
        except RejectedError as error:
            message = f"a parent was not sealed by the router ({error.message})"
            raise RejectedError(message, code="invented_parent") from error


def read_header(frame: Submission) -> Header:
    if len(frame.header) > wire.MAX_HEADER_BYTES:
        raise RejectedError(f"a header may have {wire.MAX_HEADER_BYTES:,} bytes", code="oversized_frame")
    return wire.parse(wire.HEADER, frame.header, "header")


def authenticate(header: Header, frame: Submission, keyring: Keyring, now: int) -> str:
    """Check that the sender signed exactly this, just now, under an id of its own. Gives the frame's hash."""
    leaf = leaf_hash(frame.header)
    keyring.check(Domain.FRAME, leaf, frame.proof, owner=header.sender, key_id=header.key_id, at=now)
    if len(frame.payload) > wire.MAX_PAYLOAD_BYTES:
        raise wire.oversized(len(frame.payload))
    check_payload(header, frame.salt, frame.payload)
    if abs(header.timestamp - now) > wire.MAX_SKEW_MS:
        raise RejectedError(
            f"the frame's time is {(header.timestamp - now) / 1000:+.0f} s from the router's, and "
            f"{wire.MAX_SKEW_MS // 1000} s is allowed; send it afresh, or correct the clock",
            code="stale_frame",
        )
    return leaf.hex()


def read_payload(data: bytes) -> Any:
    payload = wire.parse(wire.PAYLOAD, data, "payload")
    if wire.nests_deeper(data, payload, wire.MAX_PAYLOAD_DEPTH):
        raise RejectedError(f"a payload may nest {wire.MAX_PAYLOAD_DEPTH} deep", code="oversized_frame")
    return payload


def trace(
    header: Header, frame: Submission, team: Team, keyring: Keyring, known: KnownSeals, now: int
) -> tuple[User, list[VerifiedHeader]]:
    """The user on whose behalf the frame travels, and its checked parents."""
    if len(header.parents) != len(frame.parents):
        raise RejectedError("each parent in the header must travel with the frame", code="invented_parent")
    parents = [known.check(sealed, keyring) for sealed in frame.parents]
    # Whoever stole a router's key can backdate a seal. Only the platform may still build on what it sealed.
    if header.sender not in names.SERVICES and any(keyring.is_revoked(p.seal.key_id, now) for p in parents):
        raise ForbiddenError("a parent was sealed with a key that is now revoked", code="expired_parent")
    user = _descend(header, parents, team, now) if parents else _originate(header, team)
    if not ids.belongs_to(header.frame_id, header.sender, header.anchor):
        expected = ids.frame_id(header.sender, header.anchor, "")[:-32]
        message = f"{header.sender}'s frame ids here are {expected} and 32 hex digits"
        raise RejectedError(message, code="bad_frame_id")
    if not parents and header.context_id != ids.context_id(header.sender, header.frame_id):
        raise RejectedError("a root's context_id must derive from its frame_id", code="forged_context")
    if header.artifacts and header.sender not in _MAY_HAND_OUT_ARTIFACTS:
        _check_artifacts(header, parents)
    return user, parents


def _originate(header: Header, team: Team) -> User:
    user = team.declared_user(header.sender)
    if user is None or header.kind == "reply":
        message = f"{header.sender} may not start a context; cite the task that it is working on"
        raise ForbiddenError(message, code="not_an_originator")
    if header.anchor != header.timestamp:
        raise RejectedError("a root's anchor must be its own timestamp", code="changed_anchor")
    if header.user is None:
        return user
    # The engine names the user of a schedule, as the workflow's definition declares it.
    if header.sender != names.GATEWAY and (header.sender, header.skill) != (names.ENGINE, "start"):
        raise ForbiddenError("only the gateway may say who the user is", code="forged_user")
    return header.user


def _descend(header: Header, parents: list[VerifiedHeader], team: Team, now: int) -> User:
    sender = header.sender
    for link, parent in zip(header.parents, parents, strict=True):
        cited = parent.header
        if link.hash != parent.seal.frame_hash or link.frame_id != cited.frame_id:
            raise RejectedError(
                f"{link.frame_id} is not the parent that came with it", code="invented_parent"
            )
        if sender != cited.receiver and sender != cited.sender:
            raise ForbiddenError(f"{sender} neither received nor sent {link.frame_id}", code="foreign_parent")
        if cited.context_id != header.context_id:
            raise RejectedError(f"{link.frame_id} is of another context", code="forged_context")
        if parent.seal.anchor != header.anchor:
            raise RejectedError(f"the anchor differs from that of {link.frame_id}", code="changed_anchor")
        if parent.seal.user != parents[0].seal.user:
            raise ForbiddenError("the parents are on behalf of different users", code="forged_user")
    if header.user is not None or header.about is not None:
        raise ForbiddenError("only a root may name a user or another context", code="forged_user")
    if sender in team.agents:
        task = parents[0]
        if task.header.kind != "request" or task.header.receiver != sender:
            raise ForbiddenError("an agent's first parent must be a task of its own", code="foreign_parent")
        if any(p.header.kind == "request" and (p.seal.expires_at or 0) < now for p in parents):
            raise ForbiddenError(f"the task behind {header.frame_id} has expired", code="expired_parent")
    elif team.declared_user(sender) is None:
        raise RejectedError(f"{sender!r} is not declared in agents.yaml", code="unknown_sender")
    elif sender in team.senders and parents[0].seal.user != team.declared_user(sender):
        raise ForbiddenError(f"the roles of {sender} have changed; start a new context", code="forged_user")
    return parents[0].seal.user


def _check_artifacts(header: Header, parents: list[VerifiedHeader]) -> None:
    own = ids.artifact_prefix(header.sender, header.context_id), ids.artifact_prefix(header.sender, "")
    for artifact in header.artifacts:
        if not artifact.startswith(own) and not any(artifact in p.header.artifacts for p in parents):
            message = f"{header.sender} neither made {artifact} nor was handed it"
            raise ForbiddenError(message, code="foreign_artifact")


def inherit(seal: Seal, parents: list[Seal]) -> None:
    """Carry provenance, what rules have set, and the debug trace over from the parents."""
    first = parents[0]
    seal.provenance, seal.chain_length, seal.hops = first.provenance, first.chain_length, first.hops
    seal.metadata, seal.debug_trace = first.metadata, first.debug_trace
    if len(parents) > 1:
        steps = dict.fromkeys(step for parent in parents for step in parent.provenance)
        seal.provenance = tuple(sorted(steps, key=lambda step: step.timestamp)[-wire.INLINE_STEPS :])
        seal.chain_length = max(parent.chain_length for parent in parents)
        seal.hops = max(parent.hops for parent in parents)
        seal.metadata = {key: value for parent in parents for key, value in parent.metadata.items()}
        seal.debug_trace = tuple(dict.fromkeys(line for parent in parents for line in parent.debug_trace))


def add_steps(entry: Entry, permissions: tuple[str, ...], own_step: str | None) -> None:
    """The steps that the sender claims, then the making of this payload if that is a step too."""
    header, seal = entry.header, entry.seal
    steps = [Provenance(s.step, header.sender, s.timestamp, permissions, s.data_hash) for s in header.steps]
    if own_step is not None:
        made = "sha256:" + header.payload_hash
        steps.append(Provenance(own_step, header.sender, seal.received_at, permissions, made))
    if steps:
        seal.provenance = (*seal.provenance, *steps)[-wire.INLINE_STEPS :]
        seal.chain_length += len(steps)


def add_debug_trace(entry: Entry) -> None:
    header, seal = entry.header, entry.seal
    line = f"+{seal.received_at - seal.anchor} ms {header.kind} {header.skill}: {header.sender} -> {header.receiver}"
    seal.debug_trace = (*seal.debug_trace, line, *(f"rule {rule}" for rule in seal.rules))[-_TRACE_LENGTH:]
