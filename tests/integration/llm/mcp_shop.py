"""An MCP server for the tests: run as a program, it serves stdio."""

import os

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


if __name__ == "__main__":
    server.run()
