"""The predicted rows: their labels, their split, and the time up to which anything is learnt."""

from dataclasses import dataclass, replace

import numpy as np

from hopline._arrays import Int32s
from hopline.errors import InputError
from hopline.storage.graphs.graph import UNLABELLED, Graph, GraphDraft, Split
from hopline.workers.ingest.node_keys import NodeKeys
from hopline.workers.ingest.nodes import Nodes, decode_keys, save_nodes
from hopline.workers.ingest.roles import InputTable
from hopline.workers.ingest.splits import split_by_date
from hopline.workers.kinds.linked.ingest.entities import with_entities
from hopline.workers.kinds.linked.ingest.roles import naming_table
from hopline.workers.kinds.linked.stored import END_OF_TIME, TableFiles
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import KEY_BYTES
from hopline.workers.tables.times import DAY, NEVER, Times

_EVERY_ROW = "every_row"


@dataclass(frozen=True)
class PredictedRows:
    nodes: Nodes
    rows: Int32s
    """The row of the predicted table that each node is."""
    times: Times | None
    last_training: int
    """The time of the last training row."""
    training_rows: int = 0
    """How many are there by then."""


def read_predicted(
    context: Context, stored: TableFiles, own: InputTable, keys: NodeKeys
) -> PredictedRows:
    spec, times = own.spec, stored.times(own.name)
    context.budget.require(KEY_BYTES * len(keys.ids), "hold the labels")
    with naming_table(own.name):
        nodes = decode_keys(context, keys, spec)
    rows = np.arange(own.table.rows, dtype=np.int32)
    if times is not None:
        rows = rows[times != NEVER]
        times = times[rows]
    if not len(rows):
        raise InputError(f"Table {own.name!r} has no row with a time. Check its time_column.")
    nodes = set_undated_aside(stored, nodes, rows)
    labelled = nodes.labels != UNLABELLED
    by_time = times is not None and (nodes.split is None or nodes.split_by_date)
    nodes = with_entities(stored, rows, nodes, by_time)
    if nodes.split is None and times is not None:
        nodes = replace(nodes, split=split_by_date(times / DAY, labelled, spec))
    elif nodes.split is None and (spec.val_from or spec.test_from):
        raise InputError(
            f"--val-from and --test-from split by time. Give the table {own.name!r} a time_column."
        )
    if times is None or nodes.split is None:
        return PredictedRows(nodes, rows, times, END_OF_TIME, len(rows))
    training = (nodes.split == Split.TRAIN) & labelled
    last = int(times[training].max() if training.any() else times.max())
    return PredictedRows(nodes, rows, times, last, int((times <= last).sum()))


def set_undated_aside(stored: TableFiles, nodes: Nodes, rows: Int32s) -> Nodes:
    """`rows` of the table's `nodes`. The others may get a time later, so their labels are kept."""
    if len(rows) == len(nodes.ids):
        return nodes
    save_nodes(GraphDraft(stored.files, f"{stored.data}/{_EVERY_ROW}"), nodes)
    ids = nodes.ids.subset(rows)
    split = None if nodes.split is None else nodes.split[rows]
    days = None if nodes.split_days is None else nodes.split_days[rows]
    return replace(nodes, ids=ids, labels=nodes.labels[rows], split=split, split_days=days)


def with_undated(graph: Graph) -> Graph | None:
    """The labels and the split of every row of the predicted table, if some were set aside."""
    data = f"{graph.manifest.data}/{_EVERY_ROW}"
    if not (names := graph.files.children(data)):
        return None
    own = {"data": data, "has_split": "split" in names, "split_by_date": "split_days" in names}
    return Graph(graph.files, graph.manifest.model_copy(update=own))
