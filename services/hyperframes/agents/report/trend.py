"""The chart of spend and revenue over time."""

from collections import defaultdict
from datetime import date
from decimal import Decimal

from hyperframes.agents.report.axis import Axis
from hyperframes.agents.report.document import Chart, Group, Section, Tick, Value
from hyperframes.agents.report.inputs import Finance, Flow
from hyperframes.agents.report.wording import NOTHING, Wording, number

_MAX_GROUPS = 24


def trend(finance: Finance, say: Wording) -> Section | None:
    """By month, or by year past two years. A single month makes no chart."""
    flows = {"spend": finance.spend, **({"revenue": finance.revenue} if finance.revenue else {})}
    months = sorted({_month(share.name) for flow in flows.values() for share in flow.by_month if share.name})
    if len(months) < 2:
        return None
    if months[-1] - months[0] < _MAX_GROUPS:
        unit, width = "month", 1
        labels = {n: say.month(date(n // 12, n % 12 + 1, 1)) for n in range(months[0], months[-1] + 1)}
    else:
        unit, width = "year", 12
        labels = {year: str(year) for year in sorted({month // 12 for month in months})[-_MAX_GROUPS:]}

    totals = [_totals(flow, width) for flow in flows.values()]
    ticks = Axis.spanning(total[key] for total in totals for key in labels if key in total).ticks()
    axis = Axis(ticks[0], ticks[-1])

    def value(amount: Decimal | None) -> Value:
        if amount is None:
            return Value(NOTHING, "", axis.bar(Decimal(0)))
        return Value(number(amount), say.compact(amount), axis.bar(amount))

    chart = Chart(
        axis=say(f"trend.{unit}_axis"),
        series=[say(f"trend.{name}") for name in flows],
        groups=[Group(label, [value(total.get(key)) for total in totals]) for key, label in labels.items()],
        ticks=[Tick(say.compact(tick), axis.position(tick)) for tick in ticks],
    )
    left_out = sum(flow.rows for flow in flows.values()) - sum(
        share.rows
        for flow in flows.values()
        for share in flow.by_month
        if share.name and _month(share.name) // width in labels
    )
    caption = say("form.amounts", currency=say.currency)
    if left_out:
        caption += " · " + say("trend.left_out", count=left_out)
    return Section("trend", say(f"trend.{unit}{'_revenue' if finance.revenue else ''}"), [chart], caption)


def _month(name: str) -> int:
    year, month = name.split("-")
    return int(year) * 12 + int(month) - 1


def _totals(flow: Flow, width: int) -> dict[int, Decimal]:
    totals: dict[int, Decimal] = defaultdict(Decimal)
    for share in flow.by_month:
        if share.name:
            totals[_month(share.name) // width] += share.total
    return totals
