"""The table of edges: ids in, and runs of row numbers out, which wait in scratch to be sorted."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from hopline._arrays import AnyArray, Int64s, Mask
from hopline.errors import InputError
from hopline.specs.columns import DateOrder
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.workers.ingest.columns import read_column
from hopline.workers.ingest.edge_tables.roles import EdgeTable
from hopline.workers.ingest.edge_tables.values import read_ends, read_weights
from hopline.workers.ingest.id_index import find_linked
from hopline.workers.kinds.interactions.ends import Ends
from hopline.workers.kinds.interactions.splits import read_splits
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES, Need
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.as_text import is_among, marked_null
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.pieces import Batch, PieceWriter, ScratchPiece
from hopline.workers.tables.times import as_times, find_time_order

EDGE = np.dtype(
    [("source", "i4"), ("target", "i4"), ("weight", "f4"), ("time", "f8"), ("split", "u1")]
)
Edges = AnyArray
"""Of the type EDGE."""

BUCKETS = 1 << 11
"""A bucket is a range of sources."""
SPILL_EDGES = 1 << 19
SPILLING = Need(TASK_BYTES + 96 * SPILL_EDGES)
WAITING_COLUMNS = ["source", "target", "weight", "time"]
_RUN_ROWS = 1 << 20
_SAMPLED = 1000


@dataclass(frozen=True)
class Spill:
    key: str
    starts: Int64s
    """Where each bucket starts in it, and then its length."""


@dataclass
class ReadEdges:
    spills: list[Spill] = field(default_factory=list)
    rows: int = 0
    dropped: int = 0
    """The rows with an end that is missing or unknown."""
    example: tuple[int, str] | None = None
    """The first of those: its row, and the id."""
    loops: int = 0
    """Under `links`, the rows that join a node to itself, and are left out."""
    samples: list[Edges] = field(default_factory=list)
    """Some of the rows, for the gates. An unknown end is -1."""
    waiting: list[ScratchPiece] = field(default_factory=list)
    """The dropped rows that have two ids."""

    def __add__(self, other: "ReadEdges") -> "ReadEdges":
        return ReadEdges(
            self.spills + other.spills,
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.example or other.example,
            self.loops + other.loops,
            self.samples + other.samples,
            self.waiting + other.waiting,
        )


def spill(files: Files, key: str, edges: Edges, sources: int) -> Spill:
    buckets = (edges["source"].astype(np.int64) * BUCKETS // sources).astype(np.uint16)
    files.create(key, edges.take(np.argsort(buckets, kind="stable")).view(np.uint8))
    return Spill(key, np.append(0, np.bincount(buckets, minlength=BUCKETS).cumsum()))


def first_source(bucket: int, sources: int) -> int:
    return -(-bucket * sources // BUCKETS)


def is_mirrored(spec: GraphSpec) -> bool:
    """Whether each edge is stored in both directions."""
    return spec.ranks == "links" and not spec.directed


def as_stored(rows: Edges, spec: GraphSpec) -> Edges:
    """Under `links`, without loops, and in both directions unless they are directed."""
    if spec.ranks == "links":
        rows = rows[rows["source"] != rows["target"]]
    if not is_mirrored(spec):
        return rows
    back = rows.copy()
    back["source"], back["target"] = rows["target"], rows["source"]
    return np.concatenate([rows, back])


def read_edges(
    context: Context, prefix: str, edges: EdgeTable, ends: Ends, spec: GraphSpec
) -> ReadEdges:
    table, order = edges.table, None
    if edges.time:
        with table.blaming(edges.time):
            order = find_time_order(read_column(table, edges.time, spec))
    ids, step = (ends.sources.ids_prefix, ends.items.ids_prefix), table.rows // _SAMPLED + 1
    reader = _Reader(context.store.files, ids, spec, order, step)
    tasks = [
        partial(reader.read, f"{prefix}/{run.first}", replace(edges, table=run))
        for run in table.runs(max(_RUN_ROWS, 2 * len(ends.sources.ids)))
    ]
    found = sum(context.run("Reading edges", tasks, SPILLING), ReadEdges())
    if found.example and spec.unknown_nodes != "drop":
        (row, node), others = found.example, found.dropped - 1
        fault, choices = f"--nodes has no id {quote(node)}", "drop or --unknown-nodes add"
        if node in ("", *spec.null):
            fault, choices = "an end of the edge is missing", "drop"
        more = f"{others:,} more edges have such an end" if others else "It is the only one"
        raise InputError(
            f"{table.where(row)}: {fault}. {more}. Correct the tables, or give --unknown-nodes "
            f"{choices}."
        )
    return found


@dataclass(frozen=True)
class _Reader:
    files: Files
    ids: tuple[str, str]
    """The prefixes of the sources' index and of the items'."""
    spec: GraphSpec
    order: DateOrder | None
    sample_step: int

    def read(self, prefix: str, edges: EdgeTable) -> ReadEdges:
        indexes = [IdIndex.load(self.files, own) for own in self.ids]
        found, held = ReadEdges(rows=edges.table.rows), list[Edges]()
        waiting = PieceWriter(self.files, f"{prefix}-waiting")

        def flush() -> None:
            key = f"{prefix}-{len(found.spills)}"
            found.spills.append(spill(self.files, key, np.concatenate(held), len(indexes[0])))
            held.clear()

        for start, batch in edges.table.batches(edges.columns):
            ids, rows = read_ends(edges, start, batch), self._values(edges, start, batch)
            rows["source"], rows["target"] = map(find_linked, indexes, ids)
            found.samples.append(rows[-start % self.sample_step :: self.sample_step].copy())
            if (unknown := (rows["source"] < 0) | (rows["target"] < 0)).any():
                first = int(unknown.argmax())
                node = ids[int(rows["source"][first] >= 0)][first].as_py()
                found.dropped += int(unknown.sum())
                if self.spec.unknown_nodes == "drop":
                    waiting.add(_waiting(ids, rows, unknown, self.spec.null))
                found.example, rows = found.example or (start + first, node), rows[~unknown]
            if self.spec.ranks == "links":
                found.loops += int((rows["source"] == rows["target"]).sum())
            held.append(as_stored(rows, self.spec))
            if sum(map(len, held)) >= SPILL_EDGES:
                flush()
        if any(map(len, held)):
            flush()
        return replace(found, waiting=waiting.finish())

    def _values(self, edges: EdgeTable, start: int, batch: Batch) -> Edges:
        spec, rows = self.spec, np.zeros(len(batch[edges.source]), EDGE)
        weight = edges.weight
        rows["weight"] = read_weights(edges, spec, start, batch[weight]) if weight else 1
        if edges.time:
            with edges.table.blaming(edges.time, start):
                rows["time"] = as_times(marked_null(batch[edges.time], spec.null), self.order) / 1e6
        if edges.split:
            with edges.table.blaming(edges.split, start):
                rows["split"] = read_splits(batch[edges.split], spec.null)
        return rows


def _waiting(ids: list[pa.Array], rows: Edges, unknown: Mask, null: list[str]) -> Batch:
    """Nothing can match an end that is missing."""
    waits = unknown & ~is_among(ids[0], ["", *null]) & ~is_among(ids[1], ["", *null])
    ends = (one.filter(from_numpy(waits)).cast(pa.large_string()) for one in ids)
    values = (from_numpy(rows[name][waits]) for name in WAITING_COLUMNS[2:])
    return dict(zip(WAITING_COLUMNS, [*ends, *values], strict=True))
