"""Decides which column plays which role, from its header and its cells."""

import re

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.amount_columns import find_amount, is_per_document
from hyperframes.agents.finance.reading.currency_columns import currency_column
from hyperframes.agents.finance.reading.dates import date_share
from hyperframes.agents.finance.reading.direction import is_two_way
from hyperframes.agents.finance.reading.table import Table
from hyperframes.agents.finance.reading.vocabulary import fold, is_code, rank
from hyperframes.agents.finance.reading.voids import voided_by
from hyperframes.sdk import BadInputError

ITEM_ROLES = ("quantity", "unit_price")
COMMON_ROLES = ("date", "id", "campaign", "status", "side")
PRICED_ROLES = ("id_total", "amount", "debit", "credit", "unit_price", "net")


def find_columns(table: Table) -> dict[str, str]:
    """From each role to its column. What the user names is never second-guessed."""
    named = {
        role: table.column(header, f"`columns` names {header!r} as the {role}")
        for role, header in table.layout.columns.items()
        if header
    }
    columns: dict[str, str] = {str(role): column for role, column in named.items() if column}
    own = ("customer", "region") if table.role == "orders" else ("vendor", "category")
    refused = {role for role, header in table.layout.columns.items() if not header}
    columns |= {role: column for role, column in find_amount(table, columns).items() if role not in refused}
    priced = next((columns[role] for role in PRICED_ROLES if role in columns), None)
    if priced and "currency" not in {*columns, *refused} and (currency := currency_column(table, priced)):
        columns["currency"] = currency
    for role in (*COMMON_ROLES, *own):
        if role not in columns and role not in refused:
            free = [column for column in table.headers if column not in columns.values()]
            if column := _best(table, role, free):
                columns[role] = column
    if {"amount", "id"} <= columns.keys() and "amount" not in named and _repeats_per_id(table, columns):
        columns["id_total"] = columns.pop("amount")
    if "id_total" in columns and "id" not in columns:
        raise BadInputError(f"`id_total` needs an `id` column as well. Name one of {table.listing()}.")
    return columns


def _repeats_per_id(table: Table, columns: dict[str, str]) -> bool:
    """Whether the amount is a whole order's or invoice's, written on each of its lines or on the first."""
    header = table.headers[columns["amount"]]
    itemised = all(any(rank(role, h) is not None for h in table.headers.values()) for role in ITEM_ROLES)
    whole = re.search(f"{words.INVOICE}|{words.ORDERED}|document|grand", fold(header))
    if "line" in fold(header) or not (whole or (itemised and "total" in fold(header))):
        return False
    keys = [columns[role] for role in ("id", "vendor") if role in columns]
    written = is_per_document(table, columns["amount"], keys)
    if not written:
        return False
    if itemised and "total" in fold(header) and (whole or written == "once"):
        return True
    given = table.layout.columns
    raise BadInputError(
        f"column {header!r} has one value for all the lines of each {table.headers[columns['id']]!r}. Add "
        f"{table.option('columns', {**given, 'id_total': header})} to the input to count it once for each, or "
        f"{table.option('columns', {**given, 'amount': header})} to count it on every line."
    )


def end_column(table: Table, columns: dict[str, str]) -> str | None:
    """Where the date is the start of a stretch of time, as in an advertising report, the column of its end."""
    if "date" not in columns or "date" in table.layout.columns:
        return None
    start = fold(table.headers[columns["date"]])
    ends = {re.sub(rf"\b{first}\b", last, start) for first, last in words.STARTS_AND_ENDS} - {start}
    found = (column for column, header in table.headers.items() if fold(header) in ends)
    return next((column for column in found if date_share(table.rows[column]) >= 0.5), None)


def _best(table: Table, role: str, free: list[str]) -> str | None:
    ranked = [
        (_standing(table, role, column, place), column)
        for column in free
        if (place := rank(role, table.headers[column])) is not None and _suits(table, role, column, place)
    ]
    if role == "id" and not (ranked and table.role != "orders"):
        # A shop numbers its orders #1001 on every line, under any header.
        numbered = (c for c in free if table.sample[c].str.contains(r"^#\d+$").fill_null(False).all())
        if column := next(numbered, None):
            return column
    if ranked:
        return min(ranked, key=lambda pair: pair[0])[1]
    if role == "side":
        return next((c for c in free if _marks_credits(table, c)), None)
    return _unnamed_date(table, free) if role == "date" else None


def _standing(table: Table, role: str, column: str, place: int) -> tuple[int, ...]:
    """Lower is better: a filled column, then a name before a code, then the more telling header."""
    header, cells = table.headers[column], table.sample[column].drop_nulls()
    sparse = len(cells) < table.sample.height / 2
    if role == "date":
        if table.role == "orders" and re.search(words.ORDERED, fold(header)):
            place = -1
        return date_share(cells) < 0.5, len(cells) < table.sample.height * 0.8, sparse, place
    if role == "campaign":
        return sparse, not is_code(header)
    if role == "status":
        return (not _voids(table, column),)
    if role == "id":
        return sparse, place, table.role == "orders" and not re.search(words.ORDERED, fold(header))
    coded = is_code(header) or cells.str.contains(r"^\S*\d\S*$").sum() > len(cells) * 0.8
    # Two customers may share a name, but never an id.
    return sparse, coded != (role == "customer"), place, not re.search(r"nam|nom|naam|名", fold(header))


def _suits(table: Table, role: str, column: str, place: int) -> bool:
    cells = table.rows[column]
    if cells.null_count() == len(cells):
        return False
    sample = table.sample[column].drop_nulls()
    if role == "date":
        # A column that is plainly the date keeps the role with unreadable cells, so that they are reported.
        return date_share(cells) >= 0.5 or (place < 4 and not sample.str.contains(r"^\D*$|^\d\d?$").all())
    if role == "status":
        return _voids(table, column) or "status" in fold(table.headers[column])
    if role == "side":
        values = cells.drop_nulls().unique()
        sided = values.str.contains(f"{words.DEBIT_SIDE}|{words.CREDIT_SIDE}").sum() >= len(values) * 0.6
        if place == 0:
            return sided or is_two_way(values)
        # Under a mere "Type", C may be a cheque, and an order's "Credit" a card.
        credits = words.REFUND_KIND if table.role == "orders" else f"{words.REFUND_KIND}|^(?:cr|credit)$"
        return is_two_way(values) or bool(values.str.contains(f"{credits}|{words.BILL_KIND}").any())
    return True


def _marks_credits(table: Table, column: str) -> bool:
    """A card statement puts CR beside a credit, in a column with no header."""
    if not re.fullmatch(r"column \d+", table.headers[column]):
        return False
    cells = table.rows[column].drop_nulls()
    return len(cells) > 0 and cells.str.contains(r"(?i)^[cd]r\.?$").all()


def _voids(table: Table, column: str) -> bool:
    return bool(voided_by(table, column).any())


def _unnamed_date(table: Table, free: list[str]) -> str | None:
    """With no telling header, the one column that is spelt like dates."""
    spelt = [c for c in free if table.sample[c].str.contains(r"\d\D{1,12}\d+\D+\d|\d.*[^\W\d]{3}.*\d").any()]
    dated = [column for column in spelt if date_share(table.sample[column]) >= 0.8]
    if len(dated) > 1:
        headers = [table.headers[column] for column in dated]
        raise BadInputError(
            f"it is unclear which of {headers} is the date. Add "
            f"{table.option('columns', {**table.layout.columns, 'date': headers[0]})} to the input, or another."
        )
    return dated[0] if dated else None
