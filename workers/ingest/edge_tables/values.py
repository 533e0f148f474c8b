"""The ends and the weights in a batch of edges."""

import pyarrow as pa

from hopline._arrays import Float64s
from hopline.specs.graph import GraphSpec
from hopline.workers.ingest.edge_tables.roles import EdgeTable
from hopline.workers.tables.arrow import is_text
from hopline.workers.tables.as_text import as_ids, contains, marked_null
from hopline.workers.tables.bad_values import refuse
from hopline.workers.tables.encoders.base import LARGEST
from hopline.workers.tables.encoders.numbers import parse_numbers
from hopline.workers.tables.formats.pieces import Batch


def read_ends(edges: EdgeTable, start: int, batch: Batch) -> list[pa.Array]:
    ends = []
    for name in (edges.source, edges.target):
        with edges.table.blaming(name, start):
            ends.append(as_ids(batch[name]))
    return ends


def read_weights(edges: EdgeTable, spec: GraphSpec, start: int, values: pa.Array) -> Float64s:
    """`values` are a batch of the weight column, from the row `start`."""
    decimal = spec.decimal or edges.table.decimal
    with edges.table.blaming(str(edges.weight), start):
        values = marked_null(values, spec.null)
        numbers, unreadable = parse_numbers(values, decimal or "point")
        if decimal is None and is_text(values.type):
            unreadable = unreadable | contains(values, ",")
        refuse(values, unreadable, "is not a number. Correct it, or name its mark with --decimal.")
        reason = "can't be a weight, which is finite, given, and not negative. Correct the row."
        refuse(values, ~((numbers >= 0) & (numbers <= LARGEST)), reason)
    return numbers
