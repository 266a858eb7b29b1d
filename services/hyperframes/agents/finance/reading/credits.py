"""What a file shows of its negative rows: which are refunds, and whether the others are enough to matter."""

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.numbers import rough_numbers
from hyperframes.agents.finance.reading.reasons import AMOUNT, LIVE
from hyperframes.agents.finance.reading.table import Table

STRAY_CREDITS = 50  # Credits that nothing explains pass while the spend is over this many times as much.
LARGE_CREDITS = 5  # Likewise for several from those who were paid, which may be the payments of their bills.
SEVERAL = 3
A_REFUND = f"{words.REFUND_WORD}|{words.REFUND_KIND}|^(?-i:PC|KG)$"


def saying(table: Table, among: pl.Series, pattern: str, columns: list[str] | None = None) -> pl.Expr:
    places, cells = among.arg_true(), pl.col(list(table.headers) if columns is None else columns)
    said = table.rows[places].select(pl.any_horizontal(cells.str.contains(pattern)))
    return pl.int_range(pl.len(), dtype=pl.UInt32).is_in(places.filter(said.to_series()).implode())


def credits_saying(table: Table, rows: pl.DataFrame, pattern: str) -> pl.Expr:
    return saying(table, rows["original"] < 0, pattern)


def only_credits_say(table: Table, rows: pl.DataFrame, pattern: str) -> pl.Expr:
    """Words that payments have in the same column, such as their method, tell nothing of a credit."""
    credits, debits = rows["original"] < 0, rows["original"] > 0
    of_credits = table.rows.filter(credits)
    telling = [
        column
        for column in table.headers
        if of_credits[column].str.contains(pattern).any()
        and not table.rows[column].filter(debits).str.contains(pattern).any()
    ]
    return saying(table, credits, pattern, telling) if telling else pl.lit(False)


def unexplained(table: Table, rows: pl.DataFrame) -> pl.Expr:
    """Money that came the other way, and is neither called a refund nor from someone who was paid as much."""
    credit, party = LIVE & (AMOUNT < 0), pl.col("party")
    theirs = rows.lazy().filter(LIVE, party.is_in(party.filter(credit).implode()))
    paid = theirs.group_by(party).agg(AMOUNT.sum()).filter(AMOUNT >= 0).collect()["party"]
    income = pl.col("group").str.contains(words.INCOME_CATEGORY).fill_null(False)
    refund = party.is_in(paid.implode()).fill_null(False) & ~income
    return credit & ~refund & ~credits_saying(table, rows, A_REFUND)


def moves_a_balance(table: Table, rows: pl.DataFrame, *, by: int) -> bool:
    """Whether a running balance rises (1) or falls (-1) with each positive amount."""
    balances = table.headed(words.BALANCE)
    if not balances or table.role == "orders":
        return False
    live = rows["reason"].is_null().arg_true().head(200)
    balance = rough_numbers(table, table.rows[balances[0]].gather(live))
    moved = rows["original"].gather(live).cast(pl.Float64)
    # Statements run oldest first or newest first.
    return balance is not None and any(
        ((balance.diff(step) - by * moved).abs() < 0.011).sum() > (len(live) - 1) / 2 for step in (1, -1)
    )


def has_positive_bills(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> bool:
    if "side" not in columns:
        return False
    bills = table.rows[columns["side"]].str.contains(f"{words.BILL_KIND}|{words.EXPENSE}")
    return bool((rows["original"].filter(bills) > 0).any())


def weighty_credits(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> pl.Series | None:
    """The credits that may be receipts or repayments, if there are enough to matter."""
    if table.role == "orders":
        return None
    positive = rows.select(AMOUNT.filter(LIVE & (AMOUNT > 0)).sum()).item()

    def weigh(which: pl.Expr, share: int, fewest: int) -> pl.Series | None:
        found = rows.select(which).to_series()
        credits = rows["original"].filter(found)
        return found if len(credits) >= fewest and -credits.sum() * share >= positive > 0 else None

    no_refund = LIVE & (AMOUNT < 0) & ~credits_saying(table, rows, A_REFUND)
    # Beside a column of costs or charges, the other one holds the payments too.
    statement = (
        "credit" in columns and words.money_kind(table.headers.get(columns.get("debit", ""), "")) != "debit"
    )
    payments = no_refund if statement else no_refund & only_credits_say(table, rows, r"(?i)\bpayments?\b")
    for which, share, fewest in ((no_refund, LARGE_CREDITS, SEVERAL), (payments, STRAY_CREDITS, 1)):
        if (found := weigh(which, share, fewest)) is not None:
            return found
    if table.headed(words.OF_PURCHASES) or has_positive_bills(table, columns, rows):
        return None
    # A statement names the merchant only in its description, and an expense list may give only the category.
    described = [table.rows[column] for column in table.headed(words.DESCRIPTION)[:1]]
    names = [
        pl.coalesce("party", *described),
        *[pl.col("group")] * (rows["group"].drop_nulls().n_unique() > 1),
    ]
    views = (rows.with_columns(party=name) for name in names)
    stray = [view.select(unexplained(table, view)).to_series() for view in views]
    return weigh(pl.all_horizontal(*stray), STRAY_CREDITS, 1)
