"""A run's events as they happen: lines on standard error and, in a terminal, a spinner for the work in hand."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from hyperframes.cli.display import plain, say
from hyperframes.protocol.api import PROGRESS_EVENT

if TYPE_CHECKING:
    from rich.status import Status

_LINES_PER_ACTIVITY = 20
"""A for-each of ten thousand items should not print ten thousand lines."""

# What to say of an event, from its own fields.
_REMARKS = {
    "activity_failed": "failed",
    "activity_skipped": "skipped",
    "activity_cancelled": "cancelled",
    "skill_skipped": "was skipped by a rule: {reason}",
    "skill_failure": "attempt {attempt} failed: {message}",
    "fallback_triggered": "fell back: {reason}",
    "routed_reply_missing": "has no reply from {agent} ({code})",
    "event_waiting": "waits for {events}; send it with: hyperframes signal {run_id} EVENT --body JSON",
    "timer_started": "sleeps until {until}",
    "human_decided": "{operation} by {by}",
    "tool_called": "calls {tool}",
    "harness_round": "round {round} reached a consensus of {consensus}",
    "sent_back": "sent back to {target}",
}


class _Fields(dict[str, Any]):
    def __getitem__(self, name: str) -> str:
        value = self.get(name, "?")
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


class Progress:
    def __init__(self) -> None:
        self._began: dict[tuple[str, str], tuple[str, int]] = {}
        self._lines: Counter[str] = Counter()
        self._last_message = ""
        self._spinner: Status | None = None
        if sys.stderr.isatty():
            from rich.console import Console

            self._spinner = Console(stderr=True, markup=False, emoji=False, highlight=False).status("")

    def __enter__(self) -> Self:
        if self._spinner:
            self._spinner.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._spinner:
            self._spinner.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__()
        yield
        self.__enter__()

    def show(self, event: dict[str, Any]) -> None:
        kind, activity = event["type"], str(event.get("activityId", ""))
        visit = event.get("run_id", ""), str(event.get("instance", activity))
        if kind == PROGRESS_EVENT:
            return self._skill_says(event)
        if kind == "activity_started":
            self._began[visit] = activity, event["at"]
        elif kind.startswith("activity_"):
            began = self._began.pop(visit, None)
            if began and kind == "activity_completed":
                self._line(activity, f"done in {(event['at'] - began[1]) / 1000:.2f} s")
        if kind == "human_decided" and event.get("automatic"):
            self._line(activity, f"{event.get('operation')} automatically, by the {event.get('source')}")
        elif kind in _REMARKS:
            self._line(activity, _REMARKS[kind].format_map(_Fields(event)))
        return self._spin("")

    def _skill_says(self, event: dict[str, Any]) -> None:
        share = "" if event["fraction"] is None else f" {event['fraction']:.0%}"
        if self._spinner:
            self._spin(f": {event['message']}{share}")
        elif event["message"] and event["message"] != self._last_message:
            self._last_message = event["message"]
            self._line(event["agent"], f"{event['message']}{share}")

    def _line(self, subject: str, text: str) -> None:
        self._lines[subject] += 1
        if self._lines[subject] > _LINES_PER_ACTIVITY + 1:
            return
        line = plain(f"  {subject}: {'and so on' if self._lines[subject] > _LINES_PER_ACTIVITY else text}")
        if self._spinner:
            self._spinner.console.print(line, soft_wrap=True)
        else:
            say(line)

    def _spin(self, detail: str) -> None:
        if self._spinner:
            from rich.text import Text

            working = dict.fromkeys(activity for activity, _ in self._began.values())
            self._spinner.update(Text(plain(", ".join(working) + detail), no_wrap=True, overflow="ellipsis"))
