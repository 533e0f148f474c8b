"""A day's changes. The stored edges are sorted again with the day's, into a whole new graph."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import xxhash

from hopline._arrays import Int32s, Int64s
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.arrays.patches import places_in
from hopline.storage.graphs.description import ColumnRecord
from hopline.storage.graphs.graph import Graph, GraphDraft
from hopline.storage.models.model import ITEMS
from hopline.workers.ingest.changes import Update, Updated
from hopline.workers.ingest.columns import fit_columns
from hopline.workers.ingest.edge_tables.features import write_features
from hopline.workers.ingest.edge_tables.preparing import has_later_edges
from hopline.workers.ingest.id_index import find_linked
from hopline.workers.ingest.node_keys import NodeKeys, read_keys
from hopline.workers.ingest.reach import GivenRows
from hopline.workers.ingest.report import feature_record, reading_warnings, recounted
from hopline.workers.kinds.interactions.day import Day, open_day
from hopline.workers.kinds.interactions.ends import Ends, keys_of, with_ids_of
from hopline.workers.kinds.interactions.ingest import contents_of, describe, save_ends, unlabelled
from hopline.workers.kinds.interactions.new_rows import GivenEdges
from hopline.workers.kinds.interactions.reading import (
    EDGE,
    SPILL_EDGES,
    SPILLING,
    ReadEdges,
    Spill,
    is_mirrored,
    read_edges,
    spill,
)
from hopline.workers.kinds.interactions.sorting import Layout, sort_edges
from hopline.workers.kinds.interactions.stored import (
    EDGES,
    edge_arrays,
    encoders_of,
    items_of,
    record_of,
)
from hopline.workers.kinds.interactions.waiting import settle_waiting
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.memory import NODE_BYTES
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.encoders.fitted import Encoders


def update_interactions(update: Update) -> Updated:
    context, old, spec, scratch = update.context, update.graph, update.spec, update.scratch
    record, encoders, old_items = record_of(old.manifest), encoders_of(old), items_of(old).ids()
    context.budget.require(NODE_BYTES * (old.manifest.nodes + record.items), "hold the ids")
    day = open_day(update, old_items, encoders)
    kept = np.setdiff1d(np.arange(record.items), old_items.find(day.removed))
    listed = read_keys(context, f"{scratch}/listed", day.items)
    ends = before_edges = _kept_and_listed(update, kept, listed.ids)
    for edges in day.edges:
        ends = with_ids_of(context, ends, edges, spec)
    items = save_ends(GraphDraft(old.files, update.data), ends)
    features, columns = "", old.manifest.columns
    if encoders:
        unlisted = ends.items.id_pieces[len(before_edges.items.id_pieces) :]
        encoders.save(items.files, items.data)
        features, own = _features(update, day, listed.with_more(context, unlisted), kept, encoders)
        columns = recounted(columns, {}, own)

    read = ReadEdges()
    for at, edges in enumerate(day.edges):
        read += read_edges(context, f"{scratch}/spills-{at}", edges, ends, spec)
    arrived, earlier = settle_waiting(update, day, ends, read), _old_edges(update, day, kept, ends)
    layout = Layout(spec, old.manifest.weighted, record.timed, record.split_by)
    spills, prefix = earlier + arrived.spills + read.spills, f"{update.data}/{EDGES}"
    stored = sort_edges(context, f"{scratch}/blocks", prefix, spills, ends, layout)

    report = old.manifest.report
    notes = report | {"edge_rows": report["edge_rows"] + read.rows}
    described = describe(ends, layout, old.manifest.features, columns, notes, [])
    contents = dict(contents_of(described, ends, layout, stored, features))
    graph = Graph(old.files, old.manifest.model_copy(update=contents | {"data": update.data}))
    staying = sum(int(one.starts[-1]) for one in earlier) // (1 + is_mirrored(spec))
    given_rows = np.sort(ends.items.ids.find(listed.ids.to_arrow()))
    counts = {
        "sources": {"added": len(ends.sources.ids) - len(before_edges.sources.ids)},
        "items" if spec.ranks == "recommend" else "nodes": {
            "added": len(ends.items.ids) - len(kept),
            "replaced": int((given_rows < len(kept)).sum()),
            "removed": record.items - len(kept),
        },
        "edges": {
            "added": stored.edges - staying,
            "merged": stored.merged,
            "removed": old.manifest.edges - staying,
            "dropped": read.dropped,
        },
    }
    if spec.ranks == "links":
        del counts["sources"]
    given = {"nodes": GivenRows(given_rows)} if day.items else {}
    if read.rows:
        sample = np.concatenate(read.samples)
        given["edges"] = GivenEdges(sample["target"], sample=sample, count=read.rows)
    warnings = [*reading_warnings(day.items, [one.table for one in day.edges])]
    return Updated(graph, counts, warnings, given, unfinished=[*_unfinished(update, day)])


def _unfinished(update: Update, day: Day) -> Iterator[str]:
    for (_, source), mark in update.changes.marks.items():
        if any(has_later_edges(one.table, source.address) for one in day.edges):
            yield mark


def _kept_and_listed(update: Update, kept: Int64s, listed: IdIndex) -> Ends:
    """The old ids that stay, in their order, and then the new ones of the day's table of items."""
    context, old, scratch = update.context, update.graph, update.scratch
    old_items = items_of(old).ids()
    fresh = (
        ids.filter(from_numpy(places_in(kept, old_items.find(ids)) < 0))
        for ids in listed.batches(range(len(listed)))
    )
    items = keys_of(context, f"{scratch}/items", chain(old_items.batches(kept), fresh))
    if update.spec.ranks == "links":
        return Ends(items, items)
    sources = old.ids().batches(range(old.manifest.nodes))
    return Ends(keys_of(context, f"{scratch}/sources", sources), items)


