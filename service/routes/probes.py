"""What a supervisor, a load balancer and Prometheus ask."""

import asyncio
import logging
from collections.abc import Callable

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from hopline.errors import HoplineError
from hopline.service.backend import WithBackend

log = logging.getLogger(__name__)
router = APIRouter(tags=["probes"])

_TIMEOUT = 3


@router.get("/healthz", openapi_extra={"security": []})
async def health() -> dict[str, str]:
    """Whether the process answers."""
    return {"status": "ok"}


@router.get("/readyz", openapi_extra={"security": []})
async def readiness(backend: WithBackend) -> dict[str, str]:
    """Whether the queue and the store answer too."""
    checks: dict[str, Callable[[], object]] = {
        "job database": lambda: backend.queue.page(0),
        "store": lambda: backend.store.files.children("pins"),
    }
    for component, check in checks.items():
        try:
            await asyncio.wait_for(asyncio.to_thread(check), _TIMEOUT)
        except (HoplineError, OSError) as error:
            # Anyone may ask, so the particulars go only to the log.
            log.warning("The %s isn't ready: %s", component, str(error) or "it is slow to answer")
            raise HTTPException(503, f"The {component} doesn't answer.") from None
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request, backend: WithBackend) -> Response:
    """Requests, jobs and the process, in Prometheus's text format."""
    text = await run_in_threadpool(request.app.state.metrics.render, backend.queue)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
