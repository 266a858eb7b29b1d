"""Workflows as MCP tools. Signing in and the caller's allowance are those of any other route."""

import asyncio
from importlib import import_module

from starlette.responses import Response

from hyperframes.gateway.endpoints import Visit, endpoint


@endpoint("POST", "/mcp", limited=True)
async def mcp(visit: Visit) -> Response:
    """Speak the Model Context Protocol (Streamable HTTP). Each workflow that the token may start is a tool."""
    # The SDK takes long enough to import that other requests would notice.
    tools = await asyncio.to_thread(import_module, "hyperframes.gateway.mcp_tools")
    exchange: Response = tools.Exchange(visit)
    return exchange
