"""The day's tables, read by the rules that read the graph's own. Their edges are held in memory."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline.errors import InputError
from hopline.storage.ids import IdIndex
from hopline.workers.graphs.changes import Update
from hopline.workers.graphs.edge_list.edges import read_weights
from hopline.workers.graphs.edge_list.neighbours import one_edge_a_row
from hopline.workers.graphs.edge_list.preparing import plain_edges
from hopline.workers.graphs.roles import EdgeTable, edge_roles, id_column
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.as_text import as_ids, marked_null
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.table import TASK_BYTES, Table

BYTES_PER_CHANGE = 256
"""An edge's ids, and its two entries through each step of merging."""


@dataclass(frozen=True)
class EdgeRows:
    tables: list[EdgeTable]
    sources: pa.Array
    targets: pa.Array
    weights: NDArray[np.float32]

    def where(self, row: int) -> str:
        for one in self.tables:
            if row < one.table.rows:
                return one.table.where(row)
            row -= one.table.rows
        raise IndexError(row)


def read_edges(update: Update, option: str, known: IdIndex) -> EdgeRows:
    """`option` is `edges` or `remove_edges`. Without a weight column, each weighs 1."""
    expected = Expected(update.spec, True, known, True, option.replace("_", " "))
    opened = update.changes.tables(update.context, update.scratch, option, expected)
    prefix, adding = f"{update.scratch}/plain-{option}", option == "edges"
    tables = [_edge_table(update, f"{prefix}-{at}", one, adding) for at, one in enumerate(opened)]
    require_memory(update, sum(one.table.rows for one in tables))
    weights = [np.empty(0, np.float32), *(_weights(update, one) for one in tables)]
    return EdgeRows(
        tables,
        _ids([(one.table, one.source) for one in tables]),
        _ids([(one.table, one.target) for one in tables]),
        np.concatenate(weights),
    )


def read_ids(update: Update, option: str) -> pa.Array:
    """The distinct ids of the rows to remove."""
    expected = Expected(update.spec, False, title="the ids to remove")
    tables = update.changes.tables(update.context, update.scratch, option, expected)
    require_memory(update, sum(table.rows for table in tables))
    return _ids([(table, id_column(table, update.spec)) for table in tables]).unique()


def require_memory(update: Update, changes: int) -> None:
    try:
        needed = TASK_BYTES + BYTES_PER_CHANGE * changes
        update.context.budget.require(needed, f"hold {changes:,} changes")
    except InputError as error:
        raise InputError(f"{error} Or make several smaller updates, or use apply.") from None


def _edge_table(update: Update, prefix: str, table: Table, adding: bool) -> EdgeTable:
    """An edge that is removed needs no weight and no time."""
    spec = update.spec
    if adding:
        return plain_edges(update.context, prefix, edge_roles(table, spec), spec)
    for option, default in (("weight_column", "weight"), ("time_column", None)):
        if not find_name(table.names, getattr(spec, option) or ""):
            spec = spec.model_copy(update={option: default})
    found = edge_roles(table, spec)
    return one_edge_a_row(
        update.context, prefix, EdgeTable(table, found.source, found.target, None)
    )


def _ids(columns: list[tuple[Table, str]]) -> pa.Array:
    found = [from_texts([])]
    for table, name in columns:
        for start, batch in table.batches([name]):
            with table.blaming(name, start):
                found.append(as_ids(batch[name]).cast(pa.large_string()))
    return pa.concat_arrays(found)


def _weights(update: Update, edges: EdgeTable) -> NDArray[np.float32]:
    table, spec, weights = edges.table, update.spec, np.ones(edges.table.rows, np.float32)
    for start, batch in table.batches([edges.weight]) if edges.weight else ():
        with table.blaming(str(edges.weight), start):
            values = marked_null(batch[str(edges.weight)], spec.null)
            weights[start:][: len(values)] = read_weights(values, spec.decimal or table.decimal)
    return weights
