"""A version's metrics from its stored predictions, for one that kept most of another's."""

from functools import partial

from hopline.specs.model import ModelSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.models.model import Model
from hopline.storage.models.training import SplitMetrics
from hopline.workers.models.examples import SplitExamples, choose_examples
from hopline.workers.models.predictions.decoders import OutputDecoder
from hopline.workers.models.scoring import joined_evidence, splits_to_measure, with_details
from hopline.workers.models.tasks import decoder_of
from hopline.workers.models.tasks.base import Task
from hopline.workers.runtime.context import Context


def metrics_of_predictions(
    context: Context, model: Model, spec: ModelSpec
) -> dict[str, SplitMetrics]:
    """As `store_predictions` gives them."""
    manifest = model.manifest
    examples = choose_examples(model.graph(), spec, manifest.classes)
    splits, periods = splits_to_measure(examples)
    measured = {name: split for name, split in splits.items() if len(split)}
    measure = partial(_measure, model.predictions(), decoder_of(manifest), examples.task)
    found = context.here().run(
        "Measuring", [partial(measure, split) for split in measured.values()]
    )
    return with_details(dict(zip(measured, found, strict=True)), periods, examples)


def _measure(
    predictions: Array, decoder: OutputDecoder, task: Task, split: SplitExamples
) -> SplitMetrics:
    blocks = []
    for block in range(predictions.grid[0]):
        span = predictions.span(block)
        if own := split.within(span):
            values = predictions.read_chunk((block, 0)).take(own.rows - span.start, 0)
            blocks.append(task.evidence(decoder.logits_of(values), own.targets, decoder.threshold))
    return SplitMetrics(nodes=len(split), **task.metrics(joined_evidence(blocks)))
