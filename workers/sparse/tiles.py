"""An adjacency laid out for the kernel: renumbered, and its sources cut into tiles."""

from collections.abc import Sequence

import numpy as np

from hopline._arrays import AnyArray, Float32s, Int32s, Int64s
from hopline._native import frozen, native, prefetch, prefetch_far
from hopline.storage.arrays.csr import Csr
from hopline.workers.sparse.blocks import Block, deal, row_lengths
from hopline.workers.sparse.layout import SHORT_INDEX_BITS, tile_count
from hopline.workers.sparse.threads import in_threads

_ROWS_AHEAD, _EDGES_AHEAD = 4, 128


def cut_into_tiles(blocks: Sequence[Block], rank: Int32s, bits: int, threads: int) -> Csr:
    """Lay out `blocks` with node i renumbered as rank[i], as a matrix for each 2**bits sources.

    Row r of tile t is row t * nodes + r. Indices are counted from the tile's start, and have 16
    bits where that is enough.
    """
    nodes, shares = len(rank), deal(blocks, threads)
    starts = np.zeros(tile_count(nodes, bits) * nodes + 1, np.int64)
    counts = starts[1:].reshape(-1, nodes)

    def count(share: list[Block]) -> None:
        for block in share:
            _count(block.first, block.csr.indptr, block.csr.indices, rank, bits, counts)

    if len(counts) == 1:
        counts[0, rank] = row_lengths(blocks)
    else:
        in_threads(count, shares)
    np.cumsum(starts, out=starts)

    weighted = blocks[0].csr.weights is not None
    indices = np.empty(starts[-1], np.uint16 if bits <= SHORT_INDEX_BITS else np.int32)
    weights = np.empty(starts[-1] if weighted else 0, np.float32)

    def place(share: list[Block]) -> None:
        for first, csr in share:
            if len(counts) == 1:
                _renumber(first, *csr, rank, starts, indices, weights)
            else:
                _place(first, *csr, rank, bits, starts[:-1].reshape(-1, nodes), indices, weights)

    in_threads(place, shares)
    return Csr(frozen(starts), frozen(indices), frozen(weights) if weighted else None)


@native
def _count(
    first: int, indptr: Int64s, indices: Int32s, rank: Int32s, bits: int, counts: Int64s
) -> None:
    own = np.zeros(len(counts), np.int64)
    for row in range(len(indptr) - 1):
        # Unsigned indices spare numba its check for negative ones.
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            own[np.uint32(rank[np.uint32(indices[edge])] >> bits)] += 1
        for tile in range(len(own)):
            counts[tile, rank[first + row]], own[tile] = own[tile], 0


@native
def _place(
    first: int,
    indptr: Int64s,
    indices: Int32s,
    weights: Float32s | None,
    rank: Int32s,
    bits: int,
    starts: Int64s,
    new_indices: AnyArray,
    new_weights: Float32s,
) -> None:
    cursor, mask, last = np.empty(len(starts), np.uint64), (1 << bits) - 1, len(rank) - 1
    for row in range(len(indptr) - 1):
        soon, later = rank[min(first + row + 4, last)], rank[min(first + row + 8, last)]
        for tile in range(len(cursor)):
            cursor[tile] = starts[tile, rank[first + row]]
            prefetch(starts, tile * len(rank) + later)
            prefetch(new_indices, starts[tile, soon])
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            source = rank[np.uint32(indices[edge])]
            at = cursor[np.uint32(source >> bits)]
            cursor[np.uint32(source >> bits)] = at + np.uint64(1)
            new_indices[at] = source & mask
            if weights is not None:
                new_weights[at] = weights[edge]


@native
def _renumber(
    first: int,
    indptr: Int64s,
    indices: Int32s,
    weights: Float32s | None,
    rank: Int32s,
    starts: Int64s,
    new_indices: AnyArray,
    new_weights: Float32s,
) -> None:
    """`_place` for a single tile. That is the layout of large graphs, where all this misses."""
    last_node, last_edge = len(rank) - 1, np.uint64(max(len(indices) - 1, 0))
    for row in range(len(indptr) - 1):
        prefetch_far(starts, rank[min(first + row + 4 * _ROWS_AHEAD, last_node)])
        soon = rank[min(first + row + _ROWS_AHEAD, last_node)]
        for item in range(starts[soon], min(starts[soon + 1], starts[soon] + _EDGES_AHEAD), 16):
            prefetch_far(new_indices, item)
        at = np.uint64(starts[rank[first + row]])
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch_far(rank, indices[min(edge + np.uint64(_EDGES_AHEAD), last_edge)])
            new_indices[at] = rank[np.uint32(indices[edge])]
            if weights is not None:
                new_weights[at] = weights[edge]
            at += np.uint64(1)
