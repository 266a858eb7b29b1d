"""Each row's amount and currency, from whichever columns make it."""

from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.direction import mostly_negative
from hyperframes.agents.finance.reading.numbers import MONEY, Mark, read_numbers, settle_mark, spell
from hyperframes.agents.finance.reading.sections import section_currencies
from hyperframes.agents.finance.reading.signs import SHARED, currency_in, currency_of, unit_in
from hyperframes.agents.finance.reading.table import Table
from hyperframes.sdk import BadInputError

MORE_TAXES = ("tax_2", "tax_3", "tax_4")  # As where state and federal tax each have a column.
CHARGES = ("charge", "charge_2", "charge_3")  # Such as shipping, on top of the net amount.
NUMERIC_ROLES = (
    "amount", "id_total", "debit", "credit", "net", "tax", "tax_rate", "quantity", "unit_price", "discount",
    "discount_percent", "refund", *MORE_TAXES, *CHARGES,
)  # fmt: skip
ZERO = pl.lit(Decimal(0), MONEY)


@dataclass(frozen=True, kw_only=True)
class Amounts:
    """`rows` has `original` (null if unreadable), `written`, `named_currency`, `net`, `tax` and `tax_rate`."""

    rows: pl.DataFrame
    formula: str
    decimal_mark: Mark
    unit: Decimal
    negated: pl.Series  # Rows made negative because another column calls them credits.


def read_amounts(table: Table, columns: dict[str, str]) -> Amounts:
    parts = _parts(columns)
    spellings = {role: spell(table.rows[columns[role]]) for role in NUMERIC_ROLES if role in columns}
    values, marks, signs = {}, {}, {}
    for role, spelling in spellings.items():
        try:
            marks[role] = settle_mark(table, spelling, list(spellings.values()))
        except BadInputError:
            if role in parts:
                raise
            continue  # A column that is only checked against is not worth a question.
        read = read_numbers(spelling, marks[role], typed=table.typed, role=role)
        values[role], signs[role] = read["value"], read["currency"]
    cells = pl.DataFrame(values).with_columns(
        *(table.rows[columns[role]].alias(f"{role}_text") for role in parts),
        *(pl.lit(None, MONEY).alias(role) for role in ("net", "tax", "tax_rate") if role not in values),
    )
    if more := [role for role in parts if role in MORE_TAXES]:
        cells = cells.with_columns(tax=sum(map(_or_zero, more), _or_zero("tax")), tax_text=pl.lit("0"))
    if added := [role for role in parts if role in (*CHARGES, "discount") and parts[0] == "net"]:
        terms = (-_or_zero(role).abs() if role == "discount" else _or_zero(role) for role in added)
        cells = cells.with_columns(net=sum(terms, pl.col("net")))
    amount = _original(table, cells, [role for role in parts if role not in (*more, *added, "refund")])
    if "refund" in parts:
        amount -= _or_zero("refund").abs()
    original = cells.select(amount.cast(MONEY)).to_series()
    negated = _credits(table, columns, original) if "debit" not in parts else original.is_null() & False
    header = table.headers[columns[parts[0]]]
    unit = unit_in(header, table.title)
    factor = pl.when(negated).then(pl.lit(-unit, MONEY)).otherwise(pl.lit(unit, MONEY))
    rows = cells.with_columns(original.alias("original")).select(
        pl.col("original", "net", "tax") * factor
        if unit != 1 or negated.any()
        else pl.col("original", "net", "tax"),
        "tax_rate",
        written=_written(table, columns, parts),
        named_currency=_currency(table, columns, header, [signs[role] for role in parts]),
    )
    return Amounts(
        rows=rows,
        formula=_formula(table, columns, parts),
        decimal_mark=marks[parts[0]],
        unit=unit,
        negated=negated,
    )


def _parts(columns: dict[str, str]) -> list[str]:
    """The roles whose cells make the amount; the first is the one that names its currency."""
    options = (
        ["id_total"],
        ["amount"],
        ["debit", "credit"],
        ["unit_price", "quantity"],
        ["net", "tax"],
        ["debit"],
        ["credit"],
        ["net"],
    )
    parts = next((roles for roles in options if all(role in columns for role in roles)), None)
    if parts is None:
        raise BadInputError("`columns` leaves no column for the amount. Name one.")
    extras = {"unit_price": ("discount", "discount_percent"), "net": (*MORE_TAXES, *CHARGES, "discount")}.get(
        parts[0], ()
    )
    return parts + [role for role in (*extras, "refund") if role in columns]


def _formula(table: Table, columns: dict[str, str], parts: list[str]) -> str:
    names = [table.headers[columns[role]] for role in parts]
    if "refund" in parts or (parts[0], parts[-1]) == ("net", "discount"):
        return f"{_formula(table, columns, parts[:-1])} - {names[-1]}"
    if "quantity" in parts:
        return " - ".join([f"{names[1]} * {names[0]}", *names[2:]])
    if parts == ["debit", "credit"]:
        return " - ".join(reversed(names) if table.role == "orders" else names)
    if parts == ["id_total"]:
        return f"{names[0]} / {table.headers[columns['id']]}"
    return " + ".join(names)


