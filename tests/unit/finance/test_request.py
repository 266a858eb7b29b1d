"""Options that cannot be right."""

import pytest
from pydantic import ValidationError

from hyperframes.agents.finance.request import Request


@pytest.mark.parametrize("field", ["currency", "file_currency"])
def test_an_unknown_currency_is_refused(field):
    with pytest.raises(ValidationError, match="GPB is not a currency"):
        Request(**{field: "gpb"})


@pytest.mark.parametrize(
    ("rate", "message"),
    [("0", "the rate must be a number above 0"), ({"2024-05": "x"}, "the rate for 2024-05 must be")],
)
def test_a_bad_rate_gets_one_complaint(rate, message):
    with pytest.raises(ValidationError, match=message) as caught:
        Request(exchange_rates={"USD": rate})
    assert [error["loc"] for error in caught.value.errors()] == [("exchange_rates", "USD")]
