"""How the API, its workers and the upkeep of a store are set up. A request chooses none of it."""

import os
from typing import Any, Self

from pydantic import ByteSize, Field

from hopline.specs.answering import MAX_EDGES
from hopline.specs.base import Spec

_VARIABLES = ("database", "data_root", "s3_prefix", "source_database")


class QueueSpec(Spec):
    """The queue."""

    database: str | None = Field(default=None, repr=False)
    """Where jobs are kept: postgresql://USER@HOST/NAME or sqlite:///FILE. Default:
    HOPLINE_DATABASE, or a SQLite file in the store."""

    @classmethod
    def with_environment(cls, given: dict[str, Any]) -> Self:
        """`given`, over the variables of the options that have one."""
        found: dict[str, Any] = {
            name: os.environ.get(f"HOPLINE_{name.upper()}") for name in _VARIABLES
        }
        found["s3_prefix"] = found["s3_prefix"] and found["s3_prefix"].split(",")
        found["source_database"] = found["source_database"] and found["source_database"].split()
        own = {name: value for name, value in found.items() if value and name in cls.model_fields}
        return cls.parse(own | given)


class WorkerSpec(QueueSpec):
    """Running jobs."""

    data_root: str | None = None
    """The folder under which jobs may read, but for names that start with a dot. Default:
    HOPLINE_DATA_ROOT, or else none for serve, and the API's folder for a worker."""
    source_database: list[str] = Field(default=[], repr=False)
    """A postgresql://USER@HOST/NAME whose tables jobs may read. A worker needs it only to give a
    password. Default: HOPLINE_SOURCE_DATABASE, split at spaces."""
    lease: float = Field(default=15, ge=1, le=86_400)
    """The seconds of silence after which a worker's job goes to another."""
    max_attempts: int = Field(default=5, ge=1, le=1000)
    """How often a job may fail before it is given up. Bad input is never tried again."""


class ServeSpec(WorkerSpec):
    """The API."""

    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs HOPLINE_TOKEN or HOPLINE_READ_TOKEN."""
    port: int = Field(default=8000, ge=0, le=65_535)
    """The port to listen on, or 0 for any free one."""
    worker: bool = True
    """Run jobs as well as accept them."""
    processes: int = Field(default=1, ge=1, le=256)
    """How many processes answer requests. Each uses up to one core for lookups."""
    s3_prefix: list[str] = []
    """An s3://BUCKET/PREFIX under which jobs may read. Default: HOPLINE_S3_PREFIX, split at
    commas."""
    max_body: ByteSize = Field(default=ByteSize(1 << 20), gt=0)
    """The most bytes in a JSON body, such as 4MiB."""
    max_upload: ByteSize = Field(default=ByteSize(4 << 30), gt=0)
    """The most bytes in an upload, such as 20GiB."""
    max_batch: int = Field(default=10_000, ge=1)
    """The most nodes in one lookup or score."""
    max_edges: int = Field(default=MAX_EDGES, ge=1)
    """The most edges that one score or explanation may touch. An edge counts once for each hop
    that uses it."""
    max_queued: int = Field(default=1000, ge=1)
    """The most jobs that may wait."""
    max_connections: int = Field(default=1000, ge=1)
    """The most connections that one process keeps open."""
    max_buffered: ByteSize = Field(default=ByteSize(256 << 20), gt=0)
    """The most memory that one process holds for bodies and for replies that are not yet read."""
    idle_timeout: float = Field(default=30, ge=1, le=86_400)
    """The seconds after which a client that has stalled in a request or a reply is dropped."""


class GcSpec(QueueSpec):
    """What to collect."""

    keep: int | None = Field(default=None, ge=1)
    """First drop all but this many of the newest versions of each graph and model, and old uploads
    and jobs. A live model stays, and so does the graph of any model that stays."""
    keep_days: float = Field(default=7, ge=0, le=100_000)
    """With --keep, the age at which an upload or a finished job is old."""
    dry_run: bool = False
    """Say what would go, and remove nothing."""
