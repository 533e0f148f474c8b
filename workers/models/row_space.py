"""Fitting a few wide rows in the space that they span.

L2 is the same in any orthonormal basis, and keeps the weights inside that space. So the minimum is
the same, with as many columns as there are rows, and those uncorrelated.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch

from hopline.workers.models.kinds import MOST_SPANNING_ROWS
from hopline.workers.models.objective import Rows

_COLUMNS = 512
"""Taken to float64 at a time."""


@dataclass(frozen=True)
class RowSpace:
    rows: Rows
    """With their coordinates for features."""
    features: torch.Tensor
    mixtures: torch.Tensor
    """Each basis vector, as a weighted sum of the rows of `features`."""

    @classmethod
    def of(cls, rows: Rows) -> Self | None:
        """None where it saves nothing."""
        if len(rows) > min(MOST_SPANNING_ROWS, rows.features.shape[1]):
            return None
        gram = torch.zeros(len(rows), len(rows), dtype=torch.float64)
        for columns in map(torch.Tensor.double, torch.split(rows.features, _COLUMNS, 1)):
            gram.addmm_(columns, columns.T)
        values, vectors = torch.linalg.eigh(gram)
        spanning = values > 1e-13 * values[-1]
        if not spanning.any():
            return None
        lengths, vectors = values[spanning].sqrt(), vectors[:, spanning]
        coordinates = replace(rows, features=(vectors * lengths).float())
        return cls(coordinates, rows.features, (vectors / lengths).T)

    def lift(self, parameters: torch.Tensor) -> torch.Tensor:
        """The same head, on the features."""
        mixed = parameters[:, :-1] @ self.mixtures
        weights = [mixed @ columns.double() for columns in torch.split(self.features, _COLUMNS, 1)]
        return torch.cat([*weights, parameters[:, -1:]], 1)
