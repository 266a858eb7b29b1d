"""Decides which columns make a row's amount. Where two could and they differ, it asks."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

import polars as pl

from hyperframes.agents.finance.reading.amounts import CHARGES, MORE_TAXES
from hyperframes.agents.finance.reading.currency_columns import in_report_currency
from hyperframes.agents.finance.reading.numbers import approximate, numeric_share, rough_numbers, spell
from hyperframes.agents.finance.reading.signs import currency_of
from hyperframes.agents.finance.reading.table import Table
from hyperframes.agents.finance.reading.vocabulary import (
    CHARGE,
    MONEY_IN,
    MONEY_OUT,
    NOT_MONEY,
    fold,
    money_kind,
    rank,
)
from hyperframes.sdk import BadInputError

NOT_REVENUE = r"\b(costs?|cogs|fees?|expenses?|kosten)\b|成本|费用"
NUMERIC_ROLES = ("quantity", "unit_price", "discount", "tax_rate", "refund")
DISCOUNTS = frozenset({"discount", "discount_percent"})
SURCHARGE = r"\b(fees?|commission|(delivery|service|handling|bank) (charges?|costs?))\b|手续费"
# The amount only if nothing else is.
SECONDARY = rf"\b(due|po|purchase order|(check|cheque|batch) total)\b|{SURCHARGE}"
MAX_CANDIDATES = 12


@dataclass(frozen=True)
class Evidence:
    """A sample of each numeric column, as floats: good enough to compare columns, and never summed."""

    table: Table
    values: dict[str, pl.Series]
    fractional: set[str]
    signed: set[str]

    def holds(self, left: pl.Series, right: pl.Series) -> bool:
        close = ((left - right).abs() <= 0.021).drop_nulls()
        return len(close) > 0 and close.sum() >= len(close) * 0.8

    def same(self, left: str, right: str) -> bool:
        return self.table.rows[left].equals(self.table.rows[right])

    def named(self, role: str) -> str | None:
        places = {c: place for c in self.values if (place := rank(role, self.table.headers[c])) is not None}
        return min(places, key=places.__getitem__, default=None)


def find_amount(table: Table, given: dict[str, str]) -> dict[str, str]:
    """The roles that make the amount, and the net, tax and tax rate to check it by."""
    evidence = _evidence(table, [column for column in table.headers if column not in given.values()])
    kinds = _kinds(evidence)
    checks = {kind: kinds[kind][0] for kind in ("net", "tax") if len(kinds[kind]) == 1}
    if rate := evidence.named("tax_rate"):
        checks["tax_rate"] = rate
    refund = evidence.named("refund") if table.role == "orders" else None
    if refund and not evidence.values[refund].abs().sum():
        refund = None
    if given.keys() & {"amount", "id_total", "debit", "credit"} or {"net", "tax"} <= given.keys():
        return _missing(checks, given) if "amount" in given or "net" in given else {}
    if given.keys() & {"quantity", "unit_price"}:
        return _product(evidence, given)
    found = _choose(evidence, kinds, checks | given)
    # Net sales are already less their refunds.
    if refund and "amount" in found and money_kind(table.headers[found["amount"]]) != "net":
        found["refund"] = refund
    return _missing(found, given)


def is_per_document(table: Table, amount: str, keys: list[str]) -> Literal["once", "repeated"] | None:
    """How a column is written, if it has one value for all the lines of each document."""
    rows = table.rows.head(5000).select(list(table.headers)).unique().drop_nulls(keys[0])
    documents = rows.group_by(keys).agg(
        lines=pl.len(), written=pl.col(amount).count(), amounts=pl.col(amount).drop_nulls().n_unique()
    )
    several = documents.filter(pl.col("lines") > 1)
    if not several.height or (several["amounts"] > 1).sum() > several.height * 0.1:
        return None
    return "once" if (several["written"] == 1).all() else "repeated"


def _missing(found: dict[str, str], given: dict[str, str]) -> dict[str, str]:
    return {role: column for role, column in found.items() if role not in given}


def _evidence(table: Table, free: list[str]) -> Evidence:
    evidence = Evidence(table, {}, set(), set())
    for column in free:
        header, cells = table.headers[column], table.sample[column]
        if cells.null_count() == len(cells):
            cells = (
                table.rows[column]
                .drop_nulls()
                .head(len(cells))
                .extend_constant(None, len(cells))
                .head(len(cells))
            )
        telling = money_kind(header) or any(rank(role, header) is not None for role in NUMERIC_ROLES)
        telling = telling or _is_charge(header)
        if not telling and (re.search(NOT_MONEY, fold(header)) or not cells.str.contains(r"\d").any()):
            continue
        spelling = spell(cells)
        if numeric_share(spelling) < (0.2 if money_kind(header) == "amount" else 0.5):
            continue
        evidence.values[column] = approximate(table, spelling)
        if any(not shape.whole for shape in spelling.shapes.values()):
            evidence.fractional.add(column)
        if (
            sum(spelling.counts[n] for n, s in spelling.shapes.items() if s.currency and not s.whole)
            > len(cells) / 2
        ):
            evidence.signed.add(column)
    return evidence


def _kinds(evidence: Evidence) -> dict[str, list[str]]:
    table = evidence.table
    kinds: dict[str, list[str]] = defaultdict(list)
    # In Amazon's order reports alone, the item price is that of the whole line.
    priced = None if "amazon-order-id" in table.headers.values() else evidence.named("unit_price")
    for column, header in table.headers.items():
        kind = money_kind(header) or ("amount" if len(header) < 4 and currency_of(header) else "")
        # A month with no credits still has a credit column.
        empty_side = kind in ("debit", "credit") and not table.sample[column].str.contains(r"\w").any()
        if column not in evidence.values and not empty_side:
            continue
        per_unit = column == priced and (evidence.named("quantity") or rank("unit_price", header) == 0)
        adjusts = per_unit or column == evidence.named("refund")
        if not adjusts and not (table.role == "orders" and re.search(NOT_REVENUE, fold(header))):
            kinds[kind].append(column)
    if ways := _sides(evidence, MONEY_OUT, MONEY_IN) or _costs_and_credits(evidence, kinds):
        kinds = defaultdict(
            list, {kind: [c for c in found if c not in ways] for kind, found in kinds.items()}
        )
        kinds["debit"], kinds["credit"] = ways[:1], ways[1:]
    if not evidence.values.keys() & {*kinds["debit"], *kinds["credit"]}:
        kinds["debit"], kinds["credit"] = [], []
    # A tax column of whole numbers such as 19 and 7, or 20%, is a rate or a code unless the sums say otherwise.
    kinds["tax"] = [column for column in kinds["tax"] if not _is_rate(evidence, kinds, column)]
    return kinds


def _sides(evidence: Evidence, *ways: str) -> list[str]:
    headers = evidence.table.headers
    return _take_turns(
        evidence, *([c for c in evidence.values if re.search(way, fold(headers[c]))] for way in ways)
    )


def _costs_and_credits(evidence: Evidence, kinds: dict[str, list[str]]) -> list[str]:
    """A supplier's or a card's statement, which heads what it charged as anything but a debit."""
    if kinds["debit"] or evidence.table.role == "orders":
        return []
    credits = [c for c in evidence.values if fold(evidence.table.headers[c]) in ("credit", "credits")]
    return _take_turns(evidence, kinds["amount"] + kinds["loose"], credits) or _sides(
        evidence, "^charges?$", "^payments?$"
    )


def _take_turns(evidence: Evidence, out: list[str], back: list[str]) -> list[str]:
    """The two columns, if there are just two and each row fills one."""
    values = evidence.values
    if len(out) != 1 or len(back) != 1 or out == back:
        return []
    filled = [(values[column] != 0).fill_null(False) for column in out + back]
    return out + back if (filled[0] ^ filled[1]).sum() > (filled[0] & filled[1]).sum() else []


def _is_rate(evidence: Evidence, kinds: dict[str, list[str]], column: str) -> bool:
    if evidence.table.sample[column].str.contains("%", literal=True).any():
        return True
    values = evidence.values
    money = [c for kind in ("net", "gross", "amount", "loose") for c in kinds[kind]][:MAX_CANDIDATES]
    if any(evidence.holds(values[a] + values[column], values[b]) for a, b in permutations(money, 2)):
        return False
    distinct = values[column].drop_nulls().unique()
    shares = [(values[column] / values[c]).drop_nans().drop_nulls() for c in money]
    if shares and all((share > 1).sum() > len(share) / 2 for share in shares):
        return True
    varied = any(values[c].n_unique() > len(distinct) + 1 for c in money)
    return (
        varied
        and len(distinct) <= 4
        and bool(distinct.is_between(0, 27).all())
        and bool((distinct > 0).any())
    )


def _choose(evidence: Evidence, kinds: dict[str, list[str]], checks: dict[str, str]) -> dict[str, str]:
    values, plain = evidence.values, _plain(evidence, kinds)
    if "net" in checks and (kinds["tax"] or "tax" in checks):
        plain = [column for column in plain if not _is_charge(evidence.table.headers[column])]
    if len(kinds["debit"]) == len(kinds["credit"]) == 1:
        sides = {"debit": kinds["debit"][0], "credit": kinds["credit"][0]}
        moved = pl.DataFrame(
            {side: values.get(c) for side, c in sides.items() if c in values}
        ).sum_horizontal()
        if all(evidence.holds(values[column].abs(), moved.abs()) for column in plain + kinds["gross"]):
            return sides
    candidates = (kinds["gross"] + plain)[:MAX_CANDIDATES]
    if tax := checks.get("tax"):
        nets = [*kinds["net"], *plain][:MAX_CANDIDATES]
        taxes = values[tax].fill_null(0) if tax in values else pl.Series([0.0])
        sums = [
            (n, g)
            for g in candidates
            for n in nets
            if n != g and evidence.holds(values[n] + taxes, values[g])
        ]
        if sums and taxes.abs().sum():
            checks = checks | {"net": sums[0][0]}
            candidates = list(dict.fromkeys(gross for _, gross in sums))
        elif [evidence.table.headers[column] for column in candidates] == ["金额"] and "net" not in checks:
            return checks | {"net": candidates[0]}  # On a Chinese tax invoice, 金额 is always before tax.
        elif kinds["gross"]:
            checks = checks | {"net": plain[0]} if len(plain) == 1 and "net" not in checks else checks
            candidates = kinds["gross"]
    elif evidence.table.role == "orders" and kinds["gross"]:
        candidates += kinds[
            "net"
        ]  # With no tax beside them, gross sales may be before discounts and returns.
    if len(candidates) == 1 and candidates == kinds["loose"]:
        if _is_surcharge(evidence, candidates[0]):
            if evidence.named("quantity") and evidence.named("unit_price"):
                return _product(evidence, {})
            candidates = [column for column in kinds[""] if column in evidence.fractional] + candidates
        _refuse_cost_of_each(evidence, candidates[0])
    if candidates:
        return checks | {"amount": _single(evidence, candidates + kinds["debit"][:1] * bool(kinds["credit"]))}
    if "net" in checks and ("tax" in checks or len(kinds["tax"]) > 1):
        found = checks if "tax" in checks else checks | _taxes(evidence, kinds["tax"])
        _refuse_unused_charges(evidence, found, kinds[""])
        return found
    if fallback := kinds["net"] or kinds["credit" if evidence.table.role == "orders" else "debit"]:
        return {"amount": _single(evidence, fallback)}
    if evidence.named("quantity") and evidence.named("unit_price"):
        return _product(evidence, {})
    if signed := [column for column in kinds[""] if column in evidence.signed]:
        return {"amount": _single(evidence, signed)}
    raise _no_amount(evidence)


def _is_charge(header: str) -> bool:
    return bool(re.fullmatch(CHARGE, fold(header)))


def _refuse_unused_charges(evidence: Evidence, found: dict[str, str], unknown: list[str]) -> None:
    """With no gross amount to check by, shipping or a discount may or may not be in the net already."""
    table, values = evidence.table, evidence.values
    if table.layout.columns.keys() & {*CHARGES, "discount"}:
        return
    order = list(table.headers)
    between = order[order.index(found["net"]) + 1 : order.index(found["tax"])]
    filled = [c for c in values if c not in found.values() and values[c].abs().sum()]
    filled = [c for c in filled if "%" not in _examples(table, [c])]
    charges = [
        c
        for c in filled
        if _is_charge(table.headers[c])
        or (
            c in between
            and c in unknown
            and c in evidence.fractional
            and not re.search(NOT_MONEY, fold(table.headers[c]))
        )
    ]
    extra = sum(values[column].fill_null(0) for column in charges)
    if (
        charges
        and found["net"] in values
        and any(evidence.holds(values[c] + extra, values[found["net"]]) for c in filled)
    ):
        charges = []
    roles = dict(zip(CHARGES, charges, strict=False))
    if (discount := evidence.named("discount")) and discount in filled and discount in between:
        roles["discount"] = discount
    if len(charges) > len(CHARGES):
        raise BadInputError(
            f"it has {len(charges)} charge columns and no gross amount. Add a column for that."
        )
    if roles:
        raise BadInputError(
            f"it has no gross amount, and it is unclear whether {table.headers[found['net']]!r} already takes in "
            f"{_examples(table, list(roles.values()))}. Add "
            f"{_remedy(table, {role: table.headers[c] for role, c in roles.items()})} to the input if it does "
            f"not, or {_remedy(table, dict.fromkeys(roles))} if it does."
        )


def _is_surcharge(evidence: Evidence, column: str) -> bool:
    return bool(re.search(SURCHARGE, fold(evidence.table.headers[column])))


def _refuse_cost_of_each(evidence: Evidence, column: str) -> None:
    table, quantity = evidence.table, evidence.named("quantity")
    header = table.headers[column]
    if fold(header) != "cost" or not quantity or evidence.named("unit_price"):
        return
    if (evidence.values[quantity] != 1).any():
        each = {"quantity": table.headers[quantity], "unit_price": header}
        raise BadInputError(
            f"column {header!r} may be that of the row or of each unit. Add {_remedy(table, {'amount': header})} "
            f"to the input, or {_remedy(table, each)}."
        )


def _taxes(evidence: Evidence, taxes: list[str]) -> dict[str, str]:
    """Several taxes are added, unless one of the columns already is the others' sum."""
    values = pl.DataFrame({column: evidence.values[column] for column in taxes})
    for column in taxes:
        may_be_sum = len(taxes) > 2 or "total" in fold(evidence.table.headers[column])
        if may_be_sum and evidence.holds(values[column].fill_null(0), values.drop(column).sum_horizontal()):
            return {"tax": column}
    if len(taxes) > len(MORE_TAXES) + 1:
        raise BadInputError(f"it has {len(taxes)} tax columns and no gross amount. Add a column for that.")
    return dict(zip(("tax", *MORE_TAXES), taxes, strict=False))


