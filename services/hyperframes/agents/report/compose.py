"""Put a report together from the agents' summaries. No I/O and no clock."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hyperframes.agents.report.document import Block, Fact, Figures, Report, Section, Table
from hyperframes.agents.report.highlights import at_a_glance, customer_figures, figures
from hyperframes.agents.report.inputs import Competitive, Finance, Request
from hyperframes.agents.report.quality import quality, sources
from hyperframes.agents.report.rankings import Ranking, changes
from hyperframes.agents.report.rivals import rivals
from hyperframes.agents.report.trend import trend
from hyperframes.agents.report.wording import Wording
from hyperframes.agents.report.written import unfounded, written_summary

_TOP = 10
_WHOLE = 12  # A list this short is shown whole, not cut for the sake of a row or two.
_APPENDIX = 50
_FULL_APPENDIX = 500


@dataclass(frozen=True)
class Occasion:
    """What the frame says about a report, as opposed to its payload."""

    frame_id: str
    anchor: datetime
    full_depth: bool = False
    cached_at: datetime | None = None


def compose(request: Request, occasion: Occasion, say: Wording) -> Report:
    finance = request.finance
    period, spend = finance.period, finance.spend
    days = say.days(period.start, period.end) if period else say.days(spend.first_date, spend.last_date)
    marks = [Fact(say("mark.test"), say("mark.test_text"))] if finance.test_data else []
    if occasion.cached_at:
        marks.append(Fact(say("mark.cached"), say("mark.cached_text", moment=say.moment(occasion.cached_at))))
    amounts = say("form.amounts", currency=finance.currency)
    return Report(
        language=say.language,
        title=say("title.campaign" if finance.campaign_id else "title.spend"),
        subtitle=" · ".join(filter(None, (finance.campaign_id, days))),
        prepared=f"{amounts} · {say('title.prepared', moment=say.moment(occasion.anchor))}",
        frame_id=occasion.frame_id,
        frame_label=say("title.frame"),
        figures=figures(finance, say),
        sections=[section for section in _sections(request, occasion, say) if section],
        marks=marks,
    )


def summarise(request: Request, occasion: Occasion) -> dict[str, Any]:
    """The content of `summary.json`: all of finance's summary, the competitors, and how to audit them."""
    competitive = (request.competitive or Competitive()).model_dump(mode="json")
    prose = request.written_summary
    written = (
        {} if prose is None else {"written_summary": None if unfounded(prose, request.finance) else prose}
    )
    return {
        **request.finance.model_dump(mode="json"),
        **written,
        "version": 1,
        "frame_id": occasion.frame_id,
        "anchor_timestamp": occasion.anchor.isoformat(),
        "cached_at": occasion.cached_at.isoformat() if occasion.cached_at else None,
        "competitors_compared": bool(competitive["competitors"] or competitive["notes"]),
        "competitors": competitive["competitors"],
        "competitor_notes": competitive["notes"],
    }


def _sections(request: Request, occasion: Occasion, say: Wording) -> Iterator[Section | None]:
    finance = request.finance
    rankings = _rankings(finance)
    yield at_a_glance(finance, say)
    yield written_summary(request.written_summary, finance, say)
    yield trend(finance, say)
    for name in ("vendors", "categories"):
        if name in rankings:
            yield Section(name, say(f"table.{name}"), [_top(rankings[name], say)])
    if finance.comparison:
        yield changes(finance.comparison, say, _TOP)
    if revenue := finance.revenue:
        profile = customer_figures(revenue, say)
        blocks: list[Block] = [Figures(profile)] if profile else []
        blocks += [_top(rankings["regions"], say)] if "regions" in rankings else []
        days = say.days(revenue.first_date, revenue.last_date)
        yield Section("customers", say("table.customers"), blocks, days) if blocks else None
    yield rivals(request, say, routed=occasion.full_depth)
    yield quality(finance, say)
    yield sources(finance, occasion.frame_id, say)
    for name, ranking in rankings.items():
        if len(ranking.shares) > _WHOLE:
            table = ranking.table(say, _FULL_APPENDIX if occasion.full_depth else _APPENDIX, bars=False)
            yield Section(f"{name}-appendix", say(f"table.{name}_appendix"), [table])


def _top(ranking: Ranking, say: Wording) -> Table:
    return ranking.table(say, _WHOLE if len(ranking.shares) <= _WHOLE else _TOP)


def _rankings(finance: Finance) -> dict[str, Ranking]:
    spend = finance.spend
    rankings = {
        "vendors": Ranking("vendor", spend.top_vendors, spend.other_vendors, spend),
        "categories": Ranking("category", spend.by_category, spend.other_categories, spend),
    }
    if revenue := finance.revenue:
        rankings["regions"] = Ranking("region", revenue.by_region, revenue.other_regions, revenue)
    return {name: ranking for name, ranking in rankings.items() if ranking.shares}
