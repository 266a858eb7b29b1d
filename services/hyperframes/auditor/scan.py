"""Reading a whole stream in order, in large batches."""

import asyncio
from bisect import bisect_right
from contextlib import suppress
from secrets import token_hex

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from hyperframes.sdk.streams import EARLIER, Message, Stream, earlier_places

_BATCH_MESSAGES = 2048
_PULL = b'{"batch":%d,"max_bytes":8388608,"no_wait":true}'
_IDLE_CONSUMER_NS = 60 * 10**9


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
            earlier = earlier_places(moved, int(sequence)) if moved else ()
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
