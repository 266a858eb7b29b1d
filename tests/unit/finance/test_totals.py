"""Rows that restate others are never counted, and payments that resemble them always are."""

import random
from decimal import Decimal

import pytest

HEADER = "Date,Ref,Vendor,Category,Amount\n"
A1, A2 = "2024-03-01,1,Acme,Ads,10\n", "2024-03-02,2,Acme,Ads,25\n"
B1, B2 = "2024-03-03,3,Bolt,Web,60\n", "2024-03-04,4,Bolt,Web,5\n"
ROWS = A1 + A2 + B1 + B2

# The table, and how many of its rows are reconciled totals. The four payments always come to 100.
RESTATED = {
    "labelled": (ROWS + "Total,,,,100", 1),
    "in the vendor column": (ROWS + ",,GRAND TOTAL:,,100", 1),
    "dated": (ROWS + "2024-03-31,,Total,,100", 1),
    "chinese": (ROWS + "合 计,,,,100", 1),
    "an unknown word": (ROWS + ",,Összesen,,100", 1),
    "an unknown word for the date": (ROWS + "Összesen,,,,100", 1),
    "unlabelled": (ROWS + "\n,,,,100", 1),
    "unlabelled and dated": (ROWS + "2024-03-31,,,,100", 1),
    "with a count": (ROWS + "Total,4,,,100", 1),
    "above": ("Total,,,,100\n" + ROWS, 1),
    "subtotals": (A1 + A2 + ",,Acme Total,,35\n" + B1 + B2 + ",,Bolt Total,,65\n,,Grand Total,,100", 3),
    "total of a name": (A1 + A2 + ",,Total Acme,,35\n" + B1 + B2 + ",,Total Bolt,,65", 2),
    "unlabelled subtotals": (A1 + A2 + ",,,,35\n" + B1 + B2 + ",,,,65\n,,,,100", 3),
    "subtotals by vendor": (A1 + A2 + ",,Acme,,35\n" + B1 + B2 + ",,Bolt,,65", 2),
    "subtotals by category": (A1 + A2 + ",,,Ads,35\n" + B1 + B2 + ",,,Web,65\n,,,,100", 3),
    "subtotals above": (",,,Ads,35\n" + A1 + A2 + ",,,Web,65\n" + B1 + B2, 2),
    "full subtotal rows": (
        A1 + A2 + "2024-03-02,2,Acme,Subtotal,35\n" + B1 + B2 + "2024-03-04,4,Bolt,Subtotal,65",
        2,
    ),
    "a summary below": (ROWS + "\nSummary,,,,\n,,,Web,65\n,,,Ads,35", 0),
    "a summary straight below": (A1 + B1 + A2 + B2 + ",,Acme,,35\n,,Bolt,,65", 0),
    "figures after the total": (ROWS + "Total,,,,100\n,,Approved by Jo,,250\n,,Average,,25", 1),
    "a row count": (ROWS + ",,Number of rows:,,4", 0),
    "balances": ("2024-03-01,,Opening balance,,500\n" + ROWS + "2024-03-31,,Closing balance,,600", 0),
    "pages": (
        A1 + A2 + ",,Carried forward,,35\nPage 1 of 2,,,,\n" + HEADER + ",,Brought forward,,35\n" + B1 + B2,
        0,
    ),
    "remarks": (ROWS + "Total,,,,100\nPrinted,,2024-04-01,,", 1),
    "stars": (A1 + A2 + ",,*,,35\n" + B1 + B2 + ",,*,,65\n,,**,,100", 3),
    "a balance with no amount": ("2024-03-01,,Opening balance,,\n" + ROWS, 0),
}


@pytest.mark.parametrize("case", RESTATED)
def test_restated_rows_are_left_out(analyse, notes, record, case):
    table, reconciled = RESTATED[case]
    summary = analyse(HEADER + table)
    assert (summary.spend.total, summary.spend.rows, summary.quality_score) == ("100.00", 4, 1)
    assert notes(summary).get("totals_reconciled", {"count": 0})["count"] == reconciled
    assert len(record()) == len(list(filter(None, table.splitlines())))


@pytest.mark.parametrize(
    "row",
    [
        "2024-03-05,5,Total,Fuel,35",
        "2024-03-05,,Total Gas & Power Ltd,Fuel,35",
        "2024-03-05,5,TotalEnergies,Fuel,35",
        "2024-03-05,5,Acme,Total Facilities Management,35",
        "2024-03-05,5,Lavado Total,Cleaning,35",
        "2024-03-05,5,汇总计算机公司,IT,35",
        "2024-03-05,5,Acme,Balance,35",
        "2024-03-05,5,,Ads,35",
        ",5,Cole,Ads,35",
        ",,Cole,Ads,35",
        ",5,Total Gas & Power Ltd,Fuel,35",
    ],
)
@pytest.mark.parametrize("after", ["", B1])
def test_a_payment_that_resembles_a_total_is_counted(analyse, row, after):
    assert analyse(f"{HEADER}{A1}{A2}{row}\n{after}").spend.total == ("130.00" if after else "70.00")


