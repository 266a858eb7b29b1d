"""The gateway's process. HTTP comes up first; gRPC, which is slow to load, follows."""

import asyncio
import resource
import socket
from contextlib import suppress
from importlib import import_module

from hyperframes.gateway import app
from hyperframes.gateway.gateway import Gateway
from hyperframes.gateway.http_server import BACKLOG, HttpServer
from hyperframes.protocol.errors import SetupError
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8080
_DRAIN_SECONDS = 10


async def main(node: Node) -> None:
    _allow_many_connections()
    gateway, settings = Gateway(node), node.settings
    server = HttpServer(app.build(gateway), node.log, drain_seconds=_DRAIN_SECONDS)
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
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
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
