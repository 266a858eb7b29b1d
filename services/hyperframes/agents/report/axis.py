"""Where amounts fall on a chart's axis. An axis always includes zero, so bars compare truthfully."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from hyperframes.agents.report.document import Bar


@dataclass(frozen=True)
class Axis:
    low: Decimal
    high: Decimal

    @classmethod
    def spanning(cls, amounts: Iterable[Decimal]) -> Self:
        values = [Decimal(0), *amounts]
        return cls(min(values), max(values) if any(values) else Decimal(1))

    def ticks(self) -> list[Decimal]:
        """About five round amounts, from at or below the lowest to at or above the highest."""
        rough = (self.high - self.low) / 5
        steps = (Decimal(step).scaleb(rough.adjusted()) for step in ("1", "2", "2.5", "5", "10"))
        step = next(step for step in steps if step >= rough)
        return [step * index for index in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]

    def position(self, amount: Decimal) -> float:
        return round(float((amount - self.low) / (self.high - self.low)), 4)

    def bar(self, amount: Decimal) -> Bar:
        start, end = sorted((self.position(Decimal(0)), self.position(amount)))
        return Bar(start, round(end - start, 4), negative=amount < 0)
