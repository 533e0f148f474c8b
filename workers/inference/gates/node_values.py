"""The new nodes of an edge list, with their columns and edges, as the gates read them."""

from collections.abc import Iterator

import numpy as np

from hopline._arrays import Float64s, Int64s, Integers
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.diff.node_samples import SampledRows
from hopline.workers.inference.diff.samples import VECTOR_PLACES
from hopline.workers.inference.gates.new_rows import (
    KNOWN,
    UNSEEN,
    ColumnValues,
    Given,
    NewValues,
    new_values,
)
from hopline.workers.ingest.reach import GivenRows
from hopline.workers.tables.encoders.base import Encoder
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder


def node_values(old: Graph, new: Graph, given: Given | None) -> Iterator[NewValues]:
    """An update without --edges says nothing of its nodes' edges."""
    with_edges = given is None or "edges" in given
    if given is None or "nodes" in given:
        before, after = _Nodes(old, old, with_edges), _Nodes(new, old, with_edges)
        yield from new_values(before, after, given["nodes"] if given else None)
    if given and with_edges and len(rows := given["edges"].rows):
        # Dropped edges aren't stored, so only the last version's record can say that they're usual.
        ends, known = np.where(rows < 0, UNSEEN, KNOWN), np.full(1, KNOWN)
        yield NewValues("An end", "link", "new edges", len(rows), ends, known, known)


def feature_values(old: Graph, new: Graph, given: GivenRows | None) -> Iterator[NewValues]:
    """Of nodes that have no adjacency."""
    return new_values(_Nodes(old, old, False), _Nodes(new, old, False), given)


class _Nodes:
    times: Int64s | None = None

    def __init__(self, graph: Graph, old: Graph, with_edges: bool) -> None:
        self._graph, self._old, self._with_edges = graph, old, with_edges
        self.count = graph.manifest.nodes

    def rows_before(self, rows: Int64s) -> Integers:
        return np.concatenate([*map(self._old.ids().find, self._graph.ids().batches(rows))])

    def columns(self, rows: Int64s) -> Iterator[ColumnValues]:
        sample = SampledRows(self._graph, rows)
        for encoder, span, missing, unscaled in sample.encoders():
            values = _one_value(sample, encoder, span, missing) if unscaled is None else unscaled
            yield ColumnValues(encoder.column, encoder.type, values.astype(np.float64))
        if self._with_edges:
            yield from self._edges(rows)

    def _edges(self, rows: Int64s) -> Iterator[ColumnValues]:
        manifest, counts, weights = self._graph.manifest, np.zeros(len(rows)), np.zeros(len(rows))
        name = manifest.column_with("weight")
        for adjacency in map(self._graph.adjacency, manifest.blocks):
            indptr = adjacency.indptr()
            counts += indptr[rows + 1] - indptr[rows]
            weights += adjacency.degrees()[rows] if name else 0
        yield ColumnValues("edges", "edges", np.where(counts > 0, KNOWN, np.nan))
        if name:
            yield ColumnValues(
                f"edges.{name}", "number", weights / np.where(counts, counts, np.nan)
            )


def _one_value(sample: SampledRows, encoder: Encoder, span: slice, missing: int) -> Float64s:
    """Without a flag a missing value is stored as zeros, and only the graph's count tells."""
    named = isinstance(encoder, CategoryEncoder | TagsEncoder)
    width = len(encoder.value_names())
    if isinstance(encoder, CategoryEncoder | TagsEncoder):
        width = len(encoder.values)
    elif encoder.type != "text":
        width = min(width, VECTOR_PLACES)
    squares = np.zeros(len(sample.rows))
    for place in range(width):
        squares += np.square(sample.feature(encoder, span, place), dtype=np.float64)
    if named or encoder.type == "text":
        values = np.where((squares == 0) & named, UNSEEN, KNOWN)
    elif width == 1:
        values = sample.feature(encoder, span, 0)
    else:
        values = np.sqrt(squares)
    if encoder.missing:
        return np.where(sample.feature(encoder, span, encoder.width - 1) != 0, np.nan, values)
    blank = squares == 0
    return np.where(blank & (2 * missing >= blank.sum()), np.nan, values)
