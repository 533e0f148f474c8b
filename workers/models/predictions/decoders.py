"""What a model's outputs mean under each task: in an answer, an export and a diff.

Values have a row for each node, and a column for each output.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline._arrays import Floats, Mask
from hopline.errors import InputError
from hopline.storage.manifests import ModelManifest
from hopline.workers.models.predictions.base import FlipTest, all_flipped
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import list_names

LEAST_LOGIT = -60.0
"""Relative to the greatest. Smaller ones give denormal numbers, which are very slow."""


@dataclass(frozen=True)
class OutputDecoder(ABC):
    field: ClassVar[str]
    """What a prediction calls its answer."""
    probabilistic: ClassVar[bool] = True
    """Whether a prediction also has the values as `probabilities`, and one as `probability`."""

    names: list[str]
    threshold: float | None = None
    log_target: bool = False
    positive: str | None = None
    """The class that `threshold` is about."""
    floor: float | None = None

    @classmethod
    def of(cls, manifest: ModelManifest) -> Self:
        log_target = manifest.options.get("log_target", False)
        return cls(
            manifest.classes, manifest.threshold, log_target, manifest.positive, manifest.floor
        )

    @abstractmethod
    def activate(self, logits: Floats) -> Floats:
        """The values that are stored and served."""

    @abstractmethod
    def logits_of(self, values: Floats) -> Floats:
        """Logits that `activate` turns into `values`, up to rounding."""

    @abstractmethod
    def predicted(self, values: Floats) -> list[Any]:
        """Each row's `field`."""

    @abstractmethod
    def columns(self, values: Floats) -> dict[str, pa.Array]:
        """The columns of an export, but for `id`."""

    @abstractmethod
    def flip_test(self, new: Self, sample: Floats) -> FlipTest:
        """Against a later version's answers. `sample` is of this one's values."""

    def scores(self, values: Floats, positive: str | None) -> tuple[str, Floats]:
        if positive is None:
            return "greatest probability", values.max(1)
        return f"probability of {positive}", values[:, self.names.index(positive)]

    def shares(self, values: Floats) -> dict[str, float]:
        """Of the rows that get each label."""
        return {}

    def answer_bytes(self) -> int:
        """The most that one row's `field` takes in an export, beyond its values."""
        return 0

    def chosen(self, values: Floats) -> NDArray[np.intp]:
        """For each row, the output that `probability` and an explanation are about."""
        return np.asarray(values.argmax(1))

    def probability(self, values: Floats) -> Floats:
        return np.asarray(values[np.arange(len(values)), self.chosen(values)])

    def _places_in(self, other: Self) -> NDArray[np.intp]:
        """Of each output among those of `other`, or -1."""
        places = {name: place for place, name in enumerate(other.names)}
        return np.array([places.get(name, -1) for name in self.names])

    def _probability_columns(self, values: Floats) -> dict[str, pa.Array]:
        each = zip(self.names, values.T, strict=True)
        return {f"probability_{name}": pa.array(column) for name, column in each}


class ClassDecoder(OutputDecoder):
    field = "label"

    def activate(self, logits: Floats) -> Floats:
        values: Floats = logits - logits.max(1, keepdims=True)
        np.exp(np.maximum(values, LEAST_LOGIT, out=values), out=values)
        values /= values.sum(1, keepdims=True)
        return values

    def chosen(self, values: Floats) -> NDArray[np.intp]:
        """The positive class from the threshold up, and below it the likeliest of the others."""
        if self.threshold is None:
            return super().chosen(values)
        assert self.positive is not None
        ranked, place = values.copy(), self.names.index(self.positive)
        reached = values[:, place] >= np.float32(self.threshold)
        ranked[:, place] = np.where(reached, np.inf, -np.inf)
        return super().chosen(ranked)

    def logits_of(self, values: Floats) -> Floats:
        return np.log(values)

    def predicted(self, values: Floats) -> list[Any]:
        return [self.names[best] for best in self.chosen(values).tolist()]

    def columns(self, values: Floats) -> dict[str, pa.Array]:
        label = pa.array(self.names).take(self.chosen(values))
        best = {"label": label, "probability": pa.array(self.probability(values))}
        return best | self._probability_columns(values)

    def flip_test(self, new: Self, sample: Floats) -> FlipTest:
        places = self._places_in(new)
        return lambda before, after: places[self.chosen(before)] != new.chosen(after)

    def shares(self, values: Floats) -> dict[str, float]:
        counts = np.bincount(self.chosen(values), minlength=len(self.names))
        return dict(zip(self.names, (counts / len(values)).tolist(), strict=True))


