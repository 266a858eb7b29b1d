import json
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hyperframes.agents.competitive.comparison import NoPriceError
from hyperframes.agents.competitive.markup import read_markup
from hyperframes.agents.competitive.offers import quote_page

URL = "https://shop.example/p/kettle"


def quote(page, url=URL, currency=None, content_type="text/html; charset=utf-8"):
    body = page if isinstance(page, bytes) else page.encode()
    return quote_page(read_markup(body, content_type), url, today=date(2026, 6, 15), currency=currency)


def verdict(page, **options):
    try:
        found = quote(page, **options)
    except NoPriceError as error:
        return error.code
    high = f"-{found.high}" if found.high != found.low else ""
    return f"{found.low}{high} {found.currency}" + (f" was {found.list_price}" if found.list_price else "")


def ld(*documents):
    return "".join(f'<script type="application/ld+json">{json.dumps(d)}</script>' for d in documents)


def offer(price=None, **more):
    return {"@type": "Offer", "price": price, "priceCurrency": "USD", **more}


def spec(price, kind=None, **more):
    typed = {"priceType": f"https://schema.org/{kind}"} if kind else {}
    return {"@type": "UnitPriceSpecification", "price": price, "priceCurrency": "USD", **typed, **more}


def product(offers=None, name="Kettle", **more):
    return {"@type": "Product", "name": name, "offers": offers, **more}


def og(**tags):
    return "".join(f'<meta property="{k.replace("__", ":")}" content="{v}">' for k, v in tags.items())


def og_price(amount, currency="USD", **more):
    return og(product__price__amount=amount, product__price__currency=currency, **more)


def micro(inner, name="Kettle"):
    return (
        f'<div itemscope itemtype="http://schema.org/Product"><b itemprop="name">{name}</b>'
        '<div itemprop="offers" itemscope itemtype="http://schema.org/Offer">'
        f'<meta itemprop="priceCurrency" content="USD">{inner}</div></div>'
    )


def specified(*specifications, price=None):
    return offer(price, priceSpecification=list(specifications))


OFFERS = {
    "number": (offer(98.99), "98.99 USD"),
    "wrapped value": (offer({"@value": "5"}, priceCurrency="usd"), "5.00 USD"),
    "list": ([offer(30), offer(10), offer(20)], "10.00-30.00 USD"),
    "aggregate": (offer(lowPrice=10, highPrice="1,030.00"), "10.00-1030.00 USD"),
    "aggregate, inner offers": (offer(offers=[{"price": 12}, {"price": 14}]), "12.00-14.00 USD"),
    "aggregate, some listed": (offer(lowPrice=9, highPrice=20, offerCount=8, offers=[offer(12)]), "9.00-20.00 USD"),
    "struck through": (specified(spec(120, "StrikethroughPrice"), price=99), "99.00 USD was 120.00"),
    "list price first": (specified(spec(120, "ListPrice"), spec(99)), "99.00 USD was 120.00"),
    "sale beats price": (specified(spec(99, "SalePrice"), price=120), "99.00 USD was 120.00"),
    "sale ended": (specified(spec(99, "SalePrice", validThrough="2026-06-14"), price=120), "120.00 USD"),
    "sale to come": (specified(spec(99, "SalePrice", validFrom="2026-06-16T00:00"), price=120), "120.00 USD"),
    "list price alone": (specified(spec(120, "ListPrice")), "no_price"),
    "numbered object": (offer(priceSpecification={"0": spec(7)}), "7.00 USD"),
    "members": (specified(spec(8, validForMemberTier={"name": "Gold"}), spec(10)), "10.00 USD"),
    "instalment": (specified(spec(8, priceComponentType="Installment")), "no_price"),
    "per kilo": (specified(spec(40, referenceQuantity={"unitCode": "KGM"}), spec(10)), "10.00 USD"),
    "delivery": (specified({"@type": "DeliveryChargeSpecification", "price": 4}), "no_price"),
    "bulk": ([offer(8, eligibleQuantity={"minValue": 50}), offer(10)], "10.00 USD"),
    "net and gross": (specified(spec(100), spec(119)), "ambiguous_price"),
    "sold out size": ([offer(5, availability="http://schema.org/OutOfStock"), offer(10)], "10.00 USD"),
    "used": ([offer(5, itemCondition="UsedCondition"), offer(10)], "10.00 USD"),
    "trade": ([offer(8, eligibleCustomerType={"@id": "https://schema.org/Business"}), offer(10)], "10.00 USD"),
    "lapsed": ([offer(5, priceValidUntil="2020-01-01"), offer(10)], "10.00 USD"),
    "two currencies": ([offer(10), offer(900, priceCurrency="JPY")], "10.00 USD"),
    "no currency": ({"price": "$10"}, "10.00 None"),
    "zero": (offer(0), "no_price"),
    "boolean": (offer(True), "no_price"),
    "none": (None, "no_price"),
}  # fmt: skip


@pytest.mark.parametrize(("offers", "expected"), OFFERS.values(), ids=OFFERS)
def test_offers(offers, expected):
    assert verdict(ld(product(offers))) == expected


