"""How far a file's figures can be trusted: its notes and its score."""

from collections.abc import Iterator
from typing import get_args

import polars as pl

from hyperframes.agents.finance.figures import money
from hyperframes.agents.finance.notes import note
from hyperframes.agents.finance.reading.ledger import Ledger
from hyperframes.agents.finance.summary import FileReading, Note, NoteCode, Problem, UnreadableRow

PROBLEMS = get_args(Problem)
MAX_UNREADABLE = 200
MAX_EXAMPLES = 10
MAX_TAX_RATE = 0.3  # The highest standard rate of VAT is 27%.
# What a flaw in every row would cost. Together they stay above the report's threshold of 0.85: flaws that
# leave the total right never stop a report. An unreadable row costs its whole share.
PENALTIES: tuple[tuple[NoteCode, float], ...] = (
    ("repeated_rows", 0.03),
    ("undated_rows", 0.02),
    ("missing_vendor", 0.02),
    ("missing_category", 0.01),
    ("tax_mismatch", 0.02),
    ("tax_rate_mismatch", 0.01),
)
TOTALS_PENALTY = 0.03


def file_notes(ledger: Ledger, *, period: str, campaign: str, own_rates: bool) -> list[Note]:
    found = [*_row_notes(ledger, period, campaign), *_layout_notes(ledger), *_tax_notes(ledger)]
    foreign = ledger.having(pl.col("rate").is_not_null(), columns=("currency", "original", "amount"))
    sums = foreign.group_by("currency").agg(pl.len(), pl.col("original", "amount").sum()).sort("currency")
    found += [
        note(
            "currency_converted",
            ledger.role,
            count=count,
            currency=code,
            original_total=money(original),
            total=money(total),
            rates="own" if own_rates else "ecb",
        )
        for code, count, original, total in sums.head(50).rows()
    ]
    return found + list(_similar_vendors(ledger))


def _row_notes(ledger: Ledger, period: str, campaign: str) -> Iterator[Note]:
    reason, has = pl.col("reason"), ledger.columns.__contains__
    counted, spend = reason.is_null(), ledger.role != "orders"
    kinds: list[tuple[NoteCode, pl.Expr, dict[str, str]]] = [
        ("repeated_rows", counted & pl.col("repeat"), {}),
        ("negative_rows", counted & (pl.col("amount") < 0), {}),
        ("credits_negated", counted & pl.col("negated"), {"column": ledger.columns.get("side", "")}),
        ("outlays_reversed", counted & pl.col("outlay"), {}),
        ("left_out_rows", reason == "left_out", {}),
        ("other_side_rows", reason == "other_side", {}),
        ("transfer_rows", reason == "transfer", {}),
        ("breakdown_rows", reason == "breakdown", {}),
        ("voided_rows", reason == "voided", {}),
        ("outside_period", reason == "outside_period", {"period": period}),
        ("other_campaigns", reason == "other_campaign", {"campaign": campaign}),
        ("undated_rows", counted & pl.col("date").is_null(), {}),
        ("missing_vendor", counted & pl.col("party").is_null() & spend, {}),
        ("missing_category", counted & pl.col("group").is_null() & has("category"), {}),
    ]
    figures = ledger.rows.select(
        pl.struct(count=rows.sum(), total=pl.col("amount").filter(rows).sum()).alias(code)
        for code, rows, _ in kinds
    ).row(0)
    if count := int(ledger.rows["reason"].is_in(PROBLEMS).sum()):
        yield note("unreadable_rows", ledger.role, count=count)
    for (code, _, params), found in zip(kinds, figures, strict=True):
        if found["count"]:
            yield note(code, ledger.role, count=found["count"], total=money(found["total"]), **params)
    if count := ledger.rows.select((counted & (pl.col("party") != pl.col("written_party"))).sum()).item():
        yield note("vendors_merged", ledger.role, count=count)


