"""Making features that have missing values and unlike units fit for a linear or hidden layer.

A block of columns is one number, or all the words or categories of one column. Each block is
scaled to a total variance of 1. Scaling each column would blow up rare words and flags.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hopline.workers.models.fitting import Weights
from hopline.workers.models.linear.objective import Rows

_LEAST_SPREAD = 1e-5
"""Relative to a block's mean. A smaller deviation is rounding, which must not be scaled up."""


@dataclass(frozen=True)
class Standardiser:
    fill: NDArray[np.float32]
    """The training mean of each column, which stands in for a missing value."""
    scales: NDArray[np.float32]

    @classmethod
    def of(cls, train: Rows, blocks: NDArray[np.integer]) -> Self:
        batches = [train.features[batch] for share in train.shares() for batch in share]
        sums, counts, squares = np.zeros((3, len(blocks)))
        for values in batches:
            sums += np.nansum(values, 0, np.float64)
            counts += len(values) - np.isnan(values).sum(0)
        means = sums / counts.clip(1)
        for values in batches:
            squares += np.nansum(np.square(values - means), 0)
        variances = np.bincount(blocks, squares / len(train))
        varies = variances > _LEAST_SPREAD**2 * np.bincount(blocks, means**2)
        scales = np.divide(1, np.sqrt(variances), np.zeros(len(variances)), where=varies)
        return cls(means.astype(np.float32), scales[blocks].astype(np.float32))

    def fill_in(self, rows: Rows) -> None:
        for batch in (batch for share in rows.shares() for batch in share):
            np.copyto(rows.features[batch], self.fill, where=np.isnan(rows.features[batch]))

    def fold(self, weights: Weights) -> Weights:
        """The weights of a head on the features as they are stored."""
        return weights | {"weight": weights["weight"] * self.scales[:, None], "fill": self.fill}
