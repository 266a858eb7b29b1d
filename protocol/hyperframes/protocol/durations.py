"""Durations as people write them in configuration: `90s`, `10m`, `1h30m`, `3d`, `250ms`, or a number of seconds."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

_UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_PART = r"(\d{1,9}(?:\.\d+)?) ?(ms|d|h|m|s) ?"
_LONGEST_MS = 3650 * _UNIT_MS["d"]


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    total = 0.0
    if isinstance(value, int | float) and not isinstance(value, bool):
        total = value * 1000
    elif isinstance(value, str) and re.fullmatch(f"(?:{_PART})+", value.lower()):
        total = sum(float(number) * _UNIT_MS[unit] for number, unit in re.findall(_PART, value.lower()))
    if not 1 <= total <= _LONGEST_MS:
        raise ValueError("write a duration between 1ms and 3650d, such as 90s, 10m, 1h30m or 3d")
    return timedelta(milliseconds=total)


def milliseconds(duration: timedelta) -> int:
    return duration // timedelta(milliseconds=1)


def format_duration(duration: timedelta) -> str:
    total = milliseconds(duration)
    return next(f"{total // size}{unit}" for unit, size in _UNIT_MS.items() if total % size == 0)


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": ["string", "number"], "examples": ["90s", "10m", "1h30m", "3d"]}),
]
