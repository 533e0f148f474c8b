"""The row that each node has after an update, and the patches of its id, features and label.

A node keeps its row. The gaps that removed nodes leave are filled by the new nodes and, where
those are too few, by the nodes of the last rows. So a removal moves one node, and not all after it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import xxhash

from hopline._arrays import AnyArray, Int32s, Int64s, slices
from hopline.errors import InputError
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.ids import BATCH_IDS, MAX_NODES, IdIndex, mapped_ids
from hopline.storage.arrays.parquet import save_table
from hopline.storage.arrays.patched_ids import save_id_patch
from hopline.storage.arrays.patches import PatchedArray, places_in, resized, save_vector_patch
from hopline.storage.graphs.graph import Graph, GraphDraft
from hopline.storage.graphs.patched_graph import PatchedGraph, base_of
from hopline.workers.ingest.changes import Update
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.kinds.edge_list.update.day import DayNodes
from hopline.workers.runtime.memory import Need
from hopline.workers.tables.arrow import from_numpy


@dataclass(frozen=True)
class Numbering:
    nodes: int
    removed: Int32s
    moved_from: Int32s
    moved_to: Int32s
    day_rows: Int32s
    """The new row of each of the day's nodes."""

    @classmethod
    def of(cls, old_nodes: int, removed: Int32s, replaced: Int32s) -> Self:
        """`replaced` has the old row of each of the day's nodes, or -1 for one that is new."""
        is_new = replaced < 0
        nodes = old_nodes - len(removed) + int(is_new.sum())
        if not nodes:
            raise InputError("The update would remove every node. Delete the model instead.")
        if nodes > MAX_NODES:
            raise InputError(f"There would be {nodes:,} nodes, past the limit of {MAX_NODES:,}.")
        gaps = np.append(removed[removed < nodes], np.arange(old_nodes, nodes)).astype(np.int32)
        moved = np.setdiff1d(np.arange(nodes, old_nodes, dtype=np.int32), removed)
        numbering = cls(
            nodes, removed, moved, gaps[: len(moved)], np.empty(len(replaced), np.int32)
        )
        numbering.day_rows[~is_new] = numbering.new_rows(replaced[~is_new])
        numbering.day_rows[is_new] = gaps[len(moved) :]
        return numbering

    def new_rows(self, old: Int32s) -> Int32s:
        """-1 for a node that is removed."""
        rows, places = old.astype(np.int32), places_in(self.moved_from, old)
        rows[places >= 0] = self.moved_to[places[places >= 0]]
        rows[places_in(self.removed, old) >= 0] = -1
        return rows

    def old_rows(self, new: Int32s) -> Int32s:
        """The inverse of `new_rows`, for nodes that the old graph has."""
        rows, places = new.astype(np.int32), places_in(self.moved_to, new)
        rows[places >= 0] = self.moved_from[places[places >= 0]]
        return rows

    def merged(self, old: AnyArray, day: AnyArray, absent: float) -> AnyArray:
        """A value for each new row, from the old rows' values and those of the day's nodes.

        Every node is in one of the two, so none gets `absent`.
        """
        values = resized(old, self.nodes)
        values[self.moved_to] = old[self.moved_from]
        values[self.day_rows] = day
        return values

    def places_in_day(self, rows: Int32s) -> Int64s:
        """For each new row, the place of its node among the day's, or -1."""
        order = np.argsort(self.day_rows)
        return np.append(order, -1)[places_in(self.day_rows[order], rows)]


def save_keys(new: PatchedGraph, nodes: Nodes) -> bool:
    """Store the labels, split and groups. Says whether the classes are those of the base."""
    files, base = new.files, base_of(new)
    save_vector_patch(files, new.key("labels"), base.labels(), nodes.labels)
    if nodes.split is not None:
        split = base.split()
        before = np.empty(0, np.int8) if split is None else split
        save_vector_patch(files, new.key("split"), before, nodes.split)
    if nodes.split_days is not None and (days := base.split_days()) is not None:
        save_vector_patch(files, new.key("split_days"), days, nodes.split_days)
    if nodes.groups:
        GraphDraft(files, new.manifest.data).save_groups(nodes.groups)
    if base.class_array().equals(nodes.classes.text):
        return True
    save_table(
        files, f"{new.manifest.data}/classes.parquet", pa.table({"class": nodes.classes.text})
    )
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
    index, _ = IdIndex.build(mapped_ids(_merged_ids(ids, day.nodes.ids, sources, places)))
    save_id_patch(new.files, new.key("ids"), rows, index)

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
    digest = xxhash.xxh3_128(b"".join(context.run("Storing nodes", tasks, Need(each))))
    for values_of_ids in (rows, index.hashes(0)):
        digest.update(values_of_ids.data)
    return digest.hexdigest()


def _patched_rows(graph: Graph) -> Int32s:
    features = graph.features()
    return features.rows if isinstance(features, PatchedArray) else np.empty(0, np.int32)


def _merged_ids(old: IdIndex, day: IdIndex, sources: Int32s, places: Int64s) -> Iterator[pa.Array]:
    """For each row, the id at its place among the day's or else that of its source."""
    for span in slices(len(places), BATCH_IDS):
        of_day = places[span] >= 0
        both = pa.concat_arrays([day.take(places[span][of_day]), old.take(sources[span][~of_day])])
        yield both.take(from_numpy(np.argsort(np.argsort(~of_day, kind="stable"))))


def _store(
    old: Array,
    day: Array | None,
    sources: Int32s,
    places: Int64s,
    target: Array,
    block: int,
) -> bytes:
    values, of_day = np.empty((len(places), target.shape[1]), target.dtype), places >= 0
    values[~of_day] = old.read_rows(sources[~of_day])
    if day:
        values[of_day] = day.read_rows(places[of_day])
    target.write_block(block, values)
    return xxhash.xxh3_128_digest(values.data)
