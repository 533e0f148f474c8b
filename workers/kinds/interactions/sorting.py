"""Sorting the spilled edges by source, a block at a time, and storing them with their split.

What is stored doesn't depend on the order of the rows. Without times the rows of one pair are
merged, and with times each is an event of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from hopline._arrays import AnyArray
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays import chunked as arrays
from hopline.storage.backends.files import Files
from hopline.storage.graphs.description import SplitBy
from hopline.workers.kinds.interactions.ends import Ends
from hopline.workers.kinds.interactions.reading import (
    BUCKETS,
    EDGE,
    Edges,
    Spill,
    first_source,
    is_mirrored,
)
from hopline.workers.kinds.interactions.splits import TimeSplit, split_by_chance
from hopline.workers.kinds.interactions.stored import edge_arrays
from hopline.workers.models.ranking.edges import TEST, TRAIN, VAL
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import NODE_BYTES, Need
from hopline.workers.tables.encoders.base import LARGEST

BLOCK_EDGES = 1 << 19
_SORTING_BYTES = 128
"""An edge as it was read and as it is sorted, with its keys and its hashes."""


@dataclass(frozen=True)
class Layout:
    spec: GraphSpec
    weighted: bool
    timed: bool
    split_by: SplitBy


@dataclass(frozen=True)
class SortedEdges:
    edges: int
    """A mirrored edge counts once, here and below."""
    merged: int
    split: dict[str, int]
    digest: str


def sorting_bytes(sources: int, items: int, block: int = 2 * BLOCK_EDGES) -> Need:
    return Need(_SORTING_BYTES * block, held=NODE_BYTES * (sources + items))


def sort_edges(
    context: Context, scratch: str, prefix: str, spills: list[Spill], ends: Ends, layout: Layout
) -> SortedEdges:
    """Store under `prefix` the arrays of a `StoredEdges`."""
    files, sources, items = context.store.files, ends.sources.ids, ends.items.ids
    starts = sum((one.starts for one in spills), np.zeros(BUCKETS + 1, np.int64))
    if not starts[-1]:
        raise InputError("No edge is left to learn from. Check the ids, --where and --as-of.")
    if layout.split_by == "chance":
        arrays.save(files, f"{scratch}/sources", sources.hashes(0))
        arrays.save(files, f"{scratch}/items", items.hashes(0))
    cuts = np.unique([0, *np.flatnonzero(np.diff(starts // BLOCK_EDGES)) + 1, BUCKETS]).tolist()
    tasks = [
        partial(
            _sort_block,
            files,
            scratch,
            range(first_source(low, len(sources)), first_source(high, len(sources))),
            {one.key: range(one.starts[low], one.starts[high]) for one in spills},
            layout,
        )
        for low, high in pairwise(cuts)
    ]
    need = sorting_bytes(len(sources), len(items), int(np.diff(starts[cuts]).max()))
    blocks = [key for key in context.run("Sorting edges", tasks, need) if key]
    for one in spills:
        files.remove(one.key)
    return _join(files, blocks, prefix, int(starts[-1]), layout)


def _sort_block(
    files: Files, scratch: str, sources: range, ranges: dict[str, range], layout: Layout
) -> str | None:
    """Gives the prefix of its arrays, unless it has no sources."""
    if not sources:
        return None
    size, key = EDGE.itemsize, f"{scratch}/{sources.start}"
    parts = [
        files.read_range(spill, size * own.start, size * own.stop).view(EDGE)
        for spill, own in ranges.items()
        if own
    ]
    edges = np.concatenate([np.empty(0, EDGE), *parts])
    parts.clear()
    edges = _in_order(edges, layout)
    if layout.split_by == "chance":
        own = arrays.load(files, f"{scratch}/sources")[edges["source"]]
        other = arrays.load(files, f"{scratch}/items")[edges["target"]]
        edges["split"] = split_by_chance(edges["source"], own, other, is_mirrored(layout.spec))
    counts = np.bincount(edges["source"] - sources.start, minlength=len(sources))
    arrays.save(files, f"{key}/counts", counts)
    for name in edge_arrays(layout.weighted, layout.timed):
        arrays.save(files, f"{key}/{name}", edges[name.removesuffix("s")])
    return key


def _in_order(edges: Edges, layout: Layout) -> Edges:
    if layout.timed:
        edges = edges.take(np.lexsort((edges["weight"], edges["time"])))
    keys = edges["source"].astype(np.uint64) << 33 | edges["target"].astype(np.uint64) << 2
    keys |= edges["split"]
    order = np.argsort(keys, kind="stable")
    if layout.timed or not len(edges):
        return edges.take(order)
    keys, weights = keys[order], edges["weight"][order].astype(np.float64)
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    merged = edges.take(order[firsts])
    merge = np.add if layout.spec.duplicates == "sum" else np.maximum
    merged["weight"] = np.minimum(merge.reduceat(weights, firsts), LARGEST)
    return merged


def _join(files: Files, blocks: list[str], prefix: str, rows: int, layout: Layout) -> SortedEdges:
    def pieces(name: str) -> Iterator[AnyArray]:
        for block in blocks:
            checkpoint()
            yield arrays.load(files, f"{block}/{name}")

    def store(name: str, dtype: DTypeLike, values: Iterator[AnyArray]) -> AnyArray:
        arrays.save_stream(files, f"{prefix}/{name}", (int(indptr[-1]),), dtype, values)
        digest.update((stored := arrays.load(files, f"{prefix}/{name}")).data)
        return stored

    indptr = np.concatenate([[0], *pieces("counts")], dtype=np.int64).cumsum()
    arrays.save(files, f"{prefix}/indptr", indptr)
    digest, splits = xxhash.xxh3_128(indptr.data), pieces("splits")
    store("targets", np.int32, pieces("targets"))
    if layout.weighted:
        store("weights", np.float32, pieces("weights"))
    if layout.timed:
        times = store("times", np.float64, pieces("times"))
        if layout.split_by == "time":
            splits = map(TimeSplit.of(times, layout.spec).splits, pieces("times"))
    stored, copies = store("splits", np.uint8, splits), 1 + is_mirrored(layout.spec)
    counts = sum(
        np.bincount(stored[start : start + BLOCK_EDGES], minlength=3)
        for start in range(0, len(stored), BLOCK_EDGES)
    )
    codes = {"train": TRAIN, "val": VAL, "test": TEST}
    split = {name: int(np.asarray(counts)[code]) // copies for name, code in codes.items()}
    merged = (rows - len(stored)) // copies
    return SortedEdges(len(stored) // copies, merged, split, digest.hexdigest())
