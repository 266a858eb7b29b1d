"""Reporting periods."""

import re
from calendar import monthrange
from datetime import date, timedelta

from hyperframes.agents.finance.summary import Period
from hyperframes.sdk import BadInputError

DAY = timedelta(days=1)
MONTHS_IN = (("month", 1), ("quarter", 3), ("year", 12))
QUIET_DAYS = 7  # A ledger may well have no payment for this long at either end of a period.


def parse_period(text: str, today: date) -> Period:
    wanted = re.sub(r"^(last|this)[ _]", r"\1-", text.strip().lower())
    try:
        for name, length in MONTHS_IN:
            if wanted in (f"this-{name}", f"last-{name}"):
                current = _months(today.year, (today.month - 1) // length * length + 1, length)
                return current if wanted.startswith("this") else previous_period(current)
        ends = re.split(r"\s*(?:\.\.+|\bto\b|[:~–]|\s-\s|/(?=\d{4}))\s*", wanted)
        first, last = _single(ends[0]), _single(ends[-1])
        if len(ends) <= 2 and first.start <= last.end:
            return spanning(first.start, last.end)
    except ValueError:
        pass
    raise BadInputError(
        f"period {text!r} is not understood. Give 2024, 2024-Q2, 2024-H1, 2024-06, a range such as "
        "2024-04-01..2024-06-15 (earlier date first), last-month, last-quarter or last-year."
    )


def _single(text: str) -> Period:
    text = re.sub(r"^([qh]\d)[ /-]?(\d{4})$", r"\2-\1", text)
    parts = re.fullmatch(r"((?:19|20)\d\d)(?:[ /-]?([qh])(\d)|[/-](\d\d?)(?:[/-](\d\d?))?)?", text)
    if not parts:
        raise ValueError(text)
    year, letter, number, month, day = parts.groups()
    if day:
        return spanning(*[date(int(year), int(month), int(day))] * 2)
    if letter:
        length = 3 if letter == "q" else 6
        if not 1 <= int(number) <= 12 // length:
            raise ValueError(text)
        return _months(int(year), (int(number) - 1) * length + 1, length)
    if month and not 1 <= int(month) <= 12:
        raise ValueError(text)
    return _months(int(year), int(month or 1), 1 if month else 12)


def _months(year: int, month: int, length: int) -> Period:
    start, after = (
        date(n // 12, n % 12 + 1, 1) for n in (year * 12 + month - 1, year * 12 + month - 1 + length)
    )
    return spanning(start, after - DAY)


def _whole_months(start: date, end: date) -> int:
    whole = start.day == 1 and (end + DAY).day == 1
    return ((end.year - start.year) * 12 + end.month - start.month + 1) * whole


def spanning(start: date, end: date) -> Period:
    """A period with its shortest name, which is also what `{period}` stands for in a source."""
    length, offset = _whole_months(start, end), start.month - 1
    label = f"{start:%Y-%m}..{end:%Y-%m}" if length else f"{start}..{end}"
    if length in (1, 3, 6, 12) and offset % length == 0:
        names = {1: f"-{start:%m}", 3: f"-Q{offset // 3 + 1}", 6: f"-H{offset // 6 + 1}", 12: ""}
        label = f"{start.year}{names[length]}"
    return Period(label=label, start=start, end=end)


def months_around(first: date, last: date) -> Period:
    return spanning(first.replace(day=1), last.replace(day=monthrange(last.year, last.month)[1]))


def previous_period(period: Period) -> Period:
    if length := _whole_months(period.start, period.end):
        return _months(period.start.year, period.start.month - length, length)
    return spanning(period.start - (period.end - period.start) - DAY, period.start - DAY)


def is_partly_covered(period: Period, first: date, last: date) -> bool:
    """Whether a file whose dates run from `first` to `last` starts late or stops early for the period."""
    allowed = min(QUIET_DAYS, ((period.end - period.start).days + 1) // 4)
    return max((first - period.start).days, (period.end - last).days) > allowed
