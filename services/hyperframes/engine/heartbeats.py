"""Which agents are alive, and which of their skills are quick, going by their pulses."""

import time
from collections.abc import Callable

from hyperframes.protocol import names
from hyperframes.protocol.calls import Call, Pulse
from hyperframes.sdk.node import Node

_SILENT_SECONDS = 3.0
_OWN_SECONDS = 2.0
_QUICK_SECONDS = 1.5


class _Those:
    def __init__(self, test: Callable[[str], bool]) -> None:
        self._test = test

    def __contains__(self, name: object) -> bool:
        return self._test(str(name))


class Heartbeats:
    """Silence counts only while the engine hears its own pulse. Otherwise the fault may be the bus's, or ours."""

    def __init__(self, node: Node) -> None:
        self._name, self._project = node.name, node.project
        self._heard: dict[str, float] = {}
        self._busy: dict[str, float] = {}
        self._quick_until: dict[tuple[str, str], float] = {}
        self._listening_since = self._own = time.monotonic()
        self.silent = _Those(self._is_silent)
        self.working = _Those(lambda name: time.monotonic() - self._busy.get(name, 0) < _OWN_SECONDS)

    def hear(self, call: Call) -> None:
        moment = self._heard[call.sender] = time.monotonic()
        pulse = call.args(Pulse)
        if pulse.running:
            self._busy[call.sender] = moment
        for skill in pulse.quick:
            if (call.sender, skill) in self._project.current.skills:
                self._quick_until[call.sender, skill] = moment + _QUICK_SECONDS
        if call.sender == self._name:
            if moment - self._own > _OWN_SECONDS:
                self._listening_since = moment
            self._own = moment

    def is_quick(self, agent: str, skill: str) -> bool:
        """A quick task that is held up has to wait for the auditor."""
        return time.monotonic() < self._quick_until.get((agent, skill), 0) and not self._is_silent(
            names.AUDITOR
        )

    def _is_silent(self, name: str) -> bool:
        moment, last = time.monotonic(), max(self._heard.get(name, 0), self._listening_since)
        return moment - last > _SILENT_SECONDS and moment - self._own < _OWN_SECONDS
