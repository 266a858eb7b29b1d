"""A sheet of text cells, and the limits on its size."""

from dataclasses import dataclass

import polars as pl

from hyperframes.sdk import BadInputError

MAX_ROWS = 12_000_000
MAX_COLUMNS = 500
MAX_CELLS = 150_000_000
MAX_TEXT_BYTES = 1 << 30
MAX_JSON_BYTES = 1 << 29
MAX_UNPACKED_BYTES = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Grid:
    """`rows` has `line`, `fields` and the trimmed cells `c0`, `c1`, ...; an empty cell is null.

    `fields` is how many cells the line held in a delimited file, 0 where lines cannot be ragged, and
    -1 for a line that could not be parsed at all. Empty lines are left out.
    """

    name: str
    rows: pl.DataFrame
    keys: tuple[str, ...] | None = None  # The header, where the format supplies one.
    typed: bool = False  # Whether `1234.5` may be a stored number rather than somebody's spelling.
    separator: str | None = None
    context: str = ""  # Text outside the table that may name its currency.
    hidden: bool = False
    format_signs: tuple[str, ...] = ()  # Unlike currency signs that cell formats show in one column.

    @property
    def cells(self) -> list[str]:
        return self.rows.columns[2:]


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise BadInputError(
            f"the table has {rows:,} rows and {columns:,} columns, and the limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS} columns and {MAX_CELLS:,} cells. Split it, or remove unused columns."
        )


def check_bytes(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise BadInputError(f"{what} is {size >> 20:,} MB and the limit is {limit >> 20:,} MB. Split it.")


def tidy(cells: pl.DataFrame, *, line: pl.Expr | pl.Series, fields: pl.Expr | pl.Series) -> pl.DataFrame:
    """Number the lines, trim the cells and drop the lines that hold nothing. This empties `cells`."""
    names = [f"c{index}" for index in range(cells.width)]
    rows = cells.with_columns(line=line.cast(pl.UInt32), fields=fields.cast(pl.Int16)).select(
        "line", "fields"
    )
    for name, column in zip(names, cells.columns, strict=True):
        # One column at a time, each given up as it is done, so that the table is never held twice.
        text = cells.drop_in_place(column).alias(name)
        if text.str.contains(r"^\s").any() or text.str.contains(r"\s$").any():
            text = text.str.strip_chars()
        rows = rows.with_columns(text).with_columns(pl.when(pl.col(name) != "").then(name))
    return rows.filter(pl.any_horizontal(pl.col(names).is_not_null(), pl.col("fields") < 0))
