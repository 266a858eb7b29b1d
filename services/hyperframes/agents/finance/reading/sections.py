"""What the headings between a table's rows say of the rows beneath: their currency, side or vendor.

Headings are picked out in polars, and only those that hold a telling word are looked at one by one.
"""

import re
from decimal import Decimal

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.reasons import LIVE, leave_out
from hyperframes.agents.finance.reading.signs import MENTION, SHARED, currency_heading, currency_in
from hyperframes.agents.finance.reading.table import Table
from hyperframes.sdk import BadInputError

TEXT = pl.col("text")
A_SUM = rf"(?:{MENTION}) ?(?:\d{{1,3}}\b|\d+[.,]\d|\d{{5}}|\d+[km])|\d[.,]\d+ ?(?:{MENTION})"


def section_currencies(table: Table) -> pl.Series | None:
    """Each row's currency by the heading above it, such as "Payments in JPY", if any heading gives one."""
    if not table.headings.count():
        return None
    lines = table.rows.select("line", "sheet", text=table.headings).with_row_index("at")
    # A remark follows its payment closely; a heading comes first, or after a gap or another heading.
    apart = (pl.col("line").cast(pl.Int64).diff() != 1) | TEXT.shift().is_not_null()
    found = lines.select("at", "text", apart.fill_null(True)).filter(TEXT.str.contains(f"(?i){MENTION}"))
    codes = {
        at: code
        for at, text, is_apart in found.rows()
        if (code := currency_heading(text, strict=not is_apart))
    }
    if not codes:
        return None
    stated = pl.col("at").replace_strict(codes, default=None, return_dtype=pl.String)
    return lines.select(stated.forward_fill().over("sheet")).to_series()


