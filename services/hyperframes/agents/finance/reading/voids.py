"""Finds the rows that were voided, in whichever column says so, and the entries that reverse them."""

import re

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.dates import date_share
from hyperframes.agents.finance.reading.table import Table
from hyperframes.agents.finance.reading.vocabulary import fold, rank


def voided_by(table: Table, column: str) -> pl.Series:
    cells, header = table.rows[column], fold(table.headers[column])
    if re.search(words.VOID_DATE_HEADER, header):
        days = cells.filter(cells.str.contains("[1-9]"))
        return cells.is_in(days.implode()).fill_null(False) & (date_share(days) >= 0.5)
    # A remark may tell of a cancelled order that was paid for, so it must say "void" and no more.
    is_status = rank("status", header) == 0 or table.layout.columns.get("status")
    pattern = words.VOID if is_status else words.VOID_ALONE
    if re.search(words.VOID_FLAG_HEADER, header):
        pattern += f"|{words.YES}"
    return cells.str.contains(pattern).fill_null(False)


def find_voided(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> pl.Series:
    """`rows` has each line's `party`, `id` and `original`."""
    telling = [columns["status"]] if "status" in columns else []
    if "status" not in table.layout.columns:
        telling += [
            column
            for column, header in table.headers.items()
            if rank("status", header) is not None or re.search(words.MAY_SAY_VOID, fold(header))
        ]
    voided = rows["party"].str.contains(words.VOID_ALONE).fill_null(False)
    for column in dict.fromkeys(telling):
        voided |= voided_by(table, column)
    status = table.rows[columns["status"]] if "status" in columns else None
    # An order that was paid back in full is no revenue, unless the file subtracts the refund elsewhere.
    if status is not None and table.role == "orders" and "refund" not in columns:
        voided |= status.str.contains(words.REFUNDED).fill_null(False) & (not (rows["original"] < 0).any())
    return _with_reversals(rows.with_columns(voided=voided), status) if voided.any() else voided


def _with_reversals(rows: pl.DataFrame, status: pl.Series | None) -> pl.Series:
    """An entry and its reversal go together, or the amount would come off twice, or not at all."""

    def undoes(*keys: str) -> pl.Expr:
        gone = rows.filter("voided").select(pl.struct(*keys, original=-pl.col("original"))).to_series()
        return pl.struct(*keys, "original").is_in(gone.implode())

    entry = pl.struct("party", "id", "original")
    paired = entry.is_in(rows.filter("voided").select(entry).to_series().implode())
    reversal = undoes("party", "id") & pl.col("id").is_not_null() & ~paired & (pl.col("original") != 0)
    if status is not None:
        reversal |= undoes("party") & status.str.contains(words.REVERSAL)
    return rows.select(pl.col("voided") | reversal.fill_null(False)).to_series()
