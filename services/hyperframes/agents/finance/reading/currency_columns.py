"""Pairs an amount with its currency column, in files that give the same money in two currencies."""

import re

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.signs import CODES, currency_in, currency_of
from hyperframes.agents.finance.reading.table import Table
from hyperframes.agents.finance.reading.vocabulary import fold
from hyperframes.sdk import BadInputError


def currency_column(table: Table, amount: str) -> str | None:
    """The column that gives this one's currency. Where that is open and matters, it asks."""
    found = _candidates(table)
    if own := _own(table, amount, found):
        return own
    header = table.headers[amount]
    if _says_its_own(header) or not found:
        return None
    plain = [column for column in found if not _qualities(table.headers[column])]
    fitting = plain or [column for column in found if not _qualities(table.headers[column]) & {"foreign"}]
    if fitting and all(table.rows[fitting[0]].equals(table.rows[column]) for column in fitting):
        foreign = _foreign_amount(table, amount, found)
        if not foreign:
            return fitting[0]
        # The two differ just where the column names another currency, if it is the foreign amount's.
        cells = table.rows[fitting[0]]
        away = cells.is_in(
            [c for c in cells.drop_nulls().unique().head(200) if currency_of(c) != table.currency]
        ).fill_null(False)
        differs = (table.rows[amount] != table.rows[foreign]).fill_null(False)
        if not (away & differs).any():
            return fitting[0]
        if (away == differs).all() and (~away & table.rows[amount].is_not_null()).any():
            return None
    if all(_codes(table, column) == {table.currency} for column in found):
        return found[0]
    remedies = [{**table.layout.columns, "currency": table.headers.get(c or "")} for c in (*found[:3], None)]
    raise BadInputError(
        f"it is unclear whether {' or '.join(repr(table.headers[column]) for column in found[:3])} gives the "
        f"currency of {header!r}. Add {' or '.join(table.option('columns', one) for one in remedies[:-1])} to "
        f"the input, or {table.option('columns', remedies[-1])} if it is all in the report's currency."
    )


def _foreign_amount(table: Table, amount: str, found: list[str]) -> str | None:
    """A column that may hold this amount as it was before a card or a bank converted it."""
    own = _qualities(table.headers[amount])
    for column, header in table.headers.items():
        if column == amount or column in found or "foreign" in own or _own(table, column, found):
            continue
        kind, qualities = words.money_kind(header), _qualities(header)
        before = "foreign" in qualities or (
            "billing" in own and kind == "amount" and qualities <= {"document"}
        )
        if kind in ("amount", "loose", "gross") and before and not _says_its_own(header):
            return column
    return None


def in_report_currency(table: Table, amounts: list[str]) -> str | None:
    """Of columns that hold the same money in different currencies, the one that needs no conversion."""
    found = _candidates(table)
    home = []
    for amount in amounts:
        own = _own(table, amount, found) or _unqualified(table, amount, found)
        named = currency_in(table.headers[amount])
        if ({named} if named or not own else _codes(table, own)) == {table.currency} and table.currency:
            home.append(amount)
    stems = {re.sub(words.CURRENCY_QUALITY, "", fold(table.headers[amount])).strip() for amount in amounts}
    if len(home) != 1 or len(stems) != 1:
        return None
    # With a column for each currency, no one column holds every row.
    empty = table.sample[home[0]].is_null()
    return None if any(table.sample[amount].filter(empty).count() for amount in amounts) else home[0]


def _candidates(table: Table) -> list[str]:
    found = []
    for column, header in table.headers.items():
        cells = table.sample[column].drop_nulls()
        if re.search(words.CURRENCY, fold(header)) and not re.search(words.NOT_A_CURRENCY, fold(header)):
            # An unknown currency must reach the rate look-up and fail there. "Valuta" may be a date, though.
            worded = not cells.str.contains(r"\d").any() or any(map(currency_of, cells.unique()))
            suits = worded and table.rows[column].count() > 0
        else:
            suits = cells.str.contains(f"^(?:{CODES}|[£€$¥])$").sum() > len(cells) * 0.8
            suits &= words.rank("region", header) is None and words.rank("category", header) is None
        found += [column] * suits
    return found


def _qualities(header: str) -> set[str]:
    return {name for name, pattern in words.CURRENCY_QUALITIES if re.search(pattern, fold(header))}


def _own(table: Table, amount: str, found: list[str]) -> str | None:
    """The one that is qualified alike, as "Billing currency" is to "Billing amount"."""
    qualities = _qualities(table.headers[amount])
    return next((column for column in found if qualities & _qualities(table.headers[column])), None)


def _unqualified(table: Table, amount: str, found: list[str]) -> str | None:
    plain = [column for column in found if not _qualities(table.headers[column])]
    return plain[0] if plain and not _qualities(table.headers[amount]) else None


def _says_its_own(header: str) -> bool:
    return "home" in _qualities(header) or len(currency_in(header) or "") == 3


def _codes(table: Table, column: str) -> set[str | None]:
    return set(map(currency_of, table.rows[column].drop_nulls().unique().head(200)))
