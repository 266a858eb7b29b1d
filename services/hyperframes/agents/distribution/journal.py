"""Sends each part of a delivery once, across retries and crashes.

Before a part goes out, the step's memory records it as in doubt; only a clear answer lifts that. A doubt
met later means that the part may have arrived. It is then sent again only while the vendor still drops
repeats of its key. Otherwise the step fails with `outcome_unknown` and remembers which frame it said so
to. Only a later frame that a person asked for lifts the doubt: the engine's then references their decision.
"""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal
from uuid import UUID

from pydantic import BaseModel

from hyperframes.agents.distribution.outcomes import SendError, ThrottledError, UnconfirmedError
from hyperframes.agents.distribution.pacing import Pacer, Rate
from hyperframes.sdk import Context, SkillError

# The longest that memory keeps an entry, and a run's default maximum age.
_KEPT_FOR = timedelta(days=30)
_THROTTLED_TRIES = 3

Action = Callable[[str], Awaitable[str | None]]


@dataclass(frozen=True)
class Route:
    """Where parts go, how fast, and for how long the vendor drops a repeat of a key."""

    destination: str
    rates: Sequence[Rate] = ()
    drops_repeats_for: timedelta = timedelta(0)


class _Doubt(BaseModel):
    since: datetime
    reported_to: str | None = None


class _Part(BaseModel):
    sent_at: datetime | None = None
    answer: str | None = None
    doubt: _Doubt | None = None
    resends: int = 0


class _Record(BaseModel):
    version: Literal[1] = 1
    parts: dict[str, _Part] = {}


class Journal:
    def __init__(self, ctx: Context, channel: str, pacer: Pacer) -> None:
        self._ctx = ctx
        self._channel = channel
        self._pacer = pacer
        self.delivery_id = hashlib.sha256(f"{ctx.idempotency_key}\n{channel}".encode()).hexdigest()[:32]
        self._name = f"delivery-{self.delivery_id}"
        self._record = _Record()

    async def load(self) -> None:
        self._record = _Record.model_validate(await self._ctx.memory.get(self._name) or {})
        frame = self._ctx.frame
        # The engine also retries by itself, if the error never reached it.
        if frame.sender == "engine" and not frame.references:
            return
        for part in self._record.parts.values():
            if part.doubt and part.doubt.reported_to not in (None, frame.frame_id):
                part.doubt, part.resends = None, part.resends + 1
                await self._save()

    def has_sent(self, name: str) -> bool:
        return name in self._record.parts and self._record.parts[name].sent_at is not None

    @property
    def finished_at(self) -> datetime:
        times = [part.sent_at for part in self._record.parts.values() if part.sent_at]
        return max(times, default=datetime.now(UTC))

    async def send(self, name: str, route: Route, action: Action) -> str | None:
        """Run `action` with the part's idempotency key, unless it is on record. Gives what it returned."""
        part = self._record.parts.setdefault(name, _Part())
        if part.sent_at:
            return part.answer
        if part.doubt and part.doubt.reported_to:
            raise await self._ask_a_person(name, part.doubt, "no answer is on record")
        for _ in range(_THROTTLED_TRIES - 1):
            try:
                return await self._attempt(name, part, route, action)
            except ThrottledError:
                continue
        return await self._attempt(name, part, route, action)

    async def _attempt(self, name: str, part: _Part, route: Route, action: Action) -> str | None:
        async with self._pacer.turn(route.destination, route.rates):
            earlier = part.doubt
            if earlier and abs(datetime.now(UTC) - earlier.since) >= route.drops_repeats_for:
                raise await self._ask_a_person(name, earlier, "an earlier try ended with no answer on record")
            doubt = part.doubt = earlier or _Doubt(since=datetime.now(UTC))
            await self._save()
            try:
                part.answer = await action(self._key(name, part))
            except UnconfirmedError as error:
                if route.drops_repeats_for and error.safe_to_repeat:
                    raise
                raise await self._ask_a_person(name, doubt, str(error)) from None
            except SendError:
                part.doubt = earlier
                await self._save()
                raise
            part.sent_at, part.doubt = datetime.now(UTC), None
            await self._save()
            return part.answer

    def _key(self, name: str, part: _Part) -> str:
        digest = hashlib.sha256(f"{self.delivery_id}\n{name}\n{part.resends}".encode()).digest()
        return str(UUID(bytes=digest[:16], version=4))

    async def _ask_a_person(self, name: str, doubt: _Doubt, cause: str) -> SkillError:
        doubt.reported_to = self._ctx.frame.frame_id
        await self._save()
        return SkillError(
            f"It is not known whether channel {self._channel} received the {name} sent at "
            f"{doubt.since:%Y-%m-%d %H:%M:%S} UTC: {cause}. Look in the channel. Trying again sends "
            "it once more, with whatever was to follow it; skipping this step sends nothing further.",
            code="outcome_unknown",
        )

    async def _save(self) -> None:
        await self._ctx.memory.put(self._name, self._record.model_dump(mode="json"), ttl=_KEPT_FOR)
