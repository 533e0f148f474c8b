"""SGC's head: the logits are H W + b, for the propagated features H, of shape (nodes, columns)."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import torch

from hopline.errors import InputError
from hopline.workers.models.curvature import Covariance, centre, column_means
from hopline.workers.models.fitting import Fit, Problem, torch_threads
from hopline.workers.models.heads import predict, training_rows
from hopline.workers.models.lbfgs import Minimiser, Point
from hopline.workers.models.objective import Rows
from hopline.workers.models.row_space import RowSpace

T = TypeVar("T")
Fitted = tuple[torch.Tensor, torch.Tensor, dict[str, Any]]
"""The parameters, the means that were taken off the rows in place, and what the fit did."""

__all__ = ["fit", "predict"]

L2_GRID = [10 ** (power / 2) for power in range(3, -10, -1)]
"""Multiples of the features' total variance over the number of rows, so units don't matter."""
PATIENCE = 2
"""The search ends after so many values in a row that don't lower the validation loss."""
LEAST_GAIN = 1e-3
"""A smaller relative fall of the validation loss counts as none."""
TOLERANCE, SEARCH_TOLERANCE, LARGE_TOLERANCE = 1e-8, 1e-4, 3e-4
WIDE_FIT, WIDE_TOLERANCE = 1e7, 1e-6
"""Rows times columns from which the last digits aren't worth their passes."""
LARGE_FIT = 5e8
"""Rows times columns times outputs. From here on passes are dear, and a fit with a given L2 also
ends once EARLY_PATIENCE steps haven't lowered the validation loss, unless --epochs is given."""
EARLY_PATIENCE = 5


def fit(problem: Problem) -> Fit:
    train, val = training_rows(problem)
    # Each thread takes its own rows, which is faster than sharing a product as narrow as this.
    with torch_threads(1):
        method = _by_adam if problem.train.spec.optimizer == "adam" else _by_lbfgs
        parameters, means, training = method(problem, train, val)
    weight = parameters[:, :-1].T.float().contiguous()
    validation = _sample(problem, val).logits(parameters)
    bias = (parameters[:, -1] - parameters[:, :-1] @ means.double()).float()
    return Fit({"weight": weight.numpy(), "bias": bias.numpy()}, training, validation)


def _by_lbfgs(problem: Problem, train: Rows, val: Rows) -> Fitted:
    spec, progress = problem.train.spec, problem.train.context.progress
    progress.start("Fitting", 0)
    means = column_means(train)
    centre(val, means)
    variances = centre(train, means)
    unit, steps = _l2_unit(variances, len(train)), spec.epochs or 500
    large = train.features.numel() * train.outputs >= LARGE_FIT
    early = large and spec.l2 is not None and spec.epochs is None and len(val) > 0
    space = None if large else RowSpace.of(train)
    lift = space.lift if space else torch.clone
    if space:
        train, covariance = space.rows, Covariance(space.rows.features.double().square().mean(0))
    else:
        covariance = Covariance.of(train, variances, stops_early=early)
    minimiser = Minimiser(train, covariance, progress.advance)
    wide = train.features.numel() >= WIDE_FIT
    tolerance = LARGE_TOLERANCE if large else WIDE_TOLERANCE if wide else TOLERANCE
    point, l2 = minimiser.start(), spec.l2
    tried: list[dict[str, float]] = []
    if l2 is None:
        latest = point

        def attempt(l2: float) -> tuple[Point, torch.Tensor]:
            nonlocal latest
            path = minimiser.descend(latest, l2, LARGE_TOLERANCE if large else SEARCH_TOLERANCE)
            latest, _ = _follow(latest, path, steps, None)
            return latest, lift(latest.parameters)

        l2, point, tried = _search(attempt, unit, _sample(problem, val))
    path = minimiser.descend(point, l2, tolerance)
    point, stopped = _follow(point, path, steps, val if early else None)
    training = {"optimizer": "lbfgs", "l2": l2, "passes": minimiser.passes, "stopped": stopped}
    return lift(point.parameters), means, training | {"l2_search": tried}


