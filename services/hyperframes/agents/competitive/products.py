"""Finds the product that a page is about, among its related items, review widgets and listings."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from hyperframes.agents.competitive.comparison import NoPriceError
from hyperframes.agents.competitive.markup import Markup, Node, terms, text, values

_PRODUCTS = frozenset(
    {"product", "productgroup", "productmodel", "individualproduct", "someproducts", "book", "vehicle", "car"}
    | {"softwareapplication", "webapplication", "mobileapplication", "videogame", "service", "course"}
)
# Only these lead to what the page itself sells; `isRelatedTo`, `itemReviewed` and the like do not.
_WAYS_IN = ("@graph", "mainEntity", "mainContentOfPage", "object")
_MAX_DEPTH = 8
_MAX_STEPS = 500_000


def prefer[T](candidates: list[T], wanted: Callable[[T], object]) -> list[T]:
    return [candidate for candidate in candidates if wanted(candidate)] or candidates


class Catalogue:
    """A page's nodes, with `@id` references followed."""

    def __init__(self, markup: Markup, url: str) -> None:
        self._markup = markup
        self._url = url
        self._steps = 0
        self._by_id: Node = {}
        self._listing = False
        pending = list(markup.json_ld)
        while pending:
            item = pending.pop()
            if isinstance(item, list):
                pending.extend(item)
            elif isinstance(item, dict):
                pending.extend(item.values())
                self._listing |= bool(terms(item, "@type") & {"itemlist", "collectionpage"})
                if isinstance(item.get("@id"), str):
                    self._by_id.setdefault(item["@id"], {}).update(item)

    def children(self, node: Node, name: str) -> list[Node]:
        found: list[Any] = []
        for item in values(node, name):
            # PHP writes a list with a gap in it as an object with numbers for keys.
            numbered = isinstance(item, dict) and all(key.isdigit() for key in item)
            found += item.values() if numbered else item if isinstance(item, list) else [item]
        nodes = ({"@id": item} if isinstance(item, str) else item for item in found)
        return [self._described(node) for node in nodes if isinstance(node, dict)]

    def _described(self, node: Node) -> Node:
        # Templates give one id to many offers, so a node's own prices are never mixed with its namesakes'.
        if not node.keys() & {"price", "lowPrice", "priceSpecification"}:
            node = {**self._by_id.get(str(node.get("@id")), {}), **node}
        # References let a small page spell out a huge graph, so every value reached is counted.
        self._steps += 1 + sum(len(value) if isinstance(value, list | dict) else 1 for value in node.values())
        if self._steps > _MAX_STEPS:
            raise NoPriceError("several_products")
        return node

    def is_here(self, node: Node, *, exactly: bool = False) -> bool:
        """Whether a node links to this page; `exactly`, to the variant that the page's query selects."""
        pages = [self._url] if exactly else [self._url, *self._markup.canonical]
        return any(self._same_page(link, page, exactly) for link in self._links(node) for page in pages)

    def _links(self, node: Node) -> list[str]:
        links = [text(part, "url") for part in (node, *self.children(node, "offers"))]
        return [link for link in (*links, text(node, "mainEntityOfPage")) if link and link[0] != "#"]

    def _same_page(self, link: str, page: str, exactly: bool) -> bool:
        try:
            one, other = urlsplit(urljoin(self._url, link)), urlsplit(urljoin(self._url, page))
        except ValueError:
            return False
        query, page_query = dict(parse_qsl(one.query)), dict(parse_qsl(other.query))
        if exactly:
            return bool(query) and query.items() <= page_query.items()
        same_path = unquote(one.path).rstrip("/") == unquote(other.path).rstrip("/")
        return same_path and all(page_query.get(key, value) == value for key, value in query.items())

    def main_product(self) -> list[Node]:
        """Every description of the page's own product, JSON-LD first. Empty if the page has none."""
        json_ld, microdata = (
            [product for product in self._products({"@graph": nodes}, 0) if not self._is_elsewhere(product)]
            for nodes in (self._markup.json_ld, self._markup.microdata)
        )
        everything = json_ld + microdata
        headings = {_words(heading) for heading in self._markup.headings}
        chosen = [p for p in everything if p.get("@main") or self.is_here(p) or _name(p) in headings]
        chosen = prefer(chosen or json_ld or microdata, lambda product: _name(product) in headings)
        if len(_names(chosen)) > 1 and (groups := [p for p in chosen if "productgroup" in terms(p, "@type")]):
            variants = [product for product in chosen if self._family(product)]
            chosen = [{"hasVariant": variants, **group} for group in groups] if len(groups) == 1 else groups
        if len(_names(chosen)) > 1 and len(families := set(map(self._family, chosen))) == 1 and all(families):
            return [{"name": self._markup.headings or text(chosen[0], "name"), "hasVariant": chosen}]
        names = _names(chosen)
        if len(names) > 1:
            names = self._name_in_title(names)
        if len(names) > 1 or (not names and len(chosen) > 2) or (self._listing and not chosen):
            raise NoPriceError("several_products")
        picked = set(map(id, chosen))
        namesakes = [p for p in everything if _name(p) in names and id(p) not in picked]
        return [p for p in chosen if _name(p) in names or not _name(p)] + namesakes

    def _name_in_title(self, names: set[str]) -> set[str]:
        """The name that a title starts with, as in "Kettle | Shop". "Kettle or Toaster?" names neither."""
        titles = [*self._markup.headings, self._markup.title]
        leads = {_words(re.split(r" [-–—|:·] |\|", title)[0]) for title in titles}
        return names & leads or names

    def _family(self, product: Node) -> str:
        groups = (
            text(group, "@id") or text(group, "name") for group in self.children(product, "isVariantOf")
        )
        return text(product, "inProductGroupWithID") or next(groups, "")

    def _is_elsewhere(self, product: Node) -> bool:
        """A teaser: it links to another page, and this page's titles do not name it."""
        titles = _words(" ".join([*self._markup.headings, self._markup.title]))
        named = _name(product) and _name(product) in titles
        return bool(titles and self._links(product) and not named and not self.is_here(product))

    def _products(self, node: Node, depth: int) -> Iterator[Node]:
        if terms(node, "@type") & _PRODUCTS:
            yield node
        elif depth < _MAX_DEPTH:
            if terms(node, "@type") & {"offer", "aggregateoffer"}:
                yield from ({"offers": node, **item} for item in self.children(node, "itemOffered"))
            for way in _WAYS_IN:
                for child in self.children(node, way):
                    yield from self._products({**child, "@main": way == "mainEntity"}, depth + 1)


def _words(written: str) -> str:
    return " ".join(re.findall(r"[\w+]+", written[:1000].casefold()))


def _name(product: Node) -> str:
    return _words(text(product, "name"))


def _names(products: list[Node]) -> set[str]:
    return set(map(_name, products)) - {""}
