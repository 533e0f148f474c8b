"""The nodes whose predictions a change can reach, if they are few enough to score on their own."""

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Int32s
from hopline.specs.propagation import Direction
from hopline.storage.graphs.graph import Graph
from hopline.workers.ingest.reach import Reach, Scope
from hopline.workers.kinds.edge_list.update.entries import EntryReader, columns_of

MOST_NODES = 1 / 4
"""The share of the nodes past which all are scored."""
MOST_EDGES = 1 / 3
"""The same for the edges that their neighbourhoods have, of those that a whole pass reads."""


def reach_of(graph: Graph, touched: Int32s, scope: Scope) -> Reach | None:
    """`touched` are the sorted rows whose node, values or edges changed."""
    manifest, hops, direction = graph.manifest, scope.hops, scope.direction
    readers = {way: EntryReader(graph.adjacency(way)) for way in manifest.blocks}
    ways: list[Direction] = [way for way in readers if direction in (way, "both")] or ["in"]
    most_edges = MOST_EDGES * manifest.entries * len(ways) * max(hops, 1)
    reached = np.zeros(manifest.nodes, np.bool_)
    for way in ways:
        # Those that gather from a node are in its row of the other direction.
        downstream = readers["out" if way == "in" and manifest.directed else "in"]
        seen, frontier = np.zeros(manifest.nodes, np.bool_), touched
        seen[touched] = True
        for _ in range(hops):
            if downstream.most_entries(frontier).sum() > MOST_EDGES * manifest.entries:
                return None
            before = seen.copy()
            for some in downstream.batches(frontier):
                seen[columns_of(some.keys)] = True
            frontier = np.flatnonzero(seen > before).astype(np.int32)
        reached |= seen
    rows = np.flatnonzero(reached).astype(np.int32)
    if len(rows) > MOST_NODES * manifest.nodes:
        return None
    edges = np.ones(len(rows))
    for way in ways if hops else ():
        edges += _edges_within(readers[way], rows, hops, manifest.entries)
    return Reach(rows, edges) if edges.sum() - len(rows) <= most_edges else None


def _edges_within(
    reader: EntryReader, rows: Int32s, depth: int, entries: int
) -> NDArray[np.float64]:
    """From each row's own edges, and the mean number that a sample of their neighbours have."""
    own = reader.most_entries(rows)
    sample = next(reader.batches(rows[:: len(rows) // 256 + 1]))
    branching = reader.most_entries(columns_of(sample.keys)).sum() / max(len(sample.keys), 1)
    further = sum(min(branching**hop, entries) for hop in range(min(depth, 16)))
    return np.asarray(own * float(further))