def _layout_notes(ledger: Ledger) -> Iterator[Note]:
    role, reasons = ledger.role, ledger.rows["reason"]
    if ledger.reconciled:
        yield note("totals_reconciled", role, count=ledger.reconciled)
    if ledger.mismatches:
        first = ledger.mismatches[0]
        sums = {"stated": money(first.stated), "computed": money(first.computed)}
        yield note("totals_differ", role, count=len(ledger.mismatches), line=first.line, **sums)
    if count := int((reasons == "balance").sum()):
        yield note("balance_rows", role, count=count)
    yield from _lines_note("footer_rows", ledger, ledger.rows["line"].filter(reasons == "footer"))
    if ledger.signs_reversed:
        yield note("signs_reversed", role)
    if (total := ledger.having(columns=("amount",))["amount"].sum()) < 0:
        yield note("negative_total", role, total=money(total))
    if ledger.unit != 1:
        yield note("amounts_scaled", role, unit=str(ledger.unit))
    if ledger.skipped_sheets:
        yield note(
            "sheets_skipped", role, names=[name[:100] for name in ledger.skipped_sheets[:MAX_EXAMPLES]]
        )


def _lines_note(code: NoteCode, ledger: Ledger, lines: pl.Series) -> Iterator[Note]:
    if len(lines):
        yield note(code, ledger.role, count=len(lines), lines=lines.head(MAX_EXAMPLES).to_list())


def _tax_notes(ledger: Ledger) -> Iterator[Note]:
    if not ledger.columns.keys() & {"tax", "tax_rate"}:
        return
    rows = ledger.having(columns=("line", "original", "net", "tax", "tax_rate"))
    gross, net, tax, rate = (pl.col(name).cast(pl.Float64) for name in rows.columns[1:])
    if "tax" in ledger.columns:
        gap = (pl.col("net") + pl.col("tax").fill_null(0) - pl.col("original")).abs().cast(pl.Float64)
        yield from _lines_note("tax_mismatch", ledger, rows.filter(gap > 0.0101)["line"])
    rate = pl.when(rate.max() >= 1).then(rate / 100).otherwise(rate)
    tax = pl.coalesce(tax, gross - net)
    # With no net column, the amount may be either side of the tax.
    bases = (net,) if "net" in ledger.columns else (gross, gross - tax)
    off_rate = pl.all_horizontal((base * rate - tax).abs() > 0.02 + base.abs() * 0.0002 for base in bases)
    too_high = pl.all_horizontal(
        (tax.abs() > base.abs() * MAX_TAX_RATE + 0.02) & (base != 0) for base in bases
    )
    odd = off_rate | too_high | (tax * bases[0] < 0) | ~rate.is_between(0, MAX_TAX_RATE)
    yield from _lines_note("tax_rate_mismatch", ledger, rows.filter(odd)["line"])


def _similar_vendors(ledger: Ledger) -> Iterator[Note]:
    if ledger.role != "ledger":
        return
    names = ledger.having(columns=("party",)).unique().drop_nulls()
    key = pl.col("party").str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\W_]+", "")
    alike = names.with_columns(key=key).filter(pl.col("key").is_duplicated())
    groups = alike.group_by("key").agg(pl.col("party").sort(), size=pl.len())
    if groups.height:
        largest = groups.sort("size", "key", descending=[True, False])["party"][0]
        yield note(
            "similar_vendors", ledger.role, count=groups.height, names=largest.head(MAX_EXAMPLES).to_list()
        )


def file_reading(ledger: Ledger, notes: list[Note]) -> FileReading:
    rows = ledger.rows.select("line", "reason")
    unreadable = rows.filter(pl.col("reason").is_in(PROBLEMS))
    counted = rows["reason"].null_count()
    counts = {found.code: count for found in notes if isinstance(count := found.params.get("count"), int)}
    flaws = sum(weight * counts.get(code, 0) / max(counted, 1) for code, weight in PENALTIES)
    readable = 1 - unreadable.height / max(counted + unreadable.height, 1)
    score = readable * (1 - flaws - TOTALS_PENALTY * bool(ledger.mismatches))
    return FileReading(
        role=ledger.role,
        name=ledger.upload.name[:200],
        sha256=ledger.upload.sha256,
        sheets=[name[:100] for name in ledger.sheets[:50]],
        header_line=ledger.header_line,
        columns=ledger.columns,
        date_order=ledger.date_order,
        decimal_mark=ledger.decimal_mark,
        rows=rows.height,
        counted=counted,
        excluded=rows.height - counted - unreadable.height,
        unreadable_rows=unreadable.height,
        unreadable=[
            UnreadableRow(line=line, reason=why) for line, why in unreadable.head(MAX_UNREADABLE).rows()
        ],
        quality_score=min(round(score, 4), 0.9999 if unreadable.height else 1),
    )
