"""Samples of the columns of linked tables, which are stored as they were given."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hopline._arrays import Floats
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.diff.samples import VECTOR_PLACES, WORD_BINS, ColumnSample, Given
from hopline.workers.inference.diff.stability import sample_among, sample_rows
from hopline.workers.kinds.linked.schema import AnyEncoder
from hopline.workers.kinds.linked.stored import Places, StoredTables
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.formats.names import fold


def linked_samples(graph: Graph, given: Given | None = None) -> Iterator[ColumnSample]:
    """Each is named TABLE.COLUMN. With `given`, they are of those rows alone."""
    tables = StoredTables.open(graph.files, graph.manifest.data)
    missing = {(one.table, fold(one.name)): one.missing for one in graph.manifest.columns}
    for name, table in tables.schema.tables.items():
        if table.encodes_ids or not table.stored_width or (given and name not in given):
            continue
        values = tables.load(f"{tables.stored.table(name)}/values")
        rows = sample_among(given[name].rows) if given else sample_rows(len(values))
        for encoder, span in table.spans():
            if span.stop == span.start:
                continue
            present = rows[~np.isnan(values[rows, span.start])]
            absent = missing.get((name, fold(encoder.column))) or 0
            found = _contents(encoder, values[:, span], present)
            share = 1 - len(present) / len(rows) if given else absent / max(len(values), 1)
            yield ColumnSample(f"{name}.{encoder.column}", encoder.type, share, **found)


def _contents(encoder: AnyEncoder, values: Floats, rows: Places) -> dict[str, Any]:
    if isinstance(encoder, CategoryEncoder):
        codes, known = values[rows, 0].astype(np.int64), len(encoder.values)
        counts = np.bincount(np.where(codes < 0, known, codes), minlength=known + 1).tolist()
        return {"counts": dict(zip(encoder.values, counts, strict=False)), "others": counts[known]}
    if encoder.type in ("tags", "text"):
        hits = [np.count_nonzero(column[rows]) for column in values.T]
        if isinstance(encoder, TagsEncoder):
            others = sum(hits[len(encoder.values) :])
            return {"counts": dict(zip(encoder.values, hits, strict=False)), "others": others}
        bins = np.bincount(np.arange(len(hits)) % WORD_BINS, hits)
        return {"counts": {str(place): count for place, count in enumerate(bins.tolist())}}
    numbers = values[rows, :VECTOR_PLACES].T.astype(np.float64)
    lengths = [np.linalg.norm(numbers, axis=0)] if encoder.type == "vector" else []
    return {"numbers": [*lengths, *numbers]}
