"""`Client`: start runs, emit frames and answer tasks from any Python program."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from contextlib import aclosing
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import Any, Protocol, Self

from msgspec import structs

from hyperframes.protocol import api, names, wire
from hyperframes.protocol.api import Cancellation, Decision, Emitted, NewFrame, NewRun, WorkflowInfo
from hyperframes.protocol.errors import RejectedError, SetupError, UnavailableError
from hyperframes.protocol.frames import Frame
from hyperframes.protocol.runs import ENDED, RunsQuery, RunView, Status, TasksQuery, TaskView
from hyperframes.protocol.storage import ArtifactInfo
from hyperframes.sdk.artifacts import chunks_of
from hyperframes.sdk.client_direct import Direct
from hyperframes.sdk.client_feed import Feed
from hyperframes.sdk.client_link import Event, Link, Sending, encode
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings

REPLY_SECONDS = 1800.0
"""How long a reply is waited for by default, which is how long a skill may take by default."""
_PAGE = 200

AnyPath = str | PathLike[str]
Files = Mapping[str, AnyPath]


class _Identified(Protocol):
    @property
    def artifact_id(self) -> str: ...


ArtifactLike = _Identified | Mapping[str, Any] | str
"""An artifact, its JSON form, or its id."""


class Client:
    """Use it as `async with Client.connect() as client`, or await `connect()` and later `close()`.

    A refusal raises a `HyperFramesError`. A run that fails, or a skill that does, is a result with a `status`.
    With the same `idempotency_key`, a call does its work once however often and late it is repeated.
    """

    def __init__(self, settings: Settings, url: str | None, token: str | None) -> None:
        self._settings, self._url, self._token = settings, url, token
        self._opened: Link | None = None
        self._close: Callable[[], Awaitable[None]] | None = None

    @classmethod
    def connect(
        cls,
        *,
        project: AnyPath | None = None,
        url: str | None = None,
        token: str | None = None,
        sender: str | None = None,
    ) -> Self:
        """Through a gateway if there is a URL or a token, here or in the environment; else straight to the bus."""
        folder = None if project is None else Path(project)
        settings = Settings.of(names.LOCAL, folder)
        settings = Settings.of(sender or settings.get("SENDER") or names.LOCAL, folder)
        return cls(settings, url or settings.get("URL"), token or settings.get("TOKEN"))

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if self._opened is not None:
            return self
        if self._token:
            from hyperframes.sdk.client_http import Remote

            remote = Remote(self._url or self._settings.require_stack().url, self._token)
            self._opened, self._close = remote, remote.close
        elif self._url:
            raise SetupError("a gateway needs a token; set HYPERFRAMES_TOKEN", code="no_token")
        else:
            if not self._settings.get("NATS_URL"):
                self._settings.require_stack()
            node = await Node.connect(self._settings)
            self._opened, self._close = Direct(node, Feed(node)), node.close
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        close, self._opened, self._close = self._close, None, None
        if close:
            await close()

    async def start(
        self,
        workflow: str,
        input: Any = None,
        *,
        files: Files | None = None,
        notify: str | None = None,
        idempotency_key: str | None = None,
        traceparent: str | None = None,
    ) -> RunView:
        """Start a run, and return once it is on record. Each of `files` becomes an artifact at `input.NAME`."""
        new = NewRun(workflow, await self._with_files(input, files), notify)
        return await self._whole(await self._link.start(new, Sending(idempotency_key, False, traceparent), 0))

    async def run(
        self,
        workflow: str,
        input: Any = None,
        *,
        files: Files | None = None,
        notify: str | None = None,
        idempotency_key: str | None = None,
        traceparent: str | None = None,
        timeout: float | None = None,
    ) -> RunView:
        """Start a run and wait for its end. After `timeout` seconds this raises, and the run goes on."""
        new = NewRun(workflow, await self._with_files(input, files), notify)
        run = await self._link.start(new, Sending(idempotency_key, False, traceparent), timeout)
        return await self._whole(_ended(run))

    async def get(self, run_id: str, *, wait: float = 0) -> RunView:
        """The run as it stands, once it has ended or `wait` seconds have passed."""
        return await self._whole(await self._link.run(run_id, wait))

    async def wait(self, run_id: str, *, timeout: float | None = None) -> RunView:
        """The run once it has ended."""
        return await self._whole(_ended(await self._link.run(run_id, timeout)))

    async def runs(
        self,
        *,
        status: Status | None = None,
        workflow: str | None = None,
        user: str | None = None,
        limit: int = 50,
    ) -> list[RunView]:
        """Runs in progress, newest first, and then those that ended. Their outputs are left out."""
        found: list[RunView] = []
        query = RunsQuery(status=status, workflow=workflow, user=user, limit=min(limit, _PAGE))
        while len(found) < limit:
            page = await self._link.runs(query)
            found += page.runs
            if page.cursor is None:
                break
            query = structs.replace(query, cursor=page.cursor)
        return found[:limit]

    def events(self, run_id: str, *, after: int = 0) -> AsyncGenerator[Event]:
        """The run's log after that id, with live progress in between, until the run ends."""
        return self._link.events(run_id, after)

    async def tasks(self, run_id: str | None = None, *, limit: int = 1000) -> list[TaskView]:
        """The open tasks that the caller may decide, oldest first."""
        found: list[TaskView] = []
        query = TasksQuery(run_id=run_id, limit=min(limit, _PAGE))
        while len(found) < limit:
            page = await self._link.tasks(query)
            found += page.tasks
            if page.cursor is None:
                break
            query = structs.replace(query, cursor=page.cursor)
        return found[:limit]

    async def decide(
        self,
        task: TaskView | str,
        operation: str,
        *,
        target: str | None = None,
        comment: str | None = None,
        data: Any = None,
        idempotency_key: str | None = None,
    ) -> RunView:
        """Answer a task, given as listed or by its confirmId. `data` fills its form, or supplies a result."""
        confirm_id, shown = (task, None) if isinstance(task, str) else (task.confirm_id, task.shown_hash)
        decision = Decision(operation, target, comment, data, shown_hash=shown)
        return await self._whole(await self._link.decide(confirm_id, decision, Sending(idempotency_key)))

    async def signal(
        self, run_id: str, event: str, body: Any = None, *, idempotency_key: str | None = None
    ) -> RunView:
        """Deliver an outside event. One that comes early is kept for its wait."""
        return await self._whole(await self._link.signal(run_id, event, body, Sending(idempotency_key)))

    async def cancel(self, run_id: str, *, comment: str | None = None) -> RunView:
        return await self._link.cancel(run_id, Cancellation(comment), Sending())

    async def retry(self, run_id: str) -> RunView:
        """Take a failed run up again at the step that failed."""
        return await self._link.retry(run_id, Sending())

    async def emit(
        self,
        agent: str,
        skill: str,
        payload: Any = None,
        *,
        files: Files | None = None,
        version: str | None = None,
        metadata: Mapping[str, wire.Scalar] | None = None,
        notify: str | None = None,
        idempotency_key: str | None = None,
        traceparent: str | None = None,
        timeout: float | None = REPLY_SECONDS,
    ) -> list[Frame]:
        """Send one frame and wait for its replies: the agent's own, then those that rules added."""
        new = NewFrame(
            agent, skill, await self._with_files(payload, files), version, {**(metadata or {})}, notify
        )
        return await self._replies(
            await self._link.emit(new, Sending(idempotency_key, False, traceparent), timeout)
        )

    async def send(
        self,
        agent: str,
        skill: str,
        payload: Any = None,
        *,
        files: Files | None = None,
        version: str | None = None,
        metadata: Mapping[str, wire.Scalar] | None = None,
        notify: str | None = None,
        idempotency_key: str | None = None,
        traceparent: str | None = None,
    ) -> str:
        """Like `emit`, but return the frame's id once it is on record. `replies` takes that id."""
        new = NewFrame(
            agent, skill, await self._with_files(payload, files), version, {**(metadata or {})}, notify
        )
        return (await self._link.emit(new, Sending(idempotency_key, False, traceparent), 0)).frame_id

    async def replies(self, frame_id: str, *, timeout: float | None = REPLY_SECONDS) -> list[Frame]:
        """The replies to a frame that was sent at any time, by any process of the same user."""
        return await self._replies(await self._link.frame(frame_id, timeout))

    async def upload(
        self, source: AnyPath | bytes, *, name: str | None = None, media_type: str | None = None
    ) -> ArtifactInfo:
        """Store a file, or bytes. Put the result anywhere in an input or a payload."""
        content = source if isinstance(source, bytes) else _readable(Path(source))
        name = name or (content.name if isinstance(content, Path) else "data")
        return await self._link.upload(chunks_of(content), name, media_type or api.media_type_of(name))

    async def read(self, artifact: ArtifactLike, *, run_id: str | None = None) -> bytes:
        """An artifact's content. For one of someone else's, name the run or task that shows it to you."""
        return b"".join([chunk async for chunk in self._link.download(_id_of(artifact), run_id)])

    async def download(self, artifact: ArtifactLike, path: AnyPath, *, run_id: str | None = None) -> Path:
        """Stream an artifact into a file, which appears only once it is whole."""
        target = Path(path)
        partial = target.with_name(f".{token_hex(8)}.part")
        try:
            with partial.open("xb") as file:
                async with aclosing(self._link.download(_id_of(artifact), run_id)) as chunks:
                    async for chunk in chunks:
                        await asyncio.to_thread(file.write, chunk)
            return partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    async def workflows(self) -> list[WorkflowInfo]:
        return (await self._link.workflows()).workflows

    @property
    def _link(self) -> Link:
        if self._opened is None:
            raise SetupError("the client is not open; use `async with Client.connect() as client`")
        return self._opened

    async def _with_files(self, value: Any, files: Files | None) -> Any:
        value = {} if value is None else value
        if not files:
            return value
        fields = wire.PAYLOAD.decode(encode(value))
        if not isinstance(fields, dict) or fields.keys() & files.keys():
            message = "with `files`, the input must be an object that has none of their names"
            raise RejectedError(message, code="bad_request")
        paths = {name: _readable(Path(path)) for name, path in files.items()}
        return fields | {name: await self.upload(path) for name, path in paths.items()}

    async def _whole(self, run: RunView) -> RunView:
        output = await self._unspilled(run.output, run.run_id)
        return run if output is run.output else structs.replace(run, output=output)

    async def _replies(self, sent: Emitted) -> list[Frame]:
        if not sent.complete:
            message = f"{sent.frame_id} is on record and not yet answered; ask later with client.replies(id)"
            raise UnavailableError(message, code="no_reply")
        return [structs.replace(r, payload=await self._unspilled(r.payload, None)) for r in sent.replies]

    async def _unspilled(self, value: Any, run_id: str | None) -> Any:
        if not (spills := api.spills_in(value)):
            return value
        return api.unspill(value, {held.artifact_id: await self.read(held, run_id=run_id) for held in spills})


def _ended(run: RunView) -> RunView:
    if run.status not in ENDED:
        message = f"run {run.run_id} is still {run.status}; follow it with client.wait(run_id)"
        raise UnavailableError(message, code="still_running")
    return run


def _readable(path: Path) -> Path:
    """Opening it here gives the system's own error, and before anything is sent."""
    if not path.is_fifo():
        path.open("rb").close()
    return path


def _id_of(artifact: ArtifactLike) -> str:
    if isinstance(artifact, Mapping):
        return str(artifact["artifact_id"])
    return artifact if isinstance(artifact, str) else artifact.artifact_id
