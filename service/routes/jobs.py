"""Submitting, following and cancelling jobs."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, HTTPException, Query, Request, Response
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from hopline.errors import NotFoundError, UnavailableError
from hopline.service.backend import Backend, backend_of
from hopline.service.http.bodies import JsonRoute
from hopline.service.http.clients import client_of
from hopline.service.http.replies import HeldStream
from hopline.service.routes import examples
from hopline.specs.base import Name
from hopline.specs.requests import Request as JobRequest
from hopline.storage.jobs.job import UNFINISHED, Job, State
from hopline.workers.jobs.wording import Wording
from hopline.workers.tables.databases.addresses import without_password

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=JsonRoute)

_POLL = 0.25
_KEEP_ALIVE = 15


class JobPage(BaseModel):
    jobs: list[Job]
    next: str | None


@router.post("", status_code=202)
async def submit_job(
    request: Request,
    wanted: Annotated[JobRequest, Body(openapi_examples=examples.JOBS)],
    response: Response,
    idempotency_key: Annotated[str | None, Header(pattern="^[ -~]{1,255}$")] = None,
) -> Job:
    """Queue a job. Sent again with the same `Idempotency-Key`, it gives the same job."""
    backend = backend_of(request)
    # Options that were not given stay so, since a model type has its own defaults for them.
    body = _without_passwords(wanted.model_dump(mode="json", exclude_unset=True))
    request.state.wording = Wording(body, backend.sandbox)

    def submit() -> Job:
        if earlier := backend.queue.replay(body, idempotency_key):
            return earlier
        backend.sandbox.resolve(wanted)
        roots, max_queued = backend.sandbox.roots, backend.spec.max_queued
        return backend.queue.submit(body, roots, max_queued, idempotency_key)

    job = await backend.pools.jobs.run(request, submit)
    log.info("Accepted %s %s", job.kind, job.name, extra={"job": job.id})
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return _shown(job, backend)


@router.get("")
async def list_jobs(
    request: Request,
    state: State | None = None,
    kind: Name | None = None,
    name: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(pattern="^[0-9]{1,18}$")] = None,
) -> JobPage:
    """Jobs, newest first. For the page after, give `next` as the `cursor`."""
    backend, before = backend_of(request), None if cursor is None else int(cursor)
    page = partial(backend.queue.page, limit + 1, before, state=state, kind=kind, name=name)
    found = await backend.pools.jobs.run(request, page)
    jobs = [_shown(job, backend) for job in found[:limit]]
    return JobPage(jobs=jobs, next=str(jobs[-1].number) if len(found) > limit else None)


@router.get("/{id}")
async def get_job(request: Request, id: str) -> Job:
    """A job's state and progress, and once it has ended, its result or error."""
    backend = backend_of(request)
    return _shown(await backend.pools.jobs.run(request, partial(backend.queue.get, id)), backend)


@router.post("/{id}/cancel")
async def cancel_job(request: Request, id: str) -> Job:
    """Stop a job. A job that is cancelled has published no model, and never will."""
    backend = backend_of(request)
    job = _shown(await backend.pools.jobs.run(request, partial(backend.queue.cancel, id)), backend)
    if job.state in UNFINISHED:
        raise HTTPException(
            409, "The job has begun to publish its result, so it can't be cancelled."
        )
    if job.state != "cancelled":
        raise HTTPException(409, f"The job has already {job.state}, so it can't be cancelled.")
    log.info("Cancelled", extra={"job": job.id})
    return job


@router.get(
    "/{id}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def follow_job(request: Request, id: str) -> Response:
    """Server-sent events: the job as JSON, now and at each change, until it ends."""
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    with ExitStack() as held:
        quota = backend_of(request).quotas.event_streams
        held.enter_context(quota.holding(client_of(request.scope)))
        events = _events(request, await get_job(request, id))
        return HeldStream(events, held, "text/event-stream", headers)


async def _events(request: Request, job: Job) -> AsyncIterator[bytes]:
    backend, sent, sent_at = backend_of(request), None, 0.0
    while True:
        if job != sent or time.monotonic() > sent_at + _KEEP_ALIVE:
            yield f"data: {job.model_dump_json()}\n\n".encode() if job != sent else b": waiting\n\n"
            sent, sent_at = job, time.monotonic()
        # An open stream would hold up the server's shutdown.
        if job.state not in UNFINISHED or backend.stopping.is_set():
            return
        await asyncio.sleep(_POLL)
        with suppress(UnavailableError):
            try:
                job = await get_job(request, job.id)
            except (NotFoundError, ClientDisconnect):
                return


def _without_passwords(value: Any) -> Any:
    """A job is stored and shown, so it logs in with the server's password and never its own."""
    if isinstance(value, dict):
        return {key: _without_passwords(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_without_passwords, value)]
    return without_password(value) if isinstance(value, str) else value


def _shown(job: Job, backend: Backend) -> Job:
    backend.served.note_result(job.result)
    return job
