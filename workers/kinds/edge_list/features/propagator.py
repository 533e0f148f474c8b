"""The feature sets of an edge list: a filter, applied to the stored X."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hopline._arrays import Int64s
from hopline.errors import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.ingest.outline import Outline
from hopline.workers.propagate.joining import Columns, Section, join
from hopline.workers.propagate.kind import (
    CreateArray,
    Footprint,
    LabelPropagator,
    refuse_path_options,
)
from hopline.workers.propagate.label_features import label_sections, minimum_label_bytes
from hopline.workers.propagate.label_means import HOPS as LABEL_HOPS
from hopline.workers.propagate.names import Blocks, filter_names, label_names
from hopline.workers.propagate.plan import MANY_ENTRIES, Plan, Sizes, joining_bytes, minimum_bytes
from hopline.workers.propagate.smoothing import plan_for, smooth
from hopline.workers.propagate.statistics.stage import (
    minimum_statistics_bytes,
    most_columns,
    plan_statistics,
    source_columns,
    write_statistics,
)
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import MIB
from hopline.workers.sparse.formulas import directions, is_linear, kept_hops, sections
from hopline.workers.tables.encoders.fitted import Encoders

_SAME_S = {"normalization", "self_loops", "direction"}


class EdgeListPropagator(LabelPropagator):
    def feature_count(self, graph: Graph, spec: PropagationSpec) -> int:
        if is_linear(spec):
            return graph.manifest.features * sections(spec)
        return source_columns(graph).width(spec)

    def feature_names(self, graph: Graph, spec: PropagationSpec) -> list[str]:
        return [name for block in _names(graph, spec) for name in block]

    def feature_blocks(self, graph: Graph, spec: PropagationSpec) -> Int64s:
        if is_linear(spec):  # its scale was settled at ingest
            return np.zeros(self.feature_count(graph, spec), np.int64)
        sizes = [*map(len, _names(graph, spec))]
        return np.repeat(np.arange(len(sizes)), sizes)

    def footprint(
        self, outline: Outline, spec: PropagationSpec | None, labels: int = 0
    ) -> Footprint:
        refuse_path_options(spec or PropagationSpec())
        sizes = Sizes(outline.nodes, MANY_ENTRIES, outline.features, weighted=True)
        if spec is None:
            return Footprint(minimum_bytes(sizes, spec), sizes.stored_bytes, outline.features)
        if is_linear(spec):
            memory, columns = minimum_bytes(sizes, spec), outline.features * sections(spec)
        else:
            memory, columns = minimum_statistics_bytes(sizes, spec), most_columns(sizes, spec)
        if labels:
            columns += labels * LABEL_HOPS * len(directions(spec))
            label_bytes = minimum_label_bytes(replace(sizes, columns=labels + 1), labels)
            memory = max(memory, label_bytes, joining_bytes(outline.nodes, columns))
        return Footprint(memory, sizes.stored_bytes * (1 + sections(spec)), columns)

    def estimate(self, context: Context, graph: Graph, spec: PropagationSpec) -> dict[str, Any]:
        plan = _plan(context, graph, spec)
        return {
            "memory_mib": context.budget.mib_for(plan.data_bytes),
            "disk_mib": math.ceil(plan.disk_bytes / MIB),
            "tasks": plan.tasks,
        }

    def label_names(self, graph: Graph, spec: PropagationSpec, outputs: list[str]) -> Blocks:
        return label_names(outputs, spec)

    def label_sections(
        self,
        context: Context,
        graph: Graph,
        spec: PropagationSpec,
        labels: TrainingLabels,
        work: str,
    ) -> list[Section]:
        return label_sections(context, graph, spec, labels, work)

    def fill(
        self,
        context: Context,
        graph: Graph,
        spec: PropagationSpec,
        prefix: str,
        create: CreateArray,
    ) -> Array:
        plan, work = _plan(context, graph, spec), f"{prefix}/work"
        written = sum(file.size for file in graph.files.walk(prefix))
        require_disk(graph.files, plan.disk_bytes - written, "propagate this graph")
        target = create(graph.manifest.nodes, self.feature_count(graph, spec))
        try:
            if is_linear(spec):
                _smooth_from_stored(context, graph, spec, target, work)
            else:
                write_statistics(context, graph, spec, target, work)
        except InputError:
            graph.files.remove(prefix)
            raise
        return target


def _names(graph: Graph, spec: PropagationSpec) -> Blocks:
    return filter_names(Encoders.load(graph.files, graph.manifest.data), spec)


def _plan(context: Context, graph: Graph, spec: PropagationSpec) -> Plan:
    if is_linear(spec):
        return plan_for(context, graph, graph.manifest.features, spec)
    return plan_statistics(context, graph, spec)


def _smooth_from_stored(
    context: Context, graph: Graph, spec: PropagationSpec, target: Array, work: str
) -> None:
    """As `smooth` of X, from any hops that the store has in feature sets of the same S."""
    x, known = graph.features(), _stored_hops(context, graph, spec)
    if not known:
        smooth(context, graph, x, target, spec, work)
        return
    known[0] = x
    wanted = kept_hops(spec)
    for hop in (hop for hop in wanted if hop not in known):
        start = max(earlier for earlier in known if earlier < hop)
        source = known[start]
        if isinstance(source, Columns):
            require_disk(graph.files, 2 * x.stored_bytes, "propagate this graph")
            source = x.like(f"{work}/hop-{start}")
            join(context, [known[start]], source)
        rest = spec.model_copy(update={"filter": "power", "hops": hop - start})
        known[hop] = out = x.like(f"{work}/hop-{hop}") if len(wanted) > 1 else target
        # Hops are numbered from the start, which may differ from an earlier attempt's.
        smooth(context, graph, source, out, rest, f"{work}/from-{start}")
    if known[spec.hops] is not target:
        join(context, [known[hop] for hop in wanted], target)


def _stored_hops(
    context: Context, graph: Graph, spec: PropagationSpec
) -> dict[int, Array | Columns]:
    """Those from 1 to K. The other filters add X at each step, and can't start from a hop.

    Half precision is neither source nor result, as its error is bounded for one pass from X.
    """
    powers, stacked = dict[int, Array](), dict[int, Columns]()
    width, same = graph.manifest.features, spec.model_dump(include=_SAME_S).items()
    if spec.filter not in ("power", "stack") or spec.direction == "both" or spec.precision:
        return {}
    for found in context.store.feature_sets.of_graph(graph):
        other = found.manifest.propagation
        if "precision" in other or not other.items() >= same:
            continue
        if other["filter"] == "power":
            powers[other["hops"]] = found.values()
        elif other["filter"] == "stack":
            values = found.values()
            for hop in range(other["hops"] + 1):
                stacked[hop] = Columns(values, slice(hop * width, (hop + 1) * width))
    return {hop: array for hop, array in (stacked | powers).items() if 0 < hop <= spec.hops}
