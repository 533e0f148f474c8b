"""What a model's outputs mean under each task: in an answer, and in an export."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline.storage.manifests import ModelManifest

Values = NDArray[np.floating[Any]]
"""A row for each node, and a column for each output."""

LEAST_LOGIT = -60.0
"""Relative to the greatest. Smaller ones give denormal numbers, which are very slow."""


@dataclass(frozen=True)
class OutputDecoder(ABC):
    field: ClassVar[str]
    """What a prediction calls its verdict."""
    probabilistic: ClassVar[bool] = True
    """Whether a prediction also has the values as `probabilities`, and the greatest alone."""

    names: list[str]
    threshold: float | None = None
    log_target: bool = False

    @abstractmethod
    def activate(self, logits: Values) -> Values:
        """The values that are stored and served."""

    @abstractmethod
    def predicted(self, values: Values) -> list[Any]:
        """Each row's `field`."""

    @abstractmethod
    def columns(self, values: Values) -> dict[str, pa.Array]:
        """The columns of an export, but for `id`."""

    def explained(self, row: Values) -> int:
        """The output that an explanation is about, unless another is asked for."""
        return int(np.argmax(row))

    def _probability_columns(self, values: Values) -> dict[str, pa.Array]:
        each = zip(self.names, values.T, strict=True)
        return {f"probability_{name}": pa.array(column) for name, column in each}


class ClassDecoder(OutputDecoder):
    field = "label"

    def activate(self, logits: Values) -> Values:
        values: Values = logits - logits.max(1, keepdims=True)
        np.exp(np.maximum(values, LEAST_LOGIT, out=values), out=values)
        values /= values.sum(1, keepdims=True)
        return values

    def predicted(self, values: Values) -> list[Any]:
        return [self.names[best] for best in values.argmax(1).tolist()]

    def columns(self, values: Values) -> dict[str, pa.Array]:
        label = pa.array(self.names).take(values.argmax(1))
        best = {"label": label, "probability": pa.array(values.max(1))}
        return best | self._probability_columns(values)


class MultilabelDecoder(OutputDecoder):
    field = "labels"

    def activate(self, logits: Values) -> Values:
        values: Values = 1 / (1 + np.exp(-np.clip(logits, LEAST_LOGIT, -LEAST_LOGIT)))
        return values

    def predicted(self, values: Values) -> list[Any]:
        return list(self._labels(values).to_pylist())

    def columns(self, values: Values) -> dict[str, pa.Array]:
        best = {"labels": self._labels(values), "probability": pa.array(values.max(1))}
        return best | self._probability_columns(values)

    def _labels(self, values: Values) -> pa.Array:
        """For each row, those that reach the threshold, the likeliest first."""
        rows, places = np.nonzero(values >= np.float32(self.threshold))
        order = np.lexsort((-values[rows, places], rows))
        starts = np.searchsorted(rows, np.arange(len(values) + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(starts, pa.array(self.names).take(places[order]))


class RegressionDecoder(OutputDecoder):
    field = "value"
    probabilistic = False

    def activate(self, logits: Values) -> Values:
        return np.expm1(logits) if self.log_target else logits

    def predicted(self, values: Values) -> list[Any]:
        return list(self.columns(values)["value"].to_pylist())

    def columns(self, values: Values) -> dict[str, pa.Array]:
        flat, width = pa.array(values.ravel()), len(self.names)
        return {"value": flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)}

    def explained(self, row: Values) -> int:
        return 0


DECODERS: dict[str, type[OutputDecoder]] = {
    "classification": ClassDecoder,
    "multilabel": MultilabelDecoder,
    "regression": RegressionDecoder,
}


def decoder_of(manifest: ModelManifest) -> OutputDecoder:
    log_target = manifest.options.get("log_target", False)
    return DECODERS[manifest.task](manifest.classes, manifest.threshold, log_target)
