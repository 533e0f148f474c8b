"""Edges as row numbers in, a stored adjacency out, by a distribution sort.

Each run of edges is spilled in the order of narrow buckets of rows. The buckets' totals then give
blocks of about equal size, and one task for each block gathers its share of every spill, sorts it
and merges the duplicates.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np
import xxhash
from numpy.typing import NDArray

from hopline._native import frozen, native
from hopline.errors import InputError
from hopline.specs.propagation import Direction
from hopline.storage.csr import Csr
from hopline.storage.files import Files
from hopline.storage.graphs import Adjacency, GraphDraft
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context

SPILL_EDGES = 1 << 21
"""The most edges that one call of `spill_edges` should be given."""
SPILL_BYTES = 24 * SPILL_EDGES
BLOCK_ENTRIES = 1 << 21
"""A block holds about this many entries. It is a constant so that equal edges have one digest."""
_MERGE_BYTES_PER_ENTRY = 44
SORTING_BYTES_PER_NODE = 34
_BUCKET_BITS = 10
_MOST_BUCKET_ROW_BITS = 14

Keys = NDArray[np.uint64]  # row << 32 | column
Weights = NDArray[np.float32]
Duplicates = Literal["max", "sum"]


@dataclass(frozen=True)
class Spill:
    """For each direction, a file of keys and then weights, and where each bucket starts in it."""

    key: str
    edges: int
    starts: dict[Direction, NDArray[np.int32]]


@dataclass(frozen=True)
class MergedEdges:
    edges: int
    """Pairs after merging, loops included."""
    merged: int
    """Rows that repeated a pair."""
    loops: int
    weighted: bool
    blocks: dict[Direction, list[int]]
    digest: str


@dataclass(frozen=True)
class _Block:
    counts: NDArray[np.int32]
    degrees: NDArray[np.float64]
    looped: NDArray[np.bool_]
    digest: bytes


def spill_edges(
    files: Files,
    key: str,
    nodes: int,
    directed: bool,
    sources: NDArray[np.int32],
    targets: NDArray[np.int32],
    weights: Weights | None,
) -> Spill:
    """Write a run of edges under `key`, for `build_adjacency` to merge."""
    ends: dict[Direction, tuple[NDArray[np.int32], NDArray[np.int32]]] = {"in": (targets, sources)}
    if directed:
        ends["out"] = (sources, targets)
    shift, starts = _bucket_shift(nodes), {}
    values = frozen(np.empty(0, np.float32) if weights is None else weights)
    for direction, (rows, columns) in ends.items():
        starts[direction], keys, carried = _by_bucket(
            frozen(rows), frozen(columns), values, not directed, shift, ((nodes - 1) >> shift) + 1
        )
        files.create(f"{key}.{direction}", keys.view(np.uint8), carried.view(np.uint8))
    return Spill(key, len(sources), starts)


def build_adjacency(
    context: Context,
    draft: GraphDraft,
    spills: list[Spill],
    nodes: int,
    directed: bool,
    weighted: bool,
    duplicates: Duplicates,
) -> MergedEdges:
    """Merge the spills into the adjacency of `draft`. `weighted` says that they carry weights."""
    directions: list[Direction] = ["in", "out"] if directed else ["in"]
    shift, digest, bounds = _bucket_shift(nodes), xxhash.xxh3_128(bytes([directed])), {}
    keeps_weights = weighted or duplicates == "sum"
    for direction in directions:
        totals = np.zeros(((nodes - 1) >> shift) + 2, np.int64)
        for spill in spills:
            totals += spill.starts[direction]
        cuts = _cut(totals)
        bounds[direction] = [min(bucket << shift, nodes) for bucket in cuts]
        adjacency = draft.adjacency(direction, bounds[direction], keeps_weights)
        tasks = [
            partial(
                _merge_block,
                adjacency,
                block,
                _ranges(spills, direction, *span),
                weighted,
                duplicates,
            )
            for block, span in enumerate(pairwise(cuts))
        ]
        # Duplicates are merged as they are read, so a block holds no more than its distinct pairs.
        largest = min(int(np.diff(totals[cuts]).max()), (nodes << shift) + 2 * BLOCK_ENTRIES)
        each = _merging_bytes(largest, keeps_weights)
        at_once = context.budget.tasks_at_once(
            SORTING_BYTES_PER_NODE * nodes, each, "sort the edges"
        )
        blocks = context.run("Sorting edges", tasks, at_once)
        indptr = np.concatenate([[0], *(block.counts for block in blocks)]).cumsum()
        looped = np.concatenate([block.looped for block in blocks])
        adjacency.save_totals(indptr, np.concatenate([block.degrees for block in blocks]), looped)
        digest.update(b"".join(block.digest for block in blocks))
    loops = int(looped.sum())
    edges = int(indptr[-1]) if directed else (int(indptr[-1]) + loops) // 2
    merged = sum(spill.edges for spill in spills) - edges
    return MergedEdges(edges, merged, loops, keeps_weights, bounds, digest.hexdigest())


def sorting_bytes(entries: int, weighted: bool) -> int:
    """What one task holds, unless a few neighbouring rows have more than a block's entries."""
    return _merging_bytes(min(entries, 2 * BLOCK_ENTRIES), weighted)


def _merging_bytes(entries: int, weighted: bool) -> int:
    return entries * _MERGE_BYTES_PER_ENTRY // (1 if weighted else 2)


def _bucket_shift(nodes: int) -> int:
    """Few enough buckets for a scatter to stay in cache, and none so wide as to swamp a block."""
    return min(max(nodes.bit_length() - _BUCKET_BITS, 0), _MOST_BUCKET_ROW_BITS)


