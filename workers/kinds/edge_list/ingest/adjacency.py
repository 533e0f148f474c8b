"""Edges as row numbers in, a stored adjacency out, by a distribution sort.

Each run of edges is spilled in the order of narrow buckets of rows: to the store, or to memory
where all the runs fit. The buckets' totals then give blocks of about equal size, and one task for
each block gathers its share of every spill, sorts it and merges the duplicates.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Literal

import numpy as np
import xxhash

from hopline._arrays import Float32s, Float64s, Floats, Int32s, Int64s, Mask, in_groups
from hopline.errors import InputError
from hopline.specs.propagation import Direction
from hopline.storage.arrays.csr import Csr
from hopline.storage.backends.files import Files
from hopline.storage.graphs.graph import Adjacency, GraphDraft
from hopline.workers.kinds.edge_list.ingest.buckets import (
    Buckets,
    KeyLayout,
    merge,
    scatter,
    to_rows,
)
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import NODE_BYTES, Need

SPILL_EDGES = 1 << 21
"""The most edges that one call of `spill_edges` should be given."""
SPILL_BYTES = 24 * SPILL_EDGES
BLOCK_ENTRIES = 1 << 21
"""A block holds about this many entries. It is a constant so that equal edges have one digest."""

Duplicates = Literal["max", "sum"]


@dataclass(frozen=True)
class _StoredBuckets:
    """Consecutive buckets in a file that has `entries` keys, and then perhaps as many weights."""

    files: Files
    key: str
    layout: KeyLayout
    entries: int
    weighted: bool
    starts: Int64s
    skipped: int = 0
    """The entries before the first of these buckets."""

    def between(self, first: int, last: int) -> "_StoredBuckets":
        starts = self.starts[first : last + 1]
        return replace(self, starts=starts - starts[0], skipped=self.skipped + int(starts[0]))

    def read(self) -> Buckets:
        width = self.layout.dtype.itemsize
        start, stop = self.skipped, self.skipped + int(self.starts[-1])
        keys = self.files.read_range(self.key, width * start, width * stop)
        weights = np.empty(0, np.uint8)
        if self.weighted:
            first = width * self.entries
            weights = self.files.read_range(self.key, first + 4 * start, first + 4 * stop)
        return Buckets(self.starts, keys.view(self.layout.dtype), weights.view(np.float32))


_Run = Buckets | _StoredBuckets


@dataclass(frozen=True)
class Spill:
    edges: int
    runs: dict[Direction, _Run]

    @property
    def held_bytes(self) -> int:
        held = [run for run in self.runs.values() if isinstance(run, Buckets)]
        return sum(run.keys.nbytes + run.weights.nbytes for run in held)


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
    counts: Int32s
    degrees: Float64s | Int32s
    looped: Mask
    digest: bytes


def spill_edges(
    files: Files,
    key: str,
    nodes: int,
    directed: bool,
    sources: Int32s,
    targets: Int32s,
    weights: Float32s | None,
    in_memory: bool = False,
) -> Spill:
    """Write a run of edges under `key`, or keep it `in_memory`, for `build_adjacency` to merge."""
    ends: dict[Direction, tuple[Int32s, Int32s]] = {"in": (targets, sources)}
    if directed:
        ends["out"] = (sources, targets)
    layout = KeyLayout(nodes)
    runs: dict[Direction, _Run] = {}
    for direction, (rows, columns) in ends.items():
        runs[direction] = run = scatter(layout, rows, columns, weights, mirror=not directed)
        if not in_memory:
            own, weighted = f"{key}.{direction}", weights is not None
            files.create(own, run.keys.view(np.uint8), run.weights.view(np.uint8))
            runs[direction] = _StoredBuckets(
                files, own, layout, len(run.keys), weighted, run.starts
            )
    return Spill(len(sources), runs)


def spills_fit(context: Context, nodes: int, edges: int, weighted: bool, task_bytes: int) -> bool:
    """Whether every spill can stay in memory, and still leave each thread the bytes for a task."""
    spills = 2 * edges * (KeyLayout(nodes).dtype.itemsize + (4 if weighted else 0))
    tasks = context.cluster.threads * max(task_bytes, sorting_bytes(2 * edges, weighted=True))
    needed = spills + tasks + NODE_BYTES * nodes
    # The rest is for a hub's block, whose size isn't known before the edges are read.
    return context.cluster.local and needed <= context.budget.available_bytes // 2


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
    context = context.holding(sum(spill.held_bytes for spill in spills))
    directions: list[Direction] = ["in", "out"] if directed else ["in"]
    layout, digest, bounds = KeyLayout(nodes), xxhash.xxh3_128(bytes([directed])), {}
    keeps_weights = weighted or duplicates == "sum"
    for direction in directions:
        runs = [spill.runs[direction] for spill in spills]
        totals = sum((run.starts for run in runs), np.zeros(layout.buckets + 1, np.int64))
        cuts = _cut(layout, totals)
        bounds[direction] = [min(bucket << layout.row_bits, nodes) for bucket in cuts]
        adjacency = draft.adjacency(direction, bounds[direction], keeps_weights)
        tasks = [
            partial(_merge_block, adjacency, block, _shares(runs, *span), duplicates)
            for block, span in enumerate(pairwise(cuts))
        ]
        # Duplicates are merged as they are read, so a block holds no more than its distinct pairs.
        distinct = (nodes << layout.cut_bits) + 2 * BLOCK_ENTRIES
        each = _merging_bytes(min(int(np.diff(totals[cuts]).max()), distinct), keeps_weights)
        blocks = context.run("Sorting edges", tasks, Need(each, held=NODE_BYTES * nodes))
        adjacency.save_totals(
            [block.counts for block in blocks],
            [block.degrees for block in blocks],
            [block.looped for block in blocks],
        )
        digest.update(b"".join(block.digest for block in blocks))
        entries = sum(int(block.counts.sum()) for block in blocks)
        loops = sum(int(block.looped.sum()) for block in blocks)
        blocks.clear()
    edges = entries if directed else (entries + loops) // 2
    merged = sum(spill.edges for spill in spills) - edges
    return MergedEdges(edges, merged, loops, keeps_weights, bounds, digest.hexdigest())


def sorting_bytes(entries: int, weighted: bool) -> int:
    """What one task holds, unless a few neighbouring rows have more than a block's entries."""
    return _merging_bytes(min(entries, 2 * BLOCK_ENTRIES), weighted)


