"""Pulling a receiver's frames from every partition of the ledger.

A consumer holds at most `capacity` messages, and keeps each alive until it is acked. It keeps standing pulls
and tops them up. The pulls on quiet partitions are a gamble, so more can arrive than there is room for; the
surplus is handed back at once, which is why a redelivery says nothing about attempts.

A server that restarts or hands over may forget its last deliveries and acks, and then calls an old message new.
So all that is older than the last such upset, or than this process, is doubted.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from nats.aio.msg import Msg

from hyperframes.protocol import names
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.sdk.bus import now, status_of
from hyperframes.sdk.node import Node

ACK_WAIT_SECONDS = 3.0
_KEEP_ALIVE_SECONDS = 0.5
_PULL_SECONDS = 1.0
_HANDED_BACK_REMEMBERED = 10_000
_PULL = b'{"batch":%%d,"expires":%d}' % (_PULL_SECONDS * 1e9)


class Delivery:
    """One ledger message, held until `ack` or `nak`."""

    __slots__ = (
        "_consumer",
        "ack_subject",
        "doubtful",
        "frames",
        "partition",
        "redelivered",
        "sequence",
        "touched",
    )

    def __init__(
        self, consumer: Consumer, partition: int, sequence: int, redelivered: bool, ack: str
    ) -> None:
        self._consumer = consumer
        self.partition, self.sequence, self.ack_subject = partition, sequence, ack
        self.redelivered = self.doubtful = redelivered
        """Doubtful, if any process may have worked on it before; redelivered, if the server says so."""
        self.frames: list[VerifiedFrame] = []
        self.touched = False

    def ack(self) -> None:
        self._consumer.release(self, b"")

    def nak(self, delay_seconds: float = 0.0) -> None:
        self._consumer.release(
            self, b'-NAK {"delay":%d}' % (delay_seconds * 1e9) if delay_seconds else b"-NAK"
        )


class Countdown:
    """Acks a message once each of its frames has been dealt with, unless one of them wants it again."""

    __slots__ = ("_left", "_pause", "delivery")

    def __init__(self, delivery: Delivery) -> None:
        self.delivery, self._left, self._pause = delivery, len(delivery.frames), 0.0

    def done(self, again_in_seconds: float = 0.0) -> None:
        self._left -= 1
        if again_in_seconds > self._pause:
            self._pause = again_in_seconds
        if not self._left:
            self.delivery.nak(self._pause) if self._pause else self.delivery.ack()


class _Partition:
    __slots__ = ("backlog", "credit", "heard", "inbox", "subject")

    def __init__(self, subject: str, inbox: str) -> None:
        self.subject, self.inbox = subject, inbox
        self.credit = 0
        self.backlog = False
        self.heard = 0.0


class Consumer:
    def __init__(self, node: Node, handler: Callable[[Delivery], None], capacity: int) -> None:
        """`handler` is a plain function that must see to it that each delivery is acked or nak'd."""
        self.capacity = capacity
        self.only: set[int] | None = None
        """The partitions to pull from, where replicas share them out. None is all."""
        self.is_full: Callable[[], bool] = lambda: False
        """Whether to pull nothing for now, although there is room for more messages."""
        self.held: dict[tuple[int, int], Delivery] = {}
        self._node, self._handler, self._post = node, handler, node.bus.post
        self._partitions = [
            _Partition(
                names.pull_subject(names.stream(index), node.name), f"_INBOX.{node.instance}.pull{index}"
            )
            for index in range(node.partitions)
        ]
        self._handed_back: dict[tuple[int, int], int] = {}
        self._turn = self._upset_at = 0
        self._pulling = self._planned = False
        self._idle = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    async def start(self) -> None:
        for index, partition in enumerate(self._partitions):
            await self._node.bus.subscribe(partition.inbox, partial(self._received, index))
        self._pulling = True
        self._node.running = lambda: sum(len(delivery.frames) for delivery in self.held.values())
        self._node.bus.on_reconnect += self._upset, partial(self._forget_pulls, before=float("inf"))
        self._upset()
        self._node.spawn(self._keep_alive())
        self._top_up()

    async def drain(self, seconds: float) -> bool:
        """Take nothing new and wait for what is held. Says whether all of it was released in time."""
        self._pulling = False
        self._idle.clear()
        if self.held:
            await asyncio.wait([self._node.spawn(self._idle.wait())], timeout=seconds)
        return not self.held

    def release(self, delivery: Delivery, verdict: bytes) -> None:
        if self.held.pop((delivery.partition, delivery.sequence), None):
            self._post(delivery.ack_subject, verdict)
            self._plan()
            if not self.held:
                self._idle.set()

    def _received(self, index: int, message: Msg) -> None:
        partition = self._partitions[index]
        if status := status_of(message):
            return self._pull_ended(partition, status, message)
        # Both layouts of the ack subject end: deliveries, stream sequence, consumer sequence, time, pending.
        tokens = message.reply.split(".")
        deliveries, sequence, _, _, pending = tokens[4:9] if len(tokens) == 9 else tokens[6:11]
        partition.credit = max(partition.credit - 1, 0)
        partition.backlog = pending != "0"
        self._plan()
        key = index, int(sequence)
        # A message that only this consumer has had, and handed straight back, is as good as new.
        redelivered = int(deliveries) != self._handed_back.pop(key, 0) + 1
        if key in self.held:
            self.held[key].ack_subject = message.reply
        elif len(self.held) >= self.capacity or not self._pulling:
            partition.backlog = True
            self._post(message.reply, b"-NAK")
            if len(self._handed_back) >= _HANDED_BACK_REMEMBERED:
                self._handed_back.clear()
            if not redelivered:
                self._handed_back[key] = int(deliveries)
        else:
            self._deliver(Delivery(self, index, key[1], redelivered, message.reply), message.data)
        return None

    def _deliver(self, delivery: Delivery, data: bytes) -> None:
        self.held[delivery.partition, delivery.sequence] = delivery
        try:
            frames = self._node.open(data)
        except RejectedError as error:
            self._node.log.error("unsealed_delivery", code=error.code, sequence=delivery.sequence)
            # A router's new key may not have reached this process yet. Anything else will never verify.
            return self.release(
                delivery, b'-NAK {"delay":5000000000}' if error.code == "unknown_key" else b"+TERM"
            )
        name = self._node.name
        delivery.frames = [f for f in frames if f.header.receiver == name and f.record.payload is not None]
        if not delivery.frames:
            return delivery.ack()
        delivery.doubtful |= frames[0].seal.received_at <= self._upset_at
        try:
            return self._handler(delivery)
        except Exception:
            delivery.nak(ACK_WAIT_SECONDS)
            raise

    def _pull_ended(self, partition: _Partition, status: str, message: Msg) -> None:
        if status == "408":
            unused = (message.headers or {}).get("Nats-Pending-Messages", partition.credit)
            partition.credit = max(partition.credit - int(unused), 0)
            partition.backlog = False
            self._plan()
        else:  # No consumer yet, a new leader, or a shutdown. The pull is forgotten in time.
            self._upset()

    def _upset(self) -> None:
        self._upset_at = now() + self._node.clock_offset_ms

    def _plan(self) -> None:
        if not self._planned:
            self._planned = True
            self._loop.call_soon(self._top_up)

    def _top_up(self) -> None:
        self._planned = False
        partitions = self._partitions if self.only is None else [self._partitions[i] for i in self.only]
        free, count = self.capacity - len(self.held), len(partitions)
        if not self._pulling or free <= 0 or not count or self.is_full():
            return
        share = max(free // count, 1)
        unpromised = free - sum([partition.credit for partition in partitions])
        uncertain = sum([partition.credit for partition in partitions if not partition.backlog])
        self._turn = (self._turn + 1) % count
        for partition in partitions[self._turn :] + partitions[: self._turn]:
            if partition.credit > share // 2:
                continue
            # Work that is known to wait may take the room that was only promised to a gamble.
            room = unpromised + uncertain if partition.backlog else max(unpromised, not partition.credit)
            if (wanted := min(share - partition.credit, room)) > 0:
                unpromised -= wanted
                uncertain += 0 if partition.backlog else wanted
                self._pull(partition, wanted)

    def _pull(self, partition: _Partition, count: int) -> None:
        partition.credit += count
        partition.heard = time.monotonic()
        self._post(partition.subject, _PULL % count, partition.inbox)

    def _forget_pulls(self, before: float) -> None:
        for partition in self._partitions:
            if partition.heard < before:
                partition.credit, partition.backlog = 0, False
        self._plan()

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
            for delivery in self.held.values():
                if delivery.touched:
                    self._post(delivery.ack_subject, b"+WPI")
                delivery.touched = True
            self._forget_pulls(before=time.monotonic() - _PULL_SECONDS - _KEEP_ALIVE_SECONDS / 2)
