"""The inner loops of a neighbourhood. Sums are in float64, since a row may be a hub's."""

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s
from hopline._native import native, prefetch, prefetch_far

_EDGES_AHEAD, _ROWS_AHEAD, _STORED_EDGES_AHEAD = 12, 8, 48
_LINE = 16
_MOST_AHEAD = 4 * _LINE  # the CPU follows a longer row by itself


@native
def copy_spans(
    chosen: Int64s,
    starts: Int64s,
    lengths: Int64s,
    targets: Int64s,
    indices: Int32s,
    weights: Float32s | None,
    to_indices: Int32s,
    to_weights: Float32s,
) -> None:
    """For each chosen span, copy its edges from `starts` to `targets`."""
    # A loop compiles in a tenth of the time that an assignment to a slice takes.
    for place, span in enumerate(chosen):
        prefetch(indices, starts[chosen[min(place + _ROWS_AHEAD, len(chosen) - 1)]])
        source, target = np.uint64(starts[span]), np.uint64(targets[span])
        for edge in range(np.uint64(lengths[span])):
            to_indices[target + edge] = indices[source + edge]
            to_weights[target + edge] = 1 if weights is None else weights[source + edge]


@native
def renumber(indices: Int32s, numbers: Int32s, count: int) -> Int32s:
    """Replace each node in `indices` with its number, and give the nodes that had none yet.

    `numbers` holds each node's number plus 1, or 0, and `count` of them are taken.
    """
    found, size = np.empty(min(len(indices), len(numbers)) + 1, np.int32), 0
    for edge in range(len(indices)):
        node = indices[edge]
        new = numbers[node] == 0
        found[size] = node
        size += new
        numbers[node] += new * (count + size)
        indices[edge] = numbers[node] - 1
    return found[:size].copy()


@native
def gather(
    out: Float64s,
    indptr: Int64s,
    indices: Int32s,
    weights: Float32s | None,
    right: Float32s,
    held: Float64s,
    table: Float32s,
    nodes: Int32s,
    column: int,
) -> None:
    """out += A diag(right) H. Row i of H is `held[i]`, or past those, `table[nodes[i]]`."""
    width, last = out.shape[1], len(indices) - 1
    for row in range(len(indptr) - 1):
        total = out[row]
        for edge in range(indptr[row], indptr[row + 1]):
            source = indices[edge]
            factor = np.float64(1 if weights is None else weights[edge]) * right[source]
            if source < len(held):
                near = held[source]
                for at in range(width):
                    total[at] += factor * near[at]
            else:
                later = nodes[indices[min(edge + _EDGES_AHEAD, last)]] * table.shape[1] + column
                for at in range(0, min(width + _LINE - 1, _MOST_AHEAD), _LINE):
                    prefetch(table, later + at)
                far = table[nodes[source]][column:]
                for at in range(width):
                    total[at] += factor * far[at]


@native
def gather_stored(
    out: Float64s,
    indptr: Int64s,
    indices: Int32s,
    weights: Float32s,
    right: Float32s,
    table: Float32s,
    column: int,
) -> None:
    """out += A diag(right) `table`, where `indices` are rows of the whole graph."""
    width, last = out.shape[1], len(indices) - 1
    for row in range(len(indptr) - 1):
        for edge in range(indptr[row], indptr[row + 1]):
            later = np.int64(indices[np.uint64(min(edge + _STORED_EDGES_AHEAD, last))])
            prefetch_far(right, later)
            for at in range(0, min(width, _MOST_AHEAD), _LINE):
                prefetch_far(table, later * table.shape[1] + column + at)
            source = np.uint32(indices[np.uint64(edge)])
            factor = np.float64(weights[np.uint64(edge)]) * right[source]
            for at in range(width):
                out[np.uint64(row), np.uint64(at)] += factor * table[source, np.uint64(column + at)]


@native
def scatter(
    out: Float64s, indptr: Int64s, indices: Int32s, weights: Float32s | None, shares: Float64s
) -> None:
    """out += shares A, for a row vector."""
    for row in range(len(indptr) - 1):
        for edge in range(indptr[row], indptr[row + 1]):
            out[indices[edge]] += shares[row] * (1 if weights is None else weights[edge])
