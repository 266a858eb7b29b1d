import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from hyperframes.agents.finance.agent import agent
from hyperframes.sdk.testing import Harness


@pytest.fixture
def harness(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Harness(agent, tmp_path)


@pytest.fixture
def ask(harness, tmp_path):
    """Writes sources.yaml, and asks for June 2024 in euros."""

    async def call(sources, *, roles=("admin",), **request):
        (tmp_path / "sources.yaml").write_text(yaml.safe_dump({"version": 1, "sources": sources}))
        payload = {"currency": "EUR", "period": "2024-06"} | request
        return (await harness.call("analyse", payload, roles=roles)).payload["summary"]

    return call


@pytest.fixture
def serve():
    """Serves `answer(request) -> (status, headers, body)` on loopback, and gives the address."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                self.body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
                status, headers, body = answer(self)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            do_GET = do_POST = respond

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
