"""JSON and JSON Lines. A record's number, or its line in JSON Lines, stands for the line."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import msgspec
import polars as pl

from hyperframes.agents.finance.tables.grid import MAX_JSON_BYTES, Grid, check_bytes, check_size, tidy
from hyperframes.sdk import BadInputError

MAX_DEPTH = 5
BATCH_RECORDS = 20_000


def read_records(data: bytes) -> list[Grid]:
    check_bytes(len(data), MAX_JSON_BYTES, "the JSON")
    try:
        # Unlike msgspec, json takes the NaN that pandas and Python write for an empty cell.
        document = json.loads(data, parse_float=Decimal, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        problem = str(error)
    else:
        context = " ".join(_currencies(document, MAX_DEPTH))
        return list(_tables(document, "", context, MAX_DEPTH)) or [_from_objects("", [document or {}], "")]
    decoder = msgspec.json.Decoder(float_hook=Decimal)
    grid = _from_objects("", (_line(decoder, line) for line in io.BytesIO(data)), "")
    if (grid.rows["fields"] < 0).sum() * 2 >= grid.rows.height or re.match(rb"\s*\[", data):
        raise BadInputError(f"it is not valid JSON ({problem}). Export it again.")
    return [grid]


def _line(decoder: msgspec.json.Decoder[Any], line: bytes) -> dict[str, Any] | None:
    try:
        record = decoder.decode(line.strip().replace(b": NaN", b": null") or b"{}")
    except msgspec.DecodeError, RecursionError:
        return None
    return record if isinstance(record, dict) else None


def _tables(node: Any, path: str, context: str, depth: int) -> Iterator[Grid]:
    """Every list of objects, or of lists, that is not itself inside a list."""
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        yield _from_objects(path, node, context)
    elif isinstance(node, list) and node and all(isinstance(item, list) for item in node):
        rows = _rows([dict(enumerate(item)) for item in node])[1]
        yield Grid(name=path, rows=rows, typed=True, context=context)
    elif isinstance(node, dict) and depth:
        header = node.get("columns")
        for key, child in node.items():
            where = f"{path}.{key}" if path else key
            if isinstance(header, list) and isinstance(child, list) and child and isinstance(child[0], list):
                names = [str(name) for name in header]
                named = [
                    dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in child
                ]
                yield _from_objects(where, named, context)
            else:
                yield from _tables(child, where, context, depth - 1)


def _currencies(node: Any, depth: int) -> Iterator[str]:
    if isinstance(node, dict) and depth:
        for key, child in node.items():
            if isinstance(child, str) and key.lower().replace("_", "") in ("currency", "currencycode"):
                yield f"currency: {child.upper()}"
            yield from _currencies(child, depth - 1)


def _from_objects(name: str, records: Iterable[Any], context: str) -> Grid:
    keys, rows = _rows(_flat(record, MAX_DEPTH) if isinstance(record, dict) else None for record in records)
    return Grid(name=name, rows=rows, keys=keys, typed=True, context=context)


def _flat(record: dict[str, Any], depth: int) -> dict[str, Any]:
    if not depth or dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in _flat(value, depth - 1).items()}
        else:
            flat[key] = value
    return flat


def _rows(records: Iterable[dict[Any, Any] | None]) -> tuple[tuple[str, ...], pl.DataFrame]:
    """None is a record that could not be parsed. Batches keep few Python objects alive at once."""
    keys: dict[Any, None] = {}
    batches, fields, source = [], [], iter(records)
    while batch := list(islice(source, BATCH_RECORDS)):
        fields += [-(record is None) for record in batch]
        objects = [record or {} for record in batch]
        keys |= dict.fromkeys(chain.from_iterable(objects))
        check_size(len(fields), len(keys))
        columns = {
            str(n): _texts([record.get(key) for record in objects]) for n, key in enumerate(keys or [""])
        }
        batches.append(pl.DataFrame(columns))
    cells = pl.concat(batches, how="diagonal", rechunk=True)
    return tuple(map(str, keys or [""])), tidy(
        cells, line=pl.int_range(1, pl.len() + 1), fields=pl.Series(fields)
    )


def _texts(values: list[Any]) -> pl.Series:
    plain = set(map(type, values)) <= {str, type(None)}
    return pl.Series(values if plain else list(map(_text, values)), dtype=pl.String)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    text = str(value)
    # A number is never in doubt, but the text 1.234 would be.
    return f"{text}0" if isinstance(value, Decimal) and text[-4:-3] == "." and "E" not in text else text
