"""Scoring a newer graph with a stored model's weights."""

from collections.abc import Callable

from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.kinds.edge_list.score.heads import reads_linear_features
from hopline.workers.kinds.edge_list.score.projection import linear_outputs
from hopline.workers.models.linear.stored_head import Head, layers_of
from hopline.workers.models.registry import head_of, stored_config
from hopline.workers.models.stage import Trained, rescore
from hopline.workers.runtime.context import Context


def apply_model(context: Context, model: Model, graph: Graph) -> Trained:
    """The next version of `model`, which predicts on `graph`. The caller publishes it."""
    shortcut = _SHORTCUTS.get(graph.manifest.kind)
    with context.store.scratch() as scratch:
        outputs = shortcut(context, model, graph, scratch) if shortcut else None
        return rescore(context, model, graph, outputs)


def _project_first(context: Context, model: Model, graph: Graph, scratch: str) -> Array | None:
    """A linear head's outputs, where they are fewer to propagate than the features."""
    manifest = model.manifest
    head = head_of(model) if reads_linear_features(manifest) and not manifest.grouped else None
    narrower = len(manifest.classes) <= graph.manifest.features
    if not (isinstance(head, Head) and head.linear and narrower) or head.unit_rows:
        return None
    [(weight, bias)] = layers_of(model.weights())
    propagation = stored_config(manifest).propagation
    return linear_outputs(context, graph, propagation, weight, bias, scratch)


_SHORTCUTS: dict[str, Callable[[Context, Model, Graph, str], Array | None]] = {
    "edge_list": _project_first,
}
"""The kinds of graph on which a model's outputs can sometimes be had without a feature set."""
