"""Edge tables whose rows list a node's neighbours: `a: [b, c]` is two edges."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from hopline.workers.kinds.edge_list.ingest.roles import EdgeTable
from hopline.workers.runtime.context import Context
from hopline.workers.tables.arrow import from_numpy, is_list, is_text, plain
from hopline.workers.tables.as_text import as_text, matches
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.encoders.lists import COMMAS, WRAPPED, Lists, as_lists
from hopline.workers.tables.formats.pieces import Batch, ParsedFile, PieceWriter
from hopline.workers.tables.rewriting import rewrite, row_numbers
from hopline.workers.tables.table import Table

_JUDGED_ROWS = 1 << 10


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
            lists = _neighbours(batch[listing])
        rows, flat = lists.rows(), {listing: lists.items}
        for name in set(edges.columns) - {listing}:
            with table.blaming(name, start):
                flat[name] = _for_each_neighbour(batch[name], lists, name != single)
        writer.add({name: flat[name] for name in edges.columns}, row_numbers(table, start + rows))
        unpaired: Batch = dict.fromkeys(ends, batch[single].filter(from_numpy(lists.lengths == 0)))
        alone.add(unpaired)
    return ParsedFile(edges.columns, [*writer.finish()], unpaired=[*alone.finish()])


def _neighbours(values: pa.Array) -> Lists:
    """A node may have any number of them."""
    return as_lists(values, COMMAS, limited=False)


def _for_each_neighbour(values: pa.Array, neighbours: Lists, may_list: bool) -> pa.Array:
    """A row's one value, or the items of a list that has one for each neighbour."""
    listed = is_list(values.type) or (is_text(values.type) and matches(values, WRAPPED).any())
    if not (may_list and listed):
        return plain(values).take(from_numpy(neighbours.rows()))
    own = _neighbours(values)
    for row in np.flatnonzero(own.lengths != neighbours.lengths)[:1]:
        reason = f"{own.lengths[row]} values are listed for {neighbours.lengths[row]} neighbours."
        raise BadValueError(int(row), f"{reason} Give one for each.")
    return own.items
