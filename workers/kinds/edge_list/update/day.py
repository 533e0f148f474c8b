"""The day's nodes, encoded as a small graph of their own, and its edges, which are held whole."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float32s, Int32s, Mask
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.ids import IdIndex, distinct_ids, mapped_ids
from hopline.storage.arrays.patches import places_in
from hopline.storage.graphs.description import ColumnRecord
from hopline.storage.graphs.graph import GraphDraft
from hopline.workers.ingest.change_files import Keys, by_id, ids_of, open_changes
from hopline.workers.ingest.changes import Update, ids_in
from hopline.workers.ingest.columns import fit_columns
from hopline.workers.ingest.edge_tables.features import write_features
from hopline.workers.ingest.edge_tables.preparing import (
    check_weights,
    one_edge_a_row,
    plain_edges,
)
from hopline.workers.ingest.edge_tables.roles import (
    EdgeTable,
    edge_roles,
    node_roles,
    node_rules,
)
from hopline.workers.ingest.edge_tables.values import read_weights
from hopline.workers.ingest.id_index import find_linked, without_point
from hopline.workers.ingest.id_spellings import respelled, spelled_as
from hopline.workers.ingest.labels.merging import DayLabels, day_labels
from hopline.workers.ingest.new_ids import add_sorted
from hopline.workers.ingest.node_keys import NodeKeys, read_keys
from hopline.workers.ingest.report import feature_record
from hopline.workers.ingest.roles import InputTable, TableRules
from hopline.workers.kinds.edge_list.ingest.edges import waiting_edges
from hopline.workers.kinds.edge_list.update.waiting import DayEnds, Waited, pair_ids, settle_waiting
from hopline.workers.tables.arrow import from_numpy, to_numpy
from hopline.workers.tables.as_text import is_among
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.formats.pieces import Batch, PieceWriter
from hopline.workers.tables.table import Table


@dataclass(frozen=True)
class DayNodes:
    """The rows of the day's node tables, and after them any nodes that only its edges name."""

    tables: list[InputTable]
    nodes: DayLabels
    listed: int
    """How many of them the tables have."""
    old_rows: Int32s
    """The row of the node that each replaces, or -1."""
    features: Array | None = None
    numbers: Array | None = None
    columns: list[ColumnRecord] = field(default_factory=list)
    """One for each encoder, of these nodes alone."""


@dataclass(frozen=True)
class EdgeRows:
    tables: list[EdgeTable]
    ends: pa.Array
    """The ids of all the sources, and then those of all the targets."""
    weights: Float32s

    @property
    def both_ends(self) -> list[pa.Array]:
        return [self.ends[: len(self.weights)], self.ends[len(self.weights) :]]

    def with_more(self, more: list[Batch]) -> "EdgeRows":
        sources, targets = self.both_ends
        ends = [
            sources,
            *(one["source"] for one in more),
            targets,
            *(one["target"] for one in more),
        ]
        weights = np.concatenate([self.weights, *(to_numpy(one["weight"]) for one in more)])
        return EdgeRows(self.tables, mapped_ids(ends), weights)

    def where(self, row: int) -> str:
        for one in self.tables:
            if row < one.table.rows:
                return one.table.where(row)
            row -= one.table.rows
        raise IndexError(row)


@dataclass(frozen=True)
class DayChanges:
    nodes: DayNodes
    removed: Int32s
    """The sorted rows of the nodes to remove."""
    unknown_removed: int
    """How many of the ids to remove are no node's."""
    edges: EdgeRows
    """The day's, and then those that waited for one of its nodes."""
    kept: Mask
    """Which of `edges` have a node at both ends."""
    cut: Int32s
    """The source and the target of each edge to remove, as rows of the old graph or -1."""
    waited: Waited


