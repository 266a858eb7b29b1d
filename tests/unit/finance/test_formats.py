"""File formats, encodings, damage and limits."""

import io
import json
import zipfile
from datetime import date

import pytest
import xlsxwriter
import xlwt

from hyperframes.sdk import BadInputError

HEADER = ["Date", "Vendor", "Amount"]
MARCH = [HEADER, [date(2024, 3, 1), "Acme", 10.1], [date(2024, 3, 20), "Bolt", 0.1 + 0.2]]
APRIL = [HEADER, [date(2024, 4, 2), "Acme", 5]]


def workbook(**sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 2, 1, row)
    return stream.getvalue()


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_separator_and_line_ending(analyse, separator, ending):
    lines = [
        "Payments, March",
        "",
        "~Date~Vendor~~Amount~",
        '~2024-03-01~"Acme, Inc; A|B"~~"1,50"~',
        "~~~~~",
        "~2024-03-02~Bolt~~2~",
    ]
    spend = analyse(ending.join(lines).replace("~", separator)).spend
    assert (spend.total, spend.top_vendors[1].name) == ("3.50", "Acme, Inc; A|B")


@pytest.mark.parametrize(
    ("encoding", "text", "currency"),
    [
        ("utf-8-sig", "Date,Vendor,Amount\n2024-03-01,Müller,€1.50", "EUR"),
        ("utf-16", "Date\tVendor\tAmount\n2024-03-01\t北京公司\t¥1.50", "CNY"),
        ("cp1252", "Date,Vendor,Amount\n2024-03-01,Müller,£1.50", "GBP"),
        ("cp1252", "Date;Fournisseur;Montant\n2024-03-01;Société Générale;1,50 €", "EUR"),
        ("cp1250", "Data;Dostawca;Kwota\n2024-03-01;Spółka Łódź;1,50 zł", "PLN"),
        ("gbk", "日期,供应商,金额\n2024-03-01,北京科技有限公司,1.50元", "CNY"),
        ("big5", "日期,供應商,金額\n2024-03-01,台北科技有限公司,1.50", "TWD"),
    ],
)
def test_any_encoding(analyse, encoding, text, currency):
    (vendor,) = analyse(text.encode(encoding), currency=currency).spend.top_vendors
    assert vendor.total == "1.50"
    assert vendor.name in text


def test_lines_are_numbered_as_in_the_file(analyse, record):
    analyse('Date,Vendor,Amount\n2024-03-01,"Acme\nLtd",1\n\n2024-03-02,Bolt,oops\n')
    assert [(row["line"], row["reason"], row["unread_text"]) for row in record()] == [
        ("2", "", ""),
        ("5", "amount_unreadable", "oops"),
    ]


@pytest.mark.parametrize(
    "vendors", [('12" pipes', 'nails 3"'), ('"Best" Foods', "B"), (' "A, B"', ' "C, D"')]
)
def test_stray_quotes_lose_no_row(analyse, vendors):
    text = "Date,Vendor,Amount\n2024-03-01,{},1\n2024-03-02,Mid,2\n2024-03-03,{},4\n".format(*vendors)
    assert analyse(text).spend.total == "7.00"


@pytest.mark.parametrize("last", ["Cole", '"Cole"', 'Cole 3"'])
def test_a_quote_that_swallows_lines_is_refused(analyse, last):
    with pytest.raises(BadInputError, match="line 2 opens a quote"):
        analyse(f'Date,Vendor,Amount\n2024-03-01,"Acme,1\n2024-03-02,Bolt,2\n2024-03-03,{last},4\n')


@pytest.mark.parametrize(
    ("tail", "row"), [("", "Acme, Inc,7,5"), ("", "Acme,7,1,234.50"), (",", "Acme,7,1,234.50")]
)
def test_an_unquoted_separator_never_becomes_a_wrong_amount(analyse, tail, row):
    good = f"2024-03-01,Bolt,8,1.50{tail}\n" * 3
    summary = analyse(f"Date,Vendor,Ref,Amount{tail and ',Note'}\n{good}2024-03-02,{row}{tail}\n")
    assert summary.spend.total == "4.50"
    assert [(row.line, row.reason) for row in summary.files[0].unreadable] == [(5, "extra_cells")]


def test_a_workbook_keeps_its_row_numbers_and_exact_cents(analyse, record):
    rows = [["Spend"], *MARCH, [date(2024, 3, 21), "Cole", 12345678901.12], ["22/03/2024", "Dyn", "1.000,50"]]
    assert analyse(workbook(Notes=[["Read me"]], March=rows)).spend.total == "12345679912.02"
    assert (record()[0]["sheet"], record()[0]["line"]) == ("March", "5")


def test_an_old_workbook(analyse):
    book, stream = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("March")
    for r, row in enumerate(MARCH):
        for c, cell in enumerate(row):
            sheet.write(r, c, cell, xlwt.easyxf(num_format_str="DD/MM/YY" if c == 0 else "General"))
    book.save(stream)
    spend = analyse(stream.getvalue()).spend
    assert (spend.total, str(spend.last_date)) == ("10.40", "2024-03-20")


