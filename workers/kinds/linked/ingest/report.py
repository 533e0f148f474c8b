"""The report of linked tables: their rows, times, columns and links, and what may leak."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from hopline.specs.times import format_moment
from hopline.storage.graphs.graph import Split
from hopline.workers.ingest.labels.report import report_labels
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.kinds.linked.ingest.assembly import Span
from hopline.workers.kinds.linked.ingest.roles import LinkedTable
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import fold, list_names


def report_examples(schema: Schema, nodes: Nodes, now: int | None) -> dict[str, Any]:
    labels, warnings = report_labels(nodes.labels, nodes)
    split = nodes.split
    return labels | {
        "predict": schema.predict,
        "timed": schema.predicted.timed,
        "now": _moment(now),
        "split": None
        if split is None
        else {code.name.lower(): int((split == code).sum()) for code in [*Split][1:]},
        "warnings": warnings,
    }


def report_tables(
    schema: Schema, rows: dict[str, int], spans: dict[str, Span]
) -> list[dict[str, Any]]:
    untimed = Span(None, None, 0)
    return [
        {
            "name": name,
            "rows": rows[name] - spans.get(name, untimed).missing,
            "dropped": spans.get(name, untimed).missing,
            "from_links": table.from_links,
            "features": len(table.features),
            "time_column": table.time_column,
            "time_link": table.time_link,
            "first": _moment(spans.get(name, untimed).first),
            "last": _moment(spans.get(name, untimed).last),
        }
        for name, table in sorted(schema.tables.items(), key=lambda pair: pair[0] != schema.predict)
    ]


def report_links(schema: Schema, counts: list[Counter[str]]) -> list[dict[str, Any]]:
    return [
        {"table": link.table, "column": link.column, "to": link.target}
        | {outcome: counted[outcome] for outcome in ("matched", "empty", "unknown")}
        for link, counted in zip(schema.links, counts, strict=True)
    ]


def report_columns(
    schema: Schema, tables: dict[str, LinkedTable], missing: dict[str, Counter[str]]
) -> list[dict[str, Any]]:
    """Where `missing` lacks a table, its values are counted as they were when fitting."""
    entries = []
    for name, table in sorted(schema.tables.items(), key=lambda pair: pair[0] != schema.predict):
        own, encoders = tables.get(name), {fold(one.column): one for one in table.encoders}
        roles = [(column, own.role(column)) for column in own.table.names] if own else []
        for column, role in [*roles, *([("id", "feature")] if table.encodes_ids else [])]:
            entry = {"table": name, "name": column, "role": role, "type": None, "width": 0}
            if role == "feature" and (encoder := encoders.get(fold(column))):
                absent = missing[name][column] if name in missing else encoder.missing
                entry |= {"type": encoder.type, "width": encoder.width, "missing": absent}
                entry |= encoder.details()
            entries.append(entry)
    return entries


def find_warnings(
    schema: Schema, tables: dict[str, LinkedTable], counts: list[Counter[str]], has_as_of: bool
) -> Iterator[str]:
    timed = any(table.timed for table in schema.tables.values())
    for name, table in schema.tables.items():
        dates = [encoder.column for encoder in table.encoders if encoder.type == "date"]
        if dates and not table.timed and (schema.predicted.timed or has_as_of):
            yield (
                f"The table {name!r} has the date column {quote(dates[0])} but no time_column, so "
                "its rows count as always there, and later ones may leak. If a row comes into "
                "being at that date, make it the table's time_column."
            )
        if name in tables and _repeats_labels(tables[name], tables[schema.predict]):
            yield (
                f"The table {name!r} has the columns of {schema.predict!r}, and its labels are a "
                "feature, so a row may see its own. Leave that column out with ignore_column, or "
                "time those rows by when their labels became known."
            )
        if name in tables and tables[name].extra:
            extra = list_names(tables[name].extra)
            yield f"Ignored in {name!r}, as the model was trained without them: {extra}."
    if has_as_of and not timed:
        yield "--as-of changes nothing, as no table has a time_column."
    if timed and not schema.predicted.timed and not has_as_of:
        yield (
            f"The predicted table {schema.predict!r} has no times, so its rows see all of the "
            "other tables. If its labels tell of what those record, give --as-of or a time_column."
        )
    for link, counted in zip(schema.links, counts, strict=True):
        if counted["empty"] and not counted["matched"] + counted["unknown"]:
            yield f"The link {quote(link.column)} of {link.table!r} is empty in every row."
    for name in sorted(schema.tables.keys() - _connected(schema)):
        yield f"No chain of links joins the table {name!r} to {schema.predict!r}, so it is unused."


def _repeats_labels(table: LinkedTable, predicted: LinkedTable) -> bool:
    alike = table.table.names == predicted.table.names and table.time in (None, predicted.time)
    return alike and predicted.label in table.features


def _connected(schema: Schema) -> set[str]:
    reached = {schema.predict}
    while True:
        ends = ({link.table, link.target} for link in schema.links)
        wider = reached.union(*(pair for pair in ends if pair & reached))
        if wider == reached:
            return reached
        reached = wider


def _moment(microseconds: int | None) -> str | None:
    return None if microseconds is None else format_moment(microseconds)
