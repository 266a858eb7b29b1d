"""An OTLP/HTTP receiver on loopback, which decodes with OpenTelemetry's own protobuf messages."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status


@dataclass
class Span:
    name: str
    service: str
    trace_id: str
    id: str
    parent: str
    links: list
    facts: dict
    failed: bool
    times: tuple


def _value(any_value):
    value = getattr(any_value, any_value.WhichOneof("value"))
    return list(map(_value, value.values)) if any_value.HasField("array_value") else value


def _facts(attributes):
    return {pair.key: _value(pair.value) for pair in attributes}


def _spans(body):
    for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
        service = _facts(batch.resource.attributes)["service.name"]
        for span in (span for scope in batch.scope_spans for span in scope.spans):
            yield Span(
                span.name,
                service,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                [link.span_id.hex() for link in span.links],
                _facts(span.attributes),
                span.status.code == Status.STATUS_CODE_ERROR,
                (span.start_time_unix_nano, span.end_time_unix_nano),
            )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
        self.server.bodies.append(body)
        self.server.awake.wait()
        self.server.spans.extend(list(_spans(body)))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    """While `awake` is clear, it takes requests and never answers."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.bodies, self.awake = [], [], threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Trace:
    def __init__(self, spans):
        # A frame that was sent again is traced again, under the same ids.
        self.by_id = {span.id: span for span in spans}
        self.spans = list(self.by_id.values())

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def one(self, name):
        (span,) = self.named(name)
        return span

    def path(self, span):
        """The names from the root down to the span."""
        return [*self.path(self.by_id[span.parent]), span.name] if span.parent in self.by_id else [span.name]

    def linked(self, span):
        return [self.by_id[link] for link in span.links]

    def missing(self):
        """Parents and links that name no span of the trace."""
        return {other for span in self.spans for other in (span.parent, *span.links) if other} - set(
            self.by_id
        )
