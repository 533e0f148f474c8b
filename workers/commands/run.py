"""`hopline run`: ingest, propagate and train."""

from functools import partial
from typing import Any

from hopline.specs.requests import RunRequest
from hopline.workers.commands.budget import check_run
from hopline.workers.commands.default_model import planned_config, with_default_model
from hopline.workers.commands.train import train_on
from hopline.workers.ingest.stage import ingest
from hopline.workers.kinds.registry import kind_for
from hopline.workers.runtime.context import Context


def run(request: RunRequest, context: Context) -> dict[str, Any]:
    kind = kind_for(spec := request.asked_graph)
    task = kind.with_task(spec.model_dump(), request.model)
    request = request.model_copy(update={"model": task})
    config = planned_config(kind, request)
    check_budget = partial(check_run, context, kind, config)
    began = context.store.models.state(model := request.model.name or request.name)
    graph = ingest(context, kind, request.name, spec, check_budget=check_budget, made_for=model)
    request, notes = with_default_model(context, kind, request, graph)
    return train_on(kind, graph, request, context, began, notes)
