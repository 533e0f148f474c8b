"""`hopline apply`: a newer graph, read and scored as a stored model's own graph was."""

from functools import partial
from typing import Any

from hopline.errors import InputError
from hopline.specs.applying import ApplyRequest
from hopline.specs.graph import GraphSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs import Graph
from hopline.storage.manifests import ModelManifest
from hopline.storage.models import Model
from hopline.storage.summaries import graph_summary, model_summary
from hopline.workers.commands.budget import check_apply
from hopline.workers.graphs.documents.ingest import ingest_documents
from hopline.workers.graphs.edge_list.ingest import ingest
from hopline.workers.inference.projection import linear_outputs
from hopline.workers.models.stage import Trained, rescore
from hopline.workers.models.stored_head import Head, layers_of
from hopline.workers.runtime.context import Context
from hopline.workers.tables.encoders.fitted import Encoders

_INPUTS = {"edges", "nodes", "dataset", "documents"}
_LEARNT = ("scale", "column", "max_width", "directed")
"""The weights were fitted to what these options made."""


def apply(request: ApplyRequest, context: Context) -> dict[str, Any]:
    model = context.store.model(request.name, request.version)
    spec = reading_options(model.manifest, request.graph)
    score = _apply_documents if spec.documents else _apply_tables
    graph, applied = score(context, model, spec, request.live)
    return {
        "graph": graph_summary(graph.manifest),
        "features": applied.features.summary() if applied.features else None,
        "model": model_summary(applied.manifest),
    }


def reading_options(model: ModelManifest, given: GraphSpec) -> GraphSpec:
    """The options that were given, over those that read the model's own graph."""
    before, changed = model.input.options, given.model_dump(mode="json", exclude_unset=True)
    if bool(given.documents) != (model.input.kind == "documents"):
        wanted = "--edges and --nodes" if given.documents else "--documents"
        raise InputError(f"The model {model.name!r} was trained on {wanted}. Give the same.")
    for option in _LEARNT:
        if changed.get(option, before[option]) != before[option]:
            raise InputError(
                f"--{option.replace('_', '-')} can't differ from that of the model "
                f"{model.name!r}, whose weights rest on it. Leave it out, or use hopline run."
            )
    if given.group_column and not model.grouped:
        raise InputError(f"The model {model.name!r} has no groups. Leave out --group-column.")
    # Which of a dataset's splits was used says nothing of tables.
    unused = _INPUTS if given.dataset else {*_INPUTS, "split_index"}
    return GraphSpec.parse({key: before[key] for key in before.keys() - unused} | changed)


def _apply_documents(
    context: Context, model: Model, spec: GraphSpec, live: bool
) -> tuple[Graph, Trained]:
    check_budget = partial(check_apply, context, model.manifest)
    graph = ingest_documents(
        context, model.manifest.graph, spec, check_budget=check_budget, for_model=True
    )
    return graph, rescore(context, model, graph, live)


def _apply_tables(
    context: Context, model: Model, spec: GraphSpec, live: bool
) -> tuple[Graph, Trained]:
    manifest = model.manifest
    encoders = Encoders.load(model.files, manifest.input.data)
    check_budget = partial(check_apply, context, manifest)
    graph = ingest(context, manifest.graph, spec, check_budget=check_budget, encoders=encoders)
    head = None if manifest.grouped else Head.of(model)
    if not head or not head.linear or head.unit_rows or len(manifest.classes) > encoders.width:
        return graph, rescore(context, model, graph, live)
    [(weight, bias)] = layers_of(model.weights())
    propagation = PropagationSpec(**manifest.propagation)
    with context.store.scratch() as scratch:
        outputs = linear_outputs(context, graph, propagation, weight, bias, scratch)
        return graph, rescore(context, model, graph, live, outputs)