def _features(
    update: Update, day: Day, changed: NodeKeys, kept: Int64s, encoders: Encoders
) -> tuple[str, list[ColumnRecord]]:
    """Store those of all the items. Gives their digest, and the columns of the `changed` ones."""
    context, files, old = update.context, update.graph.files, items_of(update.graph)
    own, unseen = GraphDraft(files, f"{update.scratch}/day"), dict[str, list[str]]()
    own.save_ids(changed.ids)
    columns = []
    if len(changed.ids):
        if day.items:
            fitted = fit_columns(context, day.items, unlabelled(changed.ids), update.spec, encoders)
            encoders, unseen = fitted.encoders, fitted.unseen
        prefix, count = f"{update.scratch}/features", len(changed.ids)
        _, filled = write_features(
            context, own, prefix, day.items, encoders, count, update.spec.null
        )
        columns = [
            feature_record("nodes", one.column, one, filled[one.column], unseen.get(one.column, []))
            for one in encoders.columns
        ]
    draft = GraphDraft(files, f"{update.data}/{ITEMS}")
    ids, digest = draft.load_ids(), xxhash.xxh3_128()
    merged = {"features": draft.create_features(len(ids), encoders.width)}
    if encoders.numbers:
        merged["numbers"] = draft.create_numbers(merged["features"], len(encoders.numbers))
    for name, target in merged.items():
        before = Array.open(files, f"{old.manifest.data}/{name}")
        for block in range(target.grid[0]):
            checkpoint()
            rows = np.arange(target.shape[0])[target.span(block)]
            places = changed.ids.find(ids.take(rows))
            values = np.empty((len(rows), target.shape[1]), target.dtype)
            values[places < 0] = before.read_rows(kept[rows[places < 0]])
            if (new := places >= 0).any():
                values[new] = Array.open(files, f"{own.data}/{name}").read_rows(places[new])
            target.write_block(block, values)
            digest.update(values.data)
    return digest.hexdigest(), columns


def _old_edges(update: Update, day: Day, kept: Int64s, ends: Ends) -> list[Spill]:
    """Those that stay, in the new rows."""
    old, manifest = update.graph, update.graph.manifest
    cut = [find_linked(old.ids(), day.cut[0]), find_linked(items_of(old).ids(), day.cut[1])]
    if is_mirrored(update.spec):
        cut = [np.concatenate(cut), np.concatenate(cut[::-1])]
    keys = np.unique(_pair_keys(*cut)[(cut[0] >= 0) & (cut[1] >= 0)])
    renumbered = np.full(record_of(manifest).items, -1, np.int32)
    renumbered[kept] = np.arange(len(kept))
    respill = partial(_respill, update, keys, renumbered, len(ends.sources.ids))
    tasks = [partial(respill, start) for start in range(0, manifest.entries, SPILL_EDGES)]
    need = replace(SPILLING, held=keys.nbytes + 12 * len(renumbered))
    return update.context.run("Reading the stored edges", tasks, need)


def _respill(update: Update, cut: Int64s, renumbered: Int32s, sources: int, start: int) -> Spill:
    files, manifest = update.graph.files, update.graph.manifest
    record, prefix = record_of(manifest), f"{manifest.data}/{EDGES}"
    entries = np.arange(start, min(start + SPILL_EDGES, manifest.entries))
    edges = np.zeros(len(entries), EDGE)
    edges["source"] = arrays.load(files, f"{prefix}/indptr").searchsorted(entries, "right") - 1
    edges["weight"] = 1
    for name in edge_arrays(manifest.weighted, record.timed):
        if name != "splits" or record.split_by == "column":
            edges[name.removesuffix("s")] = arrays.load(files, f"{prefix}/{name}")[entries]
    edges = edges[places_in(cut, _pair_keys(edges["source"], edges["target"])) < 0]
    for end in ["target", *["source"] * (record.task == "links")]:
        edges[end] = renumbered[edges[end]]
    edges = edges[(edges["source"] >= 0) & (edges["target"] >= 0)]
    return spill(files, f"{update.scratch}/old-{start}", edges, sources)


def _pair_keys(sources: Int32s, targets: Int32s) -> Int64s:
    return sources.astype(np.int64) << 32 | targets
