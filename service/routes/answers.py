"""Scores for new nodes, and explanations. They store nothing, and never touch the database."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response

from hopline.service.backend import backend_of
from hopline.service.http.bodies import JsonResponse, JsonRoute
from hopline.service.routes import examples
from hopline.specs.answering import ExplainSpec, NewNodes

router = APIRouter(prefix="/v1/models", tags=["predictions"], route_class=JsonRoute)


@router.post("/{name}/score")
async def score(
    request: Request,
    name: str,
    new: Annotated[NewNodes, Body(openapi_examples=examples.SCORES)],
    version: int | None = None,
) -> Response:
    """Predictions for nodes that aren't in the graph, as if they and their edges had been added."""
    backend = backend_of(request)
    backend.check_batch(max([len(new.nodes) + len(new.known), *map(len, new.tables.values())]))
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
    version: int | None = None,
) -> Response:
    """A logit of a linear model, split by the nodes within K hops, and by feature."""
    backend = backend_of(request)
    spec = ExplainSpec(top=top, label=label, max_edges=backend.spec.max_edges)
    lookup = await backend.served.get(name, version)

    def work() -> bytes:
        return backend.served.answers(lookup).explain_as_json(node, spec)

    return JsonResponse(await backend.pools.reports.run(request, work))
