"""Prometheus metrics. Every counter is there from zero, and the number of series is bounded."""

import math
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.registry import Collector

from service.measures import Measure, measures
from service.worker import Worker

_TIMED_ROUTES = ("/predict", "/events")
_STATUS_CLASSES = ("2xx", "4xx", "5xx")
_BUCKETS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    """Every series has the label `model`."""

    def __init__(self, worker: Worker, model: str = "default") -> None:
        self._worker = worker
        self._model = model
        self._counts: dict[tuple[object, ...], float] = {}
        self._registry = CollectorRegistry()
        self._registry.register(self)
        latency = Histogram(
            "surefoot_request_duration_seconds",
            "Time taken to answer a request.",
            ["model", "route", "status"],
            registry=self._registry,
            buckets=_BUCKETS,
        )
        self._latency = {
            (route, int(status[0])): latency.labels(model, route, status)
            for route in _TIMED_ROUTES
            for status in _STATUS_CLASSES
        }

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._latency[route, status // 100].observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        return map(self._family, measures(self._worker))

    def _family(self, measure: Measure) -> Metric:
        family = Metric(f"surefoot_{measure.name}", measure.text, measure.kind)
        for key, value in measure.values.items():
            labels = {"model": self._model, **dict(zip(measure.labels, map(str, key), strict=True))}
            number = math.nan if value is None else float(value)
            if measure.kind == "counter":
                family.add_sample(f"{family.name}_total", labels, self._highest((family.name, *key), number))
            else:
                family.add_sample(family.name, labels, number)
        return family

    def _highest(self, series: tuple[object, ...], count: float) -> float:
        """A new learner steps back to its checkpoint. Prometheus would read that as a reset, and a leap."""
        self._counts[series] = max(self._counts.get(series, 0), count)
        return self._counts[series]
