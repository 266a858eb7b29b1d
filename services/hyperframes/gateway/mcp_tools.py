"""The gateway's MCP server. It keeps no session, so any replica can answer any request.

There is no tool that decides a task: a model must not pose as the person whom a run waits for.
"""

import time
from typing import Any

import msgspec
from mcp import types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from hyperframes.gateway.endpoints import MAX_BODY_BYTES, Visit
from hyperframes.protocol import wire
from hyperframes.protocol.api import NewRun
from hyperframes.protocol.runs import RunView
from hyperframes.sdk.client_link import Sending

GET_RUN = "hyperframes_get_run"

_WAIT_SECONDS = 45
"""Many clients give up on a call after a minute."""
_LOOK_SECONDS = 1
_SHOWN = ("run_id", "status", "output", "error", "waiting")


class Exchange(Response):
    """One request, answered as its caller."""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self._visit = visit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server: Server[Any] = Server("hyperframes", on_list_tools=self._list, on_call_tool=self._call)
        transport = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=MAX_BODY_BYTES
        )
        async with transport.run():
            await transport.handle_request(scope, receive, send)

    async def _list(self, *_: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=flow.id,
                title=flow.name,
                description=flow.description or f"Runs the workflow {flow.name or flow.id}.",
                input_schema=(flow.input_schema or {}) | {"type": "object"},
            )
            for flow in (await self._visit.direct.workflows()).workflows
        ]
        get_run = types.Tool(
            name=GET_RUN,
            description="Gives the result of a run that was still RUNNING or WAITING. Do not start it again.",
            input_schema={
                "type": "object",
                "required": ["run_id"],
                "properties": {"run_id": {"type": "string"}},
            },
            annotations=types.ToolAnnotations(read_only_hint=True),
        )
        return types.ListToolsResult(tools=[*tools, get_run])

    async def _call(self, _: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            run = msgspec.to_builtins(await self._run(call.name, call.arguments or {}))
            shown, failed = {key: run[key] for key in _SHOWN}, run["error"] is not None
        except Exception as error:
            explained = self._visit.gateway.explain(error)
            shown, failed = {"error": {"code": explained.code, "message": explained.message}}, True
        text = types.TextContent(text=wire.to_json(shown).decode())
        return types.CallToolResult(content=[text], structured_content=shown, is_error=failed)

    async def _run(self, tool: str, arguments: dict[str, Any]) -> RunView:
        """The run once it has ended, waits for somebody, or has taken too long."""
        direct, give_up = self._visit.direct, time.monotonic() + _WAIT_SECONDS
        if tool == GET_RUN:
            run = await direct.run(str(arguments.get("run_id")), _LOOK_SECONDS)
        else:
            sending = Sending(traceparent=self._visit.sending.traceparent)
            run = await direct.start(NewRun(tool, arguments), sending, _LOOK_SECONDS)
        while run.status == "RUNNING" and time.monotonic() < give_up:
            run = await direct.run(run.run_id, _LOOK_SECONDS)
        return run
