"""Adding up the memory of a command's stages, so that it is refused before the heavy work.

Each stage works out the least that it needs beside its own code. Stages run one after another and
free what they held, so a command needs as much as its hungriest stage.
"""

from hopline.errors import InputError
from hopline.storage.graphs import Graph
from hopline.storage.manifests import ModelManifest
from hopline.workers.graphs.outline import Outline, outline_of
from hopline.workers.models.examples import CHOOSING_NODE_BYTES, SPLIT_BYTES, training_task
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.registry import stored_config
from hopline.workers.models.stage import least_training_bytes
from hopline.workers.propagate.kind import Needs
from hopline.workers.propagate.kinds import PROPAGATORS
from hopline.workers.propagate.spectrum import NODE_BYTES as SPECTRUM_NODE_BYTES
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk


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


def check_apply(context: Context, model: ModelManifest, outline: Outline) -> None:
    """Refuse a graph that ingest, propagation or scoring has too little memory for."""
    needs = _least_needs(stored_config(model), model.input.kind, outline, len(model.classes))
    context.budget.require(needs.memory_bytes, "apply this model")


def _least_on_stored(context: Context, config: TrainingConfig, graph: Graph) -> int:
    outline = outline_of(graph)
    outputs = _count_outputs(context, outline, config)
    return _least_needs(config, graph.manifest.kind, outline, outputs).memory_bytes


def _least_needs(config: TrainingConfig, graph_kind: str, outline: Outline, outputs: int) -> Needs:
    propagation, examples = config.propagation if config.propagates else None, outline.labelled
    features = PROPAGATORS[graph_kind].least_needs(outline, propagation)
    shape = Shape(outline.nodes, outline.entries, outline.features, outputs)
    stages = [
        outline.least_bytes,
        features.memory_bytes + SPLIT_BYTES * examples,
        least_training_bytes(config, shape, examples, outline.groups),
    ]
    return Needs(max(stages), features.disk_bytes)


def _count_outputs(context: Context, outline: Outline, config: TrainingConfig) -> int:
    if CHOOSING_NODE_BYTES * len(outline.labels) > context.budget.available_bytes:
        outline = outline.by_distinct_labels()
    try:
        return len(training_task(outline, config.spec).outputs)
    except InputError:
        # A fault of the labels is reported once there is the memory to read them all.
        if outline.counted_labels is not None:
            return 2
        raise
