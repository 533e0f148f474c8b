"""Input files on S3: listing them, and reading them a range at a time."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import obstore
import pyarrow as pa
from obstore.store import S3Store

from hopline.errors import InputError
from hopline.storage.backends.s3_client import S3RefusalError, s3_client

_ADDRESS = re.compile(r"s3://([A-Za-z0-9][\w.-]*)(?:/(.*?))?/*", re.ASCII)
_LEAST_REQUEST_BYTES = 1 << 18


def is_object(address: str) -> bool:
    with suppress(FileNotFoundError), _client(address) as (client, key):
        return bool(key and obstore.head(client, key))
    return False


def list_objects(folder: str) -> list[str]:
    """Empty objects are left out, since that is how some servers mark a folder."""
    with _client(folder) as (client, key):
        bucket = folder.split("/")[2]
        entries = (entry for page in obstore.list(client, key, chunk_size=1000) for entry in page)
        return [f"s3://{bucket}/{entry['path']}" for entry in entries if entry["size"]]


def entity_tag(address: str) -> str | None:
    with _client(address) as (client, key):
        return obstore.head(client, key)["e_tag"]


@contextmanager
def open_object(address: str) -> Iterator[pa.NativeFile]:
    reader = _RangeReader(address)
    try:
        with pa.PythonFile(io.BufferedReader(reader, _LEAST_REQUEST_BYTES), "r") as file:
            yield file
    except Exception:
        # Name a failed request as the cause, even where a parser took it for a damaged file.
        if reader.failure:
            raise reader.failure from None
        raise


class _RangeReader(io.RawIOBase):
    def __init__(self, address: str) -> None:
        self.failure: Exception | None = None
        self._address, self._position = address, 0
        with _client(address) as (client, key):
            self._size = obstore.head(client, key)["size"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if origin + offset < 0:
            raise OSError("it is too short")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._size - self._position)
        if size <= 0:
            return 0
        try:
            with _client(self._address) as (client, key):
                found = obstore.get_range(client, key, start=self._position, length=size)
        except Exception as error:
            self.failure = error
            raise
        buffer[: len(found)] = memoryview(found)
        self._position += len(found)
        return len(found)


@contextmanager
def _client(address: str) -> Iterator[tuple[S3Store, str]]:
    """The client for an address's bucket, and the key in it."""
    found = _ADDRESS.fullmatch(address)
    if not found or (found[2] and {"", ".", ".."} & set(found[2].split("/"))):
        raise InputError(f"{address[:200]!r} is not of the form s3://BUCKET/KEY. Correct it.")
    try:
        with s3_client(found[1], address) as client:
            yield client, found[2] or ""
    except S3RefusalError as error:
        reason = str(error).partition(". ")[0]
        raise InputError(
            f"Can't read {address}: {reason}. Check the address and the AWS_ variables."
        ) from None
