"""Passing every row of a stored matrix through a layer, and measuring the result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from hopline._arrays import Float32s, Int32s
from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import block_rows, create_panels
from hopline.storage.models.model import Model, ModelDraft
from hopline.storage.models.training import SplitMetrics
from hopline.workers.models.evaluation.backtest import Period, find_periods
from hopline.workers.models.evaluation.entities import are_seen
from hopline.workers.models.examples import Examples, SplitExamples, choose_examples
from hopline.workers.models.fitted_rows import FittedRows
from hopline.workers.models.fitting import Outputs
from hopline.workers.models.model_type import scoring_bytes
from hopline.workers.models.predictions.decoders import OutputDecoder
from hopline.workers.models.tasks import decoder_of
from hopline.workers.models.tasks.base import Calibration, Evidence, Task
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need
from hopline.workers.sparse.threads import even_spans

T = TypeVar("T")
Layer = Callable[[Float32s], Float32s]

_BATCH_VALUES = 1 << 17
"""A batch stays in the cache from its inputs to its stored values."""
_TASKS_PER_THREAD = 4


def transform(context: Context, source: Array, layer: Layer, columns: int, key: str) -> Array:
    """Store `layer` of `source` under `key`."""
    target = create_panels(source.files, key, source.shape[0], columns)
    tasks = [partial(_transform, source, layer, target, run) for run in _runs(context, target)]
    _run(context, "Projecting", source, target, tasks)
    return target


def summed(context: Context, terms: Sequence[Outputs], columns: int, key: str) -> Array:
    """Store the sum of several models' logits. Each may read another matrix."""
    arrays = [
        transform(context, term.last_input, term.logits, columns, f"{key}/{place}")
        for place, term in enumerate(terms)
    ]
    total = create_panels(arrays[0].files, f"{key}/sum", *arrays[0].shape)
    tasks = [partial(_add_up, arrays, total, run) for run in _runs(context, total)]
    _run(context, "Adding up", total, total, tasks)
    return total


def store_predictions(
    context: Context,
    outputs: Outputs,
    calibration: Calibration,
    decoder: OutputDecoder,
    examples: Examples,
    draft: ModelDraft,
) -> dict[str, SplitMetrics]:
    """Store every node's values, and give the metrics of each split that has examples."""
    (nodes, columns), width, task = outputs.last_input.shape, len(decoder.names), examples.task
    target = draft.create_predictions(nodes, width, block_rows(nodes, max(columns, width)))
    splits, periods = _splits_to_measure(examples)
    scorer, tasks = _Scorer(outputs, calibration, decoder, task, target), []
    for run in _runs(context, target):
        rows = slice(target.span(run[0]).start, target.span(run[-1]).stop)
        own = {name: split.within(rows) for name, split in splits.items()}
        tasks.append(partial(scorer.score, run, own))
    runs = _run(context, "Scoring", outputs.last_input, target, tasks)
    metrics: dict[str, SplitMetrics] = {}
    for name, split in splits.items():
        if len(split):
            evidence = _joined_evidence([found.pop(name) for found in runs if name in found])
            metrics[name] = SplitMetrics(nodes=len(split), **task.metrics(evidence))
    return _with_details(metrics, periods, examples)


def metrics_of_predictions(
    context: Context, model: Model, spec: ModelSpec, fitted: FittedRows
) -> dict[str, SplitMetrics]:
    """As `store_predictions` gives them, for a version that kept most of another's."""
    manifest = model.manifest
    examples = choose_examples(model.graph(), spec, manifest.classes, fitted)
    splits, periods = _splits_to_measure(examples)
    measured = {name: split for name, split in splits.items() if len(split)}
    measure = partial(_measure, model.predictions(), decoder_of(manifest), examples.task)
    found = context.here().run(
        "Measuring", [partial(measure, split) for split in measured.values()]
    )
    return _with_details(dict(zip(measured, found, strict=True)), periods, examples)


def _measure(
    predictions: Array, decoder: OutputDecoder, task: Task, split: SplitExamples
) -> SplitMetrics:
    blocks = []
    for block in range(predictions.grid[0]):
        span = predictions.span(block)
        if own := split.within(span):
            values = predictions.read_chunk((block, 0)).take(own.rows - span.start, 0)
            blocks.append(task.evidence(decoder.logits_of(values), own.targets, decoder.threshold))
    return SplitMetrics(nodes=len(split), **task.metrics(_joined_evidence(blocks)))


def _splits_to_measure(examples: Examples) -> tuple[dict[str, SplitExamples], list[Period]]:
    """Where the examples have times, each period of the test split is measured too. So are its
    examples whose entity training has seen, and the others."""
    splits = {"train": examples.train, "val": examples.val, "test": examples.test}
    periods = [] if examples.times is None else find_periods(examples.times[examples.test.rows])
    splits |= {period.first: examples.test.take(period.examples) for period in periods}
    if examples.entities:
        seen = are_seen(examples.entities, examples.train.rows, examples.test.rows)
        if seen.any():
            splits |= {"seen": examples.test.take(seen), "unseen": examples.test.take(~seen)}
    return splits, periods


