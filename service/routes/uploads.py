"""Taking a file for jobs to read."""

from contextlib import ExitStack
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from hopline.service.backend import WithBackend
from hopline.service.http.bodies import limited_body
from hopline.service.http.clients import client_of
from hopline.storage.jobs.uploads import new_address, upload_key

router = APIRouter(prefix="/v1/uploads", tags=["jobs"])

_BODY = {
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
}


class Upload(BaseModel):
    address: str
    bytes: int


@router.post("", status_code=201, openapi_extra={"requestBody": _BODY})
async def upload(
    filename: Annotated[str, Query(min_length=1, max_length=200)],
    request: Request,
    backend: WithBackend,
) -> Upload:
    """Store the body as a file. A job names it by its `address`."""
    address, size = new_address(filename), 0
    files, key = backend.store.files, upload_key(address)
    try:
        with backend.quotas.uploads.holding(client_of(request.scope)), ExitStack() as stack:
            file = stack.enter_context(files.writer(key))
            async for piece in limited_body(request, backend.spec.max_upload, "--max-upload"):
                size += await run_in_threadpool(file.write, piece)
            await run_in_threadpool(stack.pop_all().close)
    except (HTTPException, ClientDisconnect, OSError):
        await run_in_threadpool(files.remove, key.rpartition("/")[0])
        raise
    return Upload(address=address, bytes=size)
