"""SQLite, in which each value has a type of its own, whatever its column says.

It is read through Python's module. The ADBC driver holds a second copy of SQLite, which can't see
the locks of the first: it deletes the log of a file that the caller has open, and so her next rows.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from hopline.errors import InputError, UnavailableError
from hopline.workers.tables.arrow import from_numpy, from_texts, without
from hopline.workers.tables.databases.addresses import Database
from hopline.workers.tables.databases.connection import (
    Batches,
    Column,
    Connection,
    Key,
    Relation,
    definitions,
    identifier,
    reason_of,
)
from hopline.workers.tables.formats.pieces import BATCH_BYTES

_WAIT_SECONDS = 30
_VALUE_BYTES = 64
"""A value as a Python object, apart from its text."""
_STEPS_BETWEEN_SIGNALS = 1 << 20
_INTEGER, _REAL, _TEXT = 0, 1, 2
_WIDEST = f"""max(CASE typeof({{0}}) WHEN 'integer' THEN {_INTEGER} WHEN 'real' THEN {_REAL}
    WHEN 'null' THEN {_INTEGER} ELSE {_TEXT} + length({{0}}) END)"""
"""The type that holds all a column's values. That of text also counts the longest one."""
_COMMENT = re.compile(r'CREATE TABLE "(?:[^"]|"")*" \(/\* (.*?) \*/')

_RELATIONS = r"""
SELECT name, type = 'view', sql FROM sqlite_master
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"""
_OF_TABLES = "FROM sqlite_master m, {}(m.name) k WHERE m.type = 'table' AND m.rootpage > 0"
_PRIMARY_KEYS = (
    f"SELECT m.name, k.name {_OF_TABLES.format('pragma_table_info')} AND k.pk ORDER BY k.pk"
)
_FOREIGN_KEYS = f"""SELECT m.name, k.id, k."table", k."from", coalesce(k."to", '')
{_OF_TABLES.format("pragma_foreign_key_list")} ORDER BY k.id DESC, k.seq"""


class SQLite(Connection):
    ERRORS = (sqlite3.Error,)
    HAS_SCHEMAS = False

    def __init__(self, database: Database, path: str, writing: bool) -> None:
        # Opened as read-only, a file that a writer left in mid-transaction couldn't be read.
        uri = f"file:{quote(path)}?mode={'rwc' if writing else 'rw'}"
        self.database = database
        with self._translating():
            self._connection = sqlite3.connect(uri, _WAIT_SECONDS, isolation_level=None, uri=True)
        self._connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)
        self.execute("PRAGMA trusted_schema = OFF")
        self.execute(f"PRAGMA query_only = {not writing}")

    def relations(self) -> list[Relation]:
        return [
            Relation("", name, bool(is_view), comment="".join(_COMMENT.findall(sql)[:1]))
            for name, is_view, sql in self.rows(_RELATIONS)
        ]

    def columns(self, relation: Relation) -> list[Column]:
        found = self.rows(f"PRAGMA table_xinfo({relation.sql})")
        return [Column(name, kind) for _, name, kind, *_, hidden in found if hidden != 1]

    def keys(self) -> list[Key]:
        primary, foreign = defaultdict(list), defaultdict(list)
        for table, column in self.rows(_PRIMARY_KEYS):
            primary[table].append(column)
        for table, number, target, column, reference in self.rows(_FOREIGN_KEYS):
            foreign[table, number, target].append((column, reference))
        keys = [Key(("", table), tuple(columns)) for table, columns in primary.items()]
        for (table, _, target), pairs in foreign.items():
            columns, references = zip(*pairs, strict=True)
            keys.append(Key(("", table), columns, ("", target), tuple(filter(None, references))))
        return keys

    def read(self, relation: Relation, columns: list[Column]) -> Batches:
        """A first pass finds each column's type."""
        names = [identifier(column.name) for column in columns]
        [found] = self.rows(f"SELECT {', '.join(map(_WIDEST.format, names))} FROM {relation.sql}")
        widest = [one or _INTEGER for one in found]
        count = max(BATCH_BYTES // sum(_VALUE_BYTES + one for one in widest), 16)
        sql = f"SELECT {', '.join(names)} FROM {relation.sql}"
        with self._translating(), closing(self._connection.execute(sql)) as cursor:
            while rows := cursor.fetchmany(count):
                arrays = [*map(_as_array, zip(*rows, strict=True), widest)]
                yield pa.RecordBatch.from_arrays(arrays, names)

    def begin_writing(self, name: str) -> None:
        self.execute("BEGIN IMMEDIATE")

    def create(self, relation: Relation, columns: list[Column], comment: str) -> None:
        """SQLite has no comments on tables, but keeps the text of the statement."""
        self.execute(f"CREATE TABLE {relation.sql} (/* {comment} */ {definitions(columns)})")

    def append(self, relation: Relation, rows: pa.Table) -> None:
        sql = f"INSERT INTO {relation.sql} VALUES ({', '.join('?' * rows.num_columns)})"
        kinds = (pa.string() if pa.types.is_temporal(kind) else kind for kind in rows.schema.types)
        schema = pa.schema(zip(rows.column_names, kinds, strict=True))
        with self._translating():
            for batch in rows.to_batches(max(BATCH_BYTES // (_VALUE_BYTES * rows.num_columns), 1)):
                columns = (values.to_pylist() for values in batch.cast(schema).columns)
                self._connection.executemany(sql, zip(*columns, strict=True))

    def failure(self, error: Exception) -> BaseException:
        address, reason = self.database.address, reason_of(error)
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_INTERRUPT:  # as when the progress handler meets Ctrl-C
            return KeyboardInterrupt()
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return UnavailableError(f"{address} is unavailable: {reason}. Try again.")
        return InputError(f"SQLite can't use {address}: {reason}.")


def _as_array(values: Sequence[Any], widest: int) -> pa.Array:
    objects = np.fromiter(values, object, len(values))
    missing = np.equal(objects, np.array(None))
    if widest >= _TEXT:
        texts = [one.hex() if type(one) is bytes else str(one) for one in values]
        return without(from_texts(texts), missing)
    objects[missing] = 0
    return from_numpy(objects.astype(np.int64 if widest == _INTEGER else np.float64), missing)
