"""Reads a price as shops write it. What could mean two amounts is refused, never guessed."""

import html
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from babel import Locale, UnknownLocaleError
from babel.numbers import get_currency_precision, get_decimal_symbol, is_currency

from hyperframes.agents.competitive.comparison import NoPriceError
from hyperframes.agents.competitive.markup import Displayed

_SIGNS = {
    "€": "EUR", "EURO": "EUR", "£": "GBP", "US$": "USD", "CA$": "CAD", "AU$": "AUD", "A$": "AUD",
    "NZ$": "NZD", "HK$": "HKD", "S$": "SGD", "NT$": "TWD", "R$": "BRL", "RMB": "CNY", "CN¥": "CNY",
    "円": "JPY", "₹": "INR", "₩": "KRW", "ZŁ": "PLN", "KČ": "CZK", "FT": "HUF", "₺": "TRY",
    "TL": "TRY", "₽": "RUB", "₫": "VND", "₪": "ILS", "฿": "THB", "₱": "PHP", "₦": "NGN", "₴": "UAH",
    "ГРН": "UAH", "ЛВ": "BGN", "RP": "IDR", "RM": "MYR", "MX$": "MXN",
}  # fmt: skip
_SHARED_SIGNS = frozenset({"$", "C$", "¥", "元", "KR", "FR", "RS", "R", "LEI", "РУБ", "Р"})
# Words that leave the amount beside them as it is. Any other may not: "save", "was", "a month".
_LABELS = frozenset(
    {"PRICE", "SALE", "NOW", "ONLY", "OUR", "YOUR", "EACH", "EA", "INC", "INCL", "VAT", "GST", "TAX", "TTC"}
    | {"PREIS", "INKL", "MWST", "PRIX", "PRECIO", "PREZZO", "CENA", "ЦЕНА", "价格", "售价", "税込"}
)
# Currencies whose home markets all write the same decimal mark. The euro's do not.
_POINT = frozenset(
    {"USD", "GBP", "CNY", "JPY", "KRW", "INR", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN", "THB", "MYR", "PHP"}
    | {"ILS", "AED", "SAR", "KWD", "BHD", "OMR", "JOD"}
)
_NO_CENTS_IN_SHOPS = frozenset({"VND", "IDR", "CLP", "COP", "PYG", "ISK", "HUF"})

_NUMBER = re.compile(r"[0-9](?:[0-9.,' ]*[0-9])?")
_PLAIN = re.compile(r"([0-9]+)(?:[.,]([0-9]+))?")
_GROUPED = re.compile(r"([1-9][0-9]{0,2}([.,' ])(?:[0-9]{2,3}\2)*[0-9]{3})(?:(?!\2)[.,]([0-9]+))?")
_EITHER = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_RANGE = re.compile(r"[-–—~]|\bto\b")


@dataclass(frozen=True)
class Amount:
    low: Decimal
    high: Decimal
    currency: str | None


def currency_code(written: str) -> str | None:
    code = written.strip().upper()
    return _SIGNS.get(code) or (code if is_currency(code) else None)


def read_amount(written: str, currency: str | None, language: str) -> Amount | None:
    """One price or a range. None where there is none: words alone, or the zero that stands for "ask us"."""
    unclear = NoPriceError("ambiguous_price", " ".join(written[:40].split()))
    if len(written) > 100:
        raise unclear
    tidy = unicodedata.normalize("NFKC", html.unescape(written)).replace("’", "'")
    tidy = re.sub(r"(?<=[0-9]) ?([.,]) ?(?=[0-9])", r"\1", re.sub(r"(?<=[0-9])[.,][-–—]+", "", tidy))
    numbers, around = _NUMBER.findall(tidy), _NUMBER.split(tidy)
    if not numbers:
        return None
    if len(numbers) > 2 or (len(numbers) == 2 and not _RANGE.search(around[1])):
        raise unclear
    if re.search(r"(?<![^\W\d])[.,]$", around[0]):
        raise unclear
    around[1] = _RANGE.sub(" ", around[1], count=1) if len(numbers) == 2 else around[1]
    unlabelled = [
        word for word in re.findall(r"[^\s.:*/()]+", " ".join(around).upper()) if word not in _LABELS
    ]
    words = re.sub(r"(?<=[A-Z]) \$", "$", " ".join(unlabelled)).split()
    named = {currency_code(word) for word in words if word not in _SHARED_SIGNS and word != f"{currency}$"}
    currencies = named | ({currency} if currency else set())
    if None in currencies or len(currencies) > 1:
        raise unclear
    currency = next(iter(currencies), None)
    read = [_number(number, currency, language, isinstance(written, Displayed)) for number in numbers]
    low, high = read[0], read[-1]
    if low is None or high is None or not low <= high < 10**13:
        raise unclear
    return Amount(_rounded(low, currency), _rounded(high, currency), currency) if low >= 1e-6 else None


def _number(digits: str, currency: str | None, language: str, displayed: bool) -> Decimal | None:
    if either := _EITHER.fullmatch(digits):
        mark = either[1]
        if currency in _POINT:
            groups = mark == ","
        elif currency in _NO_CENTS_IN_SHOPS or (
            (displayed or mark == ",") and _decimal_mark(language) not in (mark, None)
        ):
            groups = True
        else:
            return None
        return Decimal(digits.replace(mark, "") if groups else digits)
    if plain := _PLAIN.fullmatch(digits):
        return Decimal(f"{plain[1]}.{plain[2] or ''}")
    if grouped := _GROUPED.fullmatch(digits):
        return Decimal(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or ''}")
    return None


def _decimal_mark(language: str) -> str | None:
    try:
        return get_decimal_symbol(Locale.parse(language.replace("-", "_")))
    except ValueError, UnknownLocaleError:
        return None


def _rounded(amount: Decimal, currency: str | None) -> Decimal:
    """Drop padding and floating-point noise (19.9900, 19.989999999999998), but keep a true 0.125."""
    usual = round(amount, get_currency_precision(currency or ""))
    return usual if abs(usual - amount) < Decimal("0.000005") and usual else round(amount, 6).normalize()