def _plain(evidence: Evidence, kinds: dict[str, list[str]]) -> list[str]:
    """Columns headed as an amount, less those that the cells show to be an id, a count or a unit price."""
    values, sure = evidence.values, kinds["amount"] + kinds["gross"] + kinds["net"] + kinds["debit"]
    moneylike = bool(evidence.fractional & {*sure, *kinds["loose"]})
    plain = kinds["amount"] + [c for c in kinds["loose"] if c in evidence.fractional or not moneylike]
    plain = [c for c in plain if not re.search(SECONDARY, fold(evidence.table.headers[c]))] or plain
    factors = [*plain, *filter(None, map(evidence.named, ("quantity", "unit_price")))][:MAX_CANDIDATES]
    for left, right, product in permutations(dict.fromkeys(factors), 3):
        varies = (values[left] != 1).any() and (values[right] != 1).any()
        if product in plain and varies and evidence.holds(values[left] * values[right], values[product]):
            return [column for column in plain if column not in (left, right)]
    price = evidence.named("unit_price")
    if price and plain and not evidence.named("quantity") and price not in plain:
        counts = [column for column in plain if column not in evidence.fractional]
        if counts == plain and price in evidence.fractional:
            headers = evidence.table.headers
            product_of = {"quantity": headers[plain[0]], "unit_price": headers[price]}
            raise BadInputError(
                f"column {headers[plain[0]]!r} may be money or a count. Add "
                f"{_remedy(evidence.table, {'amount': headers[plain[0]]})} to the input, or "
                f"{_remedy(evidence.table, product_of)}."
            )
    return plain


