"""What the heads share: their training rows, made ready to be fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from hopline._arrays import Float32s, Float64s, Integers
from hopline.workers.models.fitting import Fit, Problem, Weights
from hopline.workers.models.linear.objective import Rows
from hopline.workers.models.linear.stored_head import LEAST_LENGTH, layers_of
from hopline.workers.sparse.rows import Allocator, gather_rows

_SAMPLE_VALUES = 1 << 20
_LEAST_SPREAD = 1e-5
"""Relative to a block's mean. A smaller deviation is rounding, which must not be scaled up."""


@dataclass(frozen=True)
class Standardiser:
    """For features that have missing values and unlike units.

    A block of columns is one number, or all the words or categories of one column. Each block is
    scaled to a total variance of 1. Scaling each column would blow up rare words and flags.
    """

    fill: Float32s
    """The training mean of each column, which stands in for a missing value."""
    scales: Float32s

    @classmethod
    def of(cls, train: Rows, blocks: Integers) -> Self:
        batches = [train.features[batch] for batch in train.batches()]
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
        for batch in rows.batches():
            np.copyto(rows.features[batch], self.fill, where=np.isnan(rows.features[batch]))

    def fold(self, weights: Weights) -> Weights:
        """The weights of a head on the features as they are stored."""
        return weights | {"weight": weights["weight"] * self.scales[:, None], "fill": self.fill}


def fit(problem: Problem, method: Callable[[Problem, Rows, Rows], Fit]) -> Fit:
    """`method` is given the training and the validation rows, which it may change in place."""
    problem = problem.with_first_choices()
    train, val = _training_rows(problem)
    blocks = problem.train.blocks
    standardiser = None if blocks is None else Standardiser.of(train, blocks)
    for rows in (train, val):
        if standardiser:
            standardiser.fill_in(rows)
        if problem.train.spec.unit_rows:
            to_unit_length(rows)
        if standardiser:
            np.multiply(rows.features, standardiser.scales, out=rows.features)
    sample = train.features[:: -(-train.features.size // _SAMPLE_VALUES)]
    with np.errstate(over="ignore", invalid="ignore"):  # the method refuses such features
        spreads = sample.std(0)
    found = method(problem, train, val)
    weights = standardiser.fold(found.weights) if standardiser else found.weights
    return replace(found, weights=weights, importance=spreads * _reach(found.weights))


def to_unit_length(rows: Rows) -> None:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows.features, rows.features))
    np.divide(rows.features, lengths.clip(min=LEAST_LENGTH)[:, None], out=rows.features)


def _reach(weights: Weights) -> Float64s:
    """How far a unit of each column can move the logits."""
    reach = np.ones(1)
    for weight, _ in reversed(layers_of(weights)):
        reach = np.linalg.norm(weight * reach, axis=1)
    return reach


def _training_rows(problem: Problem) -> tuple[Rows, Rows]:
    context, allocator = problem.train.context, Allocator(problem.train.spare_bytes)
    train, val = problem.examples.train, problem.examples.val
    if problem.val is problem.train:
        matrices = gather_rows(context, problem.train.features, [train.rows, val.rows], allocator)
    else:
        matrices = gather_rows(context, problem.train.features, [train.rows], allocator)
        matrices += gather_rows(context, problem.val.features, [val.rows], allocator)
    rows = partial(Rows, task=problem.task, threads=context.cores, device=context.device)
    return rows(matrices[0], train.targets), rows(matrices[1], val.targets)
