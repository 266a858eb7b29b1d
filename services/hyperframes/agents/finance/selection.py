"""Narrows a ledger to the period and campaign asked for, and applies vendor aliases."""

from dataclasses import replace
from datetime import date

import polars as pl

from hyperframes.agents.finance.reading.ledger import Ledger
from hyperframes.agents.finance.reading.reasons import NO_AMOUNT, leave_out
from hyperframes.agents.finance.request import option
from hyperframes.agents.finance.summary import Period
from hyperframes.sdk import BadInputError


def exclude(ledger: Ledger, condition: pl.Expr, reason: str) -> Ledger:
    return replace(ledger, rows=leave_out(ledger.rows, condition, reason, even=NO_AMOUNT))


def date_span(ledger: Ledger) -> tuple[date, date] | None:
    """The first and last date of the file's payments, whether or not they are selected."""
    paid = pl.col("reason").is_in(["outside_period", "other_campaign", "voided"]).fill_null(True)
    dates = pl.col("date").filter(paid)
    first, last = ledger.rows.select(first=dates.min(), last=dates.max()).row(0)
    return (first, last) if first else None


def in_campaign(ledger: Ledger, campaign: str | None) -> Ledger:
    if not campaign or "campaign" not in ledger.columns:
        return ledger
    other = (pl.col("campaign").str.to_lowercase() != campaign.strip().lower()).fill_null(True)
    chosen = exclude(ledger, other, "other_campaign")
    if ledger.role != "previous_ledger" and not chosen.rows["reason"].has_nulls():
        found = ledger.rows["campaign"].drop_nulls().unique(maintain_order=True).head(10).to_list()
        raise BadInputError(
            f"no row has campaign {campaign!r} in column {ledger.columns['campaign']!r}, which holds {found}. "
            f"Give one of those, or add {option(ledger.role, 'columns', {'campaign': None})} to count every row."
        )
    return chosen


def in_period(ledger: Ledger, period: Period | None) -> Ledger:
    if period is None:
        return ledger
    if "date" not in ledger.columns:
        raise BadInputError(
            f"it has no date column, so rows cannot be placed in {period.label}. Add "
            f"{option(ledger.role, 'columns', {'date': 'HEADER'})} to the input, or leave out `period`."
        )
    if "until" in ledger.rows.columns:
        _refuse_straddling(ledger, period)
    dated = exclude(ledger, pl.col("date").is_null(), "date_missing")
    return exclude(dated, ~pl.col("date").is_between(period.start, period.end), "outside_period")


def _refuse_straddling(ledger: Ledger, period: Period) -> None:
    first, last = pl.col("date"), pl.col("until")
    partly = (first <= period.end) & (last >= period.start) & ((first < period.start) | (last > period.end))
    for line, start, end in ledger.having(partly, columns=("line", "date", "until")).head(1).rows():
        named = option(ledger.role, "columns", {**ledger.layout.columns, "date": ledger.columns["date"]})
        raise BadInputError(
            f"line {line} covers {start} to {end}, which is only partly in {period.label}. Export it by day or "
            f"month, or add {named} to the input to count each row on its first day."
        )


def require_rows(ledger: Ledger, period: Period | None) -> None:
    """Nothing to count is never reported as zero."""
    if ledger.rows["reason"].has_nulls():
        return
    if period and (span := date_span(ledger)):
        raise BadInputError(
            f"it has no rows to count in {period.label}; its dates run from {span[0]} to {span[1]}. "
            "Change `period`, or give the file for that period."
        )
    reasons = ledger.rows.group_by("reason", maintain_order=True).agg(pl.len(), pl.col("line").first()).rows()
    found = "; ".join(f"{count} {reason} (first on line {line})" for reason, count, line in reasons)
    raise BadInputError(
        f"none of its rows can be counted with the columns {ledger.columns}: {found}. Correct the file, or "
        f"name other columns with {option(ledger.role, 'columns', {'amount': 'HEADER', 'date': 'HEADER'})}; "
        "a null date does without one."
    )


def with_aliases(ledger: Ledger, aliases: dict[str, str | list[str]]) -> Ledger:
    """`{"ACME LTD": "Acme"}` or `{"Acme": ["ACME LTD", ...]}`. `written_party` keeps the file's spelling."""
    names: dict[str, str] = {}
    for key, value in aliases.items():
        pairs = [(key, value)] if isinstance(value, str) else [(alias, key) for alias in value]
        names |= {alias.strip(): name.strip()[:200] for alias, name in pairs}
    party = pl.col("party").replace(names) if names and ledger.role != "orders" else pl.col("party")
    return replace(ledger, rows=ledger.rows.with_columns(written_party="party", party=party))
