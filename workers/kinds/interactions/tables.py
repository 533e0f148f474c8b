"""The roles of the columns, in the table of edges and in those of the items."""

from collections.abc import Iterator
from dataclasses import replace

from hopline.specs.graph import GraphSpec
from hopline.storage.manifests import GraphManifest
from hopline.workers.ingest.edge_tables.roles import EdgeTable, edge_roles, node_rules
from hopline.workers.ingest.roles import TableRules
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.table import Table
from hopline.workers.tables.times import looks_like_times

_JUDGED_ROWS = 1 << 10


def with_roles(table: Table, spec: GraphSpec, like: GraphManifest | None) -> EdgeTable:
    """`like` is the graph of the model that the table is read for. It may then lack the split."""
    rules = TableRules("edges", spec)
    split = find_name(rules.used(table.names, table.names), spec.split_column)
    if not (split or like or spec.is_default("split_column")):
        raise rules.lacking([table], "split_column", spec.split_column)
    others = replace(table, names=[name for name in table.names if name != split])
    return replace(edge_roles(others, spec), table=table, split=split)


def item_rules(spec: GraphSpec, encoders: Encoders | None, trained: bool) -> TableRules:
    """Every column is a feature. A model that was `trained` without any takes none."""
    rules = replace(node_rules(spec, encoders), labelled=False)
    return replace(rules, known=rules.known or []) if trained else rules


def with_item_ids(rules: TableRules, tables: list[Table], target: str | None) -> TableRules:
    """A table of items usually calls their ids what the edges call them."""
    spec, names = rules.spec, [name for table in tables for name in table.names]
    if not spec.is_default("id_column") or find_name(names, spec.id_column):
        return rules
    if not (own := find_name(names, target or "")):
        return rules
    return replace(rules, spec=spec.model_copy(update={"id_column": own}))


def unused_times(edges: EdgeTable) -> Iterator[str]:
    """A split at random lets later edges help with earlier ones, which flatters the metrics."""
    others = [name for name in edges.table.names if edges.role(name) == "ignored"]
    if edges.time or edges.split or not others:
        return
    _, first = next(edges.table.batches(others, _JUDGED_ROWS))
    for name, values in first.items():
        if looks_like_times(name, values):
            yield (
                f"The column {quote(name)} looks like times, and isn't used. To be measured on "
                f"the latest edges, give --time-column {quote(name)}."
            )
            return
