"""The demo's data: a summer campaign of an invented maker of outdoor gear, and three invented rival shops.

The files are the same on every run. Amounts are drawn in whole cents, so they are exact.
"""

import csv
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from typing import Any

__all__ = ["Samples", "serve_competitors", "write_samples"]

_SEED = 2024
_QUARTER = (date(2024, 7, 1), date(2024, 9, 30))
_PREVIOUS_QUARTER = (date(2024, 4, 1), date(2024, 6, 30))

# Vendor, category, and roughly the thousands of dollars spent in this quarter and in the previous one.
_VENDORS = (
    ("Larkfield Media Group", "Television and video", 940, 610),
    ("Quillon Search Partners", "Search and social", 720, 665),
    ("Brindlewood Studios", "Creative production", 505, 590),
    ("Tamarack Lane Outdoor", "Outdoor advertising", 470, 280),
    ("Fennimore Social", "Search and social", 425, 350),
    ("Halcyon Reach Streaming", "Television and video", 380, 0),
    ("Marlowe & Pike Events", "Events and sponsorship", 345, 410),
    ("杭州青岚文化传媒有限公司", "Search and social", 290, 175),
    ("Ostrander Retail Displays", "In-store displays", 265, 240),
    ("Copperleaf Creators", "Creator partnerships", 240, 150),
    ("Vellacourt Printworks", "In-store displays", 175, 205),
    ("Atelier Brumelle", "Creative production", 160, 140),
    ("Wrenhaven Trail Series", "Events and sponsorship", 150, 95),
    ("Sundgård Freight", "Logistics", 135, 130),
    ("Ashgrove Insight", "Research", 110, 160),
    ("Pinecrest Signal Audio", "Creator partnerships", 95, 70),
    ("Kestrel Row Translations", "Creative production", 45, 40),
    ("Dunmarrow Mailing", "Logistics", 0, 185),
)
# Region, and its weight among the customers.
_REGIONS = {
    "United States": 38,
    "Canada": 13,
    "Germany": 12,
    "United Kingdom": 11,
    "China": 9,
    "Japan": 7,
    "Australia": 6,
    "France": 4,
}


@dataclass(frozen=True)
class Samples:
    """What `campaign-report` needs: its files by input name, and the rest of its input."""

    files: dict[str, Path]
    input: dict[str, Any]


def write_samples(folder: Path) -> Samples:
    """Write a quarter's ledger, the previous quarter's, and the quarter's orders into `folder`."""
    random = Random(_SEED)
    tables = {
        "ledger": _ledger(random, _QUARTER, [(name, kind, now) for name, kind, now, _ in _VENDORS]),
        "previous_ledger": _ledger(
            random, _PREVIOUS_QUARTER, [(name, kind, before) for name, kind, _, before in _VENDORS]
        ),
        "orders": _orders(random),
    }
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: folder / f"{name}.csv" for name in tables}
    for name, rows in tables.items():
        with files[name].open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    campaign = {"campaign_id": "PROMO-2024-SUMMER", "budget": 6_000_000}
    return Samples(files, {**campaign, "currency": "USD", "compare": "previous"})


def _ledger(
    random: Random, quarter: tuple[date, date], vendors: Sequence[tuple[str, str, int]]
) -> list[Sequence[object]]:
    invoices = []
    for name, category, thousands in vendors:
        count = 3 + thousands // 40 if thousands else 0
        for _ in range(count):
            cents = round(thousands * 100_000 / count * random.uniform(0.45, 1.55))
            invoices.append((_day(random, quarter), name, category, cents))
    for _, name, category, cents in random.sample(invoices, 3):  # Credit notes.
        invoices.append((_day(random, quarter), name, category, -cents // 5))
    rows = [
        (day, f"INV-{day:%y%m}-{number:04}", name, category, _dollars(cents), "USD")
        for number, (day, name, category, cents) in enumerate(sorted(invoices), start=1)
    ]
    rows.insert(40, rows[40])  # An invoice entered twice, for the report to point out.
    return [("Date", "Invoice Number", "Vendor", "Category", "Amount", "Currency"), *rows]


def _orders(random: Random) -> list[Sequence[object]]:
    regions = random.choices(list(_REGIONS), list(_REGIONS.values()), k=1100)
    orders = []
    for _ in range(1800):
        customer = int(len(regions) * random.random() ** 1.7)  # Some stockists come back often.
        orders.append((_day(random, _QUARTER), customer, round(random.lognormvariate(12.75, 0.7))))
    rows = [
        (f"SO-{number}", day, f"C{customer + 1001}", regions[customer], _dollars(cents), "USD")
        for number, (day, customer, cents) in enumerate(sorted(orders), start=50_001)
    ]
    return [("Order ID", "Order Date", "Customer ID", "Country", "Amount", "Currency"), *rows]


def _day(random: Random, quarter: tuple[date, date]) -> date:
    first, last = quarter
    day = first + timedelta(random.randint(0, (last - first).days))
    return day if day.weekday() < 5 else _day(random, quarter)


def _dollars(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)


def _pages() -> dict[str, str]:
    """One product page for each common way to publish a price: JSON-LD, microdata and OpenGraph."""
    product = {
        "@context": "https://schema.org",
        "@type": "Product",
        "name": "Ridgewren Traverse 38 L Pack",
        "offers": {"@type": "Offer", "price": "149.00", "priceCurrency": "USD"},
    }
    return {
        "/ridgewren/traverse-38": _page(
            "Ridgewren", head=f'<script type="application/ld+json">{json.dumps(product)}</script>'
        ),
        "/fellmark/summit-40": _page(
            "Fellmark",
            body="""<div itemscope itemtype="https://schema.org/Product">
<h1 itemprop="name">Fellmark Summit 40 Rucksack</h1>
<p itemprop="offers" itemscope itemtype="https://schema.org/Offer">
<meta itemprop="priceCurrency" content="USD">$<span itemprop="price">172.50</span></p></div>""",
        ),
        "/tarnholt/weekender-35": _page(
            "Tarnholt",
            head="""<meta property="og:type" content="product">
<meta property="og:title" content="Tarnholt Weekender 35">
<meta property="product:price:amount" content="119.95">
<meta property="product:price:currency" content="EUR">""",
        ),
    }


def _page(shop: str, *, head: str = "", body: str = "") -> str:
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{shop}</title>{head}</head>'
        f"<body>{body}<p>{shop} is an invented shop.</p></body></html>"
    )


class _Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        page = _pages().get(self.path)
        if page is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        body = page.encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keep requests out of the demo's progress display."""


@contextmanager
def serve_competitors() -> Iterator[list[str]]:
    """Serve the rival shops' product pages on a free loopback port, and yield their URLs."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Shop) as server:
        # Shutting down waits for the next poll, which by default is half a second away.
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True)
        thread.start()
        try:
            yield [f"http://127.0.0.1:{server.server_port}{path}" for path in _pages()]
        finally:
            server.shutdown()
            thread.join()
