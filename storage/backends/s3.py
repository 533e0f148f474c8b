"""Files under a prefix of an S3 bucket."""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import numpy as np
import obstore
from obstore import exceptions
from obstore.store import S3Store

from hopline._arrays import UInt8s
from hopline.errors import InputError, UnavailableError
from hopline.storage.backends.files import Bytes, FileInfo, as_buffers
from hopline.storage.backends.folder import map_file
from hopline.storage.backends.s3_client import RETRY_SECONDS, s3_client

_ADDRESS = re.compile(r"s3://([A-Za-z0-9][\w.-]*)((?:/(?!\.\.?(?:/|$))[\w.=+@ -]+)*)/?", re.ASCII)
_UPLOAD_PART_BYTES = 16 << 20
_LARGE = 2 * _UPLOAD_PART_BYTES
_LARGEST_COPY = 5 * 10**9
"""S3 copies no more in one request, so a larger file is read and sent back in parts."""
_PAUSE = 0.1


@dataclass(frozen=True)
class S3Files:
    """See `Files`. It holds no keys: each process that uses it reads its own environment."""

    bucket: str
    prefix: str
    """Empty, or ending in a slash."""

    @classmethod
    def at(cls, address: str) -> "S3Files":
        if not (match := _ADDRESS.fullmatch(address)):
            raise InputError(
                "An S3 address is s3://BUCKET/PREFIX, of letters, digits and '._-=+@'. Keys go in "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        return cls(match[1], f"{match[2]}/".lstrip("/"))

    def url(self, key: str) -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}"

    def read(self, key: str) -> UInt8s:
        with self._client(key) as client:
            return np.frombuffer(
                memoryview(obstore.get(client, self.prefix + key).bytes()), np.uint8
            )

    def map(self, key: str) -> UInt8s:
        with self._client(key) as client, tempfile.NamedTemporaryFile(prefix="hopline-") as file:
            file.writelines(obstore.get(client, self.prefix + key).stream(1 << 20))
            file.flush()
            return map_file(file.name)

    def read_range(self, key: str, start: int, stop: int) -> UInt8s:
        if start >= stop:
            return np.frombuffer(b"", np.uint8)
        with self._client(key) as client:
            found = obstore.get_range(client, self.prefix + key, start=int(start), end=int(stop))
            return np.frombuffer(memoryview(found), np.uint8)

    def create(self, key: str, *buffers: Bytes) -> bool:
        if sum(map(len, buffers)) > _LARGE:
            return self._create_large(key, buffers)
        body, deadline = b"".join(as_buffers(buffers)), time.monotonic() + RETRY_SECONDS
        in_doubt = False
        while True:
            try:
                if self._put_if_absent(key, body):
                    return True
            except UnavailableError:
                # obstore doesn't send it again after a reset or a timeout, as it may have landed.
                if time.monotonic() > deadline:
                    raise
                in_doubt = True
            else:
                if self.exists(key):
                    return in_doubt and self.read(key).tobytes() == body
            # S3 also answers with a conflict while a rival write is under way, which may yet fail.
            time.sleep(_PAUSE)

    def replace(self, key: str, content: bytes) -> None:
        with self._client(key) as client:
            obstore.put(client, self.prefix + key, content)

    @contextmanager
    def writer(self, key: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            with self._client(key) as client:
                obstore.put(
                    client,
                    self.prefix + key,
                    file,
                    chunk_size=_UPLOAD_PART_BYTES,
                    max_concurrency=2,
                )

    def copy(self, source: str, target: str) -> None:
        if self.exists(target):
            return
        with self._client(source) as client:
            if obstore.head(client, self.prefix + source)["size"] <= _LARGEST_COPY:
                obstore.copy(client, self.prefix + source, self.prefix + target)
            else:
                pieces = obstore.get(client, self.prefix + source).stream(_UPLOAD_PART_BYTES)
                with self.writer(target) as file:
                    file.writelines(pieces)

    def exists(self, key: str) -> bool:
        with suppress(FileNotFoundError), self._client(key) as client:
            obstore.head(client, self.prefix + key)
            return True
        return False

    def children(self, prefix: str) -> list[str]:
        with self._client(prefix) as client:
            found = obstore.list_with_delimiter(client, self.prefix + prefix)
        paths = [*found["common_prefixes"], *(entry["path"] for entry in found["objects"])]
        return sorted({path.rpartition("/")[2] for path in paths if path != self.prefix + prefix})

    def walk(self, prefix: str) -> Iterator[FileInfo]:
        with self._client(prefix) as client:
            for page in obstore.list(client, self.prefix + prefix, chunk_size=1000):
                for entry in page:
                    key = entry["path"].removeprefix(self.prefix)
                    yield FileInfo(key, entry["size"], entry["last_modified"].timestamp())

    def remove(self, prefix: str) -> None:
        keys = [*(file.key for file in self.walk(prefix)), prefix]
        with self._client(prefix) as client:
            obstore.delete(client, [self.prefix + key for key in keys])

    def sync(self, prefix: str) -> None:
        """A write is durable once it is acknowledged."""

    def stamp(self, prefix: str) -> None:
        """There is none that doesn't cost a request."""

    def is_read_only(self) -> bool:
        """Only a write would tell."""
        return False

    def free_bytes(self) -> None:
        """A bucket doesn't say."""

    def _put_if_absent(self, key: str, body: bytes) -> bool:
        with self._client(key) as client:
            try:
                obstore.put(client, self.prefix + key, body, mode="create")
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                return False
        return True

    def _create_large(self, key: str, buffers: tuple[Bytes, ...]) -> bool:
        """In pieces, to spare memory, and so not on a condition. Rivals write the same chunk."""
        if self.exists(key):
            return False
        with self.writer(key) as file:
            file.writelines(as_buffers(buffers))
        return True

    def _client(self, key: str) -> AbstractContextManager[S3Store]:
        return s3_client(self.bucket, self.url(key))
