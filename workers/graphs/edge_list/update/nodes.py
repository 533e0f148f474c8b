"""Storing the patches of the nodes' ids, features, labels, split and groups."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from hopline.storage.arrays import Array
from hopline.storage.graphs import UNLABELLED, Graph, GraphDraft, Groups, Split
from hopline.storage.ids import IdIndex
from hopline.storage.parquet import save_table
from hopline.storage.patched_graphs import PatchedGraph, base_of
from hopline.storage.patched_ids import save_id_patch
from hopline.storage.patches import PatchedArray, save_vector_patch
from hopline.workers.graphs.changes import Update
from hopline.workers.graphs.edge_list.update.day import DayNodes
from hopline.workers.graphs.edge_list.update.numbering import Numbering, Rows
from hopline.workers.graphs.groups import find_groups
from hopline.workers.graphs.nodes import Nodes
from hopline.workers.tables.arrow import from_numpy, from_texts, integers, to_numpy
from hopline.workers.tables.coding import Coded


def merged_nodes(update: Update, day: DayNodes, numbering: Numbering, ids: IdIndex) -> Nodes:
    """The labels, split and groups of the new graph, whose ids are `ids`."""
    graph, given = update.graph, day.nodes
    old_labels = Coded(graph.labels(), graph.class_array())
    labels = _merged_codes(numbering, old_labels, Coded(given.labels, given.classes))
    decimal = graph.manifest.report.get("label_decimal") or given.decimal
    nodes = Nodes(ids, labels.codes, labels.values, decimal=decimal)
    if (split := graph.split()) is not None or given.split is not None:
        old = np.zeros(graph.manifest.nodes, np.int8) if split is None else split
        new = Split.NONE if given.split is None else given.split
        nodes = replace(nodes, split=numbering.merged(old, new))
    if groups := graph.groups():
        members, parts = (
            _merged_codes(numbering, *pair)
            for pair in zip(
                _grouping(groups, 0), _grouping(given.groups, len(given.ids)), strict=True
            )
        )
        found = find_groups(ids, members, parts if len(parts.values) else None, labels, nodes.split)
        nodes = replace(nodes, groups=found)
    return nodes


def save_keys(new: PatchedGraph, nodes: Nodes) -> bool:
    """Store the labels, split and groups. Says whether the classes are those of the base."""
    files, base = new.files, base_of(new)
    save_vector_patch(files, new.key("labels"), base.labels(), nodes.labels)
    if nodes.split is not None:
        split = base.split()
        before = np.empty(0, np.int8) if split is None else split
        save_vector_patch(files, new.key("split"), before, nodes.split)
    if nodes.groups:
        GraphDraft(files, new.manifest.data).save_groups(nodes.groups)
    if base.class_array().equals(nodes.classes):
        return True
    save_table(files, f"{new.manifest.data}/classes.parquet", pa.table({"class": nodes.classes}))
    return False


def save_rows(
    update: Update,
    day: DayNodes,
    numbering: Numbering,
    ids: IdIndex,
    new: PatchedGraph,
    scaled: bool,
) -> str:
    """Store the ids and values that differ from the base's, and give their digest.

    `ids` are the old graph's. `scaled` says that it stores `numbers`.
    """
    old, context = update.graph, update.context
    rows = np.unique(np.concatenate([_patched_rows(old), numbering.moved_to, numbering.day_rows]))
    rows = rows[rows < numbering.nodes]
    places, sources = numbering.places_in_day(rows), numbering.old_rows(rows)
    of_day = places >= 0
    both = pa.concat_arrays([day.nodes.ids.take(places[of_day]), ids.take(sources[~of_day])])
    names = both.take(from_numpy(np.argsort(np.argsort(~of_day, kind="stable"))))
    save_id_patch(new.files, new.key("ids"), rows, names)

    matrices = [(new.features(), old.features(), day.features)]
    matrices += [(new.numbers(), old.numbers(), day.numbers)] if scaled else []
    tasks = []
    for target, source, given in matrices:
        values = target.create_patch(rows)
        for block in range(values.grid[0]):
            span = values.span(block)
            tasks.append(partial(_store, source, given, sources[span], places[span], values, block))
    features = new.features()
    each = 24 * features.chunks[0] * features.shape[1] if len(rows) else 0
    at_once = context.budget.tasks_at_once(0, each, "store the day's nodes")
    digest = xxhash.xxh3_128(b"".join(context.run("Storing nodes", tasks, at_once)))
    for values_of_ids in (rows, IdIndex.build(names)[0].hashes(0)):
        digest.update(values_of_ids.data)
    return digest.hexdigest()


def _patched_rows(graph: Graph) -> Rows:
    features = graph.features()
    return features.rows if isinstance(features, PatchedArray) else np.empty(0, np.int32)


def _store(
    old: Array,
    day: Array | None,
    sources: Rows,
    places: NDArray[np.int64],
    target: Array,
    block: int,
) -> bytes:
    values, of_day = np.empty((len(places), target.shape[1]), target.dtype), places >= 0
    values[~of_day] = old.read_rows(sources[~of_day])
    if day:
        values[of_day] = day.read_rows(places[of_day])
    target.write_block(block, values)
    return xxhash.xxh3_128_digest(values.data)


def _grouping(groups: Groups | None, nodes: int) -> tuple[Coded, Coded]:
    if groups is None:
        return (Coded(np.full(nodes, -1, np.int32), from_texts([])),) * 2
    parts = Coded(groups.part_of_node, from_texts(groups.parts))
    return Coded(groups.of_node, groups.ids.to_arrow()), parts


def _merged_codes(numbering: Numbering, old: Coded, day: Coded) -> Coded:
    """Codes into the distinct values that some node has. If those change, they are sorted anew."""
    known, given = (coded.values.cast(pa.large_string()) for coded in (old, day))
    places = integers(pc.index_in(given, known), -1) if len(given) else np.empty(0, np.int64)
    is_new = places < 0
    places[is_new] = len(known) + np.arange(is_new.sum())
    codes = numbering.merged(old.codes, np.append(places, UNLABELLED)[day.codes])
    values = pa.concat_arrays([known, given.filter(from_numpy(is_new))])
    used = np.zeros(len(values) + 1, np.bool_)
    used[codes] = True
    if used[:-1].all() and not is_new.any():
        return Coded(codes, values)
    kept = np.flatnonzero(used[:-1])
    kept = kept[to_numpy(pc.sort_indices(values.take(from_numpy(kept))))]
    renumbered = np.full(len(used), UNLABELLED, np.int32)
    renumbered[kept] = np.arange(len(kept))
    return Coded(renumbered[codes], values.take(from_numpy(kept)))
