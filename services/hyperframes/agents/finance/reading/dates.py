"""Reads a column of dates. Each distinct spelling is parsed once, under both orders of day and month."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from typing import Literal

import polars as pl
from babel.dates import get_day_names, get_month_names

from hyperframes.agents.finance.reading.table import Table
from hyperframes.agents.finance.reading.vocabulary import YEAR_MONTH_DAY, fold
from hyperframes.agents.finance.request import Order
from hyperframes.sdk import BadInputError

LANGUAGES = ("en", "de", "de_AT", "fr", "es", "it", "pt", "nl", "pl", "sv", "da", "nb", "cs")
TIME = (
    r"(?i)(?:T|[ ,]+(?:at |um )?|^)(?:[上下]午 ?)?\d{1,2}[:h]\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?"
    r"(?: ?(?:z|uhr|utc|gmt|[bcemp][sde]s?t)\b)?(?: ?[+-]\d\d(?::?\d\d)?)?"
)
FILLER = frozenset({"st", "nd", "rd", "th", "er", "of", "de", "del", "the", "den", "le", "r", "z", "o"})
WIDTHS: tuple[Literal["wide", "abbreviated"], ...] = ("wide", "abbreviated")
MAX_SPELLINGS = 100_000
ORDERS: tuple[Order, ...] = ("dmy", "mdy")


@cache
def _names() -> Mapping[str, int]:
    """Month names to their number, and weekday names to 0."""
    names = {"sept": 9, "mrz": 3, "maerz": 3}
    for language in LANGUAGES:
        for width in WIDTHS:
            for context in ("format", "stand-alone"):
                for number, name in get_month_names(width, context, language).items():
                    names.setdefault(fold(name), number)
    for language in LANGUAGES:
        for width in WIDTHS:
            days = fold(" ".join(get_day_names(width, locale=language).values()))
            names = dict.fromkeys(days.split(), 0) | names
    return names


def parse_date(text: str, order: Order) -> date | None:
    """`order` applies only where the spelling leaves it open."""
    text = unicodedata.normalize("NFKC", text[:60]).strip("'=\" ")
    try:
        if serial := re.fullmatch(r"([2-6]\d{4})(\.\d+)?", text):
            return date(1899, 12, 30) + timedelta(days=int(serial[1]))
        if epoch := re.fullmatch(r"(?:/Date\()?(1\d{9})(\d{3})?(?:\)/)?", text):
            return date(1970, 1, 1) + timedelta(seconds=int(epoch[1]))
        year, month, day = _fields(text, order)
        full = int(year) + (0 if len(year) == 4 else 2000 if int(year) < 70 else 1900)
        return date(full, int(month), int(day)) if 1950 <= full < 2100 and len(year) in (2, 4) else None
    except ValueError:
        return None


def _fields(text: str, order: Order) -> tuple[str, str, str]:
    if packed := re.fullmatch(r"((?:19|20)\d\d)(0\d|1[012])(\d\d)?(?:\d{6}|T\d+Z?|\.0)?", text):
        return packed[1], packed[2], packed[3] or "1"
    if packed := re.fullmatch(r"(\d\d)(\d\d)((?:19|20)\d\d)", text):
        text = "/".join(packed.groups())
    if "年" in text:
        order, text = "ymd", re.sub("(?:星期|周).|[年月日号]", " ", text)
    numbers = re.findall(r"[0-9]+", text)
    words = [word for word in re.findall(r"[^\W\d]+", fold(text)) if word not in FILLER]
    if any(word not in _names() for word in words):
        raise ValueError(text)
    if months := [str(_names()[word]) for word in words if _names()[word]]:
        if len(numbers) == 1 and not re.match(r"\d\d?\D", text):  # Mar-24 is a month; 24-Mar has no year.
            return numbers[0], months[-1], "1"
        day, year = numbers
        return (
            (day, months[-1], year)
            if len(day) == 4 or (order == "ymd" and len(year) < 4)
            else (year, months[-1], day)
        )
    if len(numbers) == 2 and not re.search(r"^\d+[.,]\d+$", text):
        month, year = sorted(numbers, key=len)
        return year if len(year) == 4 else "", month, "1"
    first, second, third = numbers
    if len(first) == 4 or order == "ymd":
        return first, second, third
    return (third, second, first) if order == "dmy" else (third, first, second)


def without_time(cells: pl.Series) -> pl.Series:
    """The cells less their time of day. The date stays as written, whatever zone follows it."""
    if cells.head(1000).n_unique() < 500:
        spellings = cells.unique().drop_nulls()
        return (
            cells.replace(spellings, spellings.str.replace(TIME, ""))
            if spellings.str.contains(TIME).any()
            else cells
        )
    return cells.str.replace(TIME, "")


def date_share(cells: pl.Series) -> float:
    spellings = cells.drop_nulls().head(30).str.replace(TIME, "")
    return sum(any(parse_date(text, order) for order in ORDERS) for text in spellings) / max(
        len(spellings), 1
    )


def _readings(cells: pl.Series) -> dict[str, tuple[date | None, date | None]]:
    spellings = cells.drop_nulls().unique(maintain_order=True).head(MAX_SPELLINGS)
    return {text: (parse_date(text, "dmy"), parse_date(text, "mdy")) for text in spellings}


def _proofs(readings: Mapping[str, tuple[date | None, date | None]]) -> dict[Order, list[str]]:
    """The spellings that are a date under one order only."""
    return {
        order: [text for text, days in readings.items() if days[index] and not days[1 - index]]
        for index, order in enumerate(ORDERS)
    }


def with_joined_date(table: Table) -> Table:
    """Where year, month and day each have a column, that of the day is made to hold all three."""
    parts = [
        column
        for name in YEAR_MONTH_DAY
        for column, header in table.headers.items()
        if re.fullmatch(name, fold(header)) and table.sample[column].str.contains(r"^\d{1,4}$").any()
    ]
    if (
        len(parts) != 3
        or table.layout.columns.get("date")
        or not table.sample[parts[0]].str.contains(r"^\d{4}$").any()
    ):
        return table
    year, month, day = parts
    # A book states its year and month once, on the first line to which they apply.
    date = pl.concat_str(pl.col(year, month).forward_fill(), day, separator="-")
    header = f"Date ({', '.join(table.headers[part] for part in parts)})"
    return replace(
        table, rows=table.rows.with_columns(date.alias(day)), headers=table.headers | {day: header}
    )


def read_dates(table: Table, column: str, others: Iterable[str]) -> tuple[pl.Series, Order | None]:
    """The dates (null where unreadable), and the order used if any cell depends on one."""
    cells = without_time(table.rows[column])
    readings = _readings(cells)
    order = _settle(table, column, readings, others)
    if order == "ymd":
        days = [parse_date(text, order) for text in readings]
    else:
        days = [pair[order == "mdy"] for pair in readings.values()]
    known = pl.Series(list(readings), dtype=pl.String), pl.Series(days, dtype=pl.Date)
    return cells.replace_strict(*known, default=None, return_dtype=pl.Date).cast(pl.Date), order


def _settle(
    table: Table, column: str, readings: Mapping[str, tuple[date | None, date | None]], others: Iterable[str]
) -> Order | None:
    asked, header = table.layout.date_order, table.headers[column]
    proofs = _proofs(readings)
    doubtful = [text for text, (dmy, mdy) in readings.items() if dmy and mdy and dmy != mdy]
    proven = [order for order in ORDERS if proofs[order]]
    if asked:  # One option serves every file of a run, so a file that proves otherwise keeps its own order.
        return proven[0] if len(proven) == 1 and asked != "ymd" and table.role != "ledger" else asked
    _refuse_year_first(table, header, [*doubtful, *proofs["dmy"]])
    if len(proven) == 2:
        most, least = sorted(ORDERS, key=lambda order: -len(proofs[order]))
        if len(proofs[least]) * 5 <= len(proofs[most]):
            return most
        raise _doubt(table, header, f"both {proofs['dmy'][0]!r} and {proofs['mdy'][0]!r}")
    if proven or not doubtful:
        return proven[0] if proven else None
    if order := _by_context(table, header, readings, doubtful, others):
        return order
    dmy, mdy = readings[doubtful[0]]
    raise _doubt(table, header, f"{doubtful[0]!r}, which may be {dmy} or {mdy}, and no day above 12")


def _by_context(
    table: Table,
    header: str,
    readings: Mapping[str, tuple[date | None, date | None]],
    doubtful: list[str],
    others: Iterable[str],
) -> Order | None:
    if hint := re.search(r"\b(dd?|tt|jj) ?mm|\bmm ?dd", fold(header)):
        return "dmy" if hint[1] else "mdy"
    if all(re.search(r"\d\. ?\d+\. ?\d", text) for text in doubtful):
        return "dmy"  # No country writes the month first with points.
    beside = [_proofs(_readings(without_time(table.rows[other]))) for other in others]
    proven = [order for order in ORDERS if any(proofs[order] for proofs in beside)]
    if len(proven) == 1:
        return proven[0]
    # The month of the column's other spellings, or of the title, may hold every date under one order only.
    known = [
        dmy for text, (dmy, mdy) in readings.items() if dmy == mdy and re.search(r"[^\W\d]|^\d{4}", text)
    ]
    known += [parse_date(text, "dmy") for text in re.findall(r"[^\W\d]{3,} \d{4}", table.title)]
    months = {day.replace(day=1) for day in known if day}
    fitting = [
        order
        for index, order in enumerate(ORDERS)
        if all((day := readings[text][index]) and day.replace(day=1) in months for text in doubtful)
    ]
    return fitting[0] if len(fitting) == 1 else None


def _refuse_year_first(table: Table, header: str, spellings: list[str]) -> None:
    """24/03/05 to 24/03/28 is a month of days, far more likely than one day in each of many years."""
    short = [match for text in spellings if (match := re.fullmatch(r"(\d\d)\D\d\d?\D(\d\d)", text))]
    firsts, lasts = ({match[group] for match in short} for group in (1, 2))
    if len(lasts) > max(2, len(firsts)) and all(parse_date(match[0], "ymd") for match in short):
        raise BadInputError(
            f"column {header!r} has dates such as {short[0][0]!r}, which may start with the year. Add "
            f'{table.option("date_order", "ymd")} to the input if so, or else "dmy" or "mdy".'
        )


def _doubt(table: Table, header: str, found: str) -> BadInputError:
    return BadInputError(
        f"it is unclear whether column {header!r} puts the day or the month first: it has {found}. Add "
        f"{table.option('date_order', 'dmy')} to the input for day first, or "
        f"{table.option('date_order', 'mdy')} for month first."
    )
