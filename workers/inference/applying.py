"""Scoring a newer graph with a stored model's weights."""

from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.models.stage import Trained, rescore
from hopline.workers.runtime.context import Context


def apply_model(context: Context, kind: InferenceKind, model: Model, graph: Graph) -> Trained:
    """The next version of `model`, which predicts on `graph`. The caller publishes it."""
    with context.store.scratch() as scratch:
        outputs = kind.direct_outputs(context, model, graph, scratch)
        return rescore(context, kind, model, graph, outputs)
