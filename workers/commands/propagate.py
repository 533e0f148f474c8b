"""`hopline propagate`: compute S^K X for a stored graph, unless the store has it."""

from typing import Any

from hopline.specs.requests import PropagateRequest
from hopline.storage.summaries import graph_summary
from hopline.workers.propagate import stage
from hopline.workers.runtime.context import Context


def propagate(request: PropagateRequest, context: Context) -> dict[str, Any]:
    graph = context.store.graph(request.name)
    features = stage.propagate(context, graph, request.propagation)
    return {"graph": graph_summary(graph.manifest), "features": features.summary()}
