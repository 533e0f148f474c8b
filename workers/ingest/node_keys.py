"""The first pass over the node tables: who the nodes are, with their labels and split as codes.

All of it stays in scratch, so this pass takes the same memory for any number and length of ids.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int32s
from hopline.errors import InputError
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.storage.graphs.description import Role
from hopline.workers.ingest.id_index import id_batches, index_ids
from hopline.workers.ingest.labels.stored import label_text
from hopline.workers.ingest.roles import InputTable
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import READING
from hopline.workers.tables.arrow import from_numpy, to_numpy
from hopline.workers.tables.as_text import as_ids, as_text, marked_null
from hopline.workers.tables.bad_values import quote, refuse
from hopline.workers.tables.coding import CodedRun, Coder
from hopline.workers.tables.formats.pieces import PieceWriter, ScratchPiece
from hopline.workers.tables.table import BATCH_ROWS

VERSIONS_ADVICE = " If they are versions of one row, name the column of their times as valid_from."
_RUN_ROWS = 1 << 19
_LISTED_ROWS = 1 << 11
"""A batch of labels that are lists. As text, their items take many times their stored size."""


@dataclass(frozen=True)
class KeyColumn:
    """The label, split, group or part column of one table."""

    node: InputTable
    runs: list[CodedRun]
    id_pieces: list[ScratchPiece] | None
    """The ids of the table's rows, unless its rows are the first nodes in their order."""

    def rows(self, ids: IdIndex) -> Int32s | slice:
        """The node of each row of the table."""
        if self.id_pieces is None:
            return slice(self.node.table.rows)
        return np.concatenate([ids.find(batch) for batch in id_batches(self.id_pieces)])


@dataclass(frozen=True)
class NodeKeys:
    prefix: str
    ids: IdIndex
    ids_prefix: str
    """Where tasks load `ids` from."""
    id_pieces: list[ScratchPiece] = field(default_factory=list)
    columns: dict[Role, KeyColumn] = field(default_factory=dict)
    """By role."""

    @property
    def merging_bytes(self) -> int:
        """What it takes to number the distinct values of the columns."""
        return sum(run.merging_bytes for column in self.columns.values() for run in column.runs)

    def with_more(self, context: Context, more: list[ScratchPiece]) -> Self:
        """Further nodes at the end. Their ids are distinct, and none is known yet."""
        if not more:
            return self
        pieces = self.id_pieces + more
        prefix = f"{self.prefix}/index-{len(pieces)}"
        ids, _ = index_ids(context, prefix, pieces)
        return replace(self, ids=ids, ids_prefix=prefix, id_pieces=pieces)


@dataclass(frozen=True)
class _Run:
    id_pieces: list[ScratchPiece]
    coded: dict[Role, CodedRun]


def read_keys(context: Context, prefix: str, tables: list[InputTable]) -> NodeKeys:
    """The nodes of the first table in its order, and then those that only later tables have."""
    keys = NodeKeys(prefix, index_ids(context, f"{prefix}/none", [])[0], f"{prefix}/none")
    files = context.store.files
    for number, node in enumerate(tables):
        own = f"{prefix}/{number}"
        tasks = [
            partial(_read_run, files, f"{own}/{run.first}", replace(node, table=run))
            for run in node.table.runs(_RUN_ROWS)
        ]
        runs = context.run("Reading nodes", tasks, READING)
        pieces = [piece for run in runs for piece in run.id_pieces]
        ids, is_first = _distinct_index(context, own, pieces, node), not len(keys.ids)
        if is_first:
            keys = replace(keys, ids=ids, ids_prefix=own, id_pieces=pieces)
        else:
            joining = [partial(_unknown_ids, keys.ids_prefix, piece) for piece in pieces]
            found = context.run("Joining ids", joining, READING)
            keys = keys.with_more(context, [piece for some in found for piece in some])
        columns = {
            role: KeyColumn(node, [run.coded[role] for run in runs], None if is_first else pieces)
            for role in node.keys
        }
        keys = replace(keys, columns=keys.columns | columns)
    return keys


def _read_run(files: Files, prefix: str, node: InputTable) -> _Run:
    writer = PieceWriter(files, f"{prefix}/ids")
    coders = {role: Coder(PieceWriter(files, f"{prefix}/{role}")) for role in node.keys}
    names = [*dict.fromkeys([node.id, *node.keys.values()])]
    rows = _LISTED_ROWS if node.keys.get("label") in node.table.lists else BATCH_ROWS
    for start, batch in node.table.batches(names, rows):
        with node.table.blaming(node.id, start):
            ids = as_ids(batch[node.id]).cast(pa.large_string())
            empty = to_numpy(pc.binary_length(ids)) == 0
            refuse(ids, empty, "is empty, and a node needs an id. Fill it in, or drop the row.")
        writer.add({"id": ids})
        for role, name in node.keys.items():
            with node.table.blaming(name, start):
                values = marked_null(batch[name], node.spec.null)
                lists = name in node.table.lists
                coders[role].add(label_text(values, lists) if role == "label" else as_text(values))
    return _Run(writer.finish(), {role: coder.finish() for role, coder in coders.items()})


def _unknown_ids(known_prefix: str, piece: ScratchPiece) -> list[ScratchPiece]:
    known = IdIndex.load(piece.files, known_prefix)
    writer = PieceWriter(piece.files, f"{piece.key}.unknown")
    for ids in id_batches([piece]):
        writer.add({"id": ids.filter(from_numpy(known.find(ids) < 0))})
    return writer.finish()


def _distinct_index(
    context: Context, prefix: str, pieces: list[ScratchPiece], node: InputTable
) -> IdIndex:
    index, repeats = index_ids(context, prefix, pieces)
    if repeats:
        repeated = quote(index.to_arrow()[repeats.first].as_py())
        more = f", and {repeats.count - 1:,} more rows repeat an id" if repeats.count > 1 else ""
        versions = VERSIONS_ADVICE if node.rules.has_section and not node.rules.labelled else ""
        raise InputError(
            f"{node.table.where(repeats.first)}: the id {repeated} is also that of "
            f"{node.table.where(repeats.earlier)}{more}. Keep one row for each node.{versions}"
        )
    return index
