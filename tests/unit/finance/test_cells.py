"""Amounts and dates as people write them."""

import random
from datetime import date, timedelta
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency

from hyperframes.agents.finance.reading.dates import parse_date
from hyperframes.sdk import BadInputError

LOCALES = [
    "en_US",
    "en_GB",
    "en_IN",
    "de_DE",
    "de_CH",
    "fr_FR",
    "es_ES",
    "it_IT",
    "nl_NL",
    "pt_PT",
    "sv_SE",
    "pl_PL",
    "zh_CN",
]


def ledger(amounts=None, dates=None):
    pairs = zip(dates or ["2024-03-01"] * len(amounts), amounts or [1] * len(dates), strict=True)
    return "Date\tVendor\tAmount\n" + "".join(
        f"{day}\tV{n}\t{amount}\n" for n, (day, amount) in enumerate(pairs)
    )


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            ["1,234.50", "(20.00)", "30.00-", "40.00 CR", "5.00DR", "−6", "+7", ".5"],
            "1234.5 -20 -30 -40 5 -6 7 .5",
        ),
        (
            ["1.234,50 €", "-€3,10", "€ -4", "(€5,00)", "1.000", "12,-", "EUR 9"],
            "1234.5 -3.1 -4 -5 1000 12 9",
        ),
        (["1'234.50", "1 234", "12,34,567.00", "１２．５", "1.5E+3", "-"], "1234.5 1234 1234567 12.5 1500 0"),
        (["1,200", "350", "12,500"], "1200 350 12500"),
        (["€1.234", "€2.345"], "1234 2345"),
        (["0.125", "1.234"], "0.125 1.234"),
        (["1.234,56", "1,234.56"], "1234.56 1234.56"),
        (["999999999999999.99", "0.01"], "999999999999999.99 0.01"),
    ],
)
def test_amounts_are_read_exactly(analyse, record, cells, values):
    analyse(ledger(cells))
    assert [Decimal(row["amount"]) for row in record()] == [Decimal(value) for value in values.split()]


@pytest.mark.parametrize(
    "cell",
    [
        "abc",
        "1.2.3",
        "12,34.5",
        "1-2",
        "10 20",
        "--5",
        "5k",
        "NaN",
        "(5",
        "1e99",
        "9" * 40,
        "2024-03-01",
        "12,5",
        "5%",
    ],
)
def test_a_cell_that_is_no_amount_is_listed_and_not_counted(analyse, cell):
    summary = analyse(ledger(["1.50"] * 9 + [cell]))
    assert summary.spend.total == "13.50"
    assert [(row.line, row.reason) for row in summary.files[0].unreadable] == [(11, "amount_unreadable")]
    assert summary.quality_score == 0.9


def test_two_decimal_marks_in_one_column_are_refused(analyse):
    with pytest.raises(BadInputError, match=r"both '1\.50' and '2,50'"):
        analyse(ledger(["1.50", "2,50"]))


@pytest.mark.parametrize("locale", LOCALES)
def test_whatever_a_locale_writes_is_read_back(analyse, record, locale):
    rng = random.Random(locale)
    values = [Decimal(rng.randint(-(10 ** rng.randint(1, 11)), 10**11)) / 100 for _ in range(60)]
    days = [date(2023, 1, 1) + timedelta(rng.randrange(700)) for _ in values]
    amounts = [
        format_currency(v, "EUR", locale=locale, format_type=rng.choice(["standard", "accounting"]))
        for v in values
    ]
    dates = [format_date(day, rng.choice(["short", "medium", "long", "full"]), locale) for day in days]
    analyse(ledger(amounts, dates))
    assert [(row["date"], row["amount"]) for row in record()] == [
        (str(day), f"{value:.2f}") for day, value in zip(days, values, strict=True)
    ]


def test_dates_are_read_in_many_spellings(analyse, record):
    spellings = [
        "2024-03-05T23:59:00-08:00", "2024/3/5", "2024.03.05", "20240305", "05-MAR-24", "5th March 2024",
        "Mar 5, 2024 1:05 PM", "Tue Mar 5 10:00:00 2024", "5. März 2024", "mardi 5 mars 2024", "2024年3月5日",
        "45356", "1709640000000", "05Mar2024", "2024-03-05 00:00:00.000", "2024-03-05Z",
    ]  # fmt: skip
    analyse(ledger(dates=spellings))
    assert [row["date"] for row in record()] == ["2024-03-05"] * len(spellings)


@pytest.mark.parametrize("text", ["31/02/2024", "soon", "12", "1.5", "2024", "3/4", "1/1/0001", "5 Foo 2024"])
def test_other_text_is_no_date(text):
    assert parse_date(text, "dmy") is None


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Date,Amount\n02/03/2024,1\n25/03/2024,1", "2024-03-02"),
        ("Date,Amount\n02/03/2024,1\n03/25/2024,1", "2024-02-03"),
        ("Date,Amount\n02.03.2024,1", "2024-03-02"),
        ("Date (mm/dd/yyyy),Amount\n02/03/2024,1", "2024-02-03"),
        ("Date,Due date,Amount\n02/03/2024,03/25/2024,1", "2024-02-03"),
        ("Date,Amount\n02/03/2024,1\n09-MAR-2024,1", "2024-03-02"),
        ("Payments for February 2024\nDate,Amount\n02/03/2024,1", "2024-02-03"),
    ],
)
def test_day_or_month_first_is_settled_by_evidence(analyse, text, first):
    assert str(analyse(text).spend.first_date) == first


def test_one_date_order_does_not_override_what_the_orders_prove(analyse):
    summary = analyse(
        "Date,Amount\n02/03/2024,1", orders="Date,Total\n03/25/2024,5\n03/04/2024,5", date_order="DMY"
    )
    assert (str(summary.spend.first_date), str(summary.revenue.first_date)) == ("2024-03-02", "2024-03-04")
