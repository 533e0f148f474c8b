"""L-BFGS for a linear head, started at each step from a model of its Hessian.

torch's own takes no preconditioner, and importing its optimisers takes as long as a small fit.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from hopline.workers.models.curvature import Covariance
from hopline.workers.models.objective import Evaluation, Rows

HISTORY = 10
_BACKTRACKS = 30
_NOISE = 1e-7
"""A loss is the float32 log of 1 or more, so a smaller change means nothing, even near 0."""


class Point(NamedTuple):
    parameters: torch.Tensor
    evaluation: Evaluation

    def objective(self, l2: float) -> float:
        return self.evaluation.loss + l2 / 2 * float(self.parameters[:, :-1].square().sum())

    def gradient(self, l2: float) -> torch.Tensor:
        gradient = self.evaluation.gradient.clone()
        gradient[:, :-1] += l2 * self.parameters[:, :-1]
        return gradient


class Minimiser:
    """Keeps what it has learnt of the curvature from one L2 to the next. Bias has no penalty."""

    def __init__(self, rows: Rows, covariance: Covariance, on_pass: Callable[[], None]) -> None:
        self._rows, self._covariance, self._on_pass = rows, covariance, on_pass
        self._history: deque[tuple[torch.Tensor, torch.Tensor]] = deque(maxlen=HISTORY)
        self.passes = 0

    def start(self) -> Point:
        """No weights, and the best bias for that."""
        rows = self._rows
        parameters = torch.zeros(rows.outputs, rows.features.shape[1] + 1, dtype=torch.float64)
        parameters[:, -1] = torch.from_numpy(rows.task.first_bias(rows.targets.int().numpy()))
        return self._at(parameters)

    def descend(self, point: Point, l2: float, tolerance: float) -> Iterator[Point]:
        """Each step's point, until two in a row promise less than `tolerance` of the objective."""
        small = 0
        while True:
            objective, gradient = point.objective(l2), point.gradient(l2)
            direction = -self._newton_step(gradient, point.evaluation.curvature, l2)
            slope = _dot(gradient, direction)
            small = small + 1 if -slope <= tolerance * max(objective, 1e-3) else 0
            if small == 2 or slope >= 0:
                return
            following = self._line_search(point, direction, objective, slope, l2)
            if following is None:
                return
            change = following.evaluation.gradient - point.evaluation.gradient
            self._history.append((following.parameters - point.parameters, change))
            point = following
            yield point

    def _at(self, parameters: torch.Tensor) -> Point:
        self.passes += 1
        self._on_pass()
        return Point(parameters, self._rows.evaluate(parameters))

    def _line_search(
        self, point: Point, direction: torch.Tensor, objective: float, slope: float, l2: float
    ) -> Point | None:
        length = 1.0
        for _ in range(_BACKTRACKS):
            trial = self._at(point.parameters + length * direction)
            rise = trial.objective(l2) - objective
            if rise <= 1e-4 * length * slope + _NOISE * max(objective, 1):
                return trial
            parabola = -slope * length / (2 * (rise - slope * length))
            length *= min(parabola, 0.5) if parabola > 0.1 else 0.1
        return None

    def _newton_step(
        self, gradient: torch.Tensor, curvature: torch.Tensor, l2: float
    ) -> torch.Tensor:
        """The two-loop recursion."""
        pairs = []
        for step, change in self._history:
            penalised = change + l2 * step
            penalised[:, -1] = change[:, -1]
            if (product := _dot(step, penalised)) > 0:
                pairs.append((step, penalised, product))
        result, shares = gradient.clone(), []
        for step, change, product in reversed(pairs):
            shares.append(_dot(step, result) / product)
            result.sub_(change, alpha=shares[-1])
        result = self._covariance.solve(result, curvature, l2)
        if pairs:
            _, change, product = pairs[-1]
            result *= product / _dot(change, self._covariance.solve(change, curvature, l2))
        for (step, change, product), share in zip(pairs, reversed(shares), strict=True):
            result.add_(step, alpha=share - _dot(change, result) / product)
        return result


def _dot(a: torch.Tensor, b: torch.Tensor) -> float:
    return float(torch.dot(a.reshape(-1), b.reshape(-1)))
