"""Making graphs ready for a model: their subgraphs, and their features, each computed once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from hopline._arrays import Int32s
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.ids import mapped_ids
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.models.examples import Examples, SplitExamples
from hopline.workers.models.kind import Subgraphs
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.propagate.kind import PropagateKind
from hopline.workers.propagate.pooling import pool
from hopline.workers.propagate.stage import features_of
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

    def nodes(*splits: SplitExamples) -> Int32s:
        rows = np.sort(np.concatenate([split.rows for split in splits]))
        return np.flatnonzero(np.isin(groups.of_node, rows)).astype(np.int32) if groups else rows

    def view(name: str, rows: Int32s, *splits: SplitExamples) -> View:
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


class _Name(NamedTuple):
    graph: str
    propagation: str
    labelled: bool
    pooling: str


class FeatureCache:
    """One training's features. Those that the store lacks lie under `scratch`."""

    def __init__(self, kind: PropagateKind, scratch: str) -> None:
        self._kind = kind
        self._keys = (f"{scratch}/{number}" for number in count())
        self._found: dict[_Name, tuple[Array, str]] = {}
        """Each array, and the prefix that it was given."""

    def features(
        self,
        context: Context,
        graph: Graph,
        config: TrainingConfig,
        parts: list[str],
        labels: TrainingLabels | None,
    ) -> Array:
        """What `config`'s model reads."""
        if config.propagates:
            values = self._propagated(context, graph, config.propagation, labels)
        else:
            values = config.model_type.raw_input(graph)
        if not (groups := graph.groups()):
            return values
        how = config.spec.pooling or "mean"
        name = self._name(graph, config.propagation, config.spec.label_features, how)
        return self._once(name, partial(pool, context, values, groups, parts, how))

    def find(self, graph: Graph, config: TrainingConfig) -> Array | None:
        """The values of `config`'s feature set, if they have been computed."""
        found = self._found.get(self._name(graph, config.propagation, config.spec.label_features))
        return found[0] if found else None

    def keep_only(self, graph: Graph, configs: list[TrainingConfig]) -> None:
        """Free the disk of what none of these reads, on `graph` or on a subgraph of it."""
        kept = [self._name(graph, one.propagation, one.spec.label_features) for one in configs]
        for name in list(self._found):
            if name._replace(graph=graph.manifest.data, pooling="") not in kept:
                graph.files.remove(self._found.pop(name)[1])

    def _propagated(
        self, context: Context, graph: Graph, spec: PropagationSpec, labels: TrainingLabels | None
    ) -> Array:
        def compute(key: str) -> Array:
            base = self._propagated(context, graph, spec, None) if labels else None
            return features_of(context, self._kind, graph, spec, key, labels, base)

        return self._once(self._name(graph, spec, labels is not None), compute)

    def _once(self, name: _Name, compute: Callable[[str], Array]) -> Array:
        if name not in self._found:
            key = next(self._keys)
            self._found[name] = compute(key), key
        return self._found[name][0]

    def _name(self, graph: Graph, spec: PropagationSpec, labelled: bool, how: str = "") -> _Name:
        effective = self._kind.effective(spec, graph.manifest)
        return _Name(graph.manifest.data, effective.model_dump_json(), labelled, how)
