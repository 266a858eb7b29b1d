"""The section on competitors' prices."""

from decimal import ROUND_HALF_UP, Decimal

from babel.numbers import get_currency_precision

from hyperframes.agents.report.axis import Axis
from hyperframes.agents.report.document import Block, Column, Note, Notes, Row, Section, Table
from hyperframes.agents.report.inputs import Competitive, Competitor, PageNote, Request
from hyperframes.agents.report.wording import NOTHING, Wording, number

_MAX_CHARACTERS = 160


def converted(reply: Competitive, currency: str) -> Competitive:
    """Convert the prices that were fetched before the ledger had said what the report's currency is."""
    if (rates := reply.rates) is None:
        return reply
    reply = reply.model_copy(deep=True)
    unit = Decimal(1).scaleb(-get_currency_precision(currency))
    for rival in reply.competitors:
        if rival.currency is None:
            continue
        prices = [rival.price, rival.high_price]
        if rival.currency != currency:
            if missing := [code for code in (rival.currency, currency) if not rates.per_euro.get(code)]:
                reply.notes.append(_no_rate(rival.url, missing[0]))
                continue
            to, of = rates.per_euro[currency], rates.per_euro[rival.currency]
            prices = [price and (price * to / of).quantize(unit, ROUND_HALF_UP) for price in prices]
            rival.rate_date = rates.day
        rival.converted_price, rival.converted_high_price = prices
        rival.converted_currency = currency
    return reply


def _no_rate(url: str, currency: str) -> PageNote:
    message = f"There is no exchange rate for {currency}, so the price is not converted."
    return PageNote(url=url, code="no_rate", detail=currency, message=message)


def rivals(request: Request, say: Wording, *, routed: bool) -> Section | None:
    """`routed` is whether the comparison was asked of the competitive agent at all."""
    reply = request.competitive or Competitive()
    blocks: list[Block] = [_prices(reply.competitors, say)] if reply.competitors else []
    notes = []
    if days := sorted({rival.rate_date for rival in reply.competitors if rival.rate_date}):
        notes.append(Note(say("rival.rates", days=map(say.day, days))))
    for note in reply.notes:
        text = say.known(f"page.{note.code}", {"detail": note.detail}, otherwise=note.message)
        notes.append(Note(say("form.labelled", label=_shorten(note.url), text=text), "warning"))
    if request.competitor_urls and not blocks and not notes:
        why = "rival.no_answer" if routed else "rival.not_routed"
        notes.append(Note(say(why, count=len(request.competitor_urls)), "warning"))
    if notes:
        blocks.append(Notes(notes))
    return Section("competitors", say("rival.title"), blocks) if blocks else None


def _prices(competitors: list[Competitor], say: Wording) -> Table:
    def price(low: Decimal | None, high: Decimal | None = None, currency: str | None = None) -> str:
        if low is None:
            return NOTHING
        amount = number(low) if high is None else say("rival.range", low=number(low), high=number(high))
        return f"{amount} {currency}" if currency else amount

    # Only prices in the report's currency may share an axis.
    comparable = [_in_currency(rival, say.currency) for rival in competitors]
    axis = Axis.spanning(low for low, _ in comparable if low is not None)
    on_sale = any(rival.list_price is not None for rival in competitors)
    rows = [
        Row(
            [
                _shorten(rival.name or rival.url),
                *([price(rival.list_price, None, rival.currency)] if on_sale else []),
                price(rival.price, rival.high_price, rival.currency),
                price(low, high),
            ],
            bar=None if low is None else axis.bar(low),
            detail=_shorten(rival.url) if rival.name else "",
        )
        for rival, (low, high) in zip(competitors, comparable, strict=True)
    ]
    labels = [say("rival.usual")] if on_sale else []
    labels += [say("rival.price"), say("rival.converted", currency=say.currency)]
    columns = [Column(say("rival.product")), *(Column(label, numeric=True) for label in labels)]
    return Table(columns, rows, bars=True)


def _in_currency(rival: Competitor, currency: str) -> tuple[Decimal | None, Decimal | None]:
    if rival.currency == currency:
        return rival.price, rival.high_price
    if rival.converted_currency == currency:
        return rival.converted_price, rival.converted_high_price
    return None, None


def _shorten(text: str) -> str:
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "…"
