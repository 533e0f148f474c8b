"""`hopline apply`: a newer graph, read and scored as a stored model's own graph was."""

from functools import partial
from typing import Any

from hopline.errors import InputError
from hopline.specs.requests import ApplyRequest
from hopline.workers.commands.judging import judge
from hopline.workers.commands.publishing import publish, result_of
from hopline.workers.commands.trainers import trainer_of
from hopline.workers.ingest.inherited_options import options_for_apply
from hopline.workers.ingest.stage import ingest
from hopline.workers.kinds.registry import kind_for, kind_of
from hopline.workers.runtime.context import Context

_ONE_DAY = 0.25
"""Tables with less than this share of the earlier edges look like one day's rows."""


def apply(request: ApplyRequest, context: Context) -> dict[str, Any]:
    began = context.store.models.state(request.name)
    model = context.store.model(request.name, request.version)
    manifest, kind = model.manifest, kind_of(model.manifest.input)
    if not isinstance(kind, type(kind_for(request.graph.for_task(manifest.task)))):
        raise InputError(
            f"The model {manifest.name!r} was trained on {kind.input_flags}. Give the same."
        )
    spec, trainer = options_for_apply(manifest, request.graph), trainer_of(context, kind)
    with kind.applying(model, spec):
        graph = ingest(
            context,
            kind,
            manifest.graph,
            spec,
            check_budget=partial(trainer.check_apply, manifest, work="apply this model"),
            like=manifest.input,
            made_for=manifest.name,
            correct=request.correct,
        )
    applied = trainer.apply(model, graph)
    child = applied.manifest.model_copy(update={"parent": manifest.version})
    published = publish(context, judge(context, request, child), began)
    partial_tables = graph.manifest.edges < _ONE_DAY * manifest.input.edges
    use_update = f"To add one day's rows to those that it has, use hopline update {manifest.name}."
    notes = [f"These tables replace all the model's rows. {use_update}"] if partial_tables else []
    return result_of(context.store, graph.manifest, applied.features, published, notes)
