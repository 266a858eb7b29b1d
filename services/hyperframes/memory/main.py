"""The memory service's process."""

from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import RedisError

from hyperframes.memory.artifacts import Artifacts
from hyperframes.memory.entries import Entries
from hyperframes.memory.erasure import Erasure
from hyperframes.protocol.calls import Call, CallHeader
from hyperframes.protocol.errors import ForbiddenError, UnavailableError
from hyperframes.protocol.frames import VerifiedHeader
from hyperframes.sdk.incidents import Incidents
from hyperframes.sdk.node import Handler, Node
from hyperframes.sdk.settings import REDIS_PASSWORD


async def main(node: Node) -> None:
    settings = node.settings
    pool = BlockingConnectionPool.from_url(
        settings.redis_url, username=node.name, password=settings.find_secret(REDIS_PASSWORD)
    )
    redis = Redis(connection_pool=pool)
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
            except (RedisError, OSError) as error:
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
        "memory.put": entries.put,
        "memory.delete": entries.delete,
        "erase": erasure.erase,
        "uploads": erasure.uploads,
    }
    await node.serve({op: guarded(handler) for op, handler in handlers.items()}, denied)
    node.ready()
    await node.stopping.wait()
