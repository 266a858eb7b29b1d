"""Files whose total depends on something that they do not show. Each question must offer the right answer."""

import json
import re

import pytest

from hyperframes.sdk import BadInputError

# The file, which option of the question to take, and the total that it gives.
ASKED = {
    "a bank account in the company's own books": (
        "Date,Contact,Debit,Credit\n2024-03-01,Acme,,100\n2024-03-02,Bolt,,40\n2024-03-20,Client,900,\n",
        '"signs": "negative"',
        "140.00",
    ),
    "a repayment in words that are not known": (
        "Date,Description,Debit,Credit\n2024-03-01,Acme,1000,\n2024-03-20,INBETALNING TACK,,50\n",
        '"signs": "positive"',
        "1000.00",
    ),
    "receipts marked as credits": (
        "Date,Description,D/C,Amount\n2024-03-01,Acme,D,1000\n2024-03-20,Client,C,300\n",
        '"signs": "positive"',
        "1000.00",
    ),
    "suppliers' accounts that do not say what a credit is": (
        "Date,Supplier,Debit,Credit\n2024-03-01,Acme,100,\n2024-03-02,Bolt,200,\n2024-03-03,Cog,300,\n"
        "2024-03-20,Acme,,100\n2024-03-21,Bolt,,50\n2024-03-22,Cog,,70\n",
        '"signs": "positive"',
        "600.00",
    ),
    "a payment among credits": (
        "Date,Type,Description,Costs,Credits\n2024-03-01,Ads,One,100.00,\n2024-03-02,Ads,Two,100.00,\n"
        "2024-03-03,Ads,Three,100.00,\n2024-03-20,Payments,Visa,,50.00\n2024-03-21,Adjustments,Clicks,,2.00\n",
        '"leave_out"',
        "298.00",
    ),
    "a whole journal": (
        "Date,Account,Debit,Credit\n2024-03-01,Rent,100,\n2024-03-01,Accounts Payable,,100\n"
        "2024-03-20,Accounts Payable,100,\n2024-03-20,Bank,,100\n",
        '"leave_out"',
        "100.00",
    ),
    "customers' invoices beside bills": (
        "Date,Type,Name,Amount\n2024-03-01,Bill,Acme,100\n2024-03-02,Invoice,Client,900\n2024-03-20,Deposit,,70\n",
        '"leave_out"',
        "100.00",
    ),
    "a deposit paid to a venue": (
        "Date,Type,Vendor,Amount\n2024-03-01,Bill,Acme,100\n2024-03-20,Deposit,Hall,70\n",
        '"keep"',
        "170.00",
    ),
    "sales in an audit trail": (
        "Date,Type,Account,Net\n2024-03-01,PI,ACME,100\n2024-03-02,SI,CLIENT,900\n2024-03-20,SC,CLIENT,70\n",
        '"leave_out"',
        "100.00",
    ),
    "a move to savings": (
        "Date,Type,Name,Money Out,Money In\n2024-03-01,Card payment,Acme,100,\n2024-03-02,Pot transfer,Tax,800,\n"
        "2024-03-20,Faster payment,Client,,900\n",
        '"leave_out"',
        "100.00",
    ),
    "a payment that came back": (
        "Date,Payee,Status,Amount\n2024-03-01,Acme,COMPLETED,100\n2024-03-20,Bolt,REFUNDED,40\n",
        '"leave_out"',
        "100.00",
    ),
    "one payment on a supplier's statement": (
        "Date,Supplier,Charges,Payments\n2024-03-01,Acme,100.00,\n2024-03-20,Acme,,60.00\n",
        '"signs": "positive"',
        "100.00",
    ),
    "lines that name both their accounts": (
        "Datum,Betrag,Sollkonto,Habenkonto\n01.03.2024,100,4600,1200\n20.03.2024,900,1200,8400\n",
        '"leave_out"',
        "100.00",
    ),
    "gross beside debit and credit": (
        "Date,Debit,Credit,Gross\n2024-03-01,100.00,0,120.00\n2024-03-02,50.00,0,60.00\n2024-03-20,0,2.00,-2.40\n",
        '"columns": {"debit"',
        "148.00",
    ),
}


