"""A cheap model of the loss's Hessian, which saves L-BFGS most of its passes over the rows.

Smoothed features are strongly correlated, so the plain problem is badly conditioned. The model is
the features' covariance for each class, times that class's mean p (1 - p), plus L2. It changes the
path to the minimum, and not the minimum.
"""

from dataclasses import dataclass

import torch
from torch.nn.functional import normalize

from hopline.workers.models.kinds import MOST_COVARIANCE_COLUMNS, STRONG_DIRECTIONS
from hopline.workers.models.objective import Rows
from hopline.workers.sparse.threads import even_spans, in_threads

ROWS_A_COLUMN = 16
_SAMPLE_BATCH = 1024


def column_means(rows: Rows) -> torch.Tensor:
    def total(batches: list[slice]) -> torch.Tensor:
        sums = torch.zeros(rows.features.shape[1], dtype=torch.float64)
        for batch in batches:
            sums += rows.features[batch].sum(0)
        return sums

    return (torch.stack(in_threads(total, rows.shares())).sum(0) / len(rows)).float()


def centre(rows: Rows, means: torch.Tensor) -> torch.Tensor:
    """Subtract `means` in place, and give each column's mean square."""

    def total(batches: list[slice]) -> torch.Tensor:
        squares = torch.zeros(len(means), dtype=torch.float64)
        for batch in batches:
            squares += rows.features[batch].sub_(means).square().sum(0)
        return squares

    sums = in_threads(total, rows.shares())
    return sum(sums, torch.zeros(len(means), dtype=torch.float64)) / max(len(rows), 1)


@dataclass(frozen=True)
class Covariance:
    values: torch.Tensor
    vectors: torch.Tensor | None = None
    """None stands for the identity. Directions that they leave out get the least of `values`."""

    @classmethod
    def of(cls, rows: Rows, variances: torch.Tensor, stops_early: bool) -> "Covariance":
        """From a sample of centred rows, shrunk towards the variances.

        For a fit that stops early it is shrunk far, which has the strong directions fitted first
        and the noise last.
        """
        columns, shrinkage = len(variances), 1.0 if stops_early else 1e-4
        if columns > min(MOST_COVARIANCE_COLUMNS, len(rows)):
            enough = len(rows) >= 2 * STRONG_DIRECTIONS and not stops_early
            return cls._strongest(rows) if enough else cls(variances)
        sample = rows.features[:: max(len(rows) // (ROWS_A_COLUMN * max(columns, 256)), 1)]

        def total(span: slice) -> torch.Tensor:
            product = torch.zeros(columns, columns)
            for batch in torch.split(sample[span], _SAMPLE_BATCH):
                product.addmm_(batch.T, batch)
            return product

        spans = even_spans(len(sample), min(rows.threads, 2))
        matrix = torch.stack(in_threads(total, spans)).sum(0).double() / len(sample)
        # A rare column may be missing from the sample, and would then seem to be flat.
        diagonal = matrix.diagonal()
        diagonal += (variances - diagonal).clamp(min=0) + shrinkage * variances
        values, vectors = torch.linalg.eigh(matrix)
        return cls(values.clamp(min=0), vectors)

    @classmethod
    def _strongest(cls, rows: Rows) -> "Covariance":
        """The leading eigenvectors of a sample, by subspace iteration from some of its rows."""
        sample = rows.features[:: max(len(rows) // (ROWS_A_COLUMN * STRONG_DIRECTIONS), 1)]
        basis = sample[:: len(sample) // STRONG_DIRECTIONS][:STRONG_DIRECTIONS].T
        for _ in range(2):
            basis = torch.linalg.qr(sample.T @ (sample @ normalize(basis, dim=0))).Q
        projected = (sample @ basis).double()
        values, vectors = torch.linalg.eigh(projected.T @ projected / len(sample))
        return cls(values.clamp(min=0), basis.double() @ vectors)

    def solve(self, gradient: torch.Tensor, curvature: torch.Tensor, l2: float) -> torch.Tensor:
        """The model's inverse times `gradient`."""
        curvature = curvature[:, None] + 1e-2 * curvature.mean() + 1e-12
        weights = gradient[:, :-1] if self.vectors is None else gradient[:, :-1] @ self.vectors
        floor = 1e-14 * float(self.values.max()) + 1e-30
        factors = 1 / (curvature * (self.values + floor) + l2)
        if self.vectors is None:
            weights = weights * factors
        elif len(self.values) == len(self.vectors):
            weights = (weights * factors) @ self.vectors.T
        else:
            # The vectors are orthogonal only to float32, which bounds how far factors may differ.
            rest = 1 / (curvature * (self.values[0] + 1e-5 * self.values[-1] + floor) + l2)
            weights = (weights * (factors - rest)) @ self.vectors.T + gradient[:, :-1] * rest
        return torch.cat([weights, gradient[:, -1:] / curvature], 1)
