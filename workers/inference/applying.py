"""Scoring a newer graph with a stored model's weights."""

from dataclasses import replace

from hopline.errors import InputError
from hopline.storage.backends.files import copy_all
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import AS_LABELLED, Model
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.models.stage import Trained, rescore
from hopline.workers.runtime.context import Context


def apply_model(context: Context, kind: InferenceKind, model: Model, graph: Graph) -> Trained:
    """The next version of `model`, which predicts on `graph`. The caller publishes it."""
    if model.manifest.backtest:  # the same weights on the same past would only give it again
        return _served(context, kind, model, graph)
    labelled = as_labelled(context, graph)
    with context.store.scratch() as scratch:
        outputs = kind.direct_outputs(context, model, labelled, scratch)
        measured = rescore(context, kind, model, labelled, outputs)
    return at_present_cutoff(context, kind, measured, graph)


def as_labelled(context: Context, graph: Graph) -> Graph:
    """What a model is fitted and measured on."""
    if (question := graph.manifest.question) and not question.examples:
        raise InputError(question.sentence)
    if (labelled := graph.as_labelled()) is not graph:
        context.store.hold(labelled.manifest.digest)  # no version keeps its feature sets from gc
    return labelled


def at_present_cutoff(
    context: Context, kind: InferenceKind, measured: Trained, graph: Graph
) -> Trained:
    """The version to serve, from one that predicts on `graph` as it was labelled."""
    if (labelled := graph.as_labelled()) is graph:
        return measured
    files, first = graph.files, measured.manifest
    folder = f"{first.data}/{AS_LABELLED}"
    copy_all(files, f"{first.data}/predictions", f"{folder}/predictions")
    if question := graph.manifest.question:
        copy_all(files, labelled.manifest.data, folder)
        first = first.model_copy(update={"backtest": question.examples})
    served = _served(context, kind, Model(files, first), graph)
    files.remove(first.data)
    return replace(served, manifest=served.manifest.model_copy(update={"training": first.training}))


def _served(context: Context, kind: InferenceKind, model: Model, graph: Graph) -> Trained:
    """With the metrics of `model`, and the predictions that those are of."""
    served, old = rescore(context, kind, model, graph), model.manifest
    copy_all(graph.files, *(f"{one.data}/{AS_LABELLED}" for one in (old, served.manifest)))
    own = {"metrics": old.metrics, "warnings": old.warnings, "backtest": old.backtest}
    return replace(served, manifest=served.manifest.model_copy(update=own))
