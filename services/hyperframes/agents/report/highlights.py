"""What a reader takes in first: the headline figures and a few sentences about them."""

from collections.abc import Iterator

from hyperframes.agents.report.document import Figure, Note, Notes, Section, Tone
from hyperframes.agents.report.inputs import Finance, Revenue
from hyperframes.agents.report.quality import finding
from hyperframes.agents.report.rankings import fraction
from hyperframes.agents.report.wording import Wording, number, percent

# Findings that change what the headline figures mean, and so belong beside them.
_CAVEATS = ("unreadable_rows", "totals_differ", "partial_period", "periods_differ", "sheets_skipped")


def headline(finance: Finance, say: Wording) -> str:
    spend = finance.spend
    if finance.revenue:
        return say(
            "title.headline_revenue", spend=spend.total, revenue=finance.revenue.total, roi=finance.roi
        )
    return say("title.headline", spend=spend.total, rows=spend.rows)


def figures(finance: Finance, say: Wording) -> list[Figure]:
    """The four that matter most of those that this report has."""
    spend, revenue, budget = finance.spend, finance.revenue, finance.budget
    found = [Figure(say("figure.spend"), say.money(spend.total), say("figure.transactions", rows=spend.rows))]
    if revenue:
        orders = say("figure.orders", count=revenue.orders)
        tone: Tone = "plain" if not finance.roi else "good" if finance.roi > 0 else "bad"
        found.append(Figure(say("figure.revenue"), say.money(revenue.total), orders))
        found.append(Figure(say("figure.roi"), percent(finance.roi), say("figure.roi_note"), tone))
    if budget:
        note = say("figure.budget_note", amount=budget.amount)
        tone = "bad" if budget.remaining < 0 else "plain"
        found.append(Figure(say("figure.budget"), percent(budget.used), note, tone))
    if finance.comparison:
        total = finance.comparison.total
        note = say("figure.change_note", previous=total.previous)
        found.append(Figure(say("figure.change"), percent(total.ratio, signed=True), note))
    if spend.top_vendors:
        found.append(Figure(say("figure.vendors"), number(spend.vendors)))
    found.append(Figure(say("figure.quality"), percent(finance.quality_score)))
    return found[:4]


def customer_figures(revenue: Revenue, say: Wording) -> list[Figure]:
    found = []
    if customers := revenue.customers:
        anonymous = customers.rows_without_customer
        note = say("figure.anonymous", count=anonymous) if anonymous else ""
        found.append(Figure(say("figure.customers"), number(customers.count), note))
        note = say("figure.repeat_note", count=customers.repeat_buyers)
        found.append(Figure(say("figure.repeat"), percent(customers.repeat_rate), note))
    if revenue.average_order_value is not None:
        found.append(Figure(say("figure.order_value"), say.money(revenue.average_order_value)))
    if revenue.refund_rows:
        note = say("figure.refund_note", count=revenue.refund_rows)
        found.append(Figure(say("figure.refunds"), say.money(revenue.refund_total), note))
    return found


def at_a_glance(finance: Finance, say: Wording) -> Section | None:
    notes = [*_outcome(finance, say), *_largest(finance, say)]
    notes += [finding(note, say) for note in finance.notes if note.code in _CAVEATS]
    return Section("glance", say("point.title"), [Notes(notes)]) if notes else None


def _outcome(finance: Finance, say: Wording) -> Iterator[Note]:
    if finance.revenue and (gain := finance.revenue.total - finance.spend.total):
        if gain > 0:
            yield Note(say("point.gain", amount=gain), "good")
        else:
            yield Note(say("point.loss", amount=-gain), "bad")
    if budget := finance.budget:
        if budget.remaining >= 0:
            yield Note(say("point.within", remaining=budget.remaining, amount=budget.amount), "good")
        else:
            yield Note(say("point.over", excess=-budget.remaining, amount=budget.amount), "bad")
    if comparison := finance.comparison:
        change, previous = comparison.total.change, comparison.total.previous
        key = "point.up" if change > 0 else "point.down" if change < 0 else "point.level"
        yield Note(say(key, change=abs(change), previous=previous, period=comparison.previous_period))
    spend = finance.spend
    if spend.net_total is not None and spend.tax_total is not None:
        yield Note(say("point.tax", net=spend.net_total, tax=spend.tax_total))


def _largest(finance: Finance, say: Wording) -> Iterator[Note]:
    spend, revenue = finance.spend, finance.revenue
    for key, shares in (("point.vendor", spend.top_vendors), ("point.category", spend.by_category)):
        largest = next((share for share in shares if share.name), None)
        if largest and len(shares) > 1 and (share := fraction(largest.total, spend.total)):
            yield Note(say(key, name=largest.name, total=largest.total, share=share))
    if revenue and revenue.customers and (share := fraction(revenue.customers.repeat_total, revenue.total)):
        yield Note(say("point.repeat", total=revenue.customers.repeat_total, share=share))
