"""The second pass over the node tables: encode each row once, and store X a block at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from hopline._arrays import Float32s, Float64s, Int64s, in_groups
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import block_values
from hopline.storage.graphs.graph import GraphDraft
from hopline.workers.ingest.columns import blame_node, reading_bytes
from hopline.workers.ingest.edge_tables.blocks import BlockWriter, Written, finish_blocks
from hopline.workers.ingest.roles import InputTable
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import MIB, TASK_BYTES, Need
from hopline.workers.tables.arrow import from_numpy, to_numpy
from hopline.workers.tables.as_text import as_ids, as_text, marked_null
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.encoders.base import BATCH_VALUES
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.pieces import Batch, PieceWriter, ScratchPiece
from hopline.workers.tables.table import BATCH_ROWS, Table

_RUN_BLOCKS = 12
_RUN_ROWS = 1 << 20
_SORTED_BYTES = 16 * MIB


@dataclass
class _Joined:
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
    def _loaded(self) -> list[tuple[Int64s, pa.RecordBatch]]:
        batches = (batch for run in self.runs for batch in run.load().to_batches())
        return [(to_numpy(batch.column("")), batch) for batch in batches]


def _join_table(context: Context, draft: GraphDraft, prefix: str, node: InputTable) -> _Joined:
    tasks = [
        partial(_sort_run, draft, f"{prefix}/{run.first}", replace(node, table=run))
        for run in node.table.runs(_RUN_ROWS)
    ]
    need = Need(TASK_BYTES, held=8 * node.table.rows)
    return _Joined(node, [run for runs in context.run("Joining", tasks, need) for run in runs])


def _sort_run(draft: GraphDraft, prefix: str, node: InputTable) -> list[ScratchPiece]:
    index, writer = draft.load_ids(), PieceWriter(draft.files, prefix)

    def numbered(columns: Batch) -> pa.RecordBatch:
        rows = from_numpy(index.find(as_ids(columns.pop(node.id))).astype(np.int64))
        return pa.RecordBatch.from_arrays([*columns.values(), rows], [*columns, ""])

    batches = (numbered(one) for _, one in node.table.batches([node.id, *node.features]))
    for held in in_groups(batches, lambda one: one.nbytes, _SORTED_BYTES):
        batch = _concat(held)
        held.clear()
        batch = batch.take(from_numpy(np.argsort(to_numpy(batch.column("")))))
        writer.add({name: batch.column(name) for name in node.features}, to_numpy(batch.column("")))
        del batch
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


@dataclass(frozen=True)
class _Job:
    draft: GraphDraft
    array: Array
    numbers: Array | None
    prefix: str
    encoders: Encoders
    joined: list[_Joined]
    null: list[str]


@dataclass(frozen=True)
class _Encoded:
    features: Written
    numbers: Written
    filled: Counter[str]


def write_features(
    context: Context,
    draft: GraphDraft,
    prefix: str,
    tables: list[InputTable],
    encoders: Encoders,
    nodes: int,
    null: list[str],
) -> tuple[str, Counter[str]]:
    """Store X in `draft`. Gives its digest, and the values that were filled in each column."""
    array = draft.create_features(nodes, encoders.width)
    joined = [
        _join_table(context, draft, f"{prefix}/join-{number}", node)
        for number, node in enumerate(tables[1:])
        if node.features
    ]
    numbers = draft.create_numbers(array, len(encoders.numbers)) if encoders.numbers else None
    job = _Job(draft, array, numbers, prefix, encoders, joined, null)
    # Runs stay short enough for every core to have some.
    step = array.chunks[0] * min(-(-array.grid[0] // (2 * context.cluster.threads)), _RUN_BLOCKS)
    tasks, read = [], 0
    if tables and tables[0].features:
        names, read = [*tables[0].features], tables[0].table.rows
        for run in tables[0].table.runs(step):
            tasks.append(partial(_encode, job, range(run.first, run.first + run.rows), run, names))
    for start in range(read - read % step, nodes, step):
        if rest := range(max(start, read), min(start + step, nodes)):
            tasks.append(partial(_encode, job, rest, None, []))
    need = Need(encoding_bytes(tables, nodes, encoders.width, len(encoders.numbers)), 8 * nodes)
    runs = context.run("Encoding features", tasks, need)
    if numbers:
        finish_blocks(context, numbers, (run.numbers for run in runs), need)
    digest = finish_blocks(context, array, (run.features for run in runs), need)
    return digest, sum((run.filled for run in runs), Counter())


def encoding_bytes(tables: list[InputTable], nodes: int, width: int, numbers: int) -> int:
    """What one task holds. `numbers` counts the columns that are scaled."""
    block = max(block_values(nodes, width) - 4 * BATCH_VALUES, 0)
    return reading_bytes(tables) + 4 * block + 12 * block_values(nodes, width) * numbers // width


def _encode(job: _Job, rows: range, table: Table | None, names: list[str]) -> _Encoded:
    filled = Counter[str]()
    features = BlockWriter(job.array, f"{job.prefix}/features", rows)
    numbers = job.numbers and BlockWriter(job.numbers, f"{job.prefix}/numbers", rows)
    for start, matrix, unscaled in _matrices(job, rows, table, names, filled):
        features.add(start, matrix)
        if numbers:
            numbers.add(start, unscaled)
    return _Encoded(features.written, numbers.written if numbers else Written(), filled)


def _matrices(
    job: _Job, rows: range, table: Table | None, names: list[str], filled: Counter[str]
) -> Iterator[tuple[int, Float32s, Float64s]]:
    """Batches of encoded rows, in one buffer that each overwrites."""
    columns, width = job.encoders.columns, job.encoders.width
    # A call costs the same for few rows as for many, which tells when there are many columns.
    most = min(max(BATCH_VALUES // width, min(len(columns), job.array.chunks[0]), 1), BATCH_ROWS)
    buffer = np.empty((min(most, len(rows)), width), np.float32)
    numbers = np.empty((len(buffer), len(job.encoders.numbers)), order="F")
    ids = job.draft.load_ids().to_arrow() if columns[0].type == "random" else None
    joined = [replace(other) for other in job.joined]  # so that its maps end with this task
    batches: Iterator[tuple[int, Batch]]
    batches = table.batches(names, most) if table else ((start, {}) for start in rows[::most])
    for start, batch in batches:
        checkpoint()
        stop = start + len(batch[names[0]]) if batch else min(start + most, rows.stop)
        for other in joined:
            batch |= other.gather(start, stop)
        batch = {name: marked_null(values, job.null) for name, values in batch.items()}
        if ids is not None:
            batch[columns[0].column] = ids[start:stop]
        matrix, unscaled = buffer[: stop - start], numbers[: stop - start]
        try:
            yield start, job.encoders.encode(batch, matrix, filled, unscaled), unscaled
        except BadValueError as error:
            row = start + error.position
            node = job.draft.load_ids().to_arrow()[row].as_py()
            owner = next((one for one in joined if error.column in one.node.features), None)
            place = owner.where(node) if owner else table.where(row) if table else "The nodes"
            raise blame_node(place, node, error.column, error.reason) from None
