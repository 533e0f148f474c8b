"""The propagate stage: from a stored graph to a feature set, planned, resumable and reused."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from hopline._arrays import Int64s
from hopline.errors import DamagedStoreError, InputError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.halves import create_matrix, stored_parts
from hopline.storage.graphs.feature_sets import FeatureSet, feature_set_key, stores_half
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import FeatureSetManifest
from hopline.storage.models.training_labels import TrainingLabels
from hopline.storage.summaries import feature_set_summary
from hopline.workers.propagate.joining import join
from hopline.workers.propagate.kind import CreateArray, LabelPropagator, PropagateKind, Propagator
from hopline.workers.propagate.names import Blocks, distinct
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import MIB


@dataclass(frozen=True)
class Propagated:
    feature_set: FeatureSet
    reused: bool

    def summary(self) -> dict[str, Any]:
        return feature_set_summary(self.feature_set) | {"reused": self.reused}


def propagate(
    context: Context,
    kind: PropagateKind,
    graph: Graph,
    spec: PropagationSpec,
    labels: TrainingLabels | None = None,
    computed: Array | None = None,
) -> Propagated:
    """The feature set that `spec` gives on `graph`, computed unless the store has it.

    With `labels`, their label features follow the filter's columns. `computed` is the same values
    from `features_of`, if the caller has them.
    """
    manifest, feature_sets = graph.manifest, context.store.feature_sets
    spec = kind.effective(spec, manifest)
    recipe = _recipe(graph, spec, labels)
    key = feature_set_key(manifest.digest, recipe)
    if found := feature_sets.claim(key):
        _check_whole(context, found.values())
        return Propagated(found, reused=True)

    columns, work = feature_count(kind, graph, spec, labels), f"features/{key}/work"
    create = partial(feature_sets.create_values, key, half=stores_half(recipe))
    try:
        if computed:
            _copy(computed, create(manifest.nodes, columns))
        elif labels:
            base = propagate(context, kind, graph, spec).feature_set.values()
            _add_labels(context, kind, graph, spec, labels, base, create, work)
        else:
            propagator_of(kind, graph).fill(context, graph, spec, f"features/{key}", create)
    except (DamagedStoreError, FileNotFoundError):
        # Another run of the same work may have finished first, and cleared the hops they shared.
        if not feature_sets.find(key):
            raise
    described = FeatureSetManifest(
        key=key,
        graph_digest=manifest.digest,
        nodes=manifest.nodes,
        columns=columns,
        propagation=recipe,
    )
    published = feature_sets.publish(described, graph)
    graph.files.remove(work)
    return Propagated(published, reused=False)


def features_of(
    context: Context,
    kind: PropagateKind,
    graph: Graph,
    spec: PropagationSpec,
    key: str,
    labels: TrainingLabels | None = None,
    base: Array | None = None,
) -> Array:
    """A stored feature set's values, or else the same under `key`, which the caller removes.

    `base` is the values without label features, if the caller has them.
    """
    spec = kind.effective(spec, graph.manifest)
    if found := stored(context, kind, graph, spec, labels):
        return found.values()
    half = stores_half(_recipe(graph, spec, labels))
    create = partial(create_matrix, graph.files, f"{key}/values", half=half)
    if labels:
        base = base or features_of(context, kind, graph, spec, f"{key}/work/base")
        values = _add_labels(context, kind, graph, spec, labels, base, create, f"{key}/work")
    else:
        values = base or propagator_of(kind, graph).fill(context, graph, spec, key, create)
    graph.files.remove(f"{key}/work")
    return values


def stored(
    context: Context,
    kind: PropagateKind,
    graph: Graph,
    spec: PropagationSpec,
    labels: TrainingLabels | None = None,
) -> FeatureSet | None:
    recipe = _recipe(graph, kind.effective(spec, graph.manifest), labels)
    return context.store.feature_sets.find(feature_set_key(graph.manifest.digest, recipe))


def estimate(
    context: Context, kind: PropagateKind, graph: Graph, spec: PropagationSpec
) -> dict[str, Any]:
    propagator = propagator_of(kind, graph)
    projected = propagator.estimate(context, graph, kind.effective(spec, graph.manifest))
    return projected | {"budget_mib": context.budget.total // MIB}


def feature_count(
    kind: PropagateKind, graph: Graph, spec: PropagationSpec, labels: TrainingLabels | None = None
) -> int:
    """The columns of the feature set. A kind of graph that has no feature sets is refused."""
    spec = kind.effective(spec, graph.manifest)
    own = propagator_of(kind, graph).feature_count(graph, spec)
    return own + sum(map(len, _label_blocks(kind, graph, spec, labels)))


def feature_names(
    kind: PropagateKind, graph: Graph, spec: PropagationSpec, labels: TrainingLabels | None = None
) -> list[str]:
    """A distinct name for each column of the feature set."""
    spec = kind.effective(spec, graph.manifest)
    own = propagator_of(kind, graph).feature_names(graph, spec)
    return distinct(chain(own, *_label_blocks(kind, graph, spec, labels)))


def feature_blocks(
    kind: PropagateKind, graph: Graph, spec: PropagationSpec, labels: TrainingLabels | None = None
) -> Int64s:
    """A number for each column. One statistic of one column of the input has one number."""
    spec = kind.effective(spec, graph.manifest)
    own = propagator_of(kind, graph).feature_blocks(graph, spec)
    sizes = np.array([*map(len, _label_blocks(kind, graph, spec, labels))], np.int64)
    return np.append(own, np.repeat(own.max() + 1 + np.arange(len(sizes)), sizes))


def feature_warnings(kind: PropagateKind, graph: Graph, spec: PropagationSpec) -> list[str]:
    propagator = kind.propagator
    return propagator.warnings(graph, kind.effective(spec, graph.manifest)) if propagator else []


def precision_warnings(asked: PropagationSpec, used: dict[str, Any]) -> list[str]:
    """`used` is the propagation as a manifest has it."""
    if asked.precision != "half" or used.get("precision") == "half":
        return []
    return [
        "The features are in single precision. --precision half applies only where a linear head "
        "or an MLP reads an edge list's smoothed features."
    ]


def propagator_of(kind: PropagateKind, graph: Graph) -> Propagator:
    if propagator := kind.propagator:
        return propagator
    raise InputError(
        f"The graph {graph.manifest.name!r} is of {kind.noun}, so it has no feature sets to store. "
        "Use train on it."
    )


def _label_propagator(kind: PropagateKind) -> LabelPropagator:
    if isinstance(propagator := kind.propagator, LabelPropagator):
        return propagator
    raise InputError(f"--label-features can't be used on {kind.noun}. Leave it out.")


def _recipe(graph: Graph, spec: PropagationSpec, labels: TrainingLabels | None) -> dict[str, Any]:
    """What a feature set's key and manifest say of how it was made."""
    if not labels:
        return spec.model_dump()
    # Under another filter's name, it is never taken for a stored hop of X.
    return spec.model_dump() | {"filter": f"{spec.filter}+labels", "labels": labels.digest(graph)}


