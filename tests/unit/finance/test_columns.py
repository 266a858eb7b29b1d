"""Which column is the amount, the date and the vendor, in ledgers laid out in many ways."""

import json
import re

import pytest

from hyperframes.sdk import BadInputError

HEADERS = [
    "DATE,SUPPLIER NAME,AMOUNT",
    "paymentdate,vendorname,paymentamt",
    "Buchungsdatum,Lieferant,Rechnungsbetrag",
    "Belegdatum,Kreditor,Betrag in Hauswährung",
    "Date de paiement,Fournisseur,Montant T.T.C.",
    "Fecha,Proveedor,Importe (€)",
    "Data documento,Fornitore,Importo totale",
    "Data,Fornecedor,Valor",
    "Factuurdatum,Leverancier,Bedrag incl. BTW",
    "Data wystawienia,Kontrahent,Kwota brutto",
    "Fakturadatum,Leverantör,Belopp",
    "日期,供应商名称,金额",
    "付款日期,收款单位,付款金额",
    "日期,供應商,金額",
    "Posted on,Merchant,Spend",
    "Check Date,Payee,Check Amount",
    "Paid,Beneficiary,Net Amount",
    "Date,Body Name Paid To,EUR",
    "Date,Supplier,AP Amount (€)",
    "Date,Supplier,Total Value",
    "Date,Supplier,Amount excl. VAT",
    "Date,Supplier,Amount (net of VAT)",
    "Date,Supplier,Amount in EUR",
    "Date,Supplier,Expenditure Amount (exc VAT)",
    "Day,Vendor,Cost",
]


@pytest.mark.parametrize("header", HEADERS)
def test_headers_are_recognised_in_any_case_and_language(analyse, header):
    spend = analyse(f"{header}\n2024-03-01,Acme,10.50\n2024-03-20,Bolt,5.25\n").spend
    assert (spend.total, spend.top_vendors[0].name, str(spend.last_date)) == ("15.75", "Acme", "2024-03-20")


# What follows the date and vendor in the header and in two rows, and the total.
AMOUNTS = {
    "ids that look like amounts": (
        "Invoice No,Payment,Amount",
        "1001.01,50001,10.50",
        "1002.01,50002,5",
        "15.50",
    ),
    "net, tax and gross": ("Net,VAT,Gross", "100,20,120", "10,0,10", "130.00"),
    "amount that is net": ("Amount,Tax,Total", "100,20,120", "10,2,12", "132.00"),
    "amount that is gross": ("Net,VAT,Amount", "100,20,120", "10,2,12", "132.00"),
    "net and tax alone": ("Net,VAT", "100,20", "10,", "130.00"),
    "net and a rate alone": ("Netto,MwSt-Satz", "100,19", "10,7", "110.00"),
    "tax in percent": ("Netto,MwSt,Brutto", "100,19%,119", "10,7%,10.70", "129.70"),
    "net and gross": ("Net Amount,Gross Amount", "100,120", "10,12", "132.00"),
    "irrecoverable tax": ("Net Amount,Irrecoverable VAT", "100,20", "10,0", "110.00"),
    "debit and credit": ("Debit,Credit,Balance", "100.00,,100.00", ",30.00,70.00", "70.00"),
    "credits with a sign": ("Soll,Haben", "100,0", "0,-30", "70.00"),
    "two empty sides": ("Debit,Credit,Amount", ",,100", ",,30", "130.00"),
    "no credits this month": ("Debit Amount,Credit Amount", "100,", "30,", "130.00"),
    "chinese sides": ("借方金额,贷方金额,余额", "100,-,100", "-,30,70", "70.00"),
    "sides beside a signed amount": ("Debit,Credit,Amount", "100,,100", ",30,-30", "70.00"),
    "a side column": ("Amount,Dr/Cr", "100,DR", "30,CR", "70.00"),
    "german side column": ("Betrag,S/H", "100,S", "30,H", "70.00"),
    "a signed amount with a side": ("Amount,D/C", "100,D", "-30,C", "70.00"),
    "credit notes": ("Type,Amount", "Invoice,100", "Credit note,30", "70.00"),
    "card types": ("Payment Type,Amount", "Debit,100", "Credit,30", "130.00"),
    "quantity and price": ("Qty,Unit Price", "3,1.10", "2,0.05", "3.40"),
    "line totals": ("Qty,Unit Price,Total", "3,1.10,3.30", "2,0.05,0.10", "3.40"),
    "amount that is a count": ("Amount,Price,Total", "3,1.10,3.30", "2,0.05,0.10", "3.40"),
    "balance and budget": ("Budget Amount,Amount,Balance", "500,100,400", "500,30,370", "130.00"),
    "two currencies": ("Amount USD,Amount EUR", "110,100", "11,10", "110.00"),
    "an original amount": ("Currency,Amount,Amount (EUR)", "USD,110,100", "EUR,10,10", "110.00"),
    "only a sign": ("Ref,What we owe", "1,€100.00", "2,€30.00", "130.00"),
    "cents": ("amount_cents", "10050", "25", "100.75"),
    "thousands": ("Amount (€'000)", "1.5", "2", "3500.00"),
    "a threshold": ("Amount over €25 000", "26000", "30000", "56000.00"),
    "voided": ("Amount,Status", "100,Paid", "30,VOID", "100.00"),
    "void in a remark": ("Amount,Notes", "100,Cancelled order rebilled", "30,VOID", "100.00"),
    "a cash book": ("收/支,金额", "支出,100", "收入,30", "100.00"),
    "cheques and direct debits": ("Type,Amount", "D,100", "C,30", "130.00"),
    "chinese net and tax": ("金额,税额", "100,13", "10,1.3", "124.30"),
    "a purchase order's amount": ("PO Amount,Amount,Amount Due", "500,100,0", "500,30,30", "130.00"),
    "turnover": ("Umsatz (ohne Soll/Haben-Kz),Soll/Haben-Kennzeichen", "100,S", "30,H", "70.00"),
    "a void flag": ("Amount,Cancelled", "100,N", "30,Y", "100.00"),
    "a tax code": ("Net,VAT Code,VAT Registration Number", "100,1,123456789", "10,2,987654321", "110.00"),
}