def test_a_ledger_with_no_dates_still_has_its_total_found(analyse):
    assert analyse("Vendor,Amount\nAcme,10\nTotal Gas Ltd,20\nBolt,5\nTOTAL,35\n").spend.total == "35.00"


def test_lines_that_continue_an_invoice_are_counted(analyse):
    assert analyse(HEADER + A1 + ",,,Web,10\n" + A2 + ",,,Web,7\n" + B1).spend.total == "112.00"


def test_a_total_that_disagrees_is_reported(analyse, notes):
    summary = analyse(HEADER + ROWS + "Total,,,,110")
    assert summary.spend.total == "100.00"
    assert notes(summary)["totals_differ"] == {
        "count": 1,
        "line": 6,
        "stated": "110.00",
        "computed": "100.00",
    }
    assert 0.85 < summary.quality_score < 1


def test_a_bare_number_that_is_no_sum_is_listed(analyse):
    summary = analyse(HEADER + A1 + A2 + ",,,,36\n" + B1 + B2)
    assert summary.spend.total == "100.00"
    assert [(row.line, row.reason) for row in summary.files[0].unreadable] == [(4, "unclear_total")]


@pytest.mark.parametrize("seed", range(12))
def test_subtotals_in_any_style_never_change_the_total(analyse, seed):
    rng = random.Random(seed)
    style = [
        ",,,,{sum}",
        "Subtotal,,,,{sum}",
        ",,{name} Total,,{sum}",
        ",,{name},,{sum}",
        "小计,,,,{sum}",
        ",,,Ads,{sum}",
    ][seed % 6]
    lines, total = [HEADER], Decimal(0)
    for group in range(rng.randint(3, 12)):
        values = [Decimal(rng.randint(-5000, 90000)) / 100 for _ in range(rng.randint(1, 5))]
        lines += [
            f"2024-03-{rng.randint(1, 28)},{rng.randint(1, 999)},V{group},Ads,{value:.2f}\n"
            for value in values
        ]
        lines += [style.format(name=f"V{group}", sum=f"{sum(values):.2f}") + "\n" * rng.randint(1, 2)]
        total += sum(values)
    summary = analyse("".join(lines) + rng.choice(["", f"Total,,,,{total:.2f}", f",,,,{total:.2f}"]))
    assert (summary.spend.total, summary.files[0].unreadable_rows) == (f"{total:.2f}", 0)


@pytest.mark.parametrize("row", ["2024-03-31,Total March,31", "2024-03-31,Acme subtotal,31", ",,31"])
def test_a_stale_subtotal_is_not_taken_for_a_payment(analyse, row):
    summary = analyse(f"Date,Vendor,Amount\n2024-03-01,Acme,10\n2024-03-02,Acme,20\n{row}\n2024-04-01,Bolt,5")
    assert (summary.spend.total, summary.files[0].unreadable[0].reason) == ("35.00", "unclear_total")


@pytest.mark.parametrize(("second", "total"), [(",,,Ads,7\n", "294000.00"), (",,,Ads,35\n", "245000.00")])
def test_gaps_and_subtotals_are_told_apart_in_a_large_file(analyse, second, total):
    assert analyse(HEADER + (A1 + A2 + second) * 7000).spend.total == total


@pytest.mark.parametrize(
    "table",
    [
        "Date,Details,Amount\n2024-03-01,Pens,10\n2024-03-02,Total Gas bill,20\n2024-03-31,Total March,30",
        "Date,Details,Amount\n2024-03-01,Pens,10\n2024-03-02,Ink,20\n2024-03-31,Office total,30",
        "Date,Vendor,Memo,Amount\n2024-03-01,A,x,10\n2024-03-02,A,y,20\n2024-03-31,A,Total for March,30",
        "Entity,Date,Vendor,Amount\nUs,2024-03-01,A,10\nUs,2024-03-02,B,20\nUs,2024-03-31,,30",
        "Date,Vendor,Amount\n2024-03-01,A,5\n,A,5\n2024-03-02,B,10\n,B,10\n2024-03-03,C,15\n,C,15",
    ],
)
def test_totals_are_found_in_other_layouts(analyse, table):
    assert analyse(table).spend.total == "30.00"