class MultilabelDecoder(OutputDecoder):
    field = "labels"

    def activate(self, logits: Floats) -> Floats:
        values: Floats = 1 / (1 + np.exp(-np.clip(logits, LEAST_LOGIT, -LEAST_LOGIT)))
        return values

    def given(self, values: Floats) -> Mask:
        return np.asarray(values >= np.float32(self.threshold))

    def logits_of(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            logits: Floats = np.log(values) - np.log1p(-values)
        return logits.clip(LEAST_LOGIT, -LEAST_LOGIT)

    def predicted(self, values: Floats) -> list[Any]:
        return list(self._labels(values).to_pylist())

    def columns(self, values: Floats) -> dict[str, pa.Array]:
        best = {"labels": self._labels(values), "probability": pa.array(values.max(1))}
        return best | self._probability_columns(values)

    def flip_test(self, new: Self, sample: Floats) -> FlipTest:
        places = self._places_in(new)

        def flipped(before: Floats, after: Floats) -> Mask:
            was, now = self.given(before), new.given(after)
            both = (was[:, places >= 0] & now[:, places[places >= 0]]).sum(1)
            return np.asarray((both != was.sum(1)) | (both != now.sum(1)))

        return flipped

    def shares(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.names, self.given(values).mean(0).tolist(), strict=True))

    def answer_bytes(self) -> int:
        """Every label may reach the threshold. Each is sorted, spelt out and then encoded."""
        return sum(32 + 2 * len(name.encode()) for name in self.names)

    def _labels(self, values: Floats) -> pa.Array:
        """For each row, those that reach the threshold, the likeliest first."""
        rows, places = np.nonzero(self.given(values))
        order = np.lexsort((-values[rows, places], rows))
        starts = np.searchsorted(rows, np.arange(len(values) + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(starts, pa.array(self.names).take(places[order]))


class RegressionDecoder(OutputDecoder):
    field = "value"
    probabilistic = False

    def activate(self, logits: Floats) -> Floats:
        logits = logits if self.floor is None else np.maximum(logits, self.floor)
        return np.expm1(logits) if self.log_target else logits

    def logits_of(self, values: Floats) -> Floats:
        return np.log1p(values) if self.log_target else values

    def predicted(self, values: Floats) -> list[Any]:
        return list(self.columns(values)["value"].to_pylist())

    def columns(self, values: Floats) -> dict[str, pa.Array]:
        flat, width = pa.array(values.ravel()), len(self.names)
        return {"value": flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)}

    def chosen(self, values: Floats) -> NDArray[np.intp]:
        return np.zeros(len(values), np.intp)

    def flip_test(self, new: Self, sample: Floats) -> FlipTest:
        """A value flips when it moves by more than half of a standard deviation."""
        if len(self.names) != len(new.names):
            return all_flipped
        limits = sample.std(0, dtype=np.float64) / 2
        return lambda before, after: np.asarray((np.abs(after - before) > limits).any(1))

    def scores(self, values: Floats, positive: str | None) -> tuple[str, Floats]:
        return "value", values[:, 0]


def output_named(manifest: ModelManifest, label: str) -> int:
    if label not in (names := manifest.classes):
        raise InputError(f"The model has no label {quote(label)}. It has: {list_names(names)}.")
    return names.index(label)
