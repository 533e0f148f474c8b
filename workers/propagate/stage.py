"""The propagate stage: from a stored graph to a feature set, planned, resumable and reused."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from hopline.errors import DamagedStoreError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays import Array
from hopline.storage.feature_sets import FeatureSet, feature_set_key
from hopline.storage.graphs import Graph
from hopline.storage.manifests import FeatureSetManifest, GraphManifest
from hopline.storage.summaries import feature_set_summary
from hopline.workers.propagate.kinds import PROPAGATORS
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import MIB


@dataclass(frozen=True)
class Propagated:
    feature_set: FeatureSet
    reused: bool

    def summary(self) -> dict[str, Any]:
        return feature_set_summary(self.feature_set) | {"reused": self.reused}


def propagate(context: Context, graph: Graph, spec: PropagationSpec) -> Propagated:
    """The feature set that `spec` gives on `graph`, computed unless the store has it."""
    manifest, feature_sets = graph.manifest, context.store.feature_sets
    spec = effective(spec, manifest)
    key = feature_set_key(manifest.digest, spec.model_dump())
    if found := feature_sets.find(key):
        _check_whole(context, found.values())
        return Propagated(found, reused=True)

    columns = feature_count(graph, spec)
    try:
        PROPAGATORS[manifest.kind].write(context, graph, spec, key)
    except (DamagedStoreError, FileNotFoundError):
        # Another run of the same work may have finished first, and cleared the hops they shared.
        if not feature_sets.find(key):
            raise
    described = FeatureSetManifest(
        key=key,
        graph_digest=manifest.digest,
        nodes=manifest.nodes,
        columns=columns,
        propagation=spec.model_dump(),
    )
    published = feature_sets.publish(described, graph)
    graph.files.remove(f"features/{key}/work")
    return Propagated(published, reused=False)


def stored(context: Context, graph: Graph, spec: PropagationSpec) -> FeatureSet | None:
    spec = effective(spec, graph.manifest)
    return context.store.feature_sets.find(
        feature_set_key(graph.manifest.digest, spec.model_dump())
    )


def estimate(context: Context, graph: Graph, spec: PropagationSpec) -> dict[str, Any]:
    propagator = PROPAGATORS[graph.manifest.kind]
    projected = propagator.estimate(context, graph, effective(spec, graph.manifest))
    return projected | {"budget_mib": context.budget.total // MIB}


def feature_count(graph: Graph, spec: PropagationSpec) -> int:
    """The columns of the feature set. A kind of graph that has no feature sets is refused."""
    return PROPAGATORS[graph.manifest.kind].feature_count(graph, spec)


def effective(spec: PropagationSpec, graph: GraphManifest) -> PropagationSpec:
    """`spec` with the options that change nothing at their defaults, so that results are shared."""
    return PROPAGATORS[graph.kind].effective(spec, graph)


def _check_whole(context: Context, values: Array) -> None:
    """A result is handed out again only if every chunk is still what was written."""
    work = [partial(_check_panel, values, panel) for panel in range(values.grid[1])]
    context.run("Checking stored features", work)


def _check_panel(values: Array, panel: int) -> None:
    for block in range(values.grid[0]):
        values.read_chunk((block, panel))
