"""Exporting spans over OTLP/HTTP. They are made after the fact, from times that are already known.

Without an endpoint none of this is imported. With one, a thread exports from a bounded queue, so a collector
that is slow or dead costs spans and never work.
"""

import logging
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.sampling import Decision, TraceIdRatioBased
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.tracing import Place
from hyperframes.sdk.logs import Log
from hyperframes.sdk.metrics import Metrics
from hyperframes.sdk.settings import Settings

_QUEUE = 16_384
_DELAY_MS = 1000
_LAST_EXPORT_SECONDS = 1.0


class _Exporter(OTLPSpanExporter):
    """Counts what the collector took, and logs once for each outage."""

    def __init__(self, counts: Counter[Any], log: Log) -> None:
        super().__init__()
        self._counts, self._log, self._failing = counts, log, False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        failing = result is not SpanExportResult.SUCCESS
        if not failing:
            self._counts["exported",] += len(spans)
        elif not self._failing:
            self._log.warning(
                "spans_lost", remedy="OTEL_EXPORTER_OTLP_ENDPOINT must be a live OTLP/HTTP collector"
            )
        self._failing = failing
        return result


class Spans:
    def __init__(self, settings: Settings, metrics: Metrics, log: Log) -> None:
        try:
            self._sampler = TraceIdRatioBased(float(settings.environment.get("OTEL_TRACES_SAMPLER_ARG") or 1))
        except ValueError:
            raise SetupError("OTEL_TRACES_SAMPLER_ARG is the share of runs to trace, from 0 to 1") from None
        # The library would log each retry, and not as JSON.
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
        self._counts = metrics.counter(
            "hyperframes_spans", "Spans made, and taken by the collector.", "stage"
        )
        # Both exist from the start, so that the exporting thread never adds a key during a scrape.
        self._counts.update({("made",): 0, ("exported",): 0})
        delay = None if "OTEL_BSP_SCHEDULE_DELAY" in settings.environment else _DELAY_MS
        self._queue = BatchSpanProcessor(
            _Exporter(self._counts, log), max_queue_size=_QUEUE, schedule_delay_millis=delay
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
        self._counts["made",] += 1
        self._queue.on_end(span)

    def close(self) -> None:
        exporting = threading.Thread(target=self._queue.force_flush, daemon=True)
        exporting.start()
        exporting.join(_LAST_EXPORT_SECONDS)
