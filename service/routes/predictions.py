"""Lookups. They run on the event loop, from mapped arrays, and never touch the database."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import Field, StrictInt, StrictStr

from hopline.service.backend import backend_of
from hopline.service.http.bodies import JsonResponse, JsonRoute
from hopline.service.routes import examples
from hopline.specs.base import Spec

router = APIRouter(prefix="/v1/models", tags=["predictions"], route_class=JsonRoute)


class Batch(Spec):
    nodes: list[StrictStr | StrictInt] = Field(fail_fast=True)


@router.get("/{name}/predictions")
async def look_up(
    request: Request, name: str, node: Annotated[list[str], Query()], version: int | None = None
) -> Response:
    """The prediction for each `node`, by default from the live version. An unknown id is a 404."""
    backend = backend_of(request)
    backend.check_batch(len(node))
    return JsonResponse((await backend.served.get(name, version)).as_json(node))


@router.post("/{name}/predictions")
async def look_up_batch(
    request: Request,
    name: str,
    batch: Annotated[Batch, Body(openapi_examples=examples.BATCHES)],
    version: int | None = None,
) -> Response:
    """The prediction for each of `nodes`. Unknown ids are listed in `missing`."""
    backend = backend_of(request)
    backend.check_batch(len(batch.nodes))
    lookup = await backend.served.get(name, version)
    return JsonResponse(lookup.known_as_json([*map(str, batch.nodes)]))
