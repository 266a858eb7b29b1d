"""Not taking a NATS server's first word for it that something is missing.

A leader that was frozen or cut off goes on answering from what it knew, until it hears that it was replaced.
What it has is true, since streams only grow, but what it lacks may well exist.
"""

import asyncio
from collections.abc import Awaitable, Callable

_PAUSES_SECONDS = (0.1, 0.4)


async def insist[T](ask: Callable[[], Awaitable[T]], is_enough: Callable[[T], bool] = bool) -> T:
    """The first answer that is enough, or else the last."""
    for pause in _PAUSES_SECONDS:
        if is_enough(answer := await ask()):
            return answer
        await asyncio.sleep(pause)
    return await ask()
