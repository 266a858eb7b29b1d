"""A language's phrases, and how it writes numbers, money and dates.

Phrases live in `phrases/<language>.toml`. A placeholder may name a form: `{total:money}`, `{day:date}`,
`{ratio:percent}`, `{lines:list}`, `{names:quoted}`, `{label:period}`, or a noun to count:
`{count:row/rows}`.
"""

import re
import tomllib
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from decimal import Context, Decimal
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any

from babel import Locale
from babel.dates import format_date
from babel.numbers import format_compact_decimal, get_currency_symbol

from hyperframes.sdk import BadInputError

LANGUAGES = ("en", "zh")
NOTHING = "–"


def choose_language(asked: str | None) -> str:
    language = re.split("[-_]", (asked or "en").strip().lower())[0]
    if language not in LANGUAGES:
        raise BadInputError(
            f"There is no report in that language. Set `language` to {' or '.join(LANGUAGES)}."
        )
    return language


@cache
def phrases(language: str) -> Mapping[str, str]:
    tables = tomllib.loads((Path(__file__).parent / "phrases" / f"{language}.toml").read_text("utf-8"))
    return {f"{name}.{key}": text for name, table in tables.items() for key, text in table.items()}


def number(value: Decimal | int, *, signed: bool = False) -> str:
    """Every digit, grouped in thousands. Money is never rounded here."""
    return f"{Decimal(value):{'+' if signed and value else ''}z,f}"


def percent(ratio: float | Decimal | None, *, signed: bool = False) -> str:
    if ratio is None:
        return NOTHING
    # A score just short of perfect must not read as 100.0%.
    shown = 0.999 if 0.999 < ratio < 1 else ratio
    return f"{shown:{'+' if signed and ratio else ''}z,.1%}"


class Wording(Formatter):
    def __init__(self, language: str, currency: str) -> None:
        self.language = language
        self.currency = currency
        self._phrases = phrases(language)
        self._locale = Locale.parse(language)

    def __call__(self, key: str, /, **values: object) -> str:
        return self.vformat(self._phrases[key], (), values)

    def known(self, key: str, values: Mapping[str, object] | None = None, *, otherwise: str) -> str:
        """Word another agent's code. That agent may be a newer one, or the user's own."""
        try:
            return self(key, **(values or {}))
        except KeyError, TypeError, ValueError, ArithmeticError:
            return otherwise

    def format_field(self, value: Any, format_spec: str) -> str:
        match format_spec:
            case "money":
                return self.money(Decimal(value))
            case "number":
                return number(value)
            case "percent":
                return percent(value)
            case "date":
                return self.day(date.fromisoformat(str(value)))
            case "period":
                return self.period(value)
            case "list":
                return self.listed(map(str, value))
            case "quoted":
                return self.listed(f"“{item}”" for item in value)
            case "":
                return str(value)
        one, many = format_spec.split("/")
        return f"{number(value)} {one if value == 1 else many}"

    def money(self, amount: Decimal) -> str:
        symbol = get_currency_symbol(self.currency, self._locale)
        gap = "\N{NO-BREAK SPACE}" if symbol[-1:].isalpha() else ""
        return f"{'-' if amount < 0 else ''}{symbol}{gap}{number(amount.copy_abs())}"

    def compact(self, amount: Decimal) -> str:
        return format_compact_decimal(Context(prec=4).plus(amount), locale=self._locale, fraction_digits=2)

    def day(self, day: date) -> str:
        return format_date(day, self("form.day"), self._locale)

    def days(self, first: date | None, last: date | None) -> str:
        if first is None or last is None:
            return ""
        return (
            self.day(first)
            if first == last
            else self("form.span", first=self.day(first), last=self.day(last))
        )

    def month(self, day: date) -> str:
        return format_date(day, self("form.month"), self._locale)

    def moment(self, moment: datetime) -> str:
        utc = moment.astimezone(UTC)
        return f"{self.day(utc.date())} {utc:%H:%M} UTC"

    def period(self, label: str) -> str:
        """A label such as `2024-09` or `2024-01-15..2024-02-14` in words. Any other, `2024-Q2` say, is kept."""
        try:
            ends = [
                self.month(date.fromisoformat(f"{end}-01"))
                if len(end) == 7
                else self.day(date.fromisoformat(end))
                for end in label.split("..", 1)
            ]
        except ValueError:
            return label
        return ends[0] if len(ends) == 1 else self("form.span", first=ends[0], last=ends[1])

    def listed(self, items: Iterable[str]) -> str:
        return self("form.separator").join(items)

    def name(self, name: str) -> str:
        return name or self("form.unnamed")
