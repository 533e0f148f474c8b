"""A first config for linked tables. It reads what a job may read, and stores nothing."""

from contextvars import copy_context
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request

from hopline.service.backend import WithBackend, backend_of
from hopline.service.http.bodies import JsonRoute
from hopline.service.routes import examples
from hopline.specs.guessing import InitSpec
from hopline.workers.jobs.wording import Wording

router = APIRouter(prefix="/v1/configs", tags=["jobs"], route_class=JsonRoute)


@router.get("/sources")
def list_sources(backend: WithBackend) -> dict[str, Any]:
    """Beside uploads, whether jobs may read folders of the server, and which databases."""
    roots = backend.sandbox.roots
    databases = {address.partition("?")[0] for address in roots.databases}
    return {"folders": bool(roots.data_root or roots.s3_prefixes), "databases": sorted(databases)}


@router.post("")
async def guess_config(
    request: Request, spec: Annotated[InitSpec, Body(openapi_examples=examples.CONFIGS)]
) -> dict[str, Any]:
    """As `hopline init`. With a `kind` and a `name` added, its `config` is the body of a job."""
    from hopline.workers.kinds.linked.init import config
    from hopline.workers.tables.sources import readable

    backend = backend_of(request)
    request.state.wording = wording = Wording(spec.model_dump(), backend.sandbox, InitSpec)

    def work() -> dict[str, Any]:
        readable.set(backend.sandbox.check)
        return config.guess_config(
            spec, backend.sandbox.locate, reword=lambda text: wording.reword(text).detail
        )

    return await backend.pools.reports.run(request, lambda: copy_context().run(work))
