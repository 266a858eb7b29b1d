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

_MESSAGES: dict[NoteCode, str] = {
    "invalid_url": "This is not a web address. Give an http or https URL with no login in it.",
    "address_refused": "{0} is not a public address. Allow it in HYPERFRAMES_COMPETITIVE_ALLOW_HOSTS.",
    "robots_disallowed": "The site's robots.txt does not allow this page to be read.",
    "unreachable": "The site could not be reached, or its answer was broken.",
    "timeout": "The site did not answer in time.",
    "http_error": "The site answered with HTTP status {0}.",
    "too_many_redirects": "The page redirects too many times.",
    "too_large": "The page is larger than {0}.",
    "not_html": "This is not a web page. Give the address of the product's page.",
    "no_price": "The page states no price in its structured data.",
    "ambiguous_price": "The page's price is unclear or contradictory ({0}), so none is reported.",
    "several_products": "The page lists several products. Give the address of one product's page.",
    "no_currency": "The page does not say which currency its price is in, so it is not converted.",
    "no_rate": "There is no ECB rate for {0}, so the price is not converted.",
}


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


class Rates(BaseModel):
    """One day's ECB reference rates."""

    day: date
    per_euro: dict[str, Decimal]


class Comparison(BaseModel):
    """Each page asked for is in `competitors`, in `notes` or in both, in the order asked."""

    competitors: list[Competitor]
    notes: list[Note]
    rates: Rates | None = Field(
        default=None, description="For converting later, if no currency was asked for."
    )


class NoPriceError(Exception):
    """A page gives no price. It becomes a note, never a failed run."""

    def __init__(self, code: NoteCode, detail: str | None = None) -> None:
        super().__init__(code)
        self.code = code
        self.detail = detail


def note(url: str, code: NoteCode, detail: str | None = None) -> Note:
    return Note(url=url, code=code, detail=detail, message=_MESSAGES[code].format(detail))
