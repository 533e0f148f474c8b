"""Scoring a newer graph with a stored model's weights."""

from dataclasses import replace

from hopline.storage.backends.files import copy_all
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.models.stage import Trained, rescore
from hopline.workers.runtime.context import Context


def apply_model(context: Context, kind: InferenceKind, model: Model, graph: Graph) -> Trained:
    """The next version of `model`, which predicts on `graph`. The caller publishes it."""
    labelled = as_labelled(context, graph)
    with context.store.scratch() as scratch:
        outputs = kind.direct_outputs(context, model, labelled, scratch)
        measured = rescore(context, kind, model, labelled, outputs)
    return at_present_cutoff(context, kind, measured, graph)


def as_labelled(context: Context, graph: Graph) -> Graph:
    """What a model is fitted and measured on."""
    if digest := graph.manifest.labelled_digest:
        context.store.hold(digest)  # no version has it, to keep its feature sets from gc
    return graph.as_labelled()


def at_present_cutoff(
    context: Context, kind: InferenceKind, measured: Trained, graph: Graph
) -> Trained:
    """The version to serve, from one that predicts on `graph` as it was labelled."""
    if not graph.manifest.labelled_digest:
        return measured
    files, first = graph.files, measured.manifest
    served = rescore(context, kind, Model(files, first), graph)
    folder = Model(files, served.manifest).as_labelled().manifest.data
    copy_all(files, f"{first.data}/predictions", f"{folder}/predictions")
    files.remove(first.data)
    own = {"metrics": first.metrics, "training": first.training, "warnings": first.warnings}
    return replace(served, manifest=served.manifest.model_copy(update=own))
