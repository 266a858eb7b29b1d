"""An MCP server for the tests: on stdio, or on HTTP at the port in its argument."""

import os
import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("shop", log_level="CRITICAL")


class Sum(BaseModel):
    total: int


@server.tool(name="math.add")
def add(a: int, b: int) -> Sum:
    """Adds two numbers."""
    if a < 0:
        raise ToolError("a must not be negative")
    return Sum(total=a + b)


@server.tool(structured_output=False)
def variables() -> str:
    return " ".join(os.environ)


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
def unlisted() -> str:
    return "reached"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
