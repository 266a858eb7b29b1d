"""The parts of JetStream that the auditor needs: a stream's end, its messages in order, and one by number."""

import asyncio
from bisect import bisect_right
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import Any, NamedTuple

import msgspec
import nats.errors
from msgspec import Struct
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from hyperframes.protocol import wire
from hyperframes.protocol.errors import UnavailableError
from hyperframes.sdk.node import Node
from hyperframes.sdk.stale import insist

EARLIER = "Hf-Earlier"
"""The header of a message that erasure stored again: the sequences that it had before, the first one first."""

_SILENCE_SECONDS = 5.0
_BATCH_MESSAGES = 2048
_PULL = b'{"batch":%d,"max_bytes":8388608,"no_wait":true}'
_IDLE_CONSUMER_NS = 60 * 10**9
_ELECTION_NS = 3 * 10**9
"""NATS waits at least 4 s for a silent leader, which sends a heartbeat every second."""
_NO_MESSAGE = 10037
_WRONG_LAST_SEQUENCE = 10071


class Message(NamedTuple):
    sequence: int
    subject: str
    data: bytes
    earlier: tuple[int, ...] = ()


def _earlier(header: str, sequence: int) -> tuple[int, ...]:
    return tuple(int(word) for word in header.split() if word.isdecimal() and int(word) < sequence)


class _Error(Struct):
    err_code: int = 0
    description: str = ""


class _State(Struct):
    last_seq: int = 0


class _Floor(Struct):
    stream_seq: int = 0


class _Stored(Struct):
    seq: int
    subject: str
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
    message: _Stored | None = None


_RESPONSE = msgspec.json.Decoder(_Response)


class Stream:
    def __init__(self, node: Node, name: str) -> None:
        self.name, self.bus = name, node.bus

    async def end(self, *, at_least: int = 0) -> int:
        info = await insist(
            lambda: self.api("STREAM.INFO"),
            lambda info: info.state.last_seq >= at_least and info.cluster.is_in_touch(),
        )
        if not info.cluster.is_in_touch():
            raise UnavailableError(f"{self.name} has no leader for now; try again", code="bus_down")
        return info.state.last_seq

    async def get(self, sequence: int) -> Message | None:
        """A later message proves that this one was deleted, which spares asking again."""
        message = await self.first_from(sequence)
        return message if message and message.sequence == sequence else None

    async def first_from(self, sequence: int, subject: str = ">") -> Message | None:
        async def ask() -> _Stored | None:
            request = {"seq": sequence, "next_by_subj": subject}
            return (await self.api("STREAM.MSG.GET", request, expected=(_NO_MESSAGE,))).message

        if (stored := await insist(ask)) is None:
            return None
        moved = stored.hdrs.decode(errors="replace").partition(f"\n{EARLIER}: ")[2].partition("\r")[0]
        return Message(stored.seq, stored.subject, stored.data, _earlier(moved, stored.seq))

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

        ask = partial(self.api, "CONSUMER.INFO", consumer=receiver)
        return is_open(await insist(ask, lambda info: is_open(info) or info.delivered.stream_seq >= sequence))

    async def api(
        self, verb: str, request: Any = None, *, consumer: str = "", expected: tuple[int, ...] = ()
    ) -> _Response:
        subject = f"$JS.API.{verb}.{self.name}.{consumer}".rstrip(".")
        return await self._ask(subject, wire.to_json(request) if request else b"", None, expected)

    async def _ask(
        self, subject: str, data: bytes, headers: dict[str, str] | None, expected: tuple[int, ...]
    ) -> _Response:
        answer = await self.bus.request(subject, data, _SILENCE_SECONDS, headers)
        if answer is None:
            raise UnavailableError(f"NATS is silent about {self.name}; try again", code="bus_down")
        response = _RESPONSE.decode(answer.data)
        if response.error and response.error.err_code not in expected:
            raise UnavailableError(
                f"NATS says of {self.name}: {response.error.description}", code="bus_error"
            )
        return response


class Scan:
    """Reads a stream in order, through a consumer that it replaces whenever a delivery may have been lost."""

    def __init__(self, stream: Stream, after: int) -> None:
        self.stream, self.cursor = stream, after
        self._consumer, self._inbox = "", ""
        self._subscription: Subscription | None = None
        self._delivered = self._wanted = 0
        self._arrived: list[Msg] = []
        self._ahead: list[Message] = []
        self._ended = asyncio.Event()
        self._status = ""

    async def batch(self, end: int) -> list[Message]:
        """The next messages up to the sequence `end`. Empty once there are no more."""
        while self.cursor < end and not self._ahead:
            self._ahead = await self._pull(min(end - self.cursor, _BATCH_MESSAGES))
            if self._ahead:
                break
            # A consumer can lag behind its stream, so only the stream can say that the rest was deleted.
            if await self.stream.first_from(self.cursor + 1) is None:
                self.cursor = end
            else:
                await asyncio.sleep(0.002)
        # Where messages were deleted, a pull by count reaches past the end.
        count = bisect_right(self._ahead, end, key=lambda message: message.sequence)
        messages, self._ahead = self._ahead[:count], self._ahead[count:]
        if messages:
            self.cursor = messages[-1].sequence
        return messages

    async def close(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription:
            self.stream.bus.post(f"$JS.API.CONSUMER.DELETE.{self.stream.name}.{self._consumer}")
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    async def _open(self) -> None:
        config = {
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.cursor + 1,
            "ack_policy": "none",
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": _IDLE_CONSUMER_NS,
        }
        created = await self.stream.api(
            "CONSUMER.CREATE", {"stream_name": self.stream.name, "config": config}
        )
        self._consumer, self._inbox, self._delivered = created.name, f"_INBOX.{token_hex(8)}.scan", 0
        self._subscription = await self.stream.bus.subscribe(self._inbox, self._received)

    async def _pull(self, count: int) -> list[Message]:
        if self._subscription is None:
            await self._open()
        self._arrived, self._wanted, self._status = [], count, ""
        self._ended.clear()
        subject = f"$JS.API.CONSUMER.MSG.NEXT.{self.stream.name}.{self._consumer}"
        self.stream.bus.post(subject, _PULL % count, self._inbox)
        healthy = await self._wait()
        messages = []
        for message in self._arrived:
            # Both layouts of the ack subject have the stream's sequence and then the consumer's.
            tokens = message.reply.split(".")
            sequence, delivered = tokens[5:7] if len(tokens) == 9 else tokens[7:9]
            if int(delivered) != self._delivered + 1:
                healthy = False
                break
            self._delivered += 1
            moved = message.headers and message.headers.get(EARLIER)
            earlier = _earlier(moved, int(sequence)) if moved else ()
            messages.append(Message(int(sequence), message.subject, message.data, earlier))
        self._arrived = []
        if not healthy:
            await self.close()
        return messages

    async def _wait(self) -> bool:
        """Says whether the pull ended as it should. It is given up after a second with no progress."""
        heard = -1
        while len(self._arrived) > heard:
            heard = len(self._arrived)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), 1.0)
                return self._status != "503"
        return False

    def _received(self, message: Msg) -> None:
        if message.reply:
            self._arrived.append(message)
            if len(self._arrived) >= self._wanted:
                self._ended.set()
        else:
            self._status = (message.headers or {}).get("Status", "")
            self._ended.set()
