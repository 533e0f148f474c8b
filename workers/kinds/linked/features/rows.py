"""The rows of a feature set of linked tables, for stored rows or for new ones."""

from functools import lru_cache

from hopline._arrays import Float32s, Int32s
from hopline.specs.propagation import PropagationSpec
from hopline.specs.times import duration_microseconds
from hopline.storage.backends.files import Files
from hopline.storage.graphs.graph import Graph
from hopline.workers.kinds.linked.features.evaluate import Evaluator
from hopline.workers.kinds.linked.features.scaling import Scaling
from hopline.workers.kinds.linked.features.selection import Selection, select_features
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.tables.times import Times


class FeaturePlan:
    """What one set of options makes of one schema."""

    def __init__(self, selection: Selection, time_step: str | None) -> None:
        self.selection, self._scaling, self._time_step = selection, Scaling.of(selection), time_step

    def rounded(self, cutoffs: Times) -> Times:
        return round_down(cutoffs, self._time_step)

    def compute(self, evaluator: Evaluator, rows: Int32s, cutoffs: Times) -> Float32s:
        """For rows of the predicted table."""
        values = evaluator.features(self.selection.blocks, rows, self.rounded(cutoffs))
        return self._scaling.apply(values)


def round_down(cutoffs: Times, step: str | None) -> Times:
    return cutoffs - cutoffs % duration_microseconds(step) if step else cutoffs.copy()


def plan_features(graph: Graph, spec: PropagationSpec) -> FeaturePlan:
    return _plan(graph.files, graph.manifest.data, spec.model_dump_json())


@lru_cache(8)
def _plan(files: Files, data: str, options: str) -> FeaturePlan:
    spec = PropagationSpec.model_validate_json(options)
    return FeaturePlan(select_features(Schema.load(files, data), spec), spec.time_step)
