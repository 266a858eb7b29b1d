"""Turning the frames that the ledger delivers into inputs. A message is acked once all of them are committed."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from hyperframes.engine import archive, bulk, replies
from hyperframes.engine.control import Controls
from hyperframes.engine.core.inputs import Begin
from hyperframes.engine.core.plans import Definition
from hyperframes.engine.core.state import Origin, Tree, Value
from hyperframes.engine.desk import Desk, Done, Job, Seed, redis_down
from hyperframes.engine.store import OUTAGE
from hyperframes.protocol import compose, wire
from hyperframes.protocol.errors import HyperFramesError, RejectedError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.project import Project
from hyperframes.protocol.runs import Start
from hyperframes.protocol.workflows import Workflow
from hyperframes.sdk.bus import now
from hyperframes.sdk.consumer import Countdown, Delivery
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node

_YOUNG_MS = 60_000
"""While a start is this young, the tombstone of its run would still be there to stop a duplicate."""
_RELOAD_MS = 3000
"""How long this replica's copy of the project may lag behind the router's."""
_AGAIN_SECONDS = 0.25
_TROUBLE_SECONDS = 30.0

_START = msgspec.json.Decoder(Start)


class Intake:
    def __init__(self, node: Node, desk: Desk, controls: Controls, is_open: Callable[[int], bool]) -> None:
        self._node, self._desk, self._controls, self._is_open = node, desk, controls, is_open
        self._ledger = Ledger(node)
        self._project: Project | None = None
        self._versions: list[str] = []
        self._definitions: dict[tuple[str | None, ...], Definition] = {}

    def take(self, delivery: Delivery) -> None:
        if not self._is_open(delivery.partition):
            return delivery.nak(_AGAIN_SECONDS)
        countdown, again = Countdown(delivery), delivery.doubtful

        def done(_: Tree | None = None, error: HyperFramesError | None = None) -> None:
            countdown.done(0 if error is None else _AGAIN_SECONDS if error.retryable else _TROUBLE_SECONDS)

        for frame in delivery.frames:
            header = frame.header
            if header.kind == "reply":
                tree_id, wait_id = replies.address(frame)
                if not tree_id:
                    done()
                    continue
                if not bulk.is_spilled(frame):
                    self._desk.submit(tree_id, Job(replies.read(frame, wait_id, repeated=again), done))
                    continue
            elif header.skill == "start" and self._is_plainly_new(frame):
                self._desk.submit(archive.tree_of(frame), self._begin(frame, done))
                continue
            self._node.spawn(self._take_slowly(frame, again, done))
        return None

    def _is_plainly_new(self, frame: VerifiedFrame) -> bool:
        header = frame.header
        young = not header.resent and now() - header.anchor < _YOUNG_MS
        return young and not self._lags_behind(frame)

    def _lags_behind(self, frame: VerifiedFrame) -> bool:
        """Whether the router has a version of the project that this replica has not yet read."""
        if (project := self._node.project.current) is not self._project:
            self._project, self._definitions = project, {}
            self._versions = [*self._versions[-8:], project.digest]
        seal = frame.seal
        # A withdrawal brings an earlier version back, so having known one is no proof of being ahead.
        is_ahead = seal.rule_set in self._versions and self._node.project.as_of > seal.received_at
        return seal.rule_set != project.digest and not is_ahead

    async def _take_slowly(self, frame: VerifiedFrame, again: bool, done: Done) -> None:
        try:
            submit = await self._prepare(frame, again=again, replayed=False)
            await submit()
            done(None, None)
        except HyperFramesError as error:
            done(None, error)
        except OUTAGE:
            done(None, redis_down())

    async def replay(self, frames: list[VerifiedFrame]) -> None:
        """Apply frames again, in their order, to a store that may have lost what they did."""
        prepared = await asyncio.gather(
            *(self._prepare(frame, again=True, replayed=True) for frame in frames)
        )
        for outcome in await asyncio.gather(*(submit() for submit in prepared), return_exceptions=True):
            # A run that cannot take its frame has been logged, and must not hold up the partition.
            if isinstance(outcome, BaseException) and not isinstance(outcome, RejectedError):
                raise outcome

    async def _prepare(
        self, frame: VerifiedFrame, *, again: bool, replayed: bool
    ) -> Callable[[], Awaitable[None]]:
        """Look up what must be known first. What it gives hands the frame's input to the desk."""
        job: Job | None = None
        if frame.header.kind == "reply":
            tree_id, wait_id = replies.address(frame)
            job = (
                Job(await replies.read_whole(self._node, frame, wait_id, repeated=again)) if tree_id else None
            )
        elif frame.header.skill == "start":
            tree_id, job = archive.tree_of(frame), await self._begin_slowly(frame)
        else:
            # A refusal leaves no trace in the run, and what was refused once must not take effect later.
            answers = (
                await self._ledger.replies([frame.header.frame_id]) if again or frame.header.resent else []
            )
            if not answers or answers[0].header.status == "ok":
                return lambda: self._controls.obey(frame, replayed=replayed, promised=bool(answers))

        async def submit() -> None:
            if job is not None:
                job.replayed = replayed
                await self._desk.settle(tree_id, job, lambda _: None)

        return submit

    async def _begin_slowly(self, frame: VerifiedFrame) -> Job | None:
        while self._lags_behind(frame) and now() < frame.seal.received_at + _RELOAD_MS:
            await asyncio.sleep(0.05)
        return (
            None if await archive.latest(self._ledger, archive.tree_of(frame)) else self._begin(frame, None)
        )

    def _begin(self, frame: VerifiedFrame, done: Done | None) -> Job:
        header, start = frame.header, _START.decode(frame.body)
        definition = self._definition(start)
        origin = Origin(
            id=archive.tree_of(frame),
            anchor=header.anchor,
            user=frame.seal.user,
            definition=definition.hash,
            start=compose.parent(frame),
            notify=start.notify,
            schedule=start.schedule if header.sender == self._node.name else None,
            traceparent=header.traceparent,
        )
        content = wire.to_json(start.input if start.workflow else start.payload)
        given = Value(content, (), replies.storable(header.metadata))
        return Job(Begin(given, header.artifacts), done, Seed(definition, origin))

    def _definition(self, start: Start) -> Definition:
        project, key = self._node.project.current, (start.workflow, start.receiver, start.skill)
        if project is not self._project:
            return _define(project, start)
        if key not in self._definitions:
            self._definitions[key] = _define(project, start)
        return self._definitions[key]


def _define(project: Project, start: Start) -> Definition:
    if start.workflow is None:
        return Definition.of_one_task(f"{start.receiver}.{start.skill}")
    try:
        return Definition(project.workflow(start.workflow).id, project.workflows)
    except RejectedError as error:
        # It was removed after the router took the start. The run is owed an end all the same.
        failing = {"id": "start", "type": "FAIL", "code": error.code, "message": error.message}
        return Definition(
            start.workflow,
            {start.workflow: Workflow.model_validate({"id": start.workflow, "activities": [failing]})},
        )
