"""What the core services ask of a JetStream stream: its end, one message, and how far a receiver has got.

A leader that was frozen or cut off goes on answering from what it knew, until it hears that it was replaced.
What it has is true, since streams only grow, but what it lacks may well exist. So its first word that something
is missing is not taken, and only a leader in touch with a majority may say where anything ends.
"""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from hyperframes.protocol import wire
from hyperframes.protocol.errors import UnavailableError
from hyperframes.sdk.node import Node

EARLIER = "Hf-Earlier"
"""The header of a message that erasure stored again: the sequences that it had before, the first one first."""

_PAUSES_SECONDS = (0.1, 0.4)
_ELECTION_NS = 3 * 10**9
"""NATS waits at least 4 s for a silent leader, which sends a heartbeat every second."""
_NO_MESSAGE = 10037
_WRONG_LAST_SEQUENCE = 10071


async def insist[T](ask: Callable[[], Awaitable[T]], is_enough: Callable[[T], bool] = bool) -> T:
    """The first answer that is enough, or else the last."""
    for pause in _PAUSES_SECONDS:
        if is_enough(answer := await ask()):
            return answer
        await asyncio.sleep(pause)
    return await ask()


class Message(NamedTuple):
    sequence: int
    subject: str
    data: bytes
    earlier: tuple[int, ...] = ()


def earlier_places(header: str, sequence: int) -> tuple[int, ...]:
    return tuple(int(word) for word in header.split() if word.isdecimal() and int(word) < sequence)


class _Error(Struct):
    err_code: int = 0
    description: str = ""


class _State(Struct):
    last_seq: int = 0


class _Floor(Struct):
    stream_seq: int = 0


class Stored(Struct):
    seq: int
    subject: str
    time: datetime
    data: bytes = b""
    hdrs: bytes = b""


class _Follower(Struct):
    active: int = 0
    """Nanoseconds since the leader last heard from it, or 0 for never."""


class _Cluster(Struct):
    replicas: list[_Follower] = []

    def is_in_touch(self) -> bool:
        """Whether the server that answered has heard from a majority too lately to have been replaced."""
        return (
            1 + sum(0 < each.active < _ELECTION_NS for each in self.replicas) > (1 + len(self.replicas)) / 2
        )


class _Response(Struct):
    error: _Error | None = None
    name: str = ""
    num_pending: int = 0
    num_ack_pending: int = 0
    state: _State = msgspec.field(default_factory=_State)
    ack_floor: _Floor = msgspec.field(default_factory=_Floor)
    delivered: _Floor = msgspec.field(default_factory=_Floor)
    cluster: _Cluster = msgspec.field(default_factory=_Cluster)
    message: Stored | None = None


_RESPONSE = msgspec.json.Decoder(_Response)


class Stream:
    def __init__(self, node: Node, name: str, *, silence_seconds: float = 5.0) -> None:
        self.name, self.bus, self._silence_seconds = name, node.bus, silence_seconds

    async def end(self, *, at_least: int = 0) -> int:
        info = await self._from_leader("STREAM.INFO", "", lambda info: info.state.last_seq >= at_least)
        return info.state.last_seq

    async def acked(self, receiver: str) -> int:
        """A sequence up to which the receiver has acked everything. It may have acked more."""
        return (await self.api("CONSUMER.INFO", consumer=receiver)).ack_floor.stream_seq

    async def delivered(self, receiver: str) -> int:
        """The last sequence that the receiver was handed. Whatever follows is still to come."""
        return (await self._from_leader("CONSUMER.INFO", receiver, bool)).delivered.stream_seq

    async def get(self, sequence: int) -> Message | None:
        """A later message proves that this one was deleted, which spares asking again."""
        message = await self.first_from(sequence)
        return message if message and message.sequence == sequence else None

    async def peek(self, sequence: int, subject: str) -> Stored | None:
        """The first message on this subject from this sequence on. None may be a stale answer."""
        request = {"seq": sequence, "next_by_subj": subject}
        return (await self.api("STREAM.MSG.GET", request, expected=(_NO_MESSAGE,))).message

    async def first_from(self, sequence: int, subject: str = ">") -> Message | None:
        if (stored := await insist(partial(self.peek, sequence, subject))) is None:
            return None
        moved = stored.hdrs.decode(errors="replace").partition(f"\n{EARLIER}: ")[2].partition("\r")[0]
        return Message(stored.seq, stored.subject, stored.data, earlier_places(moved, stored.seq))

    async def append(self, subject: str, data: bytes, headers: dict[str, str]) -> bool:
        """False if the headers expected another last message."""
        return (await self._ask(subject, data, headers, (_WRONG_LAST_SEQUENCE,))).error is None

    async def destroy(self, sequence: int) -> None:
        """Delete a message and overwrite its bytes on disk."""
        try:
            await self.api("STREAM.MSG.DELETE", {"seq": sequence})
        except UnavailableError:
            if await self.get(sequence):
                raise

    async def awaits(self, receiver: str, sequence: int) -> bool:
        """Whether a receiver may still have to ack one of its messages up to this sequence."""

        def is_open(info: _Response) -> bool:
            return bool(info.num_pending or info.num_ack_pending) and info.ack_floor.stream_seq < sequence

        def is_enough(info: _Response) -> bool:
            return is_open(info) or info.delivered.stream_seq >= sequence

        return is_open(await self._from_leader("CONSUMER.INFO", receiver, is_enough))

    async def api(
        self, verb: str, request: Any = None, *, consumer: str = "", expected: tuple[int, ...] = ()
    ) -> _Response:
        subject = f"$JS.API.{verb}.{self.name}.{consumer}".rstrip(".")
        return await self._ask(subject, wire.to_json(request) if request else b"", None, expected)

    async def _from_leader(
        self, verb: str, consumer: str, is_enough: Callable[[_Response], bool]
    ) -> _Response:
        ask = partial(self.api, verb, consumer=consumer)
        info = await insist(ask, lambda info: info.cluster.is_in_touch() and is_enough(info))
        if not info.cluster.is_in_touch():
            raise UnavailableError(f"{self.name} has no leader for now; try again", code="bus_down")
        return info

    async def _ask(
        self, subject: str, data: bytes, headers: dict[str, str] | None, expected: tuple[int, ...]
    ) -> _Response:
        answer = await self.bus.request(subject, data, self._silence_seconds, headers)
        if answer is None:
            raise UnavailableError(f"NATS is silent about {self.name}; try again", code="bus_down")
        response = _RESPONSE.decode(answer.data)
        if response.error and response.error.err_code not in expected:
            raise UnavailableError(
                f"NATS says of {self.name}: {response.error.description}", code="bus_error"
            )
        return response
