"""An outline from the first rows, for a graph that the budget is too small to survey."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.workers.ingest.columns import random_encoder
from hopline.workers.ingest.labels.distinct import SAMPLE_MARGIN, DistinctLabels
from hopline.workers.ingest.labels.stored import label_text
from hopline.workers.ingest.node_keys import NodeKeys
from hopline.workers.ingest.outline import Outline
from hopline.workers.ingest.roles import InputTable
from hopline.workers.runtime.memory import TASK_BYTES
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.as_text import marked_null
from hopline.workers.tables.coding import merge_values
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.encoders.fitted import fit_encoder
from hopline.workers.tables.formats.pieces import Batch

_SAMPLE_ROWS = 1 << 13
_SAMPLE_BYTES = 1 << 20
"""Of one column. The page that long texts lie in can already take most of the survey's memory."""
_MOST_READS = 16
"""Of one table. Each read parses a Parquet footer, which grows with the columns."""


def guess_outline(tables: list[InputTable], keys: NodeKeys, spec: GraphSpec) -> Outline:
    """The nodes and the bytes of their labels are measured. The columns' widths err upwards."""
    nodes = len(keys.ids)
    width = sum(sum(_guess_widths(node, nodes, spec)) for node in tables)
    width = width or random_encoder(nodes, spec).width
    classes, scale = _guess_classes(keys, spec)
    counted = sum(run.given for run in keys.columns["label"].runs) if len(classes) else 0
    outline = Outline(nodes, width, np.empty(0, np.int32), DistinctLabels(classes), None)
    return replace(outline, counted_labels=counted, label_scale=scale).by_distinct_labels()


def _guess_classes(keys: NodeKeys, spec: GraphSpec) -> tuple[pa.Array, float]:
    """All the distinct labels if they are few, and else those of the first rows. Also gives the
    outline's `label_scale`."""
    if not (column := keys.columns.get("label")):
        return from_texts([]), 1
    if sum(run.merging_bytes for run in column.runs) <= TASK_BYTES:
        return merge_values(column.runs, sort=True).values, 1
    name, pieces = column.node.keys["label"], [one for run in column.runs for one in run.pieces]
    first = label_text(_head(column.node, [name], spec)[name]).drop_null().unique()
    if not len(first):
        first = pieces[0].load()["value"].chunks[0]
    return first, SAMPLE_MARGIN * sum(piece.rows for piece in pieces) / len(first)


def _head(node: InputTable, names: list[str], spec: GraphSpec) -> Batch:
    _, batch = next(node.table.batches(names, _SAMPLE_ROWS))
    return {name: marked_null(values, spec.null) for name, values in batch.items()}


def _guess_widths(node: InputTable, nodes: int, spec: GraphSpec) -> Iterator[int]:
    names = [*node.features]
    for start in range(min(len(names), _MOST_READS)):
        for name, head in _head(node, names[start::_MOST_READS], spec).items():
            yield _guess_width(node, name, head, nodes, spec)


def _guess_width(node: InputTable, name: str, head: pa.Array, nodes: int, spec: GraphSpec) -> int:
    head = head[: max(_SAMPLE_BYTES * len(head) // max(head.nbytes, 1), 1)]
    column = Column(name, lambda: iter([head]), len(head), nodes, max_width=spec.max_width)
    # First rows may be ambiguous where the whole column is not. That befalls numbers and dates.
    with suppress(InputError):
        encoder = fit_encoder(column, node.features[name])
        if isinstance(encoder, CategoryEncoder | TagsEncoder) and encoder.pooled:
            return column.width_limit(256, encoder.MOST) + 2
        return encoder.width
    return 2
