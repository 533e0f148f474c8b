"""The day's tables, read by the rules that read the graph's own. Their edges are held whole."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline.storage.arrays.ids import IdIndex, mapped_ids
from hopline.workers.ingest.changes import Update, ids_in
from hopline.workers.ingest.roles import TableRules
from hopline.workers.kinds.edge_list.ingest.edges import read_weights
from hopline.workers.kinds.edge_list.ingest.neighbours import one_edge_a_row
from hopline.workers.kinds.edge_list.ingest.preparing import check_weights, plain_edges
from hopline.workers.kinds.edge_list.ingest.roles import EdgeTable, edge_roles
from hopline.workers.tables.as_text import marked_null
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.table import Table


@dataclass(frozen=True)
class EdgeRows:
    tables: list[EdgeTable]
    ends: pa.Array
    """The ids of all the sources, and then those of all the targets."""
    weights: NDArray[np.float32]

    def where(self, row: int) -> str:
        for one in self.tables:
            if row < one.table.rows:
                return one.table.where(row)
            row -= one.table.rows
        raise IndexError(row)


def read_edges(update: Update, option: str, known: IdIndex) -> EdgeRows:
    """`option` is `edges` or `remove_edges`. Without a weight column, each weighs 1."""
    tables = open_edges(update, option, known)
    update.require_memory(sum(one.table.rows for one in tables))
    weights = [np.empty(0, np.float32), *(_weights(update, one) for one in tables)]
    ends = [(one.table, one.source) for one in tables] + [(one.table, one.target) for one in tables]
    return EdgeRows(tables, mapped_ids(ids_in(ends)), np.concatenate(weights))


def open_edges(update: Update, option: str, known: IdIndex) -> list[EdgeTable]:
    expected = Expected(
        update.spec, True, known, True, option.replace("_", " "), update.spec.directed
    )
    opened = update.open(option, TableRules("edges", update.spec), expected)
    prefix, adding = f"{update.scratch}/plain-{option}", option == "edges"
    return [_edge_table(update, f"{prefix}-{at}", one, adding) for at, one in enumerate(opened)]


def _edge_table(update: Update, prefix: str, table: Table, adding: bool) -> EdgeTable:
    """An edge that is removed needs no weight and no time."""
    spec = update.spec
    if adding:
        if (found := edge_roles(table, spec)).weight:
            check_weights(found, update.graph.manifest)
        return plain_edges(update.context, prefix, found, spec)
    for option, default in (("weight_column", "weight"), ("time_column", None)):
        if not find_name(table.names, getattr(spec, option) or ""):
            spec = spec.model_copy(update={option: default})
    found = edge_roles(table, spec)
    return one_edge_a_row(
        update.context, prefix, EdgeTable(table, found.source, found.target, None)
    )


def _weights(update: Update, edges: EdgeTable) -> NDArray[np.float32]:
    table, spec, weights = edges.table, update.spec, np.ones(edges.table.rows, np.float32)
    for start, batch in table.batches([edges.weight]) if edges.weight else ():
        with table.blaming(str(edges.weight), start):
            values = marked_null(batch[str(edges.weight)], spec.null)
            weights[start:][: len(values)] = read_weights(values, spec.decimal or table.decimal)
    return weights
