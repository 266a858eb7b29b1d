"""The gateway's process. HTTP comes up first; gRPC, which is slow to load, follows."""

import asyncio
import logging
import resource
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import uvicorn

from hyperframes.gateway import app
from hyperframes.gateway.gateway import Gateway
from hyperframes.protocol.errors import SetupError
from hyperframes.sdk.logs import Log
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8080
_BACKLOG = 4096
_DRAIN_SECONDS = 10
_KEEP_ALIVE_SECONDS = 75
"""Longer than a load balancer's usual minute, so that it is the balancer that closes an idle connection."""


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the node's to handle."""
        yield


class _ServerLog(logging.Handler):
    """Uvicorn's own reports, without the text of exceptions, which may quote a request."""

    def __init__(self, log: Log) -> None:
        super().__init__(logging.ERROR)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and (error := record.exc_info[1]):
            self._log.crash("answer_crashed", error)


async def main(node: Node) -> None:
    _allow_many_connections()
    gateway, settings = Gateway(node), node.settings
    logging.getLogger("uvicorn").addHandler(_ServerLog(node.log))
    config = uvicorn.Config(
        app.build(gateway),
        http="httptools",
        ws="none",
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = _Server(config)
    node.spawn(gateway.sign_in.revocations.follow())
    grpc_port = _port(settings, "GRPC_PORT")
    serving = [asyncio.create_task(server.serve([_listener(settings)]))]
    node.ready()
    if grpc_port:
        serving.append(asyncio.create_task(_serve_grpc(gateway, grpc_port)))
    # A server ends early only by failing, which the wait below then raises.
    await asyncio.wait([*serving, node.spawn(node.stopping.wait())], return_when=asyncio.FIRST_COMPLETED)
    node.stopping.set()
    gateway.feed.close()
    server.should_exit = True
    await asyncio.gather(*serving)


async def _serve_grpc(gateway: Gateway, port: int) -> None:
    host = gateway.node.settings.get("HOST") or DEFAULT_HOST
    grpc_server = await asyncio.to_thread(import_module, "hyperframes.gateway.grpc_server")
    await grpc_server.serve(gateway, host, port, drain_seconds=_DRAIN_SECONDS)


def _listener(settings: Settings) -> socket.socket:
    if inherited := settings.get("HTTP_FD"):
        return socket.socket(fileno=int(inherited))
    host, port = settings.get("HOST") or DEFAULT_HOST, _port(settings, "PORT") or DEFAULT_PORT
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        message = f"cannot listen on {host}:{port} ({error.strerror}); set HYPERFRAMES_PORT to a free port"
        raise SetupError(message, code="port_busy") from error


def _port(settings: Settings, setting: str) -> int | None:
    value = settings.get(setting)
    if value and not (value.isdecimal() and 0 < int(value) < 65536):
        raise SetupError(f"HYPERFRAMES_{setting} must be a port number, from 1 to 65535")
    return int(value) if value else None


def _allow_many_connections() -> None:
    """The usual soft limit of 1,024 open files is less than a thousand watchers need."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536) if hard < 0 else hard, hard))
