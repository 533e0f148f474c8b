"""SGC's head: the logits are H W + b, for the propagated features H, of shape (nodes, columns)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from hopline._arrays import Float32s, Floats
from hopline.storage.models.training import Training
from hopline.workers.models.fitting import Fit, Problem
from hopline.workers.models.linear import heads, large_fit
from hopline.workers.models.linear.curvature import Covariance, centre, column_means
from hopline.workers.models.linear.l2_search import (
    L2_RANGE,
    LEAST_GAIN,
    l2_grid,
    l2_unit,
    search_l2,
)
from hopline.workers.models.linear.large_fit import ClusterRows
from hopline.workers.models.linear.lbfgs import follow
from hopline.workers.models.linear.objective import Rows
from hopline.workers.models.linear.primal import HeadMinimiser, HeadPoint
from hopline.workers.models.ties import beats

Fitted = tuple[Floats, Floats, Training]
"""The parameters, the means that were taken off the rows in place, and what the fit did."""
Method = Callable[[Problem, Rows, Rows], Fitted]

TOLERANCE, SEARCH_TOLERANCE = 1e-9, 1e-4
WIDE_FIT, WIDE_TOLERANCE = 1e7, 1e-6
"""Rows times columns from which the last digits aren't worth their passes."""
EARLY_PATIENCE = 5
"""A large fit with a given L2 ends once so many steps haven't lowered the validation loss, unless
--epochs is given."""
MOST_SPANNING_ROWS = 768
"""So many training rows or fewer, if they are wide, are fitted in the space that they span."""
_COLUMNS = 512
"""Taken to float64 at a time."""


@dataclass(frozen=True)
class RowSpace:
    """A few wide rows, to be fitted in the space that they span.

    L2 is the same in any orthonormal basis, and keeps the weights inside that space. So the
    minimum is the same, with as many columns as there are rows, and those uncorrelated.
    """

    rows: Rows
    """With their coordinates for features."""
    features: Float32s
    mixtures: Floats
    """Each basis vector, as a weighted sum of the rows of `features`."""

    @classmethod
    def of(cls, rows: Rows) -> Self | None:
        """None where it saves nothing."""
        if len(rows) > min(MOST_SPANNING_ROWS, rows.features.shape[1]):
            return None
        gram = np.zeros((len(rows), len(rows)))
        for columns in _in_float64(rows.features):
            gram += columns @ columns.T
        values, vectors = np.linalg.eigh(gram)
        spanning = values > 1e-13 * values[-1]
        if not spanning.any():
            return None
        lengths, vectors = np.sqrt(values[spanning]), vectors[:, spanning]
        coordinates = replace(rows, features=np.ascontiguousarray(vectors * lengths, np.float32))
        return cls(coordinates, rows.features, (vectors / lengths).T)

    def lift(self, parameters: Floats) -> Floats:
        """The same head, on the features."""
        mixed = parameters[:, :-1] @ self.mixtures
        weights = [mixed @ columns for columns in _in_float64(self.features)]
        return np.concatenate([*weights, parameters[:, -1:]], 1)


def _in_float64(features: Float32s) -> Iterator[Floats]:
    for start in range(0, features.shape[1], _COLUMNS):
        yield features[:, start : start + _COLUMNS].astype(np.float64)


def fit(problem: Problem) -> Fit:
    given, examples = problem.train, problem.examples
    sizes = len(examples.train), given.features.shape[1], given.outputs
    if given.spec.optimizer == "adam":
        return heads.fit(problem, partial(_fit, _by_adam))
    if given.spec.l2 is not None or not len(examples.val) or not large_fit.is_large(*sizes):
        return heads.fit(problem, partial(_fit, _by_lbfgs))
    stride = large_fit.sample_stride(*sizes)
    # Missing values and scales are learnt from all the rows, so those must come to this process.
    if given.context.cluster.local or given.context.device != "cpu" or given.blocks is not None:
        return heads.fit(problem, partial(_fit, partial(_from_sample, stride)))
    few = replace(
        examples,
        train=examples.train.take(slice(None, None, stride)),
        val=examples.val.take(examples.calibration_sample),
    )
    return heads.fit(replace(problem, examples=few), partial(_fit, partial(_on_cluster, problem)))