def read_day(update: Update, ids: IdIndex, encoders: Encoders) -> DayChanges:
    """`ids` and `encoders` are those of the old graph."""
    context, spec, scratch = update.context, update.spec, update.scratch
    rules = node_rules(spec, encoders)
    given = open_changes(update, "nodes", rules, by_id(rules))
    named_ids = [update.ids("remove_nodes", spec), ids_of(update, given.removed, rules)]
    unknown_removed = sum(int((ids.find(spelled_as(ids, some)) < 0).sum()) for some in named_ids)
    left_out = ids_of(update, given.left_out, rules)
    doomed_ids = distinct_ids(spelled_as(ids, mapped_ids([*named_ids, left_out])))
    doomed = ids.find(doomed_ids)
    removed = np.sort(doomed[doomed >= 0])
    tables = _node_tables(given.rows, spec, ids, encoders)
    keys = read_keys(context, f"{scratch}/keys", tables)

    def staying(wanted: pa.Array) -> Int32s:
        rows = ids.find(wanted)
        rows[places_in(removed, rows) >= 0] = -1
        return rows

    def spell(ends: pa.Array) -> pa.Array:
        return _as_spelled_by(spelled_as(ids, ends, spec.null), ids, keys.ids)

    def are_nodes(ends: pa.Array) -> Mask:
        return (staying(ends) >= 0) | (keys.ids.find(ends) >= 0)

    listed, (adding, removing) = len(keys.ids), open_edges(update, ids)
    edges = _read_edges(update, adding)
    edges = replace(edges, ends=spell(edges.ends))
    unknown = ~are_nodes(edges.ends)
    if spec.unknown_nodes == "add" or not (spec.nodes or spec.dataset):
        named = unknown & ~is_among(edges.ends, ["", *spec.null])
        keys = _with_more(update, keys, edges.ends, named)
        unknown &= ~named
    kept = ~np.logical_or(*unknown.reshape(2, -1))
    if not kept.all() and spec.unknown_nodes != "drop":
        raise _unknown_end(update, edges, unknown.reshape(2, -1), ids)

    old_rows = staying(keys.ids.to_arrow())
    nodes = DayNodes(tables, day_labels(context, keys, old_rows, spec), listed, old_rows)
    cut = spell(_read_edges(update, removing).ends)
    waited = settle_waiting(
        update,
        DayEnds(spell, are_nodes, bool((old_rows < 0).any()), doomed_ids, cut),
        waiting_edges(edges.both_ends, edges.weights, ~kept, spec.null),
    )
    return DayChanges(
        _encoded(update, nodes, encoders) if len(keys.ids) else nodes,
        removed,
        unknown_removed,
        edges.with_more(waited.arrived) if waited.completed else edges,
        np.append(kept, np.ones(waited.completed, np.bool_)),
        ids.find(cut).reshape(2, -1),
        waited,
    )


def _node_tables(
    opened: list[Table], spec: GraphSpec, ids: IdIndex, encoders: Encoders
) -> list[InputTable]:
    """They may lack the columns of groups and parts, which known nodes then keep."""
    names = [name for table in opened for name in table.names]
    options = ("group_column", "part_column")
    absent = {
        option: None for option in options if not find_name(names, getattr(spec, option) or "")
    }
    rules = node_rules(spec.model_copy(update=absent), encoders)
    tables = node_roles(opened, rules) if opened else []
    return [replace(one, table=respelled(one.table, one.id, ids)) for one in tables]


def _read_edges(update: Update, tables: list[EdgeTable]) -> EdgeRows:
    """Without a weight column, each weighs 1."""
    update.require_memory(sum(one.table.rows for one in tables))
    weights = [np.empty(0, np.float32), *(_weights(update, one) for one in tables)]
    ends = [(one.table, one.source) for one in tables] + [(one.table, one.target) for one in tables]
    return EdgeRows(tables, mapped_ids(ids_in(ends)), np.concatenate(weights))


def open_edges(update: Update, known: IdIndex) -> tuple[list[EdgeTable], list[EdgeTable]]:
    """Those to add, and those to remove."""
    context, spec, prefix = update.context, update.spec, f"{update.scratch}/plain"
    rules, keys = TableRules("edges", spec), Keys(partial(_pairs, spec), repeat=True)
    given = open_changes(update, "edges", rules, keys, Expected(spec, True, known, True, "edges"))
    cut = update.open("remove_edges", rules, Expected(spec, True, known, True, "remove edges"))
    adding = []
    for at, table in enumerate(given.rows):
        if (found := edge_roles(table, spec)).weight:
            check_weights(found, update.graph.manifest)
        adding.append(plain_edges(context, f"{prefix}-edges-{at}", found, spec, update.read_until))
    # The removals of a file that was read before have been made.
    removed = [
        replace(table, spans=spans)
        for table in given.removed
        if (spans := [one for one in table.spans if one.address not in update.read_until])
    ]
    return adding, [
        one_edge_a_row(context, f"{prefix}-cut-{at}", _ends_alone(table, spec))
        for at, table in enumerate([*cut, *removed])
    ]


