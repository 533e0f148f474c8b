"""Counting requests for Prometheus, and logging those that change something or fail."""

import logging
import time
from functools import cache
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hopline.storage.jobs import State

log = logging.getLogger(__name__)

_METHODS = frozenset(HTTPMethod)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._jobs = Gauge("hopline_jobs", "Jobs in the queue.", ["state"], registry=registry)
        self._up = Gauge("hopline_database_up", "Whether the queue answers.", registry=registry)
        requests = Histogram(
            "hopline_http_request_duration_seconds",
            "The time that requests took.",
            ["method", "route", "status"],
            buckets=(0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30),
            registry=registry,
        )
        self.requests = cache(requests.labels)

    def render(self, jobs: dict[State, int] | None) -> bytes:
        """`jobs` is None if the database didn't answer."""
        for state, count in (jobs or {}).items():
            self._jobs.labels(state).set(count)
        self._up.set(jobs is not None)
        return generate_latest(self._registry)


class MetricsMiddleware:
    """Middleware. Labels are route templates, so that no client can add a series."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._requests = app, metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, note_status)
        finally:
            method = scope["method"] if scope["method"] in _METHODS else "other"
            route = getattr(scope.get("route"), "path", "other")
            self._requests(method, route, status).observe(time.perf_counter() - began)
            if status >= 500 or (method != "GET" and not route.endswith("/predictions")):
                fields = {"method": method, "path": scope["path"][:200], "status": status}
                log.info("Answered a request", extra=fields)
