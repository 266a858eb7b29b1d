"""What the finance agent is asked."""

import json
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

from babel.numbers import is_currency
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from hyperframes.agents.finance.summary import FileRole
from hyperframes.sdk import Artifact

Role = Literal[
    "date", "vendor", "amount", "id", "category", "currency", "campaign", "status",
    "net", "tax", "tax_rate", "debit", "credit", "side", "id_total", "charge", "charge_2", "charge_3",
    "quantity", "unit_price", "discount", "discount_percent", "refund", "customer", "region",
]  # fmt: skip
Order = Literal["dmy", "mdy", "ymd"]


def _upper(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _or_empty(value: Any) -> Any:
    return {} if value is None else value


def _known(code: str) -> str:
    if not is_currency(code):
        raise ValueError(f"{code} is not a currency. Give an ISO 4217 code, such as GBP, EUR, USD or CNY")
    return code


def _one_complaint(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """A union would also complain of the form that was not meant."""
    try:
        return validate(value)
    except ValidationError as error:
        wrong = [e for e in error.errors() if len(e["loc"]) > 1]
        when, found = (f" for {wrong[0]['loc'][1]}", wrong[0]["input"]) if wrong else ("", value)
        raise ValueError(
            f"the rate{when} must be a number above 0 and below a billion, not {str(found)[:40]!r}"
        ) from error


# The contract states the looser type, so that "gbp" or a null gets as far as being tidied here.
Tidied = BeforeValidator(_or_empty, json_schema_input_type=dict[str, Any] | None)
Code = Annotated[str, Field(pattern="^[A-Z]{3}$"), BeforeValidator(_upper, json_schema_input_type=str)]
Currency = Annotated[Code, AfterValidator(_known)]
Rate = Annotated[Decimal, Field(gt=0, lt=10**9)]
Rates = Annotated[Rate | dict[str, Rate], WrapValidator(_one_complaint)]
Name = Annotated[str, Field(max_length=200)]
Cell = Annotated[str, Field(coerce_numbers_to_str=True)]
Values = Annotated[list[Cell], Field(max_length=10_000), BeforeValidator(_listed)]
ValuesByHeader = Annotated[dict[str, Values], Tidied]


class Layout(BaseModel):
    """What a file's own evidence may leave open."""

    model_config = ConfigDict(extra="forbid")

    columns: Annotated[dict[Role, str | None], Tidied] = Field(
        default={}, description="A header for a role; null for none."
    )
    date_order: Annotated[Order | None, BeforeValidator(_lower, json_schema_input_type=str | None)] = None
    decimal_mark: Literal[".", ","] | None = None
    signs: Literal["as_written", "reversed", "positive", "negative"] | None = None
    leave_out: ValuesByHeader = Field(
        default={}, description="For a header, the values whose rows do not count."
    )
    keep: ValuesByHeader = Field(
        default={}, description="For a header, the values whose rows need no question."
    )
    sheet: Annotated[list[str] | str | None, BeforeValidator(_listed)] = None
    file_currency: Currency | None = Field(default=None, description="Of rows that do not clearly name one.")


class Request(Layout):
    """The run's whole input. The layout fields describe the ledger; other agents' fields are ignored."""

    model_config = ConfigDict(extra="ignore")

    ledger: Artifact | None = None
    orders: Artifact | None = None
    previous_ledger: Artifact | None = None
    source: Name | None = None
    currency: Currency | None = None
    campaign_id: Name | None = None
    budget: Annotated[Decimal, Field(ge=0, lt=10**18)] | None = None
    period: Name | None = None
    scheduled_time: datetime | None = Field(default=None, description="What `last-month` counts from.")
    compare: Literal["previous"] | None = None
    vendor_aliases: Annotated[dict[str, str | list[str]], Tidied] = {}
    exchange_rates: dict[Code, Rates] | None = None  # A file may be in a unit that ISO does not list.
    layouts: Annotated[dict[Literal["orders", "previous_ledger"], Layout], Tidied] = {}

    @property
    def is_test(self) -> bool:
        return (self.campaign_id or "").strip().startswith("TEST")

    def layout_of(self, role: FileRole) -> Layout:
        """Other files share the ledger's spellings, and the previous ledger its columns too."""
        shared = {"date_order", "decimal_mark"} if role == "orders" else set(Layout.model_fields)
        own = self.layouts.get(role, Layout()) if role != "ledger" else Layout()
        if role == "previous_ledger":
            shared.remove("sheet")
        return Layout(**{name: getattr(self, name) for name in shared} | own.model_dump(exclude_unset=True))


def option(role: FileRole, name: str, value: object) -> str:
    """The exact JSON to add to the run's input to settle something about one file."""
    setting: dict[str, object] = {name: value}
    if role != "ledger":
        setting = {"layouts": {role: setting}}
    return json.dumps(setting, ensure_ascii=False)[1:-1]
