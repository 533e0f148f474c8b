"""The feature sets of an edge list: a filter of S, applied to the stored X."""

import math
from typing import Any

from hopline.errors import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs import Graph
from hopline.storage.manifests import GraphManifest
from hopline.workers.graphs.outline import Outline
from hopline.workers.propagate.kind import Needs
from hopline.workers.propagate.plan import Sizes, least_bytes
from hopline.workers.propagate.reuse import smooth_from_stored
from hopline.workers.propagate.smoothing import plan_for
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import MIB
from hopline.workers.sparse.formulas import POLYNOMIALS, sections

_MANY_ENTRIES = 1 << 30
"""Stands for the size of an adjacency that has not been built yet."""


def refuse_path_options(spec: PropagationSpec) -> None:
    for option in ("window", "time_step", "max_features"):
        if getattr(spec, option):
            flag = option.replace("_", "-")
            raise InputError(
                f"--{flag} is for linked tables, and this graph is none. Leave it out."
            )


class EdgeListPropagator:
    def effective(self, spec: PropagationSpec, graph: GraphManifest) -> PropagationSpec:
        refuse_path_options(spec)
        idle = set() if graph.directed else {"direction"}
        if not POLYNOMIALS[spec.filter].uses_alpha:
            idle.add("alpha")
        return PropagationSpec(**spec.model_dump(exclude=idle))

    def feature_count(self, graph: Graph, spec: PropagationSpec) -> int:
        return graph.manifest.features * sections(spec)

    def least_needs(self, outline: Outline, spec: PropagationSpec | None) -> Needs:
        refuse_path_options(spec or PropagationSpec())
        sizes = Sizes(outline.nodes, _MANY_ENTRIES, outline.features, weighted=True)
        copies_of_x = 1 + sections(spec) if spec else 1
        return Needs(least_bytes(sizes, spec), sizes.stored_bytes * copies_of_x)

    def estimate(self, context: Context, graph: Graph, spec: PropagationSpec) -> dict[str, Any]:
        plan = plan_for(context, graph, graph.manifest.features, spec)
        return {
            "memory_mib": math.ceil((context.budget.reserved + plan.data_bytes) / MIB),
            "disk_mib": math.ceil(plan.disk_bytes / MIB),
            "tasks": plan.tasks,
        }

    def write(self, context: Context, graph: Graph, spec: PropagationSpec, key: str) -> None:
        plan, prefix = plan_for(context, graph, graph.manifest.features, spec), f"features/{key}"
        written = sum(file.size for file in graph.files.walk(prefix))
        require_disk(graph.files, plan.disk_bytes - written, "propagate this graph")
        shape = graph.manifest.nodes, self.feature_count(graph, spec)
        target = context.store.feature_sets.create_values(key, *shape)
        try:
            work = f"{prefix}/work"
            smooth_from_stored(context, graph, graph.features(), target, spec, plan, work)
        except InputError:
            graph.files.remove(prefix)
            raise
