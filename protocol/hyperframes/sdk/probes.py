"""The port on which a process answers probes and scrapes, if HYPERFRAMES_OPS_PORT names one (0: any)."""

import os

from aiohttp import web

from hyperframes.protocol.errors import SetupError
from hyperframes.sdk.metrics import Values
from hyperframes.sdk.node import Node


async def serve_probes(node: Node, host: str, port: int) -> None:
    """`/livez`: the loop turns. `/startupz`: it has been ready. `/readyz`: it is, with the bus in reach."""

    async def ready() -> Values:
        return {(node.name,): int(node.is_ready)}

    # Not `service`, which the Prometheus Operator sets on every target.
    node.metrics.read("gauge", "hyperframes_ready", "Whether this process takes work.", "process", read=ready)

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            body, content_type = await node.metrics.render(request.headers.get("Accept", ""))
            return web.Response(body=body, headers={"Content-Type": content_type})
        verdict = {"/livez": True, "/startupz": node.has_started, "/readyz": node.is_ready}.get(request.path)
        return web.Response(status={True: 200, False: 503, None: 404}[verdict])

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise SetupError(f"cannot listen on port {port} ({cause}); change HYPERFRAMES_OPS_PORT") from error
    node.ops_port = runner.addresses[0][1]
