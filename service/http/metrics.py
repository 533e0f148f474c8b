"""Counting requests for Prometheus, and logging those that change something or fail."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hopline.service.siblings import Siblings
from hopline.storage.jobs.job import State

log = logging.getLogger(__name__)

_METHODS = frozenset(HTTPMethod)
_HUNG_UP = 499
"""As in nginx: the client left before it was answered."""


class Metrics:
    """With `siblings`, any process reports the requests of them all."""

    def __init__(self, siblings: Siblings | None) -> None:
        self._siblings = siblings
        self._registry = CollectorRegistry()
        requests = Histogram(
            "hopline_http_request_duration_seconds",
            "The time that requests took.",
            ["method", "route", "status"],
            buckets=(0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30),
            registry=None if siblings else self._registry,
        )
        self.requests = cache(requests.labels)
        if siblings:
            MultiProcessCollector(self._registry, siblings.metrics_folder)  # type: ignore[no-untyped-call]

    def render(self, jobs: dict[State, int] | None, models: list[Metric]) -> bytes:
        """`jobs` is None if the database didn't answer."""
        states = GaugeMetricFamily("hopline_jobs", "Jobs in the queue.", labels=["state"])
        for state, count in (jobs or {}).items():
            states.add_metric([state], count)
        up = GaugeMetricFamily(
            "hopline_database_up", "Whether the queue answers.", jobs is not None
        )
        return generate_latest(
            _Fixed([*self._processes(), states, up, *models, *self._registry.collect()])
        )

    def _processes(self) -> Iterable[Metric]:
        if not self._siblings:
            return ProcessCollector(registry=None).collect()
        merged: dict[str, Metric] = {}
        for number, pid in enumerate(self._siblings.pids()):
            for found in ProcessCollector(pid=partial(int, pid), registry=None).collect():
                family = Metric(found.name, found.documentation, found.type)
                family = merged.setdefault(found.name, family)
                for sample in found.samples:
                    family.add_sample(sample.name, {"process": str(number)}, sample.value)
        return merged.values()


@dataclass(frozen=True)
class _Fixed(Collector):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


class MetricsMiddleware:
    """Middleware. Labels are route templates, so that no client can add a series."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._requests = app, metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), _HUNG_UP

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, note_status)
        except Exception:
            status = 500 if status == _HUNG_UP else status
            raise
        finally:
            method = scope["method"] if scope["method"] in _METHODS else "other"
            route = getattr(scope.get("route"), "path", "other")
            self._requests(method, route, status).observe(time.perf_counter() - began)
            if status >= 500 or (method != "GET" and not route.endswith("/predictions")):
                fields = {"method": method, "path": scope["path"][:200], "status": status}
                log.info("Answered a request", extra=fields)
