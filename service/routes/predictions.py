"""Lookups, scores for new nodes, and explanations. They never touch the database.

A lookup runs on the event loop, from mapped arrays.
"""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import Field, StrictInt, StrictStr

from hopline.service.backend import backend_of
from hopline.service.http.bodies import JsonResponse, JsonRoute
from hopline.service.routes import examples
from hopline.specs.answering import ExplainSpec, NewNodes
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


@router.post("/{name}/score")
async def score(
    request: Request,
    name: str,
    new: Annotated[NewNodes, Body(openapi_examples=examples.SCORES)],
    version: int | None = None,
) -> Response:
    """Predictions for nodes that aren't in the graph, as if they and their edges had been added.

    A model that ranks gives the lists of the sources of `edges`, or the scores of `pairs`.
    """
    backend = backend_of(request)
    backend.check_batch(max([len(new.nodes) + len(new.known), *map(len, new.tables.values())]))
    backend.check_batch(len(new.pairs))
    lookup, limit = await backend.served.get(name, version), backend.spec.max_edges

    def work() -> bytes:
        return backend.served.answers(lookup).score(new, limit)

    return JsonResponse(await backend.pools.scores.run(request, work))


@router.get("/{name}/explanation")
async def explain(
    request: Request,
    name: str,
    node: str,
    top: Annotated[int, Query(ge=0, description="How many to list, or 0 for all.")] = 10,
    label: Annotated[str | None, Query(description="Default: the most probable.")] = None,
    item: Annotated[str | None, Query(description="Default: the first of the list.")] = None,
    version: int | None = None,
) -> Response:
    """A logit of a linear model, split by the nodes within K hops, and by feature.

    For a model that ranks, the node's own edges and the features that led to an `item`.
    """
    backend = backend_of(request)
    spec = ExplainSpec(top=top, label=label, item=item, max_edges=backend.spec.max_edges)
    lookup = await backend.served.get(name, version)

    def work() -> bytes:
        return backend.served.answers(lookup).explain_as_json(node, spec)

    return JsonResponse(await backend.pools.reports.run(request, work))
