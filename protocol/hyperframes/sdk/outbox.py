"""Sending frames: whatever is ready in one turn of the event loop shares one signature and one message."""

import asyncio
import time
from collections.abc import Callable

from nats.aio.msg import Msg

from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.compose import Draft
from hyperframes.protocol.errors import HyperFramesError, RejectedError, UnavailableError
from hyperframes.protocol.keys import SigningKey
from hyperframes.protocol.wire import Receipt
from hyperframes.sdk.bus import Bus

PATIENCE_SECONDS = 30.0
"""How long silence is retried. It is well inside the router's allowance for a frame's age."""
_SILENCE_SECONDS = 2.0
_BATCH_BYTES = 512 * 1024
_FRAME_OVERHEAD_BYTES = 1024

Waiting = list[tuple[Draft, "asyncio.Future[Receipt]"]]


class Outbox:
    def __init__(self, bus: Bus, key: Callable[[], SigningKey]) -> None:
        self._bus = bus
        self._key = key
        self._loop = asyncio.get_running_loop()
        self._ready: Waiting = []

    def submit(self, draft: Draft) -> asyncio.Future[Receipt]:
        """Resolves once the frame is on record. Fails with the router's refusal, or after long silence."""
        receipt: asyncio.Future[Receipt] = self._loop.create_future()
        if len(draft.payload) > wire.MAX_PAYLOAD_BYTES:
            receipt.set_exception(wire.oversized(len(draft.payload)))
            return receipt
        if not self._ready:
            self._loop.call_soon(self._flush)
        self._ready.append((draft, receipt))
        return receipt

    def _flush(self) -> None:
        ready, self._ready = self._ready, []
        start = size = 0
        for index, (draft, _) in enumerate(ready):
            weight = _FRAME_OVERHEAD_BYTES + len(draft.payload)
            for parent in draft.parents:
                weight += len(parent.header) + len(parent.seal)
            if index > start and (size + weight > _BATCH_BYTES or index - start == wire.MAX_BATCH):
                self._send(ready[start:index])
                start, size = index, 0
            size += weight
        self._send(ready[start:])

    def _send(self, batch: Waiting) -> None:
        try:
            frames = compose.sign(self._key(), [draft for draft, _ in batch])
        except (TypeError, ValueError, OverflowError) as error:
            if len(batch) == 1:
                return _fail(
                    batch, RejectedError(f"the header cannot be written: {error}", code="malformed_frame")
                )
            for entry in batch:
                self._send([entry])
            return None
        data = wire.pack(wire.Submissions(wire.WIRE_VERSION, frames))
        if len(data) > wire.MAX_MESSAGE_BYTES:
            return _fail(batch, wire.oversized(len(data)))
        return self._attempt(batch, data, time.monotonic() + PATIENCE_SECONDS)

    def _attempt(self, batch: Waiting, data: bytes, deadline: float) -> None:
        def answered(message: Msg | None) -> None:
            if message is not None:
                _settle(batch, wire.RECEIPTS.decode(message.data).receipts)
            elif quick := [entry for entry in batch if entry[0].header.quick]:
                # The ledger would not see that a repeat of these is one. The engine sends them again, as `resent`.
                _fail(quick, UnavailableError("the router did not answer", code="router_down"))
                if others := [entry for entry in batch if not entry[0].header.quick]:
                    self._send(others)
            elif time.monotonic() > deadline:
                text = f"the router has not answered for {PATIENCE_SECONDS:.0f} s; see `hyperframes status`"
                _fail(batch, UnavailableError(text, code="router_down"))
            elif not all(receipt.done() for _, receipt in batch):
                self._loop.call_later(0.1, self._attempt, batch, data, deadline)

        self._bus.ask(names.SUBMIT_SUBJECT, data, _SILENCE_SECONDS, answered)


def _settle(batch: Waiting, receipts: list[Receipt]) -> None:
    # A message that is refused whole gets a single receipt.
    for (_, waiting), receipt in zip(batch, receipts * (len(batch) // len(receipts)), strict=True):
        if waiting.done():
            continue
        if receipt.failure is None:
            waiting.set_result(receipt)
        else:
            waiting.set_exception(receipt.failure.error())


def _fail(batch: Waiting, error: HyperFramesError) -> None:
    _settle(batch, [Receipt(error.failure())])
