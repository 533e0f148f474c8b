"""Passing every row of a stored matrix through a layer, a block at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from hopline.errors import InputError
from hopline.storage.arrays import Array
from hopline.storage.models import ModelDraft
from hopline.storage.panels import block_rows, create_panels
from hopline.workers.models.decoders import OutputDecoder
from hopline.workers.models.examples import Examples
from hopline.workers.models.fitting import Outputs
from hopline.workers.models.model_type import scoring_bytes
from hopline.workers.models.tasks.base import Calibration, Evidence, Logits
from hopline.workers.runtime.context import Context

Layer = Callable[[NDArray[np.float32]], NDArray[np.float32]]

_BATCH_VALUES = 1 << 18


def transform(
    context: Context, source: Array, layer: Layer, columns: int, key: str
) -> tuple[Array, Array]:
    """Store `layer` of `source` under `key`. Also gives an empty array of the same form."""
    target = create_panels(source.files, key, source.shape[0], columns)
    each_block(context, "Projecting", source, target, layer, target.write_block)
    return target, replace(target, key=f"{key}-next")


def store_predictions(
    context: Context,
    outputs: Outputs,
    calibration: Calibration,
    decoder: OutputDecoder,
    examples: Examples,
    draft: ModelDraft,
) -> dict[str, dict[str, Any]]:
    """Store every node's values, and give the metrics of each split that has examples."""
    (nodes, columns), width, task = outputs.last_input.shape, len(decoder.names), examples.task
    target = draft.create_predictions(nodes, width, block_rows(nodes, max(columns, width)))
    parts = {"train": examples.train, "val": examples.val, "test": examples.test}
    evidence: dict[str, dict[int, Evidence]] = {name: {} for name in parts}

    def save(block: int, logits: NDArray[np.float32]) -> None:
        span = target.span(block)
        with np.errstate(all="ignore"):
            values = decoder.activate(calibration.apply(logits))
        if not np.isfinite(values).all():
            raise InputError(
                "The model's outputs pass the range of float32. Ingest with --scale standard, "
                "or lower --learning-rate."
            )
        target.write_chunk((block, 0), values)
        for name, part in parts.items():
            if own := part.within(span):
                found = logits[own.rows - span.start]
                evidence[name][block] = task.evidence(found, own.targets, calibration.threshold)

    each_block(context, "Scoring", outputs.last_input, target, outputs.logits, save)
    metrics = {}
    for name, part in parts.items():
        if blocks := [found for _, found in sorted(evidence.pop(name).items())]:
            joined = {key: np.concatenate([found[key] for found in blocks]) for key in blocks[0]}
            metrics[name] = {"nodes": len(part)} | task.metrics(joined)
    return metrics


def logits_of(context: Context, outputs: Outputs, rows: NDArray[np.int32]) -> Logits:
    """Those of some sorted rows, with one block of their inputs in memory at a time."""
    source = outputs.last_input
    blocks = np.split(rows, np.flatnonzero(np.diff(rows // source.chunks[0])) + 1)
    return np.concatenate([outputs.logits(source.read_rows(block)) for block in blocks])


def each_block(
    context: Context,
    stage: str,
    source: Array,
    target: Array,
    layer: Layer,
    save: Callable[[int, NDArray[np.float32]], None],
) -> None:
    height = source.chunks[0]
    batch = max(_BATCH_VALUES // max(source.shape[1], target.shape[1]), 16)

    def task(block: int) -> None:
        rows = target.span(block)
        result = np.empty((rows.stop - rows.start, target.shape[1]), np.float32)
        for part in range(rows.start // height, (rows.stop - 1) // height + 1):
            first = max(rows.start, part * height)
            values = source.read_block(part)[first - part * height : rows.stop - part * height]
            for start in range(0, len(values), batch):
                inputs = values[start : start + batch]
                at = first - rows.start + start
                with np.errstate(all="ignore"):  # what is stored is checked
                    result[at : at + len(inputs)] = layer(inputs)
        save(block, result)

    each = scoring_bytes(source.shape[0], source.shape[1], target.shape[1])
    at_once = max(context.budget.available_bytes // (2 * each), 1)
    with threadpool_limits(1, "blas"):
        context.here().run(
            stage, [partial(task, block) for block in range(target.grid[0])], at_once
        )
