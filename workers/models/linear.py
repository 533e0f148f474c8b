"""SGC's head: the logits are H W + b, for the propagated features H, of shape (nodes, columns)."""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from hopline.errors import InputError
from hopline.workers.models.curvature import Covariance, centre, column_means
from hopline.workers.models.fitting import Fit, Problem
from hopline.workers.models.l2_search import L2Search, l2_grid
from hopline.workers.models.lbfgs import Vector, follow
from hopline.workers.models.objective import Rows
from hopline.workers.models.primal import HeadMinimiser, HeadPoint
from hopline.workers.models.row_space import RowSpace
from hopline.workers.models.tasks.base import Logits

T = TypeVar("T")
Fitted = tuple[Vector, Vector, dict[str, Any]]
"""The parameters, the means that were taken off the rows in place, and what the fit did."""

L2_RANGE = 3, -9
"""In half powers of ten, times the features' total variance over the number of rows, so that
units don't matter."""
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


def fit(problem: Problem, train: Rows, val: Rows) -> Fit:
    # Each thread takes its own rows, which is faster than sharing a product as narrow as this.
    with threadpool_limits(1, "blas"):
        method = _by_adam if problem.train.spec.optimizer == "adam" else _by_lbfgs
        parameters, means, training = method(problem, train, val)
        validation = val.take(problem.examples.calibration_sample).logits(parameters)
    weight = np.ascontiguousarray(parameters[:, :-1].T, np.float32)
    bias = (parameters[:, -1] - parameters[:, :-1] @ means).astype(np.float32)
    return Fit({"weight": weight, "bias": bias}, training, validation)


def _by_lbfgs(problem: Problem, train: Rows, val: Rows) -> Fitted:
    spec, progress = problem.train.spec, problem.train.context.progress
    progress.start("Fitting", 0)
    means = column_means(train)
    centre(val, means)
    variances = centre(train, means)
    unit, steps = _l2_unit(variances, len(train)), spec.epochs or 500
    large = train.features.size * train.outputs >= LARGE_FIT
    early = large and spec.l2 is not None and spec.epochs is None and len(val) > 0
    space = None if large else RowSpace.of(train)
    lift: Callable[[Vector], Vector] = space.lift if space else np.copy
    if space:
        train = space.rows
        covariance = Covariance(np.square(train.features, dtype=np.float64).mean(0))
    else:
        covariance = Covariance.of(train, variances, stops_early=early)
    minimiser = HeadMinimiser(train, covariance, progress.advance)
    wide = train.features.size >= WIDE_FIT
    tolerance = LARGE_TOLERANCE if large else WIDE_TOLERANCE if wide else TOLERANCE
    point, l2 = minimiser.start(), spec.l2
    tried: list[dict[str, float]] = []
    if l2 is None:
        latest, sample = point, val.take(problem.examples.calibration_sample)

        def attempt(l2: float) -> tuple[HeadPoint, Logits]:
            nonlocal latest
            path = minimiser.descend(latest, l2, LARGE_TOLERANCE if large else SEARCH_TOLERANCE)
            latest, _ = follow(latest, path, steps)
            return latest, sample.logits(lift(latest.parameters))

        l2, point, tried = _search(attempt, unit, sample)
    path = minimiser.descend(point, l2, tolerance)
    point, stopped = _stop_early(point, path, steps, val) if early else follow(point, path, steps)
    training = {"optimizer": "lbfgs", "l2": l2, "passes": minimiser.passes, "stopped": stopped}
    return lift(point.parameters), means, training | {"l2_search": tried}


def _stop_early(
    point: HeadPoint, path: Iterator[HeadPoint], steps: int, val: Rows
) -> tuple[HeadPoint, str]:
    """The point of least validation loss, and why the descent ended."""
    least, idle = math.inf, 0
    for step, reached in enumerate(path, 1):
        loss = val.loss(reached.parameters)
        idle = 0 if loss <= least * (1 - LEAST_GAIN) else idle + 1
        if loss <= least:
            point, least = reached, loss
        if idle == EARLY_PATIENCE:
            return point, "validation"
        if step == steps:
            return point, "epochs"
    return point, "converged"


def _by_adam(problem: Problem, train: Rows, val: Rows) -> Fitted:
    """The paper's method: full batches, torch's first weights, and decay on the bias too."""
    import torch

    spec, progress = problem.train.spec, problem.train.context.progress
    epochs, rate, columns = spec.epochs or 100, spec.learning_rate or 0.2, train.features.shape[1]
    sample, means = val.take(problem.examples.calibration_sample), np.zeros(columns, np.float32)

    def attempt(l2: float) -> tuple[Vector, Logits]:
        generator, bound = torch.Generator().manual_seed(spec.seed), 1 / math.sqrt(columns)
        tensor = torch.empty(train.outputs, columns + 1, dtype=torch.float64)
        parameters = tensor.uniform_(-bound, bound, generator=generator).numpy()
        optimizer = torch.optim.Adam([tensor], lr=rate, weight_decay=l2)
        for _ in range(epochs):
            tensor.grad = torch.from_numpy(train.evaluate(parameters).gradient)
            optimizer.step()
            progress.advance()
        return parameters, sample.logits(parameters)

    progress.start("Fitting", epochs * (len(l2_grid(1, *L2_RANGE)) if spec.l2 is None else 1))
    if spec.l2 is None:
        l2, parameters, tried = _search(attempt, _l2_unit(centre(train, means), len(train)), sample)
    else:
        l2, parameters, tried = spec.l2, attempt(spec.l2)[0], []
    training = {"optimizer": "adam", "l2": l2, "passes": epochs, "stopped": "epochs"}
    return parameters, means, training | {"learning_rate": rate, "l2_search": tried}


def _l2_unit(variances: Vector, rows: int) -> float:
    total = float(variances.sum())
    if not math.isfinite(total):
        raise InputError(
            "The features are too large to fit in float32. Ingest with --scale standard, or use "
            "another --normalization."
        )
    return (total or 1.0) / rows


def _search(
    attempt: Callable[[float], tuple[T, Logits]], unit: float, val: Rows
) -> tuple[float, T, list[dict[str, float]]]:
    """From strong to weak: the best L2, its model, and all that were tried."""
    if len(val) == 0:
        return unit, attempt(unit)[0], []
    search = L2Search(val.task, val.targets, attempt, PATIENCE, LEAST_GAIN)
    strongest, *weaker = l2_grid(unit, *L2_RANGE)
    best = search.walk(search.attempt(strongest), weaker)
    return best.l2, best.result, search.tried
