"""`hopline run`: ingest, propagate and train."""

from functools import partial
from typing import Any

from hopline.specs.requests import RunRequest
from hopline.workers.commands.budget import check_run
from hopline.workers.commands.ingest import read_graph
from hopline.workers.commands.train import train_on
from hopline.workers.models.kinds import with_defaults
from hopline.workers.runtime.context import Context


def run(request: RunRequest, context: Context) -> dict[str, Any]:
    spec = request.graph
    graph_kind = "documents" if spec.documents else "tables"
    config = with_defaults(request.propagation, request.model, graph_kind, bool(spec.group_column))
    check_budget = partial(check_run, context, config, not spec.documents)
    return train_on(read_graph(context, request.name, spec, check_budget), request, context)
