"""`hopline propagate`: compute S^K X for a stored graph, unless the store has it."""

from typing import Any

from hopline.specs.requests import PropagateRequest
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.summaries import graph_summary
from hopline.workers.kinds.registry import kind_of
from hopline.workers.propagate import stage
from hopline.workers.runtime.context import Context


def propagate(request: PropagateRequest, context: Context) -> dict[str, Any]:
    chosen = choose_graph(context.store, request.name, request.graph_version)
    graph, kind = chosen.graph, kind_of(chosen.graph.manifest)
    features = stage.propagate(context, kind, graph, request.propagation)
    warnings = stage.feature_warnings(kind, graph, request.propagation)
    used = features.feature_set.manifest.propagation
    return {
        "graph": graph_summary(graph.manifest),
        "features": features.summary(),
        "warnings": [
            *chosen.warnings,
            *warnings,
            *stage.precision_warnings(request.propagation, used),
        ],
    }
