"""The model's side of `hyperframes bench models`. It lives here because the package holds no fake model.

It prints its address, and serves until its standard input closes. It calls `bump` until the result is the number
in the prompt, and then answers with the milliseconds from each of its replies to the request that followed.
"""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NOTE = "x" * 500
USAGE = {"prompt_tokens": 900, "completion_tokens": 90}


class Model(ThreadingHTTPServer):
    daemon_threads = True
    gaps: list[float]
    answered_at: float


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def do_POST(self) -> None:
        model, asked_at = self.server, time.perf_counter()
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        if messages[-1]["role"] == "tool":
            n = json.loads(messages[-1]["content"])["n"]
            model.gaps.append(round((asked_at - model.answered_at) * 1000, 2))
        else:
            n, model.gaps = 0, []
        function = {"name": "bump", "arguments": json.dumps({"n": n, "note": NOTE})}
        call = {"index": 0, "id": f"call_{n}", "type": "function", "function": function}
        choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        if n == int(messages[1]["content"].split()[0]):
            choice = {"delta": {"content": json.dumps({"n": n, "gaps": model.gaps})}, "finish_reason": "stop"}
        chunks = json.dumps({"choices": [choice]}), json.dumps({"choices": [], "usage": USAGE}), "[DONE]"
        body = "".join(f"data: {chunk}\n\n" for chunk in chunks).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        model.answered_at = time.perf_counter()
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    server = Model(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    sys.stdin.read()
