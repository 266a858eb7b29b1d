"""Visits the pages and gathers their prices into one comparison."""

import asyncio
import hashlib
from dataclasses import dataclass
from datetime import date

from hyperframes.agents.competitive.comparison import Comparison, Competitor, NoPriceError, Note, Rates, note
from hyperframes.agents.competitive.fetching import MAX_URL_LENGTH, Fetcher, Page
from hyperframes.agents.competitive.markup import read_markup
from hyperframes.agents.competitive.offers import Quote, quote_page
from hyperframes.agents.competitive.rates import convert, rates_on


@dataclass(frozen=True)
class Visit:
    url: str
    outcome: Quote | Note
    sha256: str | None


async def visit_all(urls: list[str], fetcher: Fetcher, *, today: date, currency: str | None) -> list[Visit]:
    # One page is parsed at a time: a tree takes many times the memory of its source.
    parsing = asyncio.Lock()

    def quote(page: Page) -> Quote:
        return quote_page(read_markup(page.body, page.content_type), page.url, today=today, currency=currency)

    async def visit(url: str) -> Visit:
        digest = None
        try:
            page = await fetcher.fetch(url)
            digest = hashlib.sha256(page.body).hexdigest()
            async with parsing:
                return Visit(url, await asyncio.to_thread(quote, page), digest)
        except NoPriceError as error:
            return Visit(url, note(url[:MAX_URL_LENGTH], error.code, error.detail), digest)

    return await asyncio.gather(*map(visit, urls))


def tabulate(visits: list[Visit], *, today: date, currency: str | None) -> Comparison:
    rates = rates_on(today)
    comparison = Comparison(competitors=[], notes=[], rates=None if currency else rates)
    for visit in visits:
        if isinstance(quote := visit.outcome, Note):
            comparison.notes.append(quote)
            continue
        competitor = Competitor(
            url=visit.url,
            name=quote.name,
            price=quote.low,
            currency=quote.currency,
            high_price=quote.high if quote.high > quote.low else None,
            list_price=quote.list_price,
        )
        comparison.competitors.append(competitor)
        comparison.notes += _add_conversion(competitor, currency, rates)
    return comparison


def _add_conversion(row: Competitor, target: str | None, rates: Rates) -> list[Note]:
    if row.currency is None:
        return [note(row.url, "no_currency")]
    if target == row.currency:
        row.converted_price, row.converted_high_price = row.price, row.high_price
    elif target:
        if missing := [code for code in (row.currency, target) if code not in rates.per_euro]:
            return [note(row.url, "no_rate", missing[0])]
        row.converted_price = convert(row.price, row.currency, target, rates)
        row.converted_high_price = row.high_price and convert(row.high_price, row.currency, target, rates)
        row.rate_date = rates.day
    row.converted_currency = target
    return []
