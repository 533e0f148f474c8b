"""A version's metrics from its stored predictions, for one that kept most of another's."""

from functools import partial
from typing import Any

import numpy as np

from hopline.storage.arrays import Array
from hopline.storage.models import Model
from hopline.workers.models.decoders import OutputDecoder, decoder_of
from hopline.workers.models.examples import Part, choose_examples
from hopline.workers.models.registry import stored_config
from hopline.workers.models.tasks.base import Task
from hopline.workers.runtime.context import Context


def metrics_of_predictions(context: Context, model: Model) -> dict[str, dict[str, Any]]:
    """As `store_predictions` gives them."""
    manifest = model.manifest
    examples = choose_examples(model.graph(), stored_config(manifest).spec, manifest.classes)
    named = {"train": examples.train, "val": examples.val, "test": examples.test}
    splits = {name: part for name, part in named.items() if len(part)}
    measure = partial(_measure, model.predictions(), decoder_of(manifest), examples.task)
    tasks = [partial(measure, part) for part in splits.values()]
    return dict(zip(splits, context.here().run("Measuring", tasks), strict=True))


def _measure(predictions: Array, decoder: OutputDecoder, task: Task, part: Part) -> dict[str, Any]:
    blocks = []
    for block in range(predictions.grid[0]):
        span = predictions.span(block)
        if own := part.within(span):
            values = predictions.read_chunk((block, 0)).take(own.rows - span.start, 0)
            blocks.append(task.evidence(decoder.logits_of(values), own.targets, decoder.threshold))
    evidence = {key: np.concatenate([found[key] for found in blocks]) for key in blocks[0]}
    return {"nodes": len(part)} | task.metrics(evidence)
