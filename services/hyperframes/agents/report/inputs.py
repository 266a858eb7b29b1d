"""What the report reads of the finance and competitive agents' replies.

Fields that are not declared here are kept, and pass through to `summary.json` and to users' templates.
"""

import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer

Money = Annotated[Decimal, PlainSerializer(lambda amount: f"{amount:f}", return_type=str)]
# A report is sent on, so a password in an address must not reach it.
Url = Annotated[str, AfterValidator(lambda url: re.sub(r"(?<=//)[^/?#]*@", "", url, count=1))]


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Share(_Open):
    name: str
    total: Money
    rows: int


class Remainder(_Open):
    count: int
    total: Money
    rows: int


class Flow(_Open):
    rows: int
    total: Money
    first_date: date | None = None
    last_date: date | None = None
    by_month: list[Share] = []
    other_months: Remainder | None = None


class Spend(Flow):
    vendors: int = 0
    top_vendors: list[Share] = []
    other_vendors: Remainder | None = None
    by_category: list[Share] = []
    other_categories: Remainder | None = None
    net_total: Money | None = None
    tax_total: Money | None = None


class Customers(_Open):
    count: int
    repeat_buyers: int
    repeat_rate: float
    repeat_total: Money
    rows_without_customer: int = 0


class Revenue(Flow):
    by_region: list[Share] = []
    other_regions: Remainder | None = None
    orders: int
    average_order_value: Money | None = None
    refund_rows: int = 0
    refund_total: Money = Decimal("0.00")
    customers: Customers | None = None


class Change(_Open):
    name: str
    current: Money
    previous: Money
    change: Money
    ratio: float | None = None


class Comparison(_Open):
    period: str
    previous_period: str
    partial: bool = False
    total: Change
    by_vendor: list[Change] = []
    other_vendors: Change | None = None
    by_category: list[Change] = []
    other_categories: Change | None = None


class Period(_Open):
    label: str
    start: date
    end: date


class Budget(_Open):
    amount: Money
    remaining: Money
    used: float | None = None


class UnreadableRow(_Open):
    line: int
    reason: str


class FileReading(_Open):
    role: str
    name: str
    sha256: str
    sheets: list[str] = []
    columns: dict[str, str]
    date_order: str | None = None
    decimal_mark: str = "."
    rows: int
    counted: int
    excluded: int
    unreadable_rows: int
    unreadable: list[UnreadableRow] = []
    quality_score: float


class FinanceNote(_Open):
    code: str
    file: str
    level: str
    params: dict[str, Any] = {}
    message: str


class Finance(_Open):
    currency: str
    campaign_id: str | None = None
    test_data: bool = False
    source: str | None = None
    period: Period | None = None
    spend: Spend
    revenue: Revenue | None = None
    roi: float | None = None
    budget: Budget | None = None
    comparison: Comparison | None = None
    quality_score: float
    files: list[FileReading] = []
    notes: list[FinanceNote] = []


class Competitor(_Open):
    url: Url
    name: str | None = None
    price: Money
    currency: str | None = None
    high_price: Money | None = None
    list_price: Money | None = None
    converted_price: Money | None = None
    converted_high_price: Money | None = None
    converted_currency: str | None = None
    rate_date: date | None = None


class PageNote(_Open):
    url: Url
    code: str
    detail: str | None = None
    message: str


class Rates(_Open):
    day: date
    per_euro: dict[str, Money]


class Competitive(_Open):
    competitors: list[Competitor] = []
    notes: list[PageNote] = []
    rates: Rates | None = Field(default=None, description="Sent if the currency was not yet known.")


class Request(BaseModel):
    finance: Finance = Field(description="The finance agent's summary.")
    competitive: Competitive | None = Field(default=None, description="Null if no comparison ran.")
    competitor_urls: list[Url] | None = Field(default=None, description="The pages that the user asked for.")
    language: str | None = Field(default=None, description="en (the default) or zh.")
    written_summary: str | None = Field(default=None, description="A model's prose, yet to be checked.")
