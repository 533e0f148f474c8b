"""The update of an edge list from end to end."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
import xxhash

from hopline._arrays import Float64s, Int32s
from hopline.errors import InputError
from hopline.specs.propagation import Direction
from hopline.storage.arrays.patches import PATCH
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.patched_graph import PatchedGraph
from hopline.storage.manifests import GraphBase, GraphManifest
from hopline.workers.ingest.changes import Update, Updated, ids_in
from hopline.workers.ingest.edge_tables.preparing import has_later_edges
from hopline.workers.ingest.kind import DaySize
from hopline.workers.ingest.labels.merging import merged_labels
from hopline.workers.ingest.reach import GivenRows, Reach, Scope
from hopline.workers.kinds.edge_list.ingest.stage import degree_report
from hopline.workers.kinds.edge_list.update.compaction import compacted
from hopline.workers.kinds.edge_list.update.day import DayChanges, open_edges, read_day
from hopline.workers.kinds.edge_list.update.edges import edge_changes, held_changes, save_adjacency
from hopline.workers.kinds.edge_list.update.entries import EntryReader, columns_of
from hopline.workers.kinds.edge_list.update.nodes import Numbering, save_keys, save_rows
from hopline.workers.kinds.edge_list.update.report import day_warnings, describe_patched, given_rows
from hopline.workers.runtime.memory import NODE_BYTES, TASK_BYTES
from hopline.workers.tables.encoders.fitted import Encoders

PATCH_SHARE = 1 / 8
"""A graph is written whole again once its patch takes this share of its base's bytes."""
MOST_PATCHED_ENTRIES = 1 << 22
"""It also is at so many entries, since each update holds them all."""
MOST_NODES = 1 / 4
"""The share of the nodes past which all are scored."""
MOST_EDGES = 1 / 3
"""The same for the edges that their neighbourhoods have, of those that a whole pass reads."""


def update_edge_list(update: Update) -> Updated:
    if any("." in option for option in update.changes.files):
        raise InputError("--rows and --remove-rows go with linked tables. Give --nodes or --edges.")
    old, context = update.graph, update.context
    # A node has its counts, degrees and labels in the old graph and in the new.
    context.budget.require(TASK_BYTES + 2 * NODE_BYTES * old.manifest.nodes, "update this graph")
    ids, encoders = old.ids(), Encoders.load(old.files, old.manifest.data)
    day = read_day(update, ids, encoders)
    numbering = Numbering.of(old.manifest.nodes, day.removed, day.nodes.old_rows)
    new = PatchedGraph(old.files, _draft_manifest(update, day, numbering.nodes))
    encoders.save(old.files, update.data)
    digest = xxhash.xxh3_128(f"{new.manifest.of_base().data} {numbering.nodes}".encode())
    digest.update(
        save_rows(update, day.nodes, numbering, ids, new, bool(encoders.numbers)).encode()
    )

    context.progress.start("Merging edges", 1)
    readers = {way: EntryReader(old.adjacency(way)) for way in old.manifest.blocks}
    edges = edge_changes(update, day, numbering, ids, readers)
    totals = {way: save_adjacency(old, new, way, readers[way], edges.entries) for way in readers}
    for values in readers["in"].patch:
        digest.update(values.data)
    context.progress.advance()

    nodes = merged_labels(update, day.nodes.nodes, new.ids(), numbering.merged, update.spec)
    shares_classes = save_keys(new, nodes)
    degrees = degree_report({way: own.counts for way, own in totals.items()})
    description = describe_patched(
        old, encoders, day, nodes, edges, degrees=degrees, self_loops=totals["in"].loops
    )
    assert new.manifest.base is not None
    described = dict(description) | {
        "base": new.manifest.base.model_copy(update={"shares_classes": shares_classes}),
        "edges": old.manifest.edges + edges.added - edges.removed,
        "digest": digest.hexdigest(),
    }
    graph: Graph = PatchedGraph(old.files, new.manifest.model_copy(update=described))
    if _outgrown(graph) or len(readers["in"].patch.keys) > MOST_PATCHED_ENTRIES:
        graph = compacted(context, graph)

    replaced = int((day.nodes.old_rows >= 0).sum())
    counts = {
        "nodes": {
            "added": len(day.nodes.old_rows) - replaced,
            "replaced": replaced,
            "removed": len(day.removed),
        },
        "edges": {"added": edges.added, "merged": edges.merged, "removed": edges.removed},
    }
    touched = [numbering.day_rows, numbering.moved_to, *(own.touched for own in totals.values())]
    warnings = [*day_warnings(old, day, edges)]
    given = {"nodes": given_rows(day, numbering)} if day.nodes.listed else {}
    if "edges" in update.changes.files:
        given["edges"] = GivenRows(np.where(day.kept, 0, -1).astype(np.int32))
    return Updated(
        graph,
        counts,
        warnings,
        given,
        partial(_reach_of, graph, np.unique(np.concatenate(touched))),
        {
            mark
            for (option, source), mark in update.changes.marks.items()
            for one in day.edges.tables
            if option == "edges" and has_later_edges(one.table, source.address)
        },
    )


