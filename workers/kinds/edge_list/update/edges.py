"""From the day's changes to the entries of the adjacency that they set or remove."""

from dataclasses import dataclass

import numpy as np

from hopline._arrays import Float32s, Int32s, Int64s
from hopline.specs.propagation import Direction
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.arrays.patches import places_in
from hopline.storage.graphs.graph import Adjacency, Graph, are_empty_loops
from hopline.storage.graphs.patched_adjacency import Entries, PatchedAdjacency
from hopline.workers.ingest.changes import Update
from hopline.workers.kinds.edge_list.ingest.adjacency import check_summed
from hopline.workers.kinds.edge_list.update.day import DayChanges
from hopline.workers.kinds.edge_list.update.entries import (
    EntryReader,
    columns_of,
    keys_of,
    overlaid,
    rows_of,
    transposed,
)
from hopline.workers.kinds.edge_list.update.nodes import Numbering

Readers = dict[Direction, EntryReader]

_LARGE_LOSS = 0.01
"""A row that loses this share of its weight is summed again, since subtracting loses digits."""


@dataclass(frozen=True)
class EdgeChanges:
    entries: Entries
    """Those of the direction `in` that are set, or with NaN removed. Rows are the new graph's."""
    added: int
    merged: int
    """Rows that repeated a pair."""
    removed: int
    unknown_removed: int
    """Edges to remove that the graph doesn't have."""


@dataclass(frozen=True)
class Totals:
    """Of one direction of the new graph."""

    counts: Int32s
    loops: int
    touched: Int32s
    """The rows in which an entry changed."""


def edge_changes(
    update: Update, day: DayChanges, numbering: Numbering, ids: IdIndex, readers: Readers
) -> EdgeChanges:
    """`ids` and `readers` are those of the old graph."""
    directed, gathering = update.graph.manifest.directed, readers["in"]

    def pairs(keys: Int64s) -> int:
        return len(keys) if directed else int((rows_of(keys) <= columns_of(keys)).sum())

    named = (day.cut >= 0).all(0)
    cut = np.unique(_entries_of(day.cut[:, named], np.zeros(named.sum(), np.float32), directed)[0])
    found = ~np.isnan(gathering.weights(cut))
    unknown_removed, cut = int((~named).sum()) + pairs(cut[~found]), cut[found]

    # The edges of a node that moves are taken out, as those of a removed one are, and put back.
    leaving = np.union1d(numbering.removed, numbering.moved_from)
    spreading = readers["out" if directed else "in"]
    update.require_memory(held_changes(readers, leaving) + len(day.kept) + len(cut))
    outward = spreading.rows(leaving)
    lifted = overlaid(gathering.rows(leaving), (transposed(outward.keys), outward.weights))
    rows, columns = (numbering.new_rows(end(lifted.keys)) for end in (rows_of, columns_of))
    stays = (rows >= 0) & (columns >= 0) & (places_in(cut, lifted.keys) < 0)
    taken_out = np.union1d(cut, lifted.keys)
    after_removal = overlaid(
        (taken_out, np.full(len(taken_out), np.nan, np.float32)),
        (keys_of(rows[stays], columns[stays]), lifted.weights[stays]),
    )

    ends, weights = _ends(day, numbering, ids), day.edges.weights[day.kept]
    real = ~are_empty_loops(ends[0], ends[1], weights)
    keys, weights = _entries_of(ends[:, real], weights[real], directed)
    keys, owners = np.unique(keys, return_inverse=True)
    before, places = gathering.weights(keys), places_in(after_removal.keys, keys)
    before[places >= 0] = after_removal.weights[places[places >= 0]]
    totals = np.nan_to_num(before).astype(np.float64)
    (np.add if update.spec.duplicates == "sum" else np.maximum).at(totals, owners, weights)
    check_summed(totals)
    added = pairs(keys[np.isnan(before)])
    return EdgeChanges(
        overlaid(after_removal, (keys, totals.astype(np.float32))),
        added,
        int(day.kept.sum()) - added,
        pairs(np.union1d(cut, lifted.keys[~stays])),
        unknown_removed,
    )


