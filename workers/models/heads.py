"""What the models on precomputed features share: their rows, and their forward pass."""

import numpy as np

from hopline.workers.models.fitting import ModelInput, Outputs, Problem, Weights
from hopline.workers.models.objective import Rows
from hopline.workers.models.stored_head import LEAST_LENGTH, Head, layers_of
from hopline.workers.sparse.rows import Allocator, gather_rows


def training_rows(problem: Problem) -> tuple[Rows, Rows]:
    """Those of the training and the validation examples."""
    context, allocator = problem.train.context, Allocator(problem.train.spare_bytes)
    train, val = problem.examples.train, problem.examples.val
    if problem.val is problem.train:
        matrices = gather_rows(context, problem.train.features, [train.rows, val.rows], allocator)
    else:
        matrices = gather_rows(context, problem.train.features, [train.rows], allocator)
        matrices += gather_rows(context, problem.val.features, [val.rows], allocator)
    task = problem.task
    both = (
        Rows.of(matrices[0], train.targets, task, context),
        Rows.of(matrices[1], val.targets, task, context),
    )
    for rows in both if problem.train.spec.unit_rows else ():
        lengths = np.sqrt(np.einsum("ij,ij->i", rows.features, rows.features))
        np.divide(rows.features, lengths.clip(min=LEAST_LENGTH)[:, None], out=rows.features)
    return both


def predict(model_input: ModelInput, weights: Weights) -> Outputs:
    head = Head(layers_of(weights), bool(model_input.spec.unit_rows))
    return Outputs(model_input.features, head.logits)
