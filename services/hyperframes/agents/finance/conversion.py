"""Brings every row into the report's currency. Unlike currencies are never added, and no rate is guessed."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

import polars as pl

from hyperframes.agents.finance.reading.ledger import Ledger
from hyperframes.agents.finance.reading.numbers import MONEY
from hyperframes.agents.finance.reading.signs import SHARED
from hyperframes.agents.finance.request import option
from hyperframes.agents.finance.selection import exclude
from hyperframes.sdk import BadInputError

RATE = pl.Decimal(38, 14)
LONGEST_CLOSURE_DAYS = 4  # Good Friday to Easter Monday.
OwnRates = Mapping[str, Decimal | dict[str, Decimal]]


def report_currency(ledger: Ledger) -> str:
    """The ledger's one currency, for a request that names none."""
    rows = _resolved(ledger, None).rows.filter(pl.col("reason").is_null())
    named = sorted(rows["currency"].drop_nulls().unique())
    if len(named) == 1:
        return str(named[0])
    found = (
        f"it has amounts in {', '.join(named[:10])}" if named else "it does not say which currency it is in"
    )
    example = named[0] if named else "EUR"
    raise BadInputError(f'{found}. Add the report\'s currency to the input, such as "currency": "{example}".')


def _resolved(ledger: Ledger, currency: str | None) -> Ledger:
    default = ledger.layout.file_currency or currency
    meant = {sign: default for sign, codes in SHARED.items() if default in codes}
    meant.setdefault("$", "USD")
    if not "".join(ledger.columns.values()).isascii() and any(
        "一" <= c <= "鿿" for c in ledger.columns["amount"]
    ):
        meant.setdefault("¥", "CNY")
    rows = ledger.rows.with_columns(
        currency=pl.col("named_currency").replace(meant).fill_null(pl.lit(default, pl.String))
    )
    unclear = rows.select("currency").filter(rows["reason"].is_null(), pl.col("currency").is_in(list(SHARED)))
    if unclear.height:
        codes = SHARED[sign := unclear["currency"][0]]
        raise BadInputError(
            f"the sign {sign.lower()} may stand for {' or '.join(codes)}. Add "
            f"{option(ledger.role, 'file_currency', codes[0])} to the input, or another of them."
        )
    return replace(ledger, rows=rows)


def convert(ledger: Ledger, currency: str, own: OwnRates | None) -> Ledger:
    """Adds `currency`, `rate` (null where none is needed) and `amount`, rounded to the cent if converted."""
    ledger = _resolved(ledger, currency)
    foreign = (pl.col("currency") != currency) & pl.col("original").is_not_null()
    if not ledger.rows.select(foreign.any()).item():
        return replace(ledger, rows=ledger.rows.with_columns(rate=pl.lit(None, RATE), amount="original"))
    if "date" in ledger.columns:
        fixed = [code for code, rate in (own or {}).items() if isinstance(rate, Decimal)]
        needs_date = foreign & ~pl.col("currency").is_in(pl.Series(fixed, dtype=pl.String).implode())
        ledger = exclude(ledger, needs_date & pl.col("date").is_null(), "date_missing")
    needs = ledger.rows.filter(foreign).group_by("currency", "date", maintain_order=True)
    rates = []
    for code, day, line in needs.agg(pl.col("line").filter(pl.col("reason").is_null()).first()).rows():
        rate = _ecb_rate(code, currency, day) if own is None else _own_rate(own, code, day)
        if rate is None and line is not None:
            raise BadInputError(
                f"line {line} is in {code}, and {'the ECB data' if own is None else '`exchange_rates`'} has no "
                f'rate to {currency} for {day or "a row with no date"}. Add "exchange_rates": '
                f'{{"{code}": "RATE"}} to the input, giving the {currency} for one {code}.'
            )
        rates.append((code, day, rate and round(rate, 14)))
    table = pl.DataFrame(rates, {"currency": pl.String, "date": pl.Date, "rate": RATE}, orient="row")
    rows = ledger.rows.join(
        table, on=["currency", "date"], how="left", nulls_equal=True, maintain_order="left"
    )
    return replace(
        ledger,
        rows=rows.with_columns(amount=pl.when(foreign).then(converted("original")).otherwise("original")),
    )


def converted(column: str) -> pl.Expr:
    return (pl.col(column) * pl.col("rate")).round(2, mode="half_away_from_zero").cast(MONEY)


def _own_rate(own: OwnRates, code: str, day: date | None) -> Decimal | None:
    """One rate for all dates, or that of the row's day, month or year."""
    rates = own.get(code)
    if not isinstance(rates, dict):
        return rates
    keys = [str(day)[:length] for length in (10, 7, 4)] if day else []
    return next((rates[key] for key in keys if key in rates), None)


@cache
def _ecb() -> Any:
    from currency_converter import CurrencyConverter

    return CurrencyConverter(decimal=True)


def _ecb_rate(code: str, to: str, day: date | None) -> Decimal | None:
    """The rate of that day, or of the last working day before a weekend or holiday."""
    from currency_converter import RateNotFoundError

    ecb = _ecb()
    if day is None or not {code, to} <= ecb.currencies:
        return None
    newest = min(ecb.bounds[name].last_date for name in (code, to))
    if day > newest + timedelta(days=2 * (newest.weekday() == 4)):
        return None  # Published since, perhaps, but not in the installed data.
    for back in range(LONGEST_CLOSURE_DAYS + 1):
        try:
            return Decimal(ecb.convert(1, code, to, day - timedelta(days=back)))
        except RateNotFoundError:
            continue
    return None
