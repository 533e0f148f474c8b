"""Delta Lake: a folder whose log says which of its Parquet files hold the current rows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote

import pyarrow as pa

from hopline.errors import HoplineError, InputError, UnavailableError
from hopline.storage.backends import s3_client
from hopline.storage.backends.files import Files
from hopline.workers.tables.arrow import plain
from hopline.workers.tables.formats.names import check_names
from hopline.workers.tables.formats.pieces import ParsedFile, PieceWriter
from hopline.workers.tables.sources import S3, Source, readable

if TYPE_CHECKING:
    from deltalake import DeltaTable


@dataclass(frozen=True)
class ScannedTable(Source):
    """A table with deletion vectors or mapped columns, whose files alone don't give its rows."""

    version: int = 0
    identity: str = ""

    def digest(self) -> str:
        return f"{self.identity} {self.version}"

    def stage(self, files: Files, key: str) -> Self:
        if not self.address.startswith("s3://"):
            raise InputError(
                f"{self.address} is a Delta table with deletion vectors or mapped columns, which "
                "a cluster reads only from S3. Move it there, or leave --scheduler out."
            )
        return self


def current_files(folder: str) -> list[Source]:
    """The files of the table's newest version, or one source that stands for them all."""
    with _opened(folder) as table:
        metadata, added = table.metadata(), pa.table(table.get_add_actions(flatten=True))
        columns = tuple(field.name for field in table.schema().fields)
        mapped = metadata.configuration.get("delta.columnMapping.mode", "none") != "none"
        deleting = "deletionVectors" in (table.protocol().reader_features or [])
        masked = deleting and any(batch.num_rows for batch in table.deletion_vectors())
        version = table.version()
    names = [unquote(path) for path in added["path"].to_pylist()] if len(added) else []
    addresses = [_located(folder, name) for name in names]
    for address in addresses:
        readable.get()(address)
    if mapped or masked or not names:
        return [ScannedTable(folder, "", version=version, identity=str(metadata.id))]
    partitions = {
        column: added[f"partition.{column}"].cast(pa.string()).to_pylist()
        for column in metadata.partition_columns
    }
    sources = [
        Source.found(
            address,
            names[at],
            constants=tuple((column, values[at] or "") for column, values in partitions.items()),
            columns=columns,
        )
        for at, address in enumerate(addresses)
    ]
    return sorted(sources, key=lambda source: source.address)


def parse_scanned(source: ScannedTable, writer: PieceWriter) -> ParsedFile:
    with _opened(source.address, source.version) as table:
        reader = pa.RecordBatchReader.from_stream(table.scan())
        check_names(names := reader.schema.names, source.address)
        for batch in reader:
            writer.add({name: plain(batch.column(name)) for name in names})
    return ParsedFile(names, [*writer.finish()])


def _located(folder: str, name: str) -> str:
    """The log of a shallow clone names files by their full addresses."""
    if name.startswith("file:"):
        return "/" + name.removeprefix("file:").lstrip("/")
    return name if "://" in name or name.startswith("/") else f"{folder}/{name}"


@contextmanager
def _opened(folder: str, version: int | None = None) -> Iterator["DeltaTable"]:
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(
            f"{folder} is a Delta Lake table. To read it, pip install 'hopline[delta]'."
        ) from None
    remote = folder.startswith(S3)
    address = folder if remote else os.path.realpath(folder)
    if unquote(address) != address:
        raise InputError(
            f"{folder} is a Delta Lake table whose path has a % and two digits, which the "
            "deltalake package takes for another character. Rename the folder that has them."
        )
    try:
        if remote:
            yield DeltaTable(quote(address, safe=":/="), version, storage_options=_s3_options())
        else:
            yield DeltaTable(address, version)
    except (HoplineError, MemoryError):
        raise
    except Exception as error:  # the package raises plain exceptions, as well as its own
        if getattr(error, "errno", None):
            raise
        if "Generic S3 error" in str(error):
            raise UnavailableError(
                f"Can't reach S3 for {folder}. Check that it is up, and that this machine can "
                "connect to it."
            ) from None
        raise Source(folder, "").damaged("a Delta Lake table, by its log", error) from None


def _s3_options() -> dict[str, str]:
    """The package has an S3 client of its own, which by default gives up in a few seconds."""
    return {
        "allow_http": "true",
        "max_retries": "100",
        "retry_timeout": f"{s3_client.RETRY_SECONDS}s",
        "backoff_config.max_backoff": "2s",
    }
