"""The first pass over the node tables: who the nodes are, and their labels and split."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline.errors import InputError
from hopline.specs.graph import Decimal, GraphSpec
from hopline.storage.files import Files
from hopline.storage.graphs import UNLABELLED, Groups
from hopline.storage.ids import MAX_NODES, IdIndex
from hopline.workers.graphs.groups import find_groups
from hopline.workers.graphs.labels import label_text
from hopline.workers.graphs.roles import NodeTable
from hopline.workers.graphs.splits import read_split
from hopline.workers.runtime.context import Context
from hopline.workers.tables.arrow import from_numpy, from_texts, to_numpy
from hopline.workers.tables.as_text import as_ids, as_text, marked_null
from hopline.workers.tables.bad_values import quote, refuse
from hopline.workers.tables.coding import Coded, CodedRun, Coder, merge_runs
from hopline.workers.tables.formats.pieces import PieceWriter
from hopline.workers.tables.table import TASK_BYTES

_RUN_ROWS = 1 << 19
BYTES_PER_NODE = 80
"""The hash table, the offsets of ids, and the labels and split as they are read and as stored."""
_GROUP_BYTES_PER_NODE = 32


@dataclass(frozen=True)
class Nodes:
    ids: IdIndex
    labels: NDArray[np.int32]
    classes: pa.Array
    split: NDArray[np.int8] | None = None
    groups: Groups | None = None
    decimal: Decimal | None = None
    """The decimal mark of the labels' file, where that is known."""

    @property
    def held_bytes(self) -> int:
        """What stays in memory through the later steps, beyond a few bytes for each node."""
        groups = self.groups
        grouping = 8 * len(self.ids) + 48 * len(groups.ids) + len(groups.ids.text) if groups else 0
        return int(self.classes.nbytes + grouping)

    def with_more(self, ids: pa.Array) -> Self:
        """Further nodes at the end, with no label, in no split and in no group."""
        if not len(ids):
            return self

        def pad(codes: NDArray[np.int32]) -> NDArray[np.int32]:
            return np.pad(codes, (0, len(ids)), constant_values=-1)

        groups = self.groups
        return replace(
            self,
            ids=_index(pa.concat_arrays([self.ids.to_arrow(), ids]))[0],
            labels=pad(self.labels),
            split=None if self.split is None else np.pad(self.split, (0, len(ids))),
            groups=groups
            and replace(groups, of_node=pad(groups.of_node), part_of_node=pad(groups.part_of_node)),
        )


@dataclass(frozen=True)
class _Keys:
    """The ids of a run of rows, and its label, split, group and part, by those names."""

    ids: pa.Array
    coded: dict[str, CodedRun]


@dataclass(frozen=True)
class _KeyColumn:
    node: NodeTable
    rows: NDArray[np.int32] | slice
    """The node of each row of its table."""
    coded: Coded

    def by_node(self, nodes: int) -> Coded:
        codes = np.full(nodes, -1, np.int32)
        codes[self.rows] = self.coded.codes
        return Coded(codes, self.coded.values)


