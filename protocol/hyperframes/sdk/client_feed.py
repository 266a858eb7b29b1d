"""Live news of runs, shared out among the watchers of one process.

Nothing depends on it. Whoever watches also reads the engine's log after a gap or a silence, so an identity
that may not listen to the casts is only slower.
"""

import asyncio
import random
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Final

from msgspec import Struct
from nats.aio.msg import Msg

from hyperframes.protocol import api, calls, names, wire
from hyperframes.protocol.calls import Call, Progress
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.runs import EVENTS_TOPIC, RunEvents, inspects_all
from hyperframes.protocol.wire import User
from hyperframes.sdk.bus import now
from hyperframes.sdk.node import Node

_EVERY_RUN: Final = "*"
_USER: Final = "user "
_PROGRESS_TOPIC: Final = "progress"
_BACKLOG_BYTES: Final = 16 * 1024 * 1024
_BACKLOG_ITEMS: Final = 4096
# The first and the longest silence before a watcher reads the log.
_LISTENING_SECONDS: Final = (2.0, 15.0)
_POLLING_SECONDS: Final = (0.02, 1.0)


class SkillProgress(Struct, frozen=True):
    owner: str
    event: dict[str, Any]


News = RunEvents | SkillProgress


class Watcher:
    """One reader's news. A reader that falls behind loses what was waiting, and is told so."""

    def __init__(self, silences: tuple[float, float]) -> None:
        self.closed = False
        self.missed = False
        self._news: deque[tuple[News, int]] = deque()
        self._bytes = 0
        self._stirred = asyncio.Event()
        self._shortest, self._longest = silences
        self._silence = self._shortest

    def put(self, news: News, size: int) -> None:
        if len(self._news) >= _BACKLOG_ITEMS or self._bytes > _BACKLOG_BYTES:
            self.lose()
        self._news.append((news, size))
        self._bytes += size
        self._stirred.set()

    def lose(self) -> None:
        self._news.clear()
        self._bytes, self.missed = 0, True
        self._stirred.set()

    def close(self) -> None:
        self.closed = True
        self._stirred.set()

    def hurry(self) -> None:
        """The run is moving, so the next silence should be short."""
        self._silence = self._shortest

    async def next(self) -> News | None:
        """None after a silence or a loss, and once closed."""
        if not self._news and not self.closed:
            self._stirred.clear()
            # The jitter keeps a thousand watchers of one run from all asking at once.
            delay = self._silence * random.uniform(1, 2)
            timer = asyncio.get_running_loop().call_later(delay, self._stirred.set)
            try:
                await self._stirred.wait()
            finally:
                timer.cancel()
        if self.closed or not self._news:
            self._silence = min(self._silence * 1.5, self._longest)
            return None
        news, size = self._news.popleft()
        self._bytes -= size
        return news


def runs_of(user: User) -> str:
    """What to watch for all that a user may see. It may bring more, which the watcher must leave out."""
    return _EVERY_RUN if inspects_all(user) else _USER + user.id


class Feed:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._may_listen = node.name in (names.GATEWAY, names.LOCAL)
        self._subscribed: asyncio.Task[None] | None = None
        self._watchers: dict[str, set[Watcher]] = {}
        self._waits: set[asyncio.Timeout] = set()
        self._closed = False

    @asynccontextmanager
    async def watch(self, subject: str) -> AsyncIterator[Watcher]:
        """Watch a context, by its id, or the `runs_of` a user."""
        if self._may_listen:
            self._subscribed = self._subscribed or self._node.spawn(self._subscribe())
            await asyncio.shield(self._subscribed)
        with self._registered(subject) as watcher:
            yield watcher

    @asynccontextmanager
    async def at_most(self, seconds: float | None) -> AsyncIterator[None]:
        """Leave the block quietly when the time is up, or when the feed closes."""
        try:
            async with asyncio.timeout(1.0 if self._closed else seconds) as wait:
                self._waits.add(wait)
                yield
        except TimeoutError:
            if not wait.expired():
                raise
        finally:
            self._waits.discard(wait)

    def close(self) -> None:
        """End every watch and wait, so that a gateway that is stopping answers its clients first."""
        self._closed = True
        for watcher in self._everyone():
            watcher.close()
        soon = asyncio.get_running_loop().time() + 1.0
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(min(wait.when() or soon, soon))

    @contextmanager
    def _registered(self, subject: str) -> Iterator[Watcher]:
        watcher = Watcher(_LISTENING_SECONDS if self._may_listen else _POLLING_SECONDS)
        watcher.closed = self._closed
        watchers = self._watchers.setdefault(subject, set())
        watchers.add(watcher)
        try:
            yield watcher
        finally:
            watchers.discard(watcher)
            if not watchers:
                del self._watchers[subject]

    def _everyone(self) -> list[Watcher]:
        return [watcher for watchers in self._watchers.values() for watcher in watchers]

    async def _subscribe(self) -> None:
        bus = self._node.bus
        bus.on_reconnect.append(self._reconnected)
        await bus.subscribe(names.cast_subject(EVENTS_TOPIC), self._events)
        await bus.subscribe(names.cast_subject(_PROGRESS_TOPIC), self._progress)

    def _reconnected(self) -> None:
        for watcher in self._everyone():
            watcher.lose()

    def _open(self, message: Msg, topic: str) -> Call | None:
        # While nobody watches, a cast is not worth the check of its signature.
        if not self._watchers:
            return None
        try:
            return calls.verify_call(message.data, self._node.keyring, to=topic, now=now())
        except RejectedError as error:
            self._node.log.warning("cast_refused", code=error.code, topic=topic)
            return None

    def _events(self, message: Msg) -> None:
        if (call := self._open(message, EVENTS_TOPIC)) and call.sender == names.ENGINE:
            batch = call.args(list[RunEvents])
            for news in batch:
                self._share(news.root_run_id[:36], news, len(call.raw_args) // len(batch))

    def _progress(self, message: Msg) -> None:
        if (call := self._open(message, _PROGRESS_TOPIC)) and (task := call.grant):
            at, header = now(), task.header
            if (task.seal.expires_at or 0) < at - wire.MAX_SKEW_MS:
                return
            progress = call.args(Progress)
            event = {
                "type": api.PROGRESS_EVENT,
                "at": at,
                "context_id": header.context_id,
                "frame_id": header.frame_id,
                "agent": header.receiver,
                "skill": header.skill,
                "message": progress.message,
                "fraction": progress.fraction,
                "text": progress.text,
            }
            self._share(header.context_id, SkillProgress(task.seal.user.id, event), len(call.raw_args))

    def _share(self, context_id: str, news: News, size: int) -> None:
        users = [_USER + news.owner]
        if isinstance(news, RunEvents) and any(event.audience for event in news.events):
            users = [subject for subject in self._watchers if subject.startswith(_USER)]
        for subject in (context_id, _EVERY_RUN, *users):
            for watcher in self._watchers.get(subject, ()):
                watcher.put(news, size)
