"""The auditor's answers to the calls of `hyperframes.protocol.lookups`."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from hyperframes.auditor.access import Access, Viewer
from hyperframes.auditor.follower import Follower
from hyperframes.auditor.index import ANY_ERA, Row, key
from hyperframes.auditor.search import cursor_after, numbers, search
from hyperframes.protocol import wire
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ForbiddenError
from hyperframes.protocol.lookups import ContextQuery, FramesQuery, Next, Page, RepliesQuery, SearchQuery
from hyperframes.protocol.runs import inspects_all
from hyperframes.protocol.wire import Record
from hyperframes.sdk.node import Answer, Handler

_PAGE_BYTES = 1024 * 1024
_USUAL_OVERHEAD_BYTES = 1536
_MOST_ROWS = _PAGE_BYTES // _USUAL_OVERHEAD_BYTES + 2


class Lookups:
    def __init__(self, follower: Follower, access: Access) -> None:
        self._follower, self._index, self._access = follower, follower.index, access

    def handlers(self) -> dict[str, Handler]:
        return {op: getattr(self, op) for op in ("answered", "replies", "frames", "context", "search")}

    async def answered(self, call: Call) -> bool:
        if call.grant is None:
            raise ForbiddenError("answered needs the frame of a task as its grant", code="no_grant")
        await self._follower.catch_up()
        task = call.grant.header
        return bool(self._index.replies_to(task.frame_id)) or self._index.is_erased(task.context_id)

    async def replies(self, call: Call) -> Answer:
        query = call.args(RepliesQuery)
        viewer = self._access.viewer(call) if call.user else None
        await self._follower.catch_up()
        index = self._index
        rows = {
            row for asked in query.frame_ids for row in (*index.replies_to(asked), *index.linked_to(asked))
        }
        shapes = {row: index.shapes[row.shape] for row in rows}
        wanted = (
            row
            for row, shape in shapes.items()
            if shape.kind == "reply" and (viewer or shape.receiver == call.sender)
        )
        found, last = await self._fill(self._in_order(wanted, query.after or 0, viewer))
        body, _ = _show(found, viewer)
        return Answer(Next(last and last.position), body)

    async def frames(self, call: Call) -> Answer:
        viewer, query = self._access.viewer(call), call.args(FramesQuery)
        await self._follower.catch_up()
        rows = {row for frame_id in query.frame_ids for row in self._index.with_id(frame_id)}
        found, last = await self._fill(self._in_order(rows, _after(query.cursor), viewer))
        return _page(found, viewer, last and str(last.position))

    async def context(self, call: Call) -> Answer:
        viewer, query = self._access.viewer(call), call.args(ContextQuery)
        await self._follower.catch_up()
        after, context_id = _after(query.cursor), query.context_id
        positions = (
            f"SELECT position FROM frames INDEXED BY by_context WHERE {ANY_ERA} AND context = ?1 AND position > ?2"
            " UNION SELECT position FROM links WHERE target = ?3 AND position > ?2 ORDER BY position LIMIT ?4"
        )
        rows = self._index.rows(
            f"position IN ({positions})", [key(context_id), after, context_id, _MOST_ROWS]
        )
        found, last = await self._fill(self._in_order(rows, after, viewer))
        last = last or (max(rows) if len(rows) == _MOST_ROWS else None)
        found = _those(found, lambda header: context_id in (header.context_id, header.about))
        return _page(found, viewer, last and str(last.position))

    async def search(self, call: Call) -> Answer:
        viewer, query = self._access.viewer(call), call.args(SearchQuery)
        await self._follower.catch_up()
        rows, cursor = search(self._index, query, user=None if inspects_all(viewer.user) else viewer.user.id)
        found, last = await self._fill(rows)
        if query.context_id:
            found = _those(found, lambda header: header.context_id == query.context_id)
        return _page(found, viewer, cursor_after(last) if last else cursor)

    def _in_order(self, rows: Iterable[Row], after: int, viewer: Viewer | None) -> Iterator[Row]:
        for row in sorted(rows):
            if (
                row.position > after
                and (viewer is None or viewer.sees(row.user))
                and self._index.is_first(row)
            ):
                yield row

    async def _fill(self, rows: Iterable[Row]) -> tuple[dict[Row, Record], Row | None]:
        """As many records as fit in a page, and the last of them if any are left over."""
        taken: list[Row] = []
        room, more = _PAGE_BYTES, False
        for row in rows:
            if more := room < 0:
                break
            taken.append(row)
            room -= row.size + _USUAL_OVERHEAD_BYTES
        records = await self._follower.records([row.position for row in taken])
        found: dict[Row, Record] = {}
        room = _PAGE_BYTES
        for row in taken:
            if room < 0:
                return found, next(reversed(found))
            found[row] = record = records[row.position]
            room -= len(record.header) + len(record.seal) + row.size + _USUAL_OVERHEAD_BYTES // 2
        return found, taken[-1] if more else None


def _after(cursor: str | None) -> int:
    return numbers(cursor, 1)[0] if cursor else 0


def _those(found: dict[Row, Record], test: Callable[[wire.Header], bool]) -> dict[Row, Record]:
    return {
        row: record for row, record in found.items() if test(wire.parse(wire.HEADER, record.header, "header"))
    }


def _show(found: dict[Row, Record], viewer: Viewer | None) -> tuple[bytes, bool]:
    hidden = {row for row in found if row.size and viewer and not viewer.sees_payloads(row.user)}
    records = [without_payload(record) if row in hidden else record for row, record in found.items()]
    return wire.pack(wire.Records(wire.WIRE_VERSION, records)), bool(hidden)


def _page(found: dict[Row, Record], viewer: Viewer, cursor: str | None) -> Answer:
    body, withheld = _show(found, viewer)
    return Answer(Page(cursor, withheld), body)


def without_payload(record: Record) -> Record:
    return structs.replace(record, salt=None, payload=None)