def _written(table: Table, columns: dict[str, str], parts: list[str]) -> pl.Expr:
    cells = [pl.lit(table.rows[columns[role]]) for role in parts]
    if len(parts) == 1:
        return cells[0]
    joined = pl.concat_str(cells, separator=" | ", ignore_nulls=True)
    return pl.when(joined != "").then(joined)


def _or_zero(role: str) -> pl.Expr:
    """An empty cell or a dash is nothing, but a cell that cannot be read stays unknown."""
    return (
        pl.when(pl.col(f"{role}_text").str.contains(words.PLACEHOLDER).fill_null(True))
        .then(ZERO)
        .otherwise(role)
    )


def _original(table: Table, cells: pl.DataFrame, parts: list[str]) -> pl.Expr:
    if parts == ["net", "tax"]:
        return pl.col("net") + _or_zero("tax")
    if parts == ["debit", "credit"]:
        # Some exports give a whole side its minus sign already.
        debit, credit = (
            -_or_zero(r) if (cells[r] < 0).any() and not (cells[r] > 0).any() else _or_zero(r) for r in parts
        )
        balance = credit - debit if table.role == "orders" else debit - credit
        return pl.when(pl.any_horizontal(pl.col(parts).is_not_null())).then(balance)
    if "quantity" in parts:
        sane = pl.col("unit_price").cast(pl.Float64).abs() * pl.col("quantity").cast(pl.Float64).abs() < 1e18
        product = pl.when(sane).then("unit_price").otherwise(None) * pl.col("quantity")
        if "discount_percent" in parts:
            percent = (
                cells["discount_percent_text"].str.contains("%").any()
                or (cells["discount_percent"] > 1).any()
            )
            product -= product * _or_zero("discount_percent").abs() / (100 if percent else 1)
        return product - _or_zero("discount").abs() if "discount" in parts else product
    # Accounting formats show zero as a dash.
    dash = pl.col(f"{parts[0]}_text").str.contains(r"^[£€$¥]? *[-–—] *€?$")
    return (
        pl.when(dash)
        .then(ZERO)
        .otherwise(_or_zero(parts[0]) if parts[0] in ("debit", "credit") else parts[0])
    )


def _credits(table: Table, columns: dict[str, str], original: pl.Series) -> pl.Series:
    """Rows that a debit/credit or type column calls credits, where the amounts carry no sign of their own."""
    if "side" not in columns:
        return original.is_null() & False
    cells = table.rows[columns["side"]]
    sided = cells.str.contains(words.DEBIT_SIDE).any()
    reverse = words.DEBIT_SIDE if table.role == "orders" and sided else words.CREDIT_SIDE
    if table.role == "orders" and not sided:
        reverse = words.REFUND_KIND
    if (cells == "PI").any():  # Sage's purchase invoice and purchase credit. Elsewhere PC is petty cash.
        reverse += "|^PC$"
    credit = cells.str.contains(f"{reverse}|{words.REFUND_KIND}").fill_null(False)
    signed = (original.filter(credit) < 0).any() or (original.filter(~credit) < 0).sum() > (~credit).sum() / 2
    return credit & (not signed and not mostly_negative(original.filter(cells.str.contains(words.BILL_KIND))))


def _currency(table: Table, columns: dict[str, str], header: str, signs: list[pl.Series]) -> pl.Expr:
    """What the file says of each row: its cell, the header, a currency column, or last the title."""
    sign = pl.coalesce(signs)
    stated: list[pl.Expr] = [pl.lit(currency_in(header), pl.String)]
    if "currency" in columns:
        cells = table.rows[columns["currency"]]
        values = cells.drop_nulls().unique()
        values = values.filter(~values.str.contains(words.PLACEHOLDER))
        codes = pl.Series([currency_of(value) or value[:20] for value in values], dtype=pl.String)
        column = pl.lit(cells.replace_strict(values, codes, default=None, return_dtype=pl.String))
        stated.insert(0 if "currency" in table.layout.columns else 1, column)
    if (sections := section_currencies(table)) is not None:
        stated.append(pl.lit(sections))
    title = pl.lit(None if table.layout.file_currency else currency_in(table.title), pl.String)
    clear = [pl.when(~named.is_in(list(SHARED))).then(named) for named in (sign, *stated)]
    # A title may say which dollar is meant, but never overrules a sign.
    fits = [key for key, codes in SHARED.items() if currency_in(table.title) in codes]
    shared = pl.coalesce(sign, *stated)
    return pl.coalesce(
        *clear, pl.when(shared.is_in(pl.Series(fits, dtype=pl.String).implode())).then(title), shared, title
    )