def _fit(method: Method, problem: Problem, train: Rows, val: Rows) -> Fit:
    # Each thread takes its own rows, which is faster than sharing a product as narrow as this.
    with threadpool_limits(1, "blas"):
        parameters, means, training = method(problem, train, val)
        validation = val.take(problem.examples.calibration_sample).logits(parameters)
    weight = np.ascontiguousarray(parameters[:, :-1].T, np.float32)
    bias = (parameters[:, -1] - parameters[:, :-1] @ means).astype(np.float32)
    return Fit({"weight": weight, "bias": bias}, training, validation)


def _from_sample(stride: int, problem: Problem, train: Rows, val: Rows) -> Fitted:
    sample = train.take(slice(None, None, stride))
    means = column_means(sample)
    centre(val, means)
    variances = centre(train, means)
    parameters, training = large_fit.fit_large(problem, train, sample, val, variances)
    return parameters, means, training


def _on_cluster(whole: Problem, _: Problem, sample: Rows, val: Rows) -> Fitted:
    """The same fit, with only the sample and the validation rows in this process."""
    means = column_means(sample)
    centre(val, means)
    centre(sample, means)
    train, variances = ClusterRows.select(whole, means)
    parameters, training = large_fit.fit_large(whole, train, sample, val, variances)
    return parameters, means, training


def _by_lbfgs(problem: Problem, train: Rows, val: Rows) -> Fitted:
    spec, progress = problem.train.spec, problem.train.context.progress
    progress.start("Fitting", 0)
    means = column_means(train)
    centre(val, means)
    variances = centre(train, means)
    unit, steps = l2_unit(variances, len(train)), spec.epochs or 500
    large = large_fit.is_large(len(train), train.features.shape[1], train.outputs)
    early = large and spec.l2 is not None and spec.epochs is None and len(val) > 0
    space = None if large else RowSpace.of(train)
    lift: Callable[[Floats], Floats] = space.lift if space else np.copy
    if space:
        train = space.rows
        covariance = Covariance(np.square(train.features, dtype=np.float64).mean(0))
    else:
        covariance = Covariance.of(train, variances, stops_early=early)
    minimiser = HeadMinimiser(train, covariance, progress.advance)
    wide = train.features.size >= WIDE_FIT
    tolerance = large_fit.TOLERANCE if large else WIDE_TOLERANCE if wide else TOLERANCE
    point, l2 = minimiser.start(train.task.first_bias(train.targets)), spec.l2
    tried: list[dict[str, float]] = []
    if l2 is None:
        latest, sample = point, val.take(problem.examples.calibration_sample)

        def attempt(l2: float) -> tuple[HeadPoint, Float32s]:
            nonlocal latest
            path = minimiser.descend(latest, l2, large_fit.TOLERANCE if large else SEARCH_TOLERANCE)
            latest, _ = follow(latest, path, steps)
            return latest, sample.logits(lift(latest.parameters))

        l2, point, tried = search_l2(attempt, unit, sample)
    path = minimiser.descend(point, l2, tolerance)
    point, stopped = _stop_early(point, path, steps, val) if early else follow(point, path, steps)
    passes = minimiser.passes
    training = Training(optimizer="lbfgs", l2=l2, passes=passes, stopped=stopped, l2_search=tried)
    return lift(point.parameters), means, training


def _stop_early(
    point: HeadPoint, path: Iterator[HeadPoint], steps: int, val: Rows
) -> tuple[HeadPoint, str]:
    """The point of least validation loss, and why the descent ended."""
    least, idle = math.inf, 0
    for step, reached in enumerate(path, 1):
        loss = val.loss(reached.parameters)
        idle = 0 if loss <= least * (1 - LEAST_GAIN) else idle + 1
        if not beats((least,), (loss,)):  # of near equals, the one nearer to the minimum
            point, least = reached, min(least, loss)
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

    def attempt(l2: float) -> tuple[Floats, Float32s]:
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
        unit = l2_unit(centre(train, means), len(train))
        l2, parameters, tried = search_l2(attempt, unit, sample)
    else:
        l2, parameters, tried = spec.l2, attempt(spec.l2)[0], []
    training = Training(optimizer="adam", l2=l2, passes=epochs, stopped="epochs")
    return parameters, means, training | Training(learning_rate=rate, l2_search=tried)
