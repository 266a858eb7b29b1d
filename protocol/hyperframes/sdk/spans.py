"""Exporting spans over OTLP/HTTP. They are made after the fact, from times that are already known.

Without an endpoint none of this is imported. With one, a thread exports from a bounded queue, so a collector
that is slow or dead costs spans and never work.
"""

import logging
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision, TraceIdRatioBased
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.tracing import Place
from hyperframes.sdk.settings import Settings

_QUEUE = 16_384
_LAST_EXPORT_SECONDS = 1.0


class Spans:
    def __init__(self, settings: Settings) -> None:
        try:
            self._sampler = TraceIdRatioBased(float(settings.environment.get("OTEL_TRACES_SAMPLER_ARG") or 1))
        except ValueError:
            raise SetupError("OTEL_TRACES_SAMPLER_ARG is the share of runs to trace, from 0 to 1") from None
        # The library would log each retry, and not as JSON.
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
        self._queue = BatchSpanProcessor(
            OTLPSpanExporter(), max_queue_size=_QUEUE, schedule_delay_millis=1000
        )
        self._scope = InstrumentationScope("hyperframes")
        self._resources: dict[str, Resource] = {}

    def wanted(self, place: Place) -> bool:
        """Every process decides alike, so a trace is whole or absent."""
        if place.sampled is not None:
            return place.sampled
        return self._sampler.should_sample(None, int(place.trace_id, 16), "").decision is not Decision.DROP

    def add(
        self,
        name: str,
        *,
        service: str,
        kind: str,
        trace_id: str,
        span_id: str,
        parent: str | None,
        times_ms: tuple[int, int],
        attributes: Mapping[str, Any],
        links: Iterable[str] = (),
        error: str | None = None,
    ) -> None:
        def context(span: str) -> SpanContext:
            return SpanContext(int(trace_id, 16), int(span, 16), False, TraceFlags(TraceFlags.SAMPLED))

        if service not in self._resources:
            self._resources[service] = Resource.create(
                {"service.name": service, "service.namespace": "hyperframes"}
            )
        facts = {
            key: value for key, value in {**attributes, "error.type": error}.items() if value is not None
        }
        span = ReadableSpan(
            name,
            context(span_id),
            context(parent) if parent else None,
            self._resources[service],
            facts,
            links=[Link(context(link)) for link in links],
            kind=SpanKind[kind],
            status=Status(StatusCode.ERROR if error else StatusCode.UNSET),
            start_time=min(times_ms) * 1_000_000,
            end_time=times_ms[1] * 1_000_000,
            instrumentation_scope=self._scope,
        )
        self._queue.on_end(span)

    def close(self) -> None:
        exporting = threading.Thread(target=self._queue.force_flush, daemon=True)
        exporting.start()
        exporting.join(_LAST_EXPORT_SECONDS)
