"""data.csv: what became of every source line. docs/ledgers.md describes its columns."""

from pathlib import Path

import polars as pl

from hyperframes.agents.finance.quality import PROBLEMS
from hyperframes.agents.finance.reading.ledger import Ledger

# A spreadsheet runs a cell that starts with one of these. A leading apostrophe is doubled, so that taking
# one off always gives back the text.
FORMULA = r"^[=+\-@＝＋－＠'\t\r\n]"


def write_record(ledgers: list[Ledger], currency: str, path: Path) -> None:
    with path.open("wb") as stream:
        for index, ledger in enumerate(ledgers):
            # The byte-order mark is what makes Excel read the names as UTF-8.
            _record(ledger, currency).sink_csv(stream, include_header=index == 0, include_bom=index == 0)


def _record(ledger: Ledger, currency: str) -> pl.LazyFrame:
    reason = pl.col("reason")
    status = (
        pl.when(reason.is_in(PROBLEMS)).then(pl.lit("unreadable"))
        .when(reason.is_not_null()).then(pl.lit("excluded"))
        .when("repeat").then(pl.lit("repeat"))
        .otherwise(pl.lit("counted"))
    )  # fmt: skip
    unread = (
        pl.when(reason == "date_unreadable").then("date_text").when(reason.is_in(PROBLEMS)).then("written")
    )
    return ledger.rows.lazy().select(
        file=pl.lit(ledger.role),
        sheet=_text(pl.when(pl.col("sheet") != "").then("sheet")),
        line="line",
        status=status,
        reason=reason,
        date="date",
        id=_text(pl.col("id")),
        vendor=_text(pl.col("party")),
        category=_text(pl.col("group")),
        amount=_number(ledger, "amount"),
        currency=pl.when(pl.col("amount").is_not_null()).then(pl.lit(currency)),
        original_amount=_number(ledger, "original"),
        original_currency=_text(pl.when(pl.col("original").is_not_null()).then("currency")),
        rate="rate",
        original_vendor=_text(pl.when(pl.col("party") != pl.col("written_party")).then("written_party")),
        unread_text=_text(unread.str.head(200)),
    )


def _text(cell: pl.Expr) -> pl.Expr:
    return pl.when(cell.str.contains(FORMULA)).then("'" + cell).otherwise(cell)


def _number(ledger: Ledger, column: str) -> pl.Expr:
    values = ledger.rows[column]
    return pl.col(column).cast(pl.Decimal(38, 2 if (values == values.round(2)).all() else 6))
