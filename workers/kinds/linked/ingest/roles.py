"""What the config says of each linked table, as the rules by which it is opened."""

from collections.abc import Iterator
from contextlib import contextmanager

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.tables import did_you_mean
from hopline.workers.ingest.kind import Ingestion
from hopline.workers.ingest.opening import open_input
from hopline.workers.ingest.roles import (
    InputTable,
    InputTables,
    TableRules,
    check_option,
    find_roles,
)
from hopline.workers.kinds.linked.schema import Link, Schema, TableSchema
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.sources import Source
from hopline.workers.tables.table import Table


@contextmanager
def naming_table(name: str) -> Iterator[None]:
    """Start any refusal with the table that it is about."""
    try:
        yield
    except InputError as error:
        if type(error) is not InputError or str(error).startswith(
            ("Table ", "The table ", "A budget")
        ):
            raise
        raise InputError(f"Table {name!r}: {error}") from None


def without_ignored_links(spec: GraphSpec) -> GraphSpec:
    """A link is ignored only as TABLE.NAME, since many tables may have a column of its name."""
    tables = {}
    for name, table in spec.tables.items():
        links = {
            column: target
            for column, target in table.links.items()
            if not find_name(spec.ignore_column, f"{name}.{column}")
        }
        time_link = table.time_link if table.time_link in links else None
        tables[name] = table.model_copy(update={"links": links, "time_link": time_link})
    return spec.model_copy(update={"tables": tables})


def declared_schema(spec: GraphSpec) -> Schema:
    """What the config says, before anything is learnt from the files."""
    links = [
        Link(table=name, column=column, target=target)
        for name, table in sorted(spec.tables.items())
        for column, target in sorted(table.links.items())
    ]
    targets, tables = {link.target for link in links}, {}
    for name in sorted({*spec.tables, *targets}):
        own = spec.tables.get(name)
        tables[name] = TableSchema(
            name=name,
            from_links=own is None,
            indexed=name in targets or name == spec.predict,
            time_column=own.time_column if own else None,
            time_link=own.time_link if own else None,
        )
    scaled, asks = spec.scale != "none", bool(spec.question)
    return Schema(predict=spec.predict, tables=tables, links=links, scaled=scaled, asks=asks)


def open_tables(job: Ingestion, schema: Schema) -> InputTables:
    """For a model, the features are those that `schema` has encoders for."""
    context, scratch, inputs = job.context, job.scratch, job.inputs
    spec, learnt, opened = inputs.spec, job.like is not None, {}
    for name, sources in zip(sorted(spec.tables), inputs.sources, strict=True):
        prefix, address = f"{scratch}/{schema.table_key(name)}/file", spec.tables[name].path
        rules = table_rules(schema.tables[name], spec, learnt)
        with naming_table(name):
            rows = open_input(context, prefix, address, sources, rules, job.like)
            if not rows.names and all(map(_is_blank, sources)):
                raise InputError(
                    f"{address} is empty, as a failed export leaves it. Export it again. A table "
                    "without rows still needs its header."
                )
        opened[name] = linked_roles(rows, rules)
    if schema.predict in opened and not opened[schema.predict].table.rows:
        raise InputError(f"Table {schema.predict!r} has no rows, so there is nothing to predict.")
    if not learnt:
        _check_named_columns(opened, spec)
    return opened


def _is_blank(source: Source) -> bool:
    with source.stream() as stream:
        return not bytes(stream.read(64)).strip()


def table_rules(table: TableSchema, graph: GraphSpec, learnt: bool) -> TableRules:
    """The columns that a table ignores, keeps or gives a type are added to the graph's."""
    config, own = graph.tables[table.name], graph.of_table(table.name)
    ignored, types = [*graph.ignore_column, *own.ignore_column], graph.column | own.column
    kept = [*graph.keep_column, *own.keep_column]
    known = [encoder.column for encoder in table.column_encoders]
    return TableRules(
        table.name,
        own.model_copy(update={"ignore_column": ignored, "keep_column": kept, "column": types}),
        known if learnt else None,
        labelled=table.name == graph.predict and not graph.question,
        needs_ids=table.indexed or bool(config.id_column),
        may_be_empty=True,
        links=(*config.links,),
        time=table.time_column,
        has_section=True,
        left_out=table.left_out,
    )


def linked_roles(rows: Table, rules: TableRules) -> InputTable:
    [own] = find_roles([rows], rules)
    if (label := own.keys.get("label")) and label in (own.id, own.time, *own.links.values()):
        raise InputError(
            f"Table {own.name!r}, label_column: {quote(label)} is also its id, its time or a link, "
            "which would give the label away. Choose another column."
        )
    return own


def _check_named_columns(tables: InputTables, spec: GraphSpec) -> None:
    for name, own in tables.items():
        config = spec.tables[name]
        for option in ("ignore_column", "keep_column"):
            for wanted in getattr(spec.of_table(name), option) if getattr(config, option) else ():
                own.rules.require(own.table, option, wanted)
        for wanted in config.column or ():
            if not find_name([*own.features], wanted):
                raise InputError(
                    f"Table {name!r}, column: {quote(wanted)} is not one of its feature columns. "
                    f"{did_you_mean(wanted, own.features)}"
                )
    for option in ("ignore_column", "keep_column", "column"):
        check_option(spec, option, {name: own.table.names for name, own in tables.items()})
