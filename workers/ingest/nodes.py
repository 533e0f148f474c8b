"""Each node's label, split and group, from the codes that the first pass left in scratch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash

from hopline._arrays import AnyArray, Float64s, Int8s, Int32s
from hopline.errors import InputError
from hopline.specs.graph import MAX_PARTS, GraphSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import UNLABELLED, Entities, GraphDraft, Groups, Split
from hopline.workers.ingest.labels.distinct import DistinctLabels
from hopline.workers.ingest.labels.stand_ins import refuse_stand_ins
from hopline.workers.ingest.labels.stored import one_spelling, without_labels
from hopline.workers.ingest.node_keys import KeyColumn, NodeKeys
from hopline.workers.ingest.splits import read_split
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import KEY_BYTES, NODE_BYTES
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.coding import Coded, merge_runs
from hopline.workers.tables.formats.names import list_names


@dataclass(frozen=True)
class Nodes:
    ids: IdIndex
    labels: Int32s
    classes: DistinctLabels
    split: Int8s | None = None
    groups: Groups | None = None
    split_days: Float64s | None = None
    """Where the split follows from dates, each node's in days since 1970, or NaN."""
    entities: Entities | None = None
    respelled: int = 0
    """The labels that were taken for a commoner spelling."""

    @property
    def split_by_date(self) -> bool:
        return self.split_days is not None

    @property
    def held_bytes(self) -> int:
        """What stays in memory through the later steps, beyond a few bytes for each node."""
        groups = self.groups
        grouping = 8 * len(self.ids) + 48 * len(groups.ids) + len(groups.ids.text) if groups else 0
        dates = 0 if self.split_days is None else self.split_days.nbytes
        entities = self.entities.of_node.nbytes if self.entities else 0
        return int(self.classes.nbytes + grouping + dates + entities)


def decode_keys(context: Context, keys: NodeKeys, spec: GraphSpec) -> Nodes:
    """A node that a column's table lacks has no label, and is in no split and in no group."""
    ids, columns = keys.ids, keys.columns
    context.budget.require(decoding_bytes(keys, spec), "hold the labels")
    if column := columns.get("label"):
        coded, decimal = (
            coded_by_node(column, ids, sort=True),
            spec.decimal or column.node.table.decimal,
        )
        coded = without_labels(coded, spec.no_label)
        coded, respelled = one_spelling(coded, not column.node.keeps(column.node.keys["label"]))
        nodes = Nodes(ids, coded.codes, DistinctLabels(coded.values, decimal), respelled=respelled)
        refuse_stand_ins(column.node, nodes.labels, nodes.classes)
    else:
        nodes = Nodes(ids, np.full(len(ids), UNLABELLED, np.int32), DistinctLabels(from_texts([])))
    if column := columns.get("split"):
        rows, split = column.rows(ids), np.zeros(len(ids), np.int8)
        labelled = nodes.labels[rows] != UNLABELLED
        with column.node.table.blaming(column.node.keys["split"]):
            split[rows], days = read_split(merge_runs(column.runs), labelled, spec)
        nodes = replace(nodes, split=split)
        if days is not None:
            by_node = np.full(len(ids), np.nan)
            by_node[rows] = days
            nodes = replace(nodes, split_days=by_node)
    if column := columns.get("group"):
        parts = coded_by_node(columns["part"], ids, sort=True) if "part" in columns else None
        labels = Coded(nodes.labels, nodes.classes.text)
        groups = find_groups(
            ids, coded_by_node(column, ids, sort=False), parts, labels, nodes.split
        )
        nodes = replace(nodes, groups=groups)
    return nodes


def decoding_bytes(keys: NodeKeys, spec: GraphSpec) -> int:
    each = NODE_BYTES + (KEY_BYTES if spec.group_column else 0)
    return each * len(keys.ids) + keys.merging_bytes


def coded_by_node(column: KeyColumn, ids: IdIndex, sort: bool) -> Coded:
    coded = merge_runs(column.runs, sort)
    if column.id_pieces is None and len(coded.codes) == len(ids):
        return coded
    codes = np.full(len(ids), -1, np.int32)
    codes[column.rows(ids)] = coded.codes
    return Coded(codes, coded.values)


def find_groups(
    ids: IdIndex, groups: Coded, parts: Coded | None, labels: Coded, split: Int8s | None
) -> Groups:
    """A group has the label and the split that its nodes have, where they have any."""
    if not len(groups.values):
        raise InputError("The group column is empty. Fill it in, or leave --group-column out.")
    if parts and len(parts.values) > MAX_PARTS:
        raise InputError(
            f"The part column has {len(parts.values):,} values, past the limit of {MAX_PARTS}: "
            f"{list_names(parts.values[:21].to_pylist())}. Leave it empty for most nodes."
        )

    def shared(values: AnyArray, empty: int, noun: str, show: Callable[[int], str]) -> Any:
        rows = np.flatnonzero((groups.codes >= 0) & (values != empty))
        owners, found = groups.codes[rows], np.full(len(groups.values), empty, values.dtype)
        found[owners] = values[rows]
        if (differs := found[owners] != values[rows]).any():
            row, group = int(rows[differs.argmax()]), int(owners[differs.argmax()])
            other = int(rows[(owners == group) & ~differs][0])
            one, two = (
                f"node {quote(ids.to_arrow()[at].as_py())} has {quote(show(int(values[at])))}"
                for at in (row, other)
            )
            raise InputError(
                f"The group {quote(groups.values[group].as_py())} has more than one {noun}: {one}, "
                f"and {two}. Give its nodes the same {noun}, or give it to only one of them."
            )
        return found

    return Groups(
        ids=IdIndex.build(groups.values)[0],
        of_node=groups.codes,
        part_of_node=np.where(groups.codes >= 0, parts.codes if parts else -1, -1).astype(np.int32),
        parts=parts.values.to_pylist() if parts else [],
        labels=shared(labels.codes, UNLABELLED, "label", lambda at: labels.values[at].as_py()),
        split=None
        if split is None
        else shared(split, Split.NONE, "split", lambda at: Split(at).name.lower()),
    )


def save_nodes(draft: GraphDraft, nodes: Nodes) -> None:
    """All but their ids."""
    draft.save_labels(nodes.labels, nodes.classes.text)
    if nodes.split is not None:
        draft.save_split(nodes.split, nodes.split_days)
    if nodes.groups:
        draft.save_groups(nodes.groups)
    if nodes.entities:
        draft.save_entities(nodes.entities)


def check_split_dates(nodes: Nodes, spec: GraphSpec) -> None:
    if nodes.split is None and (spec.val_from or spec.test_from):
        raise InputError("--val-from and --test-from need a date column as --split-column.")


def graph_digest(ids: IdIndex, edges: str, features: str) -> str:
    """The hash by which two graphs are known to give the same features."""
    digest = xxhash.xxh3_128(f"{edges} {features}".encode())
    digest.update(ids.offsets.data)
    digest.update(ids.text.data)
    return digest.hexdigest()
