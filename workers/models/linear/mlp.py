"""A head with one hidden layer: relu(H W + b) W2 + b2. On stacked hops it is SIGN."""

import copy
import math

import torch
from threadpoolctl import threadpool_limits

from hopline.errors import InputError
from hopline.storage.models.training import Training
from hopline.workers.models.fitting import Fit, Problem
from hopline.workers.models.linear.curvature import centre, column_means
from hopline.workers.models.linear.objective import Rows
from hopline.workers.models.tensors import quality, using_torch
from hopline.workers.models.ties import WORST, beats

PATIENCE_EPOCHS, PATIENCE_STEPS = 3, 100
"""Unless --patience is given, both must pass without a gain on the validation split."""
LEAST_GAIN = 1e-3
AVERAGED_STEPS = 50
"""The weights that are judged and kept are a running mean over about so many steps."""


def fit(problem: Problem, train: Rows, val: Rows) -> Fit:
    model_input = problem.train
    hops = model_input.sections if model_input.blocks is None else 1
    with threadpool_limits(1, "blas"):
        means = column_means(train)
        centre(val, means)
        variances = torch.from_numpy(centre(train, means))
    with using_torch(model_input):
        scales = _scales(variances, hops)
        for rows in (train, val):
            torch.from_numpy(rows.features).mul_(scales)
        return _descend(problem, train, val, torch.from_numpy(means), scales)


def _scales(variances: torch.Tensor, hops: int) -> torch.Tensor:
    """One factor for each hop, which gives its columns a total variance of 1.

    Standardising each column would blow up rare words and flags.
    """
    totals = variances.view(hops, -1).sum(1, keepdim=True)
    factors = torch.where(totals > 0, totals.rsqrt(), 1)
    return factors.expand(hops, len(variances) // hops).reshape(-1).float()


def _descend(
    problem: Problem, train: Rows, val: Rows, means: torch.Tensor, scales: torch.Tensor
) -> Fit:
    spec, context, task = problem.train.spec, problem.train.context, problem.task
    assert spec.hidden and spec.batch_size and spec.epochs and spec.learning_rate
    assert spec.dropout is not None and spec.l2 is not None
    network = torch.nn.Sequential(
        torch.nn.Linear(len(means), spec.hidden),
        torch.nn.ReLU(),
        torch.nn.Dropout(spec.dropout),
        torch.nn.Linear(spec.hidden, train.outputs),
    ).to(context.device)
    optimizer = torch.optim.Adam(network.parameters(), spec.learning_rate, weight_decay=spec.l2)
    steps = -(-len(train) // spec.batch_size)
    patience = spec.patience or max(PATIENCE_EPOCHS, -(-PATIENCE_STEPS // steps))
    mean = copy.deepcopy(network).eval().requires_grad_(False)
    best, top, least, kept, gained, taken = mean, WORST, math.inf, 0, 0, 0
    features, targets = torch.from_numpy(train.features), torch.tensor(train.targets)
    context.progress.start("Fitting", spec.epochs * steps)
    for epoch in range(1, spec.epochs + 1):
        for batch in torch.randperm(len(train)).tensor_split(steps):
            optimizer.zero_grad()
            x, y = features[batch].to(context.device), targets[batch].to(context.device)
            torch.autograd.backward(task.tensor_losses(network(x), y).mean())
            optimizer.step()
            taken += 1
            for kept_weight, weight in zip(mean.parameters(), network.parameters(), strict=True):
                kept_weight.lerp_(weight.detach(), max(1 / AVERAGED_STEPS, min(5 / taken, 1)))
            context.progress.advance()
        if not all(weight.isfinite().all() for weight in network.parameters()):
            raise InputError("Training diverged. Lower --learning-rate.")
        score, loss = _quality(mean, val) if len(val) else (epoch, 0.0)
        if 1 - score < top[0] - LEAST_GAIN / 10 or loss < least * (1 - LEAST_GAIN):
            gained = epoch
        least = min(least, loss)
        if beats((1 - score, loss), top):
            best, top, kept = copy.deepcopy(mean), (1 - score, loss), epoch
        if epoch - gained >= patience:
            break
    best.cpu()
    w1, b1, w2, b2 = best.parameters()
    first = w1.T * scales[:, None]
    weights = {"weight": first, "bias": b1 - means @ first, "weight2": w2.T, "bias2": b2}
    training = Training(optimizer="adam", l2=spec.l2, learning_rate=spec.learning_rate)
    stopped = "epochs" if epoch == spec.epochs else "validation"
    return Fit(
        {name: weight.contiguous().numpy() for name, weight in weights.items()},
        training | Training(passes=epoch, kept_epoch=kept, stopped=stopped),
        best(torch.from_numpy(val.features[problem.examples.calibration_sample])).numpy(),
    )


def _quality(network: torch.nn.Module, val: Rows) -> tuple[float, float]:
    features, targets = torch.from_numpy(val.features), torch.tensor(val.targets)
    batches = (
        (network(features[batch].to(val.device)), targets[batch].to(val.device))
        for batch in val.batches()
    )
    return quality(val.task, batches)
