"""Slowing senders down: rate quotas, circuit breakers and backlog limits. Each router replica keeps its own."""

from collections import Counter, defaultdict, deque
from itertools import islice

from hyperframes.protocol import names
from hyperframes.protocol.contracts import rate_limit
from hyperframes.protocol.errors import UnavailableError
from hyperframes.protocol.project import Project
from hyperframes.protocol.quota import Bucket
from hyperframes.protocol.workflow_outline import Outline
from hyperframes.protocol.workflows import Task
from hyperframes.router.lineage import Entry
from hyperframes.sdk import disk

CRASHES_TO_OPEN = 20
PROBE_MS = 1000
MAX_ENGINE_BACKLOG = 5000
_SIZES_REMEMBERED = 1000


class Pressure:
    def __init__(self, project: Project) -> None:
        self.backlog: dict[str, int] = {}
        """Frames waiting for each receiver, as last measured."""
        self.sent: Counter[str] = Counter()
        """Frames for each receiver since then."""
        self.free_bytes = float("inf")
        self._sizes: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_SIZES_REMEMBERED))
        self._buckets: dict[tuple[str, str], Bucket] = {}
        self._crashes: Counter[str] = Counter()
        self._probe_at: dict[str, int] = {}
        self.follow(project)

    def follow(self, project: Project) -> None:
        self._project = project
        self._rates = {n: m.rate for n, m in (*project.agents.items(), *project.senders.items()) if m.rate}
        self._needs = {
            name: {
                project.resolve_skill(skill).agent
                for place in Outline(workflow).places
                if isinstance(place.activity, Task)
                for skill in place.activity.skill_names()
            }
            for name, workflow in project.workflows.items()
        }

    def limit(self, receiver: str) -> int:
        agent = self._project.agents.get(receiver)
        return agent.max_backlog if agent else MAX_ENGINE_BACKLOG

    def packed(self, receiver: str, frames: int) -> None:
        self._sizes[receiver].appendleft(frames)

    def measured(self, receiver: str, messages: int) -> None:
        """NATS counts messages. Those that wait are the latest, and as full as this replica's latest."""
        sizes = list(islice(self._sizes[receiver], messages)) or [1]
        self.backlog[receiver] = messages * sum(sizes) // len(sizes)

    def open_circuits(self) -> list[str]:
        return sorted(self._probe_at)

    def admit(self, entries: list[Entry], now: int) -> None:
        """Raises a retryable refusal, or counts the entries as sent."""
        first = entries[0]
        header = first.header
        if header.kind == "reply":
            self._observe(first, now)
        elif header.kind == "request":
            # Work that was accepted always goes on. Only new work is held back by a backlog.
            # Whatever a sender asks is new work, even under a frame of its own.
            if header.sender != names.ENGINE and header.sender not in self._project.agents:
                self._check_backlog(first)
                self._take_quota(header.sender, now)
            if header.receiver in self._probe_at:
                self._probe(header.receiver, now)
            for entry in entries if self._rates else ():
                self._take_quota(entry.deliver_to, now)
        for entry in entries:
            self.sent[entry.deliver_to] += 1

    def _check_backlog(self, entry: Entry) -> None:
        receivers = [entry.header.receiver]
        if receivers == [names.ENGINE]:
            starts = entry.header.skill == "start"
            receivers = [names.ENGINE, *self._needs.get(entry.payload.get("workflow"), ())] if starts else []
        if receivers and self.free_bytes < disk.KEPT_FROM_NEW_WORK:
            raise disk.no_room("ledger_full")
        for receiver in receivers:
            if self.backlog.get(receiver, 0) >= self.limit(receiver):
                message = f"{receiver} has {self.backlog[receiver]:,} frames waiting; try again shortly"
                raise UnavailableError(message, code="overloaded")

    def _take_quota(self, name: str, now: int) -> None:
        if rate := self._rates.get(name):
            bucket = self._buckets.get((name, rate)) or self._buckets.setdefault(
                (name, rate), Bucket(*rate_limit(rate))
            )
            if not bucket.take(now / 1000):
                raise UnavailableError(
                    f"{name} is over its rate of {rate}; try again shortly", code="rate_limited"
                )

    def _probe(self, agent: str, now: int) -> None:
        if now < self._probe_at[agent]:
            message = f"{agent} crashed on {self._crashes[agent]} tasks in a row; see its log, and try again shortly"
            raise UnavailableError(message, code="circuit_open")
        self._probe_at[agent] = now + PROBE_MS

    def _observe(self, reply: Entry, now: int) -> None:
        agent = reply.header.sender
        if reply.header.status == "error" and reply.payload["code"] == "skill_failure":
            self._crashes[agent] += 1
            if self._crashes[agent] >= CRASHES_TO_OPEN:
                self._probe_at.setdefault(agent, now + PROBE_MS)
        elif agent in self._crashes:
            del self._crashes[agent]
            self._probe_at.pop(agent, None)
