"""Generated graphs with table columns and a number to predict, each hard in another way."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial import KDTree

Made = tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]
"""Pairs of nodes, the columns and the labels."""


def _mean_operator(pairs: np.ndarray, nodes: int) -> sp.csr_array:
    u, v = pairs[pairs[:, 0] != pairs[:, 1]].T
    a = sp.csr_array((np.ones(len(u)), (u, v)), (nodes, nodes))
    a = ((a + a.T) > 0).astype(float)
    return sp.csr_array(sp.diags_array(1 / a.sum(1).clip(1)) @ a)


def _with_hubs(rng: np.random.Generator, nodes: int, degree: int) -> np.ndarray:
    weights = rng.pareto(2, nodes) + 0.3
    return rng.choice(nodes, (nodes * degree // 2, 2), p=weights / weights.sum())


def _numbered(x: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{place}": column for place, column in enumerate(x.T)}


def regions(rng: np.random.Generator, nodes: int = 3000) -> Made:
    """Places on a map. Part of the label is a smooth field that no column shows."""
    near = KDTree(points := rng.random((nodes, 2))).query(points, 6)[1]
    pairs = np.column_stack([np.repeat(near[:, 0], 5), near[:, 1:].ravel()])
    mean, fields = _mean_operator(pairs, nodes), rng.normal(size=(nodes, 7))
    for _ in range(12):
        fields = mean @ fields
    fields /= fields.std(0)
    x = fields[:, :6] + 0.7 * rng.normal(size=(nodes, 6))
    y = np.tanh(2 * x[:, 0]) + 0.6 * x[:, 1] * (x[:, 2] > 0) + 0.5 * fields[:, 3] + fields[:, 6]
    x[:, 0] = np.exp(x[:, 0]) * 1000
    return pairs, _numbered(x), y + 0.4 * rng.normal(size=nodes)


def categories(rng: np.random.Generator, nodes: int = 8000) -> Made:
    """Nine categorical columns. The neighbours' categories matter, and their labels don't."""
    pairs, codes = _with_hubs(rng, nodes, 12), rng.integers(0, np.arange(3, 12), (nodes, 9))
    mean = _mean_operator(pairs, nodes)
    effects = rng.normal(size=(9, 11))[np.arange(9), codes]
    y = effects[:, :4].sum(1) / 2 + effects[:, 4] * effects[:, 5] + 2 * mean @ effects[:, 6]
    columns = _numbered(np.char.add("c", codes.astype(str)))
    return pairs, columns, y + 1.2 * rng.normal(size=nodes)


def extremes(rng: np.random.Generator, nodes: int = 8000) -> Made:
    """A skewed label, which follows the degree and the greatest value nearby."""
    pairs, x = _with_hubs(rng, nodes, 8), rng.normal(size=(nodes, 8))
    mean, greatest = _mean_operator(pairs, nodes), x[:, 0].copy()
    np.maximum.at(greatest, mean.tocoo().row, x[mean.indices, 0])
    signal = 0.3 * np.log1p(np.diff(mean.indptr)) + 0.4 * greatest + 0.3 * np.abs(x[:, 1])
    return pairs, _numbered(x), 100 * np.exp(signal + 0.3 * rng.normal(size=nodes))


def few_labels(rng: np.random.Generator, nodes: int = 700) -> Made:
    """A small graph, whose label is linear in two hops."""
    pairs, x = _with_hubs(rng, nodes, 6), rng.normal(size=(nodes, 12))
    mean, weights = _mean_operator(pairs, nodes), rng.normal(size=(3, 12))
    y = x @ weights[0] + mean @ (x @ weights[1] + mean @ x @ weights[2])
    return pairs, _numbered(x), y + 2 * rng.normal(size=nodes)


def thresholds(rng: np.random.Generator, nodes: int = 12_000) -> Made:
    """Sharp rules with little noise, on a few of thirty columns."""
    pairs, x = _with_hubs(rng, nodes, 10), rng.normal(size=(nodes, 30))
    near = _mean_operator(pairs, nodes) @ x
    y = 2 * (x[:, 0] > 1) * (near[:, 1] > 0) + np.sin(3 * x[:, 2]) * (x[:, 3] > x[:, 4])
    y += np.abs(x[:, 5] - near[:, 5])
    return pairs, _numbered(x), y + 0.2 * rng.normal(size=nodes)


KINDS: dict[str, Callable[[np.random.Generator], Made]] = {
    make.__name__: make for make in (regions, categories, extremes, few_labels, thresholds)
}


def write(kind: str, folder: Path, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    pairs, columns, labels = KINDS[kind](rng)
    split = rng.choice(["train", "val", "test"], len(labels), p=[0.5, 0.25, 0.25])
    folder.mkdir(parents=True, exist_ok=True)
    nodes = pd.DataFrame(columns | {"label": labels, "split": split})
    nodes.to_csv(folder / "nodes.csv", index_label="id", float_format="%.6g")
    pd.DataFrame(pairs, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
