"""The day's rows, stored in scratch as small linked tables of their own.

There, a table that is linked to also has a row for every id that the day's links name. Whether such
an id is an old row, a new one or a mistake is found out afterwards.
"""

from dataclasses import dataclass, replace

import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.tables import did_you_mean
from hopline.workers.ingest.change_files import by_id, ids_of, open_changes
from hopline.workers.ingest.changes import Update
from hopline.workers.ingest.id_spellings import respelled
from hopline.workers.ingest.kind import DaySize
from hopline.workers.ingest.roles import InputTable, InputTables
from hopline.workers.kinds.linked.ingest.keys import Keys, store_keys
from hopline.workers.kinds.linked.ingest.roles import linked_roles, naming_table, table_rules
from hopline.workers.kinds.linked.ingest.values import store_values
from hopline.workers.kinds.linked.schema import Schema, TableSchema
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.kinds.linked.versions.keeping import GivenVersions
from hopline.workers.kinds.linked.versions.valid_from import (
    find_versions,
    fold,
    folded_rows,
    value_rows,
)
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.bad_values import quote


@dataclass(frozen=True)
class DayTables:
    tables: InputTables
    """Those that have rows today."""
    stored: TableFiles
    keys: Keys
    removed: dict[str, pa.Array]
    """By table, the ids of the rows that a change file marks."""
    left_out: dict[str, pa.Array]
    """Those of the rows that `where` doesn't keep."""
    versions: dict[str, GivenVersions]
    """Of the tables that have `valid_from`. `stored` has only the newest of each id."""

    def listed(self, table: str) -> int:
        return self.tables[table].table.rows if table in self.tables else 0


def read_day(update: Update, old: TableFiles) -> DayTables:
    context, scratch, schema, tables = update.context, update.scratch, old.schema, {}
    _check_options(update, schema)
    removed, left_out = (dict.fromkeys(schema.tables, from_texts([])) for _ in range(2))
    for name, table in schema.tables.items():
        if f"rows.{name}" in update.changes.files:
            rules = table_rules(table, update.spec, learnt=True)
            with naming_table(name):
                given = open_changes(
                    update, f"rows.{name}", rules, by_id(rules) if table.id_column else None
                )
                removed[name] = ids_of(update, given.removed, rules)
                left_out[name] = ids_of(update, given.left_out, rules)
                for rows in given.rows:
                    tables[name] = _respelled(_with_same_ids(linked_roles(rows, rules), table), old)
    update.require_memory(sum(one.table.rows for one in tables.values()))
    versioned, every, firsts = find_versions(context, tables, schema)
    own_schema = schema.model_copy(
        update={
            "links": [link for link in schema.links if link.table in tables],
            "tables": {
                name: _for_the_day(table, name in tables)
                for name, table in schema.tables.items()
                if table.indexed or name in tables
            },
        }
    )
    stored = TableFiles(update.graph.files, f"{scratch}/day", own_schema)
    adding = {name: _adding_unknown(own) for name, own in every.items()}
    keys = store_keys(context, stored, scratch, adding, firsts)
    store_values(context, stored, scratch, every, value_rows(stored, keys, versioned))
    versions = {name: fold(stored, one) for name, one in versioned.items()}
    keys = replace(keys, rows=folded_rows(keys, versioned))
    return DayTables(tables | firsts, stored, keys, removed, left_out, versions)


def measure_linked(update: Update) -> DaySize:
    rows = {option: update.count_rows(option) for option in update.changes.files}
    return DaySize(sum(rows.values()), rows.get(f"rows.{update.spec.predict}", 0))


def _respelled(own: InputTable, old: TableFiles) -> InputTable:
    """With its ids, and those that its links hold, as the stored tables spell them."""
    links = (old.schema.links[number] for number in old.schema.links_from(own.name))
    holds = {own.links[link.column]: link.target for link in links}
    table, indexed = own.table, old.schema.tables[own.name].indexed
    for column, name in (holds | {own.id: own.name} if indexed else holds).items():
        table = respelled(table, column, old.ids(name), own.spec.null)
    return replace(own, table=table)


def _adding_unknown(own: InputTable) -> InputTable:
    spec = own.spec.model_copy(update={"unknown_nodes": "add"})
    return replace(own, rules=replace(own.rules, spec=spec))


def _for_the_day(table: TableSchema, has_rows: bool) -> TableSchema:
    """The times that come through a link are taken once the tables are merged."""
    changes: dict[str, object] = {"from_links": True, "time_link": None}
    if not has_rows:
        changes |= {"time_column": None, "encoders": table.encoders if table.encodes_ids else []}
        changes |= {"measures": []}
    return TableSchema(**dict(table) | changes)


def _with_same_ids(own: InputTable, table: TableSchema) -> InputTable:
    if table.id_column and not own.id:
        raise InputError(
            f"Table {own.name!r}: {own.table.address} has no column {quote(table.id_column)}, "
            "which tells a new row from one that changed. Add it."
        )
    return own if table.id_column else replace(own, id="")


def _check_options(update: Update, schema: Schema) -> None:
    for option in update.changes.files:
        kind, dot, name = option.partition(".")
        if not dot:
            raise InputError(
                f"The model has linked tables, which --{option.replace('_', '-')} doesn't go with. "
                "Give --rows TABLE=PATH or --remove-rows TABLE=PATH."
            )
        table = schema.tables.get(name)
        if table is None or (kind == "rows" and table.from_links):
            raise InputError(
                f"The model has no table {quote(name)} that takes rows. "
                f"{did_you_mean(name, update.spec.tables)}"
            )
        if kind == "remove_rows" and not (table.indexed or table.id_column):
            raise InputError(
                f"The table {name!r} has no ids, so its rows can't be named for removal. Use "
                "hopline apply, or give it an id_column and train again."
            )
