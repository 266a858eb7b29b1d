from decimal import Decimal

import pytest
from babel.numbers import format_currency
from hypothesis import given, settings
from hypothesis import strategies as st

from hyperframes.agents.competitive.amounts import read_amount
from hyperframes.agents.competitive.comparison import NoPriceError
from hyperframes.agents.competitive.markup import Displayed


@pytest.mark.parametrize(
    ("written", "currency", "language", "price", "code"),
    [
        ("98.99", "USD", "", "98.99", "USD"),
        ("100", "USD", "", "100.00", "USD"),
        ("19.9900", "EUR", "", "19.99", "EUR"),
        ("19.989999999999998", "EUR", "", "19.99", "EUR"),
        ("0.125", "USD", "", "0.125", "USD"),
        ("1.299,00", "EUR", "en", "1299.00", "EUR"),
        ("1,299.00", "EUR", "de", "1299.00", "EUR"),
        ("1\u202f299,5\xa0€", None, "", "1299.50", "EUR"),
        ("CHF 1’299.–", None, "", "1299.00", "CHF"),
        ("19,- €", None, "", "19.00", "EUR"),
        ("1,299", "USD", "", "1299.00", "USD"),
        ("￥１２,８００", "JPY", "", "12800", "JPY"),
        ("12.500", "KWD", "", "12.500", "KWD"),
        ("980.000₫", None, "", "980000", "VND"),
        ("Rs. 1,29,999.00", "INR", "", "129999.00", "INR"),
        ("&pound;5.50", None, "", "5.50", "GBP"),
        ("US $12.00", None, "", "12.00", "USD"),
        ("Now only $12", None, "", "12.00", None),
        (Displayed("1.299 €"), None, "de-DE", "1299.00", "EUR"),
        (Displayed("€1,299"), None, "en-IE", "1299.00", "EUR"),
        (Displayed("$ 19 . 99"), "USD", "", "19.99", "USD"),
    ],
)
def test_a_price_is_read_as_the_shop_meant_it(written, currency, language, price, code):
    amount = read_amount(written, currency, language)
    assert (str(amount.low), amount.currency) == (price, code)


@pytest.mark.parametrize("written", ["£10.00 – £24.50", "10-24.50", "10 to 24.50 GBP"])
def test_a_range_keeps_both_ends(written):
    amount = read_amount(written, "GBP", "")
    assert (amount.low, amount.high) == (10, Decimal("24.5"))


@pytest.mark.parametrize("written", ["Call for price", "0", "0.00", "NaN", "{{ price }}"])
def test_a_placeholder_is_no_price(written):
    assert read_amount(written, "USD", "") is None


@pytest.mark.parametrize(
    "written",
    [
        "1.299",
        "1,299",
        "19 99",
        "19€99",
        "-5.00",
        ".99",
        "1e3",
        "£5",
        "9.99 a month",
        "1.2.3",
        "20-10",
        "9" * 40,
    ],
)
def test_what_could_be_two_amounts_is_refused(written):
    with pytest.raises(NoPriceError, match="ambiguous_price"):
        read_amount(written, "EUR", "de")


@settings(derandomize=True, deadline=None)
@given(
    st.decimals("0.01", "9999999", places=2),
    st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "en_IN", "pt_BR", "sv_SE", "zh_CN", "nl_NL"]),
)
def test_any_locales_spelling_reads_back(price, locale):
    assert read_amount(format_currency(price, "EUR", locale=locale), "EUR", "").low == price


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0123456789.,' -–€$a²٣", max_size=14), st.text("denUS-_@.", max_size=6))
def test_any_text_is_a_positive_price_or_none(written, language):
    try:
        amount = read_amount(Displayed(written), None, language)
    except NoPriceError:
        return
    assert amount is None or 0 < amount.low <= amount.high