def _single(evidence: Evidence, candidates: list[str]) -> str:
    table = evidence.table
    distinct = [c for n, c in enumerate(candidates) if not any(evidence.same(c, o) for o in candidates[:n])]
    distinct = (
        [c for c in distinct if table.rows[c].str.contains("[1-9]").any()] if distinct[1:] else distinct
    )
    if len(distinct) <= 1:
        return (distinct or candidates)[0]
    if home := in_report_currency(table, distinct):
        return home
    ids = [column for column, header in table.headers.items() if rank("id", header) == 0]
    totals = [column for column in distinct if ids and is_per_document(table, column, ids[:1])]
    taxes = [
        c for c in evidence.values if money_kind(table.headers[c]) == "tax" and evidence.values[c].abs().sum()
    ]

    lines = [column for column in distinct if column not in totals]
    if len(lines) == len(totals) == 1 and _lines_make_total(table, ids[0], lines, totals[0]):
        return lines[0]
    credits = [header for header in table.headers.values() if money_kind(header) == "credit"]

    def remedy(column: str) -> str:
        header = table.headers[column]
        if money_kind(header) == "debit" and credits:
            return _remedy(table, {"debit": header, "credit": credits[0]})
        if column in totals:
            return _remedy(table, {"id_total": header})
        for tax in taxes if totals else ():
            if _lines_make_total(table, ids[0], [column, tax], totals[0]):
                return _remedy(table, {"net": header, "tax": table.headers[tax]})
        untaxed = f" (to which {table.headers[taxes[-1]]!r} is not added)" if taxes else ""
        return _remedy(table, {"amount": header}) + untaxed

    raise BadInputError(
        f"it is unclear which column is the amount: {_examples(table, distinct)}. Add "
        + " or ".join(map(remedy, distinct[:4]))
        + " to the input."
    )


