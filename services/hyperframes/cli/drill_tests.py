"""The drill's tests. Each also does the rightful thing once, so that a dead service cannot pass for a strict one."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from secrets import token_bytes, token_hex

from msgspec import Struct

from hyperframes.cli.samples import Samples
from hyperframes.protocol import api, compose, ids, names, wire
from hyperframes.protocol.compose import Draft
from hyperframes.protocol.errors import ForbiddenError, HyperFramesError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.keys import SigningKey
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.runs import RunView
from hyperframes.protocol.storage import Entry
from hyperframes.sdk.bus import now
from hyperframes.sdk.client import Client
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import Stack

FINANCE, REPORT, WORKFLOW = "finance-agent", "report-agent", "campaign-report"
FALLBACK_SECONDS = 5.0
_PATIENCE_SECONDS = 90.0


class Result(Struct):
    name: str
    passed: bool
    seconds: float
    detail: str


class _FailedError(HyperFramesError):
    code = "drill_failed"


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise _FailedError(otherwise)


async def run_tests(stack: Stack, samples: Samples) -> list[Result]:
    def settings(name: str) -> Settings:
        # Nothing comes from the environment, which may name a real deployment.
        return Settings(name, {"HYPERFRAMES_PROJECT": str(stack.project)})

    async with AsyncExitStack() as opened:
        nodes = {}
        for name in (names.LOCAL, names.ENGINE, FINANCE, REPORT):
            nodes[name] = await Node.connect(settings(name))
            opened.push_async_callback(nodes[name].close)
        client = await opened.enter_async_context(Client(settings(names.LOCAL), None, None))
        drill = _Drill(stack, samples, client, nodes)
        first = await drill.attempt("first run", drill.first_run)
        if not first.passed:
            detail = f"{WORKFLOW} does not work on the sample data: {first.detail}"
            return [Result(name, False, 0.0, detail) for name in ("fallback", "forgery", "isolation")]
        # The fallback goes last, since it leaves finance dead.
        isolation = await drill.attempt("isolation", drill.isolation)
        forgery = await drill.attempt("forgery", drill.forgery)
        return [await drill.attempt("fallback", drill.fallback), forgery, isolation]


class _Drill:
    def __init__(self, stack: Stack, samples: Samples, client: Client, nodes: dict[str, Node]) -> None:
        self._stack, self._samples, self._client, self._nodes = stack, samples, client, nodes
        self._ledger = Ledger(nodes[names.LOCAL])
        self._tasks: dict[str, VerifiedFrame] = {}
        self._began, self._ended = 0.0, 0.0

    async def attempt(self, name: str, test: Callable[[], Awaitable[str]]) -> Result:
        self._began, self._ended, passed = time.monotonic(), 0.0, False
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                detail, passed = await test(), True
        except HyperFramesError as error:
            detail = error.message
        except TimeoutError:
            detail = f"nothing came of it within {_PATIENCE_SECONDS:.0f} s"
        return Result(name, passed, round((self._ended or time.monotonic()) - self._began, 3), detail)

    async def first_run(self) -> str:
        """Leaves a result to fall back on, and a real task of each agent."""
        run = await self._finish(await self._start())
        for agent in (FINANCE, REPORT):
            query = SearchQuery(kind="request", receiver=agent, context_id=run.context_id)
            if (task := await self._ledger.newest(query)) is None:
                raise _FailedError(f"it gave {agent} no task")
            self._tasks[agent] = task
        return ""

    async def fallback(self) -> str:
        with self._stack.replacing(FINANCE):
            self._began = time.monotonic()
            self._stack.kill(FINANCE)
            run = await self._start()
            try:
                kind = await asyncio.wait_for(self._fallback_in(run), 2 * FALLBACK_SECONDS)
            except TimeoutError:
                remedy = f"give {FINANCE} a `standby`, or its skill `cache: 24h`, in agents.yaml"
                raise _FailedError(f"nothing stood in for {FINANCE} after it was killed; {remedy}") from None
            self._ended = time.monotonic()
            _expect(
                self._ended - self._began <= FALLBACK_SECONDS,
                f"the fallback took over {FALLBACK_SECONDS:g} s",
            )
            run = await self._finish(run)
        if kind != "cache":
            return f"killed {FINANCE}; its {kind} took over, and the run completed"
        cached_at = await self._cached_at(run)
        return f"killed {FINANCE}; a cached result stood in, and the report says so (from {cached_at})"

    async def forgery(self) -> str:
        engine, task = self._nodes[names.ENGINE], self._tasks[FINANCE]
        wrong_id, wrong_signature, genuine = (self._copy_of(task) for _ in range(3))
        wrong_id.header.frame_id = ids.frame_id(REPORT, task.seal.anchor, token_hex(16))
        stranger = SigningKey(engine.name, token_bytes(32))
        stranger.key_id = engine.key.key_id
        for draft, key, code in (
            (wrong_id, engine.key, "bad_frame_id"),
            (wrong_signature, stranger, "bad_signature"),
        ):
            data = wire.pack(wire.Submissions(wire.WIRE_VERSION, compose.sign(key, [draft])))
            answer = await engine.bus.request(names.SUBMIT_SUBJECT, data, 10)
            failure = wire.RECEIPTS.decode(answer.data).receipts[0].failure if answer else None
            _expect(failure and failure.code == code, f"the router did not refuse a frame with {code}")
        await engine.send(genuine)
        while not await Ledger(engine).replies([genuine.header.frame_id]):
            await asyncio.sleep(0.05)
        forged = [wrong_id.header.frame_id, wrong_signature.header.frame_id]
        _expect(
            not await self._ledger.frames(forged), "a forged frame is in the ledger, from which skills run"
        )
        _expect(not await Ledger(engine).replies(forged), "a skill answered a forged frame")
        for frame_id in forged:
            await self._on_record("frame_refused", frame_id=frame_id)
        return "a forged frame_id and a wrong signature were refused and recorded; only the genuine frame ran"

    async def isolation(self) -> str:
        entry = Entry(f"{self._tasks[FINANCE].header.context_id}:{FINANCE}:drill", token_hex(8))

        async def memory(agent: str, op: str, entry: Entry) -> object:
            grant = self._tasks[agent].sealed
            return (await self._nodes[agent].call(names.MEMORY, op, entry, grant=grant)).args(object)

        await memory(FINANCE, "memory.put", entry)
        _expect(
            await memory(FINANCE, "memory.get", entry) == entry.value, f"{FINANCE} cannot read its own memory"
        )
        await memory(REPORT, "memory.get", Entry(entry.key.replace(FINANCE, REPORT)))
        try:
            await memory(REPORT, "memory.get", Entry(entry.key))
        except ForbiddenError as error:
            await self._on_record("access_denied", by=REPORT, code=error.code, operation="memory.get")
            return f"{REPORT} asked for the memory of {FINANCE} and got 403, which is on record"
        raise _FailedError(f"{REPORT} was allowed to read the memory of {FINANCE}")

    async def _start(self) -> RunView:
        return await self._client.start(WORKFLOW, self._samples.input, files=dict(self._samples.files))

    async def _finish(self, run: RunView) -> RunView:
        while (run := await self._client.get(run.run_id, wait=1)).status != "COMPLETED":
            stuck = [
                wait.last_error.message if wait.last_error else wait.on
                for wait in run.waiting
                if wait.confirm_id
            ]
            _expect(not stuck, f"the run waits for a person: {', '.join(stuck)}")
            _expect(not run.ended_at, f"the run failed: {run.error and run.error.message}")
        return run

    async def _fallback_in(self, run: RunView) -> str:
        async with aclosing(self._client.events(run.run_id)) as events:
            async for event in events:
                if event["type"] == "fallback_triggered" and event.get("agent") == FINANCE:
                    return str(event["fallback"])
        raise _FailedError("the run ended with no fallback")

    async def _cached_at(self, run: RunView) -> str:
        """From summary.json, once the text that people read is seen to say so too."""
        files = {artifact.name: artifact for artifact in api.artifacts_in(run.output)}
        _expect({"summary.json", "report.md"} <= files.keys(), "the run gave no summary.json and report.md")
        summary = wire.PAYLOAD.decode(await self._client.read(files["summary.json"]))
        text = await self._client.read(files["report.md"])
        _expect(
            summary.get("cached_at") and b"cached" in text.lower(),
            "the report does not say that it is cached",
        )
        return str(summary["cached_at"])

    async def _on_record(self, skill: str, **metadata: wire.Scalar) -> None:
        for _ in range(100):
            if await self._ledger.newest(SearchQuery(kind="note", skill=skill, metadata=metadata)):
                return
            await asyncio.sleep(0.05)
        raise _FailedError(f"the refusal left no {skill} note in the ledger")

    @staticmethod
    def _copy_of(task: VerifiedFrame) -> Draft:
        asked = task.header
        draft = compose.child(
            names.ENGINE,
            [compose.parent(task)],
            context_id=asked.context_id,
            anchor=asked.anchor,
            seed=token_hex(16),
            receiver=asked.receiver,
            skill=asked.skill,
            payload=task.body,
            now=now(),
        )
        draft.header.artifacts, draft.header.metadata = asked.artifacts, asked.metadata
        return draft
