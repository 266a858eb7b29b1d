"""Adds up counted rows. Lists are bounded, and what they leave out is kept as an exact remainder."""

from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import polars as pl

from hyperframes.agents.finance.conversion import converted
from hyperframes.agents.finance.reading.ledger import Ledger
from hyperframes.agents.finance.summary import Change, Comparison, Customers, Remainder, Revenue, Share, Spend

MAX_VENDORS = 500
MAX_GROUPS = 100
MAX_MONTHS = 240
MAX_CHANGES = 50
MAX_CUSTOMERS = 10
NAME_BYTES_PER_ENTRY = 120  # On average: a list of very long names is cut short to bound the summary.
AMOUNT = pl.col("amount")


def money(value: Any) -> str:
    whole, fraction = f"{Decimal(value or 0):.6f}".split(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def ratio(part: Any, whole: Any) -> float | None:
    return float(_rounded(Decimal(part) / Decimal(whole), "0.0001")) if whole else None


def _rounded(value: Decimal, unit: str) -> Decimal:
    return value.quantize(Decimal(unit), ROUND_HALF_UP, Context(prec=60))


def _totals(rows: pl.DataFrame, key: str) -> pl.DataFrame:
    groups = rows.group_by(name=key).agg(total=AMOUNT.sum(), rows=pl.len())
    return groups.with_columns(pl.col("name").fill_null("")).sort("total", "name", descending=[True, False])


def _fitting(names: pl.Series, most: int) -> int:
    # Control characters take six bytes each in JSON.
    sizes = names.head(most).str.len_bytes() + 5 * names.head(most).str.count_matches(r'[\x00-\x1f"\\]')
    return int((sizes.cum_sum() <= most * NAME_BYTES_PER_ENTRY).sum())


def _shares(groups: pl.DataFrame, most: int) -> tuple[list[Share], Remainder | None]:
    shown = _fitting(groups["name"], most)
    shares = [
        Share(name=name, total=money(total), rows=rows) for name, total, rows in groups.head(shown).rows()
    ]
    rest = groups.slice(shown)
    remainder = Remainder(count=rest.height, total=money(rest["total"].sum()), rows=int(rest["rows"].sum()))
    return shares, remainder if rest.height else None


def _breakdown(
    ledger: Ledger, rows: pl.DataFrame, key: str, role: str, most: int
) -> tuple[int, list[Share], Remainder | None]:
    groups = _totals(rows if role in ledger.columns else rows.clear(), key)
    return int((groups["name"] != "").sum()), *_shares(groups, most)


def _figures(rows: pl.DataFrame) -> dict[str, Any]:
    days = rows.group_by("date").agg(total=AMOUNT.sum(), rows=pl.len())
    months = days.group_by(name=pl.col("date").dt.strftime("%Y-%m")).agg(pl.col("total", "rows").sum())
    latest, other = _shares(months.sort("name", descending=True).fill_null(""), MAX_MONTHS)
    return {
        "rows": rows.height,
        "total": money(days["total"].sum()),
        "first_date": days["date"].min(),
        "last_date": days["date"].max(),
        "by_month": latest[::-1],
        "other_months": other,
    }


def spend_of(ledger: Ledger) -> Spend:
    rows = ledger.having(columns=("date", "party", "group", "amount"))
    vendors, top_vendors, other_vendors = _breakdown(ledger, rows, "party", "vendor", MAX_VENDORS)
    categories, by_category, other_categories = _breakdown(ledger, rows, "group", "category", MAX_GROUPS)
    return Spend(
        **_figures(rows),
        vendors=vendors,
        top_vendors=top_vendors,
        other_vendors=other_vendors,
        categories=categories,
        by_category=by_category,
        other_categories=other_categories,
        net_total=_part(ledger, "net"),
        tax_total=_part(ledger, "tax"),
    )


def _part(ledger: Ledger, role: str) -> str | None:
    if role not in ledger.columns:
        return None
    rows = ledger.having(columns=(role, "rate"))
    return money(rows.select(pl.coalesce(converted(role), role).sum()).item())


def revenue_of(ledger: Ledger) -> Revenue:
    rows = ledger.having(columns=("date", "id", "party", "group", "amount"))
    _, by_region, other_regions = _breakdown(ledger, rows, "group", "region", MAX_GROUPS)
    # A row with no order id is an order of its own.
    alone = pl.when(pl.col("id").is_null()).then(pl.int_range(pl.len()))
    orders = rows.group_by("id", alone=alone).agg(AMOUNT.sum(), pl.col("party").max())
    sales, refunds = orders.filter(AMOUNT > 0), rows.filter(AMOUNT < 0)
    average = _rounded(Decimal(sales["amount"].sum()) / sales.height, "0.01") if sales.height else None
    return Revenue(
        **_figures(rows),
        by_region=by_region,
        other_regions=other_regions,
        orders=orders.height,
        average_order_value=None if average is None else money(average),
        refund_rows=refunds.height,
        refund_total=money(refunds["amount"].sum()),
        customers=_customers(rows, sales) if "customer" in ledger.columns else None,
    )


def _customers(rows: pl.DataFrame, sales: pl.DataFrame) -> Customers:
    """A repeat buyer has several orders with a positive total: sending goods back is not buying again."""
    customers = _totals(rows.drop_nulls("party"), "party")
    repeaters = sales["party"].drop_nulls().value_counts().filter(pl.col("count") > 1)["party"]
    return Customers(
        count=customers.height,
        repeat_buyers=len(repeaters),
        repeat_rate=ratio(len(repeaters), customers.height) or 0.0,
        repeat_total=money(customers.filter(pl.col("name").is_in(repeaters.implode()))["total"].sum()),
        rows_without_customer=rows["party"].null_count(),
        top=_shares(customers, MAX_CUSTOMERS * 10)[0][:MAX_CUSTOMERS],
    )


def compare(current: Ledger, previous: Ledger, *, labels: tuple[str, str], partial: bool) -> Comparison:
    now, before = (ledger.having(columns=("party", "group", "amount")) for ledger in (current, previous))
    shared = current.columns.keys() & previous.columns.keys()
    by_vendor, other_vendors = _changes(now, before, "party") if "vendor" in shared else ([], None)
    by_category, other_categories = _changes(now, before, "group") if "category" in shared else ([], None)
    return Comparison(
        period=labels[0],
        previous_period=labels[1],
        partial=partial,
        total=_change("", now["amount"].sum(), before["amount"].sum()),
        by_vendor=by_vendor,
        other_vendors=other_vendors,
        by_category=by_category,
        other_categories=other_categories,
    )


def _change(name: str, current: Any, previous: Any) -> Change:
    change = current - previous
    return Change(
        name=name,
        current=money(current),
        previous=money(previous),
        change=money(change),
        ratio=ratio(change, abs(previous)),
    )


def _changes(now: pl.DataFrame, before: pl.DataFrame, key: str) -> tuple[list[Change], Change | None]:
    both = (
        _totals(now, key)
        .join(_totals(before, key), on="name", how="full", coalesce=True)
        .select("name", current=pl.col("total").fill_null(0), previous=pl.col("total_right").fill_null(0))
        .sort((pl.col("current") - pl.col("previous")).abs(), "name", descending=[True, False])
    )
    shown = _fitting(both["name"], MAX_CHANGES)
    rest = both.slice(shown)
    remainder = _change("", rest["current"].sum(), rest["previous"].sum()) if rest.height else None
    return [_change(*row) for row in both.head(shown).rows()], remainder
