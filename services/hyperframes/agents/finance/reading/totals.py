"""Tells transactions from the rows that only restate them: totals, subtotals, balances and footers.

Neither a label nor arithmetic is trusted alone, for a supplier may be called Total and a payment may equal
the sum of two others. A row is a total if it is plainly labelled one, or if it looks like one and adds up.
A row that looks like one and does not add up is reported as unclear, and is not counted.
"""

from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from functools import cache

import polars as pl

from hyperframes.agents.finance.reading import vocabulary as words
from hyperframes.agents.finance.reading.numbers import MONEY
from hyperframes.agents.finance.reading.outline import find_outline

MICRO, CENT = 10**6, 10**4
FOOTER_ROWS = 50
TRIAL_ROWS = 10_000
LABELS = (
    ("alone", words.TOTAL_ALONE),
    ("labelled", words.TOTAL_LABEL),
    ("phrased", words.TOTAL_PHRASE),
    ("worded", words.TOTAL_WORD),
    ("balance", words.BALANCE_LABEL),
    ("carried", words.CARRIED_BALANCE),
    ("part", words.PART_LABEL),
    ("statistic", words.FOOTER_LABEL),
)


class Look(IntEnum):
    TOTAL = 1  # Plainly labelled.
    BARE = 2  # Nothing but numbers.
    LIKELY = 3  # Labelled, but a name could read so.
    MARKED = 4  # A full row with "Total" in a cell: a total if most like it add up.
    PARTIAL = 5  # Unlabelled, with usual cells missing: likewise.
    LAST = 6  # An undated last row: a total if it is the sum of everything.
    BREAK = 7  # A heading or other text, where a new run of rows may start.


@dataclass(frozen=True)
class Mismatch:
    line: int
    stated: Decimal
    computed: Decimal


@dataclass(frozen=True)
class Totals:
    reasons: pl.Series
    reconciled: int
    mismatches: list[Mismatch]


def find_totals(rows: pl.DataFrame, cells: pl.DataFrame) -> Totals:
    """`rows` are typed, with the `reason` found so far; `cells` is their text, less the numbers."""
    rows = rows.with_row_index("at").with_columns(_looks(rows, cells))
    if rows["look"].count():
        rows = _without_doubted(_mark_footers(rows))
    totals = _reconcile(rows)
    stated = {int(mismatch.stated * MICRO) for mismatch in totals.mismatches}
    payments = rows.select("at", "original", "date", "id", "party", "group", "campaign")
    sums, parts = find_outline(payments.filter(totals.reasons.is_null()), stated)
    parts = parts or _summary_below(rows, totals.reasons)
    if not sums and not parts:
        return totals
    is_sum, is_part = (pl.col("at").is_in(pl.Series(at, dtype=pl.UInt32).implode()) for at in (sums, parts))
    return _reconcile(
        rows.with_columns(
            look=pl.when(is_sum).then(Look.TOTAL).when(is_part).then(Look.BREAK).otherwise("look"),
            reason=pl.when(is_part).then(pl.lit("breakdown")).otherwise("reason"),
        )
    )


def _summary_below(rows: pl.DataFrame, reasons: pl.Series) -> list[int]:
    """Where there are no dates to tell by: rows below the total that come to that total again."""
    if rows["date"].count() or (reasons == "total").sum() != 1:
        return []
    total = rows.filter(reasons == "total").row(0, named=True)
    above, below = (
        rows.filter(reasons.is_null(), side(total["at"])) for side in (pl.col("at").lt, pl.col("at").gt)
    )
    return (
        below["at"].to_list()
        if above["original"].sum() == below["original"].sum() == total["original"]
        else []
    )


def _without_doubted(rows: pl.DataFrame) -> pl.DataFrame:
    trial = rows.head(TRIAL_ROWS)
    if rows.height > 2 * TRIAL_ROWS and (trial["look"] == Look.PARTIAL).sum() > 100:
        # Gaps in a large file are seldom subtotals, and its first rows show that at little cost.
        doubted = trial["look"].gather(_doubted(trial, _runs(trial)))
        cleared = pl.col("look").is_in(doubted.unique().implode()) & (
            pl.col("at") < rows.height - FOOTER_ROWS
        )
        rows = rows.with_columns(look=pl.when(~cleared).then("look"))
    counted = pl.Series(_doubted(rows, _runs(rows)), dtype=pl.UInt32)
    return rows.with_columns(look=pl.when(~pl.col("at").is_in(counted.implode())).then("look"))


