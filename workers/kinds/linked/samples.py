"""Samples of the columns of linked tables, which are stored as they were given."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hopline._arrays import Floats, Int64s
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.diff.samples import (
    VECTOR_PLACES,
    ColumnSample,
    with_numbers,
    with_words,
)
from hopline.workers.inference.diff.stability import sample_rows
from hopline.workers.kinds.linked.schema import AnyEncoder
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.formats.names import fold


def linked_samples(graph: Graph) -> Iterator[ColumnSample]:
    """Each is named TABLE.COLUMN."""
    tables = StoredTables.of(graph)
    missing = {(one.table, fold(one.name)): one.missing for one in graph.manifest.columns}
    for name, table in tables.schema.tables.items():
        if not (spans := table.column_spans()):
            continue
        values = tables.load(f"{tables.stored.table(name)}/values")
        rows = sample_rows(len(values))
        for encoder, span in spans:
            present = rows[~np.isnan(values[rows, span.start])]
            absent = missing.get((name, fold(encoder.column))) or 0
            share = absent / max(len(values), 1)
            sample = ColumnSample(f"{name}.{encoder.column}", encoder.type, share)
            yield _filled(sample, encoder, values[:, span], present)


def _filled(
    sample: ColumnSample, encoder: AnyEncoder, values: Floats, rows: Int64s
) -> ColumnSample:
    if isinstance(encoder, CategoryEncoder):
        codes, known = values[rows, 0].astype(np.int64), len(encoder.values)
        hits = np.bincount(np.where(codes < 0, known, codes), minlength=known + 1).tolist()
    elif encoder.type in ("tags", "text"):
        hits = [int(np.count_nonzero(column[rows])) for column in values.T]
    else:
        return with_numbers(sample, values[rows, :VECTOR_PLACES].T.astype(np.float64))
    if not isinstance(encoder, CategoryEncoder | TagsEncoder):
        return with_words(sample, hits)
    counts = dict(zip(encoder.values, hits, strict=False))
    return replace(sample, counts=counts, others=sum(hits[len(encoder.values) :]))
