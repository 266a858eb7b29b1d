"""Tables of the largest vendors, categories, regions and changes.

What a table leaves out is shown as one row, so its rows always add up to its total.
"""

from dataclasses import dataclass
from decimal import Decimal

from hyperframes.agents.report.axis import Axis
from hyperframes.agents.report.document import Block, Column, Note, Notes, Row, Section, Table
from hyperframes.agents.report.inputs import Change, Comparison, Flow, Remainder, Revenue, Share
from hyperframes.agents.report.wording import NOTHING, Wording, number, percent


def fraction(part: Decimal, whole: Decimal) -> Decimal | None:
    """A share means nothing of a whole that is zero or negative."""
    return part / whole if whole > 0 else None


@dataclass(frozen=True)
class Ranking:
    noun: str
    shares: list[Share]
    remainder: Remainder | None
    whole: Flow

    def table(self, say: Wording, limit: int, *, bars: bool = True) -> Table:
        shown, hidden = self.shares[:limit], self.shares[limit:]
        axis = Axis.spanning(share.total for share in shown)

        def cells(name: str, rows: int, total: Decimal) -> list[str]:
            return [name, number(rows), number(total), percent(fraction(total, self.whole.total))]

        rows = [Row(cells(say.name(s.name), s.rows, s.total), axis.bar(s.total)) for s in shown]
        rest: list[Share | Remainder] = [*hidden, self.remainder] if self.remainder else [*hidden]
        if rest:
            label = say("table.others", count=len(hidden) + (self.remainder.count if self.remainder else 0))
            total = sum((part.total for part in rest), Decimal(0))
            rows.append(Row(cells(label, sum(part.rows for part in rest), total), style="rest"))
        rows.append(Row(cells(say("table.total"), self.whole.rows, self.whole.total), style="total"))
        amount = "trend.revenue" if isinstance(self.whole, Revenue) else "trend.spend"
        numbers = [Column(say(label), numeric=True) for label in ("table.rows", amount, "table.share")]
        return Table([Column(say(f"table.{self.noun}")), *numbers], rows, bars=bars)


def changes(comparison: Comparison, say: Wording, limit: int) -> Section:
    blocks: list[Block] = [Notes([Note(say("change.partial"), "warning")])] if comparison.partial else []
    lists = [
        ("category", comparison.by_category, comparison.other_categories),
        ("vendor", comparison.by_vendor, comparison.other_vendors),
    ]
    for noun, items, remainder in [entry for entry in lists if entry[1]] or lists[:1]:
        rest = [*items[limit:], *([remainder] if remainder else [])]
        blocks.append(_change_table(noun, items[:limit], rest, comparison.total, say))
    caption = say("change.caption", period=comparison.period, previous=comparison.previous_period)
    return Section("comparison", say("change.title"), blocks, caption)


def _change_table(noun: str, shown: list[Change], rest: list[Change], total: Change, say: Wording) -> Table:
    def cells(name: str, parts: list[Change]) -> list[str]:
        previous = sum((part.previous for part in parts), Decimal(0))
        current = sum((part.current for part in parts), Decimal(0))
        change = current - previous
        unmatched = say("change.new") if current else NOTHING
        ratio = percent(change / abs(previous), signed=True) if previous else unmatched
        return [name, number(previous), number(current), number(change, signed=True), ratio]

    axis = Axis.spanning(item.change for item in shown)
    rows = [Row(cells(say.name(item.name), [item]), axis.bar(item.change)) for item in shown]
    if rest:
        rows.append(Row(cells(say("change.others"), rest), style="rest"))
    rows.append(Row(cells(say("table.total"), [total]), style="total"))
    labels = [say("change.previous"), say("change.current"), say("change.change"), "%"]
    columns = [Column(say(f"table.{noun}")), *(Column(label, numeric=True) for label in labels)]
    return Table(columns, rows, bars=True)
