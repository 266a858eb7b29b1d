"""Decides what a page's product costs: what anyone pays today for one, new. In doubt there is no price."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal

from hyperframes.agents.competitive.amounts import Amount, currency_code, read_amount
from hyperframes.agents.competitive.comparison import NoPriceError
from hyperframes.agents.competitive.markup import Markup, Node, terms, text, values
from hyperframes.agents.competitive.products import Catalogue, prefer

_LIST_PRICES = frozenset({"listprice", "strikethroughprice", "msrp", "srp", "regularprice", "rrp"})
_CHARGES = frozenset({"deliverychargespecification", "paymentchargespecification"})
_CONDITIONAL = (
    "validForMemberTier",
    "priceComponentType",
    "billingDuration",
    "billingIncrement",
)
_GONE = frozenset({"outofstock", "soldout", "discontinued"})
_SECOND_HAND = frozenset({"usedcondition", "refurbishedcondition", "damagedcondition"})
_TRADE = frozenset({"business", "reseller", "publicinstitution"})
_MAX_NAME = 200


@dataclass(frozen=True)
class Quote:
    low: Decimal
    high: Decimal
    currency: str | None
    list_price: Decimal | None = None
    name: str | None = None


@dataclass(frozen=True)
class _Offer:
    quote: Quote
    node: Node


@dataclass(frozen=True)
class _Reading:
    """What one description of the product says, and the span of every price that it mentions."""

    quote: Quote
    least: Decimal
    most: Decimal


def quote_page(markup: Markup, url: str, *, today: date, currency: str | None) -> Quote:
    """`currency` picks among the prices of a page that sells in several."""
    catalogue = Catalogue(markup, url)
    reader = _Reader(catalogue, markup.language, today, currency)
    try:
        products, failure = catalogue.main_product(), NoPriceError("no_price")
    except NoPriceError as error:
        products, failure = [], error
    readings = []
    for product in (*products, markup.open_graph):
        try:
            readings += reader.read(product)
        except NoPriceError as error:
            failure = error
    if not readings:
        raise failure
    names = [*(text(product, "name") for product in products), text(markup.open_graph, "name")]
    name = next(filter(None, [*names, *markup.headings, " ".join(markup.title.split())]), "")
    printable = "".join(filter(str.isprintable, name[:_MAX_NAME]))
    return replace(_reconcile(readings), name=printable or None)


def _reconcile(readings: list[_Reading]) -> Quote:
    first, quote = readings[0], readings[0].quote
    for other in readings[1:]:
        if quote.currency and other.quote.currency not in (None, quote.currency):
            if other.quote.low == quote.low:
                raise NoPriceError("ambiguous_price", f"{quote.currency} / {other.quote.currency}")
            continue
        if other.most < first.least or first.most < other.least:
            raise NoPriceError("ambiguous_price", f"{quote.low} / {other.quote.low}")
        on_sale = other.quote.list_price in (quote.low, quote.high) and quote.low in (
            quote.high,
            other.quote.low,
        )
        chosen = other.quote if on_sale else quote
        quote = replace(chosen, currency=quote.currency or other.quote.currency)
    return quote


@dataclass(frozen=True)
class _Reader:
    catalogue: Catalogue
    language: str
    today: date
    currency: str | None

    def read(self, product: Node) -> list[_Reading]:
        offers = list(self._offers(product, {}, 0))
        if not offers:
            return []
        offers = prefer(offers, lambda offer: offer.quote.currency)
        offers = prefer(offers, lambda offer: self.currency and offer.quote.currency == self.currency)
        offers = [offer for offer in offers if offer.quote.currency == offers[0].quote.currency]
        least = min(offer.quote.low for offer in offers)
        most = max(offer.quote.list_price or offer.quote.high for offer in offers)
        offers = prefer(offers, lambda offer: self.catalogue.is_here(offer.node, exactly=True))
        offers = prefer(offers, lambda offer: not terms(offer.node, "eligibleCustomerType") & _TRADE)
        offers = prefer(offers, lambda offer: not terms(offer.node, "itemCondition") & _SECOND_HAND)
        offers = prefer(offers, lambda offer: not terms(offer.node, "availability") & _GONE)
        # Shops leave this date to go stale on prices that still hold, so it only ranks offers.
        offers = prefer(offers, lambda offer: not self._is_past(offer.node, "priceValidUntil"))
        quotes = [offer.quote for offer in offers]
        low, high = min(quote.low for quote in quotes), max(quote.high for quote in quotes)
        list_price = quotes[0].list_price if len(set(quotes)) == 1 else None
        return [_Reading(Quote(low, high, quotes[0].currency, list_price), least, most)]

    def _offers(self, node: Node, outer: Node, depth: int) -> Iterator[_Offer]:
        """The offers of a product, its variants or an aggregate. Inner nodes inherit from outer ones."""
        if depth > 4 or not self._applies(node):
            return
        inherited: Node = {
            key: outer[key] for key in ("priceCurrency", "url", "itemCondition") if key in outer
        }
        node = {**inherited, **node}
        inner = [
            offer
            for name in ("hasVariant", "offers")
            for child in self.catalogue.children(node, name)
            for offer in self._offers(child, node, depth + 1)
        ]
        own = [_Offer(quote, node) for quote in self._quotes(node)]
        # An aggregate may list only some of the offers that it counts; its own range covers them all.
        count = text(node, "offerCount")
        partial = count.isdecimal() and len(count) < 9 and int(count) > len(inner)
        yield from own if own and (partial or not inner) else inner

    def _quotes(self, offer: Node) -> Iterator[Quote]:
        specifications = list(filter(self._applies, self.catalogue.children(offer, "priceSpecification")))
        declared = (currency_code(text(node, "priceCurrency")) for node in (offer, *specifications))
        currency = next(filter(None, declared), None)
        usual = self._amounts(offer, "struckPrice", currency)
        sale, plain = [], []
        for specification in specifications:
            kind = terms(specification, "priceType")
            amounts = self._prices(specification, currency)
            if kind & _LIST_PRICES:
                usual += amounts
            elif "saleprice" in kind:
                sale += amounts
            elif not kind and not self._is_per_measure(specification):
                plain += amounts
        stated = self._prices(offer, currency)
        if terms(offer, "priceType") & _LIST_PRICES:
            return
        paid = sale or stated or plain
        for code in dict.fromkeys(amount.currency for amount in paid):
            amount, *others = dict.fromkeys(amount for amount in paid if amount.currency == code)
            if others:
                raise NoPriceError("ambiguous_price", f"{amount.low} / {others[0].low}")
            before = usual + (stated + plain if sale else [])
            higher = [other.low for other in before if other.currency == code and other.low > amount.high]
            yield Quote(amount.low, amount.high, code, min(higher, default=None))

    def _prices(self, node: Node, currency: str | None) -> list[Amount]:
        for low_name, high_name in (("lowPrice", "highPrice"), ("minPrice", "maxPrice")):
            if lows := self._amounts(node, low_name, currency):
                high = max(amount.high for amount in lows + self._amounts(node, high_name, currency))
                if high > lows[0].low or not values(node, "price"):
                    return [replace(lows[0], high=high)]
        return self._amounts(node, "price", currency)

    def _amounts(self, node: Node, name: str, currency: str | None) -> list[Amount]:
        written = [value for value in values(node, name) if isinstance(value, str)]
        declared = {currency_code(code) for code in values(node, "priceCurrency") if isinstance(code, str)}
        if written and len(codes := sorted(filter(None, declared))) > 1:
            raise NoPriceError("ambiguous_price", " / ".join(codes[:2]))
        currency = next(filter(None, declared), currency)
        return [amount for value in written if (amount := read_amount(value, currency, self.language))]

    def _applies(self, node: Node) -> bool:
        """Not a delivery charge, an instalment, a member's or bulk price, or a sale on other dates."""
        minimums = [
            text(quantity, "minValue") for quantity in self.catalogue.children(node, "eligibleQuantity")
        ]
        return not (
            terms(node, "@type") & _CHARGES
            or any(name in node for name in _CONDITIONAL)
            or any(minimum not in ("", "0", "1", "1.0") for minimum in minimums)
            or _day(node, "validFrom") > self.today.isoformat()
            or ("priceType" in node and self._is_past(node, "validThrough"))
        )

    def _is_per_measure(self, specification: Node) -> bool:
        """A price per kilogram or litre, as opposed to per piece (C62 and H87 in UN/CEFACT's codes)."""
        quantities = [specification, *self.catalogue.children(specification, "referenceQuantity")]
        units = {(text(node, "unitCode") or text(node, "unitText")).upper() for node in quantities}
        return bool(units - {"", "C62", "H87", "EA"})

    def _is_past(self, node: Node, name: str) -> bool:
        return "" < _day(node, name) < self.today.isoformat()


def _day(node: Node, name: str) -> str:
    day = re.match(r"\d{4}-\d\d-\d\d", text(node, name))
    return day[0] if day else ""
