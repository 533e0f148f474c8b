"""An adjacency as blocks of rows, wherever they lie: in a user's matrix, or mapped from a store."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float32s, Int32s, Int64s
from hopline._native import frozen, native
from hopline.storage.arrays.csr import Csr
from hopline.storage.graphs.graph import Adjacency

ROW_COST = 4
"""Starting and finishing a row takes about as long as gathering along this many edges."""


class Block(NamedTuple):
    """The rows of an adjacency from `first` on."""

    first: int
    csr: Csr

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + self.csr.height)


def stored_block(adjacency: Adjacency, number: int, indptr: Int64s) -> Block:
    """Mapped from its files. `indptr` is that of the whole adjacency."""
    csr = adjacency.block(number, indptr)
    return Block(adjacency.bounds[number], csr._replace(indptr=frozen(csr.indptr)))


def row_lengths(blocks: Sequence[Block]) -> Int64s:
    return np.concatenate([np.diff(block.csr.indptr) for block in blocks])


def within(blocks: Sequence[Block], rows: slice) -> list[Block]:
    """What `blocks` hold of `rows`, without a copy."""
    found = []
    for first, csr in blocks:
        start, stop = max(first, rows.start), min(first + csr.height, rows.stop)
        if start < stop:
            found.append(Block(start, csr.rows(start - first, stop - first)))
    return found


def balanced_spans(lengths: Int64s, count: int) -> list[slice]:
    """Up to `count` runs of rows with about equal work."""
    if count == 1:
        return [slice(0, len(lengths))]
    work = np.cumsum(lengths + ROW_COST)
    cuts = np.searchsorted(work, work[-1] * np.arange(1, count) // count) + 1
    return [slice(*ends) for ends in pairwise(sorted({0, *cuts.tolist(), len(lengths)}))]


def deal(blocks: Sequence[Block], threads: int) -> list[list[Block]]:
    """Each thread's share of the rows."""
    return [within(blocks, span) for span in balanced_spans(row_lengths(blocks), threads)]


def from_sources(csr: Csr, sources: slice) -> Csr:
    """The edges that come from `sources`, numbered from its start. Columns must be sorted."""
    indptr, indices, weights = _restrict(*csr, sources.start, sources.stop)
    return Csr(frozen(indptr), frozen(indices), None if csr.weights is None else frozen(weights))


@native
def _restrict(
    indptr: Int64s, indices: Int32s, weights: Float32s | None, low: int, high: int
) -> tuple[Int64s, Int32s, Float32s]:
    firsts, starts = np.empty(len(indptr) - 1, np.int64), np.zeros(len(indptr), np.int64)
    for row in range(len(firsts)):
        columns = indices[indptr[row] : indptr[row + 1]]
        before = np.searchsorted(columns, low)
        firsts[row] = indptr[row] + before
        starts[row + 1] = starts[row] + np.searchsorted(columns, high) - before
    kept = np.empty(starts[-1], np.int32)
    kept_weights = np.empty(0 if weights is None else starts[-1], np.float32)
    for row in range(len(firsts)):
        for at in range(starts[row], starts[row + 1]):
            edge = firsts[row] + at - starts[row]
            kept[at] = indices[edge] - low
            if weights is not None:
                kept_weights[at] = weights[edge]
    return starts, kept, kept_weights
