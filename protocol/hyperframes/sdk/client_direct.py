"""The client's work on the bus, as one identity or, in the gateway, for one authenticated user.

The SDK's direct client, the HTTP API and gRPC are all thin over this. The engine, the auditor and the memory
service decide what a user may see; the one thing decided here is what a limited token may do.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

import msgspec

from hyperframes.protocol import names, runs, storage
from hyperframes.protocol.api import (
    Cancellation,
    Decision,
    Emitted,
    NewFrame,
    NewRun,
    WorkflowInfo,
    WorkflowList,
)
from hyperframes.protocol.compose import Draft
from hyperframes.protocol.errors import (
    Failure,
    ForbiddenError,
    NotFoundError,
    RejectedError,
    UnavailableError,
)
from hyperframes.protocol.frames import VerifiedFrame, moment
from hyperframes.protocol.runs import RunPage, RunsQuery, RunView, TaskPage, TasksQuery, TaskView
from hyperframes.protocol.storage import ArtifactInfo
from hyperframes.protocol.tokens import Scope
from hyperframes.protocol.wire import User
from hyperframes.sdk import client_events
from hyperframes.sdk.artifacts import ArtifactStore
from hyperframes.sdk.client_answers import Answers
from hyperframes.sdk.client_feed import Feed
from hyperframes.sdk.client_link import Event, Sending, patiently
from hyperframes.sdk.client_roots import Roots
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node

if TYPE_CHECKING:
    from hyperframes.protocol.project import Project

_CONTROL_SECONDS = 30.0
_LONGEST_EVENT_NAME = 256
_RUN_VIEW = msgspec.json.Decoder(RunView)
_ANY_ARTIFACT = {"artifact_id": f"art-{'0' * 16}-{'0' * 32}", "size": 0, "sha256": "0" * 64}


class Direct:
    def __init__(self, node: Node, feed: Feed, user: User | None = None, scope: Scope | None = None) -> None:
        self._node, self._feed, self._user, self._scope = node, feed, user, scope
        self._roots = Roots(node, user)
        self._answers = Answers(node, user)
        self._artifacts = ArtifactStore(node, user=user)

    async def start(self, new: NewRun, sending: Sending, wait: float | None) -> RunView:
        if self._scope and new.workflow not in self._scope.workflows:
            raise self._out_of_scope()
        start = runs.Start(workflow=new.workflow, input=new.input, notify=new.notify)
        draft = await self._roots.draft(names.ENGINE, "start", start, sending)
        header = draft.header
        run_id = runs.run_id(header.context_id)
        if header.resent:
            await self._roots.record(draft)
            return await self._run(run_id, wait)
        if wait == 0:
            await self._node.submit(draft)
        elif replies := await self._ask(draft, wait):
            return _run_in(replies[0])
        else:
            # The run is on record, so its id is owed to the caller even if the engine cannot say more.
            with suppress(UnavailableError):
                return await self._run(run_id, 0)
        return RunView(
            run_id=run_id,
            status="RUNNING",
            workflow=new.workflow,
            user=self._user.id if self._user else self._node.name,
            context_id=header.context_id,
            started_at=moment(header.anchor),
        )

    async def run(self, run_id: str, wait: float | None) -> RunView:
        await self._check_run(run_id)
        return await self._run(run_id, wait)

    async def runs(self, query: RunsQuery) -> RunPage:
        self._check_unlimited()
        return await self._read("runs", query, RunPage)

    async def events(self, run_id: str, after: int) -> AsyncGenerator[Event]:
        async with aclosing(await self.event_batches(run_id, after)) as batches:
            async for batch in batches:
                for event in batch:
                    yield event

    async def event_batches(self, run_id: str, after: int) -> AsyncGenerator[list[Event]]:
        await self._check_run(run_id)
        return client_events.of_run(self._node, self._feed, self._user, run_id, after)

    async def tasks(self, query: TasksQuery) -> TaskPage:
        self._check_unlimited()
        return await self._read("tasks", query, TaskPage)

    async def task(self, confirm_id: str) -> TaskView:
        self._check_unlimited()
        runs.root_of(confirm_id)
        return await self._read("task", runs.TaskQuery(confirm_id), TaskView)

    async def decide(self, confirm_id: str, decision: Decision, sending: Sending) -> RunView:
        given = [value for value in (decision.data, decision.form, decision.result) if value is not None]
        if len(given) > 1:
            raise RejectedError("give only one of `data`, `form` and `result`", code="bad_request")
        shown_hash = decision.shown_hash or await self._shown_hash(confirm_id, sending)
        operation, data = decision.operation.upper(), given[0] if given else None
        decide = runs.Decide(confirm_id, operation, shown_hash, decision.target, decision.comment, data)
        return await self._control("decide", confirm_id, decide, sending)

    async def signal(self, run_id: str, event: str, body: Any, sending: Sending) -> RunView:
        if not 0 < len(event) <= _LONGEST_EVENT_NAME:
            message = f"an event's name has 1 to {_LONGEST_EVENT_NAME} characters"
            raise RejectedError(message, code="bad_request")
        return await self._control("signal", run_id, runs.Signal(run_id, event, body), sending)

    async def cancel(self, run_id: str, cancellation: Cancellation, sending: Sending) -> RunView:
        return await self._control("cancel", run_id, runs.Cancel(run_id, cancellation.comment), sending)

    async def retry(self, run_id: str, sending: Sending) -> RunView:
        return await self._control("retry", run_id, runs.Retry(run_id), sending)

    async def emit(self, new: NewFrame, sending: Sending, wait: float | None) -> Emitted:
        if new.receiver == names.ENGINE:
            raise RejectedError("the engine is not an agent; start a run instead", code="unknown_receiver")
        await self._check_skill(new.receiver, new.skill)
        if new.notify is None:
            draft = await self._roots.draft(new.receiver, new.skill, new.payload, sending)
            draft.header.version, draft.header.metadata = new.version, new.metadata
        elif new.version or new.metadata:
            message = "with `notify` the engine sends the request, so leave out `version` and `metadata`"
            raise RejectedError(message, code="bad_request")
        else:
            start = runs.Start(receiver=new.receiver, skill=new.skill, payload=new.payload, notify=new.notify)
            draft = await self._roots.draft(names.ENGINE, "start", start, sending)
        header = draft.header
        if header.resent:
            return await self._frame(await self._roots.record(draft), wait)
        if wait == 0:
            await self._node.submit(draft)
        elif replies := await self._ask(draft, wait):
            return await self._answers.show(header, new.skill, replies, complete=True)
        else:
            with suppress(UnavailableError):
                return await self._frame(header.frame_id, 0)
        return await self._answers.show(header, new.skill, [], complete=False)

    async def frame(self, frame_id: str, wait: float | None) -> Emitted:
        return await self._frame(frame_id, wait, itself=True)

    async def upload(self, content: AsyncIterable[bytes], name: str, media_type: str) -> ArtifactInfo:
        try:
            # The memory service would refuse these only after the last byte.
            msgspec.convert(_ANY_ARTIFACT | {"name": name, "media_type": media_type}, ArtifactInfo)
        except msgspec.ValidationError as error:
            message = (
                f"a file needs a name of up to 255 characters and a media type such as text/csv: {error}"
            )
            raise RejectedError(message, code="bad_request") from error
        return await self._artifacts.put(content, name=name, media_type=media_type)

    async def download(self, artifact_id: str, run_id: str | None) -> AsyncGenerator[bytes]:
        _, content = await self.open(artifact_id, run_id)
        async for chunk in content:
            yield chunk

    async def open(self, artifact_id: str, run_id: str | None) -> tuple[ArtifactInfo, AsyncIterable[bytes]]:
        """An artifact of the user's own, or one that this run or task shows them."""
        try:
            msgspec.convert(artifact_id, storage.ArtifactId)
        except msgspec.ValidationError:
            raise NotFoundError("this is not the id of an artifact; copy it whole") from None
        shown = False
        if run_id and self._user and not self._scope:
            runs.root_of(run_id)
            shown = await self._read("artifact", runs.ArtifactQuery(artifact_id, run_id), bool)
        manifest = await self._artifacts.stat(artifact_id, shown=shown)
        return manifest.info, self._artifacts.stream(artifact_id, shown=shown)

    async def workflows(self) -> WorkflowList:
        return WorkflowList(
            [
                WorkflowInfo(flow.id, flow.name, flow.description, flow.input_schema)
                for _, flow in sorted((await self.project()).workflows.items())
                if self._scope is None or flow.id in self._scope.workflows
            ]
        )

    async def project(self) -> Project:
        """Few requests need it, and its models take long enough to import that others would notice."""
        await asyncio.to_thread(import_module, "hyperframes.protocol.project")
        try:
            await asyncio.wait_for(self._node.project.caught_up(), _CONTROL_SECONDS)
        except TimeoutError:
            message = "the published workflows cannot be read; see `hyperframes status`"
            raise UnavailableError(message, code="router_down") from None
        return self._node.project.current

    async def _run(self, run_id: str, wait: float | None) -> RunView:
        context_id, query = runs.context_of(run_id), runs.RunQuery(run_id)
        if wait != 0:
            async with self._feed.at_most(wait), self._feed.watch(context_id) as watcher:
                while not watcher.closed:
                    run = await patiently(lambda: self._read("run", query, RunView))
                    if run.status in runs.ENDED:
                        return run
                    await client_events.possible_end(watcher)
        return await self._read("run", query, RunView)

    async def _frame(self, frame_id: str, wait: float | None, *, itself: bool = False) -> Emitted:
        request = await self._answers.request(frame_id)
        receiver, skill = self._answers.addressee(request)
        await self._check_skill(receiver, skill)
        if wait != 0 and request.header.kind == "request":
            async with self._feed.at_most(wait):
                await self._answers.wait(frame_id)
        replies, complete = await self._answers.so_far(request)
        return await self._answers.show(request.header, skill, replies, complete, request if itself else None)

    async def _ask(self, draft: Draft, wait: float | None) -> list[VerifiedFrame] | None:
        """None if the request is on record and the wait is over."""
        async with self._feed.at_most(None):
            try:
                return await self._node.ask(draft, wait)
            except UnavailableError as error:
                if error.code != "no_reply":
                    raise
                return None
        # The feed closed, perhaps even before the router had answered.
        if await Ledger(self._node).frames([draft.header.frame_id]):
            return None
        raise UnavailableError("this process is stopping; send the request again", code="stopping")

    async def _control(self, skill: str, about: str, payload: Any, sending: Sending) -> RunView:
        self._check_unlimited()
        context_id = runs.context_of(about)
        draft = await self._roots.draft(names.ENGINE, skill, payload, sending)
        draft.header.about = context_id
        replies = None
        if draft.header.resent:
            frame_id = await self._roots.record(draft)
            async with self._feed.at_most(_CONTROL_SECONDS):
                replies = await self._answers.wait(frame_id)
        else:
            replies = await self._ask(draft, _CONTROL_SECONDS)
        if replies is None:
            message = f"the {skill} is on record and will take effect, but the engine has not answered yet"
            raise UnavailableError(f"{message}; see `hyperframes status`", code="no_reply")
        return _run_in(replies[0])

    async def _shown_hash(self, confirm_id: str, sending: Sending) -> str:
        """A repeated decision finds its task closed, so it takes the hash that it gave the first time."""
        if sending.key is not None and not sending.fresh:
            earlier = await self._roots.earlier(sending)
            if earlier and earlier.header.skill == "decide" and earlier.record.payload:
                return str(earlier.payload()["shown_hash"])
        return (await self.task(confirm_id)).shown_hash

    async def _read[T](self, op: str, query: Any, shape: type[T]) -> T:
        return (await self._node.call(names.ENGINE, op, query, user=self._user)).args(shape)

    async def _check_run(self, run_id: str) -> None:
        if self._scope and (await self._run(run_id, 0)).workflow not in self._scope.workflows:
            raise self._out_of_scope()

    async def _check_skill(self, receiver: str, skill: str) -> None:
        if self._scope is None or f"{receiver}.{skill}" in self._scope.skills:
            return
        if skill not in self._scope.skills or (await self.project()).resolve_skill(skill).agent != receiver:
            raise self._out_of_scope()

    def _check_unlimited(self) -> None:
        if self._scope:
            raise self._out_of_scope()

    def _out_of_scope(self) -> ForbiddenError:
        allowed = (*self._scope.skills, *self._scope.workflows) if self._scope else ()
        return ForbiddenError(f"this token is limited to {', '.join(allowed)}", code="limited_token")


def _run_in(reply: VerifiedFrame) -> RunView:
    if reply.header.status == "error":
        raise msgspec.json.decode(reply.body, type=Failure).error()
    if reply.header.status == "skipped":
        raise RejectedError(f"a rule skipped this request: {reply.metadata.get('reason')}", code="skipped")
    return _RUN_VIEW.decode(reply.body)
