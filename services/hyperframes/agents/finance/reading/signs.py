"""Currency signs and units, as cells, headers and titles write them."""

import re
from decimal import Decimal
from functools import cache
from types import MappingProxyType

from babel.numbers import list_currencies

from hyperframes.agents.finance.reading.vocabulary import fold

# A sign that several currencies share stands for itself until the request says which is meant.
SHARED = MappingProxyType({
    "$": ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN", "TWD", "ARS", "CLP", "COP"),
    "¥": ("CNY", "JPY"),
    "KR": ("SEK", "NOK", "DKK", "ISK"),
})  # fmt: skip
SIGNS = MappingProxyType({
    "£": "GBP", "€": "EUR", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS", "฿": "THB",
    "US$": "USD", "$US": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD",
    "S$": "SGD", "HK$": "HKD", "MX$": "MXN", "NT$": "TWD", "R$": "BRL", "CN¥": "CNY", "JP¥": "JPY",
    "RMB": "CNY", "元": "CNY", "円": "JPY", "ZŁ": "PLN", "KČ": "CZK", "FT": "HUF", "LEI": "RON",
    "FR": "CHF", "SFR": "CHF", "RS": "INR", "R": "ZAR", "EURO": "EUR", "EUROS": "EUR", "STERLING": "GBP",
    "POUNDS": "GBP", "US DOLLAR": "USD", "YUAN": "CNY", "YEN": "JPY", "人民币": "CNY", "人民幣": "CNY",
    "美元": "USD", "欧元": "EUR", "英镑": "GBP", "日元": "JPY", "港币": "HKD", "港元": "HKD",
    "Ł": "GBP",  # The same byte as £ in the Central European code page, which a short file can pass for.
})  # fmt: skip
# Only these are looked for among other words, where ALL, TOP or TRY would be no currency.
CODES = "USD|EUR|GBP|CNY|RMB|JPY|CHF|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|INR|BRL|MXN|ZAR|KRW|TWD|AED|EUROS?"
IN_TEXT = (
    rf"(?<![A-Z])(?:{CODES}|(?:US|CA?|AU?|NZ|S|HK|NT|R)\$|ZŁ)(?![A-Z])|[£€₹$¥]|人民币|[美欧日港]元|英镑|港币"
)
MENTION = rf"(?:\b(?:{CODES})\b|[£€₹$¥￥]|人民币|[美欧日港]元|英镑|港币)"
_BOOKS = (
    r"(?:accounts?|payments?|transactions?|expenses?|invoices?|purchases?|spend|bank|card|ledger|currency|amounts?|"
    r"all|in|konto|zahlungen|währung|compte|paiements|devise|en|cuenta|pagos|moneda|币[种别]|账户|付款|支出)"
)
_MONEY = rf"(?:[£$€]|\b(?:{CODES.lower()}))"
UNITS = (
    (rf"百万|(\b[ie]n |\(|{_MONEY} ?)(millions?|millionen|millones)\b", Decimal(10**6)),
    (rf"\bmio\b|{_MONEY} ?mn?\b|\bm(€|eur\b)", Decimal(10**6)),
    (r"[万萬]元|[(（:：][万萬]", Decimal(10**4)),
    (rf"千元|(\b[ie]n |\(|{_MONEY} ?)(thousands?|milliers|tausend|migliaia|miles de)\b|\btsd\b", Decimal(1000)),
    (rf"\b[tk](eur|usd|gbp|chf|sek|kr)\b|{_MONEY} ?k\b|\b[kt]€", Decimal(1000)),
    (r"(?<![\d,.'’ ]) ?['’]?(?<![\d,.])000['’]?s?(?![\d,.])", Decimal(1000)),
)  # fmt: skip


@cache
def _iso_codes() -> frozenset[str]:
    return frozenset(list_currencies())


def currency_of(sign: str) -> str | None:
    """The ISO code, or shared sign, that a whole cell or an amount's affix stands for."""
    sign = sign.strip(" .").upper().replace("￥", "¥").replace("＄", "$").replace("￡", "£")
    if sign in SIGNS or sign in SHARED:
        return SIGNS.get(sign, sign)
    code = sign.strip("£€$¥元 ()")
    if code in _iso_codes():
        return code
    return "CNY" if sign == "¥元" else None


def currency_in(text: str) -> str | None:
    """The one currency that a header or title names."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).upper().replace("￥", "¥")
    found = {currency_of(sign) for sign in re.findall(IN_TEXT, words)}
    found |= {currency_of(code) for code in re.findall(r"CURRENCY: ?([A-Z]{3})\b", words)}
    if not found and re.search(r"[(（:：/]\s*[百千万萬]*元", text):
        return "CNY"
    found -= {sign for sign, codes in SHARED.items() if found & set(codes)} | {None}
    return found.pop() if len(found) == 1 else None


def currency_heading(text: str, *, strict: bool = False) -> str | None:
    """The currency that a heading or a sheet's name gives to its rows. "Euro Car Parts" gives none.

    If `strict`, it may hold no other words than those of "USD account" or "Payments in USD".
    """
    text = text[:200].replace("_", " ")
    plain = not re.sub(rf"(?i){MENTION}|{_BOOKS}(?![a-z])|\b20\d\d\b|\W", "", text)
    placed = re.search(rf"(?i:\bin |\(){MENTION}(?! ?\d)|{MENTION} (?i:{_BOOKS})\b|[-–:/] ?{MENTION}$", text)
    return currency_in(text) if plain or (placed and not strict) else None


def unit_in(header: str, title: str) -> Decimal:
    """What one unit of a column is worth: 1000 for `£'000`, 0.01 for `amount_cents`."""
    if re.search(r"\b(cents|pence|centimes)\b|[(（]分[)）]", f"{fold(header)} {header}"):
        return Decimal("0.01")
    if "micros" in fold(header).split():
        return Decimal("0.000001")
    # A title counts only where it states a unit: "payments over £25k" and "超过5万元" state none.
    stated = re.findall(
        r"(?:单位|單位|\b(?:amounts?|figures|values|beträge|angaben|in)\b)[^\d\n]*(?:000)?", title.lower()
    )
    stated = [text for text in stated if not re.search(r"over|above|über", text)]
    stated += re.findall(
        rf"{_MONEY} ?['’]?(?:000s?|thousands?|millions?|k)\b|\b[tk](?:€|eur\b)", title.lower()
    )
    texts = [header.lower(), *stated]
    return next((unit for text in texts for pattern, unit in UNITS if re.search(pattern, text)), Decimal(1))
