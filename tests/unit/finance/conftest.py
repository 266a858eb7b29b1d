import csv
import itertools
from datetime import date

import pytest

from hyperframes.agents.finance.analysis import analyse_files
from hyperframes.agents.finance.periods import parse_period
from hyperframes.agents.finance.reading.ledger import Upload
from hyperframes.agents.finance.request import Request


@pytest.fixture
def analyse(tmp_path):
    """Analyses files given as text, bytes or paths; in euros unless told otherwise."""
    numbers = itertools.count()

    def upload(role, content):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / f"{role}-{next(numbers)}"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Upload(role=role, path=path, name=path.name, sha256="")

    def run(ledger, *, orders=None, previous_ledger=None, **options):
        files = {"ledger": ledger, "previous_ledger": previous_ledger, "orders": orders}
        uploads = [upload(role, content) for role, content in files.items() if content is not None]
        request = Request(**{"currency": "EUR"} | options)
        period = request.period and parse_period(request.period, date(2024, 7, 1))
        return analyse_files(request, uploads, period, tmp_path / "data.csv").summary

    return run


@pytest.fixture
def record(tmp_path):
    """The rows of the data.csv that the last analysis wrote."""

    def read():
        with (tmp_path / "data.csv").open(encoding="utf-8-sig", newline="") as stream:
            return list(csv.DictReader(stream))

    return read


@pytest.fixture
def notes():
    return lambda summary: {note.code: note.params for note in summary.notes}
