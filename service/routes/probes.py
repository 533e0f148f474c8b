"""What a supervisor, a load balancer and Prometheus ask."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from prometheus_client.core import GaugeMetricFamily, Metric

from hopline.errors import HoplineError, UnavailableError
from hopline.service.backend import WithBackend
from hopline.storage.store import Store

log = logging.getLogger(__name__)
router = APIRouter(tags=["probes"])

_TIMEOUT = 3
_METRICS_TIMEOUT = 1


@router.get("/healthz", openapi_extra={"security": []})
async def health() -> dict[str, str]:
    """Whether the process answers."""
    return {"status": "ok"}


@router.get("/readyz", openapi_extra={"security": []})
async def readiness(request: Request, backend: WithBackend) -> dict[str, str]:
    """Whether the queue and the store answer too."""
    checks: dict[str, Callable[[], Awaitable[object]]] = {
        "job database": lambda: backend.pools.jobs.run(request, lambda: backend.queue.page(0)),
        "store": lambda: backend.pools.probes.run(
            request, lambda: backend.store.files.children("pins")
        ),
    }
    for component, check in checks.items():
        try:
            await asyncio.wait_for(check(), _TIMEOUT)
        except (HoplineError, OSError) as error:
            # Anyone may ask, so the particulars go only to the log.
            log.warning("The %s isn't ready: %s", component, str(error) or "it is slow to answer")
            raise HTTPException(503, f"The {component} doesn't answer.") from None
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request, backend: WithBackend) -> Response:
    """Requests, jobs, models and the processes, in Prometheus's text format."""
    jobs = None
    with suppress(UnavailableError, TimeoutError):
        counting = backend.pools.jobs.run(request, backend.queue.counts)
        jobs = await asyncio.wait_for(counting, _METRICS_TIMEOUT)
    models: list[Metric] = []
    with suppress(HoplineError, OSError):
        reading = backend.pools.probes.run(request, lambda: _model_metrics(backend.store))
        models = await asyncio.wait_for(reading, _TIMEOUT)
    text = await run_in_threadpool(request.app.state.metrics.render, jobs, models)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def _model_metrics(store: Store) -> list[Metric]:
    """A model that can't be read is left out, so that the other figures still arrive."""

    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"hopline_model_{name}", meaning, labels=["model", *labels])

    live = gauge("live_version", "The version that is served.")
    age = gauge("live_age_seconds", "The time since the version that is served was made.")
    held = gauge("held_back", "Whether the newest version is not the one that is served.")
    failed = gauge("check_failed", "Whether the newest version is held back by this gate.", "check")
    fared = gauge("outcome", "A figure of the newest answers whose horizon is over.", "figure")
    for name in store.models.names():
        try:
            newest = store.models.get(name)
            served = store.models.live(name) if store.models.state(name).known_live() else None
        except (HoplineError, OSError) as error:
            log.warning("Can't read the model %s for /metrics: %s", name, error)
            continue
        waiting = not served or newest.version != served.version
        if served:
            live.add_metric([name], served.version)
            age.add_metric([name], (datetime.now(UTC) - served.created).total_seconds())
            for figure, value in served.outcomes[-1].figures.items() if served.outcomes else ():
                fared.add_metric([name, figure], value)
        held.add_metric([name], waiting)
        for check in newest.checks:
            failed.add_metric([name, check.name], waiting and not check.passed)
    return [live, age, held, failed, fared]
