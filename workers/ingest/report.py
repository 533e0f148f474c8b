"""The description of a graph of any kind, with its report, after an ingest or an update."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hopline.storage.graphs.description import (
    ColumnRecord,
    GraphDescription,
    LinkRecord,
    TableRecord,
)
from hopline.storage.graphs.graph import split_sizes
from hopline.workers.ingest.labels.report import report_labels
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.ingest.roles import InputTable
from hopline.workers.tables.encoders.base import Encoder
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.formats.names import fold, list_names
from hopline.workers.tables.table import Table

_RARER = {
    "padded": "padded_rows",
    "later": "later_edges",
    "undated": "undated_edges",
    "where": "filtered_rows",
}


def describe_graph(
    nodes: Nodes,
    features: int,
    columns: list[ColumnRecord],
    notes: Mapping[str, object],
    warnings: Iterable[str] = (),
    *,
    tables: Sequence[TableRecord] = (),
    links: Sequence[LinkRecord] = (),
    timed: bool = False,
) -> GraphDescription:
    """`notes` are the other entries of the report. An update starts from the old graph's."""
    groups, examples = nodes.groups, nodes.groups or nodes
    labels = report_labels(examples.labels, nodes.classes)
    report = {
        **notes,
        "columns": [column.model_dump() for column in columns],
        "left_out": [
            {"table": one.table, "column": one.name, "reason": one.left_out}
            for one in columns
            if one.left_out
        ],
        **({"respelled_labels": nodes.respelled} if nodes.respelled else {}),
        **labels.entries(),
        "groups": None,
        "split": None,
        "warnings": [*warnings],
    }
    if groups:
        ungrouped = int((groups.of_node < 0).sum())
        counts = {"count": len(groups.ids), "parts": groups.parts, "ungrouped_nodes": ungrouped}
        report["groups"] = counts
    if (split := examples.split) is not None:
        report["split"] = split_sizes(split)
    entity = nodes.entities.record if nodes.entities else None
    report["split_by"] = entity.name if entity and entity.share_split and split is None else None
    if tables:
        report["timed"] = timed
        report["tables"] = [table.model_dump() for table in tables]
        report["links"] = [link.model_dump() for link in links]
    return GraphDescription(
        nodes=len(nodes.ids),
        features=features,
        has_split=nodes.split is not None,
        split_by_date=nodes.split_by_date,
        timed=timed,
        entity=entity,
        columns=columns,
        labels=labels.record(),
        tables=[*tables],
        links=[*links],
        report=report,
    )


def column_records(
    own: InputTable,
    encoders: Iterable[Encoder],
    missing: Mapping[str, int] | None = None,
    unseen: Mapping[str, list[str]] | None = None,
) -> Iterator[ColumnRecord]:
    """Without `missing`, those values are counted as they were when fitting."""
    exact = {encoder.column: encoder for encoder in encoders}
    folded = {fold(name): encoder for name, encoder in exact.items()}
    for name in own.table.names:
        if name in own.features and (encoder := exact.get(name) or folded.get(fold(name))):
            absent = encoder.missing if missing is None else missing.get(name, 0)
            yield feature_record(own.name, name, encoder, absent, (unseen or {}).get(name, []))
        else:
            why = own.why_left_out(name)
            yield ColumnRecord(table=own.name, name=name, role=own.role(name), left_out=why)


def feature_record(
    table: str, name: str, encoder: Encoder, missing: int = 0, unseen: Sequence[str] = ()
) -> ColumnRecord:
    named = encoder if isinstance(encoder, CategoryEncoder | TagsEncoder) else None
    return ColumnRecord(
        table=table,
        name=name,
        role="feature",
        type=encoder.type,
        width=encoder.width,
        missing=missing,
        pooled=named.pooled if named else None,
        respelled=named.respelled if named else 0,
        unseen_values=[*unseen],
    )


def recounted(
    columns: list[ColumnRecord], lost: Mapping[tuple[str, str], int], given: list[ColumnRecord]
) -> list[ColumnRecord]:
    """A graph's columns after an update. `given` are those of the update's rows, and `lost` counts
    the missing values of the rows that went, by table and folded name."""
    added, after = {(one.table, fold(one.name)): one for one in given}, []
    for column in columns:
        if column.missing is not None:
            key = column.table, fold(column.name)
            missing, unseen = max(column.missing - lost.get(key, 0), 0), column.unseen_values
            if new := added.get(key):
                missing, unseen = missing + (new.missing or 0), new.unseen_values or unseen
            column = column.model_copy(update={"missing": missing, "unseen_values": unseen})
        after.append(column)
    return after


def reading_counts(tables: Sequence[Table]) -> dict[str, int]:
    """The lines and rows that were passed over or filled in."""
    skipped = sum((table.skipped for table in tables), Counter[str]())
    lines = {f"{kind}_lines": skipped[kind] for kind in ("title", "comment", "empty")}
    return lines | {key: skipped[kind] for kind, key in _RARER.items() if skipped[kind]}


def reading_warnings(inputs: Iterable[InputTable], others: Iterable[Table] = ()) -> Iterator[str]:
    """Of how the files were read. `others` are tables without features, such as edges."""
    for own in inputs:
        if own.extra:
            where = f" in {own.name!r}" if own.rules.has_section else ""
            yield f"Ignored{where}, as the model was trained without them: {list_names(own.extra)}."
        yield from own.table.warnings
    for table in others:
        yield from table.warnings