@pytest.mark.parametrize("case", AMOUNTS)
def test_the_amount_is_settled_by_header_and_arithmetic(analyse, case):
    header, first, second, total = AMOUNTS[case]
    summary = analyse(f"Date,Vendor,{header}\n2024-03-01,Acme,{first}\n2024-03-20,Bolt,{second}\n")
    assert (summary.spend.total, summary.files[0].unreadable_rows) == (total, 0)


UNCLEAR = {
    "two amounts": "Date,Vendor,Invoice Amount,Paid Amount\n2024-03-01,A,100,90\n2024-03-02,B,5,5",
    "unknown header": "Date,Vendor,Xyz\n2024-03-01,A,100.00\n2024-03-02,B,5.00",
    "no header": "2024-03-01,A,100.00\n2024-03-02,B,5.00",
    "day or month": "Date,Vendor,Amount\n01/02/2024,A,100\n03/04/2024,B,5",
    "both orders": "Date,Vendor,Amount\n13/02/2024,A,105\n03/14/2024,B,0",
    "year first": "Date,Vendor,Amount\n24/03/01,A,100\n24/03/02,B,4\n24/03/15,B,1",
    "balanced journal": "Date,Vendor,Debit,Credit\n2024-03-01,A,105,\n2024-03-01,Bank,,105",
    "an invoice on two lines": "Date,Invoice No,Item,Invoice Amount\n2024-03-01,7,Pens,105\n2024-03-01,7,Ink,105",
    "count or money": "Date,Vendor,Amount,Unit price\n2024-03-01,A,100,1.5\n2024-03-02,B,5,2.25",
    "decimal mark": "Date;Vendor;Amount\n2024-03-01;A;100.250\n2024-03-02;B;4.750",
}


@pytest.mark.parametrize("case", UNCLEAR)
def test_doubt_is_refused_with_an_option_that_works_as_printed(analyse, case):
    with pytest.raises(BadInputError) as refusal:
        analyse(UNCLEAR[case])
    remedy = re.search(r'[Aa]dd ("\w+": (?:\{.*?\}|".*?"))', str(refusal.value))[1]
    assert analyse(UNCLEAR[case], **json.loads(f"{{{remedy}}}")).spend.total == "105.00"


