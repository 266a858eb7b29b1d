"""The memory service's process."""

from typing import Any

from hyperframes.memory.artifacts import Artifacts
from hyperframes.memory.entries import Entries
from hyperframes.memory.erasure import Erasure
from hyperframes.protocol.calls import Call, CallHeader
from hyperframes.protocol.errors import ForbiddenError, UnavailableError
from hyperframes.protocol.frames import VerifiedHeader
from hyperframes.sdk.incidents import Incidents
from hyperframes.sdk.node import Handler, Node
from hyperframes.sdk.redis_link import OUTAGE, connect


async def main(node: Node) -> None:
    redis = connect(node.settings)
    artifacts, entries, incidents = Artifacts(node), Entries(redis), Incidents(node)
    erasure = Erasure(node, redis)

    def denied(call: CallHeader, grant: VerifiedHeader | None, error: ForbiddenError) -> None:
        incidents.record(
            "access_denied",
            by=call.sender,
            code=error.code,
            operation=call.op,
            reason=error.message,
            user=call.user.id if call.user else None,
            frame_id=grant.header.frame_id if grant else None,
            context_id=grant.header.context_id if grant else None,
        )

    def guarded(handler: Handler) -> Handler:
        async def handle(call: Call) -> Any:
            try:
                return await handler(call)
            except OUTAGE as error:
                raise UnavailableError(
                    "Redis does not answer; see `hyperframes status`", code="redis_down"
                ) from error

        return handle

    handlers: dict[str, Handler] = {
        "artifact.write": artifacts.write,
        "artifact.commit": artifacts.commit,
        "artifact.stat": artifacts.stat,
        "artifact.read": artifacts.read,
        "memory.get": entries.get,
        "memory.readable": entries.readable,
        "memory.put": entries.put,
        "memory.delete": entries.delete,
        "erase": erasure.erase,
        "uploads": erasure.uploads,
    }
    await node.serve({op: guarded(handler) for op, handler in handlers.items()}, denied)
    node.ready()
    await node.stopping.wait()
