"""Finds groups that no word marks as such, as in a pivot table: a row, then the rows that it is the sum of.

Arithmetic alone is trusted only if it accounts for every row, and the sums also look unlike payments or the
file's own total bears them out.
"""

from collections.abc import Iterator
from itertools import accumulate
from operator import indexOf

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words

MAX_ROWS = 50_000
MAX_DEPTH = 4
MAX_MEMBERS = 500
Groups = dict[int, int]  # From the place of a sum to how many rows it is the sum of.


def find_outline(payments: pl.DataFrame, stated: set[int]) -> tuple[list[int], list[int]]:
    """The `at` of the rows that are sums of others, or else of those that only break down the others.

    `stated` holds the file's own totals, in millionths, that the payments do not add up to.
    """
    if not 2 < payments.height <= MAX_ROWS:
        return [], []
    for rows in (payments, payments.reverse()):
        values = rows["original"].to_physical().to_list()
        for groups in _readings(values, uneven=bool(stated)):
            is_sum = pl.int_range(rows.height, eager=True).is_in(list(groups))
            sums, members = rows.filter(is_sum), rows.filter(~is_sum)
            proofs = sum(count > 1 for count in groups.values())
            if proofs > 1 and not sums["date"].has_nulls() and not members["date"].count():
                return [], members["at"].to_list()  # Invoices, each above its lines.
            bare = not rows["date"].count() and not rows["id"].count()
            borne_out = members["original"].to_physical().sum() in stated and (bare or proofs > 1)
            if borne_out or (bare and proofs > 1) or (proofs and _unnamed(sums, members)):
                return sums["at"].to_list(), []
    return [], []


def _unnamed(sums: pl.DataFrame, members: pl.DataFrame) -> bool:
    """Whether the sums name nobody ("NULL", "All vendors", nothing) where every other row names someone."""
    for column in ("party", "campaign", "group"):
        named = ~pl.col(column).str.contains(f"{words.PLACEHOLDER}|{words.EVERYONE}").fill_null(True)
        if members.select(named.all()).item():
            return not sums.select(named.any()).item() and not sums["id"].count()
    return False


def _readings(values: list[int], *, uneven: bool) -> Iterator[Groups]:
    for depth in range(MAX_DEPTH, 0, -1):
        groups: Groups = {}
        at: int | None = 0
        while at is not None and at < len(values):
            at = _group(values, at, depth, groups)
        if at is not None:
            yield groups
    if uneven and (groups := _uneven(values)):
        yield groups


def _group(values: list[int], start: int, depth: int, groups: Groups) -> int | None:
    """Where the group of this depth that starts here ends, if there is one."""
    if depth == 1:
        try:
            running = accumulate(map(values.__getitem__, range(start + 1, len(values))))
            groups[start] = indexOf(running, values[start]) + 1
        except ValueError:
            return None
        return start + 1 + groups[start]
    at, total, count = start + 1, 0, 0
    while at < len(values):
        total, count = total + values[at], count + 1
        if (end := _group(values, at, depth - 1, groups)) is None:
            return None
        at = end
        if total == values[start]:
            groups[start] = count
            return at
    return None


def _uneven(values: list[int]) -> Groups:
    """Groups of any depth side by side, as in a chart of accounts."""
    groups: Groups = {}
    below: list[int] = []
    for at in reversed(range(len(values))):
        runs = enumerate(accumulate(below[: -MAX_MEMBERS - 1 : -1]), 1)
        if count := next((count for count, total in runs if total == values[at]), 0):
            groups[at] = count
            del below[-count:]
        below.append(values[at])
    return groups
