"""Prometheus metrics. Work only bumps plain counters; the library is loaded, and gauges are read, at a scrape."""

import asyncio
from bisect import bisect_left
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

Labels = tuple[str, ...]
Values = Mapping[Labels, float]
Read = Callable[[], Awaitable[Values]]

SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_READ_SECONDS = 3.0
_MOST_VALUES = 100


class FewValues:
    """Bounds a label whose values agents choose. Past the first hundred, each is `other`."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, value: str) -> str:
        if len(self._seen) < _MOST_VALUES:
            self._seen.add(value)
        return value if value in self._seen else "other"


class _Series:
    __slots__ = ("counts", "exemplars", "total")

    def __init__(self, buckets: int) -> None:
        self.counts, self.total = [0] * buckets, 0.0
        self.exemplars: list[tuple[str, float] | None] = [None] * buckets


class Histogram:
    def __init__(self, bounds: Iterable[float]) -> None:
        self.bounds = (*bounds, float("inf"))
        self.series: dict[Labels, _Series] = {}

    def observe(self, labels: Labels, value: float, frame_id: str) -> None:
        """The frame's id becomes the bucket's exemplar. As a label it would make a series for each frame."""
        series = self.series.get(labels) or self.series.setdefault(labels, _Series(len(self.bounds)))
        bucket = bisect_left(self.bounds, value)
        series.counts[bucket] += 1
        series.exemplars[bucket] = frame_id, value
        series.total += value


class _Metric(NamedTuple):
    kind: str
    name: str
    help: str
    labels: Labels
    source: Any


class Metrics:
    def __init__(self) -> None:
        self._metrics: list[_Metric] = []

    def counter(self, name: str, help: str, *labels: str) -> Counter[Any]:
        """Bump it by a tuple of label values."""
        self._metrics.append(_Metric("counter", name, help, labels, counts := Counter[Any]()))
        return counts

    def histogram(self, name: str, help: str, *labels: str, bounds: Iterable[float] = SECONDS) -> Histogram:
        self._metrics.append(_Metric("histogram", name, help, labels, histogram := Histogram(bounds)))
        return histogram

    def read(self, kind: str, name: str, help: str, *labels: str, read: Read) -> None:
        """A `gauge` or `counter` that is worked out at each scrape. If that fails, the scrape leaves it out."""
        self._metrics.append(_Metric(kind, name, help, labels, read))

    async def render(self, accept: str) -> tuple[bytes, str]:
        """The body and content type for a scraper that accepts these types."""
        from prometheus_client import CollectorRegistry, ProcessCollector
        from prometheus_client.exposition import choose_encoder

        outcomes = await asyncio.gather(*map(_family, self._metrics), return_exceptions=True)
        families = [family for family in outcomes if not isinstance(family, BaseException)]
        registry = CollectorRegistry()
        registry.register(type("Collected", (), {"collect": lambda _: families})())
        ProcessCollector(registry=registry)
        encode, content_type = choose_encoder(accept)
        return encode(registry), content_type


async def _family(metric: _Metric) -> Any:
    from prometheus_client import core
    from prometheus_client.utils import floatToGoString

    described = metric.name, metric.help
    if isinstance(metric.source, Histogram):
        histogram = core.HistogramMetricFamily(*described, labels=metric.labels)
        for labels, series in metric.source.series.items():
            columns = metric.source.bounds, accumulate(series.counts), series.exemplars
            buckets: list[Any] = [
                (floatToGoString(bound), count, last and core.Exemplar({"frame_id": last[0]}, last[1]))  # type: ignore[no-untyped-call]  # Untyped in the library.
                for bound, count, last in zip(*columns, strict=True)
            ]
            histogram.add_metric(labels, buckets, series.total)
        return histogram
    values = (
        await asyncio.wait_for(metric.source(), _READ_SECONDS) if callable(metric.source) else metric.source
    )
    family = (core.CounterMetricFamily if metric.kind == "counter" else core.GaugeMetricFamily)(
        *described, labels=metric.labels
    )
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family
