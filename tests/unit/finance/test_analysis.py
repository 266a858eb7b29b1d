"""Periods, campaigns, comparisons, currencies, notes and the bounds on the summary."""

from datetime import date
from decimal import Decimal
from typing import get_args

import pytest

from hyperframes.agents.finance.notes import WORDING
from hyperframes.agents.finance.periods import parse_period, previous_period
from hyperframes.agents.finance.summary import NoteCode
from hyperframes.sdk import BadInputError

LEDGER = """Date,Vendor,Category,Campaign,Amount
2024-05-02,Acme,Ads,SUMMER,100
2024-05-30,Bolt,Web,summer,50
2024-06-03,Acme,Ads,SUMMER,160
2024-06-12,Cole,Web,WINTER,20
"""


@pytest.mark.parametrize(
    ("text", "label", "start", "end", "before"),
    [
        ("2024-Q2", "2024-Q2", "2024-04-01", "2024-06-30", "2024-Q1"),
        ("q1 2024", "2024-Q1", "2024-01-01", "2024-03-31", "2023-Q4"),
        ("2024-2", "2024-02", "2024-02-01", "2024-02-29", "2024-01"),
        ("2024", "2024", "2024-01-01", "2024-12-31", "2023"),
        ("2024-02..2024-03", "2024-02..2024-03", "2024-02-01", "2024-03-31", "2023-12..2024-01"),
        (
            "2024-03-11/2024-03-20",
            "2024-03-11..2024-03-20",
            "2024-03-11",
            "2024-03-20",
            "2024-03-01..2024-03-10",
        ),
        ("last-month", "2024-12", "2024-12-01", "2024-12-31", "2024-11"),
        ("last-quarter", "2024-Q4", "2024-10-01", "2024-12-31", "2024-Q3"),
    ],
)
def test_periods(text, label, start, end, before):
    period = parse_period(text, date(2025, 1, 1))
    assert (period.label, str(period.start), str(period.end)) == (label, start, end)
    assert previous_period(period).label == before


@pytest.mark.parametrize("text", ["2024-13", "2024-Q5", "soon", "2024-06..2024-01", "2024-02-30", "../x"])
def test_a_bad_period_shows_the_good_forms(text):
    with pytest.raises(BadInputError, match="2024-Q2"):
        parse_period(text, date(2025, 1, 1))


def test_period_and_campaign_select_rows_and_say_what_they_left(analyse, notes, record):
    summary = analyse(LEDGER, period="last-month", campaign_id="Summer", budget=200)
    assert (summary.spend.total, summary.budget.remaining, summary.budget.used) == ("160.00", "40.00", 0.8)
    assert notes(summary)["outside_period"] == {"count": 2, "total": "150.00", "period": "2024-06"}
    assert [row["reason"] for row in record()] == ["outside_period", "outside_period", "", "other_campaign"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "2023"}, "run from 2024-05-02 to 2024-06-12"),
        ({"campaign_id": "SPRING"}, "holds \\['SUMMER', 'summer', 'WINTER'\\]"),
        ({"compare": "previous"}, "Add a period"),
        ({"currency": None}, "does not say which currency"),
    ],
)
def test_nothing_to_count_is_an_error_not_a_zero(analyse, options, message):
    with pytest.raises(BadInputError, match=message):
        analyse(LEDGER, **options)


def test_a_comparison_shows_changes_and_flags_a_partial_month(analyse, notes):
    summary = analyse(LEDGER, period="2024-06", compare="previous")
    comparison = summary.comparison
    assert (comparison.total.change, comparison.total.ratio, comparison.previous_period) == (
        "30.00",
        0.2,
        "2024-05",
    )
    assert [(c.name, c.change, c.ratio) for c in comparison.by_vendor] == [
        ("Acme", "60.00", 0.6),
        ("Bolt", "-50.00", -1),
        ("Cole", "20.00", None),
    ]
    assert [(c.name, c.change) for c in comparison.by_category] == [("Ads", "60.00"), ("Web", "-30.00")]
    assert comparison.partial
    assert notes(summary)["partial_period"]["period"] == "2024-06"


def test_a_previous_ledger_may_be_laid_out_differently(analyse):
    summary = analyse(
        LEDGER, previous_ledger="Datum;Lieferant;Betrag\n01.04.2024;Acme;10,00\n30.04.2024;Acme;20,00"
    )
    assert (summary.comparison.total.previous, summary.comparison.previous_period) == ("30.00", "2024-04")


def test_a_first_month_has_no_comparison(analyse, notes):
    summary = analyse(LEDGER, period="2024-05", compare="previous")
    assert summary.comparison is None
    assert notes(summary)["no_previous_period"] == {"period": "2024-04"}


@pytest.mark.parametrize("aliases", [{"ACME LTD.": "Acme Ltd"}, {"Acme Ltd": ["ACME LTD."]}])
def test_similar_vendors_are_flagged_and_merged_only_on_request(analyse, notes, record, aliases):
    ledger = "Date,Vendor,Amount\n2024-03-01,Acme Ltd,1\n2024-03-02,ACME LTD.,2\n"
    apart = analyse(ledger)
    assert (apart.spend.vendors, notes(apart)["similar_vendors"]["names"]) == (2, ["ACME LTD.", "Acme Ltd"])
    merged = analyse(ledger, vendor_aliases=aliases)
    assert [(share.name, share.total) for share in merged.spend.top_vendors] == [("Acme Ltd", "3.00")]
    assert record()[1]["original_vendor"] == "ACME LTD."


