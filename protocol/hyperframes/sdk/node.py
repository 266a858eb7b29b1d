"""One identity on the bus. Every service, agent and direct client is a Node and talks only through it."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import cached_property
from secrets import token_hex
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from nats.aio.msg import Msg
from nats.js import JetStreamContext

from hyperframes.protocol import calls, names, wire
from hyperframes.protocol.calls import Call, Pulse
from hyperframes.protocol.compose import Draft
from hyperframes.protocol.errors import (
    Failure,
    ForbiddenError,
    HyperFramesError,
    RejectedError,
    SetupError,
    UnavailableError,
)
from hyperframes.protocol.frames import VerifiedFrame, VerifiedHeader, verify
from hyperframes.protocol.keys import Keyring
from hyperframes.protocol.wire import Receipt, Sealed, User
from hyperframes.sdk.bus import Bus, now
from hyperframes.sdk.logs import Log
from hyperframes.sdk.metrics import Metrics
from hyperframes.sdk.outbox import Outbox
from hyperframes.sdk.settings import BUS_KEY, Settings

if TYPE_CHECKING:
    from hyperframes.protocol.project import Project
    from hyperframes.sdk.replies import Replies
    from hyperframes.sdk.spans import Spans
    from hyperframes.sdk.watch import ProjectWatch

PULSE_SECONDS = 1.0
_CALL_SILENCE_SECONDS = 2.0
_MOST_CALLS_AT_ONCE = 4096


class Answer(NamedTuple):
    """What a handler returns in place of a plain value when it has bytes to send too."""

    value: Any
    body: bytes


Handler = Callable[[Call], Awaitable[Any]]
OnDenied = Callable[[calls.CallHeader, VerifiedHeader | None, ForbiddenError], None]
"""Hears of each correctly signed call that was forbidden, with its grant if that was the caller's own."""


