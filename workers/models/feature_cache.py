"""The features that one training has computed, so that it computes none of them twice."""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import count

from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays import Array
from hopline.storage.graphs import Graph
from hopline.storage.training_labels import TrainingLabels
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.propagate.pooling import pool
from hopline.workers.propagate.stage import effective, features_of
from hopline.workers.runtime.context import Context


class FeatureCache:
    """What the store has is read from there. The rest lies under `scratch`."""

    def __init__(self, scratch: str) -> None:
        self._keys = (f"{scratch}/{number}" for number in count())
        self._arrays: dict[Hashable, Array] = {}

    def features(
        self,
        context: Context,
        graph: Graph,
        config: TrainingConfig,
        parts: list[str],
        labels: TrainingLabels | None,
    ) -> Array:
        """What `config`'s model reads."""
        if config.propagates:
            values = self._propagated(context, graph, config.propagation, labels)
        else:
            values = config.model_type.raw_input(graph)
        if not (groups := graph.groups()):
            return values
        how = config.spec.pooling or "mean"
        return self._once((values.key, how), partial(pool, context, values, groups, parts, how))

    def find(self, graph: Graph, config: TrainingConfig) -> Array | None:
        """The values of `config`'s feature set, if they have been computed."""
        return self._arrays.get(_name(graph, config.propagation, config.spec.label_features))

    def _propagated(
        self, context: Context, graph: Graph, spec: PropagationSpec, labels: TrainingLabels | None
    ) -> Array:
        def compute(key: str) -> Array:
            base = self._propagated(context, graph, spec, None) if labels else None
            return features_of(context, graph, spec, key, labels, base)

        return self._once(_name(graph, spec, labels is not None), compute)

    def _once(self, name: Hashable, compute: Callable[[str], Array]) -> Array:
        if name not in self._arrays:
            self._arrays[name] = compute(next(self._keys))
        return self._arrays[name]


def _name(graph: Graph, spec: PropagationSpec, labelled: bool) -> Hashable:
    return graph.manifest.data, effective(spec, graph.manifest).model_dump_json(), labelled
