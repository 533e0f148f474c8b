"""The edge table: ids in, row numbers out."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from hopline._arrays import Floats, Mask
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.parquet import save_batches
from hopline.storage.graphs.graph import GraphDraft, are_empty_loops
from hopline.workers.ingest.column_warnings import float_twin
from hopline.workers.ingest.edge_tables.roles import EdgeTable
from hopline.workers.ingest.edge_tables.values import read_ends, read_weights
from hopline.workers.ingest.id_index import find_linked
from hopline.workers.kinds.edge_list.ingest.adjacency import (
    SPILL_BYTES,
    SPILL_EDGES,
    Spill,
    spill_edges,
    spills_fit,
)
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import MIB, Need
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.as_text import is_among
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.pieces import Batch, PieceWriter, ScratchPiece

MAP_BYTES = SPILL_BYTES + 12 * SPILL_EDGES + 16 * MIB
WAITING_FILE = "waiting_edges.parquet"
"""The edges that were dropped for an unknown end. An update adds each once its ends are there."""
WAITING_COLUMNS = ["source", "target", "weight"]


class UnknownNodeError(InputError):
    """An edge leads to `node`, which no table has. `apply` may know a better remedy."""

    def __init__(self, cause: str, remedy: str = "", node: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause, self.node = cause, node


@dataclass(frozen=True)
class MappedEdges:
    spills: list[Spill]
    unknown: int
    """The edges that have an end that is no node."""
    example: tuple[int, str] | None
    """The first of those: its row, and the id."""
    empty_loops: int
    waiting: list[ScratchPiece]


def map_edges(
    context: Context, draft: GraphDraft, prefix: str, edges: EdgeTable, nodes: int, spec: GraphSpec
) -> MappedEdges:
    """Spill the edges under `prefix`, as rows of the ids that `draft` holds."""
    # Each task maps and checks the id index, so a larger index wants longer tasks.
    runs = edges.table.runs(max(SPILL_EDGES, 2 * nodes))
    in_memory = spills_fit(context, nodes, edges.table.rows, bool(edges.weight), MAP_BYTES)
    tasks = [
        partial(
            _map_run, draft, f"{prefix}/{run.first}", replace(edges, table=run), spec, in_memory
        )
        for run in runs
    ]
    mapped = context.run("Reading edges", tasks, Need(MAP_BYTES, held=8 * nodes))
    unknown = sum(run.unknown for run in mapped)
    example = next((run.example for run in mapped if run.example), None)
    if example and spec.unknown_nodes != "drop":
        row, node = example
        more = (
            f"{unknown - 1:,} more edges have such an end" if unknown > 1 else "It is the only one"
        )
        if node in ("", *spec.null):
            fault, choices = "an end of the edge is missing", "drop"
        else:
            fault, choices = _no_such_node(node, draft), "drop or --unknown-nodes add"
        cause = f"{edges.table.where(row)}: {fault}. {more}."
        raise UnknownNodeError(
            cause, f"Correct the tables, or give --unknown-nodes {choices}.", node
        )
    spills = [spill for run in mapped for spill in run.spills]
    pieces = (piece for run in mapped for piece in run.waiting)
    waiting = (batch for piece in pieces for _, batch in piece.read(WAITING_COLUMNS, SPILL_EDGES))
    save_batches(draft.files, f"{draft.data}/{WAITING_FILE}", waiting)
    return MappedEdges(spills, unknown, example, sum(run.empty_loops for run in mapped), [])


def waiting_edges(ends: list[pa.Array], weights: Floats, dropped: Mask, null: list[str]) -> Batch:
    """Those that are `dropped`, but for any with a missing end, which nothing can match."""
    rows = np.flatnonzero(dropped)
    for ids in ends:
        rows = rows[~is_among(ids.take(from_numpy(rows)), ["", *null])]
    columns = [ids.take(from_numpy(rows)).cast(pa.large_string()) for ids in ends]
    return dict(
        zip(WAITING_COLUMNS, [*columns, from_numpy(weights[rows].astype(np.float32))], strict=True)
    )


def drop_warnings(mapped: MappedEdges, draft: GraphDraft, edges: EdgeTable) -> list[str]:
    """Where most edges are dropped, the two tables likely spell their ids in different ways."""
    if not mapped.example or 2 * mapped.unknown <= edges.table.rows:
        return []
    return [f"Most edges were dropped. In the first, {_no_such_node(mapped.example[1], draft)}."]


def _no_such_node(node: str, draft: GraphDraft) -> str:
    twin = float_twin(node, draft.load_ids())
    return f"no node has the id {quote(node)}" + (f", though one has {quote(twin)}" if twin else "")


def _map_run(
    draft: GraphDraft, prefix: str, edges: EdgeTable, spec: GraphSpec, in_memory: bool
) -> MappedEdges:
    index, table = draft.load_ids(), edges.table
    room = min(table.rows, SPILL_EDGES)
    ends, weights = np.empty((2, room), np.int32), np.empty(room if edges.weight else 0, np.float32)
    spills: list[Spill] = []
    held, unknown, example, empty_loops = 0, 0, None, 0
    waiting = PieceWriter(draft.files, f"{prefix}-waiting")

    def spill() -> None:
        if held and (not unknown or spec.unknown_nodes == "drop"):
            key, carried = f"{prefix}-{len(spills)}", weights[:held] if edges.weight else None
            run = ends[0, :held], ends[1, :held], carried
            spills.append(spill_edges(draft.files, key, len(index), spec.directed, *run, in_memory))

    for start, batch in table.batches([edges.source, edges.target, *filter(None, [edges.weight])]):
        ids = read_ends(edges, start, batch)
        sources, targets = (find_linked(index, some) for some in ids)
        given = np.broadcast_to(1.0, len(sources))
        if edges.weight:
            given = read_weights(edges, spec, start, batch[edges.weight])
        if min(sources.min(), targets.min()) < 0:
            kept = (sources >= 0) & (targets >= 0)
            unknown += int((~kept).sum())
            first = int(kept.argmin())
            example = example or (start + first, ids[int(sources[first] >= 0)][first].as_py())
            if spec.unknown_nodes == "drop":
                waiting.add(waiting_edges(ids, given, ~kept, spec.null))
            sources, targets, given = sources[kept], targets[kept], given[kept]
        if edges.weight and (empty := are_empty_loops(sources, targets, given)).any():
            empty_loops += int(empty.sum())
            sources, targets, given = sources[~empty], targets[~empty], given[~empty]
        if held + len(sources) > room:
            spill()
            held = 0
        span = slice(held, held + len(sources))
        ends[0, span], ends[1, span] = sources, targets
        if edges.weight:
            weights[span] = given
        held = span.stop
    spill()
    return MappedEdges(spills, unknown, example, empty_loops, waiting.finish())
