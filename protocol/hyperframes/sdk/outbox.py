"""Sending frames: whatever is ready in one turn of the event loop shares one signature and one message.

Only so much is on its way at a time. Otherwise a busy router's queue would outgrow the wait for a receipt, every
frame would be repeated, and the repeats alone would keep it busy for good.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from msgspec import Struct
from nats.aio.msg import Msg

from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.compose import Draft
from hyperframes.protocol.errors import HyperFramesError, RejectedError, UnavailableError
from hyperframes.protocol.keys import SigningKey
from hyperframes.protocol.wire import Receipt
from hyperframes.sdk.bus import Bus, now

PATIENCE_SECONDS = 30.0
"""How long silence is retried. It is well inside the router's allowance for a frame's age."""
_SILENCE_SECONDS = 2.0
_BATCH_BYTES = 512 * 1024
_WINDOW_BYTES = 3 * 1024 * 1024
_FRAME_OVERHEAD_BYTES = 1024


class _Waiting(Struct, gc=False):
    draft: Draft
    receipt: asyncio.Future[Receipt]
    weight: int
    deadline: float


class Outbox:
    def __init__(self, bus: Bus, key: Callable[[], SigningKey]) -> None:
        self._bus = bus
        self._key = key
        self._loop = asyncio.get_running_loop()
        self._ready: deque[_Waiting] = deque()
        self._on_its_way = 0
        self.emptied = asyncio.Event()
        """Set unless frames are waiting for room."""
        self.emptied.set()

    def submit(self, draft: Draft) -> asyncio.Future[Receipt]:
        """Resolves once the frame is on record. Fails with the router's refusal, or after long silence."""
        receipt: asyncio.Future[Receipt] = self._loop.create_future()
        if len(draft.payload) > wire.MAX_PAYLOAD_BYTES:
            receipt.set_exception(wire.oversized(len(draft.payload)))
            return receipt
        if not self._ready:
            self._loop.call_soon(self._flush)
        weight = _FRAME_OVERHEAD_BYTES + len(draft.payload)
        for parent in draft.parents:
            weight += len(parent.header) + len(parent.seal)
        self._ready.append(_Waiting(draft, receipt, weight, time.monotonic() + PATIENCE_SECONDS))
        return receipt

    def _flush(self) -> None:
        ready = self._ready
        while ready and ready[0].deadline < time.monotonic():
            _fail([ready.popleft()], _silence())
        while ready and self._on_its_way < _WINDOW_BYTES:
            batch = [ready.popleft()]
            size = batch[0].weight
            while ready and len(batch) < wire.MAX_BATCH and (size := size + ready[0].weight) <= _BATCH_BYTES:
                batch.append(ready.popleft())
            self._send(batch)
        self.emptied.clear() if ready else self.emptied.set()

    def _send(self, batch: list[_Waiting]) -> None:
        drafts, prompt = [each.draft for each in batch], now() - wire.QUICK_MS // 2
        for draft in drafts:
            if draft.header.quick and draft.header.timestamp < prompt:
                # It would come too late to be taken for a first copy.
                draft.header.quick, draft.header.timestamp = False, now()
        try:
            frames = compose.sign(self._key(), drafts)
        except (TypeError, ValueError, OverflowError) as error:
            if len(batch) == 1:
                return _fail(
                    batch, RejectedError(f"the header cannot be written: {error}", code="malformed_frame")
                )
            for each in batch:
                self._send([each])
            return None
        data = wire.pack(wire.Submissions(wire.WIRE_VERSION, frames))
        if len(data) > wire.MAX_MESSAGE_BYTES:
            return _fail(batch, wire.oversized(len(data)))
        self._on_its_way += len(data)
        return self._attempt(batch, data)

    def _attempt(self, batch: list[_Waiting], data: bytes) -> None:
        def answered(message: Msg | None) -> None:
            if message is not None:
                _settle(batch, wire.RECEIPTS.decode(message.data).receipts)
            elif quick := [each for each in batch if each.draft.header.quick]:
                # The ledger would not see that a repeat of these is one. The engine sends them again, as `resent`.
                _fail(quick, UnavailableError("the router did not answer", code="router_down"))
                if others := [each for each in batch if not each.draft.header.quick]:
                    self._send(others)
            elif time.monotonic() > batch[0].deadline:
                _fail(batch, _silence())
            elif not all(each.receipt.done() for each in batch):
                self._loop.call_later(0.1, self._attempt, batch, data)
                return
            self._on_its_way -= len(data)
            if self._ready:
                self._flush()

        self._bus.ask(names.SUBMIT_SUBJECT, data, _SILENCE_SECONDS, answered)


def _silence() -> UnavailableError:
    text = f"the router has not answered for {PATIENCE_SECONDS:.0f} s; see `hyperframes status`"
    return UnavailableError(text, code="router_down")


def _settle(batch: list[_Waiting], receipts: list[Receipt]) -> None:
    # A message that is refused whole gets a single receipt.
    for each, receipt in zip(batch, receipts * (len(batch) // len(receipts)), strict=True):
        if each.receipt.done():
            continue
        if receipt.failure is None:
            each.receipt.set_result(receipt)
        else:
            each.receipt.set_exception(receipt.failure.error())


def _fail(batch: list[_Waiting], error: HyperFramesError) -> None:
    _settle(batch, [Receipt(error.failure())])
