"""A model-and-tool loop against a stand-in that answers at once: the platform's own time, and its storage."""

import asyncio
import json
import socket
import time

import uvloop
from aiohttp import web

from hyperframes.cli.benchmarks.figures import Report, cpu_seconds, expect, percentile, scratch_stack
from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack

ROUNDS = 200
_NOTE = "x" * 500
_WORKFLOW = """
id: loop
llmConfig: {provider: stand-in, model: counter}
activities:
  - id: count
    type: LLM_AGENT
    prompt: ${input.to}
    tools: [bump]
    outputSchema: {type: object, required: [n], properties: {n: {type: integer}}}
"""


class _StandIn:
    """Calls `bump` until its result is the number in the prompt."""

    def __init__(self) -> None:
        self.gaps: list[float] = []
        """Milliseconds from the end of each answer to the next request, all of which is the platform's."""
        self._answered = 0.0

    async def complete(self, request: web.Request) -> web.Response:
        messages = (await request.json())["messages"]
        n = 0
        if messages[-1]["role"] == "tool":
            self.gaps.append((time.perf_counter() - self._answered) * 1000)
            n = json.loads(messages[-1]["content"])["n"]
        function = {"name": "bump", "arguments": json.dumps({"n": n, "note": _NOTE})}
        call = {"index": 0, "id": f"call_{n}", "type": "function", "function": function}
        choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        if n == int(messages[1]["content"].split()[0]):
            choice = {"delta": {"content": json.dumps({"n": n})}, "finish_reason": "stop"}
        chunks = (
            {"choices": [choice]},
            {"choices": [], "usage": {"prompt_tokens": 900, "completion_tokens": 90}},
        )
        text = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))
        self._answered = time.perf_counter()
        return web.Response(text=text, content_type="text/event-stream")


def measure(report: Report) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        files = {
            "workflows/loop.yaml": _WORKFLOW,
            "models.yaml": f"providers: {{stand-in: {{base_url: '{address}'}}}}",
        }
        with scratch_stack(report.project, files) as stack:
            uvloop.run(_measure(report, stack, listener))


def _ledger_bytes(stack: Stack) -> int:
    return sum(path.stat().st_size for path in (stack.settings.state / "data" / "nats").rglob("*.blk"))


def _cpu(stack: Stack) -> float:
    return sum(cpu_seconds(service.pid) for service in stack.status().services if service.pid)


async def _measure(report: Report, stack: Stack, listener: socket.socket) -> None:
    stand_in, application = _StandIn(), web.Application()
    application.router.add_post("/v1/chat/completions", stand_in.complete)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    stored = {}
    try:
        async with Client.connect(project=stack.project) as client:
            for rounds in (10, ROUNDS // 4, ROUNDS):
                stand_in.gaps.clear()
                before, cpu = _ledger_bytes(stack), _cpu(stack)
                run = await client.run("loop", {"to": rounds}, timeout=120)
                expect(
                    (run.output, len(stand_in.gaps)), ({"n": rounds}, rounds), "the loop's result and rounds"
                )
                cpu = _cpu(stack) - cpu
                await asyncio.sleep(0.5)  # The run's archive follows its result.
                stored[rounds] = (_ledger_bytes(stack) - before) / rounds
    finally:
        await runner.cleanup()
    report("own time for a model-and-tool round, p50", percentile(stand_in.gaps, 0.5), "ms", "< 15")
    report("own time for a model-and-tool round, p95", percentile(stand_in.gaps, 0.95), "ms")
    report("CPU of the whole stack for a round", cpu / ROUNDS * 1000, "ms")
    report(f"ledger growth in a {ROUNDS}-round loop", stored[ROUNDS] / 1000, "KB/round")
    report(
        f"the same, against a {ROUNDS // 4}-round loop",
        stored[ROUNDS] / stored[ROUNDS // 4],
        "times",
        "< 1.1",
    )
