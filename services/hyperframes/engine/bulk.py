"""What does not fit in one frame: a join of many parents, and a payload that is too large."""

import asyncio

import msgspec

from hyperframes.engine.core.state import Origin
from hyperframes.protocol import compose, ids, names, storage, wire
from hyperframes.protocol.compose import Draft, Parent
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.frames import VerifiedFrame, VerifiedHeader
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.protocol.storage import MAX_RESULT_BYTES, ArtifactInfo
from hyperframes.protocol.wire import Link
from hyperframes.sdk.artifacts import ArtifactStore, chunks_of
from hyperframes.sdk.bus import now
from hyperframes.sdk.node import Node

_SPILLED = b'{"%s":' % storage.SPILLED.encode()


def start_of(origin: Origin) -> VerifiedHeader:
    """The run's first frame, which was verified when it came."""
    sealed = origin.start.sealed
    return VerifiedHeader(wire.HEADER.decode(sealed.header), wire.SEAL.decode(sealed.seal), sealed)


def note(origin: Origin, seed: str, skill: str, parents: tuple[Parent, ...], payload: bytes) -> Draft:
    draft = compose.child(
        names.ENGINE,
        parents,
        context_id=origin.context_id,
        anchor=origin.anchor,
        seed=seed,
        receiver=names.ENGINE,
        skill=skill,
        payload=payload,
        now=now(),
        kind="note",
    )
    draft.header.traceparent = origin.traceparent
    return draft


async def record(node: Node, draft: Draft) -> Parent:
    """Send a note in order to cite it."""
    if (sealed := (await node.submit(draft)).sealed) is None:
        raise RejectedError("the router gave no sealed header for a note", code="protocol_violation")
    return Parent(Link(draft.header.frame_id, leaf_hash(sealed.header).hex()), sealed)


async def fold(node: Node, origin: Origin, parents: tuple[Parent, ...], at_most: int) -> tuple[Parent, ...]:
    """Join frames sixteen at a time until few enough are left."""
    while len(parents) > at_most:
        groups = [parents[at : at + wire.MAX_PARENTS] for at in range(0, len(parents), wire.MAX_PARENTS)]
        seeds = ["join " + " ".join(parent.link.frame_id for parent in group) for group in groups]
        drafts = [note(origin, seed, "join", group, b"{}") for seed, group in zip(seeds, groups, strict=True)]
        parents = tuple(await asyncio.gather(*(record(node, draft) for draft in drafts)))
    return parents


async def spill(node: Node, origin: Origin, content: bytes) -> tuple[bytes, str]:
    """Store JSON as an artifact. Gives the payload that stands in for it, and the artifact's id."""
    store = ArtifactStore(node, task=start_of(origin))
    info = await store.put(chunks_of(content), name="result.json", media_type="application/json")
    return wire.to_json({storage.SPILLED: info}), info.artifact_id


def is_spilled(frame: VerifiedFrame) -> bool:
    return bool(frame.header.artifacts) and frame.body.startswith(_SPILLED)


async def unspill(node: Node, frame: VerifiedFrame) -> tuple[bytes, tuple[str, ...]]:
    """A result that came as an artifact, and the artifacts in it that its sender made."""
    own = ids.artifact_prefix(frame.header.sender, frame.header.context_id)
    try:
        info = msgspec.convert(storage.spilled(frame.payload()), ArtifactInfo)
        # The engine can read any artifact, so it must not be made to open one for somebody who cannot.
        store = ArtifactStore(node)
        if (
            not info.artifact_id.startswith(own)
            or (await store.stat(info.artifact_id)).info.size > MAX_RESULT_BYTES
        ):
            raise ValueError("it is not the sender's own, or is too large")
        pieces = store.stream(info.artifact_id, expected=info.sha256)
        content = b"".join([piece async for piece in pieces])
        wire.PAYLOAD.decode(content)
    except (ValueError, RecursionError) as error:
        message = f"the result is not JSON of at most {MAX_RESULT_BYTES:,} bytes in an artifact of its own"
        raise RejectedError(message, code="oversized_result") from error
    return content, tuple(artifact for artifact in ids.artifact_ids(content) if artifact.startswith(own))
