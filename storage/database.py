"""The SQL database behind the queue, and all that differs between SQLite and PostgreSQL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
import xxhash
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from hopline._secrets import redact
from hopline.errors import InputError, UnavailableError
from hopline.storage.files import Files
from hopline.storage.folder import Folder

SCHEMA = 1
_RESERVE_BYTES = 1 << 20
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
    """Each statement commits by itself, so a process that is paused holds no lock."""

    def __init__(self, address: str | Path) -> None:
        url = _parse(address)
        self._file = Path(url.database or "") if url.drivername == "sqlite" else None
        self._name = str(self._file or f"{url.host or ''}/{url.database or ''}")
        # Leases go by the database's clock, so the workers' clocks needn't agree.
        self.now: sa.ColumnElement[float] = sa.literal_column(
            "((julianday('now') - 2440587.5) * 86400)"
            if self._file
            else "date_part('epoch', clock_timestamp())",
            sa.Double,
        )
        self._engine = sa.create_engine(
            url, isolation_level="AUTOCOMMIT", pool_pre_ping=True, hide_parameters=True
        )
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
        self._create_tables()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            cause = " ".join(str(error.orig if isinstance(error, DBAPIError) else error).split())
            raise UnavailableError(
                redact(f"The job database {self._name} can't be used: {cause}")
            ) from None

    @contextmanager
    def exclusive(self) -> Iterator[sa.Connection]:
        """A transaction that no other `exclusive` one overlaps."""
        with self.connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self._file else "BEGIN")
            try:
                if not self._file:
                    connection.exec_driver_sql(
                        "SET LOCAL idle_in_transaction_session_timeout = '10s'"
                    )
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
                yield connection
            except BaseException:
                with suppress(SQLAlchemyError):
                    connection.exec_driver_sql("ROLLBACK")
                raise
            connection.exec_driver_sql("COMMIT")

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

    def _create_tables(self) -> None:
        with self.exclusive() as connection:
            _metadata.create_all(connection)
            found = connection.scalar(sa.select(_schema.c.version))
            if found is None:
                connection.execute(sa.insert(_schema).values(version=SCHEMA))
            elif found > SCHEMA:
                raise InputError(
                    f"The job database has schema {found}, and this Hopline knows up to {SCHEMA}. "
                    "Upgrade Hopline."
                )
        if self._file:
            # This fails at once if another process is doing the same, and then that one does it.
            with suppress(UnavailableError), self.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")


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
