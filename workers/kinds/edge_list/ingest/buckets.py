"""Entries of an adjacency, grouped by narrow ranges of rows, so that each group sorts in the cache.

An entry is a key: its row within its bucket, and then its column. Up to four million nodes a key
has 32 bits, which halves the memory and more than halves the time to sort.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import AnyArray, Float32s, Floats, Int32s, Int64s, Mask, UnsignedIntegers
from hopline._native import frozen, native

_CUT_BITS = 10
_MOST_ROW_BITS = 14
_MOST_DIGIT_BITS = 11
_MOST_NARROW_COLUMN_BITS = 22
"""With more nodes, keys of 32 bits would need more buckets than a scatter can keep in the cache."""


@dataclass(frozen=True)
class KeyLayout:
    nodes: int

    @property
    def column_bits(self) -> int:
        return self.nodes.bit_length()

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint32 if self.column_bits <= _MOST_NARROW_COLUMN_BITS else np.uint64)

    @property
    def cut_bits(self) -> int:
        """Blocks start at multiples of 2 to this power. The graph's digest depends on it."""
        return min(max(self.column_bits - _CUT_BITS, 0), _MOST_ROW_BITS)

    @property
    def row_bits(self) -> int:
        """A bucket has 2 to this power of rows."""
        return min(self.cut_bits, 8 * self.dtype.itemsize - self.column_bits)

    @property
    def buckets(self) -> int:
        return ((self.nodes - 1) >> self.row_bits) + 1


class Buckets(NamedTuple):
    """Consecutive buckets. Bucket b has the entries from starts[b] up to starts[b + 1]."""

    starts: Int64s
    keys: UnsignedIntegers
    weights: Floats
    """Empty where the entries have none."""

    def between(self, first: int, last: int) -> "Buckets":
        """Buckets `first` up to `last`, without a copy of their entries."""
        span = slice(self.starts[first], self.starts[last])
        starts = self.starts[first : last + 1] - span.start
        return Buckets(starts, self.keys[span], self.weights[span])


def scatter(
    layout: KeyLayout, rows: Int32s, columns: Int32s, weights: Float32s | None, mirror: bool
) -> Buckets:
    """Deal edges into all the buckets. With `mirror`, each but a loop goes in both ways."""
    rows, columns = frozen(rows), frozen(columns)
    starts = np.zeros(layout.buckets + 1, np.int64)
    _count(rows, columns, mirror, layout.row_bits, starts[1:])
    np.cumsum(starts, out=starts)
    given = frozen(np.empty(0, np.float32) if weights is None else weights)
    keys = np.empty(starts[-1], layout.dtype)
    carried = np.empty(0 if weights is None else starts[-1], np.float32)
    bits = layout.row_bits, layout.column_bits
    _scatter(rows, columns, given, mirror, *bits, starts.copy(), keys, carried)
    return Buckets(starts, keys, carried)


def merge(
    layout: KeyLayout, starts: Int64s, runs: Iterable[Buckets], weighted: bool, add: bool
) -> Buckets:
    """The runs as one, sorted, with one entry for each pair: the heaviest, or with `add` the sum.

    `starts` is the sum of the runs' own, so that only one run need be at hand at a time.
    """
    keys = np.empty(starts[-1], layout.dtype)
    weights = np.ones(starts[-1] if weighted else 0)
    cursor = starts.copy()
    for run in runs:
        carried = frozen(run.weights.astype(np.float64, copy=False))
        _append(frozen(run.starts), frozen(run.keys), carried, cursor, keys, weights)
    largest = int(np.diff(starts).max())
    _sort_each(starts, keys, weights, layout.row_bits + layout.column_bits, largest)
    distinct = _drop_repeats(starts, keys, weights, add)
    return Buckets(distinct, keys[: distinct[-1]], weights[: distinct[-1]])


def to_rows(
    layout: KeyLayout, merged: Buckets, first: int, rows: int
) -> tuple[Int32s, Int32s, Mask]:
    """For `rows` rows from row `first`: their lengths, their columns, and which have a loop."""
    counts, looped = np.zeros(rows, np.int32), np.zeros(rows, np.bool_)
    indices = np.empty(len(merged.keys), np.int32)
    bits = layout.row_bits, layout.column_bits
    _unpack(merged.starts, merged.keys, *bits, first, counts, indices, looped)
    return counts, indices, looped


# Unsigned indices spare numba's test for a negative one at each step of these loops.


@native
def _count(rows: Int32s, columns: Int32s, mirror: bool, bits: int, counts: Int64s) -> None:
    for edge in range(len(rows)):
        counts[np.uint64(rows[edge] >> bits)] += 1
        if mirror and rows[edge] != columns[edge]:
            counts[np.uint64(columns[edge] >> bits)] += 1