def test_a_file_with_no_amount_says_what_it_has(analyse):
    with pytest.raises(BadInputError, match="no amount column was found among 'Date', 'Vendor', 'Note'"):
        analyse("Date,Vendor,Note\n2024-03-01,A,hello\n")


def test_naming_a_missing_column_lists_the_real_ones(analyse):
    with pytest.raises(BadInputError, match=r"'Sum' as the amount.*'Date', 'Amount'"):
        analyse("Date,Amount\n2024-03-01,1\n", columns={"amount": "Sum"})


def test_names_beat_codes_and_payment_dates_beat_due_dates(analyse):
    summary = analyse(
        "Company,Supplier ID,Supplier Type,Supplier,Due Date,Invoice Date,Date Paid,Amount\n"
        "Us,S1,SME,Acme,2024-05-01,2024-02-01,2024-03-01,1\n"
    )
    assert summary.files[0].columns == {"amount": "Amount", "date": "Date Paid", "vendor": "Supplier"}


def test_a_column_of_codes_loses_to_names_whatever_its_header(analyse):
    spend = analyse("Date,Vendor,Name,Amount\n2024-03-01,10001,Acme,1\n2024-03-02,10002,Bolt,2\n").spend
    assert spend.top_vendors[0].name == "Bolt"


def test_a_header_of_two_lines_is_read_as_one(analyse):
    summary = analyse("Date,Supplier,Amount,,\n,,Net,VAT,Gross\n2024-03-01,A,100,20,120\n")
    assert (summary.spend.total, summary.spend.tax_total) == ("120.00", "20.00")


def test_a_summary_above_the_header_is_not_the_table(analyse):
    summary = analyse(
        "Supplier payments,,\nReport date:,2024-04-01,\nTotal amount:,30.00,\nCurrency:,GBP,\n\n"
        "Date,Supplier,Amount\n2024-03-01,A,10\n2024-03-02,B,20\n",
        currency=None,
    )
    assert (summary.spend.total, summary.currency, summary.files[0].header_line) == ("30.00", "GBP", 6)


LEDGER = "Date,Vendor,Amount\n2024-03-01,A,50\n"
ORDERS = {
    "totals": "Order ID,Order Date,Customer,Country,Total,Cost\n1,2024-03-01,X,DE,70,9\n2,2024-03-02,X,FR,30,8",
    "german": "Bestellnummer;Bestelldatum;Kunde;Land;Menge;Einzelpreis\n"
    "1;01.03.2024;X;DE;2;35,00\n2;02.03.2024;X;FR;3;10,00",
    "chinese": "订单号,下单时间,客户,地区,数量,单价\n1,2024/3/1 9:00,X,DE,2,35\n2,2024/3/2 10:00,X,FR,3,10",
    "discounts": "order,date,client,region,qty,price,discount %\n1,2024-03-01,X,DE,2,50,30\n2,2024-03-02,X,FR,3,10,",
    "sales": "Order,Date,Customer,Region,Sales,Quantity,Profit\n1,2024-03-01,X,DE,70,2,9.5\n2,2024-03-02,X,FR,30,3,2",
    "a shop's export": "Name,Email,Total,Created at,Lineitem quantity,Lineitem price,Billing Country\n"
    "#1,X,70,2024-03-01,1,50,DE\n#1,X,,2024-03-01,1,15,\n#2,X,30,2024-03-02,1,30,FR",
    "a total row": "Order,Date,Customer,Region,Revenue\n1,2024-03-01,X,DE,70\n2,2024-03-02,X,FR,30\nTotal,,,,100",
    "an order total on each line": "Order,Date,Customer,Region,Qty,Unit price,Order total\n1,2024-03-01,X,DE,2,10,70\n"
    "1,2024-03-01,X,DE,1,50,70\n2,2024-03-02,X,FR,3,10,30",
}


