"""PostgreSQL, through its ADBC driver, which copies rows in binary."""

import os
import re
from collections.abc import Sequence
from contextlib import closing

import adbc_driver_postgresql
import pyarrow as pa
from adbc_driver_manager import StatementOptions

from hopline.errors import HoplineError, InputError, UnavailableError
from hopline.workers.tables.databases.adbc import DriverConnection
from hopline.workers.tables.databases.addresses import Database
from hopline.workers.tables.databases.connection import (
    Batches,
    Column,
    Key,
    Relation,
    identifier,
    reason_of,
)
from hopline.workers.tables.formats.pieces import BATCH_BYTES

_DEFAULTS = (
    "client_encoding=UTF8",
    "fallback_application_name=hopline",
    # A server that vanishes without closing the connection is given up within a minute.
    "keepalives_idle=20",
    "keepalives_interval=10",
    "keepalives_count=3",
)
_READING_SETTINGS = {
    # The same rows then come in the same order.
    "synchronize_seqscans": "off",
    "max_parallel_workers_per_gather": "0",
    # For what comes as text.
    "TimeZone": "UTC",
    "DateStyle": "ISO",
}
_AS_THEY_ARE = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "text"}
_DECIMAL = re.compile(r"numeric\((\d+),(\d+)\)")
_REFUSED_LOGIN = re.compile(
    r"password|authentication|pg_hba|does not exist|permission denied|not permitted|invalid|URI"
    r"|certificate|not support SSL"
)
_PASSING = re.compile(r"canceling statement|deadlock|No space left|out of (shared )?memory")

_RELATIONS = r"""
SELECT n.nspname, c.relname, c.relkind IN ('v', 'm'), pg_table_is_visible(c.oid), c.relispartition,
    coalesce(obj_description(c.oid, 'pg_class'), '')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND n.nspname !~ '^(pg_|information_schema$)'
ORDER BY 1, 2"""
_COLUMNS = """
SELECT a.attname, CASE WHEN t.typtype = 'd' THEN format_type(t.typbasetype, t.typtypmod)
    ELSE format_type(a.atttypid, a.atttypmod) END
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
WHERE a.attrelid = {} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
_KEY_COLUMNS = """ARRAY(SELECT a.attname::text FROM unnest({}) WITH ORDINALITY AS u(number, place)
    JOIN pg_attribute a ON a.attrelid = {} AND a.attnum = u.number ORDER BY u.place)"""
_KEYS = f"""
SELECT n.nspname, c.relname, {_KEY_COLUMNS.format("k.conkey", "k.conrelid")},
    fn.nspname, f.relname, {_KEY_COLUMNS.format("k.confkey", "k.confrelid")}
FROM pg_constraint k
JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_class f ON f.oid = k.confrelid LEFT JOIN pg_namespace fn ON fn.oid = f.relnamespace
WHERE k.contype IN ('p', 'f') AND k.conparentid = 0 ORDER BY k.conkey"""


class PostgreSQL(DriverConnection):
    NAME_BYTES = 63

    def __init__(self, database: Database) -> None:
        timeout = [] if "PGCONNECT_TIMEOUT" in os.environ else ["connect_timeout=10"]
        url = database.url(*_DEFAULTS, *timeout)
        super().__init__(database, lambda: adbc_driver_postgresql.connect(url))

    def failure(self, error: Exception) -> HoplineError:
        address, reason = self.database.address, reason_of(error)
        if not self._connection and _REFUSED_LOGIN.search(reason):
            # libpq quotes what it can't parse, which may be the whole URL.
            reason = reason.partition(': "')[0] if "URI" in reason or "%" in reason else reason
            return InputError(
                f"Can't connect to {address}: {reason}. Check the address. A password comes from "
                "PGPASSWORD or ~/.pgpass."
            )
        if _PASSING.search(reason) or not self.answers():
            return UnavailableError(f"{address} is unavailable: {reason}. Try again.")
        return InputError(f"{address} refused: {reason}.")

    def relations(self) -> list[Relation]:
        return [Relation(*row) for row in self.rows(_RELATIONS)]

    def columns(self, relation: Relation) -> list[Column]:
        return [Column(*row) for row in self.rows(_COLUMNS.format(_oid(relation)))]

    def keys(self) -> list[Key]:
        return [
            Key((schema, name), tuple(columns), target and (there, target), tuple(references))
            for schema, name, columns, there, target, references in self.rows(_KEYS)
        ]

    def begin_reading(self, relations: Sequence[Relation]) -> None:
        """The locks come before the snapshot, to which a table truncated later would look empty."""
        oids = ", ".join(map(_oid, relations))
        lockable = self.rows(
            f"SELECT oid::regclass::text FROM pg_class WHERE oid IN ({oids}) "
            "AND relkind IN ('r', 'p', 'v')"
        )
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        for setting, value in _READING_SETTINGS.items():
            self.execute(f"SET LOCAL {setting} = '{value}'")
        if lockable:
            self.execute(
                f"LOCK TABLE {', '.join(name for [name] in lockable)} IN ACCESS SHARE MODE"
            )

    def read(self, relation: Relation, columns: list[Column]) -> Batches:
        sql = f"SELECT {', '.join(map(_selected, columns))} FROM {relation.sql}"
        size = {adbc_driver_postgresql.StatementOptions.BATCH_SIZE_HINT_BYTES.value: BATCH_BYTES}
        with closing(self.query(sql, **size)) as batches:
            for batch in batches:
                arrays = [*map(_typed, batch.columns, columns)]
                yield pa.RecordBatch.from_arrays(arrays, [column.name for column in columns])

    def begin_writing(self, name: str) -> None:
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.rows(f"SELECT 1 FROM pg_advisory_xact_lock(hashtext({_literal(f'hopline {name}')}))")

    def append(self, relation: Relation, rows: pa.Table) -> None:
        options = {
            StatementOptions.INGEST_TARGET_TABLE.value: relation.name,
            StatementOptions.INGEST_MODE.value: "adbc.ingest.mode.append",
        }
        if relation.schema:
            options[StatementOptions.INGEST_TARGET_DB_SCHEMA.value] = relation.schema
        self.execute("", rows, **options)


def _selected(column: Column) -> str:
    """A time of `infinity` and a decimal's NaN, which Arrow lacks, are missing values."""
    name, kind = identifier(column.name), column.type
    word = re.split(r"[ (\[]", kind)[0]
    if kind.endswith("[]"):
        item = "double precision" if word == "numeric" else kind[:-2]
        return f"{name}::{item if item in _AS_THEY_ARE else 'text'}[]"
    if kind in _AS_THEY_ARE or word == "interval":
        return name
    if word in ("date", "timestamp"):
        return f"CASE WHEN isfinite({name}) THEN {name} END"
    if word in ("money", "numeric"):
        return f"nullif({name}::numeric, 'NaN')"
    return f"encode({name}, 'hex')" if kind == "bytea" else f"{name}::text"


def _typed(values: pa.Array, column: Column) -> pa.Array:
    """The driver gives decimals as text. Those of no fixed size stay so, and lose no digit."""
    found = _DECIMAL.fullmatch(column.type)
    if not found or not int(found[2]) <= int(found[1]) <= 38:
        return values
    text = values.storage if isinstance(values, pa.ExtensionArray) else values
    return text.cast(pa.decimal128(int(found[1]), int(found[2])))


def _oid(relation: Relation) -> str:
    return f"{_literal(relation.sql)}::regclass"


def _literal(text: str) -> str:
    """It reads the same whatever the server's `standard_conforming_strings`."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
