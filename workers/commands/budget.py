"""Adding up the memory of a command's stages, so that it is refused before the heavy work.

Each stage works out the least that it needs beside its own code. Stages run one after another and
free what they held, so a command needs as much as its hungriest stage.
"""

from dataclasses import replace

import numpy as np

from hopline.errors import InputError
from hopline.specs.requests import PropagateRequest
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import chunk_shape
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import ModelManifest
from hopline.workers.ingest.changes import BYTES_PER_CHANGE, DaySize, Update, Updated, Updater
from hopline.workers.ingest.labels.memory import SAMPLE_MARGIN
from hopline.workers.ingest.labels.merging import group_merging_bytes, label_merging_bytes
from hopline.workers.ingest.outline import Outline, outline_of
from hopline.workers.kinds.edge_list.features.derived import deriving_bytes
from hopline.workers.kinds.edge_list.ingest.plan import SURVEY_BYTES, SurveyBudget
from hopline.workers.kinds.propagators import PROPAGATORS
from hopline.workers.models.examples import (
    CHOOSING_NODE_BYTES,
    EXAMPLE_BYTES,
    SPLIT_BYTES,
    held_label_bytes,
    training_task,
)
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.predictions.base import export_bytes
from hopline.workers.models.registry import stored_config
from hopline.workers.models.stage import least_training_bytes
from hopline.workers.propagate.kind import Needs
from hopline.workers.propagate.spectrum import NODE_BYTES as SPECTRUM_NODE_BYTES
from hopline.workers.propagate.stage import feature_count, stored
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.sparse.formulas import sections
from hopline.workers.tables.table import TASK_BYTES


def check_run(context: Context, config: TrainingConfig, graph_kind: str, outline: Outline) -> None:
    """Refuse a graph that ingest, propagation or training has too little memory or disk for."""
    outputs, work = _count_outputs(context, outline, config), "run on this graph"
    needs = _least_needs(config, graph_kind, outline, outputs)
    context.budget.require(needs.memory_bytes, work)
    require_disk(context.store.files, needs.disk_bytes, work)


def check_train(context: Context, config: TrainingConfig, graph: Graph) -> None:
    least = _least_on_stored(context, config, graph)
    context.budget.require(least, f"train {config.spec.type} on this graph")


def check_analyze(context: Context, config: TrainingConfig | None, graph: Graph) -> None:
    """`config` is that of the sweep's most hops, or None for a graph without labels."""
    sweep = _least_on_stored(context, config, graph) if config else 0
    context.budget.require(
        max(SPECTRUM_NODE_BYTES * graph.manifest.nodes, sweep), "analyze this graph"
    )


def check_apply(
    context: Context, model: ModelManifest, outline: Outline, work: str = "apply this model"
) -> None:
    """Refuse a graph that ingest, propagation or scoring has too little memory for."""
    needs = _least_needs(stored_config(model), model.input.kind, outline, len(model.classes))
    context.budget.require(needs.memory_bytes, work)


def check_export(request: PropagateRequest, context: Context, wide: bool) -> None:
    """Refuse a propagation whose result there is too little memory to compute or to write out."""
    graph = choose_graph(context.store, request.name, request.graph_version).graph
    shape = graph.manifest.nodes, feature_count(graph, request.propagation)
    values = Array(graph.files, "", shape, chunk_shape(*shape), np.dtype(np.float32))
    least = export_bytes(values, wide)
    if not stored(context, graph, request.propagation):
        needs = PROPAGATORS[graph.manifest.kind].least_needs(outline_of(graph), request.propagation)
        least = max(least, needs.memory_bytes)
    context.budget.require(least, "write this file")


