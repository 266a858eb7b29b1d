import io

import pytest

from hyperframes.auditor.source_lines import select
from hyperframes.protocol.audits import ExportLines
from hyperframes.protocol.errors import NotFoundError

RECORD = """\
file,sheet,line,status,reason,date,id,vendor,category,amount,currency,original_amount,original_currency,rate,original_vendor,unread_text
ledger,,2,counted,,2024-01-02,A1,Acme Ltd,Print,100.10,GBP,100.10,GBP,,,
ledger,,3,repeat,,2024-01-02,A1,Acme Ltd,Print,100.10,GBP,100.10,GBP,,,
ledger,,4,excluded,outside_period,2023-01-02,A0,Acme Ltd,Print,7.00,GBP,7.00,GBP,,,
ledger,,5,unreadable,amount_unreadable,2024-01-02,A2,Acme Ltd,Web,,,,,,,n/a
ledger,,6,counted,,2024-01-03,A3,Acme Ltd,Web,80.00,GBP,100.00,USD,0.8,ACME LIMITED,
ledger,,7,counted,,2024-01-03,B1,'=SUM(A1),,5.00,GBP,5.00,GBP,,,
previous_ledger,,2,counted,,2023-01-02,A1,Acme Ltd,Print,999.00,GBP,999.00,GBP,,,
"""


def lines(**named):
    return select(io.StringIO(RECORD), ExportLines("id", **named), [])


@pytest.mark.parametrize("typed", ["Acme Ltd", " acme  LTD "])
def test_every_line_is_shown_and_those_that_count_make_the_total(typed):
    found = lines(vendor=typed)
    assert (found.name, found.total, found.currency) == ("Acme Ltd", "280.20", "GBP")
    assert [line["line"] for line in found.lines] == ["2", "3", "4", "5", "6"]


def test_a_category_alone_or_with_a_vendor():
    assert lines(category="Web").total == lines(vendor="Acme Ltd", category="web").total == "80.00"


def test_names_are_as_the_report_words_them():
    assert lines(vendor="=SUM(A1)").lines == lines(category="(none)").lines
    assert lines(category="(none)").lines[0]["vendor"] == "=SUM(A1)"


def test_a_name_that_is_not_there_gets_a_suggestion():
    with pytest.raises(NotFoundError, match="did you mean 'Acme Ltd'"):
        lines(vendor="acme")


def test_another_agents_data_csv_is_not_misread():
    with pytest.raises(NotFoundError, match="not the finance agent's"):
        select(io.StringIO("vendor,amount\nAcme,1\n"), ExportLines("id", "Acme"), [])
