"""How alike the labels at the two ends of an edge are.

Every edge between two different labelled nodes counts once, whatever its weight or their splits.
Chance is the same measure with the edges' ends paired at random.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline.storage.graphs.graph import UNLABELLED, Graph
from hopline.workers.ingest.labels.stored import label_items, label_numbers
from hopline.workers.runtime.context import Context

RUN_VALUES = 1 << 20
"""The labels' items, or numbers, that are compared at a time."""
CHANCE_PAIRS = 200_000

Codes = NDArray[np.int32]
"""Places among the graph's distinct labels."""


class _Classes:
    measure = "share of edges within a class"
    width = 1

    def __init__(self, graph: Graph) -> None:
        self.stated = np.ones(len(graph.class_array()), np.bool_)

    def total(self, first: Codes, second: Codes) -> float:
        return float(np.count_nonzero(first == second))

    def finish(self, mean: float, shares: NDArray[np.float64]) -> tuple[float | None, float]:
        """The measure and its chance level, from each label's share of the edges' ends."""
        return mean, float(shares @ shares)


class _Sets(_Classes):
    measure = "mean Jaccard index of the ends' labels"

    def __init__(self, graph: Graph) -> None:
        import scipy.sparse  # at the top, it would slow the start of every command

        lists = label_items(graph.class_array())
        names = pc.unique(lists.items)
        cells = lists.rows(), pc.index_in(lists.items, names).to_numpy()
        shape = len(lists.lengths), max(len(names), 1)
        self._sets = scipy.sparse.csr_array((np.ones(len(cells[0]), np.bool_), cells), shape)
        self._sizes = np.diff(self._sets.indptr)
        self.stated, self.width = self._sizes > 0, int(self._sizes.max(initial=1))

    def total(self, first: Codes, second: Codes) -> float:
        both = self._sets[first].multiply(self._sets[second]).sum(1)
        return float((both / (self._sizes[first] + self._sizes[second] - both)).sum())

    def finish(self, mean: float, shares: NDArray[np.float64]) -> tuple[float | None, float]:
        pairs = min(CHANCE_PAIRS, 8 * RUN_VALUES // self.width)
        first, second = np.random.default_rng(0).choice(len(shares), (2, pairs), p=shares)
        return mean, self.total(first, second) / pairs


class _Numbers(_Classes):
    measure = "correlation of the ends' labels"

    def __init__(self, graph: Graph) -> None:
        values = label_numbers(graph.class_array(), graph.manifest.report.get("label_decimal"))
        self.stated, self.width = ~np.isnan(values[:, 0]), values.shape[1]
        self._values = np.nan_to_num(values - values[self.stated].mean(0))

    def total(self, first: Codes, second: Codes) -> float:
        return float(np.vdot(self._values[first], self._values[second]))

    def finish(self, mean: float, shares: NDArray[np.float64]) -> tuple[float | None, float]:
        centre = shares @ self._values
        variance = float(shares @ np.square(self._values - centre).sum(1))
        varied = np.ptp(self._values[shares > 0], axis=0).any()
        return (mean - float(centre @ centre)) / variance if varied else None, 0.0


_MEASURES: dict[str, Callable[[Graph], _Classes]] = {
    "classification": _Classes,
    "multilabel": _Sets,
    "regression": _Numbers,
}


def homophily(context: Context, graph: Graph, task: str | None) -> dict[str, Any]:
    """`task` is None where the nodes have no labels."""
    found: dict[str, Any] = dict.fromkeys(["edge_homophily", "chance_homophily", "homophily_is"])
    if task is None:
        return found
    likeness = _MEASURES[task](graph)
    labels = np.where(np.append(likeness.stated, False)[graph.labels()], graph.labels(), UNLABELLED)
    total, ends = 0.0, np.zeros(len(likeness.stated))
    for targets, sources in _edges(context, graph, max(RUN_VALUES // likeness.width, 1)):
        first, second = labels[targets], labels[sources]
        kept = (first != UNLABELLED) & (second != UNLABELLED) & (targets != sources)
        first, second = first[kept], second[kept]
        total += likeness.total(first, second)
        for end in (first, second):
            ends += np.bincount(end, minlength=len(ends))
    if not ends.any():
        return found
    measured, chance = likeness.finish(2 * total / float(ends.sum()), ends / ends.sum())
    return dict(zip(found, (measured, chance, likeness.measure), strict=True))


def _edges(context: Context, graph: Graph, run: int) -> Iterator[tuple[Codes, Codes]]:
    adjacency = graph.adjacency("in")
    everyone, firsts = adjacency.indptr(), adjacency.bounds[:-1]
    context.progress.start("Measuring homophily", len(firsts))
    for block, first in enumerate(firsts):
        indptr, indices, _ = adjacency.block(block, everyone)
        rows = np.arange(first, adjacency.bounds[block + 1], dtype=np.int32)
        for start in range(0, len(indices), run):
            lengths = np.diff(indptr.clip(start, start + run))
            yield np.repeat(rows, lengths), indices[start : start + run]
        context.progress.advance()
