"""`hopline ingest`: read the user's files into a new version of a graph."""

from typing import Any

from hopline.specs.graph import GraphSpec
from hopline.specs.requests import IngestRequest
from hopline.storage.graphs import Graph
from hopline.storage.summaries import graph_summary
from hopline.workers.graphs.edge_list import ingest as edge_list
from hopline.workers.graphs.outline import BudgetCheck
from hopline.workers.runtime.context import Context


def ingest(request: IngestRequest, context: Context) -> dict[str, Any]:
    if request.dry_run:
        return {"preview": {"name": request.name} | _preview(context, request.graph)}
    return {"graph": graph_summary(read_graph(context, request.name, request.graph).manifest)}


def read_graph(
    context: Context, name: str, spec: GraphSpec, check_budget: BudgetCheck | None = None
) -> Graph:
    if spec.documents:
        from hopline.workers.graphs.documents.ingest import ingest_documents

        return ingest_documents(context, name, spec, check_budget=check_budget)
    return edge_list.ingest(context, name, spec, check_budget=check_budget)


def _preview(context: Context, spec: GraphSpec) -> dict[str, Any]:
    if spec.documents:
        from hopline.workers.graphs.documents.ingest import preview_documents

        return preview_documents(context, spec)
    return edge_list.preview(context, spec)
