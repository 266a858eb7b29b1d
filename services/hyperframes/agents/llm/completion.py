"""One chat completion, in the OpenAI wire format: the request, the streamed reply, and what it cost."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from hyperframes.agents.llm import transport
from hyperframes.agents.llm.messages import Answer, Chat, ToolCall
from hyperframes.agents.llm.providers import Endpoint
from hyperframes.sdk import Context, SkillError

_SHOW_EVERY_SECONDS = 0.05
_BYTES_PER_TOKEN = 3
"""To charge for a call whose usage the provider does not report."""
_CUT_OFF = ("length", "model_length", "max_tokens")
_INTERRUPTED = ("error", "abort", "insufficient_system_resource")


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallPiece(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[_CallPiece] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: int | None = None


class _Chunk(Struct):
    """A piece of a stream, or a whole response."""

    id: str | None = None
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


def request_body(chat: Chat, prefix: str, endpoint: Endpoint) -> dict[str, Any]:
    settings = endpoint.settings
    messages = [{"role": "system", "content": prefix}, {"role": "user", "content": chat.task}]
    body: dict[str, Any] = settings.extra_body | {"model": chat.model}
    if chat.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in chat.tools]
        if not chat.may_call:
            body["tool_choice"] = "none"
    body["messages"] = messages + [message for round in chat.rounds for message in round]
    body[settings.max_tokens_field] = chat.max_tokens or settings.max_output_tokens
    if chat.temperature is not None:
        body["temperature"] = chat.temperature
    if settings.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    schema, style = chat.answer_schema or {}, settings.structured_output
    allowed = settings.format_with_tools or not (chat.tools and chat.may_call)
    if schema.get("type") == "object" and style != "prompt" and allowed:
        # Strict mode takes only a subset of JSON Schema. The engine checks every answer anyway.
        described = {"json_schema": {"name": "answer", "schema": schema}} if style == "json_schema" else {}
        body["response_format"] = {"type": style} | described
    return body


class Completion:
    def __init__(self, chat: Chat, endpoint: Endpoint, ctx: Context) -> None:
        self._chat, self._endpoint, self._ctx = chat, endpoint, ctx
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[tuple[ToolCall, list[str]]] = []
        self._open_calls: dict[int, tuple[ToolCall, list[str]]] = {}
        self._finish: str | None = None
        self._usage = _Usage()
        self._shown, self._shown_at = 0, 0.0

    async def run(self, prefix: str) -> Answer:
        endpoint, body = self._endpoint, request_body(self._chat, prefix, self._endpoint)
        async with transport.post(endpoint, "/chat/completions", body, self._ctx.progress) as response:
            try:
                if response.content_type != "text/event-stream":
                    self._take(await transport.read(endpoint, response))
                    self._finish = self._finish or "stop"
                else:
                    async for line in response.content:
                        transport.check_size(endpoint, response)
                        if line.startswith(b"data:") and (data := line[5:].strip()) not in (b"", b"[DONE]"):
                            self._take(data)
            finally:
                # Also for a stream that broke: the provider charges for it.
                self._account(body)
        if self._finish is None or self._finish in _INTERRUPTED:
            raise transport.broken_off(endpoint)
        self._show()
        # Some servers say `stop` or `tool_calls` even when it was the cap that ended the answer.
        at_cap = (self._usage.completion_tokens or 0) >= body[endpoint.settings.max_tokens_field]
        return self._answer("length" if at_cap or self._finish in _CUT_OFF else self._finish)

    def _take(self, data: bytes) -> None:
        name = self._endpoint.name
        try:
            chunk = msgspec.json.decode(data, type=_Chunk)
        except ValueError, RecursionError:
            message = (
                f"{name} sent something that is no chat completion; check that its address ends as in /v1"
            )
            raise SkillError(message, code="provider_error", retryable=True) from None
        if chunk.error:
            message = f"{name} failed: {transport.complaint(self._endpoint, chunk.error)}"
            raise SkillError(message, code="provider_error", retryable=True)
        self._usage = chunk.usage or self._usage
        for key, fact in (("gen_ai.response.id", chunk.id), ("gen_ai.response.model", chunk.model)):
            if fact:
                self._ctx.set_metadata(key, fact[:256])
        for choice in (chunk.choices or [])[:1]:
            self._finish = choice.finish_reason or self._finish
            delta = choice.delta or choice.message or _Delta()
            self._text += filter(None, [delta.content])
            self._reasoning += filter(None, [delta.reasoning_content])
            self._refusal += filter(None, [delta.refusal])
            for position, piece in enumerate(delta.tool_calls or ()):
                self._take_call(position if piece.index is None or choice.message else piece.index, piece)
        if time.monotonic() - self._shown_at > _SHOW_EVERY_SECONDS:
            self._show()

    def _take_call(self, index: int, piece: _CallPiece) -> None:
        known, function = self._open_calls.get(index), piece.function or _Function()
        # Some servers number every call 0, and only a new id and name tell them apart.
        if known is None or (function.name and known[0].name and piece.id not in (None, "", known[0].id)):
            known = self._open_calls[index] = ToolCall(), []
            self._calls.append(known)
        call, arguments = known
        call.id, call.name = call.id or piece.id or "", call.name or function.name or ""
        given = function.arguments
        arguments.append(msgspec.json.encode(given).decode() if isinstance(given, dict) else given or "")

    def _show(self) -> None:
        if self._shown < len(self._text):
            self._ctx.progress(text="".join(self._text[self._shown :]))
            self._shown, self._shown_at = len(self._text), time.monotonic()

    def _answer(self, finish: str) -> Answer:
        seen: set[str] = set()
        for number, (call, arguments) in enumerate(self._calls):
            call.arguments = "".join(arguments)
            if not call.id or call.id in seen:
                call.id = f"call_{self._ctx.reply_id[-12:]}_{number}"
            seen.add(call.id)
        # Metadata is never erased, so it gets only names from the definition, and none that the model made up.
        called = {call.name for call, _ in self._calls}
        if names := [tool["name"] for tool in self._chat.tools if tool.get("name") in called]:
            self._ctx.set_metadata("gen_ai.tool.name", ",".join(names)[:256])
        self._ctx.set_metadata("gen_ai.response.finish_reasons", finish[:64])
        return Answer(
            text="".join(self._text),
            tool_calls=[call for call, _ in self._calls],
            finish_reason=finish[:64],
            refusal="".join(self._refusal) or None,
            reasoning="".join(self._reasoning) if self._endpoint.settings.send_reasoning else None,
        )

    def _account(self, body: dict[str, Any]) -> None:
        usage = self._usage
        read, written = usage.prompt_tokens, usage.completion_tokens
        if read is None or written is None:
            pieces = [*self._text, *self._reasoning, *(text for _, parts in self._calls for text in parts)]
            read = len(msgspec.json.encode([body["messages"], body.get("tools")])) // _BYTES_PER_TOKEN
            written = min(len("".join(pieces).encode()) // _BYTES_PER_TOKEN, self._chat.max_tokens or 2**31)
            self._ctx.set_metadata("usage_estimated", True)
        details = usage.prompt_tokens_details or _Details()
        cached = min(usage.prompt_cache_hit_tokens or details.cached_tokens or 0, read)
        cost = saving = 0.0
        if price := self._endpoint.price(self._chat.model):
            saving = 0.0 if price.cached is None else cached * (price.input - price.cached) / 1e6
            cost = (read * price.input + written * price.output) / 1e6 - saving
        self._ctx.report_usage(input_tokens=read, output_tokens=written, cached_tokens=cached, cost=cost)
        self._ctx.set_metadata("usage_saving", saving)
