"""Planning and storing the feature sets of linked tables. A task computes some blocks of rows."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hopline._arrays import Int64s
from hopline.errors import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import block_rows, create_panels
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.ingest.outline import Outline
from hopline.workers.kinds.linked.features.cost import VALUES_A_SECOND, Cost
from hopline.workers.kinds.linked.features.evaluate import WORK_BYTES, Evaluator
from hopline.workers.kinds.linked.features.label_walks import (
    LabelWalks,
    label_path_names,
    label_paths,
)
from hopline.workers.kinds.linked.features.rows import FeaturePlan, plan_features, round_down
from hopline.workers.kinds.linked.features.selection import most_features
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.stored import StoredTables, take
from hopline.workers.propagate.joining import Columns, Section
from hopline.workers.propagate.kind import CreateArray, Footprint, LabelPropagator
from hopline.workers.propagate.names import Blocks
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import MIB, Need

SLOW_SECONDS = 300
"""Of one core. A run that is projected to take longer says so before it starts."""
HOPELESS_SECONDS = 24 * 3600
_MOST_REMEMBERED = 256 * MIB
_TASKS_A_THREAD = 4

log = logging.getLogger("hopline")
_LABEL_TASK_BYTES = 8 * WORK_BYTES


@dataclass(frozen=True)
class _Projection:
    plan: FeaturePlan
    work: Counter[str]
    seconds: float
    seconds_by_day: float
    """With --time-step 1d."""


class LinkedPropagator(LabelPropagator):
    def feature_count(self, graph: Graph, spec: PropagationSpec) -> int:
        return plan_features(graph, spec).selection.width

    def feature_names(self, graph: Graph, spec: PropagationSpec) -> list[str]:
        return plan_features(graph, spec).selection.names

    def feature_blocks(self, graph: Graph, spec: PropagationSpec) -> Int64s:
        return plan_features(graph, spec).selection.group_numbers()

    def footprint(
        self, outline: Outline, spec: PropagationSpec | None, labels: int = 0
    ) -> Footprint:
        assert outline.stored_at is not None
        spec, schema = spec or PropagationSpec(), Schema.load(*outline.stored_at)
        memory, columns = _task_bytes(spec), most_features(schema, spec)
        if labels:
            columns += sum(map(len, label_path_names(schema, [""] * labels)))
            memory = max(memory, _LABEL_TASK_BYTES)
        return Footprint(memory, 0, columns)

    def estimate(self, context: Context, graph: Graph, spec: PropagationSpec) -> dict[str, Any]:
        projected, rows = _project(graph, spec), graph.manifest.nodes
        selection, (at_once, remembered) = projected.plan.selection, _share_memory(context, spec)
        widths, blocks = selection.widths(), -(-rows // block_rows(rows, selection.width))
        held = min(at_once, blocks) * (_task_bytes(spec) + remembered)
        return {
            "memory_mib": context.budget.mib_for(held),
            "disk_mib": math.ceil(4 * rows * selection.width / MIB),
            "tasks": _count_tasks(context, blocks),
            "columns": selection.width,
            "max_features": selection.limit,
            "cpu_seconds": round(projected.seconds, 1),
            "paths": [
                {"path": path, "features": widths[path], "left_out": selection.left_out[path]}
                | {"work": projected.work[path]}
                for path in sorted(widths.keys() | selection.left_out.keys())
            ],
            "warnings": [*_slow_warnings(projected, spec), *self.warnings(graph, spec)],
        }

    def warnings(self, graph: Graph, spec: PropagationSpec) -> list[str]:
        selection = plan_features(graph, spec).selection
        if not selection.left_out and selection.complete:
            return []
        return [
            f"{'' if selection.complete else 'More than '}{selection.left_out.total():,} features "
            f"were left out to keep to --max-features {selection.limit}. "
            "hopline estimate lists them."
        ]

    def fill(
        self,
        context: Context,
        graph: Graph,
        spec: PropagationSpec,
        prefix: str,
        create: CreateArray,
    ) -> Array:
        target = create(*_admit(context, graph, spec, prefix))
        at_once, remembered = _share_memory(context, spec)
        runs = np.array_split(np.arange(target.grid[0]), _count_tasks(context, target.grid[0]))
        fill = partial(_fill_blocks, graph, spec, target, remembered)
        context.run("Following paths", [partial(fill, run.tolist()) for run in runs], at_once)
        return target

    def label_names(self, graph: Graph, spec: PropagationSpec, outputs: list[str]) -> Blocks:
        return label_path_names(plan_features(graph, spec).selection.schema, outputs)

    def label_sections(
        self,
        context: Context,
        graph: Graph,
        spec: PropagationSpec,
        labels: TrainingLabels,
        work: str,
    ) -> list[Section]:
        files, paths = graph.files, label_paths(Schema.load(graph.files, graph.manifest.data))
        width = len(paths) * len(labels.names)
        target = create_panels(files, f"{work}/means", graph.manifest.nodes, width)
        # The tasks read the labels from the store, as they may be many.
        with context.store.scratch() as scratch:
            labels.save(files, scratch)
            arrays.save(files, f"{scratch}/places", labels.places(graph))
            fill = partial(_fill_labels, graph, spec.time_step, scratch, target)
            tasks = [partial(fill, block) for block in range(target.grid[0])]
            context.run("Label features", tasks, Need(_LABEL_TASK_BYTES))
        return [Columns.of(target)]


def _admit(context: Context, graph: Graph, spec: PropagationSpec, key: str) -> tuple[int, int]:
    """The feature set's shape, unless there is too little time, memory or disk for it."""
    projected = _project(graph, spec)
    for warning in _slow_warnings(projected, spec):
        if projected.seconds > HOPELESS_SECONDS and not spec.time_step and _step_helps(projected):
            raise InputError(f"{warning} To run it as it is, give --time-step 1s.")
        log.warning("Warning: %s", warning)
    _share_memory(context, spec)
    shape = graph.manifest.nodes, projected.plan.selection.width
    written = sum(file.size for file in graph.files.walk(key))
    remedy = "give fewer --max-features"
    require_disk(graph.files, 4 * math.prod(shape) - written, "store these features", remedy)
    return shape