class Node:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.name = settings.name
        self.instance = token_hex(8)
        self.log = Log(self.name)
        self.key = settings.signing_key()
        self._login = settings.find_secret(BUS_KEY)
        self._trust = self._read_trust()
        self.keyring = Keyring.parse(self._trust)
        self.partitions = 0
        """How many partitions the ledger has. Known once `greet` has returned."""
        self.clock_offset_ms = 0
        """How far the router's clock, which sets deadlines, is ahead of this one."""
        self.running: Callable[[], int] = lambda: 0
        """How much work the heartbeat should report."""
        self.quick: Callable[[], tuple[str, ...]] = tuple
        self.metrics = Metrics()
        self.ops_port = 0
        self.has_started = False
        self.stopping = asyncio.Event()
        self.failed = False
        self.bus = Bus(self.log, self._fail)
        self.outbox = Outbox(self.bus, lambda: self.key)
        self.submit = self.outbox.submit
        self._ready = False
        self._answering: dict[tuple[str, str], str] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    @classmethod
    async def connect(cls, settings: Settings, *, patience: float | None = 5.0) -> Node:
        node = cls(settings)
        await node.join(patience)
        return node

    async def join(self, patience: float | None) -> None:
        await self.bus.connect(self.settings, patience)
        self.spawn(self._keep_current())

    async def close(self) -> None:
        if self._ready:
            self.ready(False)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.bus.close()
        if spans := self.__dict__.get("spans"):
            spans.close()

    @cached_property
    def spans(self) -> Spans | None:
        """None unless a collector is set."""
        if not any(self.settings.environment.get(f"OTEL_EXPORTER_OTLP_{s}ENDPOINT") for s in ("", "TRACES_")):
            return None
        from hyperframes.sdk.spans import Spans

        return Spans(self.settings, self.metrics, self.log)

    @cached_property
    def js(self) -> JetStreamContext:
        """For the core services. No other account can reach JetStream's API."""
        return self.bus.client.jetstream()

    @cached_property
    def project(self) -> ProjectWatch[Project]:
        """The project's contracts, rules and workflows as `.current`, reloaded as they change."""
        from hyperframes.protocol.project import load_project
        from hyperframes.sdk.publications import READERS, Publications
        from hyperframes.sdk.watch import ProjectWatch

        publications = Publications(self) if self.name in READERS else None
        watch = ProjectWatch(self.settings.project, load_project, self.log, publications)
        self.spawn(watch.follow())
        return watch

    @cached_property
    def replies(self) -> Replies:
        from hyperframes.sdk.replies import Replies

        return Replies(self)

    def spawn[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run work that the node owns. If it crashes, the process stops, to be restarted in a known state."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def ready(self, ready: bool = True) -> None:
        """Say that this process takes work, now and with a heartbeat from here on."""
        self._ready = ready
        self.has_started |= ready
        pulse = Pulse(self.instance, os.getpid(), ready, self.running(), self.ops_port, self.quick())
        self.cast("pulse", "pulse", pulse)

    @property
    def is_ready(self) -> bool:
        return self._ready and self.bus.client.is_connected

    async def greet(self) -> None:
        """Wait for a router, which also shows that this node's key is known."""
        answer = await self.call(names.ROUTER, "hello", patience=float("inf"), silence=0.5)
        hello = answer.args(dict[str, int])
        self.partitions, self.clock_offset_ms = hello["partitions"], hello["now"] - now()

    async def send(self, draft: Draft) -> Receipt:
        return await self.submit(draft)

    async def ask(self, draft: Draft, timeout: float | None = None) -> list[VerifiedFrame]:
        """Send a request and wait for each reply that the router says to expect, the receiver's own first."""
        return await self.replies.ask(draft, timeout)

    def open(self, data: bytes) -> list[VerifiedFrame]:
        """The frames of a ledger message, each checked."""
        records = wire.parse(wire.RECORDS, data, "ledger message").frames
        return self._trusting(lambda: [verify(record, self.keyring) for record in records])

    async def call(
        self,
        service: str,
        op: str,
        args: Any = None,
        *,
        body: bytes = b"",
        user: User | None = None,
        grant: Sealed | None = None,
        patience: float = 10.0,
        silence: float = _CALL_SILENCE_SECONDS,
    ) -> Call:
        """Ask one replica of a service. Read the answer with `.args(Type)` and `.body`.

        The call is repeated after each `silence`, for `patience` seconds, so an op must be idempotent.
        """
        deadline, nonce = time.monotonic() + patience, token_hex(12)
        while True:
            data = calls.sign_call(
                self.key,
                to=service,
                op=op,
                args=args,
                nonce=nonce,
                now=now(),
                body=body,
                user=user,
                grant=grant,
            )
            if message := await self.bus.request(names.call_subject(service), data, silence):
                break
            if time.monotonic() > deadline:
                text = f"the {service} service does not answer; see `hyperframes status`"
                raise UnavailableError(text, code=f"{service}_down")
            await asyncio.sleep(0.05)
        answer = self._verify(message, to=nonce)
        if answer.sender != service:
            raise RejectedError(f"{answer.sender} answered in place of {service}", code="misdirected")
        if answer.op == "error":
            raise answer.args(Failure).error()
        return answer

    async def serve(self, handlers: Mapping[str, Handler], on_denied: OnDenied | None = None) -> None:
        """Answer the calls to this service. A handler returns a value for JSON, or an `Answer`."""

        def received(message: Msg) -> None:
            if message.reply and len(self._tasks) < _MOST_CALLS_AT_ONCE:
                self.spawn(self._answer(message, handlers, on_denied))

        await self.bus.subscribe(names.call_subject(self.name), received, queue=self.name)

    def user_of(self, call: Call) -> User:
        """Whom a call is for: the user that the gateway asserts, or the sender's declared self."""
        if call.user is not None:
            if call.sender != names.GATEWAY:
                raise ForbiddenError("only the gateway may say who the user is", code="forged_user")
            return call.user
        if (user := self.project.current.declared_user(call.sender)) is None:
            # Working on a user's task gives an agent none of that user's other rights.
            raise ForbiddenError(f"{call.sender} may not act as a user")
        return user

    def cast(self, topic: str, op: str, args: Any, *, grant: Sealed | None = None) -> None:
        """Tell whoever listens. Nothing may depend on it."""
        data = calls.sign_call(self.key, to=topic, op=op, args=args, nonce="-", now=now(), grant=grant)
        self.bus.post(names.cast_subject(topic), data)

    async def listen(self, topic: str, on_call: Callable[[Call], None]) -> None:
        await self._listen(names.cast_subject(topic), topic, on_call)

    def tell(self, name: str, op: str, args: Any) -> None:
        """Cast to every process of one identity."""
        data = calls.sign_call(self.key, to=name, op=op, args=args, nonce="-", now=now())
        self.bus.post(names.tell_subject(name, "all"), data)

    async def hear(self, on_call: Callable[[Call], None]) -> None:
        await self._listen(names.tell_subject(self.name, "all"), self.name, on_call)

    async def _listen(self, subject: str, to: str, on_call: Callable[[Call], None]) -> None:
        def received(message: Msg) -> None:
            try:
                on_call(self._verify(message, to=to))
            except RejectedError as error:
                self.log.warning("cast_refused", code=error.code, subject=subject)

        await self.bus.subscribe(subject, received)

    async def _answer(
        self, message: Msg, handlers: Mapping[str, Handler], on_denied: OnDenied | None
    ) -> None:
        op, body, call = "answer", b"", None
        try:
            call = self._verify(message, to=self.name)
            # A caller that hears nothing asks again. Doing the work again would only make it later still.
            repeated = (call.sender, call.nonce) in self._answering
            self._answering[call.sender, call.nonce] = message.reply
            if repeated:
                return
            if call.op not in handlers:
                raise RejectedError(f"{self.name} has no operation {call.op!r}", code="unknown_operation")
            value = await handlers[call.op](call)
            if isinstance(value, Answer):
                value, body = value
        except HyperFramesError as error:
            op, value = "error", error.failure()
            if on_denied and isinstance(error, ForbiddenError):
                on_denied(calls.header_of(message.data), call.grant if call else None, error)
        except Exception as error:
            self.log.crash("call_crashed", error)
            text = f"the {self.name} service failed ({type(error).__name__}); see its log"
            op, value = "error", UnavailableError(text, code="internal_error").failure()
        to = calls.nonce_of(message.data)
        data = calls.sign_call(self.key, to=to, op=op, args=value, nonce="-", now=now(), body=body)
        if len(data) > wire.MAX_MESSAGE_BYTES:
            value = Failure("oversized_answer", "the answer is too large for one message; ask for less")
            data = calls.sign_call(self.key, to=to, op="error", args=value, nonce="-", now=now())
        self.bus.post(self._answering.pop((call.sender, call.nonce)) if call else message.reply, data)

    def _verify(self, message: Msg, *, to: str) -> Call:
        return self._trusting(lambda: calls.verify_call(message.data, self.keyring, to=to, now=now()))

    def _trusting[T](self, check: Callable[[], T]) -> T:
        """Run a check, and again if it met a key that was registered a moment ago."""
        try:
            return check()
        except RejectedError as error:
            if error.code in ("unknown_key", "unknown_sender") and self.reload_trust():
                return check()
            raise

    def reload_trust(self) -> bool:
        trust = self._read_trust()
        changed = trust != self._trust
        if changed:
            self.keyring, self._trust = Keyring.parse(trust), trust
        return changed

    def _read_trust(self) -> bytes:
        try:
            return self.settings.trust_file.read_bytes()
        except OSError as error:
            message = (
                f"cannot read {self.settings.trust_file}; run `hyperframes up` or set HYPERFRAMES_TRUST_FILE"
            )
            raise SetupError(message, code="no_trust") from error

    async def _keep_current(self) -> None:
        while True:
            await asyncio.sleep(PULSE_SECONDS)
            if self._ready:
                self.ready()
            try:
                self.reload_trust()
                # A rotated key is used only once it is in the trust file, so that others know it too.
                if (key := self.settings.signing_key()).key_id in self.keyring.keys:
                    self.key = key
                # The NATS client would go on offering a revoked login for ever, so a new one takes a restart.
                if self.settings.find_secret(BUS_KEY) != self._login and not self.stopping.is_set():
                    self.log.warning("bus_login_replaced")
                    self._fail()
            except (SetupError, OSError, msgspec.DecodeError) as error:
                self.log.warning("keys_unreadable", error=str(error))

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.log.crash("task_crashed", error)
            self._fail()

    def _fail(self) -> None:
        self.failed = True
        self.stopping.set()
