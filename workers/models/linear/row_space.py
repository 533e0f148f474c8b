"""Fitting a few wide rows in the space that they span.

L2 is the same in any orthonormal basis, and keeps the weights inside that space. So the minimum is
the same, with as many columns as there are rows, and those uncorrelated.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Floats
from hopline.workers.models.linear.objective import Rows

MOST_SPANNING_ROWS = 768
"""So many training rows or fewer, if they are wide, are fitted in the space that they span."""
_COLUMNS = 512
"""Taken to float64 at a time."""


@dataclass(frozen=True)
class RowSpace:
    rows: Rows
    """With their coordinates for features."""
    features: NDArray[np.float32]
    mixtures: Floats
    """Each basis vector, as a weighted sum of the rows of `features`."""

    @classmethod
    def of(cls, rows: Rows) -> Self | None:
        """None where it saves nothing."""
        if len(rows) > min(MOST_SPANNING_ROWS, rows.features.shape[1]):
            return None
        gram = np.zeros((len(rows), len(rows)))
        for columns in _in_float64(rows.features):
            gram += columns @ columns.T
        values, vectors = np.linalg.eigh(gram)
        spanning = values > 1e-13 * values[-1]
        if not spanning.any():
            return None
        lengths, vectors = np.sqrt(values[spanning]), vectors[:, spanning]
        coordinates = replace(rows, features=np.ascontiguousarray(vectors * lengths, np.float32))
        return cls(coordinates, rows.features, (vectors / lengths).T)

    def lift(self, parameters: Floats) -> Floats:
        """The same head, on the features."""
        mixed = parameters[:, :-1] @ self.mixtures
        weights = [mixed @ columns for columns in _in_float64(self.features)]
        return np.concatenate([*weights, parameters[:, -1:]], 1)


def _in_float64(features: NDArray[np.float32]) -> Iterator[Floats]:
    for start in range(0, features.shape[1], _COLUMNS):
        yield features[:, start : start + _COLUMNS].astype(np.float64)