MIXED = "Date,Vendor,Currency,Amount\n2024-03-01,A,usd,108.13\n2024-03-03,B,,$216.26\n2024-03-04,C,EUR,5\n"


def test_rows_convert_at_the_ecb_rate_of_their_day(analyse, notes, record):
    summary = analyse(MIXED)  # On Friday 1 March 2024 a euro was 1.0813 dollars; the 3rd was a Sunday.
    assert [row["amount"] for row in record()] == ["100.00", "200.00", "5.00"]
    assert notes(summary)["currency_converted"]["original_total"] == "324.39"


@pytest.mark.parametrize("rates", [{"USD": "0.5"}, {"usd": {"2024-03": 0.5}}])
def test_own_rates_round_each_row_half_up(analyse, rates):
    assert analyse(MIXED, exchange_rates=rates).spend.total == "167.20"


@pytest.mark.parametrize(
    ("ledger", "options", "message"),
    [
        (MIXED, {"exchange_rates": {"GBP": 1}}, "line 2 is in USD"),
        (MIXED, {"currency": None}, "amounts in EUR, USD"),
        (MIXED.replace("usd", "AED"), {}, "no rate to EUR for 2024-03-01"),
        (MIXED.replace("2024", "2099"), {}, "no rate to EUR for 2099-03-01"),
        ("Date,Currency,Amount\n2024-03-01,doubloons,1", {}, "line 2 is in doubloons"),
        ("Vendor,Amount\nA,$1", {}, "a row with no date"),
        ("Date,Amount\n2024-03-01,¥100", {}, '"file_currency": "CNY"'),
    ],
)
def test_unlike_currencies_are_never_added(analyse, ledger, options, message):
    with pytest.raises(BadInputError, match=message):
        analyse(ledger, **options)


def test_a_dollar_sign_is_the_reports_own_dollar(analyse):
    assert analyse("Date,Amount\n2024-03-01,$7.00", currency="CAD").spend.total == "7.00"


def test_tax_is_checked_but_gross_still_counts(analyse, notes):
    summary = analyse(
        "Date,Net,VAT rate,VAT,Gross\n2024-03-01,100,20%,20,120\n2024-03-02,100,20%,20,125\n2024-03-03,100,20%,5,105\n"
    )
    assert summary.spend.total == "350.00"
    assert (notes(summary)["tax_mismatch"]["lines"], notes(summary)["tax_rate_mismatch"]["lines"]) == (
        [3],
        [4],
    )


def test_honest_flaws_never_stop_a_report_but_unreadable_rows_do(analyse):
    flawed = (
        "Date,Ref,Vendor,Category,Net,VAT,Gross\n2024-03-01,1,A,X,1,0,1\n"
        + ",2,,,-1,-9,-3\n" * 50
        + "Total,,,,,,7"
    )
    assert 0.85 < analyse(flawed, signs="as_written").quality_score < 0.95
    assert analyse("Date,Amount\n" + "2024-03-01,1\n" * 8 + "2024-03-01,?1\n" * 2).quality_score < 0.85


def test_the_summary_is_bounded_and_still_adds_up(analyse):
    def rows(year):
        lines = (
            f"{year - n % 30}-{n % 12 + 1}-01,{n}{'𠀀' * 300},{n}{chr(2) * 90}x,{n}.01\n2024-01-01,V,C,?"
            for n in range(1500)
        )
        return "Date\tVendor\tCategory\tAmount\n" + "\n".join(lines).replace(",", "\t")

    orders = rows(2024).replace("Vendor", "Customer").replace("Category", "Region")
    summary = analyse(
        rows(2024).replace(chr(2), '"'),
        previous_ledger=rows(2020).replace(chr(2), "é"),
        orders=orders.replace(chr(2), "é"),
    )
    spend = summary.spend
    assert len(summary.model_dump_json().encode()) < 256_000
    for shares, rest in [
        (spend.top_vendors, spend.other_vendors),
        (spend.by_category, spend.other_categories),
    ]:
        assert sum(Decimal(share.total) for share in [*shares, rest]) == Decimal(spend.total)
        assert len(shares) + rest.count == 1500


def test_no_cell_of_the_record_runs_as_a_formula(analyse, record):
    names = ["=1+1", "+1", "-A", "@SUM(1)", "'quoted"]
    summary = analyse(
        "Date,Vendor,Amount\n" + "".join(f"2024-03-01,{name},-1\n" for name in names) + "2024-03-01,A,=B2"
    )
    assert [row["vendor"] for row in record()][:5] == [f"'{name}" for name in names]
    assert (record()[0]["amount"], record()[5]["unread_text"]) == ("-1.00", "'=B2")
    assert {share.name for share in summary.spend.top_vendors} == set(names)


def test_every_note_has_wording():
    assert set(WORDING) == set(get_args(NoteCode))
