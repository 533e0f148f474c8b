"""The loss of a linear head and its gradient, over rows that needn't fit in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from hopline._arrays import Float32s, Floats, Int32s
from hopline.workers.models.tasks.base import Task
from hopline.workers.sparse.threads import even_spans, in_threads

T = TypeVar("T")

BATCH_VALUES = 1 << 19
"""A batch is small enough to be still in the cache when the gradient needs it again."""
GPU_BATCH_VALUES = 1 << 25


class Evaluation(NamedTuple):
    loss: float
    """The mean loss, with no penalty."""
    gradient: Floats
    curvature: Floats
    """For each output, the mean second derivative: p (1 - p) for a class."""

    @classmethod
    def of(cls, means: Floats) -> Self:
        """From the mean of what `Rows.sums` gives."""
        return cls(float(means[0, -1]), means[:, :-2].copy(), means[:, -2])


class Objective(Protocol):
    """Rows that a pass can be made over, wherever they lie."""

    def __len__(self) -> int: ...

    def take(self, chosen: slice) -> "Objective":
        """Every so many rows."""

    def evaluate(self, parameters: Floats) -> Evaluation: ...


@dataclass(frozen=True)
class Rows:
    """Features and targets. Parameters are float64, a row for each output, with the bias last."""

    features: Float32s
    targets: Int32s
    task: Task
    threads: int
    device: str

    @property
    def outputs(self) -> int:
        return len(self.task.outputs)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, chosen: slice) -> Self:
        return replace(self, features=self.features[chosen], targets=self.targets[chosen])

    def batches(self) -> list[slice]:
        values = BATCH_VALUES if self.device == "cpu" else GPU_BATCH_VALUES
        size = max(values // max(self.features.shape[1], 4 * self.outputs), 16)
        return [slice(start, start + size) for start in range(0, len(self), size)]

    def shares(self) -> list[list[slice]]:
        """The batches, dealt to the threads."""
        batches = self.batches()
        return [batches[span] for span in even_spans(len(batches), self.threads)]

    def evaluate(self, parameters: Floats) -> Evaluation:
        return Evaluation.of(self.sums(parameters) / len(self))

    def sums(self, parameters: Floats) -> Floats:
        """For each output: the gradient, and then the second derivative and the loss.

        The gradient is the residuals times the features, which needs one pass.
        """
        weights, bias = _single(parameters)

        def total(batches: list[slice]) -> Floats:
            sums = np.zeros((self.outputs, weights.shape[1] + 3))
            for batch in batches:
                x = self._batch(batch)
                logits = weights @ x.T
                logits += bias
                loss, residuals, second = self.task.derivatives(logits, self.targets[batch])
                sums[0, -1] += loss
                sums[:, -2] += second
                sums[:, :-3] += residuals @ x
                sums[:, -3] += residuals.sum(1)
            return sums

        return np.asarray(np.sum(in_threads(total, self.shares()), 0))

    def loss(self, parameters: Floats) -> float:
        sums = self._each(parameters, lambda logits, y: float(self.task.losses(logits, y).sum()))
        return sum(sums) / len(self)

    def logits(self, parameters: Floats) -> Float32s:
        found = self._each(parameters, lambda logits, _: logits)
        return np.concatenate([np.empty((0, self.outputs), np.float32), *found])

    def _each(self, parameters: Floats, keep: Callable[[Float32s, Int32s], T]) -> list[T]:
        """What `keep` makes of each batch's logits and targets."""
        weights, bias = _single(parameters)

        def share(batches: list[slice]) -> list[T]:
            return [
                keep((weights @ self._batch(batch).T + bias).T, self.targets[batch])
                for batch in batches
            ]

        return list(chain(*in_threads(share, self.shares())))

    def _batch(self, batch: slice) -> Any:
        """Its rows, as a matrix that an array can be multiplied by."""
        if self.device == "cpu":
            return self.features[batch]
        from hopline.workers.models.tensors import DeviceMatrix

        return DeviceMatrix(self.features[batch], self.device)


def _single(parameters: Floats) -> tuple[Float32s, Float32s]:
    return parameters[:, :-1].astype(np.float32), parameters[:, -1:].astype(np.float32)
