"""Choosing L2 by the validation loss after calibration.

That has far less noise than a count of hits. Without the calibration, a strong L2 would lose for
being cautious where it is right. Under --metric, the choice goes by that metric instead.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from hopline._arrays import Float32s, Floats, Int32s
from hopline.errors import InputError
from hopline.workers.models.linear.objective import Rows
from hopline.workers.models.tasks.base import Task
from hopline.workers.models.ties import Cost, beats

T = TypeVar("T")

L2_RANGE = 3, -9
"""In half powers of ten, times the features' total variance over the number of rows, so that
units don't matter."""
PATIENCE = 2
"""A head's search ends after so many values in a row that don't lower the validation loss."""
LEAST_GAIN = 1e-3
"""A smaller relative fall of the validation loss counts as none."""


@dataclass(frozen=True)
class Trial(Generic[T]):
    l2: float
    result: T
    logits: Float32s
    """Of the validation examples."""
    loss: float
    cost: Cost
    """As `Task.validation_cost` gives it."""


@dataclass(frozen=True)
class L2Search(Generic[T]):
    task: Task
    targets: Int32s
    """Of the validation examples."""
    fit: Callable[[float], tuple[T, Float32s]]
    """Gives the model of an L2, and its logits for the validation examples."""
    patience: int
    """A walk ends after so many values in a row that gain less than `least_gain`."""
    least_gain: float
    """As a share of the validation cost. It is also the margin of a tie, which is wider than
    elsewhere because a search fits each value only roughly."""
    tried: list[dict[str, float]] = field(default_factory=list)

    def attempt(self, l2: float) -> Trial[T]:
        result, logits = self.fit(l2)
        score, loss = self.task.calibrated_quality(logits, self.targets)
        self.tried.append({"l2": l2, "score": score, "loss": loss})
        return Trial(l2, result, logits, loss, self.task.cost(score, loss))

    def walk(self, best: Trial[T], values: Iterable[float]) -> Trial[T]:
        """Try `values` in turn while they improve on `best`.

        A metric can stay flat over many values, so a walk also goes on while the loss falls.
        """
        idle, least = 0, best.loss
        for trial in map(self.attempt, values):
            if beats(trial.cost, best.cost, self.least_gain):
                best = trial
            idle = 0 if trial is best or trial.loss < (1 - self.least_gain) * least else idle + 1
            least = min(least, trial.loss)
            if idle == self.patience:
                break
        return best


def search_l2(
    attempt: Callable[[float], tuple[T, Float32s]], unit: float, val: Rows
) -> tuple[float, T, list[dict[str, float]]]:
    """For a linear head, from strong to weak: the best L2, its model, and all that were tried."""
    if len(val) == 0:
        return unit, attempt(unit)[0], []
    search = L2Search(val.task, val.targets, attempt, PATIENCE, LEAST_GAIN)
    strongest, *weaker = l2_grid(unit, *L2_RANGE)
    best = search.walk(search.attempt(strongest), weaker)
    return best.l2, best.result, search.tried


def l2_unit(variances: Floats, rows: int) -> float:
    total = float(variances.sum())
    if not math.isfinite(total):
        raise InputError(
            "The features are too large to fit in float32. Ingest with --scale standard, or use "
            "another --normalization."
        )
    return (total or 1.0) / rows


def l2_grid(unit: float, strongest: int, weakest: int) -> list[float]:
    """`unit` times half powers of ten, from 10^(strongest / 2) down to 10^(weakest / 2).

    Each has two digits, so that a value that was printed can be given again as --l2.
    """
    return [float(f"{unit * 10 ** (half / 2):.1e}") for half in range(strongest, weakest - 1, -1)]
