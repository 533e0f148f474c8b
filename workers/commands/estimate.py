"""`hopline estimate`: project the memory, disk and tasks of a propagation."""

from typing import Any

from hopline.specs.requests import EstimateRequest
from hopline.workers.propagate import stage
from hopline.workers.runtime.context import Context


def estimate(request: EstimateRequest, context: Context) -> dict[str, Any]:
    return stage.estimate(context, context.store.graph(request.name), request.propagation)
