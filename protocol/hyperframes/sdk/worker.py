"""Runs an agent's skills on the frames that the ledger delivers.

A task is acked only after its reply has a receipt, so a crash costs a second run with the same idempotency
key and never a lost task. A task that may have been seen before is first checked for a reply on record.
"""

import asyncio
import os
import shutil
import tempfile
import time
import traceback
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from hyperframes.protocol import compose, ids, names, storage, wire
from hyperframes.protocol.calls import Call, Cancel, Progress
from hyperframes.protocol.compose import Draft
from hyperframes.protocol.documents import ProjectError, suggestion
from hyperframes.protocol.errors import (
    Failure,
    HyperFramesError,
    RejectedError,
    SetupError,
    SkillError,
    UnavailableError,
)
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.storage import Entry
from hyperframes.protocol.team import load_team
from hyperframes.sdk.agent import Agent
from hyperframes.sdk.artifacts import ArtifactStore
from hyperframes.sdk.bus import now
from hyperframes.sdk.consumer import Consumer, Countdown, Delivery
from hyperframes.sdk.context import Artifact, Context
from hyperframes.sdk.lifecycle import DRAIN_SECONDS
from hyperframes.sdk.node import Node
from hyperframes.sdk.pace import Pace
from hyperframes.sdk.relapses import Relapses
from hyperframes.sdk.watch import ProjectWatch

_SPILLED = b'{"%s":' % storage.SPILLED.encode()
_CANCELS_REMEMBERED = 10_000
_MOST_THREADS = 10_000
_HOARDING_SECONDS = 2.0


class _Queued(NamedTuple):
    """The tasks of one message that have not been started."""

    tasks: deque[VerifiedFrame]
    countdown: Countdown
    since: float


