"""Server-sent events: of one run, and of everything that a user may see."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from hyperframes.gateway.endpoints import Visit, endpoint
from hyperframes.protocol import api, wire
from hyperframes.protocol.errors import HyperFramesError, RejectedError
from hyperframes.sdk import client_events
from hyperframes.sdk.client_link import Event

_MEDIA_TYPE = "text/event-stream"
_PING_SECONDS = 15
_STALLED_SECONDS = 60

EventId = Annotated[int, Meta(ge=0, le=2**53)]


class After(Struct, frozen=True):
    after: Annotated[EventId, Meta(description="Begin after this id. Last-Event-ID takes precedence.")] = 0


@endpoint("GET", "/v1/runs/{run_id}/events", limited=True, produces=_MEDIA_TYPE)
async def watch_run(visit: Visit, run_id: str, query: After) -> Response:
    """Follow a run's log until the run ends. Any replica resumes it from `Last-Event-ID`."""
    try:
        after = msgspec.convert(
            visit.request.headers.get("last-event-id") or query.after, EventId, strict=False
        )
    except msgspec.ValidationError:
        raise RejectedError(
            "Last-Event-ID must be the id of an event of this run", code="bad_request"
        ) from None
    # Read first, so that a run which is not the caller's is an HTTP status and not an empty stream.
    await visit.direct.run(run_id, 0)
    return _EventStream(visit, await visit.direct.event_batches(run_id, after), resumable=True)


@endpoint("GET", "/v1/events", produces=_MEDIA_TYPE)
async def watch_everything(visit: Visit) -> Response:
    """Follow, from now on, the events of the caller's runs and tasks and those that their role may see."""
    return _EventStream(
        visit, client_events.of_user(visit.node, visit.gateway.feed, visit.user), resumable=False
    )


class _EventStream(Response):
    """Events that came together go out in one write, which is what lets a thousand clients keep up."""

    media_type = _MEDIA_TYPE

    def __init__(self, visit: Visit, batches: AsyncGenerator[list[Event]], *, resumable: bool) -> None:
        self._visit, self._batches, self._resumable = visit, batches, resumable
        self.status_code = 200
        self.init_headers({"X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        if scope["method"] == "HEAD":
            return await send(_piece(b"", more=False))
        tasks = [asyncio.create_task(work) for work in (self._relay(send), _ping(send), _departure(receive))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return done.pop().result()

    async def _relay(self, send: Send) -> None:
        """On an error the stream just closes. The client's next attempt then gets the reason, or goes on."""
        sign_in, caller, closing = self._visit.gateway.sign_in, self._visit.caller, b""
        with suppress(HyperFramesError):
            async with aclosing(self._batches) as batches:
                async for batch in batches:
                    sign_in.check(caller)
                    if batch:
                        await send(_piece(b"".join(map(self._text, batch))))
            closing = api.END_OF_LOG + b"\n\n" if self._resumable else b""
        await send(_piece(closing, more=False))

    def _text(self, event: Event) -> bytes:
        head = b"id: %d\n" % event["id"] if self._resumable and "id" in event else b""
        return b"%sevent: %s\ndata: %s\n\n" % (head, event["type"].encode(), wire.to_json(event))


async def _ping(send: Send) -> None:
    """Keeps proxies from closing a quiet stream. It returns if the client has stopped reading."""
    with suppress(TimeoutError):
        while True:
            await asyncio.sleep(_PING_SECONDS)
            await asyncio.wait_for(send(_piece(b": ping\n\n")), _STALLED_SECONDS)


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _piece(body: bytes, *, more: bool = True) -> Message:
    return {"type": "http.response.body", "body": body, "more_body": more}
