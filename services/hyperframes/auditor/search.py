"""Searching the index, newest first. A call looks at a bounded number of rows, however rare its matches are."""

import heapq
from collections.abc import Iterator
from typing import Any

from hyperframes.auditor.index import ANY_ERA, COLUMNS, Index, Row, key
from hyperframes.protocol import wire
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.lookups import SearchQuery

_MOST_ROWS_SCANNED = 20_000
_LAST = 2**63 - 1


def cursor_after(row: Row) -> str:
    return f"{row.time}.{row.position}"


def numbers(cursor: str, count: int) -> list[int]:
    parts = cursor.split(".")
    if len(parts) != count or not all(part.isdecimal() and int(part) <= _LAST for part in parts):
        raise RejectedError(
            "the cursor is not one that a page gave; start again without it", code="bad_request"
        )
    return [int(part) for part in parts]


def search(index: Index, query: SearchQuery, *, user: str | None) -> tuple[list[Row], str | None]:
    """Matching first records, and the cursor from which to go on."""
    found, most = [], _MOST_ROWS_SCANNED // 4 if query.unsettled else _MOST_ROWS_SCANNED
    for scanned, (*columns, matches) in enumerate(_newest_first(index, query, user), 1):
        row = Row(*columns)
        if matches and not (query.unsettled and _is_settled(index, row)) and index.is_first(row):
            found.append(row)
        if len(found) >= query.limit or scanned >= most:
            return found, cursor_after(row)
    return found, None


def _is_settled(index: Index, row: Row) -> bool:
    return any(index.shapes[reply.shape].status != "error" for reply in index.replies_to(row.frame_id))


def _newest_first(index: Index, query: SearchQuery, user: str | None) -> Iterator[tuple[Any, ...]]:
    wanted = query.kind, query.sender, query.receiver, query.skill, query.status, query.root
    shapes = [
        number
        for number, shape in index.shapes.items()
        if all(value in (None, actual) for value, actual in zip(wanted, shape, strict=True))
    ]
    before = (_LAST if query.until is None else query.until), -1
    if query.cursor:
        time, position = numbers(query.cursor, 2)
        before = min(before, (time, position))
    test, values = _test(query, user)
    select = f"SELECT {COLUMNS}, {test} FROM frames INDEXED BY"
    window = "time BETWEEN ? AND ? AND (time < ? OR position < ?)"
    order = "ORDER BY time DESC, position DESC"
    values += [query.since or 0, before[0], *before]
    if query.context_id:
        where = f"{window} AND {ANY_ERA} AND context = ? AND shape IN ({','.join(map(str, shapes))})"
        sql = f"{select} by_context WHERE {where} {order} LIMIT {_MOST_ROWS_SCANNED}"
        return index.db.execute(sql, [*values, key(query.context_id)])
    sql = f"{select} by_shape WHERE {window} AND shape = ? {order}"
    each = [index.db.execute(sql, [*values, shape]) for shape in shapes]
    return heapq.merge(*each, key=lambda row: (row[4], row[0]), reverse=True)


def _test(query: SearchQuery, user: str | None) -> tuple[str, list[Any]]:
    """What the indexes cannot narrow down, as an SQL expression and its values."""
    tests: list[str] = ["1" if query.erased else "size > 0"]
    values: list[Any] = []
    for owner in {query.user, user} - {None}:
        tests.append("user = ?")
        values.append(owner)
    for name, value in query.metadata.items():
        tests.append(
            "EXISTS (SELECT 1 FROM json_each(nullif(metadata, '')) WHERE key = ? AND atom IS json_extract(?, '$'))"
        )
        values += [name, wire.to_json(value).decode()]
    return " AND ".join(tests), values
