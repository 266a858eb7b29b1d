"""The parts of JetStream that the auditor needs: a stream's end, its messages in order, and one by number."""

import asyncio
from contextlib import suppress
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

ORIGIN = "Hf-Origin"
"""The header of a message that erasure stored again: the sequence number that it first had."""

_SILENCE_SECONDS = 5.0
_BATCH_MESSAGES = 2048
_PULL = b'{"batch":%d,"max_bytes":8388608,"no_wait":true}'
_IDLE_CONSUMER_NS = 60 * 10**9
_NO_MESSAGE = 10037
_WRONG_LAST_SEQUENCE = 10071


class Message(NamedTuple):
    sequence: int
    origin: int
    subject: str
    data: bytes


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


class _Response(Struct):
    error: _Error | None = None
    name: str = ""
    state: _State = msgspec.field(default_factory=_State)
    ack_floor: _Floor = msgspec.field(default_factory=_Floor)
    message: _Stored | None = None


_RESPONSE = msgspec.json.Decoder(_Response)


class Stream:
    def __init__(self, node: Node, name: str) -> None:
        self.name, self.bus = name, node.bus

    async def end(self) -> int:
        return (await self.api("STREAM.INFO")).state.last_seq

    async def get(self, sequence: int, *, or_next: bool = False) -> Message | None:
        request: dict[str, Any] = {"seq": sequence, "next_by_subj": ">"} if or_next else {"seq": sequence}
        stored = (await self.api("STREAM.MSG.GET", request, expected=(_NO_MESSAGE,))).message
        if stored is None:
            return None
        origin = stored.hdrs.partition(f"\n{ORIGIN}: ".encode())[2].partition(b"\r")[0]
        return Message(
            stored.seq, int(origin) if origin.isdigit() else stored.seq, stored.subject, stored.data
        )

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

    async def acknowledged(self, receiver: str) -> int | None:
        """The sequence up to which a receiver has acked everything. None if it has no consumer any more."""
        response = await self.api("CONSUMER.INFO", consumer=receiver, expected=(10014,))
        return None if response.error else response.ack_floor.stream_seq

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
        self._ended = asyncio.Event()
        self._status = ""

    async def batch(self, end: int) -> list[Message]:
        """The next messages up to the sequence `end`. Empty once there are no more."""
        while self.cursor < end:
            if messages := await self._pull(min(end - self.cursor, _BATCH_MESSAGES)):
                self.cursor = messages[-1].sequence
                return messages
            # A consumer can lag behind its stream, so only the stream can say that the rest was deleted.
            if await self.stream.get(self.cursor + 1, or_next=True) is None:
                self.cursor = end
            else:
                await asyncio.sleep(0.002)
        return []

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
            origin = message.headers.get(ORIGIN, "") if message.headers else ""
            first = origin if origin.isdecimal() else sequence
            messages.append(Message(int(sequence), int(first), message.subject, message.data))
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
