"""L-BFGS for a loss with an L2 penalty. A subclass says how its weights are held and moved.

torch's own takes no preconditioner, and importing it takes longer than a small fit.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

from hopline._arrays import Floats

HISTORY = 10


class Point(Protocol):
    @property
    def parameters(self) -> Floats: ...

    @property
    def loss_gradient(self) -> Floats:
        """Without the penalty's share, so that it holds for any L2."""


P = TypeVar("P", bound=Point)


class Step(NamedTuple, Generic[P]):
    point: P
    gain: float
    """As a share of the objective."""


class Minimiser(ABC, Generic[P]):
    """Keeps what it has learnt of the curvature from one L2 to the next."""

    def __init__(self) -> None:
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=HISTORY)

    def descend(self, point: P, l2: float, tolerance: float) -> Iterator[P]:
        """Each step's point, until two steps in a row gain less than `tolerance`."""
        small_steps = 0
        while small_steps < 2:
            gradient = point.loss_gradient + l2 * self._penalised(point.parameters)
            direction = -self._newton_step(point, gradient, l2)
            slope = self._dot(gradient, direction)
            least_gain = tolerance if small_steps else 0.0
            step = self._step(point, direction, slope, l2, least_gain) if slope < 0 else None
            if step is None:
                return
            small_steps = small_steps + 1 if step.gain <= tolerance else 0
            if small_steps < 2:
                change = step.point.loss_gradient - point.loss_gradient
                self._history.append((step.point.parameters - point.parameters, change))
            point = step.point
            yield point

    def _newton_step(self, point: P, gradient: Floats, l2: float) -> Floats:
        """The inverse Hessian times `gradient`, by the two-loop recursion."""
        pairs = []
        for step, loss_change in self._history:
            change = loss_change + l2 * self._penalised(step)
            if (product := self._dot(step, change)) > 0:
                pairs.append((step, change, product))
        result, shares = gradient.copy(), []
        for step, change, product in reversed(pairs):
            shares.append(self._dot(step, result) / product)
            result -= shares[-1] * change
        result = self._precondition(point, result, l2)
        if pairs:
            _, change, product = pairs[-1]
            size = self._dot(change, self._precondition(point, change, l2))
            result *= product / max(size, 1e-12 * product)
        for (step, change, product), share in zip(pairs, reversed(shares), strict=True):
            result += (share - self._dot(change, result) / product) * step
        return result

    @abstractmethod
    def _step(
        self, point: P, direction: Floats, slope: float, l2: float, least_gain: float
    ) -> Step[P] | None:
        """A line search. None if nothing is lower, or if it is dear and promises `least_gain` at
        most."""

    @abstractmethod
    def _penalised(self, vector: Floats) -> Floats:
        """A copy whose bias is 0, since the bias has no penalty."""

    @abstractmethod
    def _dot(self, a: Floats, b: Floats) -> float: ...

    def _precondition(self, point: P, vector: Floats, l2: float) -> Floats:
        """A first guess at the inverse Hessian, times `vector`."""
        return vector


def follow(start: P, path: Iterator[P], steps: int) -> tuple[P, str]:
    """The end of a descent of at most `steps` steps, and why it ended."""
    point = start
    for step, point in enumerate(path, 1):
        if step == steps:
            return point, "epochs"
    return point, "converged"
