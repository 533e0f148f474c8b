"""What a task tells a model: its outputs, its loss, and how predictions are measured.

Tasks work in NumPy. For autograd they use only the methods of the tensors that they are given, so
they load no torch.

Each example has a code, which stands for its label.
What `Task.score` needs of the examples has a row for each.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from hopline._arrays import AnyArray, Float32s, Float64s, Int32s, Mask
from hopline.errors import InputError
from hopline.specs.model import Loss, ModelSpec
from hopline.storage.arrays.csr import Csr
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.ingest.labels.distinct import DistinctLabels
from hopline.workers.models.predictions.base import Predictions
from hopline.workers.models.predictions.decoders import OutputDecoder
from hopline.workers.models.predictions.outputs import OutputPredictions
from hopline.workers.models.tasks.likeness import Likeness
from hopline.workers.models.ties import Cost

if TYPE_CHECKING:
    from torch import Tensor

Evidence = dict[str, AnyArray]

MAX_OUTPUTS = 10_000
_STEP = 0.03


@dataclass(frozen=True)
class Calibration:
    """As in a model's manifest."""

    temperature: float = 1.0
    offsets: list[float] = field(default_factory=list)
    threshold: float | None = None
    floor: float | None = None

    def apply(self, logits: Float32s) -> Float32s:
        """In place."""
        logits /= self.temperature
        if self.offsets:
            logits += np.array(self.offsets, np.float32)
        return logits if self.floor is None else np.maximum(logits, self.floor, out=logits)


class Derivatives(NamedTuple):
    loss: float
    """Summed over the examples."""
    residuals: Float32s
    """The loss's derivative by each logit."""
    second: Float32s
    """For each output, the sum of its second derivatives."""


class Baseline(NamedTuple):
    metric: str
    answer: str
    """One that needs no model, in words."""
    score: float


