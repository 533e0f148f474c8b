"""The rows of a feature set of linked tables, for stored rows or for new ones.

Under `--scale auto`, counts, ages and sums are taken on a log scale. A number, and its means and
extremes, are scaled as the column's encoder learnt. Shares of categories and words stay as they
are. Each scale keeps the order of a feature's values.
"""

import math
from functools import lru_cache

import numpy as np

from hopline._arrays import Float32s, Int32s
from hopline.specs.propagation import PropagationSpec
from hopline.specs.times import duration_microseconds
from hopline.storage.backends.files import Files
from hopline.storage.graphs.graph import Graph
from hopline.workers.kinds.linked.features import kernels
from hopline.workers.kinds.linked.features.evaluate import Evaluator
from hopline.workers.kinds.linked.features.features import Feature, NoRow, Summary, row_feature
from hopline.workers.kinds.linked.features.selection import Selection, select_features
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.tables.encoders.numbers import ScalarEncoder
from hopline.workers.tables.times import Times


class FeaturePlan:
    """What one set of options makes of one schema."""

    def __init__(self, selection: Selection, time_step: str | None) -> None:
        self.selection, self._time_step = selection, time_step
        schema, scales, column = selection.schema, {}, 0
        for group in selection.groups if schema.scaled else ():
            if scale := _scale_of(schema, group.first):
                scales[column] = scale
            column += group.width
        self._scaled_columns = np.array([*scales], np.int64)
        self._scales = np.array([*scales.values()], np.float64).reshape(-1, 3)

    def rounded(self, cutoffs: Times) -> Times:
        return round_down(cutoffs, self._time_step)

    def compute(self, evaluator: Evaluator, rows: Int32s, cutoffs: Times) -> Float32s:
        """For rows of the predicted table."""
        values = evaluator.features(self.selection.blocks, rows, self.rounded(cutoffs))
        kernels.rescale(values, self._scaled_columns, self._scales)
        return values


def round_down(cutoffs: Times, step: str | None) -> Times:
    return cutoffs - cutoffs % duration_microseconds(step) if step else cutoffs.copy()


def plan_features(graph: Graph, spec: PropagationSpec) -> FeaturePlan:
    return _plan(graph.files, graph.manifest.data, spec.model_dump_json())


@lru_cache(8)
def _plan(files: Files, data: str, options: str) -> FeaturePlan:
    spec = PropagationSpec.model_validate_json(options)
    return FeaturePlan(select_features(Schema.load(files, data), spec), spec.time_step)


def _scale_of(schema: Schema, feature: Feature) -> tuple[float, float, float] | None:
    """The centre, the spread, and the number of spreads past which growth is logarithmic."""
    if not (own := row_feature(schema, feature)):
        return None if isinstance([*feature.levels()][-1].term, NoRow) else (0, 1, 0)
    if own.kind != "number" or not isinstance(encoder := own.encoder, ScalarEncoder):
        return None
    if isinstance(feature.term, Summary) and feature.term.statistic == "sum":
        return 0, encoder.spread, 0
    return encoder.center, encoder.spread, encoder.tail or math.inf
