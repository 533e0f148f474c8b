"""L-BFGS on the weights of a linear head, started at each step from a model of the Hessian."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hopline._arrays import Floats
from hopline.workers.models.linear.curvature import Covariance
from hopline.workers.models.linear.lbfgs import Minimiser, Step
from hopline.workers.models.linear.objective import Evaluation, Objective, Rows

_BACKTRACKS = 30
_NOISE = 1e-7
"""A loss is the float32 log of 1 or more, so a smaller change means nothing, even near 0."""


class HeadPoint(NamedTuple):
    parameters: Floats
    evaluation: Evaluation

    @property
    def loss_gradient(self) -> Floats:
        return self.evaluation.gradient

    def objective(self, l2: float) -> float:
        return self.evaluation.loss + l2 / 2 * float(np.square(self.parameters[:, :-1]).sum())


class HeadMinimiser(Minimiser[HeadPoint]):
    """Each point that it tries costs one pass over the rows."""

    def __init__(self, rows: Rows, covariance: Covariance, on_pass: Callable[[], None]) -> None:
        super().__init__()
        self._rows: Objective = rows
        self._columns, self._covariance, self._on_pass = rows.features.shape[1], covariance, on_pass
        self.passes = 0

    def start(self, bias: Floats) -> HeadPoint:
        """With no weights."""
        parameters = np.zeros((len(bias), self._columns + 1))
        parameters[:, -1] = bias
        return self.at(parameters)

    def move_to(self, rows: Objective, point: HeadPoint) -> HeadPoint:
        """Go on over other rows of the same kind, whose curvature is much the same."""
        self._rows = rows
        return self.at(point.parameters)

    def at(self, parameters: Floats) -> HeadPoint:
        self.passes += 1
        self._on_pass()
        return HeadPoint(parameters, self._rows.evaluate(parameters))

    def _step(
        self, point: HeadPoint, direction: Floats, slope: float, l2: float, least_gain: float
    ) -> Step[HeadPoint] | None:
        """The gain is what the slope promises, which is known without a pass."""
        objective, length = point.objective(l2), 1.0
        gain = -slope / max(objective, 1e-3)
        if gain <= least_gain:
            return None
        for _ in range(_BACKTRACKS):
            trial = self.at(point.parameters + length * direction)
            rise = trial.objective(l2) - objective
            if rise <= 1e-4 * length * slope + _NOISE * max(objective, 1):
                return Step(trial, gain)
            parabola = -slope * length / (2 * (rise - slope * length))
            length *= min(parabola, 0.5) if parabola > 0.1 else 0.1
        return None

    def _penalised(self, vector: Floats) -> Floats:
        weights = vector.copy()
        weights[:, -1] = 0
        return weights

    def _dot(self, a: Floats, b: Floats) -> float:
        return float(np.vdot(a, b))

    def _precondition(self, point: HeadPoint, vector: Floats, l2: float) -> Floats:
        return self._covariance.solve(vector, point.evaluation.curvature, l2)
