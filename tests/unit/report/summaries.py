"""Finance summaries to report on, built so that their parts add up."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from html import unescape
from io import BytesIO
from pathlib import Path

from markdown_it import MarkdownIt
from pypdf import PdfReader

from hyperframes.agents.report.compose import Occasion
from hyperframes.agents.report.edition import publish
from hyperframes.agents.report.inputs import Request

FRAME_ID = "HF-20241001-report-7f3a9c2e41d86b05a1c4e9f2"
OCCASION = Occasion(FRAME_ID, datetime(2024, 10, 1, 9, 30, tzinfo=UTC))


def shares(totals, rows=1):
    return [{"name": name, "total": total, "rows": rows} for name, total in totals.items()]


def spend_of(vendors, **more):
    """A summary of a ledger with one row for each vendor."""
    total = f"{sum(map(Decimal, vendors.values())):f}"
    count = len(vendors)
    ledger = {
        "role": "ledger",
        "name": "ledger.csv",
        "sha256": "ab12" * 16,
        "columns": {"date": "Paid on", "vendor": "Supplier", "amount": " Gross "},
        "date_order": "dmy",
        "rows": count,
        "counted": count,
        "excluded": 0,
        "unreadable_rows": 0,
        "quality_score": 1.0,
    }
    spend = {
        "rows": count,
        "total": total,
        "first_date": "2024-09-02",
        "last_date": "2024-09-30",
        "by_month": shares({"2024-09": total}, count),
        "vendors": count,
        "top_vendors": shares(vendors),
    }
    return {"currency": "GBP", "spend": spend, "quality_score": 1.0, "files": [ledger], **more}


def change(name, previous, current):
    difference = Decimal(current) - Decimal(previous)
    ratio = float(difference / abs(Decimal(previous))) if Decimal(previous) else None
    return {"name": name, "previous": previous, "current": current, "change": str(difference), "ratio": ratio}


def note(code, level="warning", file="ledger", **params):
    return {"code": code, "file": file, "level": level, "params": params, "message": "Finance's own words."}


def campaign():
    """A request that has every section."""
    vendors = {
        "Larkfield Media": "4000000.10",
        "杭州青岚文化传媒有限公司": "1500000.20",
        "Sundgård": "-500.05",
    }
    finance = spend_of(
        vendors,
        campaign_id="PROMO-2024-SUMMER",
        roi=0.4547,
        budget={"amount": "6000000.00", "remaining": "500499.75", "used": 0.9166},
        notes=[note("repeated_rows", count=1, total="1200.00")],
        revenue={
            "rows": 30,
            "total": "8000000.00",
            "first_date": "2024-07-01",
            "last_date": "2024-09-30",
            "by_month": shares(
                {"2024-07": "2000000.00", "2024-08": "3500000.00", "2024-09": "2500000.00"}, 10
            ),
            "by_region": shares({"Canada": "5000000.00", "": "3000000.00"}, 15),
            "orders": 25,
            "average_order_value": "320000.00",
            "customers": {"count": 20, "repeat_buyers": 5, "repeat_rate": 0.25, "repeat_total": "2000000.00"},
        },
        comparison={
            "period": "2024-09",
            "previous_period": "2024-08",
            "total": change("", "5000000.00", "5499500.25"),
            "by_vendor": [
                change("杭州青岚文化传媒有限公司", "0.00", "1500000.20"),
                change("Larkfield Media", "5000000.00", "4000000.10"),
            ],
            "other_vendors": change("", "0.00", "-500.05"),
        },
    )
    competitors = [
        {"url": "https://a.example/pack", "name": "Traverse 38", "price": "98.99", "currency": "GBP"},
        {
            "url": "https://b.example/rucksack",
            "name": "Summit 40",
            "price": "120.00",
            "list_price": "150.00",
            "currency": "EUR",
            "converted_price": "100.25",
            "converted_currency": "GBP",
            "rate_date": "2024-09-30",
        },
    ]
    dead = {"url": "https://c.example/gone", "code": "http_error", "detail": "404", "message": "Not found."}
    return {"finance": finance, "competitive": {"competitors": competitors, "notes": [dead]}}


def publish_all(request, templates=Path("no-templates"), **occasion):
    return publish(Request.model_validate(request), replace(OCCASION, **occasion), templates=templates).files


def pages(pdf):
    """Each page's text, without the white space that line breaks and kerning make unpredictable."""
    return [squeeze(page.extract_text()) for page in PdfReader(BytesIO(pdf)).pages]


def squeeze(text):
    return re.sub(r"[\s\u200b]", "", text)


def texts(files):
    """What a reader sees in each format."""
    rendered = MarkdownIt("gfm-like", {"linkify": False}).render(files["report.md"].decode())
    bodies = [rendered, files["report.html"].decode().split("</head>")[-1]]
    return [
        "".join(pages(files["report.pdf"])),
        *(squeeze(unescape(re.sub("<[^>]*>", "", b))) for b in bodies),
    ]


def assert_shown(files, *expected):
    for text in texts(files):
        assert [item for item in expected if squeeze(item) not in text] == []
