"""Products of sparse rows, of which only a few entries are ever wanted.

A list of targets is a row of a matrix, padded with -1. No step of a product follows more than
`most` entries of a row, which bounds what a hub costs.
"""

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import AnyArray, Float32s, Int8s, Int32s, Int64s, UInt64s
from hopline._native import frozen, inlined, native, prefetch
from hopline.storage.arrays.csr import Csr

CHANNELS = 3
_BIN_SHIFT = 18
"""A positive float32 without so many of its last bits is one of 8,192 bins, each 3% wide."""
_AHEAD = 4
_QUERY_STEPS = 2047
"""With 127 steps in a vector and at most 4,096 columns, a sum of products fits in 32 bits."""


def _arrays(csr: Csr) -> tuple[AnyArray, AnyArray, AnyArray]:
    assert csr.weights is not None
    return frozen(csr.indptr), frozen(csr.indices), frozen(csr.weights)


def best_of_product(
    a: Csr, b: Csr, width: int, skipped: Csr, keep: int, most: int
) -> tuple[Int32s, Float32s]:
    """The `keep` greatest entries of each row of a @ b, to within 3% and in no order.

    No entry of either is negative. Those that `skipped` has are left out.
    """
    skip = frozen(skipped.indptr), frozen(skipped.indices)
    return _best_of_product(*_arrays(a), *_arrays(b), width, *skip, keep, most)


def walk(a: Csr, channels: Float32s, b: Csr, width: int, wanted: Int32s, most: int) -> Float32s:
    """The wanted entries of a @ b, with each of three `channels` as the weights of `a`.

    Then come the greatest term of the first channel's sum, and the number of terms.
    """
    rows = frozen(a.indptr), frozen(a.indices), frozen(channels)
    return _walk(*rows, *_arrays(b), width, frozen(wanted), most)


def union(lists: list[Int32s], filling: Int32s, skipped: Csr, width: int, length: int) -> Int32s:
    """Each row's distinct targets, and then those of `filling` until it has `length`."""
    skip = frozen(skipped.indptr), frozen(skipped.indices)
    return _union(np.concatenate(lists, 1), frozen(filling), *skip, width, length)


def quantized(vectors: Float32s) -> tuple[Int8s, Float32s]:
    """Each row as bytes, and the factor that restores it."""
    scales = np.abs(vectors).max(1, initial=0) / np.float32(127)
    return np.rint(vectors / np.maximum(scales, 1e-30)[:, None]).astype(np.int8), scales


def sum_rows(a: Csr, vectors: Int8s, scales: Float32s) -> Float32s:
    return _sum_rows(*_arrays(a), frozen(vectors), frozen(scales))


def dots(
    queries: Float32s, vectors: Int8s, scales: Float32s, wanted: Int32s, ends: list[int]
) -> Float32s:
    """Each query's product with its wanted vectors, over the columns up to each of `ends`."""
    sizes = np.abs(queries).max(1, initial=0) / np.float32(_QUERY_STEPS)
    steps = np.rint(queries / np.maximum(sizes, 1e-30)[:, None]).astype(np.int16)
    stops = np.array(ends, np.uint64)
    return _dots(steps, sizes, frozen(vectors), frozen(scales), frozen(wanted), stops)


@inlined
def _window(indptr: Int64s, row: int, salt: int, most: int) -> tuple[np.uint64, np.uint64]:
    """A row's entries, or `most` of them from a place that depends on `salt`."""
    start, stop = indptr[row], indptr[row + 1]
    if stop - start > most:
        start += (salt * 40503 + row) * 48271 % (stop - start - most + 1)
        stop = start + most
    return np.uint64(start), np.uint64(stop)


@native
def _best_of_product(
    indptr: Int64s, indices: Int32s, weights: Float32s,
    b_indptr: Int64s, b_indices: Int32s, b_weights: Float32s, width: int,
    skip_indptr: Int64s, skip_indices: Int32s, keep: int, most: int,
) -> tuple[Int32s, Float32s]:  # fmt: skip
    height, tiny = len(indptr) - 1, np.float32(1e-30)
    columns, values = np.full((height, keep), -1, np.int32), np.zeros((height, keep), np.float32)
    totals, touched = np.zeros(width, np.float32), np.empty(width + 1, np.uint32)
    bits, bins = totals.view(np.uint32), np.empty(1 << 31 - _BIN_SHIFT, np.int32)
    for row in range(height):
        count = 0
        for entry in range(indptr[row], indptr[row + 1]):
            salt = indices[indptr[row]] + entry - indptr[row]
            start, stop = _window(b_indptr, indices[entry], salt, most)
            weight = weights[entry]
            for step in range(start, stop):
                column = np.uint32(b_indices[step])
                total = totals[column]
                touched[np.uint64(count)] = column
                count += total == 0
                totals[column] = total + max(weight * b_weights[step], tiny)
        for entry in range(skip_indptr[row], skip_indptr[row + 1]):
            totals[skip_indices[entry]] = 0
        least, spare = 0, 0
        if count > keep:
            bins[:] = 0
            for column in touched[:count]:
                bins[bits[column] >> _BIN_SHIFT] += 1
            least, spare = len(bins) - 1, keep
            while least > 0 and bins[least] <= spare:
                least, spare = least - 1, spare - bins[least]
        found = 0
        for column in touched[:count]:
            level = bits[column] >> _BIN_SHIFT
            if level > least or (level == least and level > 0 and spare > 0):
                spare -= level == least
                columns[row, found], values[row, found] = column, totals[column]
                found += 1
            totals[column] = 0
    return columns, values


