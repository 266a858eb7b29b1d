"""Uvicorn as the gateway needs it: under the node's lifecycle and log, and with bounds on a request's head."""

import asyncio
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from hyperframes.sdk.logs import Log

BACKLOG = 4096
MAX_HEAD_BYTES = 64 * 1024
_HEAD_SECONDS = 75.0
_KEEP_ALIVE_SECONDS = 75
"""Longer than a load balancer's usual minute, so that it is the balancer that closes an idle connection."""
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r\n]*", re.IGNORECASE)


class _Protocol(HttpToolsProtocol):
    """The parser alone would hold a head of any size for any time, before anyone has signed in."""

    _reading: Literal["nothing", "head", "body"] = "nothing"
    _head_bytes = 0
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]  # As uvicorn's.
        super().connection_made(transport)
        self._deadline = self.loop.call_later(_HEAD_SECONDS, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lift_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._reading == "nothing":
            head, gap, rest = bytes(data).partition(b"\r\n\r\n")
            # Java's client offers HTTP/2 by default, and the parser drops the body of a request that does.
            if _UPGRADE.search(head):
                data = _UPGRADE.sub(b"", head) + gap + rest
        super().data_received(data)
        if self._reading == "head" and not self.transport.is_closing():
            self._head_bytes += len(data)
            self._deadline = self._deadline or self.loop.call_later(_HEAD_SECONDS, self.transport.close)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"A request's line and headers may have {MAX_HEAD_BYTES} bytes.")

    def on_message_begin(self) -> None:
        self._reading, self._head_bytes = "head", 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        """What is raised here is answered with a 400."""
        self._reading = "body"
        self._lift_deadline()
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > MAX_HEAD_BYTES:
            raise ValueError("the head is too large")
        if self.parser.should_upgrade():
            raise ValueError("an offer to upgrade came in a later read, so the body would be lost")
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._reading = "nothing"
        super().on_message_complete()

    def _lift_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None


class _CrashLog(logging.Handler):
    """Of uvicorn's reports only crashes are kept, and without their text, which may quote a request."""

    def __init__(self, log: Log) -> None:
        super().__init__(logging.ERROR)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and (error := record.exc_info[1]):
            self._log.crash("answer_crashed", error)


class HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, log: Log, *, drain_seconds: int) -> None:
        logging.getLogger("uvicorn").addHandler(_CrashLog(log))
        config = uvicorn.Config(
            app,
            http=_Protocol,
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=drain_seconds,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the node's to handle."""
        yield
