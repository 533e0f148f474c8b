"""What the models on precomputed features share: their rows, and their forward pass."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.linear.objective import Rows
from hopline.workers.models.linear.standardising import Standardiser
from hopline.workers.models.linear.stored_head import LEAST_LENGTH, Head, layers_of
from hopline.workers.sparse.rows import Allocator, gather_rows

_SAMPLE_VALUES = 1 << 20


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


def _reach(weights: Weights) -> NDArray[np.float64]:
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
    task = problem.task
    return (
        Rows.of(matrices[0], train.targets, task, context),
        Rows.of(matrices[1], val.targets, task, context),
    )


def predict(model_input: ModelInput, weights: Weights) -> Outputs:
    head = Head(layers_of(weights), bool(model_input.spec.unit_rows), weights.get("fill"))
    return Outputs(model_input.features, head.logits)
