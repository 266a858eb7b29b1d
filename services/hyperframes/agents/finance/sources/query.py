"""What a source is asked for, and the ways in which it can fail to answer."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from hyperframes.agents.finance.summary import Period
from hyperframes.agents.finance.tables.grid import MAX_JSON_BYTES, check_bytes
from hyperframes.sdk import BadInputError, SkillError

PLACEHOLDER = re.compile(r"\{(period|start|end|year|month|campaign_id)\}")


@dataclass(frozen=True, kw_only=True)
class Query:
    source: str
    period: Period | None
    campaign_id: str | None

    def value(self, name: str) -> Any:
        if name == "campaign_id" and self.campaign_id:
            return self.campaign_id
        if name == "campaign_id" or self.period is None:
            needed = '"campaign_id"' if name == "campaign_id" else 'a period, such as "period": "last-month",'
            raise BadInputError(f"source {self.source!r} is asked by {name}. Add {needed} to the input.")
        start, end = self.period.start, self.period.end
        if name in ("year", "month") and f"{start:%Y-%m}"[: 4 if name == "year" else 7] not in str(end):
            raise BadInputError(f"source {self.source!r} holds one {name} at a time. Give a shorter period.")
        values = {"period": self.period.label, "start": start, "end": end, "year": start.year}
        return values.get(name, f"{start:%m}")

    def fill(self, node: Any, escape: Callable[[str], str] = str) -> Any:
        if isinstance(node, dict):
            return {key: self.fill(child, escape) for key, child in node.items()}
        if isinstance(node, list):
            return [self.fill(child, escape) for child in node]
        return (
            PLACEHOLDER.sub(lambda m: escape(str(self.value(m[1]))), node) if isinstance(node, str) else node
        )

    def error(self, code: str, what: str) -> SkillError:
        """Only a busy or unreachable source is worth retrying unattended."""
        retryable = code in ("throttled", "unavailable")
        return SkillError(f"source {self.source!r} {what}", code=f"source_{code}", retryable=retryable)

    def empty(self, what: str = "returned no rows") -> SkillError:
        when = f" for {self.period.label}" if self.period else ""
        return self.error("empty", f"{what}{when}. That is not taken as zero spend: check it, then retry.")

    def http_error(self, status: int) -> SkillError:
        if status == 429:
            return self.error("throttled", "is limiting requests (HTTP 429). Try again later.")
        if status >= 500 or status == 408:
            return self.error("unavailable", f"answered HTTP {status}. Try again later.")
        if status in (401, 403):
            return self.error("denied", f"refused the credentials (HTTP {status}). Check them.")
        return self.error("invalid", f"answered HTTP {status}. Check its address in sources.yaml.")

    def save(self, records: Iterable[Any], path: Path) -> Path:
        """Write the records as JSON Lines, with numbers exactly as they came."""
        encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
        size = 0
        with path.open("wb") as stream:
            for record in records:
                size += stream.write(encoder.encode(record) + b"\n")
                check_bytes(size, MAX_JSON_BYTES, f"the answer of source {self.source!r}")
        if not size:
            raise self.empty()
        return path


def at_path(document: Any, path: str) -> Any:
    """The value at a dotted path, or None. A key may itself hold dots, as `@odata.nextLink` does."""
    if isinstance(document, dict) and path in document:
        return document[path]
    head, dot, rest = path.removeprefix("$.").partition(".")
    child = document.get(head) if isinstance(document, dict) else None
    return at_path(child, rest) if dot else child


def records_in(answer: Any, path: str | None, query: Query) -> list[Any]:
    """The list at `path`, or else the answer's only list. An answer with none is an error in disguise."""
    found = at_path(answer, path) if path else answer
    while not path and isinstance(found, dict):
        lists: list[Any] = [
            child
            for key, child in found.items()
            if isinstance(child, list) and key not in ("errors", "links")
        ]
        inner: list[Any] = lists or [child for child in found.values() if isinstance(child, dict)]
        found = inner[0] if len(inner) == 1 else None
    failed = isinstance(answer, dict) and (
        answer.get("error") or answer.get("errors") or answer.get("success") is False
    )
    if isinstance(found, list) and not failed:
        return found
    if re.search(r"(?i)throttl|rate.?limit|too many|quota|限流|频繁", str(answer)[:2000]):
        raise query.error("throttled", "says that it is limiting requests. Try again later.")
    if failed:
        raise query.error("invalid", "answered with an error in place of rows. Check its own log.")
    where = f"at {path!r}" if path else "that could be told apart"
    raise query.error("invalid", f"answered with no list of rows {where}. Check `records` in sources.yaml.")