def check_summed(weights: Floats) -> None:
    if weights.max(initial=0) > np.finfo(np.float32).max:
        raise InputError(
            "The weights of one pair add up past the range of float32. Scale them down."
        )


def _merging_bytes(entries: int, weighted: bool) -> int:
    return entries * (44 if weighted else 16)


def _cut(layout: KeyLayout, starts: Int64s) -> list[int]:
    """The first bucket of each block, and then the number of buckets."""
    step = 1 << (layout.cut_bits - layout.row_bits)
    marks = np.searchsorted(starts, np.arange(BLOCK_ENTRIES, starts[-1], BLOCK_ENTRIES))
    rounded_up = np.minimum(-(-marks // step) * step, layout.buckets)
    return sorted({0, *rounded_up.tolist(), layout.buckets})


def _shares(runs: list[_Run], first: int, last: int) -> list[_Run]:
    return [run.between(first, last) for run in runs if run.starts[last] > run.starts[first]]


def _merge_block(
    adjacency: Adjacency, block: int, runs: list[_Run], duplicates: Duplicates
) -> _Block:
    layout, (first, stop) = KeyLayout(adjacency.bounds[-1]), adjacency.bounds[block : block + 2]
    starts = np.zeros(((stop - first - 1) >> layout.row_bits) + 2, np.int64)
    merged = Buckets(starts, np.empty(0, layout.dtype), np.empty(0))
    # Usually one group. A table that repeats a few pairs without end needs more.
    for group in in_groups(runs, lambda run: run.starts[-1], 2 * BLOCK_ENTRIES + 1):
        checkpoint()
        starts = sum((run.starts for run in group), merged.starts)
        read = (run if isinstance(run, Buckets) else run.read() for run in group)
        together = chain([merged], read)
        del merged  # so that it is freed before the sort needs as much again
        merged = merge(layout, starts, together, adjacency.weighted, add=duplicates == "sum")
    check_summed(merged.weights)
    weights = merged.weights.astype(np.float32)
    counts, indices, looped = to_rows(layout, merged, first, stop - first)
    del merged
    indptr = np.concatenate([[0], counts]).cumsum()
    adjacency.save_block(block, Csr(indptr, indices, weights if adjacency.weighted else None))
    digest = xxhash.xxh3_128()
    for values in (counts, indices, weights):
        digest.update(values.data)
    degrees = _row_sums(indptr, weights) if adjacency.weighted else counts
    return _Block(counts, degrees, looped, digest.digest())


def _row_sums(indptr: Int64s, weights: Float32s) -> Float64s:
    sums, filled = np.zeros(len(indptr) - 1), np.flatnonzero(np.diff(indptr))
    sums[filled] = np.add.reduceat(weights, indptr[filled], dtype=np.float64)
    return sums
