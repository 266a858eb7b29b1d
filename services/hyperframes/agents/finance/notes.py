"""The English wording of each note."""

from types import MappingProxyType

from hyperframes.agents.finance.summary import FileRole, Note, NoteCode

# code: (whether it is a warning, wording)
WORDING: MappingProxyType[NoteCode, tuple[bool, str]] = MappingProxyType({
    "unreadable_rows": (True, "{count} row(s) could not be read and are not in the total."),
    "repeated_rows": (True, "{count} row(s), worth {total}, exactly repeat an earlier row and are counted."),
    "negative_rows": (False, "{count} negative row(s), worth {total}, are counted."),
    "voided_rows": (False, "{count} voided, deleted or draft row(s), worth {total}, are left out."),
    "other_side_rows": (False, "{count} row(s), worth {total}, are on the other side of the books and are left out."),
    "transfer_rows": (
        False,
        "{count} row(s), worth {total}, only order, settle or carry over what other rows hold and are left out.",
    ),
    "left_out_rows": (False, "{count} row(s), worth {total}, are left out as leave_out asks."),
    "outlays_reversed": (False, "{count} payment(s), worth {total}, are written as negative and count as spend."),
    "breakdown_rows": (False, "{count} row(s), worth {total}, are parts of another row and are left out."),
    "signs_reversed": (False, "The file writes these amounts as negative, so every sign is reversed."),
    "negative_total": (
        True,
        'The total is negative ({total}). If the file writes these amounts as negative, set signs to "reversed".',
    ),
    "totals_reconciled": (False, "{count} total row(s) in the file agree with its rows and are left out."),
    "totals_differ": (
        True,
        "{count} total row(s) in the file differ from its rows and are left out: line {line} states "
        "{stated}, but the rows add up to {computed}.",
    ),
    "balance_rows": (False, "{count} opening, closing or carried balance(s) are left out."),
    "footer_rows": (True, "{count} undated figure(s) below the table are left out (lines {lines})."),
    "credits_negated": (False, "{count} row(s), worth {total}, are credits by column {column} and are subtracted."),
    "amounts_scaled": (False, "Amounts are multiplied by {unit}, the unit that the file states."),
    "outside_period": (False, "{count} row(s), worth {total}, are outside {period} and are left out."),
    "other_campaigns": (False, "{count} row(s), worth {total}, are not in campaign {campaign} and are left out."),
    "undated_rows": (True, "{count} row(s), worth {total}, have no date and are counted."),
    "missing_vendor": (True, "{count} row(s), worth {total}, name no vendor and are counted."),
    "missing_category": (False, "{count} row(s), worth {total}, name no category and are counted."),
    "similar_vendors": (
        True,
        "{count} group(s) of vendor names differ only in case or punctuation, such as {names}. They are kept "
        "apart; vendor_aliases merges them.",
    ),
    "vendors_merged": (False, "{count} row(s) were renamed by vendor_aliases."),
    "currency_converted": (
        False,
        "{count} row(s) worth {original_total} {currency} were converted to {total} (rates: {rates}).",
    ),
    "tax_mismatch": (True, "In {count} row(s), net plus tax is not the gross amount (lines {lines})."),
    "tax_rate_mismatch": (True, "In {count} row(s), the tax does not fit its rate (lines {lines})."),
    "partial_period": (True, "The file runs from {first_date} to {last_date}, only part of {period}."),
    "no_previous_period": (True, "There are no rows for {period}, so there is nothing to compare with."),
    "periods_differ": (
        True,
        "Spend runs from {spend_first} to {spend_last} and revenue from {revenue_first} to {revenue_last}, "
        "so the ROI compares different dates.",
    ),
    "sheets_skipped": (False, "These sheets were not read: {names}."),
})  # fmt: skip


def note(code: NoteCode, file: FileRole, **params: int | str | list[int] | list[str]) -> Note:
    warning, wording = WORDING[code]
    shown = {
        key: ", ".join(map(str, value)) if isinstance(value, list) else value for key, value in params.items()
    }
    return Note(
        code=code,
        file=file,
        level="warning" if warning else "info",
        params=params,
        message=wording.format(**shown),
    )
