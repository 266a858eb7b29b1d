"""What a client needs of the platform, whether it reaches it over the bus or through a gateway."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import msgspec

from hyperframes.protocol.api import Cancellation, Decision, Emitted, NewFrame, NewRun, WorkflowList
from hyperframes.protocol.errors import RejectedError, UnavailableError
from hyperframes.protocol.runs import RunPage, RunsQuery, RunView, TaskPage, TasksQuery, TaskView
from hyperframes.protocol.storage import ArtifactInfo

Event = dict[str, Any]
"""An event of a run. One from its log has an `id`; a skill's live progress has none."""


def _as_json(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_ENCODER = msgspec.json.Encoder(enc_hook=_as_json)


def encode(value: Any) -> bytes:
    """A caller's value as JSON. It may hold Pydantic models, dataclasses, dates and decimals."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        message = f"this cannot be sent as JSON ({error}); pass a file with `files=`"
        raise RejectedError(message, code="bad_request") from error


async def patiently[T](read: Callable[[], Awaitable[T]]) -> T:
    """A read that is part of a wait, and so outlasts the restart of whichever service answers it."""
    while True:
        with suppress(UnavailableError):
            return await read()
        await asyncio.sleep(0.5)


class Sending(NamedTuple):
    """How a request is sent."""

    key: str | None = None
    """The idempotency key."""
    fresh: bool = False
    """The key was made for this very attempt, so there is no earlier use of it to look up."""
    traceparent: str | None = None


class Link(Protocol):
    """`wait` is in seconds, with None for as long as it takes. When it is up, the answer is how things stand."""

    async def start(self, new: NewRun, sending: Sending, wait: float | None) -> RunView: ...

    async def run(self, run_id: str, wait: float | None) -> RunView: ...

    async def runs(self, query: RunsQuery) -> RunPage: ...

    def events(self, run_id: str, after: int) -> AsyncGenerator[Event]: ...

    async def tasks(self, query: TasksQuery) -> TaskPage: ...

    async def task(self, confirm_id: str) -> TaskView: ...

    async def decide(self, confirm_id: str, decision: Decision, sending: Sending) -> RunView: ...

    async def signal(self, run_id: str, event: str, body: Any, sending: Sending) -> RunView: ...

    async def cancel(self, run_id: str, cancellation: Cancellation, sending: Sending) -> RunView: ...

    async def retry(self, run_id: str, sending: Sending) -> RunView: ...

    async def emit(self, new: NewFrame, sending: Sending, wait: float | None) -> Emitted: ...

    async def frame(self, frame_id: str, wait: float | None) -> Emitted: ...

    async def upload(self, content: AsyncIterable[bytes], name: str, media_type: str) -> ArtifactInfo: ...

    def download(self, artifact_id: str, run_id: str | None) -> AsyncGenerator[bytes]: ...

    async def workflows(self) -> WorkflowList: ...
