import json
from decimal import Decimal
from string import Formatter
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hyperframes.agents.competitive.comparison import NoteCode as PageCode
from hyperframes.agents.finance.summary import NoteCode, Problem
from hyperframes.agents.report.axis import Axis
from hyperframes.agents.report.compose import compose
from hyperframes.agents.report.inputs import Request
from hyperframes.agents.report.wording import Wording, percent, phrases
from tests.unit.report.summaries import (
    OCCASION,
    assert_shown,
    campaign,
    note,
    publish_all,
    shares,
    spend_of,
    texts,
)

amounts = st.decimals(-(10**13), 10**13, places=2)


def sections(finance):
    report = compose(Request.model_validate({"finance": finance}), OCCASION, Wording("en", "GBP"))
    return {section.id: section for section in report.sections}


def test_every_format_shows_the_same_figures():
    assert_shown(
        publish_all(campaign()),
        *("£5,499,500.25", "£8,000,000.00", "45.5%", "91.7%", "杭州青岚文化传媒有限公司", "-500.05"),
        "Spend rose by £499,500.25 from £5,000,000.00",
        *("-999,999.90", "-20.0%", "(not stated)", "120.00 EUR", "100.25", "rate of 30 Sep 2024"),
        "https://c.example/gone: the site answered with HTTP 404.",
        "1 row repeats an earlier row exactly, for £1,200.00",
        "“Gross” (amount)",
    )


def test_a_chinese_report_has_no_english_wording():
    files = publish_all({**campaign(), "language": "zh-CN"})
    assert_shown(
        files, "营销活动报告", "2024年9月30日", "£5,499,500.25", "网站返回 HTTP 404", "1 行与前面的行完全重复"
    )
    assert not [word for text in texts(files) for word in ("Total", "Vendor", "Sep", "row") if word in text]


def test_the_summary_has_its_public_form():
    summary = json.loads(publish_all(campaign())["summary.json"])
    assert summary["version"] == 1
    spend = {"rows": 3, "total": "5499500.25", "first_date": "2024-09-02", "last_date": "2024-09-30"}
    assert spend.items() <= summary["spend"].items()
    assert summary["spend"]["top_vendors"][0] == {"name": "Larkfield Media", "total": "4000000.10", "rows": 1}
    assert summary["revenue"]["by_region"][0]["total"] == "5000000.00"
    assert summary["roi"] == 0.4547
    rival = {"url": "https://a.example/pack", "name": "Traverse 38", "price": "98.99", "currency": "GBP"}
    assert rival.items() <= summary["competitors"][0].items()


def test_a_plain_spend_report_has_no_revenue_and_keeps_fields_it_does_not_know():
    files = publish_all({"finance": spend_of({"Solo": "-0.00000012"}, forecast="1.00")})
    summary = json.loads(files["summary.json"])
    assert (summary["revenue"], summary["roi"], summary["competitors"]) == (None, None, [])
    assert (summary["spend"]["total"], summary["forecast"]) == ("-0.00000012", "1.00")
    assert_shown(files, "Spend report", "-£0.00000012", "1 transaction")
    assert not any("Competitor" in text or "TESTDATA" in text for text in texts(files))


def test_prices_are_converted_once_the_currency_is_known():
    rivals = [
        {"url": "https://a.example", "price": "110.00", "high_price": "220.00", "currency": "USD"},
        {"url": "https://shopper:secret@b.example/", "price": "5.00", "currency": "XAF"},
    ]
    rates = {"day": "2024-09-30", "per_euro": {"EUR": "1", "USD": "1.10", "GBP": "0.83545"}}
    files = publish_all({**campaign(), "competitive": {"competitors": rivals, "rates": rates}})
    assert_shown(files, "110.00 to 220.00 USD", "83.55 to 167.09", "no exchange rate for XAF")
    assert [rival["converted_price"] for rival in json.loads(files["summary.json"])["competitors"]] == [
        "83.55",
        None,
    ]
    assert not any("secret" in text for text in [*texts(files), files["summary.json"].decode()])


