"""`hopline ingest`: read the user's files into a new version of a graph."""

from typing import Any

from hopline.specs.requests import IngestRequest
from hopline.storage.summaries import graph_summary
from hopline.workers.ingest import stage
from hopline.workers.runtime.context import Context


def ingest(request: IngestRequest, context: Context) -> dict[str, Any]:
    if request.dry_run:
        return {"preview": {"name": request.name} | stage.preview(context, request.graph)}
    return {"graph": graph_summary(stage.ingest(context, request.name, request.graph).manifest)}
