"""Rows of a kind that the request leaves out, and the question about kinds that may not belong.

A type, a status or a category can show that a row may be a sale or a move between own accounts, and seldom proves it:
a deposit is also what a venue is paid. So the run asks, and `leave_out` or `keep` answers.
"""

from collections.abc import Iterator, Mapping

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.reasons import AMOUNT, LIVE, NO_AMOUNT, leave_out
from hyperframes.agents.finance.reading.table import Table
from hyperframes.sdk import BadInputError

MOST_NAMED = 12


def without_unwanted(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    unwanted = _listed(table, "leave_out", table.layout.leave_out)
    return leave_out(rows, unwanted, "left_out", even=(*NO_AMOUNT, "date_unreadable"))


def refuse_doubted_kinds(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> None:
    """Asks if rows that would add to the total are of a doubted kind, and others are not."""
    if table.layout.columns.get("side", "") is None:
        return
    kept = _listed(table, "keep", table.layout.keep)
    for column, found in _doubts(table, columns, rows):
        if not (found := found.fill_null(False)).any():
            continue
        cells = table.rows[column]
        doubted = LIVE & pl.lit(found) & ~kept
        adds, others, mask = AMOUNT > 0, LIVE & ~pl.lit(found), rows.select(doubted).to_series()
        if rows.select((doubted & adds).any() & (others & adds).any()).item():
            kinds = cells.filter(mask).unique(maintain_order=True).head(MOST_NAMED).to_list()
            raise BadInputError(
                f"{mask.sum()} row(s), worth {rows['original'].filter(mask).sum():.2f}, have "
                f"{' or '.join(map(repr, kinds))} under {table.headers[column]!r}, and may not be "
                f"{'revenue' if table.role == 'orders' else 'spend'}. Add {remedy(table, 'leave_out', column, kinds)} "
                f"to the input to leave them out, or {remedy(table, 'keep', column, kinds)} to count them."
            )


def remedy(table: Table, option: str, column: str, kinds: list[str]) -> str:
    """The option as it was given, with these kinds added."""
    given, header = getattr(table.layout, option), table.headers[column]
    return table.option(option, given | {header: [*given.get(header, ()), *kinds]})


def type_columns(table: Table, columns: dict[str, str]) -> list[str]:
    prose = table.headed(words.DESCRIPTION)
    typed = [
        c for c, header in table.headers.items() if words.rank("side", header) is not None and c not in prose
    ]
    return list(dict.fromkeys([*filter(None, [columns.get("side")]), *typed]))


def _doubts(table: Table, columns: dict[str, str], rows: pl.DataFrame) -> Iterator[tuple[str, pl.Series]]:
    """Each column that may tell, and which of its cells are doubted."""
    cells = table.rows
    for column in type_columns(table, columns):
        kinds = cells[column].drop_nulls().unique()
        beside = (
            doubted
            for signs, doubted in words.SALES_BESIDE
            if all(kinds.str.contains(sign).any() for sign in signs)
        )
        pattern = (
            words.PURCHASE_KIND if table.role == "orders" else "|".join([words.MAYBE_NOT_SPEND, *beside])
        )
        yield column, cells[column].str.contains(pattern)
    if table.role == "orders":
        return
    if status := columns.get("status"):  # Refunded by the supplier, or to the employee who had paid.
        credit = LIVE & (AMOUNT < 0)
        offset = pl.any_horizontal(
            key.is_in(key.filter(credit).implode()).fill_null(False)
            for key in (pl.col("party"), AMOUNT.abs())
        )
        if (refunded := cells[status].str.contains(words.REFUNDED)).any():
            yield status, refunded & ~rows.select(offset).to_series()
    if category := columns.get("category"):
        income = cells[category].str.contains(words.INCOME_CATEGORY)
        # Public bodies tell revenue spend from capital spend.
        if income.any() and cells[category].str.contains("(?i)^capital").any():
            income &= ~cells[category].str.contains("(?i)^revenue$")
        yield category, income
    # Where each line names both its accounts, one that is also credited is a bank or a debt, and no expense.
    for debited, credited in zip(table.headed(words.DEBITED), table.headed(words.CREDITED), strict=False):
        yield debited, cells[debited].is_in(cells[credited].implode())


def _listed(table: Table, option: str, listed: Mapping[str, list[str]]) -> pl.Expr:
    """The rows that have one of these values under its header, in any letter case."""
    found = pl.lit(False)
    for header, values in listed.items():
        if column := table.column(header, f"`{option}` names {header!r}"):
            wanted = [value.strip().lower() for value in values]
            found |= pl.lit(table.rows[column].str.to_lowercase().fill_null("").is_in(wanted))
    return found
