"""A model's written summary. It is shown only if every number in it is one of finance's figures.

A number may be rounded to two or more digits, and scaled as in "5.5 million". One that cannot be checked,
such as "twice" or "three million", counts as wrong.
"""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from hyperframes.agents.report.document import Note, Notes, Section
from hyperframes.agents.report.inputs import Finance
from hyperframes.agents.report.wording import Wording

MAX_CHARACTERS = 3000

_LEADERS = 5
_SHOWN: dict[str, Any] = {
    "campaign_id": True,
    "spend": {"first_date", "last_date", "total", "rows", "top_vendors", "by_category"},
    "revenue": {"total"},
    "roi": True,
    "budget": True,
    "comparison": {"total"},
}
"""What the workflow shows the model. Any more would only let an invented number match by chance."""
_RATIOS = ("roi", "used", "ratio")
_TOLD_BY_A_WORD = ("change", "ratio", "remaining")
"""Prose gives the sign of these with a word, such as "fell" or "over"."""
_SCALES = {"k": 3, "thousand": 3, "m": 6, "million": 6, "b": 9, "bn": 9, "billion": 9, "trillion": 12}
_SCALES |= {"千": 3, "万": 4, "百万": 6, "千万": 7, "亿": 8, "万亿": 12}
_PERCENT = ("%", "percent", "per cent")
_UNITS = "|".join(sorted([*_SCALES, *_PERCENT], key=len, reverse=True))
_NUMBER = re.compile(
    rf"(?P<minus>(?<![0-9a-z%])[-−–负][^\w\s]?)?(?P<digits>\d+(?:,\d{{3}})*(?:\.\d+)?)"
    rf"(?:\s?(?P<unit>{_UNITS})(?![a-z]))?"
)
_IN_WORDS = re.compile(
    r"\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:dozen|hundred|thousand|[mb]illion)s?|half|halved|twice"
    r"|(?:doubl|tripl|quadrupl)(?:e|ed|ing)|\w+fold|percent|(?:a|one)[ -](?:third|quarter|fifth|tenth))\b"
    r"|[二两三四五六七八九百千万亿倍]|十(?!分)|[一过]半|一成|翻番"
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905 - shorter than a list
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?<![\d.,])(?:(?P<iso>\d{4}-\d\d(?:-\d\d)?)|(?P<zh>\d{4} ?年(?: ?\d\d? ?月(?: ?\d\d? ?日)?)?)"
    rf"|(?P<en>(?:\d\d? )?\b{_MONTH} (?:\d\d?, )?\d{{4}}))(?![\d%])"
)


def written_summary(text: str | None, finance: Finance, say: Wording) -> Section | None:
    if text is None:
        return None
    if unfounded(text, finance):
        return Section("written", say("written.title"), [Notes([Note(say("written.left_out"), "warning")])])
    paragraphs = [Note(line.strip()) for line in text.splitlines() if line.strip()]
    return Section("written", say("written.title"), [Notes(paragraphs)], say("written.caption"))


def unfounded(text: str, finance: Finance) -> list[str]:
    """What the text states, and the figures do not."""
    if len(text) > MAX_CHARACTERS:
        return ["too long"]
    facts = list(_facts(finance.model_dump(include=_SHOWN), ""))
    days = [str(v) for _, v in facts if re.fullmatch(r"\d{4}-\d\d(-\d\d)?", str(v))]
    names = {_plain(v) for _, v in facts if isinstance(v, str) and re.search(r"[^\W\d]", v)}
    text, wrong = _plain(text), []
    for name in sorted(names, key=len, reverse=True):
        # A name with a number in it is no claim, but "3M" must not excuse "13m".
        if _NUMBER.search(name) or _IN_WORDS.search(name):
            text = re.sub(rf"(?<![\d.,£$€¥]){re.escape(name)}(?![a-z\d])", " ", text)
    for date in _DATE.finditer(text):
        if not any(day.startswith(_iso(date)) for day in days):
            wrong.append(date[0])
    text = _DATE.sub(" ", text)
    figures = [(key, Decimal(str(value))) for key, value in facts if _is_figure(key, value)]
    years = {day[:4] for day in days}
    wrong += [n[0] for n in _NUMBER.finditer(text) if n[0] not in years and not _is_among(n, figures)]
    return wrong + _IN_WORDS.findall(_NUMBER.sub(" ", text))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _facts(data: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        for name, value in data.items():
            yield from _facts(value, name)
    elif isinstance(data, list):
        for value in data[:_LEADERS]:
            yield from _facts(value, key)
    elif data is not None:
        yield key, data


def _is_figure(key: str, value: Any) -> bool:
    return key not in ("name", "campaign_id") and bool(re.fullmatch(r"-?\d+(\.\d+)?(e-?\d+)?", str(value)))


def _iso(date: re.Match[str]) -> str:
    numbers = [int(part) for part in re.findall(r"\d+", date[0])]
    if month := date["en"] and re.search(_MONTH, date[0]):
        numbers = [numbers[-1], _MONTHS.index(month[1]) + 1, *numbers[:-1]]
    return "-".join(f"{part:02}" for part in numbers)


def _is_among(number: re.Match[str], figures: list[tuple[str, Decimal]]) -> bool:
    digits, is_percent = Decimal(number["digits"].replace(",", "")), number["unit"] in _PERCENT
    scale = -2 if is_percent else _SCALES.get(number["unit"], 0)
    stated, (_, shown, exponent) = digits.scaleb(scale), digits.as_tuple()
    slack = Decimal("0.5").scaleb(int(exponent) + scale) if len(shown) > 1 else 0
    return any(
        abs(abs(figure) - stated) <= slack
        and (key in _RATIOS or not is_percent)
        and (figure < 0 if number["minus"] else figure >= 0 or key in _TOLD_BY_A_WORD)
        for key, figure in figures
    )
