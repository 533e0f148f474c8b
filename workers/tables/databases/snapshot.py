"""Copying a command's tables into the store's scratch, each database's in one transaction.

The command's own process does this, so a cluster's workers need no way to the database.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import in_groups
from hopline.errors import HoplineError, InputError
from hopline.storage.backends.files import Files
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.heap import release_memory
from hopline.workers.runtime.memory import TASK_BYTES
from hopline.workers.tables.arrow import from_numpy, is_list, nulls, plain
from hopline.workers.tables.databases.addresses import Database, DatabaseAddress
from hopline.workers.tables.databases.connection import Connection, Relation, stopped_after
from hopline.workers.tables.databases.digests import RowsDigest
from hopline.workers.tables.databases.engines import connect
from hopline.workers.tables.formats.names import check_names
from hopline.workers.tables.formats.pieces import BATCH_BYTES, ParsedFile, PieceWriter
from hopline.workers.tables.sources import Source

SAMPLE_SECONDS = 300
_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])


@dataclass(frozen=True, kw_only=True)
class DatabaseTable(Source):
    """A table or a view that is yet to be read."""

    location: DatabaseAddress

    def parse(self, writer: PieceWriter) -> ParsedFile:
        """For a sample, outside any snapshot. A server may be waiting, and a view may never end."""
        with connect(self.location.database) as connection:
            relation = connection.require(self.location.table, connection.relations())
            connection.begin_reading([relation])
            with stopped_after(SAMPLE_SECONDS, connection.interrupt) as stopped:
                try:
                    return _copy(connection, relation, self.address, writer).parsed
                except (HoplineError, KeyboardInterrupt):
                    if not stopped.is_set():
                        raise
        raise InputError(
            f"The first rows of {self.address} took over {SAMPLE_SECONDS} seconds. Write its part "
            "of the config by hand."
        )


@dataclass(frozen=True, kw_only=True)
class CopiedTable(Source):
    """A database's table as it was in the snapshot. It holds no password."""

    parsed: ParsedFile = field(compare=False)
    rows_digest: str

    def digest(self) -> str:
        return self.rows_digest

    def stage(self, files: Files, key: str) -> Self:
        return self

    def parse(self, writer: PieceWriter) -> ParsedFile:
        return self.parsed


def copy_tables(
    context: Context, scratch: str, sources: Iterable[Source]
) -> Callable[[list[Source]], list[Source]]:
    """Copy those of `sources` that are in databases. What it gives puts the copies in place."""
    by_database = defaultdict[str, list[DatabaseTable]](list)
    for source in dict.fromkeys(sources):
        if isinstance(source, DatabaseTable):
            by_database[_identity(source.location.database)].append(source)
    if by_database:
        context.budget.require(TASK_BYTES, "read from a database")
        context.progress.start("Reading the database", sum(map(len, by_database.values())))
    copies: dict[Source, Source] = {}
    for number, tables in enumerate(by_database.values()):
        copies |= _copy_database(context, f"{scratch}/database-{number}", tables)
        release_memory()
    return lambda some: [copies.get(source, source) for source in some]


def _copy_database(
    context: Context, prefix: str, tables: list[DatabaseTable]
) -> dict[Source, Source]:
    database = max((table.location.database for table in tables), key=lambda one: len(one.secrets))
    with connect(database, memory=(context.budget.available_bytes - TASK_BYTES) // 2) as connection:
        known = connection.relations()
        relations = [connection.require(table.location.table, known) for table in tables]
        connection.begin_reading(relations)
        copies: dict[Relation, CopiedTable] = {}
        for number, (table, relation) in enumerate(zip(tables, relations, strict=True)):
            if relation not in copies:
                writer = PieceWriter(context.store.files, f"{prefix}/{number}")
                copies[relation] = _copy(connection, relation, table.address, writer)
            context.progress.advance()
        connection.execute("COMMIT")  # fails if the connection was lost unnoticed
    return {
        table: replace(copies[relation], address=table.address)
        for table, relation in zip(tables, relations, strict=True)
    }


def _copy(
    connection: Connection, relation: Relation, address: str, writer: PieceWriter
) -> CopiedTable:
    if not (columns := connection.columns(relation)):
        raise InputError(f"{address} has no columns. Name another table.")
    names = [column.name or f"Unnamed: {at}" for at, column in enumerate(columns)]
    check_names(names, address)
    digest, lists, with_nulls = RowsDigest(names), set[str](), set[str]()
    with closing(connection.read(relation, columns)) as batches:
        # Short batches are joined, since every later step has a cost for each.
        for some in in_groups(filter(len, batches), lambda one: one.nbytes, BATCH_BYTES // 2):
            gathered = pa.concat_batches(some) if len(some) > 1 else some[0]
            some.clear()
            batch = dict(zip(names, map(_converted, gathered.columns), strict=True))
            for name, values in batch.items():
                if is_list(values.type):
                    lists.add(name)
                    if values.null_count or not _are_full(values):
                        with_nulls.add(name)
            digest.add(batch)
            writer.add(batch)
    complete = frozenset(lists - with_nulls)
    parsed = ParsedFile(names, [*writer.finish()], complete=complete, lists=frozenset(lists))
    return CopiedTable(address, "", parsed=parsed, rows_digest=digest.hexdigest())


def _converted(values: pa.Array) -> pa.Array:
    """An interval is a number of days. As in the databases, a month has 30."""
    if values.type != pa.month_day_nano_interval():
        return plain(values)
    parts = np.frombuffer(values.buffers()[1], _INTERVAL, len(values), 16 * values.offset)
    days = 30.0 * parts["months"] + parts["days"] + parts["nanoseconds"] / 86400e9
    return from_numpy(days, nulls(values))


def _are_full(lists: pa.Array) -> bool:
    shortest = pc.min(pc.list_value_length(lists)).as_py()
    return bool(shortest) and not lists.flatten().null_count


def _identity(database: Database) -> str:
    """Two spellings of one file's path are one database."""
    return database.address if "://" in database.address else os.path.realpath(database.address)
