"""A scripted model provider on loopback, which speaks the OpenAI wire format."""

import json
import threading
import zlib
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def _chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "model": "served-model",
        "choices": [choice],
    }


def stream(deltas, finish, usage=USAGE, broken=False):
    def send(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "text/event-stream; charset=utf-8")
        handler.send_header("Transfer-Encoding", "chunked")
        handler.end_headers()
        first = [_chunk({"role": "assistant", "content": None})]
        last = [_chunk({}, finish), {"choices": [], "usage": usage}] if finish else []
        lines = (f"data: {json.dumps(chunk)}" for chunk in chain(first, map(_chunk, deltas), last))
        for line in chain([": keep-alive"], lines, ["data: [DONE]"] if finish else []):
            data = f"{line}\n\n".encode()
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        handler.close_connection = broken
        if not broken:
            handler.wfile.write(b"0\r\n\r\n")

    return send


def says(answer, finish="stop", **options):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return stream([{"content": text[at : at + 5]} for at in range(0, len(text), 5)], finish, **options)


def calls(*wanted, finish="tool_calls", before=(), **options):
    """Each is (name, arguments). The arguments come in two pieces, as a real server's do."""
    deltas = list(before)
    for index, (name, arguments) in enumerate(wanted):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        head = {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": text[:3]}}
        deltas.append({"tool_calls": [{"index": index} | head]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": text[3:]}}]})
    return stream(deltas, finish, **options)


def whole(body, status=200, headers=None):
    def send(handler):
        data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        handler.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **(headers or {}),
        }.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(data)

    return send


def refuses(status, message="no", code=None, **headers):
    names = {name.replace("_", "-"): value for name, value in headers.items()}
    return whole({"error": {"message": message, "code": code}}, status, names)


def embeddings(body):
    """Each word counts towards one of 4096 dimensions, so texts that share words are near."""
    data = []
    for index, text in enumerate(body["input"]):
        vector = [0.0] * 4096
        for word in "".join(c if c.isalnum() else " " for c in text.lower()).split():
            vector[zlib.crc32(word.encode()) % 4096] += 1
        data.append({"object": "embedding", "index": index, "embedding": vector})
    return whole({"object": "list", "data": data, "usage": {"prompt_tokens": 7, "total_tokens": 7}})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        provider = self.server
        if self.path.endswith("/embeddings"):
            provider.embedded += body["input"]
            return embeddings(body)(self)
        provider.requests.append(body)
        provider.keys[self.path].add(self.headers["Authorization"])
        reply = provider.replies.pop(0) if provider.replies else provider.otherwise(body)
        return reply(self)

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def script(self, *replies, otherwise=lambda body: refuses(400, "the script has ended")):
        """Give these replies in turn, and then whatever `otherwise` makes of each request."""
        self.replies, self.otherwise = list(replies), otherwise
        self.requests, self.embedded, self.keys = [], [], defaultdict(set)

    def handle_error(self, *_):
        """A client that was killed mid-reply is part of some tests."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
