"""Figures of quality, defined as scikit-learn defines them, and their 95% intervals."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hopline._arrays import AnyArray, Float64s, Floats, Integers, Mask

_Z = 1.959964


def macro_f1(hits: Integers, true: Integers, claimed: Integers) -> float:
    """Over the classes that are true or claimed of any example."""
    present = true + claimed > 0
    return float(np.mean(2 * hits[present] / (true + claimed)[present])) if present.any() else 0.0


def per_class(
    names: list[str], hits: Integers, true: Integers, claimed: Integers
) -> dict[str, Any]:
    rows = zip(names, hits.tolist(), true.tolist(), claimed.tolist(), strict=False)
    return {
        name: {
            "nodes": nodes,
            "precision": right / max(claims, 1),
            "recall": right / max(nodes, 1),
            "f1": 2 * right / max(nodes + claims, 1),
        }
        for name, right, nodes, claims in rows
    }


def ranking(positive: Mask, scores: Floats) -> dict[str, float]:
    """ROC AUC and average precision, with tied scores taken together."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))
    true = np.cumsum(positive[order])[ends]
    false = ends + 1 - true
    recall = np.append(0, true / true[-1])
    return {
        "roc_auc": float(np.trapezoid(recall, np.append(0, false / false[-1]))),
        "pr_auc": float(np.diff(recall) @ (true / (ends + 1))),
    }


def share_interval(hits: int, count: int) -> list[float]:
    """Wilson's."""
    middle = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return [max(middle - half, 0.0), min(middle + half, 1.0)]


def auc_interval(auc: float, positive: Mask) -> list[float]:
    """By Hanley and McNeil's variance."""
    p, n = int(positive.sum()), int((~positive).sum())
    pairs = (p - 1) * (auc / (2 - auc) - auc**2) + (n - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    half = _Z * math.sqrt(max(auc * (1 - auc) + pairs, 0) / (p * n))
    return [max(auc - half, 0.0), min(auc + half, 1.0)]


def ratio(above: AnyArray, below: AnyArray) -> tuple[float, list[float]]:
    """The ratio of two sums over the examples, and its interval by the delta method."""
    total = float(below.sum())
    if not total:
        return 0.0, [0.0, 0.0]
    value = float(above.sum()) / total
    half = _Z * float(np.linalg.norm(above - value * below)) / total
    return value, [value - half, value + half]


def gap_variance(
    score: Callable[[Float64s], float], ours: Float64s, theirs: Float64s, resamples: int, seed: int
) -> float:
    """Of the gap between two models' scores, by a paired bootstrap over the examples."""
    rng = np.random.default_rng(seed)
    draws = (rng.integers(len(ours), size=len(ours)) for _ in range(resamples))
    return float(np.var([score(ours[draw]) - score(theirs[draw]) for draw in draws]))