def answer(question, start):
    """The option in the question that starts so, as a user would paste it."""
    text = str(question)
    name, _, rest = text[text.index(start) :].partition(": ")
    return {json.loads(name): json.JSONDecoder().raw_decode(rest)[0]}


@pytest.mark.parametrize(("text", "option", "total"), ASKED.values(), ids=ASKED)
def test_the_question_offers_an_answer_that_gives_the_spend(analyse, text, option, total):
    with pytest.raises(BadInputError) as question:
        analyse(text)
    assert analyse(text, **answer(question.value, option)).spend.total == total


def test_rows_that_are_left_out_are_on_record(analyse, notes, record):
    text = (
        "Date,Vendor,Team,Amount\n2024-03-01,Acme,Sales,100\n2024-03-02,Bolt,Lab,40\n2024-03-20,Cog,lab,tbc\n"
    )
    summary = analyse(text, leave_out={"team": "LAB"})
    assert (summary.spend.total, summary.quality_score) == ("100.00", 1)
    assert notes(summary)["left_out_rows"] == {"count": 2, "total": "40.00"}
    assert [row["reason"] for row in record()] == ["", "left_out", "left_out"]
    with pytest.raises(BadInputError, match="`leave_out` names 'Teem', but there is no such column"):
        analyse(text, leave_out={"Teem": ["Lab"]})


def test_a_misspelt_answer_is_asked_about_again(analyse):
    with pytest.raises(BadInputError, match=re.escape('{"Type": ["Depost", "Deposit"]}')):
        analyse(ASKED["a deposit paid to a venue"][0], leave_out={"Type": ["Depost"]})


def test_bills_among_orders_are_asked_about(analyse):
    ledger, orders = "Date,Amount\n2024-03-20,1\n", ASKED["customers' invoices beside bills"][0]
    with pytest.raises(BadInputError, match="may not be revenue") as question:
        analyse(ledger, orders=orders)
    assert analyse(ledger, orders=orders, **answer(question.value, '"layouts"')).revenue.total == "970.00"


def test_a_row_that_covers_more_than_the_period_is_not_counted_into_it(analyse):
    text = "Reporting starts,Reporting ends,Campaign,Amount spent\n2024-04-01,2024-06-30,Leads,300\n"
    assert analyse(text, period="2024-Q2").spend.total == "300.00"
    with pytest.raises(BadInputError, match="line 2 covers 2024-04-01 to 2024-06-30") as question:
        analyse(text, period="2024-04")
    assert analyse(text, period="2024-04", **answer(question.value, '"columns"')).spend.total == "300.00"


def test_a_stretch_may_end_at_the_midnight_after_the_period(analyse):
    text = "Usage start date,Usage end date,Cost\n2024-05-31T00:00:00Z,2024-06-01T00:00:00Z,3.50\n"
    assert analyse(text, period="2024-05").spend.total == "3.50"


def test_an_account_may_be_left_out_by_its_number(analyse):
    text = "Date,Account,Amount\n2024-03-01,4013,10\n2024-03-20,4020,5\n"
    assert analyse(text, leave_out={"Account": [4013]}).spend.total == "5.00"


@pytest.mark.parametrize("header", ["年,月,日,金额", "Year,Month,Day,Amount"])
def test_a_date_in_three_columns_needs_no_question(analyse, header):
    text = f"{header}\n2024,3,30,10\n,4,2,20\n,,3,40\n"
    assert analyse(text, period="2024-04").spend.total == "60.00"


def test_lines_that_add_up_to_their_invoices_need_no_question(analyse):
    text = (
        "Date,Invoice Number,Total,Amount Paid,Line Amount\n2024-03-01,1,30.00,0.00,10.00\n"
        "2024-03-01,1,30.00,0.00,20.00\n2024-03-20,2,5.00,0.00,5.00\n"
    )
    assert analyse(text).spend.total == "35.00"