def settle_sections(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with their group's vendor, less the sections on the other side of the books."""
    marks = _marks(table, rows)
    headers = " ".join(table.headers[column] for column in columns.values())
    if not table.layout.file_currency and "currency" not in columns and not currency_in(headers):
        _refuse_unplaced_currency(table, rows, marks)
    if marks.is_empty():
        return rows
    if "side" not in table.layout.columns:
        rows = _without_other_side(table, rows, marks)
    return _with_group_vendors(table, columns, rows)


def _marks(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The headings and labelled totals, each with its `text` and the number of payments `above` it."""
    places = rows["reason"].is_in(["text", "total", "unclear_total"]).fill_null(False).arg_true()
    cells = pl.col(list(table.headers))
    label = pl.coalesce(pl.when(cells.str.contains(r"^\D*\p{L}|^\d+\W+\p{L}{4}")).then(cells))
    marks = rows.select("line", total=pl.col("reason") != "text", above=LIVE.cum_sum())[places]
    marks = marks.hstack(table.rows[places].select(text=label)).with_columns(at=places.cast(pl.Int64))
    return marks.drop_nulls("text")


def _refuse_unplaced_currency(table: Table, rows: pl.DataFrame, marks: pl.DataFrame) -> None:
    """A total, a remark or a sheet's name gives a currency in which the rows beside it would not be read."""
    found = [
        (f"line {line} ({text[:60]!r})", text, at - 1 if total else at + 1)
        for line, text, at, total in marks.filter(TEXT.str.contains(MENTION))
        .select("line", "text", "at", "total")
        .rows()
    ]
    if re.search(MENTION, name := table.sheets[0]) and not currency_in(table.title):
        found.append((f"sheet {name!r}", name, rows["reason"].is_null().arg_max() or 0))
    for where, text, at in found:
        named = None if re.search(A_SUM, text) else currency_in(text)
        if (
            not named
            or not 0 <= at < rows.height
            or rows["reason"][at]
            or re.search(MENTION, rows["written"][at])
        ):
            continue
        read = rows["named_currency"][at] or table.currency or ""
        codes = SHARED.get(named, (named,))
        if not {*codes} & {*SHARED.get(read, (read,))}:
            choices = (code for code in (codes[0], read) if len(code) == 3)
            remedies = (
                f"{table.option('file_currency', code)} if all rows are in {code}" for code in choices
            )
            raise BadInputError(
                f"{where} names {named}, and it is unclear which rows are in it. Add {', or '.join(remedies)}. "
                f"If they differ, put a line such as 'Currency: {codes[0]}' above each currency's rows."
            )


def _without_other_side(table: Table, rows: pl.DataFrame, marks: pl.DataFrame) -> pl.DataFrame:
    """Leaves out income among spend, or spend among orders, from its heading to its total."""
    sides = [(words.INCOME_HEADING, words.MAYBE_INCOME), (words.SPEND_HEADING, words.MAYBE_SPEND)]
    (other, maybe_other), (own, maybe_own) = reversed(sides) if table.role == "orders" else sides
    titles = rows.select("sheet", at=pl.int_range(pl.len()), above=LIVE.cum_sum() - LIVE).unique(
        "sheet", keep="first"
    )
    titles = titles.with_columns(text=pl.col("sheet").replace(table.captions), total=False)
    name = TEXT.str.replace(words.AROUND_A_TOTAL, "").str.replace_all(words.AROUND_A_HEADING, "")
    marks = pl.concat([titles, marks], how="diagonal_relaxed").sort("at", maintain_order=True)
    marks = marks.with_columns(name=name, title=pl.col("line").is_null())

    def called(pattern: str) -> pl.Expr:
        return pl.col("name").str.contains(f"(?i)^(?:{pattern})$")

    # "Sales" may be a department, and "Receipts" those of expenses, unless the only other part is the opposite.
    parts, is_own = marks.filter(pl.col("name") != ""), called(f"{own}|{maybe_own}")
    two_way = parts.select(is_own.any() & (is_own | called(f"{other}|{maybe_other}") | pl.col("title")).all())
    marks = marks.with_columns(
        other=called(f"{other}|{maybe_other}" if two_way.item() else other), own=is_own
    )
    payments = rows["reason"].null_count()
    plans = marks.filter(called(words.PLAN), ~pl.col("total"), pl.col("above") < payments)
    if plans.height and (plans["above"].max() or marks.select(called(words.ACTUAL).any()).item()):
        raise _which_rows(table, plans["text"][0], "may be plans, not payments", "remove them from the file")
    if not marks["other"].any():
        return rows
    inside = pl.Series([False]).extend_constant(False, rows.height - 1)
    for start, end in _spans(table, marks, rows):
        inside = inside.scatter(pl.int_range(start, end, eager=True), True)
    if not rows.select((LIVE & ~pl.lit(inside)).any()).item():
        return rows  # The file has one side only, and was given as what it is.
    # Public bodies tell revenue spend from capital spend, and a tax office may be called Revenue.
    doubtful = marks.filter("other", called("revenues?"))
    if doubtful.height and not marks.select(pl.col("own").any()).item():
        remedy = "put a line 'Expenses' above the other rows"
        raise _which_rows(table, doubtful["text"][0], "may be income or spend", remedy)
    return leave_out(rows, pl.lit(inside), "other_side")


def _spans(table: Table, marks: pl.DataFrame, rows: pl.DataFrame) -> list[tuple[int, int]]:
    """Where each section of the other side starts and ends."""
    spans: list[tuple[int, int]] = []
    start, previous, opened_at, heading, first_break = None, 0, 0, "", 0
    end = (rows.height, rows["reason"].null_count(), "", True, False, False, False)
    found = marks.select("at", "above", "text", "title", "total", "other", "own").rows()
    for at, above, text, title, total, other, own in [*found, end]:
        if start is not None and (title or (other if total else own)):
            if title and opened_at < first_break < above:
                remedy = f"put a line 'Total {heading[:60]}' with their sum below them"
                raise _which_rows(table, heading, "have no clear end", remedy)
            spans.append((start, at))
            start = None
        elif other and total:
            # With no heading open, a total marks the rows that it is the sum of, or the rest of its section.
            run = rows[previous:at].filter(LIVE)["original"].sum()
            rest = bool(spans) and spans[-1][1] == previous
            before = rows[spans[-1][0] : previous].filter(LIVE)["original"].sum() if rest else 0
            if rows["original"][at] in (run, Decimal(run) + Decimal(before)):
                spans.append((previous, at))
        elif not other and start is not None and first_break <= opened_at:
            first_break = above
        if other and not total and start is None:
            start, opened_at, heading, first_break = at, above, text, above
        previous = at
    return spans


def _which_rows(table: Table, heading: str, doubt: str, remedy: str) -> BadInputError:
    return BadInputError(
        f"the rows under {heading[:60]!r} {doubt}. To leave them out, {remedy}. To count every row, add "
        f"{table.option('columns', {**table.layout.columns, 'side': None})} to the input."
    )


def _with_group_vendors(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> pl.DataFrame:
    """A report by vendor names each once, above its rows."""
    by_vendor = re.search(words.BY_VENDOR, words.fold(table.title)) and "vendor" not in table.layout.columns
    if table.role == "orders" or rows.select((LIVE & pl.col("party").is_not_null()).any()).item():
        return rows
    if "vendor" not in columns and not by_vendor:
        return rows
    heading = pl.lit(table.headings).str.head(200) if by_vendor else pl.col("party")
    group = (
        pl.when(pl.col("reason") == "text").then(heading).when(pl.col("reason") == "total").then(pl.lit(""))
    )
    vendor = group.forward_fill().over("sheet").replace("", None)
    return rows.with_columns(
        party=pl.when(pl.col("reason").is_in(["text", "total"])).then("party").otherwise(vendor)
    )
