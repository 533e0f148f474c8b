"""`hopline propagate`: compute S^K X for a stored graph, unless the store has it."""

from typing import Any

from hopline.specs.requests import PropagateRequest
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.summaries import graph_summary
from hopline.workers.propagate import stage
from hopline.workers.runtime.context import Context


def propagate(request: PropagateRequest, context: Context) -> dict[str, Any]:
    chosen = choose_graph(context.store, request.name, request.graph_version)
    graph = chosen.graph
    features = stage.propagate(context, graph, request.propagation)
    return {
        "graph": graph_summary(graph.manifest),
        "features": features.summary(),
        "warnings": [*chosen.warnings, *stage.feature_warnings(graph, request.propagation)],
    }