@native
def _walk(
    indptr: Int64s, indices: Int32s, channels: Float32s,
    b_indptr: Int64s, b_indices: Int32s, b_weights: Float32s, width: int,
    wanted: Int32s, most: int,
) -> Float32s:  # fmt: skip
    height, length = wanted.shape
    out = np.empty((CHANNELS + 2, height, length), np.float32)
    # Slot 0 takes the terms that nobody wants, which is faster than a branch.
    slots, sums = np.zeros(width + 1, np.uint32), np.empty((length + 1, 8), np.float32)
    for row in range(height):
        sums[:] = 0
        for place in range(length):
            slots[wanted[row, place]] = place + 1
        for entry in range(indptr[row], indptr[row + 1]):
            salt = indices[indptr[row]] + entry - indptr[row]
            start, stop = _window(b_indptr, indices[entry], salt, most)
            first, second, third = channels[0, entry], channels[1, entry], channels[2, entry]
            for step in range(start, stop):
                slot, weight = slots[np.uint32(b_indices[step])], b_weights[step]
                sums[slot, 0] += first * weight
                sums[slot, 1] += second * weight
                sums[slot, 2] += third * weight
                sums[slot, 3] = max(sums[slot, 3], first * weight)
                sums[slot, 4] += np.float32(1)
        for place in range(length):
            slot = slots[wanted[row, place]]
            for channel in range(CHANNELS + 2):
                out[channel, row, place] = sums[slot, channel]
        for place in range(length):
            slots[wanted[row, place]] = 0
    return out


@native
def _union(
    lists: Int32s, filling: Int32s, skip_indptr: Int64s, skip_indices: Int32s,
    width: int, length: int,
) -> Int32s:  # fmt: skip
    out, seen = np.full((len(lists), length), -1, np.int32), np.zeros(width, np.int32)
    for row in range(len(lists)):
        for entry in range(skip_indptr[row], skip_indptr[row + 1]):
            seen[skip_indices[entry]] = row + 1
        found, own = 0, lists.shape[1]
        for place in range(own + len(filling)):
            if found == length:
                break
            target = lists[row, place] if place < own else filling[place - own]
            if target >= 0 and seen[target] <= row:
                seen[target], out[row, found] = row + 1, target
                found += 1
    return out


@native
def _sum_rows(
    indptr: Int64s, indices: Int32s, weights: Float32s, vectors: Int8s, scales: Float32s
) -> Float32s:
    out = np.zeros((len(indptr) - 1, vectors.shape[1]), np.float32)
    for row in range(len(out)):
        for entry in range(indptr[row], indptr[row + 1]):
            target = indices[entry]
            factor = weights[entry] * scales[target]
            for column in range(vectors.shape[1]):
                out[row, column] += factor * np.float32(vectors[target, column])
    return out


@native
def _dots(
    queries: NDArray[np.int16], sizes: Float32s, vectors: Int8s, scales: Float32s,
    wanted: Int32s, ends: UInt64s
) -> Float32s:  # fmt: skip
    """Integers add up the same in any order, so the compiler may use vectors."""
    out = np.zeros((len(ends), *wanted.shape), np.float32)
    for row in range(len(wanted)):
        for place in range(wanted.shape[1]):
            target = wanted[row, place]
            if target < 0:
                continue
            later = wanted[row, min(place + _AHEAD, wanted.shape[1] - 1)] * vectors.shape[1]
            for line in range(later, later + vectors.shape[1], 64):
                prefetch(vectors, line)
            total, start = np.int32(0), np.uint64(0)
            for band in range(len(ends)):
                for column in range(start, ends[band]):
                    term = np.int32(queries[row, column]) * np.int32(vectors[target, column])
                    total = np.int32(total + term)
                out[band, row, place] = np.float32(total) * sizes[row] * scales[target]
                start = ends[band]
    return out


@native
def transpose_range(
    indptr: Int64s, indices: Int32s, weights: Float32s, first: int, starts: Int64s
) -> tuple[Int32s, Float32s]:
    """The entries of some rows of the transpose. They begin at `starts`, from row `first` on."""
    ends = starts[:-1] - starts[0]
    size = starts[-1] - starts[0]
    rows, values = np.empty(size, np.int32), np.empty(size, np.float32)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry] - first
            if 0 <= column < len(ends):
                rows[ends[column]], values[ends[column]] = row, weights[entry]
                ends[column] += 1
    return rows, values


@native
def ndcg_of_hits(scores: Float32s, rows: Int64s, places: Int64s, gains: Float32s) -> Float32s:
    """Each row's sum of `gains` at the ranks of its hits. Of equal scores, the first is ahead."""
    out = np.zeros(len(scores), np.float32)
    for hit in range(len(rows)):
        own, place, rank = scores[rows[hit]], np.uint64(places[hit]), 0
        score = own[place]
        for start in range(0, len(own), 64):
            for other in range(np.uint64(start), np.uint64(min(start + 64, len(own)))):
                rank += (own[other] > score) | ((own[other] == score) & (other < place))
            if rank >= len(gains):
                break
        if rank < len(gains):
            out[rows[hit]] += gains[rank]
    return out