def read_nodes(context: Context, prefix: str, tables: list[NodeTable], spec: GraphSpec) -> Nodes:
    """The nodes of the first table in its order, and then those that only later tables have."""
    nodes = Nodes(_index(from_texts([]))[0], np.empty(0, np.int32), from_texts([]))
    columns: dict[str, _KeyColumn] = {}
    files, merging = context.store.files, 0
    for number, node in enumerate(tables):
        tasks = [
            partial(_read_keys, files, f"{prefix}/{number}", replace(node, table=run), spec.null)
            for run in node.table.runs(_RUN_ROWS)
        ]
        shared = bytes_per_node(spec) * (len(nodes.ids) + node.table.rows)
        at_once = context.budget.tasks_at_once(shared, TASK_BYTES, "index the node ids")
        keys = context.run("Reading nodes", tasks, at_once)
        text = sum(run.ids.nbytes for run in keys) + len(nodes.ids.text)
        merging += sum(coded.merging_bytes for run in keys for coded in run.coded.values())
        context.budget.require(shared + text + merging, "index the node ids and labels")
        ids = pa.concat_arrays([run.ids for run in keys])
        coded = {role: merge_runs([run.coded[role] for run in keys]) for role in node.keys}
        del keys
        for role in coded.keys() & {"label", "part"}:
            coded[role] = coded[role].sorted()
        index = _distinct_index(ids, node)
        rows: NDArray[np.int32] | slice = slice(len(ids))
        if len(nodes.ids):
            del index
            nodes = nodes.with_more(ids.filter(from_numpy(nodes.ids.find(ids) < 0)))
            rows = nodes.ids.find(ids)
        else:
            nodes = replace(nodes, ids=index, labels=np.full(len(ids), UNLABELLED, np.int32))
        columns |= {role: _KeyColumn(node, rows, values) for role, values in coded.items()}
    return _with_keys(nodes, columns, spec)


def bytes_per_node(spec: GraphSpec) -> int:
    return BYTES_PER_NODE + _GROUP_BYTES_PER_NODE if spec.group_column else BYTES_PER_NODE


def _with_keys(nodes: Nodes, columns: dict[str, _KeyColumn], spec: GraphSpec) -> Nodes:
    count = len(nodes.ids)
    if label := columns.get("label"):
        coded, decimal = label.by_node(count), spec.decimal or label.node.table.decimal
        nodes = replace(nodes, labels=coded.codes, classes=coded.values, decimal=decimal)
    if column := columns.get("split"):
        split, labelled = np.zeros(count, np.int8), nodes.labels[column.rows] != UNLABELLED
        with column.node.table.blaming(str(column.node.split)):
            split[column.rows] = read_split(column.coded, labelled, spec)
        nodes = replace(nodes, split=split)
    if group := columns.get("group"):
        parts = columns["part"].by_node(count) if "part" in columns else None
        labels = Coded(nodes.labels, nodes.classes)
        groups = find_groups(nodes.ids, group.by_node(count), parts, labels, nodes.split)
        nodes = replace(nodes, groups=groups)
    return nodes


def _read_keys(files: Files, prefix: str, node: NodeTable, null: list[str]) -> _Keys:
    ids: list[pa.Array] = []
    coders = {
        role: Coder(PieceWriter(files, f"{prefix}/{role}-{node.table.first}")) for role in node.keys
    }
    for start, batch in node.table.batches([*dict.fromkeys([node.id, *node.keys.values()])]):
        with node.table.blaming(node.id, start):
            ids.append(as_ids(batch[node.id]).cast(pa.large_string()))
            empty = to_numpy(pc.binary_length(ids[-1])) == 0
            refuse(ids[-1], empty, "is empty, and a node needs an id. Fill it in, or drop the row.")
        for role, name in node.keys.items():
            with node.table.blaming(name, start):
                values = marked_null(batch[name], null)
                coders[role].add(label_text(values) if role == "label" else as_text(values))
    return _Keys(pa.concat_arrays(ids), {role: coder.finish() for role, coder in coders.items()})


def _index(ids: pa.Array) -> tuple[IdIndex, NDArray[np.int32]]:
    if len(ids) > MAX_NODES:
        raise InputError(f"There are {len(ids):,} nodes, past the limit of {MAX_NODES:,}.")
    return IdIndex.build(ids)


def _distinct_index(ids: pa.Array, node: NodeTable) -> IdIndex:
    index, earlier = _index(ids)
    if len(repeats := np.flatnonzero(earlier >= 0)):
        row = int(repeats[0])
        more = f", and {len(repeats) - 1:,} more rows repeat an id" if len(repeats) > 1 else ""
        raise InputError(
            f"{node.table.where(row)}: the id {quote(ids[row].as_py())} is also that of "
            f"{node.table.where(int(earlier[row]))}{more}. Keep one row for each node."
        )
    return index
