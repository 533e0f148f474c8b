"""Making graphs ready for a model: their subgraphs, propagation and pooling."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hopline.storage.arrays.ids import mapped_ids
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.models.examples import Examples, SplitExamples
from hopline.workers.models.kind import Subgraphs, TrainKind
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.propagate.stage import feature_blocks
from hopline.workers.runtime.context import Context


@dataclass(frozen=True)
class View:
    """The graph that a model sees at one stage, and where the examples are in it."""

    graph: Graph
    train: SplitExamples
    val: SplitExamples


def make_views(
    context: Context,
    graph: Graph,
    examples: Examples,
    inductive: Subgraphs | None,
    data: str,
    scratch: str,
) -> tuple[View, View, View]:
    """What a model sees in training, in validation and in the end.

    They differ only with `inductive`. A graph that is scaled again goes under `data`, to be kept
    with the model.
    """
    train, val = examples.train, examples.val.take(examples.task.learnable(examples.val.targets))
    if not inductive:
        whole = View(graph, train, val)
        return whole, whole, whole
    groups = graph.groups()

    def nodes(*splits: SplitExamples) -> NDArray[np.int32]:
        rows = np.sort(np.concatenate([split.rows for split in splits]))
        return np.flatnonzero(np.isin(groups.of_node, rows)).astype(np.int32) if groups else rows

    def view(name: str, rows: NDArray[np.int32], *splits: SplitExamples) -> View:
        # A subgraph keeps the numbers of its groups, and gives its nodes new ones.
        if not groups:
            splits = tuple(
                replace(split, rows=np.searchsorted(rows, split.rows).astype(np.int32))
                for split in splits
            )
        return View(inductive.subgraph(context, graph, rows, f"{scratch}/{name}"), *splits)

    graph = inductive.rescaled(context, graph, nodes(train), f"{data}/graph")
    return (
        view("train", nodes(train), train, val.take(slice(0))),
        view("val", nodes(train, examples.val), train, val),
        View(graph, train, val),
    )


def training_labels(graph: Graph, examples: Examples) -> TrainingLabels:
    """No other split is read."""
    groups, train = graph.groups(), examples.train
    ids = mapped_ids((groups.ids if groups else graph.ids()).batches(train.rows))
    distinct, codes = np.unique(train.targets, return_inverse=True)
    names, table = examples.task.label_table(distinct)
    return TrainingLabels(ids, codes.astype(np.int32), table, names)


def column_blocks(
    kind: TrainKind,
    graph: Graph,
    config: TrainingConfig,
    parts: list[str],
    labels: TrainingLabels | None,
) -> NDArray[np.integer] | None:
    """None for a linear filter of X, whose scale was settled at ingest."""
    if not config.propagates:
        return None
    blocks = feature_blocks(kind, graph, config.propagation, labels)
    if config.model_type.has_raw_input and not blocks.any():
        return None
    return np.concatenate([blocks + pool * (blocks.max() + 1) for pool in range(1 + len(parts))])
