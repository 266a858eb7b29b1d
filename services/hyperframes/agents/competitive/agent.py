"""The competitive agent. Its libraries load with the first page, so it starts and idles lightly."""

import os
import time
from contextlib import aclosing

from pydantic import BaseModel, Field

from hyperframes.agents.competitive.comparison import Comparison
from hyperframes.sdk import Agent, BadInputError, Context

MAX_PAGES = 100

agent = Agent("competitive-agent")


class Request(BaseModel):
    target_urls: list[str] | None = Field(default=None, description="Product pages, one product each.")
    currency: str | None = Field(default=None, description="The ISO code to convert prices to.")


@agent.skill
async def compare(request: Request, ctx: Context) -> Comparison:
    """Read each page's product name and price. A page that gives none becomes a note."""
    urls = list(dict.fromkeys(url.strip() for url in request.target_urls or [] if url.strip()))
    if not urls:
        return Comparison(competitors=[], notes=[])
    if len(urls) > MAX_PAGES:
        raise BadInputError(f"{len(urls)} competitor pages were given; give at most {MAX_PAGES} a run")

    from hyperframes.agents.competitive import addresses, amounts, fetching, survey

    currency = amounts.currency_code(request.currency or "")
    if request.currency and not currency:
        raise BadInputError(
            f"{request.currency[:20]!r} is not a currency; give an ISO code such as GBP or CNY"
        )
    today = ctx.frame.anchor_timestamp.date()
    transport = addresses.GuardedTransport(addresses.allowed_hosts(os.environ.get(addresses.ALLOW_HOSTS, "")))
    ctx.progress("Reading competitors' pages")
    started = time.monotonic()
    async with aclosing(fetching.Fetcher(transport, fetching.Limits())) as fetcher:
        visits = await survey.visit_all(urls, fetcher, today=today, currency=currency)
    ctx.set_metadata("source_latency_ms", round((time.monotonic() - started) * 1000))
    if digests := [visit.sha256 for visit in visits if visit.sha256]:
        ctx.add_step("source_fetch", data="\n".join(digests).encode())
    comparison = survey.tabulate(visits, today=today, currency=currency)
    if any(competitor.rate_date for competitor in comparison.competitors):
        ctx.add_step("currency_convert", data=comparison.model_dump_json().encode())
    return comparison