@native
def _scatter(
    rows: Int32s,
    columns: Int32s,
    weights: Floats,
    mirror: bool,
    row_bits: int,
    column_bits: int,
    cursor: Int64s,
    keys: UnsignedIntegers,
    carried: Floats,
) -> None:
    within = (1 << row_bits) - 1
    for edge in range(len(rows)):
        row, column = np.int64(rows[edge]), np.int64(columns[edge])
        for _ in range(2 if mirror and row != column else 1):
            bucket = np.uint64(row >> row_bits)
            at = np.uint64(cursor[bucket])
            cursor[bucket] += 1
            keys[at] = (row & within) << column_bits | column
            if len(weights):
                carried[at] = weights[edge]
            row, column = column, row


@native
def _append(
    starts: Int64s,
    keys: UnsignedIntegers,
    weights: Floats,
    cursor: Int64s,
    all_keys: UnsignedIntegers,
    all_weights: Floats,
) -> None:
    for bucket in range(len(starts) - 1):
        start, stop = starts[bucket], starts[bucket + 1]
        _copy(keys[start:stop], all_keys[cursor[bucket] :])
        _copy(weights[start:stop], all_weights[cursor[bucket] :])
        cursor[bucket] += stop - start


@native
def _sort_each(
    starts: Int64s, keys: UnsignedIntegers, weights: Floats, bits: int, largest: int
) -> None:
    """A radix sort of each bucket. On some CPUs NumPy's sort takes six times as long."""
    digits = (bits + _MOST_DIGIT_BITS - 1) // _MOST_DIGIT_BITS
    digit_bits = (bits + digits - 1) // digits
    cursor = np.empty(1 << digit_bits, np.uint32)
    spare_keys, spare_weights = np.empty(largest, keys.dtype), weights[:largest].copy()
    for bucket in range(len(starts) - 1):
        start, stop = starts[bucket], starts[bucket + 1]
        own = keys[start:stop], weights[start:stop]
        spare = spare_keys[: stop - start], spare_weights[: stop - start]
        for digit in range(digits if stop - start > 1 else 0):
            _deal(*own, digit * digit_bits, cursor, *spare)
            own, spare = spare, own
        if digits % 2 and stop - start > 1:
            _copy(own[0], spare[0])
            _copy(own[1], spare[1])


@native
def _copy(source: AnyArray, target: AnyArray) -> None:
    """numba's `target[:] = source` is many times slower."""
    for at in range(len(source)):
        target[at] = source[at]


@native
def _deal(
    keys: UnsignedIntegers,
    weights: Floats,
    shift: int,
    cursor: NDArray[np.uint32],
    dealt_keys: UnsignedIntegers,
    dealt_weights: Floats,
) -> None:
    """Copy the entries in the order of one digit of their keys. Equal digits keep their order."""
    low, mask = np.uint64(shift), np.uint64(len(cursor) - 1)
    cursor[:] = 0
    for key in keys:
        cursor[np.uint64(key) >> low & mask] += 1
    total = 0
    for digit in range(len(cursor)):
        cursor[digit], total = total, total + cursor[digit]
    for entry in range(len(keys)):
        key = keys[entry]
        own = np.uint64(key) >> low & mask
        at = cursor[own]
        cursor[own], dealt_keys[at] = at + 1, key
        if len(weights):
            dealt_weights[at] = weights[entry]


@native
def _drop_repeats(starts: Int64s, keys: UnsignedIntegers, weights: Floats, add: bool) -> Int64s:
    """Move one entry for each distinct key to the front, and give the buckets' new starts."""
    distinct, kept, one = np.zeros(len(starts), np.int64), np.uint64(0), np.uint64(1)
    for bucket in range(len(starts) - 1):
        previous = np.int64(-1)
        for entry in range(np.uint64(starts[bucket]), np.uint64(starts[bucket + 1])):
            key = keys[entry]
            if np.int64(key) != previous:
                keys[kept], previous = key, np.int64(key)
                if len(weights):
                    weights[kept] = weights[entry]
                kept += one
            elif len(weights):
                last, weight = weights[kept - one], weights[entry]
                weights[kept - one] = last + weight if add else max(last, weight)
        distinct[bucket + 1] = kept
    return distinct


@native
def _unpack(
    starts: Int64s,
    keys: UnsignedIntegers,
    row_bits: int,
    column_bits: int,
    first: int,
    counts: Int32s,
    indices: Int32s,
    looped: Mask,
) -> None:
    columns = (1 << column_bits) - 1
    for entry in range(len(keys)):
        indices[entry] = np.int64(keys[entry]) & columns
    for bucket in range(len(starts) - 1):
        at, stop = np.uint64(starts[bucket]), np.uint64(starts[bucket + 1])
        while at < stop:
            start, within = at, np.int64(keys[at]) >> column_bits
            row = (bucket << row_bits) + within
            loop, found = within << column_bits | (first + row), False
            while at < stop and np.int64(keys[at]) >> column_bits == within:
                found |= np.int64(keys[at]) == loop
                at += np.uint64(1)
            counts[row], looped[row] = at - start, found
