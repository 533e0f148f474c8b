"""The propagate stage: from a stored graph to a feature set, planned, resumable and reused."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from hopline.errors import DamagedStoreError, InputError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays import Array
from hopline.storage.feature_sets import FeatureSet, feature_set_key
from hopline.storage.graphs import Graph
from hopline.storage.manifests import FeatureSetManifest, GraphManifest
from hopline.storage.summaries import feature_set_summary
from hopline.workers.propagate.reuse import smooth_from_stored
from hopline.workers.propagate.smoothing import plan_for
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import MIB
from hopline.workers.sparse.formulas import result_parts


@dataclass(frozen=True)
class Propagated:
    feature_set: FeatureSet
    reused: bool

    def summary(self) -> dict[str, Any]:
        return feature_set_summary(self.feature_set) | {"reused": self.reused}


def propagate(context: Context, graph: Graph, spec: PropagationSpec) -> Propagated:
    """The feature set that `spec` gives on `graph`, computed unless the store has it."""
    manifest, feature_sets = graph.manifest, context.store.feature_sets
    require_features(manifest)
    spec = effective(spec, manifest)
    key = feature_set_key(manifest.digest, spec.model_dump())
    if found := feature_sets.find(key):
        _check_whole(context, found.values())
        return Propagated(found, reused=True)

    plan = plan_for(context, graph, manifest.features, spec)
    prefix, columns = f"features/{key}", manifest.features * result_parts(spec)
    written = sum(file.size for file in graph.files.walk(prefix))
    require_disk(graph.files, plan.disk_bytes - written, "propagate this graph")
    target = feature_sets.create_values(key, manifest.nodes, columns)
    try:
        smooth_from_stored(context, graph, graph.features(), target, spec, plan, f"{prefix}/work")
    except InputError:
        graph.files.remove(prefix)
        raise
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
    graph.files.remove(f"{prefix}/work")
    return Propagated(published, reused=False)


def stored(context: Context, graph: Graph, spec: PropagationSpec) -> FeatureSet | None:
    spec = effective(spec, graph.manifest)
    return context.store.feature_sets.find(
        feature_set_key(graph.manifest.digest, spec.model_dump())
    )


def estimate(context: Context, graph: Graph, spec: PropagationSpec) -> dict[str, Any]:
    require_features(graph.manifest)
    plan = plan_for(context, graph, graph.manifest.features, effective(spec, graph.manifest))
    return {
        "memory_mib": math.ceil((context.budget.reserved + plan.data_bytes) / MIB),
        "disk_mib": math.ceil(plan.disk_bytes / MIB),
        "tasks": plan.tasks,
        "budget_mib": context.budget.total // MIB,
    }


def require_features(graph: GraphManifest) -> None:
    if graph.kind != "tables":
        raise InputError(
            f"The graph {graph.name!r} is of {graph.kind}, so X is the identity and S^K X is never "
            "stored. Use train or compare on it."
        )


def effective(spec: PropagationSpec, graph: GraphManifest) -> PropagationSpec:
    """`spec` with the options that change nothing at their defaults, so that results are shared."""
    idle = set() if graph.directed else {"direction"}
    if spec.filter in ("power", "stack"):
        idle.add("alpha")
    return PropagationSpec(**spec.model_dump(exclude=idle))


def _check_whole(context: Context, values: Array) -> None:
    """A result is handed out again only if every chunk is still what was written."""
    work = [partial(_check_panel, values, panel) for panel in range(values.grid[1])]
    context.run("Checking stored features", work)


def _check_panel(values: Array, panel: int) -> None:
    for block in range(values.grid[0]):
        values.read_chunk((block, panel))
