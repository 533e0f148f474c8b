"""Counting a day's changes without holding them, so that one refusal can name the whole need."""

from contextlib import suppress

import numpy as np

from hopline.errors import InputError
from hopline.workers.ingest.changes import DaySize, Update, ids_in
from hopline.workers.kinds.edge_list.update.edges import held_changes
from hopline.workers.kinds.edge_list.update.entries import EntryReader
from hopline.workers.kinds.edge_list.update.reading import open_edges


def measure_edge_list(update: Update) -> DaySize:
    graph, ids = update.graph, update.graph.ids()
    readers = {way: EntryReader(graph.adjacency(way)) for way in graph.manifest.blocks}
    nodes = update.count_rows("nodes")
    changes, removed, leaving = nodes, 0, np.zeros(len(ids), np.bool_)
    entries_an_edge = {"edges": 1, "remove_edges": 1 if graph.manifest.directed else 2}
    with suppress(InputError):  # reported once there is the memory to go on
        for batch in ids_in(update.id_columns("remove_nodes", update.spec)):
            rows = ids.find(batch)
            leaving[rows[rows >= 0]] = True
            removed += len(batch)
        for option, entries in entries_an_edge.items():
            changes += entries * sum(one.table.rows for one in open_edges(update, option, ids))
    # The nodes of the last rows may move into the gaps.
    leaving[len(ids) - np.count_nonzero(leaving) :] = True
    changes += held_changes(readers, np.flatnonzero(leaving).astype(np.int32))
    return DaySize(max(removed, changes), nodes)