def _cut(starts: NDArray[np.int64]) -> list[int]:
    """The first bucket of each block, and then the number of buckets."""
    marks = np.searchsorted(starts, np.arange(BLOCK_ENTRIES, starts[-1], BLOCK_ENTRIES))
    return sorted({0, *marks.tolist(), len(starts) - 1})


@dataclass(frozen=True)
class _SpillRange:
    """Entries `start` to `stop` of a spill that has `entries` in all."""

    key: str
    start: int
    stop: int
    entries: int


def _ranges(spills: list[Spill], direction: Direction, first: int, last: int) -> list[_SpillRange]:
    ranges = (
        _SpillRange(
            f"{spill.key}.{direction}", *spill.starts[direction][[first, last, -1]].tolist()
        )
        for spill in spills
    )
    return [one for one in ranges if one.stop > one.start]


def _merge_block(
    adjacency: Adjacency,
    block: int,
    ranges: list[_SpillRange],
    weighted: bool,
    duplicates: Duplicates,
) -> _Block:
    first, stop = adjacency.bounds[block : block + 2]
    keys, weights = np.empty(0, np.uint64), np.empty(0, np.float64)
    for group in _groups(ranges):
        checkpoint()
        keys = np.concatenate([keys, *(_read_keys(adjacency.files, one) for one in group)])
        if adjacency.weighted:
            more = [_read_weights(adjacency.files, one, weighted) for one in group]
            order = np.argsort(keys)
            keys, weights = keys[order], np.concatenate([weights, *more])[order]
        else:
            keys.sort()
        distinct = _merge_sorted(keys, weights, duplicates == "sum")
        keys, weights = keys[:distinct], weights[:distinct]
    if weights.max(initial=0) > np.finfo(np.float32).max:
        raise InputError(
            "The weights of one pair add up past the range of float32. Scale them down."
        )
    narrow = weights.astype(np.float32)
    counts, indices, degrees, looped = _to_rows(keys, narrow, first, stop - first)
    indptr = np.concatenate([[0], counts]).cumsum()
    adjacency.save_block(block, Csr(indptr, indices, narrow if adjacency.weighted else None))
    digest = xxhash.xxh3_128()
    for values in (counts, indices, narrow):
        digest.update(values.data)
    return _Block(counts, degrees, looped, digest.digest())


def _groups(ranges: list[_SpillRange]) -> Iterator[list[_SpillRange]]:
    """Usually one group. A table that repeats a few pairs without end needs more."""
    group, size = [], 0
    for one in ranges:
        group.append(one)
        size += one.stop - one.start
        if size > 2 * BLOCK_ENTRIES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _read_keys(files: Files, span: _SpillRange) -> Keys:
    return files.read_range(span.key, 8 * span.start, 8 * span.stop).view(np.uint64)


def _read_weights(files: Files, span: _SpillRange, weighted: bool) -> Weights:
    if not weighted:
        return np.ones(span.stop - span.start, np.float32)
    start, stop = (8 * span.entries + 4 * entry for entry in (span.start, span.stop))
    return files.read_range(span.key, start, stop).view(np.float32)


@native
def _by_bucket(
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    weights: Weights,
    mirror: bool,
    shift: int,
    buckets: int,
) -> tuple[NDArray[np.int32], Keys, Weights]:
    starts = np.zeros(buckets + 1, np.int32)
    for edge in range(len(rows)):
        starts[(rows[edge] >> shift) + 1] += 1
        if mirror and rows[edge] != columns[edge]:
            starts[(columns[edge] >> shift) + 1] += 1
    starts = starts.cumsum().astype(np.int32)
    cursor = starts.copy()
    keys = np.empty(starts[-1], np.uint64)
    carried = np.empty(starts[-1] if len(weights) else 0, np.float32)
    for edge in range(len(rows)):
        row, column = rows[edge], columns[edge]
        for _ in range(2 if mirror and row != column else 1):
            at = cursor[row >> shift]
            cursor[row >> shift] = at + 1
            keys[at] = np.uint64(row) << np.uint64(32) | np.uint64(column)
            if len(weights):
                carried[at] = weights[edge]
            row, column = column, row
    return starts, keys, carried


@native
def _merge_sorted(keys: Keys, weights: NDArray[np.float64], add: bool) -> int:
    """Move one entry for each distinct key to the front, and count them."""
    kept = 0
    for entry in range(len(keys)):
        if kept == 0 or keys[entry] != keys[kept - 1]:
            keys[kept] = keys[entry]
            if len(weights):
                weights[kept] = weights[entry]
            kept += 1
        elif len(weights):
            last, weight = weights[kept - 1], weights[entry]
            weights[kept - 1] = last + weight if add else max(last, weight)
    return kept


@native
def _to_rows(
    keys: Keys, weights: Weights, first: int, rows: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64], NDArray[np.bool_]]:
    counts, indices = np.zeros(rows, np.int32), np.empty(len(keys), np.int32)
    degrees, looped = np.zeros(rows, np.float64), np.zeros(rows, np.bool_)
    entry = 0
    for row in range(rows):
        start, degree = entry, 0.0
        while entry < len(keys) and np.int64(keys[entry] >> np.uint64(32)) == first + row:
            indices[entry] = np.int32(keys[entry] & np.uint64(0xFFFFFFFF))
            if indices[entry] == first + row:
                looped[row] = True
            if len(weights):
                degree += weights[entry]
            entry += 1
        counts[row] = entry - start
        degrees[row] = degree if len(weights) else entry - start
    return counts, indices, degrees, looped
