"""`--out` into a database: one transaction, which replaces only a table that Hopline made."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self, get_args

import pyarrow as pa
import xxhash

from hopline.errors import InputError
from hopline.workers.runtime.memory import MIB
from hopline.workers.tables.arrow import is_list, is_text
from hopline.workers.tables.databases.addresses import DatabaseAddress, Engine, find_target
from hopline.workers.tables.databases.connection import Column, Connection, Relation
from hopline.workers.tables.databases.engines import ENGINE_BYTES, connect

MADE_BY_HOPLINE = "Made by Hopline, which may replace it."
"""How the comment on such a table starts."""

_ZONED = pa.timestamp("us", "UTC")
_TYPES = {
    # For each engine, in the order of `Engine`, and as its `columns` then spells it.
    pa.string(): ("text", "TEXT", "VARCHAR"),
    pa.bool_(): ("boolean", "BOOLEAN", "BOOLEAN"),
    pa.int64(): ("bigint", "INTEGER", "BIGINT"),
    pa.float32(): ("real", "REAL", "FLOAT"),
    pa.float64(): ("double precision", "REAL", "DOUBLE"),
    pa.timestamp("us"): ("timestamp without time zone", "TIMESTAMP", "TIMESTAMP"),
    _ZONED: ("timestamp with time zone", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"),
    pa.date32(): ("date", "DATE", "DATE"),
}


@dataclass(frozen=True)
class TargetTable:
    location: DatabaseAddress

    @classmethod
    def checked(cls, address: str) -> Self | None:
        """None if `address` is no database's. One that can't be written is refused now."""
        if not (location := find_target(address)):
            return None
        target, database = cls(location), location.database
        if not location.table or not location.table.isprintable():
            raise InputError(f"Name the table to write, as in {database.address}#predictions.")
        if database.engine == "postgresql" or Path(database.address).exists():
            with connect(database) as connection:
                target._replaced(connection)
        elif not Path(database.address).parent.is_dir():
            raise InputError(f"Can't write {location}. Name a file in a folder that exists.")
        return target

    def __str__(self) -> str:
        return str(self.location)

    @property
    def has_lists(self) -> bool:
        return self.location.database.engine != "sqlite"

    def engine_bytes(self, columns: int) -> int:
        """What the database holds in this process while it takes the rows."""
        return ENGINE_BYTES + MIB * columns if self.location.database.engine == "duckdb" else 0

    def write(self, tables: Iterable[pa.Table]) -> int:
        """Gives the number of rows. Until all are there, readers see the old ones."""
        tables, rows = iter(tables), 0
        first = next(tables)
        memory = self.engine_bytes(first.num_columns)
        with connect(self.location.database, True, memory) as connection:
            schema = pa.schema(
                (_shortened(field.name, connection.NAME_BYTES), _stored_type(field.type))
                for field in first.schema
            )
            engine = connection.database.engine
            columns = [Column(field.name, _sql_type(engine, field.type)) for field in schema]
            connection.begin_writing(connection.named(self.location.table).name.casefold())
            relation = self._emptied(connection, columns)
            for table in filter(len, chain([first], tables)):
                connection.append(relation, table.rename_columns(schema.names).cast(schema))
                rows += len(table)
            connection.execute("COMMIT")
        return rows

    def _emptied(self, connection: Connection, columns: list[Column]) -> Relation:
        """A table of the same columns stays, and so do its indexes, grants and views."""
        old = self._replaced(connection)
        if old and connection.columns(old) == columns:
            connection.execute(f"DELETE FROM {old.sql}")
            return old
        if old:
            connection.execute(f"DROP TABLE {old.sql}")
        relation = old or connection.named(self.location.table)
        connection.create(relation, columns, _comment(columns))
        return relation

    def _replaced(self, connection: Connection) -> Relation | None:
        """The table that is there, if any. Refuses one that holds what Hopline didn't write."""
        start = f"Can't write {self.location}:"
        if len(connection.named(self.location.table).name.encode()) > connection.NAME_BYTES:
            raise InputError(f"{start} a name may have {connection.NAME_BYTES} bytes. Shorten it.")
        if not (old := connection.find(self.location.table, connection.relations())):
            return None
        if old.is_view or not old.comment.startswith(MADE_BY_HOPLINE):
            raise InputError(
                f"{start} it exists, and Hopline didn't make it. Name a new table, or drop it."
            )
        if old.comment != _comment(connection.columns(old)):
            raise InputError(
                f"{start} its columns have changed since Hopline made it. Name a new table, or "
                "drop it."
            )
        return old


def _comment(columns: list[Column]) -> str:
    names = "\0".join(column.name for column in columns)
    return f"{MADE_BY_HOPLINE} Columns: {xxhash.xxh32_hexdigest(names.encode())}"


def _shortened(name: str, most: int) -> str:
    """The database would cut a long name itself, and so give two columns the same one."""
    if len(encoded := name.encode()) <= most:
        return name
    return f"{encoded[: most - 9].decode(errors='ignore')}_{xxhash.xxh32_hexdigest(encoded)}"


def _stored_type(kind: pa.DataType) -> pa.DataType:
    if is_list(kind):
        return pa.list_(_stored_type(kind.value_type))
    if pa.types.is_dictionary(kind):
        return _stored_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if is_text(kind) or pa.types.is_null(kind):
        return pa.string()
    return pa.int64() if pa.types.is_integer(kind) else kind


def _sql_type(engine: Engine, kind: pa.DataType) -> str:
    if is_list(kind):
        return f"{_sql_type(engine, kind.value_type)}[]"
    return _TYPES[kind][get_args(Engine).index(engine)]
