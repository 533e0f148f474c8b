"""A linear model of an amount's logarithm, from which Tweedie trees start.

Amounts grow in proportion to their features, which steps follow poorly among the few large ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hopline._arrays import Float64s, Floats

MOST_COLUMNS, MOST_VALUES = 256, 1 << 20
"""With more columns there is no start. It is fitted to a sample of so many values."""
_L2, _PRIOR_ROWS = 1e-3, 10
_STEPS = 25


@dataclass(frozen=True)
class Start:
    """Its `table` has a column for each feature, and a last one for the sum of their terms.

    The rows are the least and the greatest in training, which nothing later may pass, the mean,
    the weight, and the term of a missing value. The last column's weight is the bias.
    """

    table: Floats

    @classmethod
    def fit(cls, rows: Floats, amounts: Floats, power: float) -> Self:
        """`amounts` have a mean of about 1."""
        missing = np.isnan(rows)
        means = np.nansum(rows, 0, np.float64) / (~missing).sum(0).clip(min=1)
        filled = np.where(missing, means, rows)
        spreads = np.where(np.ptp(filled, 0) > 0, filled.std(0), np.inf)
        design = np.hstack([(filled - means) / spreads, missing, np.ones((len(rows), 1))])
        found = _newton(design, amounts, power)
        scores, (weights, absent) = design @ found, found[:-1].reshape(2, -1)
        table = [filled.min(0), filled.max(0), means, weights / spreads, absent]
        last = [scores.min(), scores.max(), 0, found[-1], 0]
        return cls(np.column_stack([table, last]).astype(np.float32))

    @property
    def bias(self) -> float:
        return float(self.table[3, -1])

    def terms(self, rows: Floats) -> Float64s:
        least, most, means, weights, absent = self.table[:, :-1].astype(np.float64)
        rows = np.asarray(rows, np.float32)
        present = (rows.clip(least, most) - means) * weights
        return np.asarray(np.where(np.isnan(rows), absent, present), np.float64)

    def scores(self, rows: Floats) -> Float64s:
        return np.asarray((self.terms(rows).sum(1) + self.bias).clip(*self.table[:2, -1]))


def _newton(design: Float64s, amounts: Floats, power: float) -> Float64s:
    """The weights of least deviance. A step is cut so that no score moves by more than 1."""
    weights, l2 = np.zeros(design.shape[1]), _L2 * len(design) + _PRIOR_ROWS
    for _ in range(_STEPS):
        scores = design @ weights
        short, over = amounts * np.exp((1 - power) * scores), np.exp((2 - power) * scores)
        bends = (power - 1) * short + (2 - power) * over
        hessian = (design.T * bends) @ design + l2 * np.eye(len(weights))
        step = np.linalg.solve(hessian, design.T @ (short - over) - l2 * weights)
        weights += step / max(largest := np.abs(design @ step).max(), 1)
        if largest < 1e-3:
            break
    return weights