KETTLE, TOASTER = product(offer(10)), product(offer(50), "Toaster")
PAGES = {
    "graph with references": (
        ld({"@graph": [{"@type": "WebSite"}, product({"@id": "#o"}), {"@id": "#o", **offer(10)}]}), "10.00 USD"),
    "main entity": (ld(TOASTER, {"@type": "ItemPage", "mainEntity": KETTLE}), "10.00 USD"),
    "offer on top": (ld(offer(10, itemOffered={"@type": "Product", "name": "Kettle"})), "10.00 USD"),
    "variants": (
        ld({"@type": "ProductGroup", "name": "K", "hasVariant": [KETTLE, TOASTER]}), "10.00-50.00 USD"),
    "flat variants": (ld([{**p, "inProductGroupWithID": "7"} for p in (KETTLE, TOASTER)]), "10.00-50.00 USD"),
    "group beside its variants": (
        ld([{"@type": "ProductGroup", "@id": "#g", "name": "K"},
            *({**p, "isVariantOf": {"@id": "#g"}} for p in (KETTLE, TOASTER))]), "10.00-50.00 USD"),
    "related product": (ld(product(isRelatedTo=TOASTER)), "no_price"),
    "named by heading": (ld(TOASTER, KETTLE) + "<h1>KETTLE</h1>", "10.00 USD"),
    "named by title": ("<title>Kettle | Shop</title>" + ld(TOASTER, KETTLE), "10.00 USD"),
    "named by link": (ld(TOASTER, {**KETTLE, "url": "/p/kettle/"}), "10.00 USD"),
    "only the neighbour has a price": (ld(TOASTER, product()) + "<h1>Kettle</h1>", "no_price"),
    "only a teaser is marked up": (ld({**TOASTER, "url": "/p/toaster"}) + "<h1>Kettle</h1>", "no_price"),
    "review widget": (ld(product(aggregateRating={"ratingValue": 5}), KETTLE), "10.00 USD"),
    "two products": (ld([KETTLE, TOASTER]), "several_products"),
    "item list": (ld({"@type": "ItemList", "itemListElement": [{"item": KETTLE}]}), "several_products"),
    "broken block beside": ('<script type="application/ld+json">{oops</script>' + ld(KETTLE), "10.00 USD"),
    "untidy block": (
        '<script type="application/ld+json">//<![CDATA[\n{"@type":"Product","name":"a,}\nb",'
        '"offers":{"price":10,"priceCurrency":"USD",},};\n//]]></script>', "10.00 USD"),
    "microdata": (micro('<span itemprop="price" content="1299">12 hundred</span>'), "1299.00 USD"),
    "microdata sale": (
        micro('<del><i itemprop="price">$120</i></del><i itemprop="price">$99</i>'), "99.00 USD was 120.00"),
    "microdata, two prices": (micro('<i itemprop="price">120</i><i itemprop="price">99</i>'), "ambiguous_price"),
    "raised cents": (micro('<i itemprop="price">19<sup>99</sup></i>'), "ambiguous_price"),
    "microdata tiles": (ld(KETTLE) + micro('<i itemprop="price">50</i>', "Toaster"), "10.00 USD"),
    "open graph": (og_price("1.299,00", "EUR"), "1299.00 EUR"),
    "open graph collection": (og_price(5, og__type="product.group"), "no_price"),
    "open graph sale": (og_price(120, product__sale_price__amount=99), "99.00 USD was 120.00"),
    "sale in the second source": (ld(KETTLE) + og_price(10, product__sale_price__amount=8), "8.00 USD was 10.00"),
    "sources agree": (ld(product({"price": 10})) + og_price("10.00"), "10.00 USD"),
    "sources disagree": (ld(product(offer(1000))) + og_price("10.00"), "ambiguous_price"),
    "price in prose": ("<h1>Kettle</h1><p>Only $10.00</p>", "no_price"),
    "empty": ("", "no_price"),
    "self reference": (ld({"@id": "#a", "mainEntity": [{"@id": "#a"}] * 50}), "several_products"),
    "one large node, cited often": (
        ld({"@id": "#o", **dict.fromkeys(map(str, range(5000)))}, product(["#o"] * 5000)), "several_products"),
    "many variants": (ld(product([offer(n + 1, url=f"?v={n}") for n in range(2000)])), "1.00-2000.00 USD"),
    "deep json": ('<script type="application/ld+json">' + "[" * 100_000 + "</script>", "no_price"),
}  # fmt: skip


@pytest.mark.parametrize(("page", "expected"), PAGES.values(), ids=PAGES)
def test_pages(page, expected):
    assert verdict(page) == expected


def test_the_url_selects_its_variant():
    page = ld(product([offer(10, url="?variant=1"), offer(14, url="?variant=2")])) + og_price(10)
    assert verdict(page, url=f"{URL}?variant=2&utm_source=x") == "14.00 USD"
    assert verdict(page) == "10.00-14.00 USD"


def test_a_price_in_the_reports_currency_is_preferred():
    assert verdict(ld(product([offer(10), offer(8, priceCurrency="GBP")])), currency="GBP") == "8.00 GBP"


def test_the_name_is_decoded_as_the_page_declares():
    page = '<meta charset="gbk">' + micro('<i itemprop="price">5</i>', "电热 &amp;\n 水壶")
    assert quote(page.encode("gbk"), content_type="text/html").name == "电热 & 水壶"


KEYS = ["@type", "@id", "@graph", "@value", "name", "url", "offers", "price", "lowPrice", "priceCurrency"]
KEYS += [
    "priceSpecification",
    "priceType",
    "hasVariant",
    "isVariantOf",
    "mainEntity",
    "itemOffered",
    "offerCount",
]
LEAVES = st.sampled_from(
    ["Product", "Offer", "#a", "USD", "ListPrice", "http://[", "\ud800", 7, 1.5, None, True]
)
TREES = st.recursive(LEAVES, lambda t: st.lists(t, max_size=3) | st.dictionaries(st.sampled_from(KEYS), t))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(TREES, TREES)
def test_markup_of_any_shape_gives_a_stated_price_or_a_note(offers, other):
    try:
        found = quote(ld(product(offers), other))
    except NoPriceError as error:
        (error.detail or "").encode()
    else:
        assert {float(found.low), float(found.high)} <= {7, 1.5}
