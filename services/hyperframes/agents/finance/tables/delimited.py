"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator

import polars as pl

from hyperframes.agents.finance.tables.grid import Grid, check_size, tidy
from hyperframes.sdk import BadInputError

SEPARATORS = "\t;|,"
SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 300
QUOTED = re.compile(r'"[^"]*"')


def read_delimited(data: bytes) -> Grid:
    """Read UTF-8 text. One spare column shows which lines have more cells than they should."""
    if b"\n" not in data[:SAMPLE_BYTES]:
        data = data.replace(b"\r", b"\n")
    separator, width = _separator(data[:SAMPLE_BYTES].decode(errors="ignore"))
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    check_size(lines, width)
    # A trailing empty cell would look like no cell at all, so it is given a space to hold.
    ending = "\r\n" if b"\r\n" in data[:SAMPLE_BYTES] else "\n"
    data = data.replace(f"{separator}{ending}".encode(), f"{separator} {ending}".encode())
    try:
        cells = _parse(data, separator, width + 1)
    except pl.exceptions.PolarsError:
        cells = pl.DataFrame(
            _records(data.decode(errors="replace"), separator, width + 1), _schema(width + 1), orient="row"
        )
    line = pl.int_range(1, pl.len() + 1)
    if cells.height != lines:
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        line += breaks.cum_sum() - breaks
        _refuse_swallowed_rows(cells, line, separator, width)
    fields = pl.max_horizontal(
        pl.col(name).is_not_null().cast(pl.Int16) * n for n, name in enumerate(cells.columns, 1)
    )
    return Grid(name="", rows=tidy(cells, line=line, fields=fields), separator=separator)


def _refuse_swallowed_rows(cells: pl.DataFrame, line: pl.Expr, separator: str, width: int) -> None:
    """Two stray quotes pair up into one valid cell that holds the rows between them."""
    cell = pl.all()
    breaks, marks = (cell.str.count_matches(text, literal=True) for text in ("\n", separator))
    rowlike = cell.str.contains(rf"[{separator}\n]\d+[-/.]\w+[-/.]\d|[{separator}][\d.,]+\r?\n")
    swallowing = pl.any_horizontal((breaks > 0) & (marks >= breaks * (width - 1)) & rowlike)
    if start := cells.select(line.filter(swallowing).first()).item():
        raise _open_quote(start)


def _open_quote(line: int) -> BadInputError:
    return BadInputError(
        f'line {line} opens a quote (") that is not properly closed, so the lines after it cannot be told '
        "apart. Close or remove that quote."
    )


def _separator(sample: str) -> tuple[str, int]:
    """The separator that most lines hold, and the most cells that it makes of a line.

    Decimal commas can be on every line but the header, and commas in names on any, so the comma comes last.
    """
    lines = [line for line in QUOTED.sub("", sample).splitlines() if line.strip()][:SAMPLE_LINES]
    counts = {mark: Counter(line.count(mark) for line in lines if mark in line) for mark in SEPARATORS}
    steady = {mark: max(count.values(), default=0) for mark, count in counts.items()}
    separator = next(mark for mark in SEPARATORS if steady[mark] >= 0.6 * max(steady.values()))
    if declared := re.match(r'"?sep=([\t;|,])', sample):
        separator = declared[1]
    # A stray quote hides separators from the count above, so the first lines are also counted raw.
    raw = (line.count(separator) for line in sample.splitlines()[:20] if '"' not in line)
    return separator, max([0, *counts[separator], *raw]) + 1


def _schema(width: int) -> pl.Schema:
    return pl.Schema({f"c{index}": pl.String for index in range(width)})


def _parse(data: bytes, separator: str, width: int) -> pl.DataFrame:
    if re.search(f'[{separator}] +"'.encode(), re.sub(rb'(?<![ "])"(?:[^"]|"")*"', b"", data[:SAMPLE_BYTES])):
        raise pl.exceptions.ComputeError("polars does not honour a quote that follows a space")
    return pl.read_csv(
        data,
        has_header=False,
        encoding="utf8-lossy",
        separator=separator,
        schema=_schema(width),
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )


def _records(text: str, separator: str, width: int) -> Iterator[list[str | None]]:
    """The slow way, for typed files with stray quotes such as `12" pipe`. No quote may swallow lines."""
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while (start := reader.line_num) < len(lines):
        try:
            record = next(reader)
        except csv.Error as error:
            if reader.line_num > start + 1 or len(lines[start]) > csv.field_size_limit():
                raise _open_quote(start + 1) from error
            record = next(csv.reader([lines[start]], delimiter=separator, skipinitialspace=True))
        yield [*record[:width], *[None] * (width - len(record))]
