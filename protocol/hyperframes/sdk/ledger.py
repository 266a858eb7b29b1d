"""Reading the ledger through the auditor, with every frame's seal checked."""

from collections.abc import AsyncIterator, Sequence

from msgspec import structs

from hyperframes.protocol import names
from hyperframes.protocol.audits import Export, Piece, ReadPiece
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import UnavailableError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.lookups import ContextQuery, FramesQuery, Next, Page, RepliesQuery, SearchQuery
from hyperframes.protocol.wire import User
from hyperframes.sdk.node import Node

_IDS_PER_CALL = 1000
_MOST_MISSES = 200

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

    async def export(self, what: Export) -> AsyncIterator[bytes]:
        """A trace, source lines, an evidence pack or the checkpoints, piece by piece."""
        answer = await self._node.call(names.AUDITOR, "export", what, user=self._user)
        piece, offset = answer.args(Piece), 0
        while True:
            if answer.body:
                offset += len(answer.body)
                yield answer.body
            if offset == piece.size:
                return
            answer = await self._read(ReadPiece(piece.ticket, offset))
            piece = answer.args(Piece)

    async def _read(self, wanted: ReadPiece) -> Call:
        """The bus picks a replica at random, and only one of them has the document."""
        for _ in range(_MOST_MISSES):
            try:
                return await self._node.call(names.AUDITOR, "export.read", wanted, user=self._user)
            except UnavailableError as error:
                if error.code != "unknown_ticket":
                    raise
        raise UnavailableError("the auditor that was making this has gone; ask again", code="auditor_down")
