"""Samples of the columns of the node tables, worked out from X and its encoders."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from hopline._arrays import Floats, Int64s, Mask
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.diff.samples import (
    VECTOR_PLACES,
    ColumnSample,
    with_numbers,
    with_words,
)
from hopline.workers.inference.diff.stability import sample_rows
from hopline.workers.tables.encoders.base import Encoder
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.names import fold


def node_samples(graph: Graph) -> Iterator[ColumnSample]:
    """One column at a time, so that a wide table is never held."""
    return SampledRows(graph, sample_rows(graph.manifest.nodes)).columns()


class SampledRows:
    """Some sorted rows of X."""

    def __init__(self, graph: Graph, rows: Int64s) -> None:
        self._encoders = Encoders.load(graph.files, graph.manifest.data)
        self._features, self._count, self.rows = graph.features(), graph.manifest.nodes, rows
        self._unscaled = graph.numbers() if self._encoders.numbers else None
        records = (one for one in graph.manifest.columns if one.role == "feature")
        self._records = {fold(one.name): one for one in records}
        self._panel = lru_cache(3)(partial(_read_panel, rows))

    def encoders(self) -> Iterator[tuple[Encoder, slice, int, Floats | None]]:
        """Each with its features, the graph's missing values, and its numbers if they are kept."""
        kept = {place: column for column, place in enumerate(self._encoders.numbers)}
        for place, (encoder, span) in enumerate(self._encoders.spans()):
            if encoder.type != "random":
                numbers = self._unscaled if place in kept else None
                given = self._column(numbers, kept[place]) if numbers else None
                yield encoder, span, self._records[fold(encoder.column)].missing or 0, given

    def columns(self) -> Iterator[ColumnSample]:
        for encoder, span, absent, given in self.encoders():
            unseen, missing = (
                self._records[fold(encoder.column)].unseen_values,
                absent / self._count,
            )
            sample = ColumnSample(encoder.column, encoder.type, missing, unseen_values=unseen)
            if given is not None:
                yield replace(sample, numbers=[given[~np.isnan(given)]])
            elif isinstance(encoder, CategoryEncoder | TagsEncoder):
                yield self._names(sample, encoder, span)
            elif encoder.type == "text":
                buckets = (
                    self.feature(encoder, span, at) for at in range(len(encoder.value_names()))
                )
                yield with_words(sample, [int(np.count_nonzero(bucket)) for bucket in buckets])
            else:
                yield self._numbers(sample, encoder, span)

    def _names(
        self, sample: ColumnSample, encoder: CategoryEncoder | TagsEncoder, span: slice
    ) -> ColumnSample:
        counts, named = {}, np.zeros(len(self.rows), np.bool_)
        for place, value in enumerate(encoder.values):
            has = self.feature(encoder, span, place) != 0
            counts[value], named = float(has.sum()), named | has
        if encoder.pooled:
            others = int((self.feature(encoder, span, len(encoder.values)) != 0).sum())
        else:
            others = int((~named).sum()) - self._absent(encoder, span, sample.missing, ~named).sum()
        return replace(sample, counts=counts, others=float(max(others, 0)))

    def _numbers(self, sample: ColumnSample, encoder: Encoder, span: slice) -> ColumnSample:
        places = range(min(len(encoder.value_names()), VECTOR_PLACES))
        if not places:
            return sample
        values = np.array([self.feature(encoder, span, place) for place in places], np.float64)
        absent = self._absent(encoder, span, sample.missing, np.asarray(~values.any(0)))
        return with_numbers(sample, values[:, ~absent])

    def _absent(self, encoder: Encoder, span: slice, missing: float, blank: Mask) -> Mask:
        """Without a flag, a missing value is stored as zeros, and only their number is known."""
        if encoder.missing:
            return np.asarray(self.feature(encoder, span, encoder.width - 1) != 0)
        return blank & (blank.cumsum() <= round(missing * len(blank)))

    def feature(self, encoder: Encoder, span: slice, place: int) -> Floats:
        """As it was before `--scale standard`."""
        values = self._column(self._features, span.start + place)
        if not encoder.means:
            return values
        mean = encoder.means[place]
        values = values * encoder.deviations[place] + mean
        return np.where(np.abs(values) > 1e-5 * abs(mean), values, 0)

    def _column(self, array: Array, column: int) -> Floats:
        panel, offset = divmod(column, array.chunks[1])
        return np.asarray(self._panel(array, panel)[offset])


def _read_panel(rows: Int64s, array: Array, panel: int) -> Floats:
    """The sorted `rows` of one panel, with a row for each of its columns."""
    values = np.empty((array.chunks[1], len(rows)), array.dtype)
    for block in range(array.grid[0]):
        span = array.span(block)
        own = slice(*rows.searchsorted([span.start, span.stop]))
        if own.start < own.stop:
            values[:, own] = array.read_chunk((block, panel))[rows[own] - span.start].T
    return values
