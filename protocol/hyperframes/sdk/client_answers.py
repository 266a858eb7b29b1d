"""A request's replies as the ledger has them, for a client that was not waiting when they came."""

import asyncio

from msgspec import structs

from hyperframes.protocol import ids, lookups, names, runs
from hyperframes.protocol.api import Emitted
from hyperframes.protocol.errors import NotFoundError
from hyperframes.protocol.frames import Frame, VerifiedFrame
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.wire import Header, User
from hyperframes.sdk.client_link import patiently
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node
from hyperframes.sdk.replies import complete

_FIRST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 1.0


class Answers:
    def __init__(self, node: Node, user: User | None) -> None:
        self._ledger, self._user = Ledger(node, user), user

    async def request(self, frame_id: str) -> VerifiedFrame:
        if ids.is_frame_id(frame_id) and (found := await self._ledger.frames([frame_id])):
            return found[frame_id]
        raise NotFoundError(f"there is no frame {frame_id[:80]!r} that you may see; copy its id whole")

    @staticmethod
    def addressee(request: VerifiedFrame) -> tuple[str, str]:
        """The agent and skill that were asked for, which a request with `notify` names in its payload."""
        header = request.header
        start = request.payload() if _starts_run(header) else None
        if isinstance(start, dict) and "skill" in start:
            return start.get("receiver", ""), start["skill"]
        return header.receiver, header.skill

    async def wait(self, frame_id: str) -> list[VerifiedFrame]:
        pause = _FIRST_PAUSE_SECONDS
        while not (replies := complete(await patiently(lambda: self._by_request(frame_id)))):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
        return replies

    async def so_far(self, request: VerifiedFrame) -> tuple[list[VerifiedFrame], bool]:
        """The replies, and whether they are all."""
        if request.header.kind != "request":
            return [], True
        found = await self._by_request(request.header.frame_id)
        whole = complete(found)
        return whole or list(found.values()), whole is not None

    async def show(
        self,
        asked: Header,
        skill: str,
        replies: list[VerifiedFrame],
        complete: bool,
        request: VerifiedFrame | None = None,
    ) -> Emitted:
        run_id = None
        if _starts_run(asked):
            run_id = runs.run_id(asked.context_id, asked.frame_id if asked.parents else None)
            if replies and skill != asked.skill:
                replies = await self._of_carrier(asked.context_id, skill) or replies
        return Emitted(
            frame_id=asked.frame_id,
            context_id=asked.context_id,
            complete=complete,
            replies=[self._view(reply) for reply in replies],
            run_id=run_id,
            frame=self._view(request) if request else None,
        )

    async def _by_request(self, frame_id: str) -> dict[str, VerifiedFrame]:
        return {reply.header.parents[0].frame_id: reply for reply in await self._ledger.replies([frame_id])}

    async def _of_carrier(self, context_id: str, skill: str) -> list[VerifiedFrame]:
        """The skill's last reply within the run that carried a request, with those that rules added."""
        query = SearchQuery(kind="reply", receiver=names.ENGINE, skill=skill, context_id=context_id)
        last = await self._ledger.newest(query)
        asker = last.seal.asker if last else None
        return (complete(await self._by_request(asker.frame_id)) or []) if asker else []

    def _view(self, frame: VerifiedFrame) -> Frame:
        user = self._user
        withheld = user is not None and user.id != frame.seal.user.id and not lookups.audits(user)
        return structs.replace(frame.view(), erased=False) if withheld else frame.view()


def _starts_run(header: Header) -> bool:
    return header.kind == "request" and header.receiver == names.ENGINE and header.skill == "start"
