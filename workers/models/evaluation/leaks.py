"""Finding a feature that all but gives the label, as a leak would.

The training rows are sorted by each feature. Where it gives the label, rows that are then next to
each other differ far less in their labels than rows in a random order do.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Floats
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import ModelManifest
from hopline.workers.models.examples import SplitExamples, choose_examples
from hopline.workers.models.kind import TrainKind
from hopline.workers.propagate.stage import Propagated, feature_blocks, feature_names

_SAMPLE_VALUES = 1 << 20
_SAMPLE_ROWS = 1024
_SAMPLE_BLOCKS = 8
_MOST_OUTPUTS = 4
_LEAST_CHANGES = 16
"""If a random order has fewer changes of class, one of many features may sort them by chance."""
_CLASSES_LEFT, _NUMBERS_LEFT = 0.1, 0.01
"""A feature is reported if it leaves less than this share of the labels' differences."""


def find_leaks(
    kind: TrainKind, graph: Graph, model: ModelManifest, propagated: Propagated | None
) -> Iterator[str]:
    if not propagated or not kind.features_can_leak:
        return
    features = propagated.feature_set.values()
    spec = PropagationSpec(**model.propagation)
    examples = choose_examples(graph, ModelSpec(**model.options))
    task = examples.task
    names, groups = feature_names(kind, graph, spec), feature_blocks(kind, graph, spec)
    size = min(max(_SAMPLE_VALUES // len(names), 256), _SAMPLE_ROWS)
    sample = _sample(examples.train, features, size, by_class=task.stratified)
    shuffled = np.random.default_rng(0).permutation(len(sample))  # ties must be in no order
    values = features.read_rows(sample.rows)[shuffled, : len(names)]
    # A category gives the label by which of its columns is 1.
    spans = [span for span in _spans(groups) if span.stop - span.start > 1]
    values = np.column_stack([values, *(values[:, span].argmax(1) for span in spans)])
    names = [*names, *(names[span.start] for span in spans)]
    order = np.argsort(values.T, kind="stable")
    for output in range(min(task.plain_outputs, _MOST_OUTPUTS)):
        labels = task.plain_labels(sample.targets, output)[shuffled]
        left = _numbers_left(labels, order) if task.numeric else _classes_left(labels, order)
        if left.min() < (_NUMBERS_LEFT if task.numeric else _CLASSES_LEFT):
            yield (
                f"The feature {names[left.argmin()]!r} all but gives the label. If it is not known "
                "when a prediction is needed, give its table a time_column, or leave its column "
                "out with ignore_column."
            )
            return


def _sample(train: SplitExamples, features: Array, size: int, by_class: bool) -> SplitExamples:
    """From a few blocks. With `by_class`, a rare class gets as many places as a common one."""
    rng, blocks = np.random.default_rng(0), train.rows // features.chunks[0]
    read = rng.permutation(np.unique(blocks))[:_SAMPLE_BLOCKS]
    places = rng.permutation(np.flatnonzero(np.isin(blocks, read)))
    if by_class:
        places = places[np.argsort(train.targets[places], kind="stable")]
        classes = train.targets[places]
        turns = np.arange(len(places)) - classes.searchsorted(classes)
        places = places[np.argsort(turns, kind="stable")]
    return train.take(np.sort(places[:size]))


def _spans(groups: NDArray[np.int64]) -> Iterator[slice]:
    starts = np.flatnonzero(np.diff(groups, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(groups)])


def _classes_left(labels: NDArray[Any], order: NDArray[np.int64]) -> Floats:
    """For each feature, the changes of class that it could have saved, over those of chance."""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    needed = len(shares) - 1
    by_chance = (1 - np.square(shares).sum()) * len(labels) - needed
    if by_chance < _LEAST_CHANGES:
        return np.ones(len(order))
    changes = (labels[order[:, 1:]] != labels[order[:, :-1]]).sum(1)
    return np.asarray((changes - needed) / by_chance)


def _numbers_left(labels: NDArray[Any], order: NDArray[np.int64]) -> Floats:
    """The same for squared differences of the labels' ranks."""
    ranks = np.sort(labels).searchsorted(labels).astype(np.float32)
    if np.count_nonzero(labels != np.median(labels)) < _LEAST_CHANGES:
        return np.ones(len(order))
    return np.asarray(np.square(np.diff(ranks[order])).mean(1) / (2 * ranks.var()))