def measure_edge_list(update: Update) -> DaySize:
    """Counts the changes without holding them, so that one refusal can name the whole need."""
    graph, ids = update.graph, update.graph.ids()
    readers = {way: EntryReader(graph.adjacency(way)) for way in graph.manifest.blocks}
    nodes = update.count_rows("nodes")
    changes, removed, leaving = nodes, 0, np.zeros(len(ids), np.bool_)
    entries_an_edge = (1, 1 if graph.manifest.directed else 2)  # to add it, and to remove it
    with suppress(InputError):  # reported once there is the memory to go on
        for batch in ids_in(update.id_columns("remove_nodes", update.spec)):
            rows = ids.find(batch)
            leaving[rows[rows >= 0]] = True
            removed += len(batch)
        for entries, tables in zip(entries_an_edge, open_edges(update, ids), strict=True):
            changes += entries * sum(one.table.rows for one in tables)
    # The nodes of the last rows may move into the gaps.
    leaving[len(ids) - np.count_nonzero(leaving) :] = True
    changes += held_changes(readers, np.flatnonzero(leaving).astype(np.int32))
    return DaySize(max(removed, changes), nodes)


def _draft_manifest(update: Update, day: DayChanges, nodes: int) -> GraphManifest:
    """Enough to say where the patch lies, and what shape it has."""
    old = update.graph.manifest
    whole = old.of_base()
    base = GraphBase(**whole.model_dump(include={*GraphBase.model_fields}))
    blocks: dict[Direction, list[int]] = {
        way: [*(first for first in bounds[:-1] if first < nodes), nodes]
        for way, bounds in whole.blocks.items()
    }
    weighted = (
        old.weighted
        or update.spec.duplicates == "sum"
        or any(table.weight for table in day.edges.tables)
    )
    shape = {"nodes": nodes, "blocks": blocks, "weighted": weighted, "base": base}
    return old.model_copy(update=shape | {"data": update.data, "created": datetime.now(UTC)})


def _outgrown(graph: Graph) -> bool:
    manifest = graph.manifest
    patch = sum(file.size for file in graph.files.walk(f"{manifest.data}/{PATCH}"))
    whole = sum(file.size for file in graph.files.walk(manifest.of_base().data))
    # A graph that has lost many of its rows has a small patch, and a base that is mostly waste.
    shrunk = manifest.nodes < (1 - PATCH_SHARE) * manifest.of_base().nodes
    return shrunk or patch > PATCH_SHARE * whole


def _reach_of(graph: Graph, touched: Int32s, scope: Scope) -> Reach | None:
    """The nodes whose predictions may change, if they are few enough to score on their own.

    `touched` are the sorted rows whose node, values or edges changed.
    """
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


def _edges_within(reader: EntryReader, rows: Int32s, depth: int, entries: int) -> Float64s:
    """From each row's own edges, and the mean number that a sample of their neighbours have."""
    own = reader.most_entries(rows)
    sample = next(reader.batches(rows[:: len(rows) // 256 + 1]))
    branching = reader.most_entries(columns_of(sample.keys)).sum() / max(len(sample.keys), 1)
    further = sum(min(branching**hop, entries) for hop in range(min(depth, 16)))
    return np.asarray(own * float(further))