class Worker:
    def __init__(self, agent: Agent, node: Node) -> None:
        self.loop = asyncio.get_running_loop()
        self.scratch_root = _scratch_root(node.settings.get("SCRATCH"))
        self._agent, self._node = agent, node
        self.log = node.log
        self._verbose = node.settings.get("LOG_LEVEL") == "debug"
        self._durations = node.metrics.histogram(
            "agent_skill_duration_seconds", "How long skills ran.", "agent", "skill"
        )
        self._team = ProjectWatch(node.settings.project, partial(load_team, only=node.name), node.log)
        # The consumer bounds the work; the pool only makes a thread when none is idle.
        self._threads = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="skill")
        self._running: dict[str, tuple[VerifiedFrame, asyncio.Task[None]]] = {}
        self._cancelled: dict[str, None] = {}
        self._waiting: deque[_Queued] = deque()
        """Quick tasks for which there is no room yet, since they came several to a message."""
        self._seen: set[str] = set()
        """The tasks that were running at the last heartbeat."""
        self._relapses, self._pace = Relapses(node), Pace()
        self._consumer = Consumer(node, self._take, 0)
        self._consumer.is_full = lambda: bool(self._waiting)

    async def serve(self) -> None:
        node, consumer = self._node, self._consumer
        self._check_contract()
        for starter in self._agent.starters:
            await asyncio.to_thread(starter)
        self._resize()
        self._team.on_change.append(self._resize)
        node.quick = self._quick
        await node.hear(self._told)
        await consumer.start()
        node.spawn(self._team.follow())
        node.spawn(self._enforce_deadlines())
        node.ready()
        await node.stopping.wait()
        self._hand_back(keep=0)
        if not await consumer.drain(DRAIN_SECONDS):
            for delivery in list(consumer.held.values()):
                delivery.nak()

    def store(self, task: VerifiedFrame) -> ArtifactStore:
        return ArtifactStore(self._node, task=task)

    def progress(self, task: VerifiedFrame, progress: Progress) -> None:
        self._node.cast("progress", "progress", progress, grant=task.sealed)

    async def entry(self, task: VerifiedFrame, op: str, entry: Entry) -> Any:
        answer = await self._node.call(names.MEMORY, f"memory.{op}", entry, grant=task.sealed, patience=30)
        return wire.PAYLOAD.decode(answer.raw_args)

    async def emit(
        self, task: VerifiedFrame, receiver: str, skill: str, payload: bytes
    ) -> list[VerifiedFrame]:
        # A re-run of the task asks with the same id, and gets the reply that is on record.
        seed = f"{task.header.frame_id} {receiver} {skill} {payload.decode()}"
        draft = compose.follow(
            self._node.name, task, seed=seed, receiver=receiver, skill=skill, payload=payload, now=now()
        )
        draft.header.resent = True
        draft.header.artifacts = self._grantable(payload, task, [])
        return await self._node.ask(draft)

    def _check_contract(self) -> None:
        team, name = self._team.current, self._node.name
        if name not in team.agents:
            raise SetupError(f"{name} has no contract in agents.yaml; {suggestion(name, team.agents)}")
        if breaches := self._agent.breaches(team.agents[name]):
            raise ProjectError([team.problem(name, ("skills", skill), how) for skill, how in breaches])

    def _quick(self) -> tuple[str, ...]:
        before, self._seen = self._seen, set(self._running)
        return self._pace.quick({self._running[frame_id][0].header.skill for frame_id in before & self._seen})

    def _resize(self) -> None:
        if contract := self._team.current.agents.get(self._node.name):
            self._consumer.capacity = contract.concurrency

    def _take(self, delivery: Delivery) -> None:
        self._waiting.append(_Queued(deque(delivery.frames), Countdown(delivery), time.monotonic()))
        self._start_waiting()

    def _start_waiting(self) -> None:
        while self._waiting and len(self._running) < self._consumer.capacity:
            tasks, countdown, _ = self._waiting[0]
            task = tasks.popleft()
            if not tasks:
                self._waiting.popleft()
            frame_id = task.header.frame_id
            if task.header.kind != "request" or frame_id in self._running or self._expired(task):
                countdown.done()
                continue
            work = self.loop.create_task(self._work(task, countdown.delivery))
            self._running[frame_id] = task, work
            work.add_done_callback(partial(self._done, task, countdown))

    def _hand_back(self, keep: int) -> None:
        """Let other replicas have the tasks that wait here, but for those of the first `keep` messages."""
        while len(self._waiting) > keep:
            tasks, countdown, _ = self._waiting.pop()
            for _task in tasks:
                countdown.done(again_in_seconds=0.01)

    def _done(self, task: VerifiedFrame, countdown: Countdown, work: asyncio.Task[None]) -> None:
        del self._running[task.header.frame_id]
        if error := None if work.cancelled() else work.exception():
            self.log.about(task).crash("task_crashed", error)
        countdown.done(again_in_seconds=5 if error else 0)
        self._start_waiting()

    async def _work(self, task: VerifiedFrame, delivery: Delivery) -> None:
        asked = task.header
        if asked.frame_id in self._cancelled:
            return
        # Another copy of a quick task may have been sent, and even answered, while this one was held up.
        if late := asked.quick and abs(now() + self._node.clock_offset_ms - asked.timestamp) > wire.QUICK_MS:
            self._pace.came_late(asked.skill)
        if (delivery.doubtful or asked.resent or late) and await _patiently(partial(self._answered, task)):
            return
        context = Context(task, self)
        status: Literal["ok", "error"] = "ok"
        began = time.perf_counter()
        try:
            async with self._relapses.guard(task) if delivery.redelivered else nullcontext():
                payload = await self._perform(task, context)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (current := asyncio.current_task()) and current.cancelling():
                raise
            status, payload = "error", wire.to_json(self._explain(task, error))
        finally:
            context.wipe()
            taken = time.perf_counter() - began
            self._durations.observe((self._node.name, asked.skill), taken, asked.frame_id)
            self._pace.observe(asked.skill, taken)
        if self._verbose:
            context.log.info("skill_finished", skill=asked.skill, status=status, seconds=round(taken, 4))
        await self._reply(task, self._draft(task, context, payload, status))

    async def _answered(self, task: VerifiedFrame) -> bool:
        return (await self._node.call(names.AUDITOR, "answered", grant=task.sealed)).args(bool)

    async def _perform(self, task: VerifiedFrame, context: Context) -> bytes:
        asked, version, payload = task.header, task.seal.version, task.body
        if asked.artifacts and payload.startswith(_SPILLED) and (held := storage.spilled(task.payload())):
            # The router could not see what an artifact holds, so the contract is enforced at both ends here.
            payload = await context.artifacts.read(Artifact.model_validate(held))
            skill = self._team.current.skill(asked.receiver, asked.skill)
            skill.check_input(wire.PAYLOAD.decode(payload), version)
        result = await self._agent.find(asked.skill, version).run(payload, context, self._threads)
        if len(result) <= wire.MAX_PAYLOAD_BYTES:
            return result
        if len(result) > storage.MAX_RESULT_BYTES:
            message = f"the result has {len(result):,} bytes and the limit is {storage.MAX_RESULT_BYTES:,}"
            raise SkillError(f"{message}; store it with ctx.artifacts.put", code="oversized_result")
        self._team.current.skill(asked.receiver, asked.skill).check_output(
            wire.PAYLOAD.decode(result), version
        )
        artifact = await context.artifacts.put(result, name="result.json", media_type="application/json")
        return wire.to_json({storage.SPILLED: artifact.model_dump()})

    def _explain(self, task: VerifiedFrame, error: BaseException) -> Failure:
        if isinstance(error, HyperFramesError):
            return msgspec.structs.replace(error.failure(), message=error.message[:8000])
        asked = task.header
        self.log.about(task).crash("skill_failure", error)
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{asked.skill} raised {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
        # An exception's text may quote the payload, so it is shown only where the contract asks for that.
        contract = self._team.current.agents.get(self._node.name)
        if contract and (contract.debug_mode or contract.debugging):
            message += f": {str(error)[:2000]}"
        return Failure("skill_failure", message, retryable=True)

    def _draft(
        self, task: VerifiedFrame, context: Context, payload: bytes, status: Literal["ok", "error"]
    ) -> Draft:
        sources = {frame.header.frame_id: frame for frame in context.sources[1 - wire.MAX_PARENTS :]}
        cited = [compose.parent(frame) for frame in sources.values()]
        draft = compose.reply(self._node.name, task, payload=payload, now=now(), status=status, also=cited)
        draft.header.metadata = context.metadata
        draft.header.steps = tuple(context.steps)
        draft.header.artifacts = self._grantable(payload, task, list(sources.values()))
        return draft

    def _grantable(
        self, payload: bytes, task: VerifiedFrame, sources: list[VerifiedFrame]
    ) -> tuple[str, ...]:
        """Of the artifacts that a payload names, those that this agent made or was handed."""
        if not (named := ids.artifact_ids(payload)):
            return ()
        own = ids.artifact_prefix(self._node.name, task.header.context_id)
        handed = {artifact for frame in (task, *sources) for artifact in frame.header.artifacts}
        return tuple(artifact for artifact in named if artifact in handed or artifact.startswith(own))

    async def _reply(self, task: VerifiedFrame, draft: Draft) -> None:
        def send() -> Awaitable[object]:
            draft.header.timestamp = now()
            return self._node.submit(draft)

        try:
            await _patiently(send)
        except RejectedError as error:
            self.log.about(task).warning("reply_refused", code=error.code)
            if error.code == "expired_parent":
                return
            # The asker learns at once why there is no result. If even that is refused, the task is kept.
            draft = compose.reply(
                self._node.name, task, payload=wire.to_json(error.failure()), now=0, status="error"
            )
            await _patiently(send)

    def _told(self, call: Call) -> None:
        if call.sender == names.ENGINE and call.op == "cancel":
            frame_id = call.args(Cancel).frame_id
            self._cancelled[frame_id] = None
            if len(self._cancelled) > _CANCELS_REMEMBERED:
                del self._cancelled[next(iter(self._cancelled))]
            if frame_id in self._running:
                self._stop(self._running[frame_id][1])

    def _expired(self, task: VerifiedFrame) -> bool:
        return (task.seal.expires_at or 0) < now() + self._node.clock_offset_ms

    async def _enforce_deadlines(self) -> None:
        while True:
            await asyncio.sleep(0.25)
            for task, work in self._running.values():
                if self._expired(task):
                    self._stop(work)
            if len(self._waiting) > 1 and self._waiting[1].since < time.monotonic() - _HOARDING_SECONDS:
                self._hand_back(keep=1)

    @staticmethod
    def _stop(work: asyncio.Task[None]) -> None:
        if not work.cancelling():
            work.cancel()


async def _patiently[T](attempt: Callable[[], Awaitable[T]]) -> T:
    """Try until it works. The task's deadline is the bound."""
    while True:
        try:
            return await attempt()
        except UnavailableError:
            await asyncio.sleep(0.25)


def _scratch_root(setting: str | None) -> Path:
    """Also clears what processes that were killed mid-task left there."""
    shared_memory = "/dev/shm"
    root = Path(setting or (shared_memory if os.access(shared_memory, os.W_OK) else tempfile.gettempdir()))
    for folder in root.glob("hyperframes-[0-9]*-*"):
        try:
            os.kill(int(folder.name.split("-")[1]), 0)
        except ProcessLookupError:
            shutil.rmtree(folder, ignore_errors=True)
        except PermissionError, ValueError, OverflowError:
            continue
    return root
