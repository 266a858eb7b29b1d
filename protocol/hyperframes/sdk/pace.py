"""Which of an agent's skills are both busy and quick, so that their tasks may come several to a message.

A message goes to one replica. Slow tasks must therefore come singly, or they would not spread over the others.
"""

import time

_FEWEST_TASKS = 32
_MEAN_SECONDS = 0.02
_TRUSTED_SECONDS = 10.0


class Pace:
    def __init__(self) -> None:
        self._ended: dict[str, tuple[int, float]] = {}
        self._quick_until: dict[str, float] = {}
        self._slow_until: dict[str, float] = {}

    def observe(self, skill: str, seconds: float) -> None:
        count, total = self._ended.get(skill, (0, 0.0))
        self._ended[skill] = count + 1, total + seconds

    def came_late(self, skill: str) -> None:
        """A shared task that is late costs a look-up and a single one does not, so a backlog had better be single."""
        self._slow_until[skill] = time.monotonic() + _TRUSTED_SECONDS

    def quick(self, lingering: set[str]) -> tuple[str, ...]:
        """Asked once a heartbeat, with the skills that have been at one task since the last."""
        ended, self._ended, moment = self._ended, {}, time.monotonic()
        for skill, (count, total) in ended.items():
            if total / count > _MEAN_SECONDS:
                self._quick_until[skill] = 0
            elif count >= _FEWEST_TASKS:
                self._quick_until[skill] = moment + _TRUSTED_SECONDS
        self._quick_until |= dict.fromkeys(lingering, 0)
        return tuple(
            s for s, until in self._quick_until.items() if self._slow_until.get(s, 0) < moment < until
        )
