"""Finds the table in a file: which sheets, and which line is the header."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.signs import (
    SHARED,
    currency_heading,
    currency_in,
    currency_of,
    unit_in,
)
from hyperframes.agents.finance.reading.vocabulary import ROLES, fold, money_kind, rank
from hyperframes.agents.finance.request import Layout, option
from hyperframes.agents.finance.summary import FileRole
from hyperframes.agents.finance.tables.grid import Grid
from hyperframes.sdk import BadInputError

HEADER_SEARCH_ROWS = 60
SAMPLE_ROWS = 400
DATA_CELL = re.compile(
    r"[\W\d]*\d[\W\d]*|.*\d[-/.]\d+[-/.]\d.*|\d\d?[-/ ]\w{3}[-/ ]\d+|(?i:\W*\d[\W\d]*[cd]r\.?)"
)
FOOTNOTE = r"(?i)^\W*(?:notes?\W+)?(?:all )?(?:amounts|figures|values|beträge|angaben|单位)"
Cells = tuple[str | None, ...]


@dataclass(frozen=True, kw_only=True)
class Table:
    """`rows` has `sheet`, `line`, `broken` and a text column for each key of `headers`."""

    role: FileRole
    layout: Layout
    rows: pl.DataFrame
    headers: dict[str, str]
    header_line: int | None
    title: str
    captions: dict[str, str]  # For each sheet, the line above its header, which heads its first section.
    sheets: tuple[str, ...]
    skipped_sheets: tuple[str, ...] = ()
    typed: bool
    separator: str | None
    format_signs: tuple[str, ...]
    currency: str | None = None  # The report's, if the request gives it.

    @cached_property
    def sample(self) -> pl.DataFrame:
        return self.rows.gather_every(self.rows.height // SAMPLE_ROWS + 1)

    @cached_property
    def headings(self) -> pl.Series:
        """For each row, its text if that is all it holds."""
        cells = pl.col(list(self.headers))
        alone = pl.when(pl.sum_horizontal(cells.is_not_null()) == 1).then(pl.coalesce(cells))
        return self.rows.select(alone).to_series()

    def option(self, name: str, value: object) -> str:
        return option(self.role, name, value)

    def column(self, wanted: str, naming: str) -> str | None:
        """The column under a header that the request names. `naming` says where, for the refusal."""
        for same in (str.strip, fold):
            for column, header in self.headers.items():
                if same(header) == same(wanted):
                    return column
        if self.role == "previous_ledger":  # It inherits the ledger's names, and may be laid out otherwise.
            return None
        raise BadInputError(f"{naming}, but there is no such column. Name one of {self.listing()}.")

    def headed(self, pattern: str) -> list[str]:
        return [column for column, header in self.headers.items() if re.search(pattern, fold(header))]

    def listing(self) -> str:
        return ", ".join(repr(header[:60]) for header in list(self.headers.values())[:40])


def find_table(grids: list[Grid], role: FileRole, layout: Layout) -> Table:
    filled = [grid for grid in grids if grid.rows.height]
    if layout.sheet and any(grid.name for grid in filled):
        names = {grid.name.strip().casefold(): grid for grid in filled}
        if unknown := [name for name in layout.sheet if name.strip().casefold() not in names]:
            raise BadInputError(f"it has no sheet {unknown[0]!r}. Its sheets are {[g.name for g in filled]}.")
        wanted = dict.fromkeys(name.strip().casefold() for name in layout.sheet)
        return _joined([_table(names[name], role, layout) for name in wanted])
    tables = [_table(grid, role, layout) for grid in [g for g in filled if not g.hidden] or filled]
    tables = [table for table in tables if table.rows.height]
    if not tables:
        raise BadInputError("it has no rows below its header. Check the export.")
    best = max(tables, key=_fitness)
    # A sheet of bare data as wide as the best may be the rest of it, so it is not passed over in silence.
    chosen = [
        table
        for table in tables
        if _fitness(table) == _fitness(best)
        or (table.header_line is None and best.header_line and len(table.headers) == len(best.headers))
    ]
    _refuse_unlike_sheets(chosen)
    used = {table.sheets[0] for table in chosen}
    skipped = tuple(grid.name for grid in filled if grid.name not in used and "metadata" not in grid.name)
    return replace(_joined(chosen), skipped_sheets=skipped)


def _refuse_unlike_sheets(tables: list[Table]) -> None:
    """Sheets of income or of plans are laid out like those of spend, and only their names tell."""
    first = tables[0]
    spend = first.role != "orders"
    other = f"{words.INCOME_HEADING}|{words.MAYBE_INCOME}" if spend else f"{words.SPEND_HEADING}|purchases"
    unlike = rf"(?<![a-z])(?:{other}|{words.PLAN})(?![a-z])"
    marks = {
        name: set(re.findall(unlike, f"{fold(name)} {fold(text)}"))
        for name, text in _captions(tables).items()
    }
    common = set.intersection(*marks.values())
    if odd := [name for name, found in marks.items() if found - common]:
        rest = [name for name in marks if name not in odd]
        remedy = first.option("sheet", rest if len(rest) > 1 else (rest or odd)[0])
        raise BadInputError(
            f"of its sheets, {odd[:20]} may hold something other than actual {'spend' if spend else 'revenue'}, "
            f"to judge by name or title. Add {remedy} to the input, or list those to add together."
        )


def _captions(tables: list[Table]) -> dict[str, str]:
    return {name: text for table in tables for name, text in table.captions.items()}


def which_sheet(table: Table, why: str) -> BadInputError:
    return BadInputError(
        f"it has several tables, {list(table.sheets[:20])}, {why}. Add {table.option('sheet', table.sheets[0])} "
        "to the input to read one, or give a list of those to add together."
    )


def is_header(line: Cells, layout: Layout) -> bool:
    return not _data_cells(line) and {"date", "money"} <= _roles(line, layout)


def _fitness(table: Table) -> int:
    roles = _roles(tuple(table.headers.values()), table.layout)
    return bool(roles & {"money", "unit_price"}) + ("date" in roles)


def _money_unit(table: Table) -> object:
    return currency_in(f"{table.title} {table.sheets[0]}") or currency_in(table.title), unit_in(
        "", table.title
    )


def _joined(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    first = replace(tables[0], sheets=tuple(table.sheets[0] for table in tables))
    columns = {fold(header): column for column, header in first.headers.items()}
    parts = []
    for table in tables:
        if sorted(map(fold, table.headers.values())) != sorted(columns):
            raise which_sheet(first, "whose columns differ")
        if _money_unit(table) != _money_unit(tables[0]):
            raise BadInputError(
                f"sheets {tables[0].sheets[0]!r} and {table.sheets[0]!r} state different currencies or units. "
                f"Add {table.option('sheet', table.sheets[0])} to the input to read one."
            )
        renamed = table.rows.rename({old: columns[fold(header)] for old, header in table.headers.items()})
        parts.append(renamed.select(first.rows.columns))
    return replace(first, rows=pl.concat(parts), captions=_captions(tables))


def _table(grid: Grid, role: FileRole, layout: Layout) -> Table:
    top = grid.rows.head(HEADER_SEARCH_ROWS)
    lines: list[Cells] = top.select(grid.cells).rows()
    start, end, cells = (0, 0, grid.keys) if grid.keys else _header(lines, layout)
    body = grid.rows.slice(end)
    units = [cell for cell in lines[end] if cell] if end < len(lines) else []
    stated = [f"amounts in {cell}" for cell in units if cell != "-"] if all(map(_is_unit, units)) else []
    stated += [
        cell
        for line in body.tail(10).select(grid.cells).rows()
        if sum(map(bool, line)) == 1 and re.search(FOOTNOTE, cell := max(line, key=bool))
    ]
    width = max(top["fields"][start:end], default=0)
    headers: dict[str, str] = {}
    for index, (column, cell) in enumerate(zip(grid.cells, cells, strict=True), 1):
        if cell or (body[column].null_count() < body.height and (not width or index <= width)):
            name = " ".join((cell or f"column {index}").split())[:200]
            headers[column] = f"{name} ({index})" if name in headers.values() else name
    title = "\n".join([grid.context, *stated, *(" ".join(filter(None, line)) for line in lines[:start])])
    if currency_in(title) in (None, *SHARED) and (named := currency_heading(grid.name)):
        title = f"{named}\n{title}"
    split = _split_amounts(body, headers) if grid.separator == "," else pl.lit(False)
    return Table(
        role=role,
        layout=layout,
        rows=body.select(pl.lit(grid.name).alias("sheet"), "line", _broken(body, width, split), *headers),
        headers=headers,
        header_line=top["line"][end - 1] if end else None,
        title=title,
        captions={grid.name: title.rpartition("\n")[2]},
        sheets=(grid.name,),
        typed=grid.typed,
        separator=grid.separator,
        format_signs=grid.format_signs,
    )


def _is_unit(cell: str) -> bool:
    """Whether a cell could be in a line of units under the header, as `£'000` is."""
    return bool(currency_of(cell) or re.fullmatch(r"[-%]|\D{0,4}000\D{0,2}|[kKtT](€|EUR)|[千万]元", cell))


def _split_amounts(body: pl.DataFrame, headers: dict[str, str]) -> pl.Expr:
    """Rows where an unquoted `1,250.00` ends in the next column, which holds no other numbers."""
    found = pl.lit(False)
    for column, after in pairwise(headers):
        header = fold(headers[after])
        if not money_kind(headers[column]) or money_kind(header) or re.search(words.BALANCE, header):
            continue
        # Three bare digits may be a code, except among remarks or amounts that all have cents.
        remarks, first = rank("status", header) == 1, body[column].head(SAMPLE_ROWS)
        whole = remarks or first.str.contains(r"\.").sum() > first.count() * 0.8
        rest = r"^\d{3}(?:\.\d+)?\)?$" if whole else r"^\d{3}\.\d+\)?$"
        if not (ends := body[after].str.contains(rest)).any():
            continue
        split = (ends & body[column].str.contains(r"^\D{0,5}[1-9]\d{0,2}$")).fill_null(False)
        if (remarks or split.sum() < body.height / 2) and not body[after].filter(~split).str.contains(
            r"^[\d.]+$"
        ).any():
            found |= split
    return found


def _broken(body: pl.DataFrame, width: int, split: pl.Expr) -> pl.Expr:
    """Why a line's cells cannot be trusted to sit under their headers, if so."""
    fields = pl.col("fields")
    shifted = pl.lit(False)
    if width and body.height and (longer := body["fields"] > width).any():
        shifted = pl.any_horizontal(pl.col(body.columns[2 + width :]).is_not_null())
        # An unquoted separator also pushes a value into a last column that is otherwise empty.
        last = body.columns[1 + width]
        if longer.sum() < body.height / 2 and body.filter(~longer)[last].null_count() > (~longer).sum() / 2:
            shifted |= (fields > width) & pl.col(last).is_not_null()
    reason = (
        pl.when(fields < 0).then(pl.lit("not_a_record")).when(shifted | split).then(pl.lit("extra_cells"))
    )
    return reason.alias("broken")


