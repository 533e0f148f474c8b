"""Opening each table, and finding which of its columns is what."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from hopline.errors import InputError
from hopline.specs.graph import ColumnType, GraphSpec
from hopline.specs.tables import did_you_mean
from hopline.workers.ingest.inputs import Inputs
from hopline.workers.ingest.masks import find_masks, with_split
from hopline.workers.kinds.linked.schema import Link, Schema, TableSchema
from hopline.workers.runtime.context import Context
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_name, is_unnamed, list_names
from hopline.workers.tables.sources import Source
from hopline.workers.tables.table import Table, open_table


@dataclass(frozen=True)
class LinkedTable:
    """An open table. The names of its columns are spelled as its files have them."""

    name: str
    table: Table
    spec: GraphSpec
    """The graph's reading options, with the table's own in their place."""
    id: str | None
    time: str | None
    links: dict[str, str]
    """The column of each link, by the name that the config gives it."""
    label: str | None
    split: str | None
    features: dict[str, ColumnType | None]
    """Each with the type that the user gave it."""
    extra: tuple[str, ...] = ()
    """Would be features, but that the model was trained without them."""

    def role(self, column: str) -> str:
        roles = {self.split: "split", self.label: "label", self.id: "id", self.time: "time"}
        if column in self.links.values():
            return "link"
        if self.split in self.table.computed and column in self.table.computed[self.split].inputs:
            return "mask"
        return roles.get(column, "feature" if column in self.features else "ignored")


@contextmanager
def naming_table(name: str) -> Iterator[None]:
    """Start any refusal with the table that it is about."""
    try:
        yield
    except InputError as error:
        if type(error) is not InputError or str(error).startswith(("Table ", "A budget")):
            raise
        raise InputError(f"Table {name!r}: {error}") from None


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
    return Schema(predict=spec.predict, tables=tables, links=links, scaled=spec.scale != "none")


def open_tables(
    context: Context, scratch: str, inputs: Inputs, schema: Schema, learnt: bool
) -> dict[str, LinkedTable]:
    """With `learnt`, the features are those that `schema` has encoders for."""
    spec, opened = inputs.spec, {}
    for name, sources in zip(sorted(spec.tables), inputs.sources, strict=True):
        prefix, address = f"{scratch}/{schema.table_key(name)}/file", spec.tables[name].path
        table = schema.tables[name]
        opened[name] = open_linked_table(context, prefix, address, sources, table, spec, learnt)
    if not opened[schema.predict].table.rows:
        raise InputError(f"Table {schema.predict!r} has no rows, so there is nothing to predict.")
    if not learnt:
        _check_shared_names(opened, spec)
    return opened


def open_linked_table(
    context: Context,
    prefix: str,
    address: str,
    sources: list[Source],
    table: TableSchema,
    spec: GraphSpec,
    learnt: bool,
) -> LinkedTable:
    name, own = table.name, spec.of_table(table.name)
    # The header is the row that names this column.
    known = own.id_column if table.indexed else next(iter(spec.tables[name].links), None)
    header = own.model_copy(update={"id_column": known or own.id_column})
    with naming_table(name):
        rows = open_table(context, prefix, address, sources, Expected(header, False, title=name))
    opened = _find_roles(rows, table, spec, learnt)
    return _only_learnt(opened, table) if learnt else opened


def _find_roles(rows: Table, table: TableSchema, graph: GraphSpec, learnt: bool) -> LinkedTable:
    name, names = table.name, rows.names
    config, spec = graph.tables[name], graph.of_table(name)

    def require(key: str, wanted: str, why: str = "") -> str:
        if found := find_name(names, wanted) or (wanted if not names else None):
            return found
        raise InputError(
            f"Table {name!r}, {key}: {rows.address} has no column {quote(wanted)}. "
            f"{why}{did_you_mean(wanted, names)}"
        )

    links = {column: require("links", column) for column in config.links}
    time = require("time_column", table.time_column) if table.time_column else None
    own_ignored = spec.ignore_column if config.ignore_column is not None else []
    ignored = {_own_column(names, name, one) for one in graph.ignore_column}
    ignored |= {
        find_name(names, one) if learnt else require("ignore_column", one) for one in own_ignored
    }
    used = [one for one in names if one not in ignored and not is_unnamed(one)]
    if table.indexed or config.id_column:
        first = rows.headerless and spec.is_default("id_column")
        why = "A table that is predicted or linked to needs ids. " if table.indexed else ""
        id: str | None = names[0] if first else require("id_column", spec.id_column, why)
    else:
        id = find_name([one for one in used if one not in links.values()], spec.id_column)

    def optional(option: str) -> str | None:
        if name != graph.predict:
            return None
        wanted = getattr(spec, option)
        return (
            find_name(used, wanted)
            if learnt or spec.is_default(option)
            else require(option, wanted)
        )

    label, split = optional("label_column"), optional("split_column")
    if label and label in (id, time, *links.values()):
        raise InputError(
            f"Table {name!r}, label_column: {quote(label)} is also its id, its time or a link, "
            "which would give the label away. Choose another column."
        )
    features: dict[str, ColumnType | None] = {
        one: rows.own_type(one)
        for one in used
        if one not in (id, time, label, split, *links.values())
    }
    for wanted, kind in graph.column.items():
        if found := _own_column([*features], name, wanted):
            features[found] = kind
    for wanted, kind in ({} if learnt else config.column or {}).items():
        if not (found := find_name([*features], wanted)):
            raise InputError(
                f"Table {name!r}, column: {quote(wanted)} is not one of its feature columns. "
                f"{did_you_mean(wanted, features)}"
            )
        features[found] = kind
    masks = find_masks(
        [one for one, kind in features.items() if not kind and name == graph.predict]
    )
    features = {one: kind for one, kind in features.items() if one not in masks}
    if masks and not split:
        rows, split = with_split(rows, masks)
    return LinkedTable(name, rows, spec, id, time, links, label, split, features)


def _own_column(names: list[str], table: str, wanted: str) -> str | None:
    """An option of the whole graph names a column of any table, or as TABLE.NAME that of one."""
    return find_name(names, wanted) or find_name(names, wanted.removeprefix(f"{table}."))


def _check_shared_names(tables: dict[str, LinkedTable], spec: GraphSpec) -> None:
    """A misspelt name would leave in the very column that was meant to go."""
    every = [column for table in tables.values() for column in table.table.names]
    for option in ("ignore_column", "column"):
        for wanted in getattr(spec, option):
            if not any(_own_column(one.table.names, one.name, wanted) for one in tables.values()):
                raise InputError(
                    f"{option} names {quote(wanted)}, and no table has such a column. "
                    f"{did_you_mean(wanted, every)}"
                )


def _only_learnt(table: LinkedTable, learnt: TableSchema) -> LinkedTable:
    wanted = [] if learnt.encodes_ids else [encoder.column for encoder in learnt.encoders]
    found = {name: find_name([*table.features], name) for name in wanted}
    if (absent := [name for name, own in found.items() if not own]) and table.table.rows:
        raise InputError(
            f"Table {table.name!r} lacks columns that the model was trained on: "
            f"{list_names(absent)}. Add those columns, even if empty."
        )
    return replace(
        table,
        features={own or name: None for name, own in found.items()},
        extra=tuple(name for name in table.features if name not in found.values()),
    )