def test_sheets_for_different_dates_are_added_and_a_pivot_is_not(analyse, notes):
    summary = analyse(workbook(Pivot=[["Vendor", "Total"], ["Acme", 15.1]], March=MARCH, April=APRIL))
    assert (summary.spend.total, summary.files[0].sheets) == ("15.40", ["March", "April"])
    assert notes(summary)["sheets_skipped"] == {"names": ["Pivot"]}


def test_sheets_that_may_overlap_are_asked_about(analyse):
    book = workbook(All=MARCH, Large=MARCH[:2])
    with pytest.raises(BadInputError, match='"sheet": "All"'):
        analyse(book)
    assert analyse(book, sheet="all").spend.total == "10.40"


RECORDS = [
    {"date": "2024-03-01", "vendor": {"id": 7, "name": "Acme"}, "amount": 1.234},
    {"date": "2024-03-02", "amount": "2"},
]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps({"top": [{"vendor": "Acme", "total": 1}], "result": {"items": RECORDS}}),
        "\n\n".join(map(json.dumps, RECORDS)),
        json.dumps(
            {"columns": HEADER, "data": [["2024-03-01", "Acme", 1.234], ["2024-03-02", float("nan"), 2]]}
        ),
        json.dumps([HEADER, ["2024-03-01", "Acme", 1.234], ["2024-03-02", None, 2]]),
    ],
)
def test_json_in_many_shapes(analyse, text):
    spend = analyse(text).spend
    assert (spend.total, spend.top_vendors[1].name) == ("3.234", "Acme")


def test_a_broken_json_line_is_listed(analyse):
    summary = analyse("\n".join([json.dumps(RECORDS[0]), '{"date": "2024-', json.dumps(RECORDS[1])]))
    assert [(row.line, row.reason) for row in summary.files[0].unreadable] == [(2, "not_a_record")]


def bomb():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 20_000_000)
    return stream.getvalue()


def far_cell():
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "empty"),
        (lambda: b"Date,Vendor,Amount\n", "no rows below its header"),
        (lambda: b"[]", "no rows"),
        (lambda: b"%PDF-1.7 ...", "not a table|not text"),
        (lambda: b"<html><table></table></html>", "not a table"),
        (lambda: bytes(range(256)) * 9, "not text"),
        (lambda: json.dumps(RECORDS, indent=1)[:-9], "not valid JSON"),
        (lambda: "[" * 100_000, "not valid JSON"),
        (lambda: workbook(March=MARCH)[:2000], "damaged"),
        (lambda: "a," * 600 + "\n" + "1," * 600, "limits are"),
        (lambda: "Date,Amount\n2024-03-01,tbc\n", "amount"),
        (bomb, "decompression bomb"),
        (far_cell, "stray cells"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(analyse, content, message):
    with pytest.raises(BadInputError, match=f"^ledger 'ledger-0': .*({message})"):
        analyse(content())


def test_a_second_table_with_other_columns_is_refused(analyse):
    with pytest.raises(BadInputError, match="line 4 starts another table"):
        analyse("Date,Vendor,Amount,Ref\n2024-03-01,A,1,700\n\nDate,Vendor,Ref,Amount\n2024-03-02,B,701,2\n")


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"March": MARCH, "More": APRIL[1:]}, "whose columns differ"),
        ({"EUR": MARCH, "USD": APRIL}, "different currencies"),
        (
            {"Data": [["Date", "Xyz"], [date(2024, 3, 1), 1]], "Pivot": [["Vendor", "Total"], ["A", 9]]},
            "several",
        ),
    ],
)
def test_no_sheet_that_may_matter_is_dropped_or_added_unasked(analyse, sheets, message):
    with pytest.raises(BadInputError, match=message):
        analyse(workbook(**sheets))


def test_currencies_that_only_cell_formats_show_are_not_added(analyse):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        for row, code in enumerate(['"$"#,##0.00', "#,##0.00 [$€-407]"], 1):
            sheet.write_row(row, 0, ["2024-03-01", "Acme", row], book.add_format({"num_format": code}))
    with pytest.raises(BadInputError, match=r"show \$ and €"):
        analyse(stream.getvalue())
    assert analyse(stream.getvalue(), file_currency="EUR").spend.total == "3.00"


@pytest.mark.parametrize("end", ["", ","])
@pytest.mark.parametrize("amount", ["2,500.00", "2,500"])
def test_an_unquoted_thousands_comma_before_an_empty_column_is_unreadable(analyse, end, amount):
    text = f"Date,Vendor,Amount,Notes\n2024-03-01,Acme,10.00{end}\n2024-03-02,Bolt,{amount}\n"
    assert [(row.line, row.reason) for row in analyse(text).files[0].unreadable] == [(3, "extra_cells")]


def test_a_code_after_a_whole_amount_is_no_part_of_it(analyse):
    text = "Date,Vendor,Amount,Dept\n2024-03-01,Acme,10,200\n2024-03-02,Bolt,2,\n2024-03-03,Cog,3,\n"
    assert analyse(text).spend.total == "15.00"
