"""`hopline ingest`: read the user's files into a new version of a graph."""

from typing import Any

from hopline.specs.requests import IngestRequest
from hopline.storage.summaries import graph_summary
from hopline.workers.ingest import stage
from hopline.workers.kinds.registry import kind_for
from hopline.workers.runtime.context import Context


def ingest(request: IngestRequest, context: Context) -> dict[str, Any]:
    kind = kind_for(spec := request.asked_graph(request.model.task))
    if request.dry_run:
        return {"preview": {"name": request.name} | stage.preview(context, kind, spec)}
    graph = stage.ingest(context, kind, request.name, spec)
    return {"graph": graph_summary(graph.manifest)}
