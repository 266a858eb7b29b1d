"""Reads a column of numbers exactly.

A million amounts have only a few dozen shapes (`-£9,999.99`), so each shape is judged once in Python and
polars applies the verdict to every cell. A cell that fits no known shape is unreadable, never approximated.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import polars as pl

from hyperframes.agents.finance.reading.signs import currency_of
from hyperframes.agents.finance.reading.table import Table
from hyperframes.sdk import BadInputError

Mark = Literal[".", ","]
MONEY = pl.Decimal(38, 6)
MAX_DIGITS = 18
MAX_SHAPES = 5000
SPACES = " '’`\u00a0\u202f\u2009"
MINUS = "-−–—－"
PARTS = re.compile(rf"([^09]*?)((?:(?<![^\W\d])[.,])?[09](?:[9.,{SPACES}]*9)?(?:[eE][+-]?99?)?)([^9]*)")
GROUPED = r"(?:[09]+|9{{1,3}}(?:{0}999)+|9{{1,2}}(?:{0}99)+{0}999)"


@dataclass(frozen=True, kw_only=True)
class Shape:
    start: int
    length: int
    negative: bool
    credit: bool
    percent: bool
    currency: str | None
    marks: str  # The decimal marks under which it is a number.
    plain: bool  # As a program would write it.
    whole: bool  # It has no mark at all.
    certain: bool  # It has both marks, so it reads one way whatever the column does.


@dataclass(frozen=True)
class Spelling:
    """The shapes of one column."""

    column: str
    cells: pl.DataFrame  # text, shape
    shapes: dict[str, Shape]
    counts: dict[str, int]

    def example(self, shapes: list[str]) -> str:
        return str(self.cells.filter(pl.col("shape").is_in(shapes))["text"][0])


def judge(shape: str) -> Shape | None:
    parts = PARTS.fullmatch(shape) if len(shape) < 60 else None
    if not parts:
        return None
    before, digits, after = parts.groups()
    after = re.sub(rf"^[.,][{MINUS}]{{1,2}}|^\.$", "", after)  # 12.- is twelve, not minus twelve
    side = re.search(r"(?i)(?<![a-z])(cr|dr|db)\b\.?", affix := f"{before} {after}")
    affix = affix.replace(side[0], "") if side else affix
    brackets = re.findall(r"[(（]|[)）]", affix)
    minuses = re.findall(f"[{MINUS}]", affix)
    sign = re.sub(rf'[{MINUS}{SPACES}+()（）%="]', "", affix)
    currency = currency_of(sign) if sign else None
    if (sign and not currency) or len(minuses) > 1 or len(brackets) not in (0, 2):
        return None
    marks = "".join(mark for mark in ".," if _fits(digits, mark))
    if not marks:
        return None
    return Shape(
        start=len(before),
        length=len(digits),
        negative=bool(minuses) or (bool(brackets) and bool(re.search(r"[(（]", before))),
        credit=side is not None and side[1].lower() == "cr",
        percent="%" in affix,
        currency=currency,
        marks=marks,
        plain=bool(re.fullmatch(r"-?[09]+(\.9+)?([eE][+-]?9+)?", shape)),
        whole=not re.search("[.,]", digits),
        certain="." in digits and "," in digits,
    )


def _fits(digits: str, mark: str) -> bool:
    grouping = "|".join(GROUPED.format(re.escape(sign)) for sign in ("," if mark == "." else ".", " "))
    spaced = re.sub(f"[{SPACES}]", " ", digits)
    number = re.fullmatch(rf"({grouping})?(?:[{mark}]9+)?(?:[eE][+-]?9+)?", spaced)
    return bool(number) and digits.split(mark)[0].count("9") <= MAX_DIGITS


def spell(cells: pl.Series) -> Spelling:
    if cells.str.contains("[０-９．，]").any():
        cells = cells.str.normalize("NFKC")
    text = pl.col("text")
    shape = text.str.replace_many(list("012345678"), ["9"])
    # A leading zero is kept, for 0.125 cannot be a hundred and twenty-five.
    zeroed = pl.when(text.str.contains(r"^[^0-9]*0[.,]")).then(
        pl.col("shape").str.replace("9", "0", literal=True)
    )
    frame = cells.to_frame("text").with_columns(shape=shape).with_columns(shape=zeroed.otherwise("shape"))
    counts = dict(frame["shape"].drop_nulls().value_counts().top_k(MAX_SHAPES, by="count").rows())
    shapes = {name: verdict for name in counts if (verdict := judge(name))}
    return Spelling(cells.name, frame, shapes, counts)


def numeric_share(spelling: Spelling) -> float:
    written = sum(count for name, count in spelling.counts.items() if re.search(r"\w", name))
    return sum(spelling.counts[name] for name in spelling.shapes) / max(written, 1)


def settle_mark(table: Table, spelling: Spelling, others: list[Spelling]) -> Mark:
    """The column's decimal mark: as asked, by its own cells, or by the other money columns."""
    if table.layout.decimal_mark and not _only_mark(spelling):
        return table.layout.decimal_mark
    votes = _votes(spelling, typed=table.typed)
    doubtful = [name for name, shape in spelling.shapes.items() if len(shape.marks) == 2 and not shape.whole]
    single = _votes(spelling, typed=table.typed, certain=False)
    if len(votes) == 2 and (doubtful or single) and min(votes.values()) > 0.2 * votes.total():
        if doubtful or len(single) == 2:
            found = [spelling.example([n for n, s in spelling.shapes.items() if s.marks == m]) for m in ".,"]
            raise _doubt(table, spelling, f"has both {found[0]!r} and {found[1]!r}")
        votes = single
    votes = votes or _votes(spelling, typed=False)
    votes = votes or sum((_votes(other, typed=False) for other in others), Counter[Mark]())
    if votes:
        return votes.most_common(1)[0][0]
    if not doubtful:
        return "."
    if mark := _thousands_only(table, spelling, doubtful):
        return mark
    raise _doubt(table, spelling, f"has {spelling.example(doubtful)!r}, which may be thousands or a fraction")


