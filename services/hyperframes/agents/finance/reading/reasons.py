"""Leaving rows out. A row counts for as long as its `reason` is null."""

import polars as pl

AMOUNT, LIVE = pl.col("original"), pl.col("reason").is_null()
NO_AMOUNT = ("amount_missing", "amount_unreadable")


def leave_out(rows: pl.DataFrame, which: pl.Expr, reason: str, *, even: tuple[str, ...] = ()) -> pl.DataFrame:
    """The new reason replaces `even` these: an unreadable row does no harm if it was not wanted anyway."""
    open_to_it = LIVE | pl.col("reason").is_in(even) if even else LIVE
    return rows.with_columns(reason=pl.when(open_to_it & which).then(pl.lit(reason)).otherwise("reason"))