def held_changes(readers: Readers, leaving: Int32s) -> int:
    """What merging holds beside the day's edges: those of the nodes that leave their rows, and
    the patch, whose entries take a quarter as much."""
    lifted = sum(int(reader.most_entries(leaving).sum()) for reader in readers.values())
    return lifted + len(readers["in"].patch.keys) // 4


def save_adjacency(
    old: Graph, new: Graph, direction: Direction, reader: EntryReader, entries: Entries
) -> Totals:
    """Store one direction's patch: that of `old`, with `entries` over it."""
    if direction == "out":
        entries = overlaid((transposed(entries.keys), entries.weights))
    before = reader.weights(entries.keys)
    changed = ~((before == entries.weights) | (np.isnan(before) & np.isnan(entries.weights)))
    keys, before, after = entries.keys[changed], before[changed], entries.weights[changed]
    source, target, nodes = old.adjacency(direction), new.adjacency(direction), new.manifest.nodes
    assert isinstance(target, PatchedAdjacency)

    reader.patch = overlaid(reader.patch, (keys, after))
    # Only the rows that the patch has, and those past the base's last, can differ from the base.
    added_rows = np.arange(target.base.bounds[-1], nodes, dtype=np.int32)
    patched = np.union1d(rows_of(reader.patch.keys), added_rows)
    rows, existed = rows_of(keys), patched < old.manifest.nodes
    places, is_loop = patched.searchsorted(rows), rows == columns_of(keys)
    arrivals = np.isnan(before).astype(np.int32) - np.isnan(after)

    counts = _counts(source, max(nodes, old.manifest.nodes))
    np.add.at(counts, rows, arrivals)
    looped = source.looped().take(patched, mode="clip") & existed
    looped[places[is_loop]] = ~np.isnan(after[is_loop])
    degrees = np.where(existed, source.degrees().take(patched, mode="clip"), 0)
    gains = np.nan_to_num(after).astype(np.float64) - np.nan_to_num(before)
    losses = np.bincount(places, np.maximum(-gains, 0), len(patched))
    inexact = (losses > _LARGE_LOSS * degrees) & new.manifest.weighted
    np.add.at(degrees, places, gains)
    degrees[inexact] = 0
    for some in reader.batches(patched[inexact]):
        owners = patched.searchsorted(rows_of(some.keys))
        np.add.at(degrees, owners, some.weights.astype(np.float64))

    kept = patched < nodes
    own_counts = counts[patched[kept]].astype(np.int64)
    target.save_patch(reader.patch, patched[kept], own_counts, degrees[kept], looped[kept])
    loops = np.count_nonzero(source.looped()) + arrivals[is_loop].sum()
    return Totals(counts[:nodes], int(loops), np.unique(rows[rows < nodes]))


def _counts(adjacency: Adjacency, rows: int) -> Int32s:
    """Each row's number of entries, and 0 for the rows past its last."""
    indptr, counts = adjacency.indptr(), np.zeros(rows, np.int32)
    np.subtract(indptr[1:], indptr[:-1], out=counts[: len(indptr) - 1])
    return counts


def _ends(day: DayChanges, numbering: Numbering, ids: IdIndex) -> Int32s:
    """The new rows of the sources and of the targets of the edges that are kept."""
    ends = day.edges.ends
    rows, places = numbering.new_rows(ids.find(ends)), day.nodes.nodes.ids.find(ends)
    rows[places >= 0] = numbering.day_rows[places[places >= 0]]
    return rows.reshape(2, -1)[:, day.kept]


def _entries_of(ends: Int32s, weights: Float32s, directed: bool) -> tuple[Int64s, Float32s]:
    """A target gathers from its source. An undirected edge also goes the other way."""
    sources, targets = ends
    keys, mirrored = keys_of(targets, sources), (sources != targets) & (not directed)
    return np.append(keys, transposed(keys[mirrored])), np.append(weights, weights[mirrored])
