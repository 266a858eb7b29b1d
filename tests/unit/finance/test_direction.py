"""Files that hold income beside spend, or the same money twice."""

import pytest

from hyperframes.sdk import BadInputError

LEDGERS = {
    "bills and their payments": (
        "Date,Type,Vendor,Amount\n2024-03-01,Bill,Acme,100\n2024-03-20,Bill Payment (Check),Acme,100\n"
        "2024-03-21,Purchase Order,Bolt,70\n2024-03-22,Bill,Bolt,40\n",
        "140.00",
        "transfer_rows",
    ),
    "a payment with no bill": (
        "Date,Type,Vendor,Amount\n2024-03-01,Invoice,Acme,100\n2024-03-20,Payment,Acme,100\n"
        "2024-03-21,Payment,Grantee,25\n",
        "125.00",
        "transfer_rows",
    ),
    "a card statement with negative purchases": (
        "Date,Merchant,Type,Amount\n2024-03-01,Acme,Sale,-100\n2024-03-02,Bolt,Sale,-40\n"
        "2024-03-15,Acme,Return,10\n2024-03-20,Payment Thank You,Payment,500\n",
        "130.00",
        "signs_reversed",
    ),
    "a card's repayment": (
        "Date,Merchant,Amount\n2024-03-01,Acme,100\n2024-03-02,Bolt,40\n"
        "2024-03-20,PAYMENT RECEIVED - THANK YOU,-90\n",
        "140.00",
        "transfer_rows",
    ),
    "money out and in": (
        "Date,Payee,Paid out,Paid in\n2024-03-01,Acme,100,\n2024-03-02,Client,,900\n2024-03-20,Acme,,10\n",
        "90.00",
        "other_side_rows",
    ),
    "bills and their payments, in two columns": (
        "Date,Supplier,Details,Debit,Credit\n2024-03-01,Acme,Invoice,100,\n2024-03-20,Acme,Payment - BACS,,100\n"
        "2024-03-21,Bolt,Invoice,40,\n",
        "140.00",
        "transfer_rows",
    ),
    "cheques signed as the bank sees them": (
        "Date,Type,Vendor,Account,Amount\n2024-03-01,Bill,Acme,Payables,100\n2024-03-02,Check,Bolt,Checking,-40\n"
        "2024-03-20,Expense,Cog,Visa,5\n",
        "145.00",
        "outlays_reversed",
    ),
    "a cheque's refund in an expense account": (
        "Date,Type,Vendor,Account,Amount\n2024-03-01,Bill,Acme,Rent,100\n2024-03-20,Check,Acme,Rent,-40\n",
        "60.00",
        "negative_rows",
    ),
    "costs and credits": (
        "Date,Description,Costs,Credits\n2024-03-01,Search,100.00,\n2024-03-20,Promotional credit,,-40.00\n",
        "60.00",
        "negative_rows",
    ),
    "charges and payments": (
        "Date,Payee,Charge,Payment,Type\n2024-03-01,Acme,100.00,,Expense\n2024-03-20,,,90.00,Credit Card Payment\n",
        "100.00",
        "transfer_rows",
    ),
    "more money in than its sender was paid": (
        "Date,Payee,Paid out,Paid in\n2024-03-01,Acme,100,\n2024-03-02,Bolt,950,\n2024-03-20,Acme,,900\n",
        "1050.00",
        "other_side_rows",
    ),
    "a merchant's refund on a card": (
        "Date,Description,Debit,Credit\n2024-03-01,Acme,100,\n2024-03-20,Acme,,30\n",
        "70.00",
        "negative_rows",
    ),
    "a receipt that mentions a discount": (
        "Date,Details,Paid out,Paid in\n2024-03-01,Acme,100,\n2024-03-20,Invoice 4 less 2% discount,,49\n",
        "100.00",
        "other_side_rows",
    ),
    "a refund by the method of every payment": (
        "Date,Vendor,Method,Amount\n2024-03-01,Acme,Credit card payment,100\n2024-03-20,Acme,Credit card payment,-30\n",
        "70.00",
        "negative_rows",
    ),
    "a refund to the account that pays the expenses": (
        "Date,Type,Vendor,Split,Amount\n2024-03-01,Bill,Acme,Payables,100\n2024-03-02,Expense,Bolt,Checking,80\n"
        "2024-03-20,Expense,Bolt,Checking,-15\n",
        "165.00",
        "negative_rows",
    ),
    "a credit within its category": (
        "Date,Category,Amount\n2024-03-01,Rent,100\n2024-03-02,Travel,80\n2024-03-20,Travel,-15\n",
        "165.00",
        "negative_rows",
    ),
    "a payment app's refund, marked as income": (
        "交易时间,交易类型,交易对方,收/支,金额\n2024-03-01,商户消费,甲公司,支出,100\n2024-03-02,甲公司-退款,甲公司,收入,30\n"
        "2024-03-20,转账,乙公司,收入,900\n",
        "70.00",
        "other_side_rows",
    ),
    "of which": (
        "Date,Vendor,Amount\n2024-03-01,Acme,100\n,of which freight,15\n2024-03-20,Bolt,40\n",
        "140.00",
        "breakdown_rows",
    ),
    "invoices above their lines": (
        "Date,Vendor,Amount\n2024-03-01,Acme,100\n,Paper,60\n,Ink,40\n2024-03-20,Bolt,45\n,Nuts,15\n,Bolts,30\n",
        "145.00",
        "breakdown_rows",
    ),
    "a pivot table": (
        "Row Labels,Sum of Amount\nOffice,100\nAcme,60\nBolt,40\nTravel,45\nAir,15\nRail,30\nGrand Total,145\n",
        "145.00",
        "totals_reconciled",
    ),
    "a voided bill and its reversal": (
        "Date,Invoice No,Vendor,Status,Amount\n2024-03-01,7,Acme,Void,100\n2024-03-02,7,Acme,Posted,-100\n"
        "2024-03-20,8,Bolt,Posted,40\n",
        "40.00",
        "voided_rows",
    ),
}
BANK = "Date,Payee,Amount,Balance\n2024-03-01,Acme,-100,900\n2024-03-02,Bolt,-40,860\n2024-03-20,Client,500,1360\n"


