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
from hopline.service.lanes import BusyError
from hopline.specs.base import describe_fault
from hopline.storage.queue import QueueFullError
from hopline.workers.jobs.inputs import ForbiddenError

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


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    detail = redact(detail).encode(errors="backslashreplace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    retry = {"Retry-After": "5"} if status in (429, 503) else {}
    return Response(body.model_dump_json(), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def add_error_handlers(app: FastAPI) -> None:
    kinds = (HoplineError, HTTPException, RequestValidationError, OSError, ClientDisconnect)
    for kind in (*kinds, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return problem(422, " ".join(map(describe_fault, error.errors()[:_MAX_FAULTS])))
    if isinstance(error, ClientDisconnect):
        return problem(400, "The client hung up before it was answered.")
    if isinstance(error, BusyError):
        return problem(503, str(error))
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            if status >= 500:
                log.error("%s", error)
            return problem(status, str(error))
    if isinstance(error, OSError):
        log.error("%s", error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return problem(507, "The server's disk is full.")
    return problem(500, "The server failed. Its log says why.")
