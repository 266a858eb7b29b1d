"""Reading a reply frame as an input of the state machine."""

from hyperframes.engine import bulk
from hyperframes.engine.core.inputs import Reply
from hyperframes.engine.core.state import Value
from hyperframes.protocol import compose, wire
from hyperframes.protocol.errors import Failure, RejectedError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.sdk.node import Node


def address(frame: VerifiedFrame) -> tuple[str, str]:
    """The tree and the wait that a reply is for. Both are empty if it answers nothing that a run asked."""
    asker = frame.seal.asker
    tree_id, _, wait_id = ((asker and asker.correlation) or "").partition("_")
    return (tree_id, wait_id) if wait_id and tree_id.startswith(frame.header.context_id) else ("", "")


def storable(metadata: dict[str, wire.Scalar]) -> dict[str, wire.Scalar]:
    """JSON's integers have no bound, and MessagePack's do."""
    return {
        key: str(fact)[:256] if isinstance(fact, int) and abs(fact) >= 2**63 else fact
        for key, fact in metadata.items()
    }


def read(frame: VerifiedFrame, wait_id: str, *, repeated: bool) -> Reply:
    header = frame.header
    value = Value(frame.body, (compose.parent(frame),), header.metadata and storable(header.metadata))
    request_id, expects = header.parents[0].frame_id, frame.seal.expects
    return Reply(
        wait_id, request_id, header.frame_id, header.status, value, header.artifacts, expects, repeated
    )


async def read_whole(node: Node, frame: VerifiedFrame, wait_id: str, *, repeated: bool) -> Reply:
    """Also fetches a result that came as an artifact."""
    reply = read(frame, wait_id, repeated=repeated)
    if bulk.is_spilled(frame):
        try:
            reply.value.raw, inner = await bulk.unspill(node, frame)
            reply.artifacts += inner
        except RejectedError as error:
            reply.status, reply.value.raw = "error", wire.to_json(Failure("oversized_result", error.message))
    return reply
