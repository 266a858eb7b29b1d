"""People and services that start runs, answer them, and keep what they were told. They retry as the docs advise."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from hyperframes.protocol.errors import ConflictError, UnavailableError

WORKFLOWS = ("chain", "spread", "approve", "listen", "family")


@dataclass
class Told:
    workflow: str
    n: int
    run_id: str
    status: str | None = None
    output: object = None
    winners: list[str] = field(default_factory=list)
    """The comments of the decisions that were acknowledged."""


class Users:
    def __init__(self, clients, random):
        self._clients, self._random = clients, random
        self.told = []
        self.retries = Counter()

    async def work(self, until, at_once):
        """Start runs until `until(number started)`, and see each to its end."""
        numbers = count()

        async def one_user():
            while not until(n := next(numbers)):
                await self._run(WORKFLOWS[n % len(WORKFLOWS)], n)

        await asyncio.gather(*(one_user() for _ in range(at_once)))

    async def _ask(self, method, *arguments, **options):
        while True:
            try:
                return await getattr(self._random.choice(self._clients), method)(*arguments, **options)
            except UnavailableError as error:
                self.retries[error.code] += 1
                await asyncio.sleep(0.2)

    async def _run(self, workflow, n):
        # Without a key, a start whose answer was lost makes a second run, which must end rightly too.
        key = f"run {n}" if workflow not in ("chain", "spread") else None
        run = await self._ask("start", workflow, {"n": n}, idempotency_key=key)
        self.told.append(told := Told(workflow, n, run.run_id))
        if workflow == "listen":
            for index, value in enumerate((n, -n)):
                await self._ask("signal", run.run_id, "count", {"n": value}, idempotency_key=f"{n} {index}")
        if workflow in ("approve", "family"):
            while not (tasks := await self._ask("tasks", run.run_id)):
                await asyncio.sleep(0.2)
            await asyncio.gather(*(self._decide(told, tasks[0], comment) for comment in ("yes", "aye")))
        while told.status not in ("COMPLETED", "FAILED", "TERMINATED"):
            run = await self._ask("get", run.run_id, wait=10)
            told.status, told.output = run.status, run.output

    async def _decide(self, told, task, comment):
        try:
            await self._ask("decide", task, "CONFIRM", comment=comment, idempotency_key=f"{told.n} {comment}")
        except ConflictError:
            return
        told.winners.append(comment)
