"""Samples of the columns of the node tables, worked out from X and its encoders."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Floats
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.description import ColumnRecord
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.diff.samples import VECTOR_PLACES, WORD_BINS, ColumnSample, Given
from hopline.workers.inference.diff.stability import sample_among, sample_rows
from hopline.workers.tables.encoders.base import Encoder
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.names import fold


@dataclass(frozen=True)
class StoredTable:
    """Encoded rows, with the manifest's record of each column."""

    encoders: Encoders
    features: Array
    numbers: Array | None
    columns: list[ColumnRecord]


def node_samples(graph: Graph, given: Given | None = None) -> Iterator[ColumnSample]:
    """One column at a time, so that a wide table is never held. With `given`, of those rows."""
    encoders = Encoders.load(graph.files, graph.manifest.data)
    numbers = graph.numbers() if encoders.numbers else None
    table = StoredTable(encoders, graph.features(), numbers, graph.manifest.columns)
    if given:
        return _TableSample(
            replace(table, columns=given["nodes"].columns), given["nodes"].rows
        ).columns()
    return _TableSample(table).columns()


class _TableSample:
    def __init__(self, table: StoredTable, among: NDArray[np.int32] | None = None) -> None:
        self._table, self._count = table, table.features.shape[0] if among is None else len(among)
        self._rows = sample_rows(self._count) if among is None else sample_among(among)
        self._panel = lru_cache(3)(partial(_read_panel, self._rows))

    def columns(self) -> Iterator[ColumnSample]:
        table, rows = self._table, max(self._count, 1)
        entries = {fold(one.name): one for one in table.columns if one.role == "feature"}
        kept = {place: column for column, place in enumerate(table.encoders.numbers)}
        for place, (encoder, span) in enumerate(table.encoders.spans()):
            if encoder.type == "random":
                continue
            entry = entries[fold(encoder.column)]
            missing = (entry.missing or 0) / rows
            found: dict[str, Any]
            if table.numbers and place in kept:
                given = self._column(table.numbers, kept[place])
                found = {"numbers": [given[~np.isnan(given)]]}
            elif isinstance(encoder, CategoryEncoder | TagsEncoder):
                found = self._names(encoder, span, missing)
            elif encoder.type == "text":
                found = self._words(encoder, span)
            else:
                found = self._numbers(encoder, span, missing)
            name, unseen = encoder.column, entry.unseen_values
            yield ColumnSample(name, encoder.type, missing, unseen_values=unseen, **found)

    def _names(
        self, encoder: CategoryEncoder | TagsEncoder, span: slice, missing: float
    ) -> dict[str, Any]:
        counts, named = {}, np.zeros(len(self._rows), np.bool_)
        for place, value in enumerate(encoder.values):
            has = self._feature(encoder, span, place) != 0
            counts[value], named = float(has.sum()), named | has
        if encoder.pooled:
            others = int((self._feature(encoder, span, len(encoder.values)) != 0).sum())
        else:
            others = int((~named).sum()) - self._absent(encoder, span, missing, ~named).sum()
        return {"counts": counts, "others": float(max(others, 0))}

    def _words(self, encoder: Encoder, span: slice) -> dict[str, Any]:
        """Folded into a fixed number of bins, since the number of buckets follows the rows."""
        buckets = range(len(encoder.value_names()))
        hits = [np.count_nonzero(self._feature(encoder, span, bucket)) for bucket in buckets]
        bins = np.bincount(np.array(buckets) % WORD_BINS, hits)
        return {"counts": {str(place): count for place, count in enumerate(bins.tolist())}}

    def _numbers(self, encoder: Encoder, span: slice, missing: float) -> dict[str, Any]:
        places = range(min(len(encoder.value_names()), VECTOR_PLACES))
        if not places:
            return {}
        values = np.array([self._feature(encoder, span, place) for place in places], np.float64)
        values = values[:, ~self._absent(encoder, span, missing, np.asarray(~values.any(0)))]
        lengths = [np.linalg.norm(values, axis=0)] if encoder.type == "vector" else []
        return {"numbers": [*lengths, *values]}

    def _absent(
        self, encoder: Encoder, span: slice, missing: float, blank: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Without a flag, a missing value is stored as zeros, and only their number is known."""
        if encoder.missing:
            return np.asarray(self._feature(encoder, span, encoder.width - 1) != 0)
        return blank & (blank.cumsum() <= round(missing * len(blank)))

    def _feature(self, encoder: Encoder, span: slice, place: int) -> Floats:
        """As it was before `--scale standard`."""
        values = self._column(self._table.features, span.start + place)
        if not encoder.means:
            return values
        mean = encoder.means[place]
        values = values * encoder.deviations[place] + mean
        return np.where(np.abs(values) > 1e-5 * abs(mean), values, 0)

    def _column(self, array: Array, column: int) -> Floats:
        panel, offset = divmod(column, array.chunks[1])
        return np.asarray(self._panel(array, panel)[offset])


def _read_panel(rows: NDArray[np.int64], array: Array, panel: int) -> Floats:
    """The sorted `rows` of one panel, with a row for each of its columns."""
    values = np.empty((array.chunks[1], len(rows)), array.dtype)
    for block in range(array.grid[0]):
        span = array.span(block)
        own = slice(*rows.searchsorted([span.start, span.stop]))
        if own.start < own.stop:
            values[:, own] = array.read_chunk((block, panel))[rows[own] - span.start].T
    return values
