"""A first config for linked tables. It reads what a job may read, and stores nothing."""

from contextvars import copy_context
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request
from fastapi.openapi.models import Example

from hopline.service.backend import backend_of
from hopline.service.bodies import JsonRoute
from hopline.specs.guessing import InitSpec

router = APIRouter(prefix="/v1/configs", tags=["jobs"], route_class=JsonRoute)

_EXAMPLES = {
    "a folder": Example(value={"folder": "hopline-demo", "predict": "nodes"}),
}


@router.post("")
async def guess_config(
    request: Request, spec: Annotated[InitSpec, Body(openapi_examples=_EXAMPLES)]
) -> dict[str, Any]:
    """As `hopline init`. With a `kind` and a `name` added, its `config` is the body of a job."""
    from hopline.workers.graphs.guessing import config
    from hopline.workers.tables.sources import readable

    backend = backend_of(request)

    def work() -> dict[str, Any]:
        readable.set(backend.sandbox.check)
        return config.guess_config(spec, backend.sandbox.locate)

    return await backend.lanes.reports.run(request, lambda: copy_context().run(work))
