"""Giving up on a task that ends its agent's process every time.

A redelivered task counts its starts in context memory, and clears the count when its skill returns. Tasks that
run beside a deadly one die with it, so last starts take turns: a task is blamed only for a death that came
while no other was on its last start.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

from hyperframes.protocol import names, wire
from hyperframes.protocol.errors import HyperFramesError, SkillError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.storage import Entry
from hyperframes.sdk.node import Node

_MOST_STARTS = 3
"""Not counting the first delivery, which costs no look-up."""


class Relapses:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._last_start = asyncio.Lock()

    @asynccontextmanager
    async def guard(self, task: VerifiedFrame) -> AsyncIterator[None]:
        starts = await self._count(task, "get")
        if starts >= _MOST_STARTS:
            self._node.log.about(task).error("task_given_up")
            message = (
                f"{self._node.name} died each time that it worked on this; see its log, and its memory limit"
            )
            raise SkillError(message, code="process_died")
        async with self._last_start if starts == _MOST_STARTS - 1 else nullcontext():
            await self._count(task, "put", starts + 1)
            try:
                yield
            finally:
                await self._count(task, "delete")

    async def _count(self, task: VerifiedFrame, op: str, value: int | None = None) -> int:
        """If memory is down or full, the task runs uncounted rather than waits."""
        asked = task.header
        entry = Entry(f"{asked.context_id}:{asked.receiver}:#starts {asked.frame_id}", value)
        with suppress(HyperFramesError):
            answer = await self._node.call(names.MEMORY, f"memory.{op}", entry, grant=task.sealed, patience=0)
            return int(wire.PAYLOAD.decode(answer.raw_args) or 0)
        return 0