def update_within_budget(updater: Updater, update: Update, model: ModelManifest) -> Updated:
    """Lets the small steps run on any budget, and then refuses once, with scoring counted in."""
    context, budget = update.context, SurveyBudget.raised(update.context.budget)
    raised = replace(update, context=replace(context, budget=budget))

    def check(outline: Outline, least: int) -> None:
        check_apply(context, model, replace(outline, least_bytes=least), "update this model")

    try:
        updated = updater.merge(raised)
    except InputError:
        if max(budget.asked) > max(SURVEY_BYTES, context.budget.available_bytes):
            day = updater.measure(replace(raised, scratch=f"{update.scratch}/counting"))
            grown = _grown(outline_of(update.graph), day)
            check(grown, max(*budget.asked, grown.least_bytes))
        raise
    check(outline_of(updated.graph), max(budget.asked))
    return updated


def _grown(old: Outline, day: DaySize) -> Outline:
    """A bound on the graph after an update, if the day's labels and groups are like its own."""
    label_scale = 1 + SAMPLE_MARGIN * day.nodes / max(old.labelled, 1)
    merging = label_scale * label_merging_bytes(old.classes)
    merging += (1 + SAMPLE_MARGIN * day.nodes / old.nodes) * group_merging_bytes(old.groups)
    return replace(
        old,
        nodes=old.nodes + day.changes,
        entries=old.entries + 2 * day.changes,
        label_scale=label_scale,
        least_bytes=TASK_BYTES + max(BYTES_PER_CHANGE * day.changes, round(merging)),
    )


def _least_on_stored(context: Context, config: TrainingConfig, graph: Graph) -> int:
    outline = outline_of(graph)
    outputs = _count_outputs(context, outline, config)
    return _least_needs(config, graph.manifest.kind, outline, outputs).memory_bytes


def _least_needs(config: TrainingConfig, graph_kind: str, outline: Outline, outputs: int) -> Needs:
    spec, examples = config.spec, outline.labelled
    propagation = config.propagation if config.propagates else None
    labels = outputs if spec.label_features else 0
    features = PROPAGATORS[graph_kind].least_needs(outline, propagation, labels)
    held = SPLIT_BYTES * examples
    if spec.inductive or spec.refit or config.model_type.chooses_features:
        held = EXAMPLE_BYTES * examples + config.library_bytes  # it propagates after a fit
    narrowest = outline.features * (sections(propagation) if propagation else 1)
    shapes = (
        Shape(outline.nodes, outline.entries, columns, outputs)
        for columns in _widths(narrowest, features.columns)
    )
    training = (least_training_bytes(config, shape, examples, outline.groups) for shape in shapes)
    # The labels are parsed again after the fit, and read again for each subgraph.
    parsing = config.library_bytes + EXAMPLE_BYTES * examples + outline.label_bytes.parsing
    least = max(features.memory_bytes + held, parsing, *training)
    if spec.inductive and config.model_type.needs_subgraphs:
        deriving = deriving_bytes(outline.nodes, outline.features, outline.entries)
        least = max(least, deriving + SPLIT_BYTES * examples)
    least += held_label_bytes(outline, spec)
    return Needs(max(outline.ingest_bytes, least), features.disk_bytes)


def _widths(narrowest: int, widest: int) -> set[int]:
    """Some that the feature set may have. A model may need more for fewer columns."""
    steps = np.geomspace(max(narrowest, 1), max(widest, 1), 256)
    return {narrowest, *map(round, steps.tolist())}


def _count_outputs(context: Context, outline: Outline, config: TrainingConfig) -> int:
    room = max(context.budget.available_bytes, SURVEY_BYTES)
    if (parsing := outline.label_bytes.parsing / outline.label_scale) > room:
        some = outline.classes[: int(len(outline.classes) * room / parsing) + 1]
        outline = replace(outline, classes=some).by_distinct_labels()
    elif CHOOSING_NODE_BYTES * len(outline.labels) > context.budget.available_bytes:
        outline = outline.by_distinct_labels()
    try:
        return len(training_task(outline, config.spec).outputs)
    except InputError:
        # A fault of the labels is reported once there is the memory to read them all.
        if outline.counted_labels is not None:
            return 2
        raise
