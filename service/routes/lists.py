"""Ranked lists, and similar nodes. A stored list is looked up on the event loop."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import Field, StrictInt, StrictStr
from pydantic_core import to_json

from hopline.service.backend import backend_of
from hopline.service.http.bodies import JsonResponse, JsonRoute
from hopline.service.routes import examples
from hopline.specs.answering import ListSpec, SimilarSpec
from hopline.workers.inference.lists.answers import list_answers
from hopline.workers.inference.lists.stored import is_quick, stored_as_json

router = APIRouter(prefix="/v1/models", tags=["recommendations"], route_class=JsonRoute)


class ListQuery(ListSpec):
    node: list[str]
    version: int | None = None


class ListBatch(ListSpec):
    nodes: list[StrictStr | StrictInt] = Field(fail_fast=True)


class NodeQuery(SimilarSpec):
    node: str
    version: int | None = None


@router.get("/{name}/recommendations")
async def recommend(request: Request, name: str, query: Annotated[ListQuery, Query()]) -> Response:
    """The best items for each `node`. An unknown one gets the popular list, marked `fallback`."""
    return await _lists(request, name, query.node, query, query.version)


@router.post("/{name}/recommendations")
async def recommend_batch(
    request: Request,
    name: str,
    batch: Annotated[ListBatch, Body(openapi_examples=examples.BATCHES)],
    version: int | None = None,
) -> Response:
    """The same, for more ids than an address can hold."""
    return await _lists(request, name, [*map(str, batch.nodes)], batch, version)


@router.get("/{name}/similar")
async def similar(request: Request, name: str, query: Annotated[NodeQuery, Query()]) -> Response:
    """The items most like an item, or the nodes whose features are nearest by their cosine."""
    backend = backend_of(request)
    lookup = await backend.served.get(name, query.version)

    def work() -> bytes:
        return to_json(backend.served.answers(lookup).similar(query.node, query.count))

    return JsonResponse(await backend.pools.reports.run(request, work))


@router.get("/{name}/past")
async def past(request: Request, name: str, query: Annotated[NodeQuery, Query()]) -> Response:
    """The edges that a node's list was made from, with the newest first."""
    backend = backend_of(request)
    lookup = await backend.served.get(name, query.version)

    def work() -> bytes:
        return to_json(list_answers(backend.served.answers(lookup)).past(query.node, query.count))

    return JsonResponse(await backend.pools.reports.run(request, work))


async def _lists(
    request: Request, name: str, nodes: list[str], spec: ListSpec, version: int | None
) -> Response:
    backend = backend_of(request)
    backend.check_batch(len(nodes))
    lookup = await backend.served.get(name, version)
    look_up, pool = partial(stored_as_json, lookup, nodes, spec), backend.pools.rankings
    if stored := (look_up() if is_quick(len(nodes), spec) else await pool.run(request, look_up)):
        return JsonResponse(stored)

    def work() -> bytes:
        return list_answers(backend.served.answers(lookup)).recommend(nodes, spec)

    return JsonResponse(await backend.pools.scores.run(request, work))