@pytest.mark.parametrize("case", ORDERS)
def test_orders_in_many_layouts_give_one_profile(analyse, case):
    summary = analyse(LEDGER, orders=ORDERS[case])
    revenue = summary.revenue
    assert (revenue.total, revenue.orders, revenue.average_order_value, summary.roi) == (
        "100.00",
        2,
        "50.00",
        1,
    )
    assert [(share.name, share.total) for share in revenue.by_region] == [("DE", "70.00"), ("FR", "30.00")]
    assert (revenue.customers.count, revenue.customers.repeat_buyers) == (1, 1)


def test_doubt_about_the_orders_names_their_own_option(analyse):
    orders = "Date,Qty,Price,Discount\n2024-03-01,2,50,5\n"
    with pytest.raises(BadInputError, match=r'"layouts": \{"orders": \{"columns": \{"discount": "Discount"'):
        analyse(LEDGER, orders=orders)
    layouts = {"orders": {"columns": {"discount": "Discount"}}}
    assert analyse(LEDGER, orders=orders, layouts=layouts).revenue.total == "95.00"


def test_a_line_of_units_under_the_header_applies(analyse):
    assert analyse("Date,Vendor,Amount\n,,€'000\n2024-03-01,A,1.5\n").spend.total == "1500.00"


def test_a_reversal_comes_off_once(analyse):
    rows = ["A,100,Paid", "B,20,Cancelled", "B,-20,Reversal", "A,-5,Reversal"]
    ledger = "Date,Vendor,Amount,Status\n" + "".join(f"2024-03-01,{row}\n" for row in rows)
    assert analyse(ledger).spend.total == "95.00"


def test_a_billed_amount_is_not_converted_by_the_foreign_amounts_currency(analyse):
    text = "Date,Merchant,Foreign Amount,Currency,Billed Amount\n2024-03-01,Acme,9000,JPY,55.00\n"
    billed = {"amount": "Billed Amount"}
    assert analyse(f"{text}2024-03-02,Bolt,5.00,EUR,5.00\n", columns=billed).spend.total == "60.00"
    with pytest.raises(BadInputError, match='"currency": null'):
        analyse(text, columns=billed)
    assert analyse(text, columns=billed | {"currency": None}).spend.total == "55.00"


def test_invoice_lines_are_offered_with_their_tax(analyse):
    text = (
        "ContactName,InvoiceNumber,InvoiceDate,Total,TaxTotal,LineAmount,TaxAmount\n"
        "Acme,7,2024-03-01,33.00,3.00,10.00,1.00\nAcme,7,2024-03-01,33.00,3.00,20.00,2.00\n"
        "Bolt,8,2024-03-02,5.50,0.50,5.00,0.50\n"
    )
    with pytest.raises(BadInputError, match=r'{"net": "LineAmount", "tax": "TaxAmount"}'):
        analyse(text)
    for columns in ({"id_total": "Total"}, {"net": "LineAmount", "tax": "TaxAmount"}):
        spend = analyse(text, columns=columns).spend
        assert (spend.total, spend.top_vendors[0].name) == ("38.50", "Acme")


def test_a_contact_is_the_vendor_only_if_nothing_else_is(analyse):
    spend = analyse("Date,Contact Name,Company,Amount\n2024-03-01,Ann,Acme,10\n").spend
    assert spend.top_vendors[0].name == "Acme"


@pytest.mark.parametrize(
    ("header", "role", "total"),
    [
        ("Shipping", "charge", "66.00"),
        ("Fee", "charge", "66.00"),
        ("Insurance", "charge", "66.00"),
        ("Discount", "discount", "56.00"),
    ],
)
def test_money_between_net_and_tax_is_asked_about(analyse, notes, header, role, total):
    text = f"Date,Vendor,Net,{header},VAT\n2024-03-01,Acme,50.00,5.00,11.00\n"
    with pytest.raises(BadInputError, match=f'"{role}": "{header}"'):
        analyse(text)
    summary = analyse(text, columns={role: header})
    assert (summary.spend.total, "tax_mismatch" in notes(summary)) == (total, False)
    assert analyse(text, columns={role: None}).spend.total == "61.00"


def test_a_charge_that_is_shown_to_be_in_the_net_is_not_asked_about(analyse):
    text = "Date,Vendor,Goods,Carriage,Net,VAT\n2024-03-01,Acme,45.00,5.00,50.00,10.00\n"
    assert analyse(text).spend.total == "60.00"
