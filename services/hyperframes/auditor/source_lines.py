"""The source lines behind one vendor's or category's total, from the finance agent's data.csv."""

import csv
from collections.abc import Iterable
from decimal import Context, Decimal, localcontext
from difflib import get_close_matches

from hyperframes.protocol.audits import ExportLines
from hyperframes.protocol.errors import NotFoundError, RejectedError
from hyperframes.protocol.traces import File, SourceLines, Trace

MAX_LINES = 500_000

_COUNTED = ("counted", "repeat")
_TEXT_COLUMNS = ("sheet", "id", "vendor", "category", "original_currency", "original_vendor", "unread_text")


def record_of(trace: Trace) -> File:
    """Of several, as after a send-back, the latest one that the subject can have been made from."""
    order = {frame.frame_id: at for at, frame in enumerate(trace.frames)}
    last = order.get(trace.subject, len(order))
    found = [file for file in trace.files if file.name == "data.csv"]
    if not found:
        cause = "its payloads were erased" if any(f.erased for f in trace.frames) else "it analysed no ledger"
        raise NotFoundError(f"{trace.subject} has no source lines: {cause}", code="no_source_lines")
    made = [file for file in found if file.made_by] or found
    return next((file for file in reversed(made) if order[file.frame_id] <= last), made[-1])


def select(text: Iterable[str], query: ExportLines, sources: list[File]) -> SourceLines:
    wanted = {
        column: _plain(name)
        for column, name in (("vendor", query.vendor), ("category", query.category))
        if name is not None
    }
    if not wanted:
        raise RejectedError("name a vendor or a category", code="bad_request")
    rows = csv.DictReader(text)
    if not {"file", "status", "amount", "currency", *_TEXT_COLUMNS} <= set(rows.fieldnames or ()):
        raise NotFoundError("this run's data.csv is not the finance agent's", code="no_source_lines")
    lines: list[dict[str, str]] = []
    seen: dict[str, dict[str, str]] = {column: {} for column in wanted}
    for row in rows:
        if row["file"] != "ledger":
            continue
        names = {column: _as_read(row[column]) for column in wanted}
        for column, name in names.items():
            if name not in seen[column]:
                seen[column][name] = _plain(name or "(none)")
        if all(seen[column][names[column]] == (name or "(none)") for column, name in wanted.items()):
            lines.append(row | {column: _as_read(row[column]) for column in _TEXT_COLUMNS})
            if len(lines) > MAX_LINES:
                raise RejectedError(
                    f"there are over {MAX_LINES:,} such lines; use data.csv", code="too_many_lines"
                )
    if not lines:
        raise _no_such(query, seen)
    # Names that differ only in case are one vendor to whoever types them, unless the report keeps them apart.
    typed = {"vendor": query.vendor, "category": query.category}
    lines = [line for line in lines if all(line[column] == typed[column] for column in wanted)] or lines
    with localcontext(Context(prec=60)):
        total = sum(
            (Decimal(line["amount"]) for line in lines if line["status"] in _COUNTED), Decimal("0.00")
        )
    currency = next((line["currency"] for line in lines if line["currency"]), "")
    return SourceLines(
        ", ".join(lines[0][column] or "(none)" for column in wanted), f"{total:f}", currency, lines, sources
    )


def _as_read(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the cell."""
    return cell.removeprefix("'")


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def _no_such(query: ExportLines, seen: dict[str, dict[str, str]]) -> NotFoundError:
    for column, names in seen.items():
        typed, known = getattr(query, column), {plain: name for name, plain in names.items()}
        if _plain(typed) not in known:
            near = [plain for plain in known if _plain(typed) in plain] or get_close_matches(
                _plain(typed), known
            )
            hint = (
                f"did you mean {' or '.join(repr(known[n]) for n in near[:3])}?"
                if near
                else "copy it from the report"
            )
            return NotFoundError(
                f"the ledger has no {column} {typed[:200]!r}; {hint}", code="no_source_lines"
            )
    return NotFoundError("no line has both that vendor and that category", code="no_source_lines")
