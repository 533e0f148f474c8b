"""A DuckDB file, opened so that nothing in it can reach another file or load an extension."""

import re
from dataclasses import replace
from typing import Any

import duckdb
import pyarrow as pa

from hopline.errors import InputError, UnavailableError
from hopline.workers.tables.databases.addresses import Database
from hopline.workers.tables.databases.connection import (
    Batches,
    Column,
    Connection,
    Key,
    Relation,
    identifier,
    reason_of,
)

SEALED: dict[str, Any] = {
    "allow_persistent_secrets": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
}
_BATCH_ROWS = 256
"""Few, since a row may be of any size."""
_AS_TEXT = re.compile(
    r"(TIME(_NS| WITH TIME ZONE)?|BIT|BIGNUM|UHUGEINT|VARIANT|GEOMETRY.*|UNION.*)"
)

_HERE = "database_name = current_database()"
_RELATIONS = f"""
SELECT schema_name, table_name, false, schema_name = 'main', false, coalesce(comment, '')
FROM duckdb_tables() WHERE {_HERE} AND NOT internal
UNION ALL SELECT schema_name, view_name, true, schema_name = 'main', false, ''
FROM duckdb_views() WHERE {_HERE} AND NOT internal ORDER BY 1, 2"""
_KEYS = f"""
SELECT schema_name, table_name, constraint_column_names, referenced_table, referenced_column_names
FROM duckdb_constraints() WHERE {_HERE} AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')"""


class DuckDB(Connection):
    ERRORS = (duckdb.Error, OSError, pa.ArrowInvalid, RuntimeError)

    def __init__(self, database: Database, path: str, writing: bool, memory: int) -> None:
        self.database = database
        config = {"threads": 1, "memory_limit": f"{memory}B", **SEALED}
        with self._translating():
            self._connection = duckdb.connect(path, not writing, config)
        self.execute("SET TimeZone = 'UTC'")
        [[self._catalog]] = self.rows("SELECT current_database()")

    def relations(self) -> list[Relation]:
        return [replace(Relation(*row), catalog=self._catalog) for row in self.rows(_RELATIONS)]

    def named(self, fragment: str) -> Relation:
        return replace(super().named(fragment), catalog=self._catalog)

    def columns(self, relation: Relation) -> list[Column]:
        return [Column(*row[:2]) for row in self.rows(f"DESCRIBE FROM {relation.sql}")]

    def keys(self) -> list[Key]:
        return [
            Key((schema, name), tuple(columns), target and (schema, target), tuple(references))
            for schema, name, columns, target, references in self.rows(_KEYS)
        ]

    def read(self, relation: Relation, columns: list[Column]) -> Batches:
        sql = f"SELECT {', '.join(map(_selected, columns))} FROM {relation.sql}"
        with self._translating():
            yield from self._connection.sql(sql).to_arrow_reader(_BATCH_ROWS)

    def append(self, relation: Relation, rows: pa.Table) -> None:
        with self._translating():
            self._connection.from_arrow(rows).insert_into(relation.sql)

    def failure(self, error: Exception) -> BaseException:
        address, reason = self.database.address, reason_of(error)
        if isinstance(error, RuntimeError):  # which is how DuckDB passes Ctrl-C on
            return KeyboardInterrupt() if "interrupted" in str(error) else error
        if "Could not set lock" in reason:
            return UnavailableError(f"Another program has {address} open. Close it, and try again.")
        if "different configuration" in reason:
            return InputError(f"This program has {address} open. Close that connection first.")
        if "Permission Error" in reason:
            return InputError(
                f"A view in {address} reads other files, which Hopline doesn't allow. Name those "
                "files, or store their rows in a table."
            )
        remedy = " Give a larger --memory." if "Out of Memory" in reason else ""
        return InputError(f"DuckDB can't use {address}: {reason}.{remedy}")


def _selected(column: Column) -> str:
    """A time of `infinity`, which Arrow lacks, is a missing value."""
    name, kind = identifier(column.name), column.type
    if kind.endswith("]"):
        return f"{name}::VARCHAR[]" if kind.startswith("ENUM") else name
    if kind == "DATE" or kind.startswith("TIMESTAMP"):
        return f"CASE WHEN isfinite({name}) THEN {name} END"
    if kind == "BLOB":
        return f"lower(hex({name}))"
    return f"{name}::VARCHAR" if _AS_TEXT.fullmatch(kind) else name