def _reconcile(rows: pl.DataFrame) -> Totals:
    if not (rows["look"] < Look.BREAK).any():
        return Totals(rows["reason"], 0, [])
    runs = _runs(rows)
    last = rows.filter(pl.col("original").is_not_null() & (pl.col("reason") != "footer").fill_null(True))[
        "at"
    ].last()
    reasons, mismatches = {}, []
    for at, look, line, stated in (
        rows.filter(pl.col("look") < Look.BREAK).select("at", "look", "line", "original").rows()
    ):
        length, computed = runs[at]
        plain = look == Look.TOTAL or (look == Look.BARE and at == last)
        reasons[at] = "total" if plain or length is not None else "unclear_total"
        if plain and length is None:
            mismatches.append(Mismatch(line, stated, Decimal(computed) / MICRO))
    found = pl.col("at").replace_strict(reasons, default=None, return_dtype=pl.String) if reasons else None
    reconciled = sum(runs[at][0] is not None for at in reasons)
    return Totals(
        rows.select(pl.coalesce(found, "reason").alias("reason")).to_series(), reconciled, mismatches
    )


def _looks(rows: pl.DataFrame, cells: pl.DataFrame) -> list[pl.Series]:
    """How each row looks, and whether its label makes it a balance or a footer."""
    valued = rows.filter(pl.col("original").is_not_null())
    usual = [role for role in ("date", "party", "id", "group") if valued[role].count() > valued.height * 0.3]
    lacking = pl.any_horizontal(pl.lit(False), *(pl.col(role).is_null() for role in usual))
    hinted = cells.select(pl.any_horizontal(pl.all().str.contains(words.HINT))).to_series()
    # A dated row with its id needs a label to be doubted; most rows of most files end here.
    settled = pl.col("date").is_not_null() & pl.col("id").is_not_null()
    suspect = (
        pl.lit(hinted)
        | (lacking & ~settled)
        | pl.col("original").is_null()
        | (pl.int_range(pl.len()) >= rows.height - FOOTER_ROWS)
    )
    places = rows.select(suspect.fill_null(False).arg_true()).to_series()
    if places.is_empty():
        return [pl.Series("look", dtype=pl.Int8).clear(rows.height)]
    context = rows.with_row_index("at").with_columns(
        beside=(pl.col("party") == pl.col("party").shift()) | (pl.col("party") == pl.col("party").shift(-1)),
        before=pl.col("party").shift(),
        closing=(pl.col("date") == pl.col("date").shift())
        | (pl.col("date") == pl.col("date").dt.month_end()),
    )[places]
    text = cells[context["at"]].select(
        texts=pl.sum_horizontal(pl.all().is_not_null()),
        **{
            name: pl.any_horizontal(pl.all().str.contains(pattern)).fill_null(False)
            for name, pattern in LABELS
        },
    )
    marked = context.hstack(text).select("at", _look(usual, lacking), _label(usual, lacking))
    spread = rows.select(pl.int_range(pl.len(), dtype=pl.UInt32).alias("at"), "reason")
    spread = spread.join(marked, on="at", how="left", maintain_order="left")
    return spread.select("look", pl.coalesce("label", "reason").alias("reason")).get_columns()


def _label(usual: list[str], lacking: pl.Expr) -> pl.Expr:
    # "Balance" in the description of a supplier's invoice is a last instalment, not a balance.
    nobody = pl.col("party").is_null() | pl.col("party").str.contains(
        f"{words.BALANCE_LABEL}|{words.FOOTER_LABEL}"
    )
    undated = pl.col("date").is_null()
    balance = pl.col("balance") & nobody & (pl.col("id").is_null() | pl.col("party").is_not_null() | lacking)
    balance |= pl.col("carried") & pl.col("id").is_null()
    part = pl.col("part") & undated & pl.col("id").is_null() & pl.col("original").is_not_null()
    footer = pl.col("statistic") & undated & (lacking if "date" in usual else nobody) & ~pl.col("labelled")
    footer &= nobody & (pl.col("id").is_null() | pl.col("id").str.contains(words.FOOTER_LABEL))
    footer &= pl.col("original").is_not_null()
    label = pl.when(balance).then(pl.lit("balance")).when(footer).then(pl.lit("footer"))
    return label.when(part).then(pl.lit("breakdown")).alias("label")


