"""The ids at the two ends of the edges."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from hopline.specs.graph import GraphSpec
from hopline.workers.ingest.edge_tables.roles import EdgeTable
from hopline.workers.ingest.new_ids import find_new_ids
from hopline.workers.ingest.node_keys import NodeKeys, read_keys
from hopline.workers.kinds.interactions.splits import are_tested
from hopline.workers.runtime.context import Context
from hopline.workers.tables.arrow import without
from hopline.workers.tables.formats.pieces import Batch, PieceWriter
from hopline.workers.tables.table import Computed, Table


@dataclass(frozen=True)
class Ends:
    """Under `links`, the two are the same."""

    sources: NodeKeys
    items: NodeKeys


def keys_of(context: Context, prefix: str, batches: Iterable[pa.Array]) -> NodeKeys:
    """Of distinct ids, in their order."""
    writer = PieceWriter(context.store.files, f"{prefix}/given")
    for batch in filter(len, batches):
        writer.add({"id": batch})
    return read_keys(context, prefix, []).with_more(context, writer.finish())


def with_ids_of(context: Context, ends: Ends, edges: EdgeTable, spec: GraphSpec) -> Ends:
    """With the ids that only the edges name. A table of items lists all that may be named."""
    adds_items = spec.unknown_nodes == "add" or not spec.nodes
    grown = partial(_grown, context, edges, spec)
    if spec.ranks == "links":
        nodes = grown(ends.items, [edges.source, edges.target]) if adds_items else ends.items
        return Ends(nodes, nodes)
    items = grown(ends.items, [edges.target]) if adds_items else ends.items
    return Ends(grown(ends.sources, [edges.source]), items)


def _grown(
    context: Context, edges: EdgeTable, spec: GraphSpec, keys: NodeKeys, columns: list[str]
) -> NodeKeys:
    """The ids that only test edges name come last, so that those edges move no other id's row."""
    views = [_untested(edges, edges.split, columns, spec)] if edges.split else []
    for table in [*views, edges.table]:
        prefix = f"{keys.prefix}/new-{len(keys.ids)}"
        new = find_new_ids(context, prefix, keys, table, columns, spec.null, whole=True)
        keys = keys.with_more(context, new)
    return keys


def _untested(edges: EdgeTable, split: str, columns: list[str], spec: GraphSpec) -> Table:
    hidden = {
        name: Computed([name, split], partial(_unless_tested, name, split, spec.null))
        for name in columns
    }
    return replace(edges.table, computed=edges.table.computed | hidden)


def _unless_tested(name: str, split: str, null: list[str], batch: Batch) -> pa.Array:
    return without(batch[name], are_tested(batch[split], null))
