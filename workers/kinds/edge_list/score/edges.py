"""Single rows of a stored adjacency, and of the same with a request's edges added."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Self

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s, Mask
from hopline._native import frozen
from hopline.storage.arrays.csr import Csr
from hopline.storage.arrays.patches import places_in
from hopline.storage.graphs.graph import Adjacency
from hopline.storage.graphs.patched_adjacency import PatchedAdjacency
from hopline.workers.kinds.edge_list.score.kernels import copy_spans


class StoredEdges:
    """One direction of a graph. A block is mapped and checked when it is first needed."""

    def __init__(self, adjacency: Adjacency) -> None:
        self.indptr = adjacency.indptr()
        self.degrees, self.looped = adjacency.degrees(), adjacency.looped()
        self.bounds = np.array(adjacency.bounds)
        # Rows are taken from the base of a patched graph where they can be, to copy no whole block.
        patched = adjacency if isinstance(adjacency, PatchedAdjacency) else None
        base = patched.base if patched else adjacency
        base_indptr = patched.base_indptr if patched else self.indptr
        self._block = cache(partial(_read_block, base, base_indptr, patched, self.indptr))

    def __len__(self) -> int:
        return len(self.degrees)

    def row(self, node: int) -> tuple[Int32s, Float32s]:
        """The sorted nodes that `node` gathers from, and their weights. Nothing is copied."""
        number = int(self.bounds.searchsorted(node, "right")) - 1
        [(_, starts, (_, indices, weights))] = self.locate(number, np.array([node], np.int32))
        span = slice(starts[0], starts[0] + self.indptr[node + 1] - self.indptr[node])
        ones = np.broadcast_to(np.float32(1), indices.shape)
        return indices[span], (ones if weights is None else weights)[span]

    def locate(self, block: int, nodes: Int32s) -> Iterator[tuple[Int64s, Int64s, Csr]]:
        """For each matrix with rows of `nodes`: their places in `nodes`, and their starts."""
        base, patched, own = self._block(block)
        places = places_in(patched, nodes)
        for chosen, rows, csr in (
            (places < 0, nodes - self.bounds[block], base),
            (places >= 0, places, own),
        ):
            if len(found := np.flatnonzero(chosen)):
                yield found, csr.indptr.take(rows[found], mode="clip"), csr

    def weights_to(self, node: int, others: Int32s) -> Float64s:
        """The weight with which `node` gathers from each of `others`, or NaN for no edge."""
        indices, weights = self.row(node)
        if not len(indices):
            return np.full(len(others), np.nan)
        places = np.minimum(indices.searchsorted(others), len(indices) - 1)
        return np.where(indices[places] == others, weights[places].astype(np.float64), np.nan)


def _read_block(
    base: Adjacency,
    base_indptr: Int64s,
    patched: PatchedAdjacency | None,
    indptr: Int64s,
    number: int,
) -> tuple[Csr, Int32s, Csr]:
    """The block of the base, the rows that a patch changes, and what those rows hold."""
    block = base.block(number, base_indptr)
    if patched is None:
        return block, np.empty(0, np.int32), block
    return block, *patched.patched_rows(number, block, indptr)


@dataclass(frozen=True)
class GrownEdges:
    """A + Δ, where A is stored and Δ is a few entries, sorted by row. New nodes follow A's."""

    stored: StoredEdges
    nodes: int
    rows: Int32s
    columns: Int32s
    weights: Float32s

    @classmethod
    def unchanged(cls, stored: StoredEdges) -> Self:
        none = np.empty(0, np.int32)
        return cls(stored, len(stored), none, frozen(none), frozen(np.empty(0, np.float32)))

    @classmethod
    def merged(
        cls,
        stored: StoredEdges,
        nodes: int,
        rows: Int32s,
        columns: Int32s,
        weights: Float32s,
        adding: bool,
    ) -> Self:
        """Entries of one pair are added up if `adding`, and else the heaviest stands."""
        keys, pairs = np.unique(rows.astype(np.int64) << 32 | columns, return_inverse=True)
        rows, columns = (keys >> 32).astype(np.int32), keys.astype(np.int32)
        more = np.zeros(len(keys))
        (np.add if adding else np.maximum).at(more, pairs, weights)
        if not adding:
            for pair in np.flatnonzero(np.maximum(rows, columns) < len(stored)).tolist():
                [before] = stored.weights_to(rows[pair], columns[pair : pair + 1])
                more[pair] -= 0 if np.isnan(before) else min(before, more[pair])
        return cls(stored, nodes, rows, frozen(columns), frozen(more.astype(np.float32)))

    def count(self, nodes: Int32s) -> int:
        """The edges that `of` would give."""
        return int(self._stored_spans(nodes)[1].sum() + self._added_spans(nodes)[1].sum())

    def of(self, nodes: Int32s) -> Csr:
        """A copy of the rows of `nodes`. A pair that both A and Δ have comes twice."""
        stored = self.stored
        (starts, lengths), added = self._stored_spans(nodes), self._added_spans(nodes)
        indptr = np.zeros(len(nodes) + 1, np.int64)
        np.cumsum(lengths + added[1], out=indptr[1:])
        into = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)

        order = np.argsort(nodes)
        cuts = nodes[order].searchsorted(stored.bounds)
        for number, (first, stop) in enumerate(pairwise(cuts.tolist())):
            own = order[first:stop]
            for places, found, csr in stored.locate(number, nodes[own]) if len(own) else ():
                starts[own[places]] = found
                copy_spans(own[places], starts, lengths, indptr, csr.indices, csr.weights, *into)
        after = indptr[:-1] + lengths
        copy_spans(np.flatnonzero(added[1]), *added, after, self.columns, self.weights, *into)
        return Csr(indptr, *into)

    def merged_rows(self, nodes: Int32s) -> Csr:
        """As `of`, but each pair comes once, and each row is sorted."""
        indptr, indices, weights = csr = self.of(nodes)
        # Only an edge between two stored nodes can repeat a pair, or come out of order.
        among_stored = self.rows[np.maximum(self.rows, self.columns) < len(self.stored)]
        if not len(among_stored):
            return csr
        assert weights is not None
        kept = np.ones(len(indices), np.bool_)
        for row in np.flatnonzero(np.isin(nodes, among_stored)).tolist():
            start, stop = indptr[row : row + 2]
            columns, pairs = np.unique(indices[start:stop], return_inverse=True)
            end, sums = start + len(columns), np.bincount(pairs, weights[start:stop])
            indices[start:end], weights[start:end], kept[end:stop] = columns, sums, False
        return Csr(np.append(0, kept.cumsum())[indptr], indices[kept], weights[kept])

    def neighbour_counts(self, nodes: Int32s) -> Int64s:
        """How many other nodes each of `nodes` gathers from."""
        stored = self.stored
        fresh = self.rows != self.columns
        for pair in np.flatnonzero(np.maximum(self.rows, self.columns) < len(stored)).tolist():
            [before] = stored.weights_to(self.rows[pair], self.columns[pair : pair + 1])
            fresh[pair] &= np.isnan(before)
        rows = self.rows[fresh]
        looped = stored.looped.take(nodes, mode="clip") & (nodes < len(stored))
        added = rows.searchsorted(nodes, "right") - rows.searchsorted(nodes)
        return np.asarray(self._stored_spans(nodes)[1] - looped + added)

    def totals(self, nodes: Int32s, numbers: Int32s) -> tuple[Float64s, Mask]:
        """The row sums of `nodes`, and which have a loop. `numbers` gives their places, plus 1."""
        degrees = self.stored.degrees.take(nodes, mode="clip")
        looped = self.stored.looped.take(nodes, mode="clip")
        new = numbers[len(self.stored) :]
        degrees[new[new > 0] - 1], looped[new[new > 0] - 1] = 0, False
        places = numbers[self.rows] - 1
        np.add.at(degrees, places[places >= 0], self.weights[places >= 0])
        looped[places[(places >= 0) & (self.rows == self.columns)]] = True
        return degrees, looped

    def _stored_spans(self, nodes: Int32s) -> tuple[Int64s, Int64s]:
        starts = self.stored.indptr.take(nodes, mode="clip")
        return starts, self.stored.indptr.take(nodes + 1, mode="clip") - starts

    def _added_spans(self, nodes: Int32s) -> tuple[Int64s, Int64s]:
        starts = self.rows.searchsorted(nodes)
        return starts, self.rows.searchsorted(nodes, "right") - starts
