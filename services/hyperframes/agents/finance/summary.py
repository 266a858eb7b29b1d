"""What the finance agent answers: figures and notes, never invoice rows.

Money is an exact decimal string in the report's currency. Every list is bounded, and what a list leaves
out is given as an exact remainder, so that the parts always add up to the total.
"""

from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, Field

Money = Annotated[str, Field(pattern=r"^-?[0-9]+\.[0-9]{2,}$")]
FileRole = Literal["ledger", "previous_ledger", "orders"]
Problem = Literal[
    "amount_missing",
    "amount_unreadable",
    "date_unreadable",
    "date_missing",  # Only where a period or an exchange rate needs the date.
    "extra_cells",  # More cells than the header, so they may have shifted.
    "unclear_total",  # It looks like a total but does not add up.
    "not_a_record",  # Not a JSON object.
]

# Each code is followed by the parameters that its note carries.
NoteCode = Literal[
    "unreadable_rows",  # count; the lines and reasons are in the file's `unreadable`
    "repeated_rows",  # count, total: exact repeats of an earlier row, counted
    "negative_rows",  # count, total: credits and refunds, counted
    "voided_rows",  # count, total: left out
    "other_side_rows",  # count, total: income in a ledger, or expense among orders, left out
    "transfer_rows",  # count, total: payments of bills, card repayments and closing entries, left out
    "left_out_rows",  # count, total: of a kind that `leave_out` names
    "outlays_reversed",  # count, total: cheques that the file writes as negative beside its bills, counted
    "breakdown_rows",  # count, total: parts of another row, left out
    "signs_reversed",  # the file writes spend, or revenue, as negative
    "negative_total",  # total
    "totals_reconciled",  # count: total rows in the file, left out, that agree with the rows
    "totals_differ",  # count, and for the first of them: line, stated, computed
    "balance_rows",  # count: opening, closing or carried balances, left out
    "footer_rows",  # count, lines: undated figures below the table, left out
    "credits_negated",  # count, total, column: positive amounts that the column calls credits, subtracted
    "amounts_scaled",  # unit: the header or title gives amounts in thousands, cents or the like
    "outside_period",  # count, total, period
    "other_campaigns",  # count, total, campaign
    "undated_rows",  # count, total: counted, but in no month
    "missing_vendor",  # count, total
    "missing_category",  # count, total
    "similar_vendors",  # count (of groups), names (of the largest group): not merged
    "vendors_merged",  # count (of rows renamed by vendor_aliases)
    "currency_converted",  # count, currency, original_total, total, rates ("ecb" or "own")
    "tax_mismatch",  # count, lines: net plus tax is not gross
    "tax_rate_mismatch",  # count, lines: the tax is not the stated rate of net, or the rate is implausible
    "partial_period",  # period, first_date, last_date: the file covers only part of the period
    "no_previous_period",  # period: nothing to compare with
    "periods_differ",  # spend_first, spend_last, revenue_first, revenue_last: the ROI spans unlike dates
    "sheets_skipped",  # names: sheets with data that were not read
]


class Note(BaseModel):
    """Something that a reader should know. `message` is the English wording of code and parameters."""

    code: NoteCode
    file: FileRole
    level: Literal["info", "warning"]
    params: dict[str, int | str | list[int] | list[str]]
    message: str


class Share(BaseModel):
    """One vendor, category, region or month (`2024-06`). The name is empty for rows that give none."""

    name: str
    total: Money
    rows: int


class Remainder(BaseModel):
    """Everything that a list of shares leaves out."""

    count: int
    total: Money
    rows: int


class Figures(BaseModel):
    rows: int
    total: Money
    first_date: date | None
    last_date: date | None
    by_month: list[Share] = Field(description="In date order, with undated rows last.")
    other_months: Remainder | None = Field(description="Months before the latest 240.")


class Spend(Figures):
    vendors: int
    top_vendors: list[Share] = Field(description="Largest first. Empty if the file has no vendor column.")
    other_vendors: Remainder | None
    categories: int
    by_category: list[Share] = Field(description="Largest first. Empty if the file has no category column.")
    other_categories: Remainder | None
    net_total: Money | None
    tax_total: Money | None


class Customers(BaseModel):
    count: int
    repeat_buyers: int = Field(description="Customers with more than one order.")
    repeat_rate: float
    repeat_total: Money = Field(description="Revenue from repeat buyers.")
    rows_without_customer: int
    top: list[Share]


class Revenue(Figures):
    by_region: list[Share]
    other_regions: Remainder | None
    orders: int = Field(description="Distinct order ids, cancellations included; rows if there is no id.")
    average_order_value: Money | None = Field(description="Of the orders with a positive total.")
    refund_rows: int
    refund_total: Money
    customers: Customers | None


class Change(BaseModel):
    name: str
    current: Money
    previous: Money
    change: Money
    ratio: float | None = Field(description="change / |previous|; null if previous is zero.")


class Comparison(BaseModel):
    period: str
    previous_period: str
    partial: bool = Field(description="Whether either period is only partly covered; a note says which.")
    total: Change
    by_vendor: list[Change] = Field(description="Largest change, up or down, first.")
    other_vendors: Change | None
    by_category: list[Change]
    other_categories: Change | None


class Period(BaseModel):
    label: str
    start: date
    end: date


class Budget(BaseModel):
    amount: Money
    remaining: Money
    used: float | None = Field(description="spend / budget")


class UnreadableRow(BaseModel):
    line: int
    reason: Problem


class FileReading(BaseModel):
    """How one file was read. `rows` is `counted + excluded + unreadable_rows`; empty lines are not rows."""

    role: FileRole
    name: str
    sha256: str
    sheets: list[str]
    header_line: int | None
    columns: dict[str, str] = Field(description="The header used for each of date, vendor, amount, ...")
    date_order: Literal["dmy", "mdy", "ymd"] | None
    decimal_mark: Literal[".", ","]
    rows: int
    counted: int
    excluded: int
    unreadable_rows: int
    unreadable: list[UnreadableRow] = Field(description="The first 200; data.csv has them all.")
    quality_score: float


class Summary(BaseModel):
    version: Literal[1] = 1
    currency: str
    campaign_id: str | None
    test_data: bool
    source: str | None = Field(description="The configured source that was read; null for an upload.")
    period: Period | None
    spend: Spend
    revenue: Revenue | None
    roi: float | None = Field(description="(revenue - spend) / spend, to four places.")
    budget: Budget | None
    comparison: Comparison | None
    quality_score: float
    files: list[FileReading]
    notes: list[Note]
