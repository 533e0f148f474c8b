"""Two versions of a model, side by side."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from hopline.service.backend import backend_of
from hopline.service.http.bodies import JsonRoute

router = APIRouter(prefix="/v1/models", tags=["models"], route_class=JsonRoute)


@router.get("/{name}/diff")
async def diff(
    request: Request,
    name: str,
    old: Annotated[int | None, Query(description="Default: the one live before `new`.")] = None,
    new: Annotated[int | None, Query(description="Default: the newest.")] = None,
) -> dict[str, Any]:
    """The nodes and edges that came and went, each column's drift, and the flipped predictions."""
    from hopline.workers.commands.diff import diff

    backend = backend_of(request)
    return await backend.pools.reports.run(request, lambda: diff(backend.store, name, old, new))
