"""The times of edges: leaving out those after `--as-of`, and noticing times that go unused."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hopline.specs.columns import DateOrder
from hopline.specs.graph import GraphSpec
from hopline.specs.times import moment_microseconds
from hopline.workers.ingest.columns import read_column
from hopline.workers.kinds.edge_list.ingest.roles import EdgeTable
from hopline.workers.runtime.context import Context
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.as_text import marked_null
from hopline.workers.tables.bad_values import quote, refuse
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.formats.pieces import ParsedFile, PieceWriter
from hopline.workers.tables.rewriting import rewrite, row_numbers
from hopline.workers.tables.table import Table
from hopline.workers.tables.times import NEVER, as_times, find_time_order, looks_like_times

_JUDGED_ROWS = 1 << 10
_JUDGED_COLUMNS = 64


def edges_as_of(context: Context, prefix: str, edges: EdgeTable, spec: GraphSpec) -> EdgeTable:
    """Without the edges that are later than `--as-of`, or have no time."""
    if not (name := edges.time):
        return edges
    table = edges.table
    with table.blaming(name):
        order = find_time_order(read_column(table, name, spec))
    keep = partial(_keep_earlier, edges.columns, name, order, spec)
    return replace(edges, table=rewrite(context, prefix, table, "Reading times", keep))


def _keep_earlier(
    columns: list[str],
    name: str,
    order: DateOrder | None,
    spec: GraphSpec,
    run: Table,
    writer: PieceWriter,
) -> ParsedFile | None:
    cutoff = moment_microseconds(spec.as_of) if spec.as_of else NEVER - 1
    kept, skipped = np.empty(run.rows, np.bool_), Counter[str]()
    for start, batch in run.batches([name]):
        with run.blaming(name, start):
            times = as_times(marked_null(batch[name], spec.null), order)
            if spec.missing_time == "error":
                reason = "is no time. Fill it in, or give --missing-time drop to leave it out."
                refuse(batch[name], times == NEVER, reason)
        undated = int((times == NEVER).sum())
        skipped.update(undated=undated, later=int((times > cutoff).sum()) - undated)
        kept[start - run.first :][: len(times)] = times <= cutoff
    if kept.all():
        return None
    for start, batch in run.batches(columns) if kept.any() else ():
        rows = np.flatnonzero(kept[start - run.first :][: len(batch[name])])
        earlier = {column: values.take(from_numpy(rows)) for column, values in batch.items()}
        writer.add(earlier, row_numbers(run, start + rows))
    return ParsedFile(columns, [*writer.finish()], skipped=skipped)


def unused_time_warnings(edges: EdgeTable, spec: GraphSpec) -> Iterator[str]:
    """For nodes that are split by date. It must see the table with all its columns."""
    if spec.as_of or not (name := edges.time or _time_column(edges, spec)):
        return
    flags = "--as-of" if edges.time else f"--time-column {quote(name)} and --as-of"
    yield (
        f"The nodes are split by date, and the edges' column {quote(name)} holds times that go "
        "unused. Later edges then reach earlier nodes, so the test figure includes the future. "
        f"To leave out the edges after a date, give {flags}."
    )


def _time_column(edges: EdgeTable, spec: GraphSpec) -> str | None:
    table = edges.table
    ignored = [re.sub(r"^edges\.", "", name) for name in spec.ignore_column]
    unused = [name for name in table.names if name not in edges.columns]
    unused = [name for name in unused if not find_name(ignored, name)][:_JUDGED_COLUMNS]
    if not unused or not table.rows:
        return None
    _, first = next(table.batches(unused, _JUDGED_ROWS))
    dated = (one for one in unused if looks_like_times(one, marked_null(first[one], spec.null)))
    return next(dated, None)