def _look(usual: list[str], lacking: pl.Expr) -> pl.Expr:
    party = pl.when(pl.col("party").str.contains(r"\w")).then("party")  # Some systems mark totals with stars.
    dated = pl.col("date").is_not_null()
    undated = ~dated if "date" in usual else pl.lit(False)
    party_label = party.str.contains(words.TOTAL_LABEL).fill_null(False)
    identified = pl.col("id").str.contains(r"\d").fill_null(False) & ~pl.col("id").str.contains(
        words.TOTAL_WORD
    )
    nobody = party.is_null() | party_label
    echo = party.str.replace(words.TOTAL_WORD, "").str.strip_chars(" :-") == pl.col("before")  # "Total Acme"
    nameless = party.is_null() & pl.col("id").is_null() & pl.col("group").is_null()
    thin = lacking & (party.is_null() | pl.col("group").is_null())
    # These words are nobody's name, though "Total" is.
    unmistakable = party.str.contains(words.TOTAL_ALONE) & ~party.str.contains(
        r"(?i)^(total|suma|summa|soma)$"
    )
    look = (
        pl.when(pl.col("original").is_null()).then(Look.BREAK)
        .when((pl.col("reason") == "extra_cells") | (pl.col("reason") == "voided")).then(None)
        .when(pl.col("texts") == 0).then(Look.BARE)
        .when(unmistakable | (pl.col("labelled") & undated & (~identified | nobody))).then(Look.TOTAL)
        .when(pl.col("alone") & nobody & ~identified & (lacking | ~dated)).then(Look.TOTAL)
        .when(pl.col("labelled") & nobody & ~identified & (lacking | ~dated)).then(Look.LIKELY)
        .when(pl.col("worded") & undated & ~identified).then(Look.LIKELY)
        .when(party.str.contains(words.TOTAL_PHRASE).fill_null(pl.col("phrased")) & ~identified).then(Look.LIKELY)
        .when(pl.col("alone") & ~(party_label & identified)).then(Look.MARKED)
        .when((party_label | (pl.col("worded") & (thin | ~dated))) & ~identified).then(Look.MARKED)
        .when(party.str.contains(words.TOTAL_WORD) & echo).then(Look.MARKED)
        .when((pl.col("phrased") | (pl.col("labelled") & nobody)) & ~identified).then(Look.MARKED)
        .when(undated & ~identified & (party.is_null() | pl.col("beside"))).then(Look.PARTIAL)
        .when(dated & nameless & pl.col("closing") & lacking).then(Look.PARTIAL)
        .when(~dated & party.is_null() & lacking).then(Look.PARTIAL)
        .when(undated & ~identified).then(Look.LAST)
    )  # fmt: skip
    return look.cast(pl.Int8).alias("look")


def _mark_footers(rows: pl.DataFrame) -> pl.DataFrame:
    """Undated figures set apart below the last dated row, such as a summary by category, are not payments."""
    look, step = pl.col("look"), pl.col("line").cast(pl.Int64).diff()
    below = pl.col("date").is_null().cast(pl.Int8).cum_min(reverse=True).over("sheet").cast(pl.Boolean)
    # Where dates are written once for several payments, a gap alone sets nothing apart.
    ditto = (~below & pl.col("date").is_null() & (look == Look.LAST) & pl.col("party").is_not_null()).any()
    gap = (step > step.median()) & ~(ditto & pl.col("party").is_not_null())
    apart = below & (look.is_in([Look.TOTAL, Look.BARE, Look.BREAK]) | gap).fill_null(False)
    figure = below & (look > Look.LIKELY) & (look < Look.BREAK)
    original = pl.col("original")
    restated = (original.filter(figure).sum() == original.filter(pl.col("date").is_not_null()).sum()) & (
        figure.sum() > 1
    )
    footer = figure & ((apart.cum_sum().over("sheet") > 0) | restated) & pl.col("date").is_not_null().any()
    reason = pl.when(footer).then(pl.lit("footer")).otherwise("reason")
    rows = rows.with_columns(reason=reason)
    return rows.with_columns(
        look=pl.when(pl.col("reason").is_in(["footer", "balance", "breakdown"]))
        .then(Look.BREAK)
        .otherwise(look)
    )