def _header(lines: list[Cells], layout: Layout) -> tuple[int, int, Cells]:
    """The first and past-the-last of the header's lines, and its cells."""
    widths = [sum(map(bool, line)) for line in lines]
    scores: list[float] = []
    for line, width in zip(lines, widths, strict=True):
        # A header stands over data, so once there is a likely one the search ends at a full line of data.
        if max(scores, default=0) >= 2 and _data_cells(line) >= 2 and width >= max(widths) * 0.7:
            break
        scores.append(len(_roles(line, layout)) - _data_cells(line) / 2)
    at = max(range(len(scores)), key=lambda n: (scores[n] if widths[n] > 1 else 0, -n))
    if scores[at] < 1.5:
        # A summary leaves the cell over its names empty.
        for n, line in enumerate(lines[: max(len(scores), 1)]):
            if widths[n] == 1 and not line[0] and fold(max(line, key=bool) or "") in ("total", "amount"):
                return n, n + 1, line
        at = next(n for n, width in enumerate(widths) if width >= max(widths) * 0.7)
        if _data_cells(lines[at]) and not _roles(lines[at], layout) & {"named"}:
            return at, at, (None,) * len(lines[at])
    for upper in (at, at - 1):
        pair = lines[upper : upper + 2] if upper >= 0 else []
        if (
            len(pair) == 2
            and widths[upper] > 1
            and not any(map(_data_cells, pair))
            and not _is_caption(pair[0])
        ):
            # Merged cells: "Date" over nothing, beside "Amount" over "Net" and "Tax".
            stacked = tuple(" ".join(filter(None, cells)) or None for cells in zip(*pair, strict=True))
            merged = tuple(
                low if low and money_kind(low) else both for low, both in zip(pair[1], stacked, strict=True)
            )
            if len(_roles(merged, layout)) > max(scores) and _roles(pair[1], layout) & {"money"}:
                return upper, upper + 2, merged
    return at, at + 1, lines[at]


def _is_caption(line: Cells) -> bool:
    return any(re.search(r"[:：]\s*\S", cell or "") for cell in line)


def _data_cells(line: Cells) -> int:
    return sum(bool(cell and DATA_CELL.fullmatch(cell[:40])) for cell in line)


def _roles(line: Cells, layout: Layout) -> set[str]:
    """What a line's cells would name if it were the header."""
    named = {fold(header): role for role, header in layout.columns.items() if header}
    roles: set[str] = set()
    for cell in line:
        if not cell or len(cell) > 100:
            continue
        if DATA_CELL.fullmatch(cell) and fold(cell) not in named:
            continue
        if role := named.get(fold(cell)):
            roles |= {"named", role, "money"}
        elif kind := money_kind(cell) or ("amount" if len(cell) < 4 and currency_of(cell) else ""):
            roles |= {"money", kind} if kind in ("net", "tax", "debit", "credit") else {"money"}
        else:
            roles |= set([role for role in ROLES if rank(role, cell) is not None][:1])
    return roles
