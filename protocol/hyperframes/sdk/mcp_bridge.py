"""An MCP server as an agent. Only the tools that its contract lists can be called, whatever the server offers."""

import asyncio
import os
import re
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from string import Template
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from hyperframes.protocol.contracts import AgentContract, McpServer
from hyperframes.protocol.errors import BadInputError, SetupError, SkillError
from hyperframes.protocol.schemas import JsonSchema
from hyperframes.sdk.agent import Agent
from hyperframes.sdk.context import Context
from hyperframes.sdk.skills import SkillFunction

TEXT_RESULT = {"type": "object", "required": ["text"], "properties": {"text": {"type": "string"}}}
"""The result of a tool that declares no output schema."""

_CONNECT_SECONDS = 60
_MOST_PAGES = 100


def skill_name(tool: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", tool)
    return (name if re.match(r"[A-Za-z_]", name) else f"_{name}")[:64]


def output_schema(tool: types.Tool) -> JsonSchema:
    return tool.output_schema or TEXT_RESULT


def _filled(text: str) -> str:
    try:
        return Template(text).substitute(os.environ)
    except (KeyError, ValueError) as error:
        cause = f"{error.args[0]} is not set" if isinstance(error, KeyError) else "write $$ for a plain $"
        raise SetupError(f"the MCP server's settings cannot be filled in: {cause}") from None


@asynccontextmanager
async def connect(server: McpServer, env: Mapping[str, str]) -> AsyncIterator[Client]:
    """A command sees the contract's `env` and the basics, such as PATH, but none of the platform's secrets."""
    async with AsyncExitStack() as stack:
        target: Any
        if server.command:
            words = shlex.split(server.command) if isinstance(server.command, str) else server.command
            environment = {name: os.path.expandvars(value) for name, value in env.items()}
            target = StdioServerParameters(command=words[0], args=words[1:], env=environment)
        else:
            headers = {name: _filled(value) for name, value in server.headers.items()}
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
            await stack.enter_async_context(http)
            target = streamable_http_client(_filled(str(server.url)), http_client=http)
        yield await stack.enter_async_context(Client(target, cache=None))


async def list_tools(client: Client) -> dict[str, types.Tool]:
    """By the name of the skill that each becomes."""
    found: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            if found.setdefault(skill_name(tool.name), tool).name != tool.name:
                raise SetupError(
                    f"two of its tools would both be the skill {skill_name(tool.name)}; rename one"
                )
        if not (cursor := page.next_cursor):
            break
    return found


async def discover(server: McpServer, env: Mapping[str, str]) -> dict[str, types.Tool]:
    try:
        async with asyncio.timeout(_CONNECT_SECONDS), connect(server, env) as client:
            return await list_tools(client)
    except Exception as error:
        raise SetupError(_explain(error)) from None


def _explain(error: BaseException) -> str:
    """Only the kind of a library's error is shown, since its text may hold an address with a token."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, SetupError):
        return error.message
    return f"the MCP server does not answer ({type(error).__name__}); check `mcp` in agents.yaml"


class Bridge(Agent):
    def __init__(self, name: str, server: McpServer, env: Mapping[str, str]) -> None:
        super().__init__(name)
        self._server, self._env = server, env
        self._lock = asyncio.Lock()
        self._holder: asyncio.Task[None] | None = None
        self._client: Client | None = None

    def breaches(self, contract: AgentContract) -> list[tuple[str, str]]:
        """The server may be down now. The router holds each of its results to the contract."""
        return []

    def find(self, skill: str, version: str) -> SkillFunction:
        async def call(arguments: dict[str, Any], ctx: Context) -> Any:
            return await self._call(skill, arguments, ctx)

        return self.skills.setdefault((skill, None), SkillFunction(call, skill))

    async def _hold(self, opened: asyncio.Future[Client]) -> None:
        """The SDK wants a connection closed by the task that opened it."""
        try:
            async with connect(self._server, self._env) as client:
                opened.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:
            if not opened.done():
                opened.set_exception(error)

    async def _live(self) -> tuple[Client, dict[str, types.Tool]]:
        """Listing the tools also proves the connection, so that a call is not sent into a dead one."""
        if tried := self._client:
            with suppress(Exception):
                return tried, await list_tools(tried)
        try:
            async with self._lock, asyncio.timeout(_CONNECT_SECONDS):
                if self._client is None or self._client is tried:
                    if self._holder:
                        self._holder.cancel()
                    opened: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
                    self._client, self._holder = None, asyncio.create_task(self._hold(opened))
                    self._client = await opened
                return self._client, await list_tools(self._client)
        except Exception as error:
            raise SkillError(_explain(error), code="mcp_unreachable", retryable=True) from None

    async def _call(self, skill: str, arguments: dict[str, Any], ctx: Context) -> Any:
        client, tools = await self._live()
        if (tool := tools.get(skill)) is None:
            message = f"the MCP server has no tool {skill} any more; run `hyperframes contracts sync`"
            raise SkillError(message, code="unknown_skill")

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            ctx.progress(message or "", min(max(progress / total, 0), 1) if total else None)

        meta: Any = {"hyperframes/idempotencyKey": ctx.idempotency_key}
        try:
            result = await client.call_tool(tool.name, arguments, progress_callback=progressed, meta=meta)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                raise BadInputError(error.message[:2000]) from None
            # MCP knows no idempotency keys, so only a tool that calls itself harmless is tried again unasked.
            hints = tool.annotations
            harmless = bool(hints and (hints.read_only_hint or hints.idempotent_hint))
            message = f"{skill} gave no result ({type(error).__name__}), and may or may not have run"
            raise SkillError(message, code="outcome_unknown", retryable=harmless) from None
        text = "\n".join(map(_text_of, result.content))
        if result.is_error:
            raise BadInputError(text[:2000] or f"{skill} failed")
        return result.structured_content if tool.output_schema else {"text": text}


def _text_of(part: Any) -> str:
    inner = getattr(part, "resource", part)
    return str(getattr(inner, "text", f"[{part.type}: {getattr(inner, 'uri', 'left out')}]"))
