"""Making frames. A draft's header may be changed until it is signed, so optional fields are just assigned."""

from collections.abc import Sequence
from secrets import token_bytes
from typing import Literal

from msgspec import Struct

from hyperframes.protocol import ids, wire
from hyperframes.protocol.frames import VerifiedHeader, payload_hash
from hyperframes.protocol.keys import Domain, SigningKey
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.protocol.wire import Header, Link, Sealed, Submission


class Draft(Struct, gc=False):
    header: Header
    salt: bytes
    payload: bytes
    parents: tuple[Sealed, ...]


class Parent(Struct, frozen=True, array_like=True, gc=False):
    """What to keep of a frame in order to cite it later."""

    link: Link
    sealed: Sealed


def parent(frame: VerifiedHeader) -> Parent:
    return Parent(frame.link, frame.sealed)


def child(
    sender: str,
    parents: Sequence[Parent],
    *,
    context_id: str,
    anchor: int,
    seed: str,
    receiver: str,
    skill: str,
    payload: bytes,
    now: int,
    kind: Literal["request", "reply", "note"] = "request",
) -> Draft:
    """A frame in an existing context. The same seed gives the same id, which makes a resend a duplicate."""
    salt = token_bytes(wire.SALT_BYTES)
    header = Header(
        v=wire.WIRE_VERSION,
        frame_id=ids.frame_id(sender, anchor, seed),
        kind=kind,
        sender=sender,
        key_id="",
        receiver=receiver,
        skill=skill,
        context_id=context_id,
        anchor=anchor,
        timestamp=now,
        payload_hash=payload_hash(salt, payload),
        parents=tuple([cited.link for cited in parents]),
    )
    return Draft(header, salt, payload, tuple([cited.sealed for cited in parents]))


def root(
    sender: str,
    *,
    seed: str,
    receiver: str,
    skill: str,
    payload: bytes,
    now: int,
    kind: Literal["request", "note"] = "request",
) -> Draft:
    """The first frame of a new context, anchored at `now`."""
    context_id = ids.context_id(sender, ids.digest(seed))
    return child(
        sender,
        (),
        context_id=context_id,
        anchor=now,
        seed=seed,
        receiver=receiver,
        skill=skill,
        payload=payload,
        now=now,
        kind=kind,
    )


def follow(
    sender: str,
    frame: VerifiedHeader,
    *,
    seed: str,
    receiver: str,
    skill: str,
    payload: bytes,
    now: int,
    kind: Literal["request", "reply", "note"] = "request",
) -> Draft:
    """A child of one frame that is at hand."""
    draft = child(
        sender,
        (parent(frame),),
        context_id=frame.header.context_id,
        anchor=frame.seal.anchor,
        seed=seed,
        receiver=receiver,
        skill=skill,
        payload=payload,
        now=now,
        kind=kind,
    )
    draft.header.traceparent = frame.header.traceparent
    return draft


def reply(
    sender: str,
    request: VerifiedHeader,
    *,
    payload: bytes,
    now: int,
    status: Literal["ok", "error", "skipped"] = "ok",
    also: Sequence[Parent] = (),
) -> Draft:
    """The reply to a request. `also` cites further frames that the result was built from."""
    asked, asker = request.header, request.seal.asker
    draft = follow(
        sender,
        request,
        seed=ids.reply_seed(asked.frame_id),
        receiver=asker.name if asker else asked.sender,
        skill=asked.skill,
        payload=payload,
        now=now,
        kind="reply",
    )
    draft.header.status = status
    for cited in also:
        draft.header.parents += (cited.link,)
        draft.parents += (cited.sealed,)
    return draft


def sign(key: SigningKey, drafts: Sequence[Draft]) -> list[Submission]:
    """Sign drafts as one batch."""
    headers = []
    for draft in drafts:
        draft.header.key_id = key.key_id
        headers.append(wire.to_json(draft.header))
    proofs = key.prove(Domain.FRAME, [leaf_hash(header) for header in headers])
    return [
        Submission(header, proof, draft.salt, draft.payload, draft.parents)
        for draft, header, proof in zip(drafts, headers, proofs, strict=True)
    ]
