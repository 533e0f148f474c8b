"""The SQL database behind the queue, and all that differs between SQLite and PostgreSQL."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import xxhash
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from hopline._secrets import redact
from hopline.errors import InputError, UnavailableError
from hopline.storage.backends.files import Files
from hopline.storage.backends.folder import Folder
from hopline.storage.jobs.job import JobFileError

SCHEMA = 1
_RESERVE_BYTES = 1 << 20
_LEAST_SQLITE = (3, 35)
"""The first with RETURNING."""
_LOCK = 0x686F706C696E65  # "hopline"
_POSTGRESQL_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "tcp_user_timeout": "10000",
}

_metadata = sa.MetaData()
_schema = sa.Table("hopline_schema", _metadata, sa.Column("version", sa.Integer, nullable=False))
jobs = sa.Table(
    "hopline_jobs",
    _metadata,
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("idempotency_key", sa.Text, unique=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("reach", sa.JSON, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False, default=0),
    sa.Column("failures", sa.Integer, nullable=False, default=0),
    # When a queued job may be claimed, or a running job's lease ends.
    sa.Column("due", sa.Double, nullable=False),
    sa.Column("progress", sa.JSON, nullable=False, default={}),
    sa.Column("result", sa.JSON),
    sa.Column("error", sa.JSON),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("started", sa.Double),
    sa.Column("finished", sa.Double),
    sa.Column("publishing", sa.Boolean, nullable=False, server_default=sa.false()),
    # The model that it publishes, where that isn't `name`.
    sa.Column("model", sa.Text),
    # That of `train --like`. Unless `model` is given, the job may publish this one.
    sa.Column("like", sa.Text),
    sa.Index("hopline_jobs_by_state", "state", "number"),
    sqlite_autoincrement=True,
)


def default_file(files: Files) -> Path:
    """SQLite can't live in a bucket, so there the queue is a file of this user's."""
    if isinstance(files, Folder):
        return files.root / "jobs.sqlite"
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    return state / "hopline" / f"jobs-{xxhash.xxh3_64_hexdigest(files.url('').encode())}.sqlite"


class Database:
    """Each statement commits by itself, so a process that is paused holds no lock.

    It is first reached when it is first used. With no `address` it is an empty one in memory.
    """

    def __init__(self, address: str | Path | None) -> None:
        url = _parse(address) if address else sa.URL.create("sqlite")
        self._sqlite = url.drivername == "sqlite"
        if self._sqlite and sqlite3.sqlite_version_info < _LEAST_SQLITE:
            raise InputError(
                f"The job queue needs SQLite 3.35 or later, and this Python has "
                f"{sqlite3.sqlite_version}. Use a newer Python, or --database postgresql://..."
            )
        self._file = Path(url.database) if self._sqlite and url.database else None
        self._name = str(self._file or f"{url.host or ''}/{url.database or ''}")
        # Leases go by the database's clock, so the workers' clocks needn't agree.
        self.now: sa.ColumnElement[float] = sa.literal_column(
            "((julianday('now') - 2440587.5) * 86400)"
            if self._sqlite
            else "date_part('epoch', clock_timestamp())",
            sa.Double,
        )
        self._engine = sa.create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
            hide_parameters=True,
            # PgBouncer in transaction mode would send a prepared statement to another session.
            connect_args={"check_same_thread": False}
            if self._sqlite
            else {"prepare_threshold": None},
            poolclass=sa.QueuePool if address else sa.StaticPool,
        )
        self._prepared = False

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        try:
            if self._file and not self._prepared:
                self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._engine.connect() as connection:
                if not self._prepared:
                    self._prepare(connection)
                    self._prepared = True
                yield connection
        except SQLAlchemyError as error:
            raise self._failure(error.orig if isinstance(error, DBAPIError) else error) from None

    @contextmanager
    def exclusive(self) -> Iterator[sa.Connection]:
        """A transaction that no other `exclusive` one overlaps."""
        with self.connect() as connection, self._transaction(connection):
            yield connection

    def reserve_disk_space(self) -> None:
        """SQLite shares the store's disk, and must be able to record that a job has filled it."""
        if self._file and not (reserve := Path(f"{self._file}-reserve")).exists():
            with suppress(OSError):
                reserve.write_bytes(os.urandom(_RESERVE_BYTES))

    def release_disk_space(self) -> None:
        if self._file:
            Path(f"{self._file}-reserve").unlink(missing_ok=True)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, connection: sa.Connection) -> Iterator[None]:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if self._sqlite else "BEGIN")
        try:
            if not self._sqlite:
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10s'")
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
            yield
        except BaseException:
            with suppress(SQLAlchemyError):
                connection.exec_driver_sql("ROLLBACK")
            raise
        connection.exec_driver_sql("COMMIT")

    def _prepare(self, connection: sa.Connection) -> None:
        """It takes no lock and writes nothing, unless a table or a column is missing."""
        if _missing_columns(connection):
            with self._transaction(connection):
                _metadata.create_all(connection)
                # Each has a default, so an older Hopline goes on working beside this one.
                for column in _missing_columns(connection):
                    declared = sa.schema.CreateColumn(column).compile(connection)
                    connection.exec_driver_sql(f"ALTER TABLE {jobs.name} ADD COLUMN {declared}")
                if connection.scalar(sa.select(_schema.c.version)) is None:
                    connection.execute(sa.insert(_schema).values(version=SCHEMA))
        if (found := connection.execute(sa.select(_schema.c.version)).scalar_one()) > SCHEMA:
            raise InputError(
                f"The job database has schema {found}, and this Hopline knows up to {SCHEMA}. "
                "Upgrade Hopline."
            )
        if self._file:
            # This fails at once if another process is doing the same, and then that one does it.
            with suppress(DBAPIError):
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def _failure(self, error: BaseException | None) -> UnavailableError:
        cause = " ".join(str(error).split())
        detail = redact(f"The job database {self._name} can't be used: {cause}")
        if not self._file:
            return UnavailableError(detail)
        # The file may be replaced meanwhile, so the next use opens it anew.
        self._prepared = False
        self._engine.dispose()
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            detail += (
                ". It holds only jobs. Move it away with its -wal and -shm files, to start anew"
            )
        return JobFileError(f"{detail}.")


def _missing_columns(connection: sa.Connection) -> list[sa.Column[Any]]:
    inspector = sa.inspect(connection)
    found = inspector.get_columns(jobs.name) if inspector.has_table(jobs.name) else []
    return [column for column in jobs.columns if column.name not in {one["name"] for one in found}]


def _parse(address: str | Path) -> sa.URL:
    if isinstance(address, Path):
        return sa.URL.create("sqlite", database=str(address), query={"timeout": "15"})
    with suppress(ArgumentError, ValueError):
        url = sa.make_url(address)
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return _parse(Path(url.database or "").expanduser().absolute())
        if url.get_backend_name() in ("postgresql", "postgres") and "@" not in (url.host or ""):
            return url.set(
                drivername="postgresql+psycopg", query=_POSTGRESQL_DEFAULTS | dict(url.query)
            )
    raise InputError(
        "The database must be postgresql://USER@HOST:PORT/NAME or sqlite:///FILE. Give the "
        "password in PGPASSWORD, or percent-encoded in the address."
    )
