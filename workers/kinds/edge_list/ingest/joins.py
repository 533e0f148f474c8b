"""Further node tables, brought into the order of the nodes."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline.storage.graphs.graph import GraphDraft
from hopline.workers.ingest.roles import InputTable
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import MIB, TASK_BYTES, Need
from hopline.workers.tables.arrow import from_numpy, to_numpy
from hopline.workers.tables.as_text import as_ids, as_text
from hopline.workers.tables.formats.pieces import Batch, PieceWriter, ScratchPiece

_RUN_ROWS = 1 << 20
_SORTED_BYTES = 16 * MIB


@dataclass
class Joined:
    """A table's raw feature columns in sorted runs. A row's number there is its node's."""

    node: InputTable
    runs: list[ScratchPiece]

    def gather(self, start: int, stop: int) -> Batch:
        """The values of nodes `start` to `stop`, null for those that the table lacks."""
        slices = []
        for rows, batch in self._loaded:
            first, last = np.searchsorted(rows, [start, stop])
            if last > first:
                slices.append(batch[first:last])
        if not slices:
            return {}
        found = _concat(slices)
        places = np.full(stop - start, -1)
        places[to_numpy(found.column("")) - start] = np.arange(len(found))
        found = found.take(from_numpy(places, places < 0))
        return {name: found.column(name) for name in self.node.features}

    def where(self, node: str) -> str:
        table, name = self.node.table, self.node.id
        for start, batch in table.batches([name]):
            if (row := as_ids(batch[name]).index(node).as_py()) >= 0:
                return table.where(start + row)
        return table.address

    @cached_property
    def _loaded(self) -> list[tuple[NDArray[np.int64], pa.RecordBatch]]:
        batches = (batch for run in self.runs for batch in run.load().to_batches())
        return [(to_numpy(batch.column("")), batch) for batch in batches]


def join_table(context: Context, draft: GraphDraft, prefix: str, node: InputTable) -> Joined:
    tasks = [
        partial(_sort_run, draft, f"{prefix}/{run.first}", replace(node, table=run))
        for run in node.table.runs(_RUN_ROWS)
    ]
    need = Need(TASK_BYTES, held=8 * node.table.rows)
    return Joined(node, [run for runs in context.run("Joining", tasks, need) for run in runs])


def _sort_run(draft: GraphDraft, prefix: str, node: InputTable) -> list[ScratchPiece]:
    index, writer = draft.load_ids(), PieceWriter(draft.files, prefix)
    held: list[pa.RecordBatch] = []

    def flush() -> None:
        batch = _concat(held)
        held.clear()
        batch = batch.take(from_numpy(np.argsort(to_numpy(batch.column("")))))
        writer.add({name: batch.column(name) for name in node.features}, to_numpy(batch.column("")))

    for _, columns in node.table.batches([node.id, *node.features]):
        rows = from_numpy(index.find(as_ids(columns.pop(node.id))).astype(np.int64))
        held.append(pa.RecordBatch.from_arrays([*columns.values(), rows], [*columns, ""]))
        if sum(batch.nbytes for batch in held) > _SORTED_BYTES:
            flush()
    if held:
        flush()
    return writer.finish()


def _concat(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    """The files of one table may give a column different types. Text can hold any of them."""
    tables = [pa.Table.from_batches([batch]) for batch in batches]
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        names = batches[0].schema.names
        texts = ([*map(as_text, batch.columns[:-1]), batch.column("")] for batch in batches)
        table = pa.Table.from_batches([pa.RecordBatch.from_arrays(text, names) for text in texts])
    return table.combine_chunks().to_batches()[0]
