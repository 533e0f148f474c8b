"""Every failure as an RFC 9457 problem document."""

import errno
import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hopline._secrets import redact
from hopline.errors import HoplineError, InputError, NotFoundError, UnavailableError
from hopline.service.http.thread_pools import BusyError
from hopline.specs.base import describe_fault
from hopline.storage.jobs.queue import QueueFullError
from hopline.workers.jobs.inputs import ForbiddenError
from hopline.workers.jobs.wording import Wording

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_MAX_FAULTS = 10
_STATUSES = (
    (NotFoundError, 404),
    (ForbiddenError, 403),
    (QueueFullError, 429),
    (InputError, 422),
    (UnavailableError, 503),
    (HoplineError, 500),
)


class Problem(BaseModel):
    """What went wrong, and in `detail` what to do about it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    fields: list[str] | None = None
    """For a job or a config that is refused, the fields of its body that are at fault."""


def problem(
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    fields: list[str] | None = None,
) -> Response:
    detail = redact(detail).encode(errors="backslashreplace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, fields=fields)
    retry = {"Retry-After": "5"} if status in (429, 503) else {}
    return Response(
        body.model_dump_json(exclude_none=True), status, {**retry, **(headers or {})}, MEDIA_TYPE
    )


def add_error_handlers(app: FastAPI) -> None:
    kinds = (HoplineError, HTTPException, RequestValidationError, OSError, ClientDisconnect)
    for kind in (*kinds, Exception):
        app.add_exception_handler(kind, _answer)


def _refusal(status: int, detail: str, fields: list[str], wording: Wording | None) -> Response:
    """A route whose refusals name files or flags leaves its `wording` in the request's state."""
    if wording is None or status >= 500:
        return problem(status, detail)
    found = wording.reword(detail)
    return problem(status, found.detail, fields=found.fields or fields)


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        faults = error.errors()[:_MAX_FAULTS]
        # A job's fault is located by "body", the job's kind, and then the field.
        paths = ([step for step in fault["loc"][2:] if isinstance(step, str)] for fault in faults)
        fields = [".".join(path) for path in paths if path]
        is_job = request.url.path == "/v1/jobs" and isinstance(error.body, dict)
        wording = Wording(error.body, request.app.state.backend.sandbox) if is_job else None
        return _refusal(422, " ".join(map(describe_fault, faults)), fields, wording)
    if isinstance(error, ClientDisconnect):
        return problem(400, "The client hung up before it was answered.")
    if isinstance(error, BusyError):
        return problem(503, str(error))
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            if status >= 500:
                log.error("%s", error)
            return _refusal(status, str(error), [], getattr(request.state, "wording", None))
    if isinstance(error, OSError):
        log.error("%s", error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return problem(507, "The server's disk is full.")
    return problem(500, "The server failed. Its log says why.")