def _ends_alone(table: Table, spec: GraphSpec) -> EdgeTable:
    """An edge that is removed needs no weight and no time."""
    for option, default in (("weight_column", "weight"), ("time_column", None)):
        if not find_name(table.names, getattr(spec, option) or ""):
            spec = spec.model_copy(update={option: default})
    found = edge_roles(table, spec)
    return EdgeTable(table, found.source, found.target, None)


def _pairs(spec: GraphSpec, table: Table) -> pa.Array:
    edges = _ends_alone(table, spec)
    sources, targets = (mapped_ids(ids_in([(table, end)])) for end in (edges.source, edges.target))
    return pair_ids(sources, targets, spec.directed)


def _weights(update: Update, edges: EdgeTable) -> Float32s:
    weights = np.ones(edges.table.rows, np.float32)
    if name := edges.weight:
        for start, batch in edges.table.batches([name]):
            given = read_weights(edges, update.spec, start, batch[name])
            weights[start : start + len(given)] = given
    return weights


def _as_spelled_by(ends: pa.Array, old: IdIndex, day: IdIndex) -> pa.Array:
    """With `7` in place of an end `7.0` that names it."""
    if not pc.ends_with(ends, ".0").true_count:
        return ends
    found = (find_linked(old, ends) >= 0) | (find_linked(day, ends) >= 0)
    exact = (old.find(ends) >= 0) | (day.find(ends) >= 0)
    return pc.if_else(from_numpy(found & ~exact), without_point(ends), ends)


def _with_more(update: Update, keys: NodeKeys, ends: pa.Array, new: Mask) -> NodeKeys:
    """With a node for each id among the `ends` that are `new`."""
    if not new.any():
        return keys
    writer = PieceWriter(update.graph.files, f"{keys.prefix}/new")
    add_sorted(writer, distinct_ids(ends, new))
    return keys.with_more(update.context, writer.finish())


def _encoded(update: Update, day: DayNodes, encoders: Encoders) -> DayNodes:
    context, files, scratch = update.context, update.graph.files, update.scratch
    draft, unseen = GraphDraft(files, f"{scratch}/day"), dict[str, list[str]]()
    draft.save_ids(day.nodes.ids)
    if day.tables:
        fitted = fit_columns(context, day.tables, day.nodes, update.spec, encoders)
        encoders, unseen = fitted.encoders, fitted.unseen
    count, prefix = len(day.nodes.ids), f"{scratch}/features"
    _, filled = write_features(
        context, draft, prefix, day.tables, encoders, count, update.spec.null
    )
    return replace(
        day,
        features=Array.open(files, f"{draft.data}/features"),
        numbers=Array.open(files, f"{draft.data}/numbers") if encoders.numbers else None,
        columns=[
            feature_record("nodes", one.column, one, filled[one.column], unseen.get(one.column, []))
            for one in encoders.columns
        ],
    )


def _unknown_end(update: Update, edges: EdgeRows, unknown: Mask, ids: IdIndex) -> InputError:
    rows = np.flatnonzero(unknown.any(0)).tolist()
    node = edges.ends[rows[0] + (0 if unknown[0, rows[0]] else len(edges.weights))].as_py()
    if node in ("", *update.spec.null):
        fault, remedy = "an end of the edge is missing", "Correct it, or give --unknown-nodes drop."
    elif ids.find_text([node])[0] >= 0:
        fault = f"this update removes the node {quote(node)}"
        remedy = "Leave the edge out, or give --unknown-nodes drop."
    else:
        fault = f"neither the graph nor the day's nodes have the id {quote(node)}"
        remedy = "Add its row to --nodes, or give --unknown-nodes drop or --unknown-nodes add."
    more = f"{len(rows) - 1:,} more edges have such an end" if rows[1:] else "It is the only one"
    return InputError(f"{edges.where(rows[0])}: {fault}. {more}. {remedy}")
