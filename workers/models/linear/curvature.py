"""A cheap model of the loss's Hessian, which saves L-BFGS most of its passes over the rows.

Smoothed features are strongly correlated, so the plain problem is badly conditioned. The model is
the features' covariance for each class, times that class's mean p (1 - p), plus L2. It changes the
path to the minimum, and not the minimum.
"""

from dataclasses import dataclass

import numpy as np

from hopline._arrays import Float32s, Floats
from hopline.workers.models.linear.objective import Rows
from hopline.workers.sparse.threads import even_spans, in_threads

MOST_COVARIANCE_COLUMNS = 1536
STRONG_DIRECTIONS = 256
"""For more columns, the model has only so many eigenvectors."""
ROWS_A_COLUMN = 16
_SAMPLE_BATCH = 1024


def column_means(rows: Rows) -> Float32s:
    def total(batches: list[slice]) -> Floats:
        sums = np.zeros(rows.features.shape[1])
        for batch in batches:
            sums += _column_sums(rows.features[batch])
        return sums

    return np.asarray(np.sum(in_threads(total, rows.shares()), 0) / len(rows), np.float32)


def centre(rows: Rows, means: Floats) -> Floats:
    """Subtract `means` in place, and give each column's mean square."""

    def total(batches: list[slice]) -> Floats:
        squares = np.zeros(len(means))
        for batch in batches:
            values = rows.features[batch]
            values -= means
            with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the total
                squares += _column_sums(values * values)
        return squares

    sums = in_threads(total, rows.shares())
    return sum(sums, np.zeros(len(means))) / max(len(rows), 1)


def _column_sums(values: Float32s) -> Float32s:
    """A product is faster than `sum(0)` on narrow rows, and rounds less."""
    return np.ones(len(values), np.float32) @ values


@dataclass(frozen=True)
class Covariance:
    values: Floats
    vectors: Floats | None = None
    """None stands for the identity. Directions that they leave out get the least of `values`."""

    @classmethod
    def of(cls, rows: Rows, variances: Floats, stops_early: bool) -> "Covariance":
        """From a sample of centred rows, shrunk towards the variances.

        For a fit that stops early it is shrunk far, which has the strong directions fitted first
        and the noise last.
        """
        columns, shrinkage = len(variances), 1.0 if stops_early else 1e-4
        if columns > min(MOST_COVARIANCE_COLUMNS, len(rows)):
            enough = len(rows) >= 2 * STRONG_DIRECTIONS and not stops_early
            return cls._strongest(rows) if enough else cls(variances)
        sample = rows.features[:: max(len(rows) // (ROWS_A_COLUMN * max(columns, 256)), 1)]

        def total(span: slice) -> Floats:
            product, own = np.zeros((columns, columns), np.float32), sample[span]
            for start in range(0, len(own), _SAMPLE_BATCH):
                batch = np.ascontiguousarray(own[start : start + _SAMPLE_BATCH])
                product += batch.T @ batch
            return product

        spans = even_spans(len(sample), min(rows.threads, 2))
        matrix = sum(in_threads(total, spans), np.zeros((columns, columns))) / len(sample)
        # A rare column may be missing from the sample, and would then seem to be flat.
        np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), variances) + shrinkage * variances)
        values, vectors = np.linalg.eigh(matrix)
        return cls(values.clip(min=0), vectors)

    @classmethod
    def _strongest(cls, rows: Rows) -> "Covariance":
        """The leading eigenvectors of a sample, by subspace iteration from some of its rows."""
        sample = rows.features[:: max(len(rows) // (ROWS_A_COLUMN * STRONG_DIRECTIONS), 1)]
        basis = sample[:: len(sample) // STRONG_DIRECTIONS][:STRONG_DIRECTIONS].T
        for _ in range(2):
            unit = basis / np.linalg.norm(basis, axis=0).clip(min=1e-12)
            basis = np.linalg.qr(sample.T @ (sample @ unit)).Q
        projected = (sample @ basis).astype(np.float64)
        values, vectors = np.linalg.eigh(projected.T @ projected / len(sample))
        return cls(values.clip(min=0), basis @ vectors)

    def solve(self, gradient: Floats, curvature: Floats, l2: float) -> Floats:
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
        return np.concatenate([weights, gradient[:, -1:] / curvature], 1)
