"""Server-sent events: of one run, and of everything that a user may see."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from sse_starlette import EventSourceResponse
from starlette.responses import Response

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
    return _stream(visit, visit.direct.events(run_id, after), resumable=True)


@endpoint("GET", "/v1/events", produces=_MEDIA_TYPE)
async def watch_everything(visit: Visit) -> Response:
    """Follow, from now on, the events of the caller's runs and tasks and those that their role may see."""
    return _stream(visit, client_events.of_user(visit.node, visit.gateway.feed, visit.user), resumable=False)


def _stream(visit: Visit, events: AsyncGenerator[Event], *, resumable: bool) -> Response:
    if visit.request.method == "HEAD":
        return Response(media_type=_MEDIA_TYPE)
    lines = _lines(visit, events, resumable)
    return EventSourceResponse(lines, ping=_PING_SECONDS, send_timeout=_STALLED_SECONDS, sep="\n")


async def _lines(visit: Visit, events: AsyncGenerator[Event], resumable: bool) -> AsyncGenerator[bytes]:
    """On an error the stream just closes. The client's next attempt then gets the reason, or goes on."""
    with suppress(HyperFramesError):
        async with aclosing(events):
            count = 0
            async for event in events:
                visit.gateway.sign_in.check(visit.caller)
                head = b"id: %d\n" % event["id"] if resumable and "id" in event else b""
                yield b"%sevent: %s\ndata: %s\n\n" % (head, event["type"].encode(), wire.to_json(event))
                # A long history must not keep other clients waiting.
                if (count := count + 1) % 256 == 0:
                    await asyncio.sleep(0)
        if resumable:
            yield api.END_OF_LOG + b"\n\n"
