"""The labels, split and groups of an updated graph: the old ones, under those of the day's rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline._arrays import AnyArray
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import UNLABELLED, Graph, Groups, Split
from hopline.workers.ingest.changes import Update
from hopline.workers.ingest.labels.distinct import DistinctLabels, distinct_labels
from hopline.workers.ingest.labels.stored import has_lists, label_text
from hopline.workers.ingest.node_keys import NodeKeys
from hopline.workers.ingest.nodes import Nodes, decode_keys, find_groups
from hopline.workers.ingest.splits import split_by_date
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES
from hopline.workers.tables.arrow import from_numpy, from_texts, integers, to_numpy
from hopline.workers.tables.coding import Coded, merging_bytes
from hopline.workers.tables.spellings import KnownNames

Merge = Callable[[AnyArray, AnyArray, float], AnyArray]
"""Gives a value for each new node, from one for each old node, one for each of the day's, and one
for any node that is in neither."""


def day_labels(context: Context, keys: NodeKeys, spec: GraphSpec) -> Nodes:
    """Dates are split later, together with those of the old nodes."""
    return decode_keys(context, keys, spec.model_copy(update={"val_from": None, "test_from": None}))


def label_merging_bytes(classes: DistinctLabels) -> int:
    """The share of the old graph's labels, or of the day's, in merging and reporting on them."""
    own = max(merging_bytes(len(classes), classes.text.nbytes), classes.sizes.parsing)
    return int(classes.text.nbytes + own)


def group_merging_bytes(groups: Groups | None) -> int:
    return merging_bytes(len(groups.ids), len(groups.ids.text)) if groups else 0


def merged_labels(update: Update, day: Nodes, ids: IdIndex, merge: Merge, spec: GraphSpec) -> Nodes:
    """`ids` are those of the new graph."""
    graph = update.graph
    stored, groups = distinct_labels(graph), graph.groups()
    before = Coded(graph.labels(), stored.text)
    needed = label_merging_bytes(stored) + label_merging_bytes(day.classes)
    needed += group_merging_bytes(groups) + group_merging_bytes(day.groups)
    update.context.budget.require(TASK_BYTES + needed, "merge the labels")
    labels = _merged_codes(merge, *_spelt_alike(graph, before, day))
    classes = DistinctLabels(labels.values, stored.decimal or day.classes.decimal)
    nodes, count = Nodes(ids, labels.codes, classes), len(day.ids)
    if (days := graph.split_days()) is not None and (day.split_by_date or not _any_split(day)):
        given = np.full(count, np.nan) if day.split_days is None else day.split_days
        days = merge(days, given, np.nan)
        split = split_by_date(days, labels.codes != UNLABELLED, spec)
        nodes = replace(nodes, split=split, split_days=days)
    elif (old := graph.split()) is not None or day.split is not None:
        old = np.zeros(graph.manifest.nodes, np.int8) if old is None else old
        nodes = replace(nodes, split=merge(old, _own_split(day, spec), Split.NONE))
    if groups:
        members, parts = (
            _merged_codes(merge, *pair)
            for pair in zip(_grouping(groups, 0), _grouping(day.groups, count), strict=True)
        )
        found = find_groups(ids, members, parts if len(parts.values) else None, labels, nodes.split)
        nodes = replace(nodes, groups=found)
    return nodes


def _spelt_alike(graph: Graph, old: Coded, day: Nodes) -> tuple[Coded, Coded]:
    """The old labels and the day's, which another program may have saved."""
    new = Coded(day.labels, day.classes.text)
    if has_lists(old.values) and not has_lists(new.values):
        return old, _renamed(new, label_text(new.values, beside_lists=True))
    if has_lists(new.values) and not has_lists(old.values):
        return _renamed(old, label_text(old.values, beside_lists=True)), new
    if graph.manifest.labels.type == "category":
        return old, _renamed(new, KnownNames(old.values.to_pylist()).respell(new.values))
    return old, new


def _renamed(labels: Coded, names: pa.Array) -> Coded:
    """Two values may get one name. An empty list stays the empty text."""
    coded = pc.dictionary_encode(names.fill_null(""))
    codes = np.append(to_numpy(coded.indices), np.int32(UNLABELLED))
    return Coded(codes[labels.codes], coded.dictionary)


def _any_split(day: Nodes) -> bool:
    return day.split is not None and bool(day.split.any())


def _own_split(day: Nodes, spec: GraphSpec) -> NDArray[np.int8]:
    """A graph of Hopline 0.1.0 lacks the dates of its split. A day's are taken as the latest."""
    if day.split_days is None:
        return np.zeros(len(day.ids), np.int8) if day.split is None else day.split
    if spec.val_from and spec.test_from:
        return split_by_date(day.split_days, day.labels != UNLABELLED, spec)
    return np.where(np.isnan(day.split_days), Split.NONE, Split.TEST).astype(np.int8)


def _grouping(groups: Groups | None, nodes: int) -> tuple[Coded, Coded]:
    if groups is None:
        return (Coded(np.full(nodes, -1, np.int32), from_texts([])),) * 2
    parts = Coded(groups.part_of_node, from_texts(groups.parts))
    return Coded(groups.of_node, groups.ids.to_arrow()), parts


def _merged_codes(merge: Merge, old: Coded, day: Coded) -> Coded:
    """Codes into the distinct values that some node has. If those change, they are sorted anew."""
    known, given = (coded.values.cast(pa.large_string()) for coded in (old, day))
    places = integers(pc.index_in(given, known), -1) if len(given) else np.empty(0, np.int64)
    is_new = places < 0
    places[is_new] = len(known) + np.arange(is_new.sum())
    codes = merge(old.codes, np.append(places, UNLABELLED)[day.codes], UNLABELLED)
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
