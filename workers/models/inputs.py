"""Making graphs ready for a model: their subgraphs, propagation and pooling."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hopline.storage.arrays import Array
from hopline.storage.graphs import Graph
from hopline.workers.graphs.edge_list.derived import rescaled, subgraph
from hopline.workers.models.examples import Examples, Part
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.propagate.linked.propagator import LinkedPropagator
from hopline.workers.propagate.pooling import pool
from hopline.workers.propagate.reuse import smooth_from_stored
from hopline.workers.propagate.smoothing import smoothed
from hopline.workers.propagate.stage import effective, propagate, stored
from hopline.workers.runtime.context import Context


@dataclass(frozen=True)
class View:
    """The graph that a model sees at one stage, and where the examples are in it."""

    graph: Graph
    train: Part
    val: Part


def make_views(
    context: Context, graph: Graph, examples: Examples, inductive: bool, data: str, scratch: str
) -> tuple[View, View, View]:
    """What a model sees in training, in validation and in the end.

    A graph that is scaled again goes under `data`, to be kept with the model.
    """
    train, val = examples.train, examples.val.take(examples.task.learnable(examples.val.targets))
    if not inductive:
        whole = View(graph, train, val)
        return whole, whole, whole
    groups = graph.groups()

    def nodes(*parts: Part) -> NDArray[np.int32]:
        rows = np.sort(np.concatenate([part.rows for part in parts]))
        return np.flatnonzero(np.isin(groups.of_node, rows)).astype(np.int32) if groups else rows

    def view(name: str, rows: NDArray[np.int32], *parts: Part) -> View:
        # A subgraph keeps the numbers of its groups, and gives its nodes new ones.
        if not groups:
            parts = tuple(
                replace(part, rows=np.searchsorted(rows, part.rows).astype(np.int32))
                for part in parts
            )
        return View(subgraph(context, graph, rows, f"{scratch}/{name}"), *parts)

    graph = rescaled(context, graph, nodes(train), f"{data}/graph")
    return (
        view("train", nodes(train), train, val.take(slice(0))),
        view("val", nodes(train, examples.val), train, val),
        View(graph, train, val),
    )


def column_blocks(
    graph: Graph, config: TrainingConfig, features: Array
) -> NDArray[np.integer] | None:
    """None for a linear filter of X, whose scale was settled at ingest."""
    linear = config.propagation.filter != "statistics" and graph.manifest.kind != "linked"
    if linear and not getattr(config.spec, "label_features", False):
        return None
    if graph.manifest.kind == "linked":
        return LinkedPropagator().feature_blocks(graph, config.propagation)
    return np.arange(features.shape[1])


def features_for(
    context: Context, graph: Graph, config: TrainingConfig, parts: list[str], scratch: str
) -> Array:
    """What `config`'s model reads. It comes from a stored feature set if there is one."""
    if not config.model_type.has_raw_input:
        return propagate(context, graph, config.propagation).feature_set.values()
    features = config.model_type.raw_input(graph)
    if config.propagates:
        spec, key = effective(config.propagation, graph.manifest), f"{scratch}/features"
        if found := stored(context, graph, spec):
            features = found.values()
        else:
            features = smoothed(context, graph, features, spec, key, by=smooth_from_stored)
    if groups := graph.groups():
        how = config.spec.pooling or "mean"
        return pool(context, features, groups, parts, how, f"{scratch}/pooled")
    return features
