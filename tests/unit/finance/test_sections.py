"""Headings, totals and sheet names that say what the rows beside them are."""

import io

import pytest
import xlsxwriter

from hyperframes.sdk import BadInputError

HEADER = "Date,Vendor,Amount\n"
ACME, BOLT, CLIENT = "2024-03-01,Acme,10\n", "2024-03-02,Bolt,30\n", "2024-03-03,Client,900\n"
RATES = {"USD": "0.5"}


def workbook(*names):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        for month, name in enumerate(names, 1):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["Date", "Vendor", "Amount"])
            sheet.write_row(1, 0, [f"2024-0{month}-01", "Acme", 10**month])
    return stream.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        f"Payments in EUR\n{HEADER}{ACME}\nPayments in USD\n{HEADER}{BOLT}",
        f"Payments in USD\n{HEADER}{BOLT}\nPayments in EUR\n{HEADER}{ACME}",
        f"{HEADER}EUR account,,\n{ACME}Total EUR,,10\nUSD account,,\n{BOLT}Total USD,,30\n",
        f"{HEADER}{ACME}\nBoston office (USD),,\n{BOLT}",
        f"{HEADER}{ACME}Currency: USD,,\n{BOLT}",
    ],
)
def test_a_section_is_in_the_currency_of_its_heading(analyse, text):
    assert analyse(text, exchange_rates=RATES).spend.total == "25.00"


@pytest.mark.parametrize("line", ["Dollar Shop", "Hotel Euro", "Invoice was USD 12.50", "Orders over $500"])
def test_a_name_or_a_sum_in_a_heading_gives_no_currency(analyse, line):
    assert analyse(f"{HEADER}{ACME}\n{line},,\n{BOLT}", currency="GBP").spend.total == "40.00"


@pytest.mark.parametrize(
    "content",
    [f"{HEADER}{ACME}Total USD,,10\n", f"{HEADER}USD Citibank,,\n{ACME}", workbook("USD Citibank")],
    ids=["total", "heading", "sheet"],
)
def test_a_currency_that_may_be_the_rows_is_asked_about(analyse, content):
    with pytest.raises(BadInputError, match='"file_currency": "USD"'):
        analyse(content)
    assert analyse(content, file_currency="USD", exchange_rates=RATES).spend.total == "5.00"
    assert analyse(content, file_currency="EUR").spend.total == "10.00"


def test_a_sheet_is_in_the_currency_of_its_name(analyse):
    assert analyse(workbook("Payments USD"), exchange_rates=RATES).spend.total == "5.00"


@pytest.mark.parametrize(
    "text",
    [
        f"Income\n{HEADER}{CLIENT}Total income,,900\n\nExpenses\n{HEADER}{ACME}{BOLT}Total expenses,,40\n",
        f"{HEADER}Expenses,,\n{ACME}{BOLT}Other income,,\n{CLIENT}",
        f"{HEADER}Receipts,,\n{CLIENT}Payments,,\n{ACME}{BOLT}",
        f"{HEADER}{CLIENT}Total income,,900\n{ACME}{BOLT}Total expenses,,40\n",
        f"{HEADER}Income,,\nConsulting,,\n{CLIENT}Total for Consulting,,900\nTotal for Income,,900\n"
        f"Rent,,\n{ACME}{BOLT}",
        f"{HEADER}Income,,\n{CLIENT}Expenses,,\n2024-03-01,Acme,-10\n2024-03-02,Bolt,-30\n",
    ],
)
def test_a_section_of_income_is_no_spend(analyse, notes, text):
    summary = analyse(text)
    assert (summary.spend.total, notes(summary)["other_side_rows"]["count"]) == ("40.00", 1)


def test_a_section_of_expenses_is_no_revenue(analyse):
    text = f"{HEADER}Income,,\n{CLIENT}Expenses,,\n{ACME}"
    assert analyse(text, orders=text).revenue.total == "900.00"


def test_a_department_called_sales_is_spend(analyse):
    assert analyse(f"Expenses\n{HEADER}Sales,,\n{ACME}Marketing,,\n{BOLT}").spend.total == "40.00"


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}Income,,\n{ACME}Rent,,\n{BOLT}",
        f"Income\n{HEADER}{ACME}\nRent\n{HEADER}{BOLT}",
        f"{HEADER}Actual,,\n{ACME}Forecast,,\n{BOLT}",
        f"{HEADER}Revenue,,\n{ACME}Total Revenue,,10\nCapital,,\n{BOLT}Total Capital,,30\n",
    ],
)
def test_a_section_that_may_not_be_spend_is_asked_about(analyse, text):
    with pytest.raises(BadInputError, match='"side": null'):
        analyse(text)
    assert analyse(text, columns={"side": None}).spend.total == "40.00"


@pytest.mark.parametrize("other", ["Income", "Forecast", "2024 Budget"])
def test_a_sheet_of_income_or_plans_is_not_added(analyse, other):
    book = workbook(other, "Paid")
    with pytest.raises(BadInputError, match='"sheet": "Paid"'):
        analyse(book)
    assert analyse(book, sheet="Paid").spend.total == "100.00"


@pytest.mark.parametrize(
    ("title", "columns"), [("Expenses by Vendor Detail", {}), ("March", {"vendor": "column 1"})]
)
def test_vendors_come_from_group_headings(analyse, title, columns):
    text = (
        f"{title}\n,Date,Memo,Amount\nAcme,,,\n,2024-03-01,a,10\n,2024-03-02,b,20\nTotal for Acme,,,30\n"
        "Bolt,,,\n,2024-03-03,c,5\nTotal for Bolt,,,5\nTOTAL,,,35\n"
    )
    vendors = analyse(text, columns=columns).spend.top_vendors
    assert [(vendor.name, vendor.total) for vendor in vendors] == [("Acme", "30.00"), ("Bolt", "5.00")]


def test_each_sheet_has_its_own_sections(analyse):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        for month in "12":
            sheet = book.add_worksheet()
            text = f"Expenses\n{HEADER}{ACME}Income\n{CLIENT}".replace("-03-", f"-0{month}-")
            for number, line in enumerate(text.splitlines()):
                sheet.write_row(number, 0, line.split(","))
    assert analyse(stream.getvalue()).spend.total == "20.00"


def test_a_total_of_income_that_is_not_the_sum_of_the_rows_above_leaves_them_in(analyse):
    assert analyse(f"{HEADER}March,,\n{ACME}Later,,\n{BOLT}Total income,,900\n").spend.total == "40.00"


def test_a_currency_heading_with_a_remark_beside_it_is_asked_about(analyse):
    with pytest.raises(BadInputError, match=r"line 3 .* names USD"):
        analyse(f"Date,Vendor,Amount,Notes\n{ACME}USD account,,,checked\n{BOLT}")
