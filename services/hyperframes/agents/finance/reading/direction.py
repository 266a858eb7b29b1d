"""Decides which way the money runs, and leaves out what runs the other way or only moves it about.

A bank statement holds income beside spend, and a supplier's account holds each bill and then its payment.
Adding up either gives a figure that is not the spend. Where the file does not show what is meant, it asks.
"""

import re

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.credits import (
    credits_saying,
    has_positive_bills,
    moves_a_balance,
    only_credits_say,
    saying,
    unexplained,
    weighty_credits,
)
from hyperframes.agents.finance.reading.kinds import MOST_NAMED, remedy, type_columns
from hyperframes.agents.finance.reading.reasons import AMOUNT, LIVE, leave_out
from hyperframes.agents.finance.reading.table import Table
from hyperframes.sdk import BadInputError

MANY_CREDITS = 8  # Fewer may be all that a quiet month holds.


def settle_direction(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    """The rows with spend (or revenue) positive, and whether every sign was reversed to make it so."""
    signs = table.layout.signs
    kinds = table.rows[columns["side"]] if "side" in columns else None
    reverse = signs in ("reversed", "negative") if signs else _bills_are_negative(table, kinds, rows)
    if reverse:
        rows = rows.with_columns(-pl.col("original", "net", "tax"))
    unsettled_spend = table.role != "orders" and not signs
    outlay = _negative_outlays(table, kinds, rows) if kinds is not None and unsettled_spend else pl.lit(False)
    rows = rows.with_columns(outlay=outlay)
    if rows["outlay"].any():
        figures = pl.col("original", "net", "tax")
        rows = rows.with_columns(figures * pl.when("outlay").then(-1).otherwise(1))
    if kinds is not None:
        rows = leave_out(rows, _settlements(table, kinds, rows), "transfer")
        rows = _with_refunds_among_income(table, rows) if unsettled_spend else rows
    if not rows.select((LIVE & (AMOUNT < 0)).any()).item():
        return rows, reverse
    rows = leave_out(rows, only_credits_say(table, rows, words.TRANSFER), "transfer")
    if signs in ("positive", "negative"):
        rows = leave_out(rows, AMOUNT < 0, "other_side")
    elif not signs and _has_in_and_out(table, columns):
        rows = leave_out(rows, unexplained(table, rows), "other_side")
    elif not signs and not reverse:
        _refuse_doubt(table, columns, rows)
    return rows, reverse


def is_two_way(cells: pl.Series) -> bool:
    ways = (words.INCOME, words.EXPENSE, words.NEITHER_WAY)
    return sum(bool(cells.str.contains(way).any()) for way in ways) > 1


def other_side(table: Table, columns: dict[str, str]) -> pl.Expr:
    """In a cash book, income is no part of spend, nor expense of revenue."""
    if "side" not in columns or not is_two_way(table.rows[columns["side"]]):
        return pl.lit(False)
    way = words.EXPENSE if table.role == "orders" else words.INCOME
    return pl.col(columns["side"]).str.contains(f"{way}|{words.NEITHER_WAY}").fill_null(False)


def mostly_negative(amounts: pl.Series) -> bool:
    return (amounts < 0).sum() > 4 * (amounts > 0).sum()


def _bills_are_negative(table: Table, kinds: pl.Series | None, rows: pl.DataFrame) -> bool:
    if table.layout.columns.keys() & {"debit", "credit"}:
        return False
    if kinds is None:  # Headings may have set the other side apart.
        return (rows["reason"] == "other_side").any() and mostly_negative(
            rows["original"].filter(rows["reason"].is_null())
        )
    own = words.INCOME if table.role == "orders" else words.EXPENSE
    bills = kinds.str.contains(f"{words.BILL_KIND}|{own}") & rows["reason"].is_null()
    return mostly_negative(rows["original"].filter(bills))


def _negative_outlays(table: Table, kinds: pl.Series, rows: pl.DataFrame) -> pl.Expr:
    """A list of transactions signs each as its account sees it: a bill adds to debts, and a cheque drains the bank."""
    negative = LIVE & (AMOUNT < 0)
    outlays = negative & kinds.str.contains(words.OUTLAY_KIND).fill_null(False)
    bills = (AMOUNT > 0) & kinds.str.contains(words.BILL_KIND)
    if not rows.select(outlays.any() & bills.any()).item():
        return pl.lit(False)
    from_the_bank = (negative & kinds.str.contains(words.AROUND_A_BILL)).any()
    from_the_bank |= only_credits_say(table, rows, words.BANK_ACCOUNT)
    return outlays & from_the_bank & ~credits_saying(table, rows, words.REFUND_WORD)


def _settlements(table: Table, kinds: pl.Series, rows: pl.DataFrame) -> pl.Expr:
    """Beside bills, their payments and the orders that led to them are the same money again."""
    bills = kinds.str.contains(words.BILL_KIND) & rows["reason"].is_null()
    if not bills.any():
        return pl.lit(False)
    found = pl.lit(kinds.str.contains(words.AROUND_A_BILL))
    if (payments := kinds.str.contains(words.PAYMENT_KIND)).any():
        # A payment of a grant or a fee has no bill, and counts.
        key = pl.struct("party", "original")
        billed = key.is_in(rows.filter(bills).select(key).to_series().implode())
        found |= pl.lit(payments) & ((AMOUNT < 0) | billed) & ~kinds.str.contains(words.REFUND_WORD)
    return found


def _with_refunds_among_income(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """A payment app marks a refund as income. It comes off the spend, unless its payment was voided for it."""
    theirs = (pl.col("reason") == "other_side") & pl.col("party").is_in(
        pl.col("party").filter(LIVE).implode()
    )
    among = rows.select(theirs.fill_null(False)).to_series()
    if not among.any():
        return rows
    entry = pl.struct("party", AMOUNT.abs())
    voided = entry.is_in(entry.filter(pl.col("reason") == "voided").implode())
    undated = pl.col("date").is_null() & pl.col("date_text").is_not_null()
    refund = (
        saying(table, among, words.REFUND_WORD) & ~voided.fill_null(False) & ~undated & AMOUNT.is_not_null()
    )
    return rows.with_columns(
        original=pl.when(refund).then(-AMOUNT.abs()).otherwise(AMOUNT),
        reason=pl.when(~refund).then("reason"),
    )


def _has_in_and_out(table: Table, columns: dict[str, str]) -> bool:
    headers = [words.fold(table.headers[columns[role]]) for role in ("debit", "credit") if role in columns]
    ways = (words.MONEY_OUT, words.MONEY_IN)
    return len(headers) == 2 and all(map(re.search, ways, headers, strict=True))


def _refuse_doubt(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> None:
    amounts = rows["original"].filter(rows["reason"].is_null())
    total, credits, debits = amounts.sum(), (amounts < 0).sum(), (amounts > 0).sum()

    def fills_an_account(by: int) -> bool:
        return moves_a_balance(table, rows, by=by) and rows.select(unexplained(table, rows).any()).item()

    if {"debit", "credit"} <= columns.keys() or rows["negated"].any():
        # A bank's balance falls with each debit, and an expense account's does not.
        named = table.layout.columns.keys() & {"debit", "credit", "side"}
        doubt = not named and (total <= 0 or fills_an_account(by=-1))
    else:
        headers = " ".join(map(words.fold, table.headers.values()))
        statement = "side" in columns or re.search(f"{words.BALANCE}|{words.OF_AN_ACCOUNT}", headers)
        outnumbered = credits > debits and (credits >= MANY_CREDITS or (statement and credits > 1))
        doubt = bool(outnumbered or (total == 0 and credits > 1))
        doubt = doubt or (not has_positive_bills(table, columns, rows) and fills_an_account(by=1))
    weighty = weighty_credits(table, columns, rows)
    if doubt or weighty is not None:
        raise BadInputError(_which_way(table, columns, amounts) + _by_kind(table, columns, rows, weighty))


def _by_kind(table: Table, columns: dict[str, str], rows: pl.DataFrame, weighty: pl.Series | None) -> str:
    """Where no side alone is the spend: a journal's other accounts, or the type of some of the credits."""
    found: dict[str, pl.Series] = {}
    if "category" in columns and table.role != "orders":
        accounts = table.rows[columns["category"]].drop_nulls().unique(maintain_order=True)
        if not (other := accounts.str.contains(words.BALANCE_SHEET)).all():
            found[columns["category"]] = accounts.filter(other)
    credits, debits = rows.select(down=(LIVE & (AMOUNT < 0)).sum(), up=(LIVE & (AMOUNT > 0)).sum()).row(0)
    some_of_few = weighty is not None and weighty.sum() < credits < debits
    for column in type_columns(table, columns) if some_of_few else ():
        cells = table.rows[column]
        kinds = cells.filter(cells.is_not_null() & weighty).unique(maintain_order=True)
        found[column] = kinds.filter(~kinds.is_in(cells.filter(rows["original"] > 0).implode()))
    for column, kinds in found.items():
        if 0 < len(kinds) <= MOST_NAMED:
            return (
                f" Or leave kinds of row out, as with {remedy(table, 'leave_out', column, kinds.to_list())}."
            )
    return (
        ' If neither side is all spend, leave kinds of row out too, as in "leave_out": {"HEADER": ["VALUE"]}.'
    )


def _which_way(table: Table, columns: dict[str, str], amounts: pl.Series) -> str:
    up, down = amounts.filter(amounts > 0), -amounts.filter(amounts < 0)
    names = ["positive amounts", "negative amounts"]
    if {"debit", "credit"} <= columns.keys():
        sides = ("credit", "debit") if table.role == "orders" else ("debit", "credit")
        names = [f"amounts under {table.headers[columns[side]]!r}" for side in sides]
    choices = {
        "positive": f"for the first alone ({up.sum():.2f})",
        "negative": f"for the second alone ({down.sum():.2f})",
        "as_written": f"for the first less the second ({amounts.sum():.2f})",
        "reversed": f"for the second less the first ({-amounts.sum():.2f})",
    }
    return (
        f"it is unclear which rows are the {'revenue' if table.role == 'orders' else 'spend'}: it has "
        f"{len(up)} {names[0]} and {len(down)} {names[1]}, as a bank statement or a journal does. Add "
        + ", or ".join(f"{table.option('signs', name)} {effect}" for name, effect in choices.items())
        + "."
    )
