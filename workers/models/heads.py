"""What the models on precomputed features share: their rows, and their forward pass."""

import torch
from torch.nn.functional import normalize

from hopline.workers.models.fitting import ModelInput, Outputs, Problem, Weights
from hopline.workers.models.objective import Rows
from hopline.workers.models.stored_head import LEAST_LENGTH, layers_of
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
    both = Rows.of(matrices[0], train, task, context), Rows.of(matrices[1], val, task, context)
    for rows in both if problem.train.spec.unit_rows else ():
        normalize(rows.features, eps=LEAST_LENGTH, out=rows.features)
    return both


def predict(model_input: ModelInput, weights: Weights) -> Outputs:
    device = model_input.context.device
    layers = layers_of({name: torch.tensor(w, device=device) for name, w in weights.items()})

    def logits(rows: torch.Tensor) -> torch.Tensor:
        rows = normalize(rows, eps=LEAST_LENGTH) if model_input.spec.unit_rows else rows
        for place, (weight, bias) in enumerate(layers):
            rows = torch.addmm(bias, rows.relu_() if place else rows, weight)
        return rows

    return Outputs(model_input.features, logits)