def _with_details(
    metrics: dict[str, SplitMetrics], periods: list[Period], examples: Examples
) -> dict[str, SplitMetrics]:
    """Say what each split left out, and give the test split its baselines and its periods."""
    for name in metrics.keys() & examples.left_out.keys():
        metrics[name] = metrics[name].model_copy(update={"left_out": examples.left_out[name]})
    if "test" in metrics and len(examples.train):
        baselines = {"constant": _constant_figures(examples)}
        metrics["test"] = metrics["test"].model_copy(update={"baselines": baselines})
    if periods:
        listed = [{"from": p.first, "to": p.last} | metrics.pop(p.first).figures for p in periods]
        metrics["test"] = metrics["test"].model_copy(update={"periods": listed})
    if apart := {name: metrics.pop(name).figures for name in ("seen", "unseen") if name in metrics}:
        metrics["test"] = metrics["test"].model_copy(update={"entities": apart})
    return metrics


def _constant_figures(examples: Examples) -> dict[str, float]:
    """On the test split, those of the best guess that knows only the training labels."""
    task, targets = examples.task, examples.test.targets
    logits = task.constant_logits(examples.train.targets).astype(np.float32)
    size = max(_BATCH_VALUES // len(logits), 64)
    batches = (targets[start : start + size] for start in range(0, len(targets), size))
    evidence = [task.evidence(np.tile(logits, (len(own), 1)), own, None) for own in batches]
    return SplitMetrics(nodes=len(targets), **task.metrics(_joined_evidence(evidence))).figures


def logits_of(outputs: Outputs, rows: Int32s) -> Float32s:
    """Those of some sorted rows, with one block of their inputs in memory at a time."""
    source = outputs.last_input
    blocks = np.split(rows, np.flatnonzero(np.diff(rows // source.chunks[0])) + 1)
    return np.concatenate([outputs.logits(source.read_rows(block)) for block in blocks])


def _add_up(terms: list[Array], total: Array, blocks: range) -> None:
    for block in blocks:
        total.write_block(block, reduce(iadd, (term.read_block(block) for term in terms)))


@dataclass(frozen=True)
class _Scorer:
    outputs: Outputs
    calibration: Calibration
    decoder: OutputDecoder
    task: Task
    target: Array

    def score(self, blocks: range, splits: dict[str, SplitExamples]) -> dict[str, Evidence]:
        """Store some blocks, and give the evidence of each split that has examples in them."""
        source, threshold = self.outputs.last_input, self.calibration.threshold
        evidence: dict[str, list[Evidence]] = {name: [] for name in splits}
        values = np.empty(self.target.chunks, np.float32)
        for block in blocks:
            span = self.target.span(block)
            for rows, raw in _batches(source, self.outputs.logits, span, values.shape[1]):
                logits = self.calibration.apply(raw)
                for name, split in splits.items():
                    if own := split.within(rows):
                        found = logits[own.rows - rows.start]
                        evidence[name].append(self.task.evidence(found, own.targets, threshold))
                values[rows.start - span.start : rows.stop - span.start] = self._activate(logits)
            values[span.stop - span.start :] = 0
            self.target.write_chunk((block, 0), values)
        return {name: _joined_evidence(found) for name, found in evidence.items() if found}

    def _activate(self, logits: Float32s) -> Float32s:
        with np.errstate(all="ignore"):
            values = self.decoder.activate(logits)
        if not np.isfinite(values).all():
            raise InputError(
                "The model's outputs pass the range of float32. Ingest with --scale standard, "
                "or lower --learning-rate."
            )
        return values


def _transform(source: Array, layer: Layer, target: Array, blocks: range) -> None:
    values = np.empty((target.chunks[0], target.shape[1]), np.float32)
    for block in blocks:
        span = target.span(block)
        for rows, found in _batches(source, layer, span, target.shape[1]):
            values[rows.start - span.start : rows.stop - span.start] = found
        target.write_block(block, values[: span.stop - span.start])


def _batches(
    source: Array, layer: Layer, span: slice, outputs: int
) -> Iterator[tuple[slice, Float32s]]:
    """`layer` of the rows `span`, a batch at a time. The next batch may overwrite each."""
    height, columns = source.chunks[0], source.shape[1]
    size = max(_BATCH_VALUES // max(columns, outputs), 64)
    buffer = np.empty((size, columns), source.dtype)
    for block in range(span.start // height, (span.stop - 1) // height + 1):
        checkpoint()
        read = source.block_reader(block)
        first, stop = block * height, min((block + 1) * height, span.stop)
        for start in range(max(span.start, first), stop, size):
            inputs = buffer[: min(size, stop - start)]
            read(start - first, inputs)
            with np.errstate(all="ignore"):  # what is stored is checked
                found = np.asarray(layer(inputs), np.float32)
            yield slice(start, start + len(inputs)), found


def _joined_evidence(evidence: list[Evidence]) -> Evidence:
    return {key: np.concatenate([found[key] for found in evidence]) for key in evidence[0]}


def _runs(context: Context, target: Array) -> list[range]:
    """A task carries the model, so it takes several blocks."""
    blocks = range(target.grid[0])
    count = _TASKS_PER_THREAD * context.cluster.threads
    return [blocks[span] for span in even_spans(len(blocks), count)]


def _run(
    context: Context, stage: str, source: Array, target: Array, tasks: list[partial[T]]
) -> list[T]:
    each = scoring_bytes(source.shape[0], source.shape[1], target.shape[1])
    at_once = context.budget.tasks_at_once(Need(each))
    # A layer on a GPU stays with the process that has the GPU.
    runner = context if context.device == "cpu" else context.here()
    with threadpool_limits(1, "blas"):
        return runner.run(stage, tasks, at_once)
