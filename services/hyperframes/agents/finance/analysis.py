"""The whole analysis, from files on disk to the summary and the row-level record."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import polars as pl

from hyperframes.agents.finance import figures
from hyperframes.agents.finance.conversion import convert, report_currency
from hyperframes.agents.finance.notes import note
from hyperframes.agents.finance.periods import is_partly_covered, months_around, previous_period
from hyperframes.agents.finance.quality import file_notes, file_reading
from hyperframes.agents.finance.reading.ledger import Ledger, Upload, read_ledger
from hyperframes.agents.finance.record import write_record
from hyperframes.agents.finance.request import Request
from hyperframes.agents.finance.selection import date_span, in_campaign, in_period, require_rows, with_aliases
from hyperframes.agents.finance.summary import (
    Budget,
    Comparison,
    FileRole,
    Note,
    Period,
    Revenue,
    Spend,
    Summary,
)
from hyperframes.sdk import BadInputError


@dataclass(frozen=True)
class Analysis:
    summary: Summary
    rates: bytes  # The exchange rates applied, as CSV; empty if none were.


@contextmanager
def _about(upload: Upload) -> Iterator[None]:
    """Say which file a complaint is about."""
    try:
        yield
    except BadInputError as error:
        raise BadInputError(f"{upload.role} {upload.name!r}: {error}") from error


def analyse_files(request: Request, uploads: list[Upload], period: Period | None, record: Path) -> Analysis:
    periods = {"ledger": period, "orders": period, "previous_ledger": period and previous_period(period)}
    ledgers = _read(request, uploads, period)
    currency = request.currency
    for role, ledger in ledgers.items():
        with _about(ledger.upload):
            ledger = in_period(in_campaign(ledger, request.campaign_id), periods[role])
            if role != "previous_ledger" or request.previous_ledger:
                require_rows(ledger, periods[role])
            currency = currency or report_currency(ledger)
            ledgers[role] = convert(
                with_aliases(ledger, request.vendor_aliases), currency, request.exchange_rates
            )
    summary = _summary(request, ledgers, periods, currency or "")
    write_record(list(ledgers.values()), summary.currency, record)
    used = [
        ledger.having(pl.col("rate").is_not_null(), columns=("currency", "date", "rate"))
        for ledger in ledgers.values()
    ]
    rates = pl.concat(used).unique().sort("currency", "date")
    return Analysis(summary, rates.write_csv().encode() if rates.height else b"")


def _read(request: Request, uploads: list[Upload], period: Period | None) -> dict[FileRole, Ledger]:
    ledgers = {}
    for upload in uploads:
        with _about(upload):
            ledgers[upload.role] = read_ledger(upload, request.layout_of(upload.role), request.currency)
    if request.compare and "previous_ledger" not in ledgers:
        if period is None:
            raise BadInputError(
                '`compare` needs something to compare with. Add a period, such as "period": "2024-Q2", to '
                "compare it with the one before it in the ledger, or give a previous_ledger file."
            )
        ledger = ledgers["ledger"]
        start, end = (before := previous_period(period)).start, before.end
        earlier = ledger.rows.filter(pl.col("date").is_between(start, end))
        upload = replace(ledger.upload, role="previous_ledger")
        ledgers["previous_ledger"] = replace(ledger, upload=upload, rows=earlier, reconciled=0, mismatches=[])
    return ledgers


def _summary(
    request: Request, ledgers: dict[FileRole, Ledger], periods: dict[str, Period | None], currency: str
) -> Summary:
    spend = figures.spend_of(ledgers["ledger"])
    revenue = figures.revenue_of(ledgers["orders"]) if "orders" in ledgers else None
    comparison, notes = _comparison(ledgers, periods)
    files = []
    for role, ledger in ledgers.items():
        label = period.label if (period := periods[role]) else ""
        own = request.exchange_rates is not None
        found = file_notes(ledger, period=label, campaign=request.campaign_id or "", own_rates=own)
        files.append(file_reading(ledger, found))
        notes += found
    notes += _unlike_dates(spend, revenue)
    spent = Decimal(spend.total)
    return Summary(
        currency=currency,
        campaign_id=request.campaign_id,
        test_data=request.is_test,
        source=request.source,
        period=periods["ledger"],
        spend=spend,
        revenue=revenue,
        roi=figures.ratio(Decimal(revenue.total) - spent, spent) if revenue and spent > 0 else None,
        budget=None if request.budget is None else _budget(request.budget, spent),
        comparison=comparison,
        quality_score=min(reading.quality_score for reading in files),
        files=files,
        notes=sorted(notes, key=lambda found: found.level != "warning"),
    )


def _budget(amount: Decimal, spent: Decimal) -> Budget:
    amount = round(amount, 6)
    return Budget(
        amount=figures.money(amount),
        remaining=figures.money(amount - spent),
        used=figures.ratio(spent, amount),
    )


def _comparison(
    ledgers: dict[FileRole, Ledger], periods: dict[str, Period | None]
) -> tuple[Comparison | None, list[Note]]:
    """The comparison, if any, and notes on how well the files cover their periods."""
    current, previous = ledgers["ledger"], ledgers.get("previous_ledger")
    notes, labels = [], {}
    for role, ledger in ledgers.items():
        same_file = role == "previous_ledger" and ledger.upload.path == current.upload.path
        span = date_span(current if same_file else ledger)
        period = periods[role] or (months_around(*span) if span and previous and role != "orders" else None)
        labels[role] = period.label if period else ledger.upload.name[:200]
        if span and period and ledger.rows["reason"].has_nulls() and is_partly_covered(period, *span):
            dates = {"first_date": str(span[0]), "last_date": str(span[1])}
            notes.append(note("partial_period", role, period=period.label, **dates))
    if previous is None:
        return None, notes
    if not previous.rows["reason"].has_nulls():
        return None, [*notes, note("no_previous_period", "ledger", period=labels["previous_ledger"])]
    partial = any(found.file != "orders" for found in notes)
    names = labels["ledger"], labels["previous_ledger"]
    return figures.compare(current, previous, labels=names, partial=partial), notes


def _unlike_dates(spend: Spend, revenue: Revenue | None) -> Iterator[Note]:
    if not (revenue and spend.first_date and spend.last_date and revenue.first_date and revenue.last_date):
        return
    if months_around(spend.first_date, spend.last_date) != months_around(
        revenue.first_date, revenue.last_date
    ):
        yield note(
            "periods_differ",
            "orders",
            spend_first=str(spend.first_date),
            spend_last=str(spend.last_date),
            revenue_first=str(revenue.first_date),
            revenue_last=str(revenue.last_date),
        )
