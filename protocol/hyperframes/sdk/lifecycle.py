"""The life of a service's process: connect, run, drain on a signal, and exit with a telling status."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import NoReturn

import uvloop

from hyperframes.protocol import names
from hyperframes.protocol.errors import HyperFramesError
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings

DRAIN_SECONDS = 20.0
EXIT_SETUP = 2

Main = Callable[[Node], Awaitable[None]]
"""Sets up, calls `node.ready()`, awaits `node.stopping.wait()`, drains, and returns."""


def run(settings: Settings, main: Main) -> NoReturn:
    try:
        status = uvloop.run(_serve(settings, main))
    except HyperFramesError as error:
        print(f"error: {error.message}", file=sys.stderr)
        status = EXIT_SETUP
    _exit(status)


async def _serve(settings: Settings, main: Main) -> int:
    node = Node(settings)
    if port := settings.get("OPS_PORT"):
        from hyperframes.sdk.probes import serve_probes

        await serve_probes(node, settings.get("HOST") or "127.0.0.1", int(port))
    await node.join(patience=None)
    if node.name != names.ROUTER:
        await node.greet()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, node.stopping.set)
    # Frames make few cycles, so the collector's default pace mostly re-examines modules and live work.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    working = asyncio.ensure_future(main(node))
    await asyncio.wait([working, node.spawn(node.stopping.wait())], return_when=asyncio.FIRST_COMPLETED)
    was_ready = node.is_ready
    node.ready(False)
    await asyncio.wait([working], timeout=DRAIN_SECONDS + 2 if was_ready else 0.5)
    if working.done():
        working.result()
    await node.close()
    # Leaving from here skips the wait for threads, in which a plain skill may still be stuck.
    _exit(int(node.failed))


def _exit(status: int) -> NoReturn:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
