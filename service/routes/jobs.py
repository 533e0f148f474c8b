"""Submitting, following and cancelling jobs."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body, Header, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.models import Example
from fastapi.sse import EventSourceResponse
from pydantic import BaseModel

from hopline.errors import NotFoundError, UnavailableError
from hopline.service.backend import Backend, WithBackend
from hopline.service.bodies import JsonRoute
from hopline.specs.base import Name
from hopline.specs.requests import Request
from hopline.storage.jobs import UNFINISHED, Job, State

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=JsonRoute)

_POLL = 0.25
_KEEP_ALIVE = 15
_TABLES = {"edges": "edges.csv", "nodes": ["nodes.csv"]}
_EXAMPLES = {
    "run": Example(value={"kind": "run", "name": "shop", "graph": _TABLES}),
    "train": Example(value={"kind": "train", "name": "shop", "propagation": {"hops": 3}}),
}


class JobPage(BaseModel):
    jobs: list[Job]
    next: str | None


@router.post("", status_code=202)
async def submit_job(
    request: Annotated[Request, Body(openapi_examples=_EXAMPLES)],
    backend: WithBackend,
    response: Response,
    idempotency_key: Annotated[str | None, Header(pattern="^[ -~]{1,255}$")] = None,
) -> Job:
    """Queue a job. Sent again with the same `Idempotency-Key`, it gives the same job."""
    # Options that were not given stay so, since a model type has its own defaults for them.
    body = request.model_dump(mode="json", exclude_unset=True)

    def submit() -> Job:
        if earlier := backend.queue.replay(body, idempotency_key):
            return earlier
        backend.sandbox.resolve(request)
        roots, max_queued = backend.sandbox.roots, backend.spec.max_queued
        return backend.queue.submit(body, roots, max_queued, idempotency_key)

    job = await run_in_threadpool(submit)
    log.info("Accepted %s %s", job.kind, job.name, extra={"job": job.id})
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return _shown(job, backend)


@router.get("")
async def list_jobs(
    backend: WithBackend,
    state: State | None = None,
    kind: Name | None = None,
    name: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(pattern="^[0-9]{1,18}$")] = None,
) -> JobPage:
    """Jobs, newest first. For the page after, give `next` as the `cursor`."""
    before = None if cursor is None else int(cursor)
    found = await run_in_threadpool(
        backend.queue.page, limit + 1, before, state=state, kind=kind, name=name
    )
    jobs = [_shown(job, backend) for job in found[:limit]]
    return JobPage(jobs=jobs, next=str(jobs[-1].number) if len(found) > limit else None)


@router.get("/{id}")
async def get_job(id: str, backend: WithBackend) -> Job:
    """A job's state and progress, and once it has ended, its result or error."""
    return _shown(await run_in_threadpool(backend.queue.get, id), backend)


@router.post("/{id}/cancel")
async def cancel_job(id: str, backend: WithBackend) -> Job:
    """Stop a job. What it has already published stays."""
    job = _shown(await run_in_threadpool(backend.queue.cancel, id), backend)
    if job.state != "cancelled":
        raise HTTPException(409, f"The job has already {job.state}, so it can't be cancelled.")
    log.info("Cancelled", extra={"job": job.id})
    return job


@router.get(
    "/{id}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def follow_job(id: str, backend: WithBackend) -> Response:
    """Server-sent events: the job as JSON, now and at each change, until it ends."""
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return EventSourceResponse(_events(await get_job(id, backend), backend), headers=headers)


async def _events(job: Job, backend: Backend) -> AsyncIterator[str]:
    sent, sent_at = None, 0.0
    while True:
        if job != sent or time.monotonic() > sent_at + _KEEP_ALIVE:
            yield f"data: {job.model_dump_json()}\n\n" if job != sent else ": waiting\n\n"
            sent, sent_at = job, time.monotonic()
        # An open stream would hold up the server's shutdown.
        if job.state not in UNFINISHED or backend.stopping.is_set():
            return
        await asyncio.sleep(_POLL)
        with suppress(UnavailableError):
            try:
                job = await get_job(job.id, backend)
            except NotFoundError:
                return


def _shown(job: Job, backend: Backend) -> Job:
    backend.served.note_result(job.result)
    return job