def _only_mark(spelling: Spelling) -> bool:
    return len(_votes(spelling, typed=False)) == 1


def _votes(spelling: Spelling, *, typed: bool, certain: bool = True) -> Counter[Mark]:
    votes = Counter[Mark]()
    for name, shape in spelling.shapes.items():
        if len(shape.marks) == 1 and not (typed and shape.plain) and (certain or not shape.certain):
            votes["." if shape.marks == "." else ","] += spelling.counts[name]
    return votes


def _thousands_only(table: Table, spelling: Spelling, doubtful: list[str]) -> Mark | None:
    """Whether cells such as 1,200 are shown to be whole amounts, and the decimal mark that this implies."""
    used = {sign for name in doubtful for sign in ".," if sign in name[spelling.shapes[name].start :][:5]}
    wholes = [shape for shape in spelling.shapes.values() if shape.whole]
    if len(used) != 1:
        return None
    # Money with a sign has two decimals; and a writer who leaves 750 bare would not pad 1.2 to 1.200.
    signed = all(spelling.shapes[name].currency for name in doubtful)
    padded = spelling.cells.filter(pl.col("shape").is_in(doubtful))["text"].str.contains(r"0\D*$").any()
    bare = bool(wholes) and all(shape.length <= 3 for shape in wholes)
    if signed or (bare and (padded or used == {table.separator})):
        return "," if used == {"."} else "."
    return None


def _doubt(table: Table, spelling: Spelling, found: str) -> BadInputError:
    return BadInputError(
        f"the decimal mark of column {table.headers[spelling.column]!r} is unclear: it {found}. Add "
        f"{table.option('decimal_mark', '.')} to the input if the point marks decimals, or "
        f"{table.option('decimal_mark', ',')} if the comma does."
    )


def rough_numbers(table: Table, cells: pl.Series) -> pl.Series | None:
    """Floats, good enough to compare columns by and never summed. None if few cells are numbers."""
    spelling = spell(cells)
    return approximate(table, spelling) if numeric_share(spelling) >= 0.5 else None


def approximate(table: Table, spelling: Spelling) -> pl.Series:
    try:
        mark = settle_mark(table, spelling, [])
    except BadInputError:  # Asked about later, if the column is used.
        mark = "."
    return read_numbers(spelling, mark, typed=table.typed, role="tax_rate")["value"].cast(pl.Float64)


def read_numbers(spelling: Spelling, mark: Mark, *, typed: bool, role: str) -> pl.DataFrame:
    """`value` (null if unreadable) and the `currency` that the cell names."""
    verdicts = []
    for name, shape in spelling.shapes.items():
        stored = typed and shape.plain and len(shape.marks) == 1
        own = shape.marks if shape.certain or stored else mark
        if own in shape.marks and (not shape.percent or role in ("tax_rate", "discount_percent")):
            negative = shape.negative or (shape.credit and role != "credit")
            verdicts.append((name, shape.start, shape.length, own == ",", negative, shape.currency))
    schema = {"shape": pl.String, "start": pl.Int32, "length": pl.UInt32, "comma": pl.Boolean}
    known = pl.DataFrame(verdicts, schema | {"minus": pl.Boolean, "currency": pl.String}, orient="row")
    cells = spelling.cells.join(known, on="shape", how="left", maintain_order="left")
    digits = pl.col("text").str.slice(pl.col("start"), pl.col("length"))
    pointed = digits.str.replace_many([",", *SPACES], [""])
    if known["comma"].any():
        commas = digits.str.replace_many({",": ".", ".": ""} | dict.fromkeys(SPACES, ""))
        pointed = pl.when("comma").then(commas).otherwise(pointed)
    value = pl.col("value")
    return cells.select("minus", "currency", value=pointed.cast(MONEY, strict=False)).select(
        pl.when(value < 10**MAX_DIGITS).then(pl.when("minus").then(-value).otherwise(value)).alias("value"),
        "currency",
    )
