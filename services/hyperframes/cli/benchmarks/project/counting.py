"""The benchmark's agent. Its work is trivial, so that the platform's own cost is what is measured."""

import time

from pydantic import BaseModel

from hyperframes.sdk import Agent

agent = Agent("counter-agent")


class Count(BaseModel):
    n: int
    note: str = ""


@agent.skill
async def bump(count: Count) -> Count:
    return Count(n=count.n + 1, note=count.note)


@agent.skill
async def clock(count: Count) -> Count:
    """The nanoseconds since `n`, on the clock that all of this machine's processes share."""
    return Count(n=time.monotonic_ns() - count.n, note=count.note)
