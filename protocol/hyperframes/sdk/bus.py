"""The connection to NATS: plain calls to publish and to ask, which every layer above retries on silence."""

import asyncio
import ssl
import time
from collections.abc import Callable
from secrets import token_hex

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from hyperframes.protocol.errors import UnavailableError
from hyperframes.sdk.logs import Log
from hyperframes.sdk.settings import BUS_KEY, Settings

_SWEEP_SECONDS = 0.1
_SUBSCRIPTION_BYTES = 64 * 1024 * 1024

OnAnswer = Callable[[Msg | None], None]
"""Gets the answer, or None after silence: a timeout, no responder, or a lost connection."""


def now() -> int:
    """The wall clock in milliseconds, as frames carry it."""
    return time.time_ns() // 1_000_000


def status_of(message: Msg) -> str | None:
    """The status of a message that the server made up, such as 503 for no responder."""
    return message.headers.get("Status") if message.headers and not message.data else None


class Bus:
    def __init__(self, log: Log, on_closed: Callable[[], None]) -> None:
        self.client = Client()
        self.on_reconnect: list[Callable[[], None]] = []
        self._log = log
        self._on_closed = on_closed
        self._inbox = f"_INBOX.{token_hex(8)}."
        self._asked: dict[str, tuple[float, OnAnswer]] = {}
        self._count = 0
        self._queue: list[tuple[str, bytes, str, dict[str, str] | None]] = []
        self._queued = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._last_error = ""

    async def connect(self, settings: Settings, patience: float | None) -> None:
        url = settings.nats_url
        user = settings.get("NATS_CREDS")
        try:
            async with asyncio.timeout(patience):
                await self.client.connect(
                    url.split(","),
                    name=settings.name,
                    user_credentials=user,
                    nkeys_seed_str=None if user else settings.secret(BUS_KEY),
                    tls=_tls(settings),
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=0.1,  # type: ignore[arg-type]  # Only slept on, so a fraction works.
                    ping_interval=5,
                    max_outstanding_pings=3,
                    pending_size=8 * 1024 * 1024,
                    error_cb=self._failed,
                    reconnected_cb=self._reconnected,
                    closed_cb=self._closed,
                )
        except (TimeoutError, nats.errors.Error, OSError) as error:
            place = url.rpartition("@")[2]
            message = (
                f"cannot reach NATS at {place} as {settings.name} ({self._last_error or error or 'silence'})"
            )
            raise UnavailableError(f"{message}; see `hyperframes status`", code="bus_down") from error
        await self.subscribe(self._inbox + "*", self._answered)
        self._tasks = [asyncio.create_task(self._write()), asyncio.create_task(self._sweep())]

    async def close(self) -> None:
        self._on_closed = lambda: None
        await self._publish_queued()
        for task in self._tasks:
            task.cancel()
        await self.client.close()

    async def subscribe(
        self, subject: str, on_message: Callable[[Msg], None], queue: str = ""
    ) -> Subscription:
        async def deliver(message: Msg) -> None:
            try:
                on_message(message)
            except Exception as error:
                self._log.crash("handler_crashed", error, subject=subject)

        return await self.client.subscribe(subject, queue, deliver, pending_bytes_limit=_SUBSCRIPTION_BYTES)

    def post(
        self, subject: str, data: bytes = b"", reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        """Publish soon. While the connection is down the message is dropped, like one lost on the way."""
        self._queue.append((subject, data, reply, headers))
        self._queued.set()

    def ask(
        self,
        subject: str,
        data: bytes,
        timeout: float,
        on_answer: OnAnswer,
        headers: dict[str, str] | None = None,
    ) -> None:
        self._count += 1
        inbox = f"{self._inbox}{self._count}"
        self._asked[inbox] = time.monotonic() + timeout, on_answer
        self.post(subject, data, inbox, headers)

    async def request(
        self, subject: str, data: bytes, timeout: float, headers: dict[str, str] | None = None
    ) -> Msg | None:
        answer: asyncio.Future[Msg | None] = asyncio.get_running_loop().create_future()
        self.ask(
            subject, data, timeout, lambda got: None if answer.done() else answer.set_result(got), headers
        )
        return await answer

    def _answered(self, message: Msg) -> None:
        if asked := self._asked.pop(message.subject, None):
            asked[1](None if status_of(message) == "503" else message)

    async def _write(self) -> None:
        while await self._queued.wait():
            self._queued.clear()
            await self._publish_queued()

    async def _publish_queued(self) -> None:
        queue, self._queue = self._queue, []
        for subject, data, reply, headers in queue if self.client.is_connected else ():
            try:
                await self.client.publish(subject, data, reply, headers)
            except nats.errors.Error as error:
                await self._failed(error)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self._give_up(before=time.monotonic())

    def _give_up(self, before: float) -> None:
        for inbox in [inbox for inbox, (deadline, _) in self._asked.items() if deadline < before]:
            self._asked.pop(inbox)[1](None)

    async def _reconnected(self) -> None:
        self._last_error = ""
        self._give_up(before=float("inf"))
        for callback in self.on_reconnect:
            callback()

    async def _failed(self, error: Exception) -> None:
        # NATS hangs up on a login that it refuses, and the reset must not hide the reason.
        if isinstance(error, ConnectionResetError) and "authorization" in self._last_error.lower():
            return
        text = "slow consumer" if isinstance(error, nats.errors.SlowConsumerError) else str(error)
        # Failures to connect at the start are normal while the server is starting too.
        if text != self._last_error and (self._tasks or not isinstance(error, OSError)):
            self._log.warning("bus_error", error=text)
        self._last_error = text

    async def _closed(self) -> None:
        if self._tasks:
            self._on_closed()


def _tls(settings: Settings) -> ssl.SSLContext | None:
    authority, certificate = settings.get("NATS_CA_FILE"), settings.get("NATS_CERT_FILE")
    if not authority and not certificate:
        return None
    context = ssl.create_default_context(cafile=authority)
    if certificate:
        context.load_cert_chain(certificate, settings.get("NATS_KEY_FILE"))
    return context
