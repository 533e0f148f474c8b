"""`hopline run`: ingest, propagate and train."""

from typing import Any

from hopline.specs.requests import RunRequest
from hopline.workers.commands.train import train_on
from hopline.workers.commands.trainers import trainer_of
from hopline.workers.ingest.stage import ingest
from hopline.workers.kinds.registry import kind_for
from hopline.workers.runtime.context import Context


def run(request: RunRequest, context: Context) -> dict[str, Any]:
    kind = kind_for(spec := request.asked_graph(request.model.task))
    task = kind.with_task(spec.model_dump(), request.model)
    request = request.model_copy(update={"model": task})
    trainer = trainer_of(context, kind)
    check_budget = trainer.run_check(request)
    began = context.store.models.state(model := request.model.name or request.name)
    graph = ingest(context, kind, request.name, spec, check_budget=check_budget, made_for=model)
    request, notes = trainer.with_default_model(request, graph)
    return train_on(kind, graph, request, context, began, notes)
