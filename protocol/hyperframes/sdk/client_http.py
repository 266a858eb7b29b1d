"""The client's work through a gateway.

Each change is sent with an idempotency key, the caller's or a fresh one, so that a request whose answer was
lost can be sent again, to the same replica or another.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import closing, suppress
from secrets import token_hex
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from hyperframes.protocol import api, runs, wire
from hyperframes.protocol.api import Cancellation, Decision, Emitted, NewFrame, NewRun, WorkflowList
from hyperframes.protocol.errors import UnavailableError
from hyperframes.protocol.runs import RunPage, RunsQuery, RunView, TaskPage, TasksQuery, TaskView
from hyperframes.protocol.storage import ArtifactInfo
from hyperframes.sdk.client_link import Event, Sending, encode

_PATIENCE_SECONDS = 20.0
_POLL_SECONDS = 50.0
"""Proxies commonly give up on a silent request after a minute."""
_SILENCE_SECONDS = 90.0
_LINE_BYTES = 4 * wire.MAX_MESSAGE_BYTES


class Remote:
    def __init__(self, url: str, token: str) -> None:
        self._url = api.checked_url(url)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Authorization": f"Bearer {api.checked_token(token)}"},
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=_SILENCE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def start(self, new: NewRun, sending: Sending, wait: float | None) -> RunView:
        left = _countdown(wait)
        run = await self._post("/v1/runs", new, sending, RunView, wait=left())
        return run if run.status in runs.ENDED or not left() else await self._follow_run(run.run_id, left)

    async def run(self, run_id: str, wait: float | None) -> RunView:
        return await self._follow_run(run_id, _countdown(wait))

    async def runs(self, query: RunsQuery) -> RunPage:
        return await self._get("/v1/runs", RunPage, **msgspec.to_builtins(query))

    async def events(self, run_id: str, after: int) -> AsyncGenerator[Event]:
        path, query = f"/v1/runs/{_part(run_id)}/events", {"after": after}
        while True:
            response = await self._persist(lambda _: self._open("GET", path, query))
            with suppress(aiohttp.ClientError, TimeoutError), closing(response):
                async for line in response.content:
                    if line.startswith(api.END_OF_LOG):
                        return
                    if event := api.event_in(line):
                        query["after"] = event.get("id", query["after"])
                        yield event
            await asyncio.sleep(0.1)

    async def tasks(self, query: TasksQuery) -> TaskPage:
        return await self._get("/v1/tasks", TaskPage, **msgspec.to_builtins(query))

    async def task(self, confirm_id: str) -> TaskView:
        return await self._get(f"/v1/tasks/{_part(confirm_id)}", TaskView)

    async def decide(self, confirm_id: str, decision: Decision, sending: Sending) -> RunView:
        return await self._post(f"/v1/tasks/{_part(confirm_id)}", decision, sending, RunView)

    async def signal(self, run_id: str, event: str, body: Any, sending: Sending) -> RunView:
        return await self._post(f"/v1/runs/{_part(run_id)}/signals/{_part(event)}", body, sending, RunView)

    async def cancel(self, run_id: str, cancellation: Cancellation, sending: Sending) -> RunView:
        return await self._post(f"/v1/runs/{_part(run_id)}/cancel", cancellation, sending, RunView)

    async def retry(self, run_id: str, sending: Sending) -> RunView:
        return await self._post(f"/v1/runs/{_part(run_id)}/retry", {}, sending, RunView)

    async def emit(self, new: NewFrame, sending: Sending, wait: float | None) -> Emitted:
        left = _countdown(wait)
        sent = await self._post("/v1/frames", new, sending, Emitted, wait=left())
        return sent if sent.complete or not left() else await self._follow_frame(sent.frame_id, left)

    async def frame(self, frame_id: str, wait: float | None) -> Emitted:
        return await self._follow_frame(frame_id, _countdown(wait))

    async def upload(self, content: AsyncIterable[bytes], name: str, media_type: str) -> ArtifactInfo:
        try:
            query = {"name": name, "media_type": media_type}
            return await self._read(ArtifactInfo, "POST", "/v1/artifacts", query, data=content)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unreachable(error) from error

    async def download(self, artifact_id: str, run_id: str | None) -> AsyncGenerator[bytes]:
        path, query = f"/v1/artifacts/{_part(artifact_id)}", {"run_id": run_id} if run_id else {}
        async with await self._persist(lambda _: self._open("GET", path, query)) as response:
            try:
                async for chunk in response.content.iter_any():
                    yield chunk
            except (aiohttp.ClientError, TimeoutError) as error:
                raise self._unreachable(error) from error

    async def workflows(self) -> WorkflowList:
        return await self._get("/v1/workflows", WorkflowList)

    async def _follow_run(self, run_id: str, left: Callable[[], float]) -> RunView:
        while True:
            run = await self._get(f"/v1/runs/{_part(run_id)}", RunView, wait=left())
            if run.status in runs.ENDED or not left():
                return run

    async def _follow_frame(self, frame_id: str, left: Callable[[], float]) -> Emitted:
        while True:
            found = await self._get(f"/v1/frames/{_part(frame_id)}", Emitted, wait=left())
            if found.complete or not left():
                return found

    async def _get[T](self, path: str, shape: type[T], **query: Any) -> T:
        return await self._persist(lambda _: self._read(shape, "GET", path, query))

    async def _post[T](self, path: str, body: Any, sending: Sending, shape: type[T], **query: Any) -> T:
        key = token_hex(16) if sending.key is None else api.checked_key(sending.key)
        data, headers = encode(body), {"Content-Type": "application/json", "Idempotency-Key": key}
        if sending.traceparent and sending.traceparent.isprintable():
            headers["traceparent"] = sending.traceparent

        def attempt(first: bool) -> Awaitable[T]:
            fresh = {api.FRESH_HEADER: "true"} if first and sending.key is None else {}
            return self._read(shape, "POST", path, query, data=data, headers=headers | fresh)

        return await self._persist(attempt)

    async def _read[T](self, shape: type[T], method: str, path: str, query: dict[str, Any], **more: Any) -> T:
        async with await self._open(method, path, query, **more) as response:
            return api.decode_answer(await response.read(), shape)

    async def _open(
        self, method: str, path: str, query: dict[str, Any], **more: Any
    ) -> aiohttp.ClientResponse:
        url = URL(self._url + path, encoded=True)
        response = await self._session.request(
            method, url, params=query, allow_redirects=False, read_bufsize=_LINE_BYTES, **more
        )
        if response.status >= 300:
            async with response:
                raise api.error_of(response.status, await response.read())
        return response

    async def _persist[T](self, attempt: Callable[[bool], Awaitable[T]]) -> T:
        """Try again while the gateway or a service behind it is out of reach, as during a restart."""
        deadline = None
        while True:
            try:
                return await attempt(deadline is None)
            except (aiohttp.ClientSSLError, aiohttp.InvalidURL) as error:
                raise self._unreachable(error) from error
            except (aiohttp.ClientError, TimeoutError, UnavailableError) as error:
                if not api.is_outage(error):
                    raise
                deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
                if time.monotonic() > deadline:
                    raise self._unreachable(error) from error
            await asyncio.sleep(0.2)

    def _unreachable(self, error: Exception) -> UnavailableError:
        if isinstance(error, UnavailableError):
            return UnavailableError(error.message, code=error.code)
        return api.unreachable(self._url, str(error) or type(error).__name__)


def _countdown(wait: float | None) -> Callable[[], float]:
    """How long the next request may be held."""
    deadline = float("inf") if wait is None else time.monotonic() + wait
    return lambda: round(max(min(deadline - time.monotonic(), _POLL_SECONDS), 0), 2)


def _part(text: str) -> str:
    return quote(text, safe="") or "-"
