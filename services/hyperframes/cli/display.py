"""Writing to a terminal. Text from a skill or a user passes through here, and can never act as an escape."""

import json
import re
import sys
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]

# Control characters, and those that reorder or break the text around them.
_UNSAFE = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_JSON = f"[{_UNSAFE}]"
_UNSAFE_IN_TEXT = rf"[\x00-\x1f{_UNSAFE}]"


def plain(text: object) -> str:
    """One harmless line."""
    return re.sub(_UNSAFE_IN_TEXT, _visible, re.sub(r"[\t\r\n]+", " ", str(text)))


def lines(text: object) -> str:
    """Harmless text that keeps its line breaks."""
    return "\n".join(map(plain, str(text).replace("\r\n", "\n").split("\n")))


def say(text: object) -> None:
    """Progress and remarks, which go to standard error."""
    print(lines(text), file=sys.stderr, flush=True)


def as_json(value: Any, *, indent: int = 2) -> str:
    return re.sub(
        _UNSAFE_IN_JSON, _visible, msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    )


def print_json(value: Any) -> None:
    text = as_json(value, indent=2 if sys.stdout.isatty() else -1)
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode() + b"\n")
    sys.stdout.buffer.flush()


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[plain(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(
            "  ".join(
                cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
            ).rstrip()
        )


def when(moment: datetime | None) -> str:
    """Local time, and how far off it is."""
    if moment is None:
        return "-"
    seconds = (datetime.now(UTC) - moment).total_seconds()
    size, unit = next(
        (s, u) for s, u in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")) if abs(seconds) >= 2 * s or s == 1
    )
    span = f"{round(abs(seconds) / size)}{unit}"
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S} ({f'{span} ago' if seconds >= 0 else f'in {span}'})"


def _visible(found: re.Match[str]) -> str:
    return json.dumps(found[0]).strip('"').replace("\x7f", "\\u007f")


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)
