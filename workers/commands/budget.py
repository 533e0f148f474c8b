"""Adding up the memory of a command's stages, so that it is refused before the heavy work.

Each stage states its minimum memory beside its own code. Stages run one after another and
free what they held, so a command needs as much as its hungriest stage.
"""

from dataclasses import replace

import numpy as np

from hopline.errors import InputError
from hopline.specs.requests import PropagateRequest
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import block_values, chunk_shape
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import ModelManifest
from hopline.workers.inference.exports import Target, target_bytes
from hopline.workers.ingest.changes import BYTES_PER_CHANGE, Update, Updated
from hopline.workers.ingest.kind import DaySize, Updater
from hopline.workers.ingest.labels.distinct import SAMPLE_MARGIN
from hopline.workers.ingest.labels.merging import group_merging_bytes, label_merging_bytes
from hopline.workers.ingest.opening import survey_bytes
from hopline.workers.ingest.outline import Outline, outline_of
from hopline.workers.kinds.kind import Kind, Trainer
from hopline.workers.kinds.registry import kind_of
from hopline.workers.models.examples import (
    EXAMPLE_BYTES,
    SPLIT_BYTES,
    held_label_bytes,
    training_task,
)
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.predictions.base import export_bytes
from hopline.workers.models.registry import stored_config
from hopline.workers.propagate.kind import Footprint
from hopline.workers.propagate.plan import hop_bytes
from hopline.workers.propagate.pooling import pooling_bytes
from hopline.workers.propagate.spectrum import SPECTRUM_NODE_BYTES
from hopline.workers.propagate.stage import feature_count, propagator_of, stored
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import (
    NODE_BYTES,
    SURVEY_BYTES,
    TASK_BYTES,
    TooLittleMemoryError,
)


def check_run(context: Context, kind: Kind, config: TrainingConfig, outline: Outline) -> None:
    """Refuse a graph that ingest, propagation or training has too little memory or disk for."""
    outputs, work = _count_outputs(context, outline, config), "run on this graph"
    needs = _footprint(kind, config, outline, outputs)
    context.budget.require(needs.memory_bytes, work)
    require_disk(context.store.files, needs.disk_bytes, work)


def check_train(context: Context, kind: Kind, config: TrainingConfig, graph: Graph) -> None:
    needed = _minimum_on_stored(context, kind, config, graph)
    context.budget.require(needed, f"train {config.spec.type} on this graph")


def check_analyze(
    context: Context, kind: Kind, config: TrainingConfig | None, graph: Graph
) -> None:
    """`config` is that of the sweep's most hops, or None for a graph without labels."""
    sweep = _minimum_on_stored(context, kind, config, graph) if config else 0
    context.budget.require(
        max(SPECTRUM_NODE_BYTES * graph.manifest.nodes, sweep), "analyze this graph"
    )


def check_apply(
    context: Context, kind: Kind, model: ModelManifest, outline: Outline, work: str
) -> None:
    """Refuse a graph that ingest, propagation or scoring has too little memory for."""
    needs = _footprint(kind, stored_config(kind, model), outline, len(model.classes))
    context.budget.require(needs.memory_bytes, work)


def check_export(request: PropagateRequest, context: Context, target: Target, wide: bool) -> None:
    """Refuse a propagation whose result there is too little memory to compute or to write out."""
    graph = choose_graph(context.store, request.name, request.graph_version).graph
    kind = kind_of(graph.manifest)
    shape = graph.manifest.nodes, feature_count(kind, graph, request.propagation)
    values = Array(graph.files, "", shape, chunk_shape(*shape), np.dtype(np.float32))
    needed = export_bytes(values, wide) + target_bytes(target, shape[1] if wide else 2)
    if not stored(context, kind, graph, request.propagation):
        needs = propagator_of(kind, graph).footprint(outline_of(graph), request.propagation)
        needed = max(needed, needs.memory_bytes)
    context.budget.require(needed, "write this file")


