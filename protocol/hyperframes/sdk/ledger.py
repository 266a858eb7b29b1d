"""Reading the ledger through the auditor, with every frame's seal checked."""

from collections.abc import AsyncIterator, Sequence

from msgspec import structs

from hyperframes.protocol import names
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.lookups import ContextQuery, FramesQuery, Next, Page, RepliesQuery, SearchQuery
from hyperframes.protocol.wire import User
from hyperframes.sdk.node import Node

_IDS_PER_CALL = 1000

Query = FramesQuery | ContextQuery | SearchQuery
_OPS = {FramesQuery: "frames", ContextQuery: "context", SearchQuery: "search"}


class Ledger:
    """The ledger as this node sees it, or as the user for whom the gateway asks."""

    def __init__(self, node: Node, user: User | None = None) -> None:
        self._node, self._user = node, user

    async def frames(self, frame_ids: Sequence[str]) -> dict[str, VerifiedFrame]:
        """Those of these frames that are on record, by id."""
        return {
            frame.header.frame_id: frame
            for start in range(0, len(frame_ids), _IDS_PER_CALL)
            async for frame in self.each(FramesQuery(list(frame_ids[start : start + _IDS_PER_CALL])))
        }

    async def replies(self, frame_ids: Sequence[str]) -> list[VerifiedFrame]:
        found: list[VerifiedFrame] = []
        for start in range(0, len(frame_ids), _IDS_PER_CALL):
            after: int | None = 0
            while after is not None:
                query = RepliesQuery(list(frame_ids[start : start + _IDS_PER_CALL]), after)
                answer = await self._node.call(names.AUDITOR, "replies", query, user=self._user)
                found += self._node.open(answer.body)
                after = answer.args(Next).next
        return found

    async def page(self, query: Query) -> tuple[list[VerifiedFrame], Page]:
        answer = await self._node.call(names.AUDITOR, _OPS[type(query)], query, user=self._user)
        return self._node.open(answer.body), answer.args(Page)

    async def each(self, query: Query) -> AsyncIterator[VerifiedFrame]:
        """The frames of every page."""
        while True:
            frames, page = await self.page(query)
            for frame in frames:
                yield frame
            if page.cursor is None:
                return
            query = structs.replace(query, cursor=page.cursor)

    async def newest(self, query: SearchQuery) -> VerifiedFrame | None:
        return await anext(self.each(structs.replace(query, limit=1)), None)
