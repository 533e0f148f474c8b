"""What is done to an open table of edges before its ids are looked up.

A list of neighbours is written out, so that `a: [b, c]` is two rows, and edges after `--as-of`
are left out. Each step rewrites the rows into scratch, where later steps read them as any others.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.columns import DateOrder
from hopline.specs.graph import GraphSpec
from hopline.specs.times import duration_microseconds
from hopline.storage.manifests import GraphManifest
from hopline.workers.ingest.columns import read_column
from hopline.workers.ingest.edge_tables.roles import EdgeTable
from hopline.workers.runtime.context import Context
from hopline.workers.tables.arrow import from_numpy, is_list, is_text, plain
from hopline.workers.tables.as_text import as_text, marked_null, matches
from hopline.workers.tables.bad_values import BadValueError, quote, refuse
from hopline.workers.tables.encoders.lists import COMMAS, WRAPPED, Lists, as_lists
from hopline.workers.tables.formats.pieces import Batch, ParsedFile, PieceWriter
from hopline.workers.tables.rewriting import rewrite
from hopline.workers.tables.table import Table
from hopline.workers.tables.times import NEVER, as_times, find_time_order

_JUDGED_ROWS = 1 << 10


def plain_edges(
    context: Context,
    prefix: str,
    edges: EdgeTable,
    spec: GraphSpec,
    read_until: dict[str, int] | None = None,
) -> EdgeTable:
    """With one edge in each row, none later than `--as-of`, and none that was read before."""
    if (spec.as_of or spec.delay) and not spec.time_column:
        flag = "--as-of" if spec.as_of else "--delay"
        raise InputError(f"{flag} needs the time of each edge. Name it with --time-column.")
    edges = one_edge_a_row(context, f"{prefix}/listed", edges)
    return _edges_as_of(context, f"{prefix}/earlier", edges, spec, read_until or {})


def has_later_edges(table: Table, address: str) -> bool:
    """Whether `plain_edges` left some of that file out for their time."""
    return bool(table.skipped[f"later in {address}"])


def check_weights(edges: EdgeTable, like: GraphManifest) -> None:
    """A model's features are smoothed with weights or without, and mean nothing the other way."""
    had = like.column_with("weight")
    if edges.table.rows and edges.weight and not had:
        raise InputError(
            f"{edges.table.address} has the weight column {quote(edges.weight)}, and the model was "
            f"trained without weights. Give --ignore-column {quote(f'edges.{edges.weight}')}, or "
            "train again with hopline run."
        )
    if edges.table.rows and had and not edges.weight:
        raise InputError(
            f"{edges.table.address} lacks the weight column {quote(had)}, which the model was "
            "trained with. Add it, or name it with --weight-column."
        )


def one_edge_a_row(context: Context, prefix: str, edges: EdgeTable) -> EdgeTable:
    """The same edges. Where one end holds lists, they are written out under `prefix`."""
    listing = _listing_end(edges)
    if listing is None:
        return edges
    write_out = partial(_write_out, replace(edges, table=replace(edges.table, spans=[])), listing)
    return replace(edges, table=rewrite(context, prefix, edges.table, "Reading lists", write_out))


def _listing_end(edges: EdgeTable) -> str | None:
    """If both ends look like lists, they are ids such as `(3, 4)`."""
    table, ends = edges.table, [edges.source, edges.target]
    if not table.rows:
        return None
    listing = [name for name in ends if name in table.lists]
    if not listing:
        _, first = next(table.batches(ends, _JUDGED_ROWS))
        text = {
            name: as_text(values).drop_null()
            for name, values in first.items()
            if is_text(values.type)
        }
        wrapped = {name: matches(values, WRAPPED) for name, values in text.items()}
        listing = [name for name in wrapped if wrapped[name].any()]
        listing = listing if all(wrapped[name].all() for name in listing) else []
    return listing[0] if len(listing) == 1 else None


def _write_out(edges: EdgeTable, listing: str, table: Table, writer: PieceWriter) -> ParsedFile:
    ends = [edges.source, edges.target]
    [single] = set(ends) - {listing}
    alone = PieceWriter(writer.files, f"{writer.prefix}/unpaired")
    for start, batch in table.batches(edges.columns):
        with table.blaming(listing, start):
            lists = as_lists(batch[listing], COMMAS, limited=False)
        rows, flat = lists.rows(), {listing: lists.items}
        for name in set(edges.columns) - {listing}:
            with table.blaming(name, start):
                flat[name] = _for_each_neighbour(batch[name], lists, name != single)
        numbers = table.spans[0].piece.row_numbers(start - table.first + rows)
        writer.add({name: flat[name] for name in edges.columns}, numbers)
        unpaired: Batch = dict.fromkeys(ends, batch[single].filter(from_numpy(lists.lengths == 0)))
        alone.add(unpaired)
    return ParsedFile(edges.columns, [*writer.finish()], unpaired=[*alone.finish()])


def _for_each_neighbour(values: pa.Array, neighbours: Lists, may_list: bool) -> pa.Array:
    """A row's one value, or the items of a list that has one for each neighbour."""
    listed = is_list(values.type) or (is_text(values.type) and matches(values, WRAPPED).any())
    if not (may_list and listed):
        return plain(values).take(from_numpy(neighbours.rows()))
    own = as_lists(values, COMMAS, limited=False)
    for row in np.flatnonzero(own.lengths != neighbours.lengths)[:1]:
        reason = f"{own.lengths[row]} values are listed for {neighbours.lengths[row]} neighbours."
        raise BadValueError(int(row), f"{reason} Give one for each.")
    return own.items


def _edges_as_of(
    context: Context, prefix: str, edges: EdgeTable, spec: GraphSpec, read_until: dict[str, int]
) -> EdgeTable:
    """Without the edges that are later than `--as-of`, or have no time."""
    if not (name := edges.time):
        return edges
    table = edges.table
    with table.blaming(name):
        order = find_time_order(read_column(table, name, spec))
    keep = partial(_keep_earlier, edges.columns, order, spec, read_until)
    return replace(edges, table=rewrite(context, prefix, table, "Reading times", keep))


def _keep_earlier(
    columns: list[str],
    order: DateOrder | None,
    spec: GraphSpec,
    read_until: dict[str, int],
    run: Table,
    writer: PieceWriter,
) -> ParsedFile | None:
    name, address = columns[-1], run.spans[0].address  # the last column has the times
    delay = duration_microseconds(spec.delay or "0")
    cutoff = NEVER - 1 if spec.cutoff is None else spec.cutoff - delay
    kept, skipped = np.empty(run.rows, np.bool_), Counter[str]()
    for start, batch in run.batches([name]):
        with run.blaming(name, start):
            times = as_times(marked_null(batch[name], spec.null), order)
            if spec.missing_time == "error":
                reason = "is no time. Fill it in, or give --missing-time drop to leave it out."
                refuse(batch[name], times == NEVER, reason)
        undated = int((times == NEVER).sum())
        skipped.update(undated=undated, later=int((times > cutoff).sum()) - undated)
        is_new = times > read_until[address] - delay if address in read_until else True
        kept[start - run.first :][: len(times)] = (times <= cutoff) & is_new
    skipped[f"later in {address}"] = skipped["later"]
    if kept.all():
        return None
    for start, batch in run.batches(columns) if kept.any() else ():
        rows = np.flatnonzero(kept[start - run.first :][: len(batch[name])])
        earlier = {column: values.take(from_numpy(rows)) for column, values in batch.items()}
        writer.add(earlier, run.spans[0].piece.row_numbers(start - run.first + rows))
    return ParsedFile(columns, [*writer.finish()], skipped=skipped)