def _follow(point: Point, path: Iterator[Point], steps: int, val: Rows | None) -> tuple[Point, str]:
    """The point to keep, and why the descent ended. With `val`, that of least validation loss."""
    least, idle = math.inf, 0
    for step, reached in enumerate(path, 1):
        loss = -math.inf if val is None else val.loss(reached.parameters)
        idle = 0 if loss <= least * (1 - LEAST_GAIN) else idle + 1
        if loss <= least:
            point, least = reached, loss
        if idle == EARLY_PATIENCE:
            return point, "validation"
        if step == steps:
            return point, "epochs"
    return point, "converged"


def _by_adam(problem: Problem, train: Rows, val: Rows) -> Fitted:
    """The paper's recipe: full batches, torch's first weights, and decay on the bias too."""
    spec, progress = problem.train.spec, problem.train.context.progress
    epochs, rate, columns = spec.epochs or 100, spec.learning_rate or 0.2, train.features.shape[1]

    def attempt(l2: float) -> tuple[torch.Tensor, torch.Tensor]:
        generator, bound = torch.Generator().manual_seed(spec.seed), 1 / math.sqrt(columns)
        parameters = torch.empty(train.outputs, columns + 1, dtype=torch.float64)
        parameters.uniform_(-bound, bound, generator=generator)
        optimizer = torch.optim.Adam([parameters], lr=rate, weight_decay=l2)
        for _ in range(epochs):
            parameters.grad = train.evaluate(parameters).gradient.contiguous()
            optimizer.step()
            progress.advance()
        return parameters, parameters

    progress.start("Fitting", epochs * (len(L2_GRID) if spec.l2 is None else 1))
    if spec.l2 is None:
        squares = centre(train, torch.zeros(columns))
        unit = _l2_unit(squares, len(train))
        l2, parameters, tried = _search(attempt, unit, _sample(problem, val))
    else:
        l2, parameters, tried = spec.l2, attempt(spec.l2)[0], []
    training = {"optimizer": "adam", "l2": l2, "passes": epochs, "stopped": "epochs"}
    return parameters, torch.zeros(columns), training | {"learning_rate": rate, "l2_search": tried}


def _l2_unit(variances: torch.Tensor, rows: int) -> float:
    total = float(variances.sum())
    if not math.isfinite(total):
        raise InputError(
            "The features are too large to fit in float32. Ingest with --scale standard, or use "
            "another --normalization."
        )
    return (total or 1.0) / rows


def _search(
    attempt: Callable[[float], tuple[T, torch.Tensor]], unit: float, val: Rows
) -> tuple[float, T, list[dict[str, float]]]:
    """From strong to weak, the L2 whose validation loss is least after calibration.

    That has far less noise than a count of hits. Without the calibration, a strong L2 would lose
    for being cautious where it is right.
    """
    if len(val) == 0:
        return unit, attempt(unit)[0], []
    tried: list[dict[str, float]] = []
    best, idle = None, 0
    for l2 in _grid(unit):
        result, parameters = attempt(l2)
        logits = val.logits(parameters)
        loss = float(val.task.calibrated_losses(logits, val.targets).mean())
        score = val.task.score(val.task.example_metrics(logits, val.targets))
        tried.append({"l2": l2, "score": score, "loss": loss})
        idle = 0 if best is None or loss < (1 - LEAST_GAIN) * best[0] else idle + 1
        if best is None or loss < best[0]:
            best = loss, l2, result
        if idle == PATIENCE:
            break
    assert best is not None
    return best[1], best[2], tried


def _sample(problem: Problem, val: Rows) -> Rows:
    chosen = problem.examples.calibration_sample
    return replace(val, features=val.features[chosen], targets=val.targets[chosen])


def _grid(unit: float) -> Iterable[float]:
    """Two digits, so that a value that was printed can be given again as --l2."""
    return (float(f"{unit * multiple:.1e}") for multiple in L2_GRID)
