"""Waiting for replies. The router pushes each one as it is recorded; the auditor has any push that was lost."""

import asyncio
import time
from typing import TYPE_CHECKING

from nats.aio.msg import Msg

from hyperframes.protocol import names
from hyperframes.protocol.compose import Draft
from hyperframes.protocol.errors import HyperFramesError, UnavailableError
from hyperframes.protocol.frames import VerifiedFrame

if TYPE_CHECKING:
    from hyperframes.sdk.node import Node

# A router that dies before a push has sent no receipt either, so the reply is sent and pushed again. That leaves
# a lost connection, after which all are looked up at once. Looking up sooner would add load when replies are slow.
_PUSHED_LOOKUP_SECONDS = 15.0
_UNPUSHED_LOOKUP_SECONDS = 1.0
_IDS_PER_LOOKUP = 256


def complete(replies: dict[str, VerifiedFrame]) -> list[VerifiedFrame] | None:
    """Given replies by the id of the request that each answers: all of them in order, once all are there."""
    for reply in replies.values():
        expects = reply.seal.expects
        if not expects:
            return [reply]
        if all(expected.frame_id in replies for expected in expects):
            return [replies[expected.frame_id] for expected in expects]
    return None


class _Waiting:
    __slots__ = ("futures", "interval", "look_up_at", "replies")

    def __init__(self, *, pushed: bool) -> None:
        self.futures: list[asyncio.Future[list[VerifiedFrame]]] = []
        self.replies: dict[str, VerifiedFrame] = {}
        self.interval = _PUSHED_LOOKUP_SECONDS if pushed else _UNPUSHED_LOOKUP_SECONDS
        self.look_up_at = time.monotonic() + self.interval if pushed else 0.0


class Replies:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._waiting: dict[str, _Waiting] = {}
        self._subscribed = node.spawn(
            node.bus.subscribe(names.tell_subject(node.name, node.instance), self._told)
        )
        self._hurry = asyncio.Event()
        node.bus.on_reconnect.append(self._look_up_soon)
        node.spawn(self._recover())

    async def ask(self, draft: Draft, timeout: float | None) -> list[VerifiedFrame]:
        if not self._subscribed.done():
            await asyncio.shield(self._subscribed)
        draft.header.inbox = self._node.instance
        return await self.wait(draft.header.frame_id, timeout, send=draft)

    async def wait(
        self, frame_id: str, timeout: float | None, *, send: Draft | None = None
    ) -> list[VerifiedFrame]:
        """The replies to a request of this identity, whichever of its processes sent it."""
        fresh = send is not None and not send.header.resent
        waiting = self._waiting.setdefault(frame_id, _Waiting(pushed=fresh))
        future: asyncio.Future[list[VerifiedFrame]] = asyncio.get_running_loop().create_future()
        waiting.futures.append(future)
        try:
            if send is not None:
                await self._node.submit(send)
            if not fresh:
                self._hurry.set()
            return await (future if timeout is None else asyncio.wait_for(future, timeout))
        except TimeoutError:
            message = f"{frame_id} is on record, but has no reply after {timeout:g} s"
            raise UnavailableError(message, code="no_reply") from None
        finally:
            waiting.futures.remove(future)
            if not waiting.futures:
                del self._waiting[frame_id]

    def _look_up_soon(self) -> None:
        for waiting in self._waiting.values():
            waiting.look_up_at = 0.0
        self._hurry.set()

    def _told(self, message: Msg) -> None:
        self._take(self._node.open(message.data))

    def _take(self, frames: list[VerifiedFrame]) -> None:
        for frame in frames:
            asker = frame.seal.asker
            if asker and frame.header.kind == "reply" and (waiting := self._waiting.get(asker.frame_id)):
                waiting.replies.setdefault(frame.header.parents[0].frame_id, frame)
                if replies := complete(waiting.replies):
                    for future in waiting.futures:
                        if not future.done():
                            future.set_result(replies)

    async def _recover(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            timer = loop.call_later(0.5, self._hurry.set)
            await self._hurry.wait()
            timer.cancel()
            self._hurry.clear()
            due = [key for key, waiting in self._waiting.items() if waiting.look_up_at <= time.monotonic()]
            for frame_id in due:
                self._waiting[frame_id].look_up_at = time.monotonic() + self._waiting[frame_id].interval
            for start in range(0, len(due), _IDS_PER_LOOKUP):
                await self._look_up(due[start : start + _IDS_PER_LOOKUP])

    async def _look_up(self, frame_ids: list[str]) -> None:
        after = None
        try:
            while True:
                answer = await self._node.call(
                    names.AUDITOR, "replies", {"frame_ids": frame_ids, "after": after}
                )
                self._take(self._node.open(answer.body))
                if (after := answer.args(dict[str, int | None])["next"]) is None:
                    return
        except HyperFramesError as error:
            self._node.log.warning("reply_lookup_failed", code=error.code)
