"""The gateway about itself: its health, and the description of its API."""

from typing import Any

from msgspec import Struct

from hyperframes.gateway.endpoints import Visit, endpoint
from hyperframes.protocol.errors import UnavailableError


class Health(Struct, frozen=True):
    status: str


@endpoint("GET", "/healthz", public=True)
async def get_health(visit: Visit) -> Health:
    """Say that the process is alive."""
    return Health("ok")


@endpoint("GET", "/readyz", public=True)
async def get_readiness(visit: Visit) -> Health:
    """Say whether this replica takes work: it is on the bus and not stopping."""
    if not visit.node.is_ready:
        raise UnavailableError("the gateway is off the bus, or stopping", code="not_ready")
    return Health("ok")


@endpoint("GET", "/openapi.json", limited=True)
async def get_openapi(visit: Visit) -> dict[str, Any]:
    """Describe this API."""
    from hyperframes.gateway.app import all_endpoints
    from hyperframes.gateway.openapi import describe

    return describe(all_endpoints())