def _label_blocks(
    kind: PropagateKind, graph: Graph, spec: PropagationSpec, labels: TrainingLabels | None
) -> Blocks:
    return _label_propagator(kind).label_names(graph, spec, labels.names) if labels else []


def _add_labels(
    context: Context,
    kind: PropagateKind,
    graph: Graph,
    spec: PropagationSpec,
    labels: TrainingLabels,
    base: Array,
    create: CreateArray,
    work: str,
) -> Array:
    shape = graph.manifest.nodes, feature_count(kind, graph, spec, labels)
    require_disk(graph.files, 4 * shape[0] * shape[1], "store the label features")
    target = create(*shape)
    sections = _label_propagator(kind).label_sections(context, graph, spec, labels, work)
    join(context, [base, *sections], target)
    return target


def _copy(source: Array, target: Array) -> None:
    for old, new in zip(stored_parts(source), stored_parts(target), strict=True):
        for index in new.indices():
            if not new.keep_if_whole(index):
                new.files.copy(old.chunk_key(index), new.chunk_key(index))


def _check_whole(context: Context, values: Array) -> None:
    """A result is handed out again only if every chunk is still what was written."""
    work = [partial(_check_panel, values, panel) for panel in range(values.grid[1])]
    context.run("Checking stored features", work)


def _check_panel(values: Array, panel: int) -> None:
    for block in range(values.grid[0]):
        values.read_chunk((block, panel))
