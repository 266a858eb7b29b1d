"""What the `compare` skill answers. Notes are codes, so that a report can word them in any language."""

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

NoteCode = Literal[
    "invalid_url",
    "address_refused",
    "robots_disallowed",
    "unreachable",
    "timeout",
    "http_error",
    "too_many_redirects",
    "too_large",
    "not_html",
    "no_price",
    "ambiguous_price",
    "several_products",
    "no_currency",
    "no_rate",
]


class Competitor(BaseModel):
    """A page that gave a price."""

    url: str
    name: str | None = None
    price: Decimal = Field(description="What a buyer pays, in the page's currency; the low end of a range.")
    currency: str | None = None
    high_price: Decimal | None = Field(default=None, description="The high end, where the page has a range.")
    list_price: Decimal | None = Field(default=None, description="The usual price, during a sale.")
    converted_price: Decimal | None = None
    converted_high_price: Decimal | None = None
    converted_currency: str | None = None
    rate_date: date | None = Field(default=None, description="The day of the ECB rate, if one was used.")


class Note(BaseModel):
    """Why a page gave no price, or why its price was not converted."""

    url: str
    code: NoteCode
    detail: str | None = Field(default=None, description="A status, a currency or the like; never prose.")
    message: str = Field(description="The note in English, with its remedy if there is one.")


class Comparison(BaseModel):
    """Each page asked for is in `competitors`, in `notes` or in both, in the order asked."""

    competitors: list[Competitor]
    notes: list[Note]
