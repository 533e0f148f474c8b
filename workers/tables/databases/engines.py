"""Opening a database of any engine. A driver is loaded only when it is needed."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hopline.workers.runtime.memory import MIB
from hopline.workers.tables import s3_sources
from hopline.workers.tables.databases.addresses import Database
from hopline.workers.tables.databases.connection import Connection

ENGINE_BYTES = 48 * MIB
"""The least that DuckDB is given for its cache and for a view's work."""


@contextmanager
def connect(
    database: Database, writing: bool = False, memory: int = ENGINE_BYTES
) -> Iterator[Connection]:
    """`memory` is for an engine that works in this process."""
    connection: Connection
    with _on_disk(database) as path:
        if database.engine == "postgresql":
            from hopline.workers.tables.databases.postgresql import PostgreSQL

            connection = PostgreSQL(database)
        elif database.engine == "sqlite":
            from hopline.workers.tables.databases.sqlite_file import SQLite

            connection = SQLite(database, path, writing)
        else:
            from hopline.workers.tables.databases.duckdb_file import DuckDB

            connection = DuckDB(database, path, writing, max(memory, ENGINE_BYTES))
        with closing(connection):
            yield connection


@contextmanager
def _on_disk(database: Database) -> Iterator[str]:
    """A file's full path. One on S3 is downloaded under its own name, which its views may use."""
    if not database.address.startswith("s3://"):
        yield "" if database.engine == "postgresql" else str(Path(database.address).resolve())
        return
    with TemporaryDirectory(prefix="hopline-") as folder:
        path = Path(folder, database.address.rpartition("/")[2])
        with s3_sources.open_object(database.address) as remote, path.open("wb") as file:
            shutil.copyfileobj(remote, file, 8 * MIB)
        yield str(path)
