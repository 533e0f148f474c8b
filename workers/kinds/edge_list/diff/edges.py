"""Counting the edges that two graphs share, by the ids of their ends."""

from functools import cache, partial

import numpy as np

from hopline._arrays import Int32s, Int64s
from hopline._native import frozen, native
from hopline.storage.graphs.graph import Graph
from hopline.workers.runtime.cancellation import checkpoint


def shared_edges(old: Graph, new: Graph) -> int | None:
    """None where one is directed and the other is not."""
    if old.manifest.directed != new.manifest.directed:
        return None
    new_rows = frozen(new.ids().find(old.ids().to_arrow()))
    before, after = old.adjacency("in"), new.adjacency("in")
    indptr, bounds = before.indptr(), np.array(after.bounds)
    new_block = cache(partial(after.block, indptr=after.indptr()))
    entries = 0
    for number, first in enumerate(before.bounds[:-1]):
        checkpoint()
        block, places = before.block(number, indptr), new_rows[first : before.bounds[number + 1]]
        owners = bounds.searchsorted(places, "right") - 1
        for owner in np.unique(owners[owners >= 0]).tolist():
            rows, other = np.flatnonzero(owners == owner), new_block(owner)
            pairs = rows, places[rows] - bounds[owner]
            entries += _shared(*pairs, block.indptr, block.indices, new_rows, *other[:2])
    if old.manifest.directed:
        return entries
    loops = new_rows[before.looped() & (new_rows >= 0)]
    return (entries + int(after.looped()[loops].sum())) // 2


@native
def _shared(
    rows: Int64s,
    other_rows: Int64s,
    indptr: Int64s,
    indices: Int32s,
    new_rows: Int32s,
    other_indptr: Int64s,
    other_indices: Int32s,
) -> int:
    found = 0
    for pair in range(len(rows)):
        start, stop = other_indptr[other_rows[pair]], other_indptr[other_rows[pair] + 1]
        at = start
        for entry in range(indptr[rows[pair]], indptr[rows[pair] + 1]):
            wanted = new_rows[indices[entry]]
            # Where the nodes have kept their order, it is the next entry and needs no search.
            if at == stop or other_indices[at] != wanted:
                at = start + np.searchsorted(other_indices[start:stop], wanted)
            if at < stop and other_indices[at] == wanted:
                found, at = found + 1, at + 1
    return found
