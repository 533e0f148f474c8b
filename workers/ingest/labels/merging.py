"""The labels, split and groups of an updated graph: the old ones, under those of the day's rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import AnyArray, Int8s, Integers, Mask
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.description import Role
from hopline.storage.graphs.graph import UNLABELLED, Graph, Groups, Split
from hopline.workers.ingest.changes import Update
from hopline.workers.ingest.labels.distinct import DistinctLabels, distinct_labels
from hopline.workers.ingest.labels.stored import has_lists, label_text
from hopline.workers.ingest.node_keys import NodeKeys
from hopline.workers.ingest.nodes import (
    Nodes,
    coded_by_node,
    decode_keys,
    decoding_bytes,
    find_groups,
)
from hopline.workers.ingest.splits import split_by_date
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES
from hopline.workers.tables.arrow import from_numpy, from_texts, integers, nulls, to_numpy
from hopline.workers.tables.coding import Coded, merging_bytes
from hopline.workers.tables.encoders.numbers import present_text
from hopline.workers.tables.spellings import KnownNames

Merge = Callable[[AnyArray, AnyArray, float], AnyArray]
"""Gives a value for each new node, from one for each old node, one for each of the day's, and one
for any node that is in neither."""
_GROUPING: tuple[Role, ...] = ("group", "part")


@dataclass(frozen=True, kw_only=True)
class DayLabels(Nodes):
    """Where a row leaves its label, split, group or part empty, its node keeps the stored one."""

    replaced: Integers
    """The node of the old graph that each row replaces, or -1."""
    stated: dict[Role, Mask]
    """For each role that has a column, the rows that fill it in, if only with a `--no-label`."""
    grouping: dict[Role, Coded]

    def keeping(self, role: Role, merge: Merge) -> Merge:
        kept = (self.replaced >= 0) & ~self.stated.get(role, np.False_)
        return lambda old, day, absent: merge(old, np.where(kept, old[self.replaced], day), absent)


def day_labels(context: Context, keys: NodeKeys, replaced: Integers, spec: GraphSpec) -> DayLabels:
    """Dates are split later, and groups are found later, together with those of the old nodes."""
    context.budget.require(decoding_bytes(keys, spec), "hold the labels")
    grouping = dict.fromkeys(_GROUPING, Coded(np.full(len(keys.ids), -1, np.int32), from_texts([])))
    stated = {}
    for role, column in keys.columns.items():
        coded = coded_by_node(column, keys.ids, sort=role == "part")
        values = present_text(coded.values) if role == "split" else coded.values
        stated[role] = np.append(~nulls(values), False)[coded.codes]
        if role in grouping:
            grouping[role] = coded
    others = {role: column for role, column in keys.columns.items() if role not in grouping}
    undivided = spec.model_copy(update={"val_from": None, "test_from": None})
    nodes = decode_keys(context, replace(keys, columns=others), undivided)
    return DayLabels(**vars(nodes), replaced=replaced, stated=stated, grouping=grouping)


def label_merging_bytes(classes: DistinctLabels) -> int:
    """The share of the old graph's labels, or of the day's, in merging and reporting on them."""
    own = max(merging_bytes(len(classes), classes.text.nbytes), classes.sizes.parsing)
    return int(classes.text.nbytes + own)


def group_merging_bytes(groups: Groups | None) -> int:
    return merging_bytes(len(groups.ids), len(groups.ids.text)) if groups else 0


def merged_labels(
    update: Update, day: DayLabels, ids: IdIndex, merge: Merge, spec: GraphSpec
) -> Nodes:
    """`ids` are those of the new graph."""
    graph = update.graph
    stored, groups = distinct_labels(graph), graph.groups()
    before = Coded(graph.labels(), stored.text)
    needed = label_merging_bytes(stored) + label_merging_bytes(day.classes)
    needed += group_merging_bytes(groups)
    needed += sum(merging_bytes(len(c.values), c.values.nbytes) for c in day.grouping.values())
    update.context.budget.require(TASK_BYTES + needed, "merge the labels")
    labels = _merged_codes(day.keeping("label", merge), *_spelt_alike(graph, before, day))
    classes = DistinctLabels(labels.values, stored.decimal or day.classes.decimal)
    nodes, count = Nodes(ids, labels.codes, classes), len(day.ids)
    merge_split = day.keeping("split", merge)
    if (days := graph.split_days()) is not None and (day.split_by_date or not _any_split(day)):
        given = np.full(count, np.nan) if day.split_days is None else day.split_days
        days = merge_split(days, given, np.nan)
        split = split_by_date(days, labels.codes != UNLABELLED, spec)
        nodes = replace(nodes, split=split, split_days=days)
    elif (old := graph.split()) is not None or day.split is not None:
        old = np.zeros(graph.manifest.nodes, np.int8) if old is None else old
        nodes = replace(nodes, split=merge_split(old, _own_split(day, spec), Split.NONE))
    if groups:
        members, parts = (
            _merged_codes(day.keeping(role, merge), own, day.grouping[role])
            for role, own in zip(_GROUPING, _grouping(groups), strict=True)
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
    return labels.recoded(to_numpy(coded.indices), coded.dictionary)


def _any_split(day: Nodes) -> bool:
    return day.split is not None and bool(day.split.any())


def _own_split(day: Nodes, spec: GraphSpec) -> Int8s:
    """A graph of Hopline 0.1.0 lacks the dates of its split. A day's are taken as the latest."""
    if day.split_days is None:
        return np.zeros(len(day.ids), np.int8) if day.split is None else day.split
    if spec.val_from and spec.test_from:
        return split_by_date(day.split_days, day.labels != UNLABELLED, spec)
    return np.where(np.isnan(day.split_days), Split.NONE, Split.TEST).astype(np.int8)


def _grouping(groups: Groups) -> tuple[Coded, Coded]:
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
    merged = Coded(codes, values)
    return merged if used[:-1].all() and not is_new.any() else merged.keeping(used[:-1]).sorted()
