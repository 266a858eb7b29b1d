"""Turns a page's JSON-LD, microdata and OpenGraph into schema.org nodes of one shape."""

import html
import json
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from typing import Any

from lxml import etree
from w3lib.encoding import html_to_unicode

Node = dict[str, Any]

_SCRIPT_WRAPPING = re.compile(r"\A[^\[{]*(?:\[CDATA\[[^\[{]*)?")
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[\]}])', re.DOTALL)
# Far more than a name or a price takes. They keep the work on any page in proportion to its size.
_MAX_TEXT, _MAX_TEXT_ELEMENTS, _MAX_NAMES = 2000, 50, 8
_STRUCK_OUT = frozenset({"del", "s", "strike"})
_TEXT_PROPERTIES = frozenset(
    {"name", "price", "lowPrice", "highPrice", "minPrice", "maxPrice", "priceCurrency", "minValue"}
    | {"availability", "itemCondition", "priceType", "priceComponentType"}
)


class Displayed(str):
    """Text written for people, so that its numbers follow the page's language."""


@dataclass(frozen=True, kw_only=True)
class Markup:
    json_ld: list[Any]
    microdata: list[Node]
    open_graph: Node
    headings: list[str]
    title: str
    canonical: list[str]
    language: str


def values(node: Node, name: str) -> list[Any]:
    """Any property may hold one value, a list, or a value wrapped in `@value`."""
    found = node.get(name)
    listed = found if isinstance(found, list) else [found]
    unwrapped = (item.get("@value", item) if isinstance(item, dict) else item for item in listed)
    return [item for item in unwrapped if item not in (None, "")]


def text(node: Node, name: str) -> str:
    first = next((item for item in values(node, name) if isinstance(item, str)), "")
    return " ".join(html.unescape(first[:_MAX_TEXT]).split())


def terms(node: Node, name: str) -> set[str]:
    """`https://schema.org/InStock`, `schema:InStock` and `InStock` are all `instock`."""
    named = (item.get("@id") if isinstance(item, dict) else item for item in values(node, name))
    return {
        re.split("[/:#]", item[:_MAX_TEXT].strip("/ "))[-1].lower() for item in named if isinstance(item, str)
    }


def read_markup(body: bytes, content_type: str) -> Markup:
    source = html_to_unicode(content_type, body)[1].encode()
    root = etree.fromstring(source, etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True))
    if root is None:
        root = etree.Element("html")
    meta = defaultdict(list)
    for tag in root.iter("meta"):
        if content := tag.get("content", "").strip():
            meta[(tag.get("property") or tag.get("name") or "").lower()].append(content)
    scripts = [tag.text or "" for tag in root.iter("script") if "ld+json" in tag.get("type", "").lower()]
    items: list[Node] = []
    if root.xpath("boolean(//@itemscope | //@itemtype)"):
        _read_microdata(root, items)
    heading = next(root.iter("h1"), None)
    headings = [*([] if heading is None else [_shown(heading)]), *meta["og:title"][:1]]
    return Markup(
        json_ld=[_json_ld(script) for script in scripts],
        microdata=items,
        open_graph=_open_graph(meta),
        headings=[heading[:_MAX_TEXT] for heading in headings if heading],
        title=(root.findtext(".//title") or "").strip()[:_MAX_TEXT],
        canonical=[
            link[:_MAX_TEXT]
            for link in (*root.xpath("//link[@rel='canonical']/@href")[:1], *meta["og:url"][:1])
        ],
        language=root.get("lang", ""),
    )


def _json_ld(script: str) -> Any:
    """Shops' templates leave comment wrappers and trailing commas. A block broken further is passed over."""
    tidy = _STRING_OR_TRAILING_COMMA.sub(r"\1", _SCRIPT_WRAPPING.sub("", script))
    try:
        return json.JSONDecoder(strict=False, parse_float=str, parse_int=str).raw_decode(tidy)[0]
    except ValueError, RecursionError:
        return None


def _read_microdata(root: Any, items: list[Node]) -> None:
    pending: list[tuple[Any, Node | None, bool]] = [(root, None, False)]
    while pending:
        element, owner, struck = pending.pop()
        struck = struck or element.tag in _STRUCK_OUT or "line-through" in element.get("style", "")
        names = element.get("itemprop", "").split()[:_MAX_NAMES]
        item: Node | None = None
        if element.get("itemscope") is not None or element.get("itemtype"):
            item = {"@type": element.get("itemtype", "").split()}
            if owner is None or not names:
                items.append(item)
        if owner is not None:
            for name in names:
                key = "struckPrice" if struck and name == "price" else name
                owner.setdefault(key, []).append(item or _property_value(element, name))
        pending.extend((child, item or owner, struck) for child in reversed(element))


def _property_value(element: Any, name: str) -> str:
    for attribute in ("content", "href", "datetime", "value"):
        if (value := element.get(attribute)) and (attribute != "href" or name not in ("name", "price")):
            return str(value)
    return Displayed(_shown(element)) if name in _TEXT_PROPERTIES else ""


def _shown(element: Any) -> str:
    if next(islice(element.iter(), _MAX_TEXT_ELEMENTS, None), None) is not None:
        return ""
    # Joined with spaces, so that 19<sup>99</sup> cannot be read as 1999.
    return " ".join(" ".join(piece.strip()[:_MAX_TEXT] for piece in element.itertext()).split())


def _open_graph(meta: dict[str, list[str]]) -> Node:
    def tag(name: str) -> list[str]:
        return meta.get(f"product:{name}") or meta.get(f"og:{name}") or meta.get(f"og:product:{name}") or []

    def prices(name: str, **properties: object) -> list[Node]:
        amounts, currencies = tag(f"{name}:amount"), tag(f"{name}:currency") or tag("price:currency")
        paired = currencies if len(currencies) == len(amounts) else [currencies] * len(amounts)
        return [
            {"price": amount, "priceCurrency": currency, **properties}
            for amount, currency in zip(amounts, paired, strict=True)
        ]

    if tag("type") == ["product.group"]:
        return {}
    sale = {"validFrom": tag("sale_price_dates:start"), "validThrough": tag("sale_price_dates:end")}
    specifications = [
        *prices("price"),
        *prices("sale_price", priceType="SalePrice", **sale),
        *prices("original_price", priceType="ListPrice"),
        {"price": tag("price:standard_amount"), "priceType": "ListPrice"},
    ]
    return {"name": tag("title"), "offers": {"priceSpecification": specifications}}
