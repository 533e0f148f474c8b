"""The scale of each feature under `--scale auto`. It keeps the order of a feature's values.

Counts, ages and sums are taken on a log scale. A number, and its means and extremes, are scaled as
the column's encoder learnt. Shares of categories and words stay as they are.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hopline._arrays import Float32s, Float64s, Int64s
from hopline.workers.kinds.linked.features import kernels
from hopline.workers.kinds.linked.features.features import Feature, NoRow, Summary, row_feature
from hopline.workers.kinds.linked.features.selection import Selection
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.tables.encoders.numbers import ScalarEncoder


@dataclass(frozen=True)
class Scaling:
    columns: Int64s
    scales: Float64s

    @classmethod
    def of(cls, selection: Selection) -> Self:
        schema, columns, scales, column = selection.schema, [], [], 0
        for group in selection.groups if schema.scaled else ():
            if scale := _scale_of(schema, group.first):
                columns.append(column)
                scales.append(scale)
            column += group.width
        return cls(np.array(columns, np.int64), np.array(scales, np.float64).reshape(-1, 3))

    def apply(self, values: Float32s) -> Float32s:
        """In place."""
        kernels.rescale(values, self.columns, self.scales)
        return values


def _scale_of(schema: Schema, feature: Feature) -> tuple[float, float, float] | None:
    """The centre, the spread, and the number of spreads past which growth is logarithmic."""
    if not (own := row_feature(schema, feature)):
        return None if isinstance([*feature.levels()][-1].term, NoRow) else (0, 1, 0)
    if own.kind != "number" or not isinstance(encoder := own.encoder, ScalarEncoder):
        return None
    if isinstance(feature.term, Summary) and feature.term.statistic == "sum":
        return 0, encoder.spread, 0
    return encoder.center, encoder.spread, encoder.tail or math.inf
