"""The arithmetic of label features, which the stored ones and those of `score` share."""

import numpy as np

from hopline._arrays import Float32s, Float64s
from hopline.workers.sparse.reductions import rounded

HOPS = 2
_NOISE = 1e-11
"""What is left of a float64 sum, as a share of it, when all its terms have been taken off."""


def without_own(sums: Float64s, own: Float64s, returning: Float64s) -> Float32s:
    """Mean labels, from the sums over all walks and the weight of those that return to `own`.

    The last column of `sums` and of `own` is that of the weights. What rounding leaves of a label
    that has been taken off is set to zero, since a tree could split on it.
    """
    taken = own * returning[:, None]
    rest = sums - taken
    rest[np.abs(rest) <= _NOISE * np.abs(taken)] = 0
    return rounded(rest[:, :-1] / np.where(rest[:, -1:] > 0, rest[:, -1:], np.nan))
