"""The features that one training has computed, so that it computes none of them twice."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.propagate.kind import PropagateKind
from hopline.workers.propagate.pooling import pool
from hopline.workers.propagate.stage import features_of
from hopline.workers.runtime.context import Context


class _Name(NamedTuple):
    graph: str
    propagation: str
    labelled: bool
    pooling: str | None = None


class FeatureCache:
    """What the store has is read from there. The rest lies under `scratch`."""

    def __init__(self, kind: PropagateKind, scratch: str) -> None:
        self._kind = kind
        self._keys = (f"{scratch}/{number}" for number in count())
        self._found: dict[_Name, tuple[Array, str]] = {}
        """Each array, and the prefix that it was given."""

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
        name = self._name(graph, config.propagation, config.spec.label_features)._replace(
            pooling=how
        )
        return self._once(name, partial(pool, context, values, groups, parts, how))

    def find(self, graph: Graph, config: TrainingConfig) -> Array | None:
        """The values of `config`'s feature set, if they have been computed."""
        found = self._found.get(self._name(graph, config.propagation, config.spec.label_features))
        return found[0] if found else None

    def keep_only(self, graph: Graph, configs: list[TrainingConfig]) -> None:
        """Free the disk of what none of these reads, on `graph` or on a subgraph of it."""
        kept = [self._name(graph, one.propagation, one.spec.label_features) for one in configs]
        for name in list(self._found):
            if name._replace(graph=graph.manifest.data, pooling=None) not in kept:
                graph.files.remove(self._found.pop(name)[1])

    def _propagated(
        self, context: Context, graph: Graph, spec: PropagationSpec, labels: TrainingLabels | None
    ) -> Array:
        def compute(key: str) -> Array:
            base = self._propagated(context, graph, spec, None) if labels else None
            return features_of(context, self._kind, graph, spec, key, labels, base)

        return self._once(self._name(graph, spec, labels is not None), compute)

    def _once(self, name: _Name, compute: Callable[[str], Array]) -> Array:
        if name not in self._found:
            key = next(self._keys)
            self._found[name] = compute(key), key
        return self._found[name][0]

    def _name(self, graph: Graph, spec: PropagationSpec, labelled: bool) -> _Name:
        effective = self._kind.effective(spec, graph.manifest)
        return _Name(graph.manifest.data, effective.model_dump_json(), labelled)
