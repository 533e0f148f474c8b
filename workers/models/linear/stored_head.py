"""A stored model that maps one row of propagated features to its logits, without torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Protocol, Self, TypeVar

import numpy as np

from hopline._arrays import Floats
from hopline.storage.models.model import Model

T = TypeVar("T")

LEAST_LENGTH = 1e-12
"""A shorter row is divided by this, so that one of zeros stays as it is."""


def layers_of(weights: Mapping[str, T]) -> list[tuple[T, T]]:
    """A head's arrays are `weight` and `bias`, then `weight2` and `bias2`, and so on."""
    later = takewhile(lambda number: f"weight{number}" in weights, count(2))
    return [(weights[f"weight{end}"], weights[f"bias{end}"]) for end in ("", *later)]


class RowModel(Protocol):
    """What `score` and `explain` need of a stored model. Missing values in a row are NaN."""

    @property
    def why_not_explainable(self) -> str | None: ...

    def logits(self, rows: Floats) -> Floats: ...

    def contributions(self, row: Floats, output: int) -> tuple[Floats, float]:
        """Each column's share of one logit, and the bias, which add up to it."""


@dataclass(frozen=True)
class Head:
    """A linear head, or one with hidden layers."""

    layers: list[tuple[Floats, Floats]]
    """Each weight, of shape (inputs, outputs), with its bias. There is a ReLU between them, and
    the last has the calibration folded in."""
    unit_rows: bool = False
    """Whether a row is first divided by its length. It then can't be projected before the hops."""
    fill: Floats | None = None
    """What stands in for a missing value in each column, where the features can have any."""

    @classmethod
    def of(cls, model: Model) -> Self:
        manifest = model.manifest
        weights = model.weights()
        *first, (weight, bias) = layers_of(weights)
        bias = bias / manifest.temperature + np.array(manifest.offsets or 0, np.float32)
        unit_rows = manifest.options.get("unit_rows", False)
        return cls([*first, (weight / manifest.temperature, bias)], unit_rows, weights.get("fill"))

    @property
    def linear(self) -> bool:
        return len(self.layers) == 1

    @property
    def why_not_explainable(self) -> str | None:
        return None if self.linear else "has hidden layers"

    def logits(self, rows: Floats) -> Floats:
        rows = self._filled(rows)
        projected = rows @ self.layers[0][0]
        return self.finish(projected / self.lengths(rows) if self.unit_rows else projected)

    def contributions(self, row: Floats, output: int) -> tuple[Floats, float]:
        """With a hidden layer they are integrated gradients, from the row of `fill` or zeros."""
        rows = self._filled(row.reshape(1, -1)).astype(np.float64)
        rows, (first, offset) = rows / self.lengths(rows), self.layers[0]
        if self.linear:
            return rows[0] * first[:, output], float(offset[output])
        _, (second, bias) = self.layers
        origin = np.zeros_like(rows) if self.fill is None else self.fill[None]
        start, end = np.concatenate([origin, rows]) @ first + offset
        # On the straight way from one to the other, each unit is on for this share.
        rise = np.maximum(end, 0) - np.maximum(start, 0)
        on = np.divide(rise, end - start, np.zeros_like(rise), where=end != start)
        slopes = first @ (on * second[:, output])
        at_origin = np.maximum(start, 0) @ second[:, output] + bias[output]
        return (rows - origin)[0] * slopes, float(at_origin)

    def lengths(self, rows: Floats) -> Floats:
        """What each whole row of propagated features is divided by, as a column."""
        if not self.unit_rows:
            return np.ones((len(rows), 1), rows.dtype)
        return np.asarray(np.linalg.norm(rows, axis=1, keepdims=True).clip(LEAST_LENGTH))

    def finish(self, projected: Floats) -> Floats:
        """The logits of rows that have been multiplied by the first weight."""
        values = projected + self.layers[0][1]
        for weight, bias in self.layers[1:]:
            values = np.maximum(values, 0) @ weight + bias
        return values

    def _filled(self, rows: Floats) -> Floats:
        return rows if self.fill is None else np.where(np.isnan(rows), self.fill, rows)