def update_within_budget(
    trainer: Trainer, updater: Updater, update: Update, model: ModelManifest
) -> Updated:
    """Refuses once, with every step of merging and the scoring counted in."""
    context, work = update.context, "update this model"
    reading = survey_bytes(update.spec)
    update = replace(update, context=context.surveying(reading))
    try:
        updated = updater.merge(update)
    except TooLittleMemoryError as short:
        day = updater.measure(replace(update, scratch=f"{update.scratch}/counting"))
        grown = _grown(outline_of(update.graph), day, max(short.needed, reading))
        trainer.check_apply(model, grown, work)
        raise
    outline = replace(outline_of(updated.graph), reading_bytes=reading)
    trainer.check_apply(model, outline, work)
    return updated


def _grown(old: Outline, day: DaySize, refused: int) -> Outline:
    """A bound on the graph after an update, if the day's labels and groups are like its own.

    `refused` is the need of the step that didn't fit.
    """
    nodes = old.nodes + day.changes
    label_scale = 1 + SAMPLE_MARGIN * day.nodes / max(old.labelled, 1)
    merging = label_scale * label_merging_bytes(old.classes)
    merging += (1 + SAMPLE_MARGIN * day.nodes / old.nodes) * group_merging_bytes(old.groups)
    holding = TASK_BYTES + max(BYTES_PER_CHANGE * day.changes, round(merging))
    storing = 24 * block_values(nodes, old.features)
    return replace(
        old,
        nodes=nodes,
        entries=old.entries + 2 * day.changes,
        label_scale=label_scale,
        reading_bytes=max(refused + NODE_BYTES * day.changes, holding, storing),
    )


def _minimum_on_stored(context: Context, kind: Kind, config: TrainingConfig, graph: Graph) -> int:
    outline = outline_of(graph)
    outputs = _count_outputs(context, outline, config)
    return _footprint(kind, config, outline, outputs).memory_bytes


def _footprint(kind: Kind, config: TrainingConfig, outline: Outline, outputs: int) -> Footprint:
    spec, examples = config.spec, outline.labelled
    propagation = config.propagation if config.propagates else None
    labels = outputs if spec.label_features else 0
    features = Footprint(memory_bytes=0, disk_bytes=0)
    if kind.propagator:
        features = kind.propagator.footprint(outline, propagation, labels)
    held = SPLIT_BYTES * examples
    model_type = config.model_type
    if spec.inductive or spec.refit or model_type.searches or model_type.chooses_features:
        held = EXAMPLE_BYTES * examples + config.library_bytes  # it propagates after a fit
    shape = Shape(outline.nodes, outline.entries, max(outline.features, features.columns), outputs)
    training = _training_bytes(config, shape, outline)
    # The labels are parsed again after the fit, and read again for each subgraph.
    parsing = config.library_bytes + EXAMPLE_BYTES * examples + outline.label_bytes.parsing
    needed = max(features.memory_bytes + held, parsing, training, NODE_BYTES * outline.nodes)
    if spec.inductive and kind.subgraphs:
        deriving = kind.subgraphs.minimum_bytes(outline.nodes, outline.features, outline.entries)
        needed = max(needed, deriving + SPLIT_BYTES * examples)
    needed += held_label_bytes(outline, spec)
    return Footprint(max(outline.ingest_bytes, needed), features.disk_bytes)


def _training_bytes(config: TrainingConfig, shape: Shape, outline: Outline) -> int:
    groups = outline.groups
    pooled = replace(shape, columns=shape.columns * (1 + len(groups.parts) if groups else 1))
    working = max(
        config.working_bytes(pooled),
        hop_bytes(shape.nodes, shape.outputs) if config.spec.correct_and_smooth else 0,
        pooling_bytes(len(groups.ids), shape.nodes, shape.columns) if groups else 0,
    )
    return config.library_bytes + EXAMPLE_BYTES * outline.labelled + working


def _count_outputs(context: Context, outline: Outline, config: TrainingConfig) -> int:
    room = max(context.budget.available_bytes, SURVEY_BYTES)
    if (parsing := outline.label_bytes.parsing / outline.label_scale) > room:
        some = outline.classes.text[: int(len(outline.classes) * room / parsing) + 1]
        outline = replace(outline, classes=replace(outline.classes, text=some)).by_distinct_labels()
    elif NODE_BYTES * len(outline.labels) > context.budget.available_bytes:
        outline = outline.by_distinct_labels()
    try:
        return len(training_task(outline, config.spec).outputs)
    except InputError:
        # A fault of the labels is reported once there is the memory to read them all.
        if outline.counted_labels is not None:
            return 2
        raise