def test_unreadable_rows_are_listed_by_line_and_reason():
    finance = spend_of({"A": "1.00"}, notes=[note("unreadable_rows", count=5)])
    lines = [(7, "amount_unreadable"), (9, "date_unreadable"), (1200, "amount_unreadable")]
    finance["files"][0] |= {"unreadable_rows": 5, "unreadable": [{"line": n, "reason": r} for n, r in lines]}
    assert_shown(
        publish_all({"finance": finance}),
        *("unreadable amount at lines 7, 1200.", "unreadable date at line 9.", "2 more unreadable rows are"),
    )
    assert "5 rows could not be read" in sections(finance)["glance"].blocks[0].notes[0].text


@pytest.mark.parametrize("unknown", [note("new_check"), note("repeated_rows", count=1)])
def test_a_note_that_cannot_be_worded_keeps_its_own_message(unknown):
    notes = sections(spend_of({"A": "1.00"}, notes=[unknown]))["quality"].blocks[-1].notes
    assert [item.text for item in notes] == ["Ledger: Finance's own words."]


def test_both_languages_word_every_code_with_the_same_values():
    def fields(text):
        return {field for _, field, _, _ in Formatter().parse(text) if field}

    english, chinese = ({key: fields(text) for key, text in phrases(code).items()} for code in ("en", "zh"))
    assert english == chinese
    codes = {"note": NoteCode, "reason": Problem, "page": PageCode}
    assert {f"{table}.{code}" for table, kind in codes.items() for code in get_args(kind)} <= set(english)


def test_periods_are_worded():
    labels = ["2024-09", "2024-01..2024-05", "2024-01-15..2024-02-14", "2024-Q2", "2024", "old.csv"]
    worded = ["Sep 2024", "Jan 2024 to May 2024", "15 Jan 2024 to 14 Feb 2024", "2024-Q2", "2024", "old.csv"]
    assert [Wording("en", "GBP").period(label) for label in labels] == worded


def test_a_nearly_perfect_score_does_not_read_as_perfect():
    assert [percent(score) for score in (0.99999, 1.0, -0.00001)] == ["99.9%", "100.0%", "0.0%"]


@pytest.mark.parametrize(
    ("months", "labels", "values"),
    [
        (["2023-12", "2024-02"], ["Dec 2023", "Jan 2024", "Feb 2024"], ["1.00", "–", "1.00"]),
        (["1900-01", "2024-02", "2024-03"], ["1900", "2024"], ["1.00", "2.00"]),
    ],
)
def test_the_chart_keeps_gaps_and_turns_to_years_over_a_long_span(months, labels, values):
    finance = spend_of({"A": "1.00"})
    finance["spend"] |= {"by_month": shares(dict.fromkeys([*months, ""], "1.00")), "rows": len(months) + 1}
    section = sections(finance)["trend"]
    assert [(g.label, g.values[0].text) for g in section.blocks[0].groups] == list(
        zip(labels, values, strict=True)
    )
    assert section.caption.endswith("1 undated or earlier row not shown")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(amounts, min_size=1, max_size=70), amounts)
def test_the_rows_of_a_ranking_add_up_to_its_total(totals, remainder):
    finance = spend_of({f"V{index}": str(total) for index, total in enumerate(totals)})
    finance["spend"] |= {
        "other_vendors": {"count": 2, "total": str(remainder), "rows": 2},
        "total": str(sum(totals) + remainder),
    }
    for name, section in sections(finance).items():
        if name.startswith("vendors"):
            *parts, total = (Decimal(row.cells[2].replace(",", "")) for row in section.blocks[0].rows)
            assert sum(parts) == total


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(amounts, min_size=1, max_size=10))
def test_an_axis_holds_zero_and_every_amount(values):
    ticks = Axis.spanning(values).ticks()
    assert 0 in ticks
    assert 2 <= len(ticks) <= 7
    for bar in map(Axis(ticks[0], ticks[-1]).bar, values):
        assert 0 <= bar.start <= bar.start + bar.length <= 1.0001
