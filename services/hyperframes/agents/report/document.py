"""A report with every word and number already written out, and nothing said of any file format.

Each format, and each template of a user's, only lays this out, so they cannot disagree on a figure.
Templates depend on these names: add to them freely, but a change needs a new `version`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Tone = Literal["plain", "good", "warning", "bad"]


@dataclass(frozen=True)
class Bar:
    """A stretch of an axis that runs from 0 to 1."""

    start: float
    length: float
    negative: bool = False


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    note: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Figures:
    figures: list[Figure]
    kind: Literal["figures"] = "figures"


@dataclass(frozen=True)
class Column:
    label: str
    numeric: bool = False


@dataclass(frozen=True)
class Row:
    cells: list[str]
    bar: Bar | None = None
    detail: str = ""
    """Small print under the first cell."""
    style: Literal["plain", "rest", "total"] = "plain"


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    rows: list[Row]
    bars: bool = False
    kind: Literal["table"] = "table"


@dataclass(frozen=True)
class Value:
    text: str
    short: str
    bar: Bar


@dataclass(frozen=True)
class Group:
    label: str
    values: list[Value]
    """One for each series."""


@dataclass(frozen=True)
class Tick:
    label: str
    at: float


@dataclass(frozen=True)
class Chart:
    axis: str
    series: list[str]
    groups: list[Group]
    ticks: list[Tick]
    kind: Literal["chart"] = "chart"


@dataclass(frozen=True)
class Note:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Notes:
    notes: list[Note]
    kind: Literal["notes"] = "notes"


@dataclass(frozen=True)
class Fact:
    label: str
    value: str


@dataclass(frozen=True)
class Facts:
    facts: list[Fact]
    kind: Literal["facts"] = "facts"


Block = Figures | Table | Chart | Notes | Facts


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    blocks: list[Block]
    caption: str = ""


@dataclass(frozen=True)
class Report:
    language: str
    title: str
    subtitle: str
    prepared: str
    frame_id: str
    frame_label: str
    figures: list[Figure]
    sections: list[Section]
    marks: list[Fact] = field(default_factory=list)
    """Why the figures are not live ones. Every format shows these, whatever its template does."""
    version: int = 1


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON-like data with `change` applied to every string in it."""
    if isinstance(value, dict):
        return {key: map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
