"""How alike two nodes' labels are under each task, for measuring homophily.

A code is a place among the graph's distinct labels.
"""

import numpy as np

from hopline._arrays import Float64s, Int32s
from hopline.workers.ingest.labels.distinct import DistinctLabels

RUN_VALUES = 1 << 20
"""The labels' items, or numbers, that are compared at a time."""
CHANCE_PAIRS = 200_000


class Likeness:
    measure = "share of edges within a class"
    width = 1

    def __init__(self, labels: DistinctLabels) -> None:
        self.stated = np.ones(len(labels), np.bool_)

    def total(self, first: Int32s, second: Int32s) -> float:
        return float(np.count_nonzero(first == second))

    def finish(self, mean: float, shares: Float64s) -> tuple[float | None, float]:
        """The measure and its chance level, from each label's share of the edges' ends."""
        return mean, float(shares @ shares)


class SetLikeness(Likeness):
    measure = "mean Jaccard index of the ends' labels"

    def __init__(self, labels: DistinctLabels) -> None:
        import scipy.sparse  # at the top, it would slow the start of every command

        sets = labels.sets
        cells, shape = (sets.owners(), sets.codes), (len(labels), max(len(sets.names), 1))
        self._sets = scipy.sparse.csr_array((np.ones(len(cells[0]), np.bool_), cells), shape)
        self._sizes = np.diff(self._sets.indptr)
        self.stated, self.width = self._sizes > 0, int(self._sizes.max(initial=1))

    def total(self, first: Int32s, second: Int32s) -> float:
        both = self._sets[first].multiply(self._sets[second]).sum(1)
        return float((both / (self._sizes[first] + self._sizes[second] - both)).sum())

    def finish(self, mean: float, shares: Float64s) -> tuple[float | None, float]:
        pairs = min(CHANCE_PAIRS, 8 * RUN_VALUES // self.width)
        first, second = np.random.default_rng(0).choice(len(shares), (2, pairs), p=shares)
        return mean, self.total(first, second) / pairs


class NumberLikeness(Likeness):
    measure = "correlation of the ends' labels"

    def __init__(self, labels: DistinctLabels) -> None:
        values = labels.numbers
        self.stated, self.width = ~np.isnan(values[:, 0]), values.shape[1]
        self._values = np.nan_to_num(values - values[self.stated].mean(0))

    def total(self, first: Int32s, second: Int32s) -> float:
        return float(np.vdot(self._values[first], self._values[second]))

    def finish(self, mean: float, shares: Float64s) -> tuple[float | None, float]:
        centre = shares @ self._values
        variance = float(shares @ np.square(self._values - centre).sum(1))
        varied = np.ptp(self._values[shares > 0], axis=0).any()
        return (mean - float(centre @ centre)) / variance if varied else None, 0.0
