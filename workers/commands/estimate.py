"""`hopline estimate`: project the memory, disk and tasks of a propagation."""

from typing import Any

from hopline.specs.requests import EstimateRequest
from hopline.storage.graphs.choice import choose_graph
from hopline.workers.kinds.registry import kind_of
from hopline.workers.propagate import stage
from hopline.workers.runtime.context import Context


def estimate(request: EstimateRequest, context: Context) -> dict[str, Any]:
    chosen = choose_graph(context.store, request.name, request.graph_version)
    found = stage.estimate(
        context, kind_of(chosen.graph.manifest), chosen.graph, request.propagation
    )
    warnings = [*chosen.warnings, *found.get("warnings", [])]
    return found | {"graph_version": chosen.graph.manifest.version, "warnings": warnings}
