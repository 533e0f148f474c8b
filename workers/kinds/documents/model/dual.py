"""L-BFGS for a linear model whose features can only be multiplied with.

With an L2 penalty the weights are a sum of the training rows, W = F^T shares. So a vector is held
as its shares, beside the logits F W that it gives. That makes it as small as the labels, a step
takes one product with F F^T, and the line search takes none.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float32s, Floats, Int32s
from hopline.workers.models.linear.lbfgs import Minimiser, Step, follow
from hopline.workers.models.tasks.base import Task

_BIAS_SCALE = 0.3
"""The size of the constant feature, whose weight has no penalty. It only affects the speed."""


class Solution(NamedTuple):
    shares: Floats
    """A row for each training example. Each column sums to 0."""
    mean: Floats
    """The mean of the training examples' logits."""


class _DualPoint:
    """Its gradient costs a product, which the last point of a descent doesn't need."""

    def __init__(self, parameters: Floats, gradient: Callable[[Floats], Floats]) -> None:
        self.parameters, self._gradient = parameters, gradient

    @cached_property
    def loss_gradient(self) -> Floats:
        return self._gradient(self.parameters)


class DualMinimiser(Minimiser[_DualPoint]):
    """Goes on from where it stopped.

    For n examples, the rows of a vector are: n shares, the bias, and the n logits without the
    bias. The inner product pairs the shares with their logits.
    """

    def __init__(
        self,
        similarities: Callable[[Floats], Floats],
        task: Task,
        targets: Int32s,
        start: Solution | None = None,
    ) -> None:
        """`similarities` gives F F^T shares. `start` may come from other features."""
        super().__init__()
        self._similarities, self._task, self._targets = similarities, task, targets
        self._n = len(targets)
        if start:
            parameters = self._vector(start.shares, start.mean / _BIAS_SCALE)
        else:
            parameters = np.zeros((2 * self._n + 1, len(task.outputs)), np.float32)
            parameters[self._n] = task.first_bias(targets) / _BIAS_SCALE
        self._point = _DualPoint(parameters, self._loss_gradient)

    def solve(self, l2: float, tolerance: float, steps: int) -> tuple[Solution, str]:
        """Also says why the descent ended."""
        self._point, stopped = follow(self._point, self.descend(self._point, l2, tolerance), steps)
        shares, bias = self._point.parameters[: self._n], self._point.parameters[self._n]
        return Solution(_centred(shares), _BIAS_SCALE * bias), stopped

    def _loss_gradient(self, parameters: Floats) -> Floats:
        logits = np.ascontiguousarray(self._logits(parameters).T)
        errors = self._task.derivatives(logits, self._targets).residuals / self._n
        return self._vector(errors.T, _BIAS_SCALE * errors.sum(1))

    def _vector(self, shares: Floats, bias: Floats) -> Floats:
        # Centring both sides is centring the features, which takes away their strongest direction.
        shares = _centred(shares)
        return np.concatenate([shares, bias[None], _centred(self._similarities(shares))])

    def _step(
        self, point: _DualPoint, direction: Floats, slope: float, l2: float, least_gain: float
    ) -> Step[_DualPoint] | None:
        """To near the least objective on the line, which takes no product to find."""
        here, along = self._penalised(point.parameters), self._penalised(direction)
        squares = self._dot(along, along), 2 * self._dot(here, along), self._dot(here, here)
        logits, change = self._logits(point.parameters), self._logits(direction)

        def objective(length: float) -> float:
            losses = self._task.losses(logits + length * change, self._targets)
            penalty = (squares[0] * length + squares[1]) * length + squares[2]
            return float(losses.mean(dtype=np.float64)) + l2 / 2 * penalty

        start = objective(0)
        tried, length = [(start, 0.0)], 1.0
        while length > 1e-12 and (len(tried) < 4 or min(tried)[1] == 0):
            tried.append((objective(length), length))
            bend = tried[-1][0] - start - slope * length
            factor = min(max(-slope * length / (2 * bend), 0.1), 10) if bend > 0 else 10
            length *= factor if tried[-1][0] < start else min(factor, 0.5)
        least, length = min(tried)
        if least == start:
            return None
        reached = _DualPoint(point.parameters + length * direction, self._loss_gradient)
        return Step(reached, (start - least) / max(start, 1e-6))

    def _logits(self, vector: Floats) -> Float32s:
        return np.asarray(vector[self._n + 1 :] + _BIAS_SCALE * vector[self._n])

    def _penalised(self, vector: Floats) -> Floats:
        weights = vector.copy()
        weights[self._n] = 0
        return weights

    def _dot(self, a: Floats, b: Floats) -> float:
        n = self._n
        return float(np.vdot(a[:n], b[n + 1 :]) + np.vdot(a[n], b[n]))


def _centred(values: Floats) -> Floats:
    return np.asarray(values - values.mean(0, np.float64).astype(np.float32))