def _runs(rows: pl.DataFrame) -> dict[int, tuple[int | None, int]]:
    """For each suspect: how many rows above or below add up to it (None if none do), and the sum above it."""
    payment = pl.col("look").is_null() & pl.col("original").is_not_null()
    micro = pl.when(payment).then(pl.col("original").to_physical()).otherwise(0)
    live = pl.when(pl.col("reason") == "voided").then(0).otherwise(micro)
    carried = (
        pl.when(pl.col("reason") == "balance")
        .then(pl.col("original").to_physical().fill_null(0))
        .otherwise(live)
    )
    edge = pl.col("look").is_not_null() | (pl.col("sheet") != pl.col("sheet").shift(-1)).fill_null(True)
    marks = rows.select(
        "at", "look", pl.col("original").to_physical(), count=payment.cum_sum(),
        live=live.cum_sum(), with_voided=micro.cum_sum(), with_balances=carried.cum_sum(), edge=edge,
    )  # fmt: skip
    points = marks.filter("edge").drop("edge").rows()
    slack = (0, -1, 1) if rows.select((micro % CENT != 0).any()).item() else (0,)
    # For each way of summing: from a running sum, in cents, to the row counts at which a run can start or end.
    edges: list[dict[int, int]] = [
        {0: 0} | {_cents(point[4 + way]): point[3] for point in points} for way in range(3)
    ]
    groups = cache(lambda: _group_sums(rows.filter(payment)))
    runs, since = {}, 0
    for at, look, stated, count, *running in points:
        if look is None or look == Look.BREAK:
            continue
        lengths = [
            sign * (count - other)
            for way, total in enumerate(running)
            for sign in (1, -1)
            for off in slack
            if (other := edges[way].get(_cents(total - sign * stated) + off)) is not None
        ]
        length = max((n for n in lengths if n > 0 or (n == 0 and look <= Look.LIKELY)), default=None)
        if length is None and look <= Look.LIKELY and stated in groups():
            length = 1
        runs[at] = length, (running[0] - since) or running[0] or points[-1][4]
        since = running[0]
    return runs


def _cents(micro: int) -> int:
    return (micro + CENT // 2) // CENT


def _group_sums(payments: pl.DataFrame) -> set[int]:
    """A labelled total may also be that of one currency, vendor, category or month, wherever its rows are."""
    keys = (pl.col("named_currency"), pl.col("party"), pl.col("group"), pl.col("date").dt.month_start())
    total = pl.col("original").sum().cast(MONEY).to_physical()
    return {value for key in keys for value in payments.group_by(key).agg(total)["original"]}


def _doubted(rows: pl.DataFrame, runs: dict[int, tuple[int | None, int]]) -> list[int]:
    """The weak suspects that the arithmetic does not bear out, and so are payments after all."""
    counted: list[int] = []
    last = rows.filter(pl.col("original").is_not_null() & (pl.col("look") != Look.BREAK).fill_null(True))[
        "at"
    ].last()
    for look in (Look.MARKED, Look.PARTIAL, Look.LAST):
        places = rows.filter(pl.col("look") == look)["at"].to_list()
        lengths = [length for at in places if (length := runs[at][0])]
        # One row that equals the one before proves little: an invoice may be split in half between categories.
        proven = max(lengths, default=0) > 1 or (
            len(lengths) > 2 and not rows["group"].gather(places).count()
        )
        if look == Look.LAST or len(lengths) * 2 <= len(places) or not proven:
            counted += places
    if isinstance(last, int) and last in counted:
        # Judged afresh, now that the others count towards it.
        others = pl.col("at").is_in([at for at in counted if at != last])
        length = _runs(rows.with_columns(look=pl.when(~others).then("look")))[last][0]
        # Whether or not it adds up, a closing row is no payment if it alone is called "Total" or is nameless.
        nameless = rows["date"].is_null() & rows["party"].is_null() & (rows["look"] == Look.PARTIAL)
        called_total = rows["party"].str.contains(words.TOTAL_ALONE).fill_null(False)
        alone = any(kind[last] and kind.sum() == 1 for kind in (called_total, nameless))
        if (length or 0) >= 3 or (alone and rows["group"][last] is None):
            counted.remove(last)
    return counted
