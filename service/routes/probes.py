"""What a supervisor, a load balancer and Prometheus ask."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from prometheus_client.core import Metric

from hopline.errors import HoplineError, UnavailableError
from hopline.service.backend import WithBackend
from hopline.service.model_metrics import model_metrics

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
        reading = backend.pools.probes.run(request, lambda: model_metrics(backend.store))
        models = await asyncio.wait_for(reading, _TIMEOUT)
    text = await run_in_threadpool(request.app.state.metrics.render, jobs, models)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