class Task(ABC):
    """Made from a graph's distinct labels. An example's label is a place among them."""

    options: ClassVar[frozenset[str]]
    """The fields of ModelSpec that only some tasks use."""
    stratified: ClassVar[bool] = False
    """Whether a seeded split, or a sample, deals out each distinct label evenly."""
    numeric: ClassVar[bool] = False
    """Whether the labels are amounts, and not names."""
    decoder: ClassVar[type[OutputDecoder]]
    likeness: ClassVar[type[Likeness]]
    outputs: list[str]
    metric: str
    positive: str | None = None
    """The class that the threshold and the ranking metrics are about."""

    def __init__(self, labels: DistinctLabels, spec: ModelSpec) -> None:
        self._labels, self._spec = labels, spec

    @classmethod
    def predictions(cls, model: Model) -> Predictions:
        return OutputPredictions(model, cls.decoder.of(model.manifest))

    @staticmethod
    @abstractmethod
    def baseline(manifest: ModelManifest) -> Baseline | None:
        """What a version must beat on its validation split, if anything."""

    @staticmethod
    def advice(manifest: ModelManifest) -> str | None:
        """A warning about a version that does beat it."""
        return None

    @property
    def metric_given(self) -> bool:
        return self._spec.metric is not None

    def with_loss(self, loss: Loss) -> Self:
        """The same task, as trees learn it and as `losses` judges them."""
        other = copy(self)
        other._spec = self._spec.model_copy(update={"loss": loss})
        return other

    def suited_loss(self) -> Loss | None:
        """One that the training labels call for, beside the usual one."""
        return None

    def check_labels(self, labelled: int) -> None:  # noqa: B027 - most tasks take any
        """Refuse the labels of so many examples, if they are plainly those of another task."""

    def default_threshold(self, train: Int32s, val: Int32s) -> str | None:
        """The rule for --threshold where none is given, from the targets of those splits."""
        return None

    def constant_logits(self, train: Int32s) -> Float64s:
        """As calibrated logits, the best guess that is the same for every row."""
        return self.first_bias(train)

    def stated(self) -> Mask:
        """Which of the distinct labels say something, and don't stand for a missing one."""
        return np.ones(len(self._labels), np.bool_)

    @abstractmethod
    def prepare(self, train: Int32s, outputs: list[str] | None) -> None:
        """Learn what the training labels tell. `outputs` is given for a model that exists."""

    def targets(self, labels: Int32s) -> Int32s:
        """What the other methods take as `targets`, from places among the distinct labels."""
        return labels

    @property
    def plain_outputs(self) -> int:
        """How many different `plain_labels` there are."""
        return len(self.outputs)

    @abstractmethod
    def tree_objective(self) -> dict[str, Any]:
        """LightGBM's settings for learning one of the `plain_labels`."""

    def plain_labels(self, targets: Int32s, output: int) -> AnyArray:
        """For a library with its own losses: each class, or what one output should give."""
        return targets

    def exponential_link(self) -> Float64s | None:
        """Where trees give a logarithm: the factors, and then the shifts, from its exponential to
        each logit."""
        return None

    def label_table(self, targets: Int32s) -> tuple[list[str], Csr]:
        """For label features: a row of numbers for each target, and the names of the columns."""
        rows = Csr(np.arange(len(targets) + 1), targets, np.ones(len(targets), np.float32))
        return [f"label={name}" for name in self.outputs], rows

    def example_weights(self, targets: Int32s) -> Float32s:
        return np.ones(len(targets), np.float32)

    def learnable(self, targets: Int32s) -> Mask:
        """Which examples have a loss."""
        return np.ones(len(targets), np.bool_)

    @abstractmethod
    def losses(self, logits: Float32s, targets: Int32s) -> Float32s:
        """One for each row of `logits`."""

    @abstractmethod
    def tensor_losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """The same losses, for autograd."""

    @abstractmethod
    def derivatives(self, logits: Float32s, targets: Int32s) -> Derivatives:
        """From logits with a column for each example, which it may overwrite."""

    @abstractmethod
    def first_bias(self, targets: Int32s) -> Float64s:
        """The best logits for a model that sees no features."""

    @abstractmethod
    def example_metrics(self, logits: Float32s, targets: Int32s) -> Float64s:
        """For each example, the points that it earns and the most that it could."""

    def score(self, example_metrics: Float64s) -> float:
        """What a choice on the validation split makes as high as it can."""
        return float(example_metrics[:, 0].sum() / (example_metrics[:, 1].sum() or 1))

    @abstractmethod
    def evidence(self, logits: Float32s, targets: Int32s, threshold: float | None) -> Evidence:
        """What `metrics` needs of some calibrated logits. Blocks are joined along axis 0."""

    @abstractmethod
    def metrics(self, evidence: Evidence) -> dict[str, Any]: ...

    def loss(self, logits: Float32s, targets: Int32s) -> float:
        return float(self.losses(logits, targets).mean(dtype=np.float64))

    def quality(self, logits: Float32s, targets: Int32s) -> tuple[float, float]:
        """The score, and the mean loss."""
        return self.score(self.example_metrics(logits, targets)), self.loss(logits, targets)

    def validation_cost(self, logits: Float32s, targets: Int32s) -> Cost:
        """What a choice on the validation split makes as low as it can, from raw logits.

        It is the loss after calibration. Under --metric it is that metric's distance from 1, and
        the loss only breaks ties.
        """
        return self.cost(*self.calibrated_quality(logits, targets))

    def cost(self, score: float, loss: float) -> Cost:
        """`validation_cost`, for a caller that has the score and the loss."""
        return (1 - score, loss) if self.metric_given else (loss,)

    def calibrated_quality(self, logits: Float32s, targets: Int32s) -> tuple[float, float]:
        """The score, and a loss that is fair to compare between models whose L2 differs."""
        losses = self.losses(logits / self.temperature(logits, targets), targets)
        return self.score(self.example_metrics(logits, targets)), float(losses.mean())

    def calibrate(self, logits: Float32s, targets: Int32s, scale: bool) -> Calibration:
        """From validation examples, of which there may be none."""
        return Calibration(self.temperature(logits, targets) if scale else 1.0)

    def temperature(self, logits: Float32s, targets: Int32s) -> float:
        if not len(targets):
            return 1.0

        def cost(log: float) -> float:
            # Without the prior, a few examples that are all right would call for certainty.
            return self.loss(logits / math.exp(log), targets) + log**2 / (2 * len(targets))

        return math.exp(_least(cost, -7, 7))


def check_count(count: int, what: str) -> None:
    if count > MAX_OUTPUTS:
        raise InputError(
            f"The training nodes have {count:,} {what}, and the limit is {MAX_OUTPUTS:,}. Check "
            "--label-column, and for numbers give --task regression."
        )


def _least(cost: Callable[[float], float], low: float, high: float) -> float:
    """By golden sections, and then by two parabolas.

    Near the minimum, rounding would decide between the sections. Points a step apart still differ.
    """
    ratio = (math.sqrt(5) - 1) / 2
    left, right = high - ratio * (high - low), low + ratio * (high - low)
    at_left, at_right = cost(left), cost(right)
    while high - low > 2 * _STEP:
        if at_left <= at_right:
            high, right, at_right = right, left, at_left
            at_left = cost(left := high - ratio * (high - low))
        else:
            low, left, at_left = left, right, at_right
            at_right = cost(right := low + ratio * (high - low))
    best = (low + high) / 2
    for _ in range(2):
        before, at_best, after = cost(best - _STEP), cost(best), cost(best + _STEP)
        if (bend := before - 2 * at_best + after) > 0:
            best += _STEP * min(max((before - after) / (2 * bend), -1), 1)
    return best
