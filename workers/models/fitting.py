"""What every type of model is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from heapq import nlargest
from typing import TYPE_CHECKING

from hopline._arrays import AnyArray, Float32s, Float64s, Integers
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training import Importance, Training
from hopline.workers.models.tasks.base import Calibration, Task

if TYPE_CHECKING:
    from hopline.workers.models.examples import Examples
    from hopline.workers.runtime.context import Context

Weights = dict[str, AnyArray]
"""Named arrays: float32, or the bytes of a text."""
MOST_IMPORTANT = 20


@dataclass(frozen=True)
class ModelInput:
    """A graph, made ready for one model to be fitted to it or to predict on it."""

    context: Context
    graph: Graph
    features: Array
    """The propagated, and perhaps pooled, features. X for a model that propagates for itself, and
    the tokens for a graph of documents."""
    propagation: PropagationSpec
    spec: ModelSpec
    outputs: int
    spare_bytes: int
    """What is left of the budget for holding rows."""
    scratch: str
    """A prefix of its own in the store, which is removed afterwards."""
    for_member: Callable[[int], ModelInput]
    """Makes the same graph ready for the member of an ensemble that has this place."""
    blocks: Integers | None = None
    """Where the features can be missing or have unlike units: each column's block, of those that
    a head scales together."""
    sections: int = 1
    """How many hops and directions of a linear filter lie side by side in the features."""


@dataclass(frozen=True)
class Problem:
    train: ModelInput
    val: ModelInput
    """The same object as `train`, except under --inductive."""
    examples: Examples
    """The rows of `train` and `val` are those of the two inputs. `test` is empty."""
    first_fit: Training | None = None
    """Under --refit, the `training` of the first fit. Nothing is left to validate on, so a model
    repeats what it chose then."""

    @property
    def task(self) -> Task:
        return self.examples.task

    def with_first_choices(self) -> Problem:
        """Under --refit, the L2 and the epochs that the first fit chose become options."""
        if (first := self.first_fit) is None:
            return self
        spec = self.train.spec
        chosen = {"l2": first.l2, "epochs": first.kept_epoch or spec.epochs}
        train = replace(self.train, spec=spec.model_copy(update=chosen))
        return replace(self, train=train, val=train if self.val is self.train else self.val)


@dataclass(frozen=True)
class Fit:
    weights: Weights
    training: Training
    validation: Float32s | None = None
    """The logits of the rows `calibration_sample` of the validation examples, if they are at hand.
    Otherwise `predict` gives them."""
    refitted: bool = False
    """Whether the weights were then fitted to the validation examples too. Their metrics are
    those of `validation`, from before that."""
    importance: Float64s | None = None
    """How much each column of the features counts, in any unit."""
    calibration: Calibration = field(default_factory=Calibration)
    """Filled in by the learner."""


@dataclass(frozen=True)
class Outputs:
    last_input: Array
    """A stored matrix, with a row for each node, that `logits` makes the logits from."""
    logits: Callable[[Float32s], Float32s] = lambda rows: rows


def ranked(shares: Mapping[str, float]) -> list[Importance]:
    """For `training.importance`: the greatest first, and none that counts for nothing."""
    names = nlargest(MOST_IMPORTANT, shares, key=shares.__getitem__)
    return [Importance(feature=name, importance=shares[name]) for name in names if shares[name] > 0]
