"""Adds records to a Feishu or Lark Bitable: one for the delivery, or one for each row of its CSV."""

import asyncio
import csv
import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from itertools import islice
from pathlib import Path

from hyperframes.agents.distribution.feishu_api import Api
from hyperframes.agents.distribution.journal import Journal, Route
from hyperframes.agents.distribution.messages import Sent
from hyperframes.agents.distribution.pacing import Rate
from hyperframes.agents.distribution.parcel import Parcel
from hyperframes.agents.distribution.settings import Bitable, Column, SettingError
from hyperframes.agents.distribution.web import Web

_BATCH_ROWS = 500
_TABLE_ROWS = 20_000
_MAX_CELL_CHARACTERS = 20_000
# The vendor does not say how long it honours a `client_token`, so it is trusted only for prompt retries.
_TOKEN_LIFE = timedelta(minutes=5)
# A report's data.csv also holds orders and rows that were left out. These are the ones that add up to its spend.
_SPEND_ROWS = {"file": ["ledger"], "status": ["counted", "repeat"]}

Record = dict[str, str | float]


async def send_records(channel: Bitable, parcel: Parcel, journal: Journal, web: Web) -> Sent:
    api = Api(channel, web)
    if channel.write == "summary":
        records = [_summary(channel, parcel)]
    elif parcel.rows is None:
        raise SettingError("write", "is rows, but this delivery has none; send it to another channel")
    elif parcel.rows not in parcel.files:
        raise SettingError("role", "may not read these rows; raise it, or set `write: summary`")
    else:
        parcel.keep(lambda file: file == parcel.rows, "unsupported")
        records = await asyncio.to_thread(_rows, channel, await parcel.download(parcel.rows))
    path = f"bitable/v1/apps/{channel.app_token}/tables/{channel.table_id}/records/batch_create"

    async def post(batch: list[Record], key: str) -> None:
        await api.post(path, {"client_token": key}, {"records": [{"fields": record} for record in batch]})

    await api.sign_in()
    route = Route(path, [Rate(50, 1)], _TOKEN_LIFE)
    for start in range(0, len(records), _BATCH_ROWS):
        batch = records[start : start + _BATCH_ROWS]
        await journal.send(f"records {start + 1} to {start + len(batch)}", route, partial(post, batch))
    return Sent(rows_written=len(records))


def _summary(channel: Bitable, parcel: Parcel) -> Record:
    parcel.choose_files()
    text = parcel.body()
    parcel.shortened = len(text) > _MAX_CELL_CHARACTERS
    row = {
        "title": parcel.title,
        "text": text[:_MAX_CELL_CHARACTERS],
        "reference": parcel.reference,
        "time": parcel.time.isoformat(),
    }
    return _record(channel, row, "the summary")


def _rows(channel: Bitable, path: Path) -> list[Record]:
    """Every row is converted before any is sent, so that a bad one leaves no half-written table."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        try:
            where = _row_filter(channel, reader.fieldnames or [])
            wanted = (row for row in reader if all(row[column] in where[column] for column in where))
            records = [
                _record(channel, row, f"line {reader.line_num}") for row in islice(wanted, _TABLE_ROWS + 1)
            ]
        except csv.Error, UnicodeError:
            raise SettingError("write", "is rows, but they are not a UTF-8 CSV; send them as one") from None
    if len(records) > _TABLE_ROWS:
        raise SettingError(
            "write", f"is rows, but a table holds only {_TABLE_ROWS:,}; report a shorter period"
        )
    return records


def _row_filter(channel: Bitable, columns: Sequence[str]) -> dict[str, list[str]]:
    sources = [column.source for column in channel.fields.values()]
    for setting, names in (("fields", sources), ("where", list(channel.where or {}))):
        if missing := [name for name in names if name not in columns]:
            raise SettingError(setting, f"reads `{missing[0]}`; the rows have {', '.join(columns)[:300]}")
    if channel.where is None:
        return _SPEND_ROWS if {*_SPEND_ROWS, "original_amount"} <= set(columns) else {}
    return channel.where


def _record(channel: Bitable, row: dict[str, str], place: str) -> Record:
    record = {}
    for name, column in channel.fields.items():
        if written := row[column.source]:
            try:
                record[name] = _cell(written, column)
            except ValueError:
                raise SettingError(
                    "fields", f"takes {name} as a {column.kind}, which {place} is not; use text"
                ) from None
    return record


def _cell(written: str, column: Column) -> str | float:
    if column.kind == "text":
        return written
    if column.kind == "number":
        if not math.isfinite(number := float(written)):
            raise ValueError
        return number
    # A bare date goes in at noon UTC, which falls on that day in nearly every time zone.
    moment = (
        datetime.fromisoformat(written)
        if len(written) > 10
        else datetime.combine(date.fromisoformat(written), time(12))
    )
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