@pytest.mark.parametrize(("text", "total", "note"), LEDGERS.values(), ids=LEDGERS)
def test_the_spend_is_counted_once_and_the_report_says_how(analyse, notes, text, total, note):
    summary = analyse(text)
    assert summary.spend.total == total
    assert note in notes(summary)


def test_a_bank_statement_is_asked_about_with_what_each_answer_gives(analyse):
    with pytest.raises(BadInputError, match=r'"signs": "negative" for the second alone \(140\.00\)'):
        analyse(BANK)


@pytest.mark.parametrize(
    ("signs", "total"),
    [("negative", "140.00"), ("positive", "500.00"), ("as_written", "360.00"), ("reversed", "-360.00")],
)
def test_signs_settles_it(analyse, signs, total):
    assert analyse(BANK, signs=signs).spend.total == total


@pytest.mark.parametrize(
    ("text", "total"),
    [
        (
            "Date,Vendor,Taxable Value,CGST,SGST\n2024-03-20,Acme,100,9,9\n2024-03-21,Bolt,50,4.50,4.50\n",
            "177.00",
        ),
        ("Date,Vendor,Net,GST,PST\n2024-03-20,Acme,100,5.00,7.00\n2024-03-21,Bolt,50,2.50,3.50\n", "168.00"),
        (
            "Date,Vendor,Amount,Currency,Billing Amount,Billing Currency\n"
            "2024-03-20,Acme,100,USD,92,EUR\n2024-03-21,Bolt,50,EUR,50,EUR\n",
            "142.00",
        ),
    ],
    ids=["two equal taxes", "two taxes", "two currencies"],
)
def test_an_amount_in_several_columns(analyse, text, total):
    assert analyse(text).spend.total == total


def test_refunds_come_off_revenue(analyse):
    orders = "Order Date,Customer,Total,Refunded Amount\n2024-03-20,Ana,100,30\n2024-03-21,Bo,50,0\n"
    assert analyse("Date,Amount\n2024-03-20,1\n", orders=orders).revenue.total == "120.00"


def test_a_statement_of_mostly_receipts_is_asked_about(analyse):
    text = (
        "Date,Description,Amount,Balance\n2024-03-01,Till,400,400\n2024-03-02,Till,300,700\n"
        "2024-03-03,Rent,-250,450\n"
    )
    with pytest.raises(BadInputError, match=r'"signs": "negative" for the second alone \(250.00\)'):
        analyse(text)
    assert analyse(text, signs="negative").spend.total == "250.00"


@pytest.mark.parametrize("party", ["Description", "Payee"])
def test_a_statement_of_mostly_receipts_needs_no_balance_to_be_asked_about(analyse, party):
    text = f"Date,{party},Amount\n2024-03-01,Till,400\n2024-03-02,Till,300\n2024-03-03,Rent,-250\n"
    with pytest.raises(BadInputError, match=r'"signs": "negative" for the second alone \(250.00\)'):
        analyse(text)
    assert analyse(text.replace(party, "Supplier")).spend.total == "450.00"
    assert analyse(text.replace("Rent", "Refund")).spend.total == "450.00"


def test_a_category_called_income_is_asked_about(analyse):
    text = "Date,Payee,Category,Amount\n2024-03-01,Acme,Rent,40\n2024-03-02,Client,Sales income,900\n"
    with pytest.raises(BadInputError, match="'Sales income' under 'Category', and may not be spend"):
        analyse(text)
    assert analyse(text, columns={"side": None}).spend.total == "940.00"
    assert analyse(text.replace("Rent", "Capital").replace("Sales income", "Revenue")).spend.total == "940.00"


def test_an_expense_account_with_a_running_balance_and_a_refund_is_read(analyse):
    text = "Date,Vendor,Amount,Balance\n2024-03-01,Acme,400,400\n2024-03-02,Bolt,300,700\n2024-03-03,Acme,-50,650\n"
    assert analyse(text).spend.total == "650.00"


@pytest.mark.parametrize(
    ("header", "kept", "gone"),
    [
        ("is_deleted", "false", "true"),
        ("Deleted", "f", "t"),
        ("deleted_at", "", "2024-03-20 10:00:00"),
        ("Status", "Awaiting Payment", "Draft"),
        ("IsDraft", "0", "1"),
    ],
)
def test_deleted_and_draft_rows_are_left_out(analyse, header, kept, gone):
    text = f"Date,Vendor,Amount,{header}\n2024-03-01,Acme,10,{kept}\n2024-03-02,Bolt,30,{gone}\n"
    assert analyse(text).spend.total == "10.00"


@pytest.mark.parametrize(
    ("header", "cell"), [("Type", "Draft"), ("Account deleted", "true"), ("Failed attempts", "1")]
)
def test_a_flag_about_something_else_leaves_no_row_out(analyse, header, cell):
    assert analyse(f"Date,Vendor,Amount,{header}\n2024-03-01,Acme,10,{cell}\n").spend.total == "10.00"
