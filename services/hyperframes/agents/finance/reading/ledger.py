"""Reads one file into typed rows. Every line that holds anything comes out, counted or with a reason."""

from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.amounts import (
    CHARGES,
    MORE_TAXES,
    NUMERIC_ROLES,
    Amounts,
    read_amounts,
)
from hyperframes.agents.finance.reading.columns import end_column, find_columns
from hyperframes.agents.finance.reading.dates import read_dates, with_joined_date
from hyperframes.agents.finance.reading.direction import other_side, settle_direction
from hyperframes.agents.finance.reading.kinds import refuse_doubted_kinds, without_unwanted
from hyperframes.agents.finance.reading.numbers import Mark
from hyperframes.agents.finance.reading.sections import settle_sections
from hyperframes.agents.finance.reading.table import Table, find_table, is_header, which_sheet
from hyperframes.agents.finance.reading.totals import Mismatch, find_totals
from hyperframes.agents.finance.reading.voids import find_voided
from hyperframes.agents.finance.request import Layout, Order
from hyperframes.agents.finance.summary import FileRole
from hyperframes.agents.finance.tables.files import read_grids
from hyperframes.sdk import BadInputError

MAX_TEXT = 200


@dataclass(frozen=True, kw_only=True)
class Upload:
    role: FileRole
    path: Path
    name: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """One row per source line.

    `rows` has `sheet`, `line`, `date`, `id`, `party` (vendor or customer), `group` (category or region),
    `campaign`, the columns of `Amounts`, `negated`, `outlay`, `repeat`, and `reason`, which is null if the row counts.
    If each row covers a stretch of time, `date` is its first day and `until` its last.
    """

    upload: Upload
    layout: Layout
    rows: pl.DataFrame
    columns: dict[str, str]
    sheets: tuple[str, ...]
    skipped_sheets: tuple[str, ...]
    header_line: int | None
    date_order: Order | None
    decimal_mark: Mark
    unit: Decimal
    signs_reversed: bool
    reconciled: int
    mismatches: list[Mismatch]

    @property
    def role(self) -> FileRole:
        return self.upload.role

    def having(self, *conditions: pl.Expr, columns: tuple[str, ...]) -> pl.DataFrame:
        """Some columns of the counted rows that meet the conditions."""
        return self.rows.lazy().filter(pl.col("reason").is_null(), *conditions).select(columns).collect()


def read_ledger(upload: Upload, layout: Layout, currency: str | None) -> Ledger:
    table = replace(find_table(read_grids(upload.path), upload.role, layout), currency=currency)
    table, headings = _without_repeated_headers(table)
    table = with_joined_date(table)
    columns = find_columns(table)
    amounts = read_amounts(table, columns)
    rows, order = _typed(table, columns, amounts)
    totals = find_totals(rows, _text_cells(table, columns))
    rows = rows.with_columns(totals.reasons)
    _check(table, columns, rows)
    rows = without_unwanted(table, settle_sections(table, columns, rows))
    rows, signs_reversed = settle_direction(table, columns, rows)
    refuse_doubted_kinds(table, columns, rows)
    used = {
        role: table.headers[column] for role, column in columns.items() if role not in (*MORE_TAXES, *CHARGES)
    }
    used["amount"] = amounts.formula
    if table.role != "orders" and rows["party"].count():
        used.setdefault("vendor", "group headings")
    return Ledger(
        upload=upload,
        layout=layout,
        rows=pl.concat([rows, headings], how="diagonal").sort("sheet", "line") if headings.height else rows,
        columns=used,
        sheets=tuple(filter(None, table.sheets)),
        skipped_sheets=table.skipped_sheets,
        header_line=table.header_line,
        date_order=order,
        decimal_mark=amounts.decimal_mark,
        unit=amounts.unit,
        signs_reversed=signs_reversed,
        reconciled=totals.reconciled,
        mismatches=totals.mismatches,
    )


def _text_cells(table: Table, columns: dict[str, str]) -> pl.DataFrame:
    """The columns that are not money, and an empty one in case that leaves none."""
    roles = {column: role for role, column in columns.items()}
    numeric = [
        c
        for c, h in table.headers.items()
        if (roles[c] in NUMERIC_ROLES if c in roles else words.money_kind(h))
    ]
    return table.rows.with_columns(empty=pl.lit(None, pl.String)).drop("sheet", "line", "broken", *numeric)


def _without_repeated_headers(table: Table) -> tuple[Table, pl.DataFrame]:
    echoes = pl.sum_horizontal(pl.col(column) == header for column, header in table.headers.items())
    if not table.rows.select((echoes > 1).any()).item():
        return table, pl.DataFrame()
    repeated = table.rows.select(
        (echoes > 1) & (echoes == pl.sum_horizontal(pl.col(list(table.headers)).is_not_null()))
    ).to_series()
    headings = table.rows.filter(repeated).select("sheet", "line", reason=pl.lit("text"))
    return replace(table, rows=table.rows.filter(~repeated)), headings


