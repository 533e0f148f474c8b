"""L-BFGS for a linear model whose features can only be multiplied with.

With an L2 penalty the weights are a sum of the training rows, W = F^T shares. So a vector is held
as its shares, beside the logits F W that it gives. That makes it as small as the labels, a step
takes one product with F F^T, and the line search takes none.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hopline.workers.models.tasks.base import Task

HISTORY = 10
_BIAS_SCALE = 0.3
"""The size of the constant feature, whose weight has no penalty. It only affects the speed."""


class Solution(NamedTuple):
    shares: Tensor
    """A row for each training example. Each column sums to 0."""
    mean: Tensor
    """The mean of the training examples' logits."""


class DualMinimiser:
    """Goes on from where it stopped, with what it has learnt of the curvature.

    For n examples, the rows of a vector are: n shares, the bias, and the n logits without the
    bias. The inner product pairs the shares with their logits.
    """

    def __init__(
        self,
        similarities: Callable[[Tensor], Tensor],
        task: Task,
        targets: Tensor,
        start: Solution | None = None,
    ) -> None:
        """`similarities` gives F F^T shares. `start` may come from other features."""
        self._similarities, self._task, self._targets = similarities, task, targets
        self._n, self._l2 = len(targets), 0.0
        self._history: deque[tuple[Tensor, Tensor]] = deque(maxlen=HISTORY)
        if start:
            self._point = self._vector(start.shares, start.mean / _BIAS_SCALE)
        else:
            self._point = torch.zeros(2 * self._n + 1, len(task.outputs))
            self._point[self._n] = torch.tensor(task.first_bias(targets.numpy())) / _BIAS_SCALE

    def descend(self, l2: float, tolerance: float, steps: int) -> tuple[Solution, str]:
        """Until two steps running gain under `tolerance` of the objective. Says why it ended."""
        for step, change in self._history:
            change.add_(self._penalised(step), alpha=l2 - self._l2)
        self._l2 = l2
        gradient, small = self._gradient(), 0
        for _ in range(steps):
            step, gain = self._line_search(self._direction(gradient), gradient)
            self._point += step
            small = small + 1 if gain <= tolerance else 0
            if small == 2 or not gain:
                return self._solution(), "converged"
            following = self._gradient()
            self._history.append((step, following - gradient))
            gradient = following
        return self._solution(), "epochs"

    def _solution(self) -> Solution:
        shares = self._point[: self._n]
        return Solution(shares - shares.mean(0), _BIAS_SCALE * self._point[self._n])

    def _gradient(self) -> Tensor:
        errors = self._task.derivatives(self._logits(self._point).T, self._targets)[1].T / self._n
        return self._vector(errors + self._l2 * self._point[: self._n], _BIAS_SCALE * errors.sum(0))

    def _vector(self, shares: Tensor, bias: Tensor) -> Tensor:
        # Centring both sides is centring the features, which takes away their strongest direction.
        shares = shares - shares.mean(0)
        logits = self._similarities(shares)
        return torch.cat([shares, bias[None], logits - logits.mean(0)])

    def _direction(self, gradient: Tensor) -> Tensor:
        """The two-loop recursion."""
        curved = [(*pair, product) for pair in self._history if (product := self._dot(*pair)) > 0]
        result, parts = -gradient, []
        for step, change, product in reversed(curved):
            parts.append(self._dot(step, result) / product)
            result.sub_(change, alpha=parts[-1])
        if curved:
            _, change, product = curved[-1]
            result *= product / max(self._dot(change, change), 1e-12 * product)
        for (step, change, product), part in zip(curved, reversed(parts), strict=True):
            result.add_(step, alpha=part - self._dot(change, result) / product)
        return result

    def _line_search(self, direction: Tensor, gradient: Tensor) -> tuple[Tensor, float]:
        """A step to near the least objective on the line, and the share of it that this gains."""
        point, along = self._penalised(self._point), self._penalised(direction)
        squares = self._dot(along, along), 2 * self._dot(point, along), self._dot(point, point)
        logits, change = self._logits(self._point), self._logits(direction)

        def objective(length: float) -> float:
            losses = self._task.losses(logits + length * change, self._targets)
            penalty = (squares[0] * length + squares[1]) * length + squares[2]
            return float(losses.double().mean()) + self._l2 / 2 * penalty

        start, slope = objective(0), self._dot(gradient, direction)
        tried, length = [(start, 0.0)], 1.0
        while slope < 0 and length > 1e-12 and (len(tried) < 4 or min(tried)[1] == 0):
            tried.append((objective(length), length))
            bend = tried[-1][0] - start - slope * length
            factor = min(max(-slope * length / (2 * bend), 0.1), 10) if bend > 0 else 10
            length *= factor if tried[-1][0] < start else min(factor, 0.5)
        least, length = min(tried)
        return length * direction, (start - least) / max(start, 1e-6)

    def _logits(self, vector: Tensor) -> Tensor:
        return vector[self._n + 1 :] + _BIAS_SCALE * vector[self._n]

    def _penalised(self, vector: Tensor) -> Tensor:
        weights = vector.clone()
        weights[self._n] = 0
        return weights

    def _dot(self, a: Tensor, b: Tensor) -> float:
        n = self._n
        shares = torch.dot(a[:n].flatten(), b[n + 1 :].flatten())
        return float(shares + torch.dot(a[n], b[n]))
