"""Opens a file by what it holds, whatever it is called."""

import re
from pathlib import Path

import chardet

from hyperframes.agents.finance.tables.delimited import read_delimited
from hyperframes.agents.finance.tables.grid import MAX_TEXT_BYTES, Grid, check_bytes
from hyperframes.agents.finance.tables.records import read_records
from hyperframes.agents.finance.tables.workbook import read_workbook
from hyperframes.sdk import BadInputError

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
SAMPLE_BYTES = 1 << 16
FORMATS = "Save it as CSV, TSV, XLSX, XLS, JSON or JSON Lines."


def read_grids(path: Path) -> list[Grid]:
    check_bytes(path.stat().st_size, MAX_TEXT_BYTES, "it")
    with path.open("rb") as stream:
        magic = stream.read(4)
    if magic in WORKBOOK_MAGIC:
        return read_workbook(path)
    data = _utf8(path.read_bytes())
    if not re.search(rb"\S", data):
        raise BadInputError("it is empty. Export it again.")
    if re.match(rb"%PDF|\s*<[!?a-zA-Z]", data):
        raise BadInputError(f"it is a PDF, HTML or XML document, not a table. {FORMATS}")
    if re.match(rb'\s*(\{\s*["}]|\[\s*[\[\]{])', data):
        return read_records(data)
    return [read_delimited(data)]


def _utf8(data: bytes) -> bytes:
    # A ledger may be plain ASCII until its last page, so the sample is taken where that ends.
    blocks = range(0, len(data), SAMPLE_BYTES)
    start = next((at for at in blocks if not data[at : at + SAMPLE_BYTES].isascii()), 0)
    sample = data[start : start + 4 * SAMPLE_BYTES]
    encoding = chardet.detect(sample, prefer_superset=True, encoding_era=chardet.EncodingEra.MODERN_WEB)[
        "encoding"
    ]
    if encoding is None:
        raise BadInputError(f"it is not text or a workbook. {FORMATS}")
    same = encoding == "utf-8" or (data.isascii() and b"\0" not in sample)
    return data if same else data.decode(encoding, errors="replace").encode()
