"""Adding up the memory of a command's stages, so that it is refused before the heavy work.

Each stage works out the least that it needs beside its own code. Stages run one after another and
free what they held, so a command needs as much as its hungriest stage.
"""

from hopline.errors import InputError
from hopline.storage.manifests import ModelManifest
from hopline.workers.graphs.outline import Outline
from hopline.workers.models.examples import training_task
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.registry import stored_config
from hopline.workers.models.stage import least_training_bytes
from hopline.workers.propagate.kinds import PROPAGATORS
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk


def check_run(context: Context, config: TrainingConfig, graph_kind: str, outline: Outline) -> None:
    """Refuse a graph that ingest, propagation or training has too little memory or disk for."""
    propagation, work = config.propagation if config.propagates else None, "run on this graph"
    features = PROPAGATORS[graph_kind].least_needs(outline, propagation)

    shape = Shape(outline.nodes, outline.entries, outline.features, _count_outputs(outline, config))
    training = least_training_bytes(config, shape, outline.labelled, outline.groups)
    context.budget.require(max(outline.least_bytes, features.memory_bytes, training), work)
    require_disk(context.store.files, features.disk_bytes, work)


def check_apply(context: Context, model: ModelManifest, outline: Outline) -> None:
    """Refuse a graph that ingest or scoring has too little memory for."""
    config = stored_config(model)
    shape = Shape(outline.nodes, outline.entries, outline.features, len(model.classes))
    scoring = least_training_bytes(config, shape, outline.labelled, outline.groups)
    context.budget.require(max(outline.least_bytes, scoring), "apply this model")


def _count_outputs(outline: Outline, config: TrainingConfig) -> int:
    try:
        return len(training_task(outline, config.spec).outputs)
    except InputError:
        # A fault of the labels is reported once there is the memory to read them all.
        if outline.counted_labels is not None:
            return 2
        raise