def _typed(table: Table, columns: dict[str, str], amounts: Amounts) -> tuple[pl.DataFrame, Order | None]:
    def text(*roles: str) -> pl.Expr:
        found = [columns[role] for role in roles if role in columns]
        return pl.col(found[0]).str.head(MAX_TEXT) if found else pl.lit(None, pl.String)

    dates, order = pl.Series([None], dtype=pl.Date).clear(table.rows.height), None
    if "date" in columns:
        others = [column for column in table.headed(words.DATE) if column != columns["date"]]
        dates, order = read_dates(table, columns["date"], others)
    rows = table.rows.select(
        "sheet",
        "line",
        "broken",
        date=dates,
        date_text=text("date"),
        id=text("id"),
        party=text("vendor", "customer").str.replace_all("\u00a0", " ", literal=True),
        group=text("category", "region"),
        campaign=text("campaign"),
        negated=amounts.negated,
        filled=pl.sum_horizontal(pl.col(list(table.headers)).is_not_null()),
        other_side=other_side(table, columns),
        repeat=~table.rows.select(list(table.headers)).hash_rows().is_first_distinct(),
    ).hstack(amounts.rows)
    if end := end_column(table, columns):
        rows = rows.with_columns(until=read_dates(table, end, [columns["date"]])[0])
        # A stretch that ends at midnight, or runs from the first to the first, leaves out its last date.
        months = pl.all_horizontal(pl.col("date", "until").dt.day() == 1) & (pl.col("until") > pl.col("date"))
        open_ended = months | table.rows[end].str.contains("T00:00")
        rows = rows.with_columns(pl.col("until") - pl.duration(days=open_ended.cast(pl.Int8)))
    rows = rows.with_columns(voided=find_voided(table, columns, rows))
    rows = rows.with_columns(_reasons(rows)).drop("broken", "voided", "other_side", "filled")
    if "id_total" in columns:
        document = pl.struct("id", "party") if "vendor" in columns else pl.col("id")
        later = pl.col("id").is_not_null() & ~document.is_first_distinct()
        rows = rows.with_columns(
            reason=pl.when(later).then(pl.lit("same_id")).otherwise("reason"),
            original=pl.when(~later).then("original"),
        )
    return rows, order


def _reasons(rows: pl.DataFrame) -> pl.Series:
    """Why rows do not count. Only the few that lack something are looked at closely."""
    sound = (
        (pl.col("original") != 0)
        & (pl.col("date").is_not_null() | pl.col("date_text").is_null())
        & pl.col("broken").is_null()
        & ~pl.any_horizontal("voided", "other_side")
    )
    places = rows.select((~sound.fill_null(False)).arg_true()).to_series()
    usual = rows.select(pl.col("filled").filter(pl.col("original").is_not_null()).median()).item()
    found = (
        rows[places].select(_reason(usual or 2)).to_series() if len(places) else pl.Series(dtype=pl.String)
    )
    return pl.Series("reason", dtype=pl.String).clear(rows.height).scatter(places, found)


def _reason(usual: float) -> pl.Expr:
    undated, filled = pl.col("date").is_null(), pl.col("filled")
    # A dash is zero in a payment's row, but a line of dashes is only a rule.
    rule = (
        undated & pl.col("party").str.contains(words.PLACEHOLDER).fill_null(True) & (pl.col("original") == 0)
    )
    unread = pl.col("original").is_null() | (rule & ~pl.col("written").str.contains(r"[1-9]|0[.,]0"))
    someone = ~pl.col("party").str.contains(f"{words.TOTAL_LABEL}|{words.PLACEHOLDER}").fill_null(True)
    figure = pl.col("written").str.contains(r"^[^\p{L}]*\d").fill_null(False)
    remark = undated & pl.col("date_text").is_not_null() & pl.col("written").is_null()
    # With no amount, a line is a heading or a remark unless it otherwise looks like a payment.
    payment = (
        figure
        | (~undated & (someone | (filled >= usual - 1)) & (filled > 1))
        | (someone & ~remark & (filled > max(usual / 2, 1)))
    )
    blank_date = pl.col("date_text").str.contains(words.PLACEHOLDER)
    return (
        pl.when(pl.col("broken") == "not_a_record").then("broken")
        .when(pl.col("broken").is_not_null() & (~unread | ~undated | payment)).then("broken")
        .when("voided").then(pl.lit("voided"))
        .when("other_side").then(pl.lit("other_side"))
        .when(unread & ~payment).then(pl.lit("text"))
        .when(unread & pl.col("written").is_null()).then(pl.lit("amount_missing"))
        .when(unread).then(pl.lit("amount_unreadable"))
        .when(undated & ~blank_date).then(pl.lit("date_unreadable"))
        .alias("reason")
    )  # fmt: skip


def _check(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> None:
    """Refuse readings under which the total would mean nothing."""
    counted = rows.select("sheet", "date").filter(rows["reason"].is_null())
    unread = table.rows.filter(rows["reason"].is_not_null() & rows["date"].is_null()).head(1000)
    for line, *cells in unread.select("line", *table.headers).rows():
        if is_header(tuple(cells), table.layout):
            raise BadInputError(
                f"line {line} starts another table with other columns. Put each table in a file of its own."
            )
    if table.format_signs and "currency" not in columns and not table.layout.file_currency:
        raise BadInputError(
            f"its cell formats show {' and '.join(table.format_signs)} in one column. Give it a currency column, "
            f"or add {table.option('file_currency', table.currency or 'EUR')} to the input if all rows are in that."
        )
    if len(table.sheets) > 1 and not table.layout.sheet:
        spans = (
            counted.group_by("sheet").agg(first=pl.col("date").min(), last=pl.col("date").max()).sort("first")
        )
        if spans["first"].has_nulls() or any(a[2] >= b[1] for a, b in pairwise(spans.rows())):
            raise which_sheet(table, "whose dates do not show that they hold different rows")
