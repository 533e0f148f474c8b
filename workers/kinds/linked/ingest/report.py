"""The report of linked tables: their rows, times, columns and links."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from hopline.specs.graph import GraphSpec
from hopline.specs.times import format_moment
from hopline.storage.graphs.description import (
    ColumnRecord,
    GraphDescription,
    LinkRecord,
    TableRecord,
)
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.ingest.report import column_records, describe_graph, feature_record
from hopline.workers.ingest.roles import InputTables
from hopline.workers.kinds.linked.ingest.assembly import Span, Timing
from hopline.workers.kinds.linked.ingest.required import connected
from hopline.workers.kinds.linked.schema import Schema, TableSchema
from hopline.workers.tables.bad_values import quote

_NO_LINKS = {"matched": 0, "empty": 0, "unknown": 0}


def describe_tables(
    schema: Schema,
    nodes: Nodes,
    rows: dict[str, int],
    timing: Timing,
    link_counts: list[Counter[str]],
    columns: list[ColumnRecord],
    notes: Mapping[str, object],
    warnings: Iterable[str] = (),
) -> GraphDescription:
    tables = [
        _table_record(table, rows[table.name], timing.spans.get(table.name, Span(None, None, 0)))
        for table in _predicted_first(schema)
    ]
    links = [
        LinkRecord(table=link.table, column=link.column, to=link.target, **_NO_LINKS | counts)
        for link, counts in zip(schema.links, link_counts, strict=True)
    ]
    features, timed = sum(table.features for table in tables), schema.own_cutoffs
    notes = {**notes, "predict": schema.predict, "now": _moment(timing.cutoff)}
    return describe_graph(
        nodes, features, columns, notes, warnings, tables=tables, links=links, timed=timed
    )


def _table_record(table: TableSchema, rows: int, span: Span) -> TableRecord:
    return TableRecord(
        name=table.name,
        rows=rows - span.missing,
        dropped=span.missing,
        from_links=table.from_links,
        features=len(table.features),
        time_column=table.time_column,
        time_link=table.time_link,
        first=_moment(span.first),
        last=_moment(span.last),
    )


def _predicted_first(schema: Schema) -> list[TableSchema]:
    return sorted(schema.tables.values(), key=lambda table: table.name != schema.predict)


def table_columns(
    schema: Schema, tables: InputTables, missing: dict[str, Counter[str]]
) -> Iterator[ColumnRecord]:
    """Where `missing` lacks a table, its values are counted as they were when fitting."""
    for table in _predicted_first(schema):
        if own := tables.get(table.name):
            yield from column_records(
                own.without(table.left_out), table.encoders, missing.get(table.name)
            )
        if table.encodes_ids:
            yield feature_record(table.name, "id", table.encoders[0])


def find_warnings(schema: Schema, counts: list[Counter[str]], spec: GraphSpec) -> Iterator[str]:
    if spec.as_of and not any(table.timed for table in schema.tables.values()):
        yield "--as-of changes nothing, as no table has a time_column."
    for link, counted in zip(schema.links, counts, strict=True):
        if counted["empty"] and not counted["matched"] + counted["unknown"]:
            yield f"The link {quote(link.column)} of {link.table!r} is empty in every row."
    for name in sorted(schema.tables.keys() - connected(spec.tables, schema.predict)):
        yield f"No chain of links joins the table {name!r} to {schema.predict!r}, so it is unused."


def _moment(microseconds: int | None) -> str | None:
    return None if microseconds is None else format_moment(microseconds)