def _fill_blocks(
    graph: Graph, spec: PropagationSpec, target: Array, remembered: int, blocks: list[int]
) -> None:
    tables, plan = StoredTables.of(graph), plan_features(graph, spec)
    evaluator, (rows, cutoffs) = Evaluator(tables, remembered), tables.examples()
    for block in blocks:
        whole = [target.keep_if_whole((block, panel)) for panel in range(target.grid[1])]
        if not all(whole):
            span = target.span(block)
            target.write_block(block, plan.compute(evaluator, rows[span], cutoffs[span]))


def _fill_labels(graph: Graph, step: str | None, scratch: str, target: Array, block: int) -> None:
    whole = [target.keep_if_whole((block, panel)) for panel in range(target.grid[1])]
    if all(whole):
        return
    tables = StoredTables.of(graph)
    (rows, cutoffs), places = tables.examples(), arrays.load(graph.files, f"{scratch}/places")
    labels, span = TrainingLabels.load(graph.files, scratch), target.span(block)
    rows, cutoffs = rows[span], round_down(cutoffs[span], step)
    means = np.empty((len(rows), target.shape[1]), np.float32)
    for cutoff in np.unique(cutoffs).tolist():
        walks = LabelWalks(
            tables,
            labels,
            lambda rows: take(places, np.where(rows < len(places), rows, -1), -1),
            cutoff,
            lambda members: checkpoint(),
        )
        means[cutoffs == cutoff] = walks.features(rows[cutoffs == cutoff])
    target.write_block(block, means)


def _task_bytes(spec: PropagationSpec) -> int:
    """A block of rows with the padded copy of one panel, and the work at each hop."""
    return 2 * (1 + spec.hops) * WORK_BYTES


def _share_memory(context: Context, spec: PropagationSpec) -> tuple[int, int]:
    """How many tasks run at once in a process, and what each has for remembering answers."""
    cluster, each = context.cluster, _task_bytes(spec)
    context.budget.require(each, "follow these paths")
    fitting = context.budget.tasks_at_once(Need(each))
    at_once = max(min(fitting, cluster.threads // cluster.processes), 1)
    return at_once, min(context.budget.available_bytes // at_once - each, _MOST_REMEMBERED)


def _count_tasks(context: Context, blocks: int) -> int:
    """Each task maps and checks the tables, and remembers answers, so there are few."""
    return min(blocks, _TASKS_A_THREAD * context.cluster.threads)


def _project(graph: Graph, spec: PropagationSpec) -> _Projection:
    plan, tables = plan_features(graph, spec), StoredTables.of(graph)
    cost = Cost(tables, block_rows(graph.manifest.nodes, plan.selection.width))
    cutoffs, blocks = plan.rounded(tables.examples()[1]), plan.selection.blocks
    work = by_day = cost.by_path(blocks, cutoffs)
    if work.total() / VALUES_A_SECOND >= SLOW_SECONDS:
        by_day = cost.by_path(blocks, round_down(cutoffs, "1d"))
    return _Projection(plan, work, work.total() / VALUES_A_SECOND, by_day.total() / VALUES_A_SECOND)


def _step_helps(projected: _Projection) -> bool:
    return projected.seconds_by_day < projected.seconds / 3


def _slow_warnings(projected: _Projection, spec: PropagationSpec) -> Iterator[str]:
    if projected.seconds < SLOW_SECONDS:
        return
    [(path, _)] = projected.work.most_common(1)
    start = f"This will take about {_duration(projected.seconds)} of one core, mostly on {path}."
    if _step_helps(projected):
        yield (
            f"{start} With --time-step 1d, the rows of one day share the work, and it takes about "
            f"{_duration(projected.seconds_by_day)}."
        )
    else:
        yield f"{start} Fewer --hops or --max-features, or a longer --time-step, would shorten it."


def _duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:,.0f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{math.ceil(seconds)} seconds"
