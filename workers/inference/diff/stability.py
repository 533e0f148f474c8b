"""The population stability index (PSI): the sum over bins of (q - p) ln(q / p)."""

import numpy as np

from hopline._arrays import Float64s, Floats, Int64s

SAMPLE_ROWS = 50_000
LEAST_SHARE = 1e-4
"""An empty bin counts as this share, which keeps the index finite."""


def sample_rows(rows: int) -> Int64s:
    """All the rows, or `SAMPLE_ROWS` of them: a seeded draw from each equal stretch."""
    if rows <= SAMPLE_ROWS:
        return np.arange(rows)
    starts = np.arange(SAMPLE_ROWS + 1) * rows // SAMPLE_ROWS
    return starts[:-1] + np.random.default_rng(0).integers(np.diff(starts))


def stability_index(old: Float64s, new: Float64s) -> float:
    old, new = np.maximum(old, LEAST_SHARE), np.maximum(new, LEAST_SHARE)
    return float(((new - old) * np.log(new / old)).sum())


def decile_shares(old: Floats, new: Floats) -> tuple[Float64s, Float64s]:
    """The share of each in the deciles of `old`. A last bin is for values outside its range."""
    if not len(old):
        return np.zeros(1), np.full(1, float(len(new) > 0))
    ranked = np.sort(old)
    edges = np.unique(ranked[(np.arange(1, 10) * len(old) - 1) // 10])
    # Rounding to float32 on one side alone must not carry a tied value over an edge.
    margin = 1e-6 * float(np.abs(edges).max())
    edges = edges + margin

    def shares(values: Floats) -> Float64s:
        bins = np.searchsorted(edges, values)
        bins[(values < ranked[0] - margin) | (values > ranked[-1] + margin)] = len(edges) + 1
        return np.bincount(bins, minlength=len(edges) + 2) / max(len(values), 1)

    return shares(old), shares(new)