def _lines_make_total(table: Table, key: str, parts: list[str], total: str) -> bool:
    """Whether these columns, over each document's lines, add up to its total."""
    numbers = {column: rough_numbers(table, table.rows[column]) for column in (*parts, total)}
    if any(found is None for found in numbers.values()):
        return False
    gap = pl.sum_horizontal(parts).sum() - pl.col(total).drop_nulls().first()
    documents = table.rows.select(key, **numbers).drop_nulls(key).group_by(key).agg(gap=gap.abs())
    return bool((documents["gap"] <= 0.021).all())


def _product(evidence: Evidence, given: dict[str, str]) -> dict[str, str]:
    table = evidence.table
    found = {role: given.get(role) or evidence.named(role) for role in ("quantity", "unit_price")}
    product = {role: column for role, column in found.items() if column}
    if len(product) < 2:
        raise BadInputError(
            f"`columns` needs both `quantity` and `unit_price`. Choose from {table.listing()}."
        )
    discount = evidence.named("discount")
    if discount and evidence.values[discount].abs().sum() and not table.layout.columns.keys() & DISCOUNTS:
        header = table.headers[discount]
        if "%" in header or table.sample[discount].str.contains("%", literal=True).any():
            return product | {"discount_percent": discount}
        raise BadInputError(
            f"it is unclear how the discount applies: {_examples(table, [discount])}. Add "
            f"{_remedy(table, {'discount': header})} to the input if it is money off the row, "
            f"{_remedy(table, {'discount_percent': header})} if it is a percentage or fraction, or "
            f"{_remedy(table, {'discount': None})} if the price is already net of it."
        )
    return product


def _no_amount(evidence: Evidence) -> BadInputError:
    table = evidence.table
    numeric = sorted(evidence.values, key=lambda column: column not in evidence.fractional)
    found = f" Numbers are in {_examples(table, numeric[:5])}." if numeric else ""
    example = table.headers[numeric[0]] if numeric else "HEADER"
    return BadInputError(
        f"no amount column was found among {table.listing()}.{found} If one of them is the amount, add "
        f"{_remedy(table, {'amount': example})} to the input; otherwise export the file with its amounts."
    )


def _remedy(table: Table, columns: Mapping[str, str | None]) -> str:
    return table.option("columns", dict([*table.layout.columns.items(), *columns.items()]))


def _examples(table: Table, columns: list[str]) -> str:
    firsts = {column: table.rows[column].drop_nulls().first() or "" for column in columns}
    return ", ".join(
        f"{table.headers[column]!r} (such as {str(first)[:30]})" for column, first in firsts.items()
    )
