"""`hopline run`: ingest, propagate and train."""

from functools import partial
from typing import Any

from hopline.specs.requests import RunRequest
from hopline.workers.commands.budget import check_run
from hopline.workers.commands.train import train_on
from hopline.workers.ingest.stage import ingest
from hopline.workers.models.auto.candidates import suits_trees
from hopline.workers.models.config import with_defaults
from hopline.workers.runtime.context import Context


def run(request: RunRequest, context: Context) -> dict[str, Any]:
    spec = request.graph
    config = with_defaults(request.propagation, request.model, spec.kind, bool(spec.group_column))
    check_budget = partial(check_run, context, config, spec.kind)
    graph = ingest(context, request.name, spec, check_budget=check_budget)
    result = train_on(graph, request, context)
    given = request.model.model_fields_set | request.propagation.model_fields_set
    if not given & {"type", "filter", "hops"} and suits_trees(graph):
        result["suggestion"] = "On table columns, trees often beat sgc. Try --model auto."
    return result
