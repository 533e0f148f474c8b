"""The loss of a linear head and its gradient, over rows that needn't fit in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from hopline.workers.models.examples import Part
from hopline.workers.models.tasks.base import Task
from hopline.workers.runtime.context import Context
from hopline.workers.sparse.threads import even_spans, in_threads

BATCH_VALUES = 1 << 19
"""A batch is small enough to be still in the cache when the gradient needs it again."""
GPU_BATCH_VALUES = 1 << 25


class Evaluation(NamedTuple):
    loss: float
    """The mean loss, with no penalty."""
    gradient: torch.Tensor
    curvature: torch.Tensor
    """For each output, the mean second derivative: p (1 - p) for a class."""


@dataclass(frozen=True)
class Rows:
    """Features and targets. Parameters are float64, a row for each output, with the bias last."""

    features: torch.Tensor
    targets: torch.Tensor
    task: Task
    threads: int
    device: str

    @classmethod
    def of(cls, features: NDArray[np.float32], part: Part, task: Task, context: Context) -> "Rows":
        targets = torch.tensor(part.targets).long()
        return cls(torch.from_numpy(features), targets, task, context.cores, context.device)

    @property
    def outputs(self) -> int:
        return len(self.task.outputs)

    def __len__(self) -> int:
        return len(self.targets)

    def shares(self) -> list[list[slice]]:
        """Batches of rows, dealt to the threads."""
        values = BATCH_VALUES if self.device == "cpu" else GPU_BATCH_VALUES
        size = max(values // max(self.features.shape[1], 4 * self.outputs), 16)
        batches = [slice(start, start + size) for start in range(0, len(self), size)]
        return [batches[span] for span in even_spans(len(batches), self.threads)]

    def evaluate(self, parameters: torch.Tensor) -> Evaluation:
        """The gradient is the residuals times the features, which needs one pass."""
        weights, bias = self._on_device(parameters)

        def total(batches: list[slice]) -> torch.Tensor:
            sums = torch.zeros(
                self.outputs, weights.shape[1] + 3, dtype=torch.float64, device=self.device
            )
            for batch in batches:
                x, y = self._batch(batch)
                loss, p, second = self.task.derivatives(torch.addmm(bias, weights, x.T), y)
                sums[0, -1] += loss
                sums[:, -2] += second
                sums[:, :-3] += p @ x
                sums[:, -3] += p.sum(1)
            return sums

        means = torch.stack(in_threads(total, self.shares())).sum(0).cpu() / len(self)
        return Evaluation(float(means[0, -1]), means[:, :-2], means[:, -2])

    def loss(self, parameters: torch.Tensor) -> float:
        sums = self._each(parameters, lambda logits, y: self.task.losses(logits, y).sum())
        return sum(map(float, sums)) / len(self)

    def logits(self, parameters: torch.Tensor) -> torch.Tensor:
        found = self._each(parameters, lambda logits, _: logits.cpu())
        return torch.cat([torch.empty(0, self.outputs), *found])

    def _each(
        self, parameters: torch.Tensor, keep: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    ) -> list[torch.Tensor]:
        """What `keep` makes of each batch's logits and targets."""
        weights, bias = self._on_device(parameters)

        def share(batches: list[slice]) -> list[torch.Tensor]:
            return [
                keep(torch.addmm(bias.T, x, weights.T), y) for x, y in map(self._batch, batches)
            ]

        return list(chain(*in_threads(share, self.shares())))

    def _on_device(self, parameters: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        single = parameters.to(self.device, torch.float32)
        return single[:, :-1].contiguous(), single[:, -1:].contiguous()

    def _batch(self, batch: slice) -> tuple[torch.Tensor, torch.Tensor]:
        return self.features[batch].to(self.device), self.targets[batch].to(self.device)
