import json
from decimal import Decimal
from pathlib import Path

import pytest

DATA = Path(__file__).parents[4] / "shared" / "data"
EXPECTED = json.loads((DATA / "expected.json").read_text()) if DATA.exists() else []
LEDGERS = [entry for entry in EXPECTED if entry["top_vendor"]]

pytestmark = pytest.mark.skipif(not EXPECTED, reason="the published ledgers are not beside the checkout")


def figures(found):
    return [found.rows, found.total, str(found.first_date), str(found.last_date)]


def wanted(entry):
    return [entry[key] for key in ("rows", "total", "first_date", "last_date")]


@pytest.mark.parametrize("entry", LEDGERS, ids=lambda entry: entry["file"])
def test_a_published_ledger_gives_its_known_figures(analyse, record, entry):
    summary = analyse(DATA / entry["file"], currency=entry["currency"])

    assert figures(summary.spend) == wanted(entry)
    top = summary.spend.top_vendors[0]
    assert (top.name, top.total) == (entry["top_vendor"], entry["top_vendor_total"])
    assert summary.spend.vendors == entry["extra"].get("vendors", summary.spend.vendors)
    used = {role: summary.files[0].columns.get(role) for role in entry["columns"]}
    assert used == {role: header and header.strip() for role, header in entry["columns"].items()}
    assert summary.quality_score > 0.95
    counted = [row for row in record() if row["status"] in ("counted", "repeat")]
    assert sum(Decimal(row["amount"]) for row in counted) == Decimal(entry["total"])


def test_published_orders_give_their_revenue_and_customers(analyse, notes):
    (entry,) = (entry for entry in EXPECTED if not entry["top_vendor"])
    summary = analyse(DATA / "uk_qcda_spend_2010_04.csv", orders=DATA / entry["file"], currency="GBP")

    revenue, extra = summary.revenue, entry["extra"]
    assert figures(revenue) == wanted(entry)
    assert {share.name: share.total for share in revenue.by_region} == extra["revenue_by_country"]
    assert (revenue.orders, revenue.customers.count) == (extra["invoices"], extra["customers"])
    assert revenue.customers.top[0].total == extra["top_customer_total"]
    assert notes(summary)["repeated_rows"]["count"] == extra["exact_duplicate_rows"]
    assert summary.roi == -0.9672
