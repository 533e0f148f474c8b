"""An input file, and the one place where it is opened."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from hopline.errors import InputError
from hopline.storage.backends.files import Files
from hopline.workers.tables import s3_sources

readable: ContextVar[Callable[[str], None]] = ContextVar("readable", default=lambda address: None)
"""Called on an address before it is listed, and on each file before it is opened. May raise."""

S3 = "s3://"


@dataclass(frozen=True)
class Source:
    """One input file. It pickles as addresses, so a task can take it to another machine."""

    address: str
    name: str
    """Its path below the folder or the glob that was given, or else its file name."""
    staged: tuple[Files, str] | None = None
    stamp: str | None = None
    """What a change to the file changes, as it was when the file was found."""
    constants: tuple[tuple[str, str], ...] = ()
    """The columns that a table's log gives to all its rows."""
    columns: tuple[str, ...] | None = None
    """The table's columns by that log. The file may lack some, or have others."""

    @classmethod
    def found(cls, address: str, name: str, **fields: Any) -> Self:
        """A file that must stay as it now is."""
        return cls(address, name, stamp=_stamp(address), **fields)

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Ingest opens a file many times, and must see the same content each time."""
        with ExitStack() as stack:
            try:
                file = stack.enter_context(self._opened())
            except (FileNotFoundError, PermissionError) as error:
                raise InputError(f"Can't open {self.address}: {error}") from None
            self._check_unchanged()
            try:
                yield file
            except Exception:
                self._check_unchanged()
                raise
            self._check_unchanged()

    @contextmanager
    def stream(self) -> Iterator[pa.NativeFile]:
        """The content, unpacked if it is gzipped."""
        with self.open() as file:
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            try:
                yield pa.CompressedInputStream(file, "gzip") if packed else file
            except OSError as error:
                if not packed or error.errno:
                    raise
                raise self.damaged("gzip", error) from None

    def damaged(self, kind: str, error: object) -> InputError:
        reason = " ".join(str(error).split())[:200]
        return InputError(
            f"{self.address} can't be read as {kind} ({reason}). Export or download it again."
        )

    def digest(self) -> str:
        """Changes whenever the content does."""
        logged = repr((self.constants, self.columns)) if self.columns else ""
        if self.address.startswith(S3) and self.stamp:
            return repr(self.stamp.encode()) + logged
        with self.open() as file:
            # Whole pages: Zen 3 copies three times as slowly to where malloc's buffers start.
            digest, buffer = xxhash.xxh3_128(logged.encode()), memoryview(mmap.mmap(-1, 1 << 20))
            while size := file.readinto(buffer):
                digest.update(buffer[:size])
            return digest.hexdigest()

    def stage(self, files: Files, key: str) -> Self:
        """Copy a local file to where workers on other machines can read it."""
        if self.address.startswith(S3):
            return self
        with self.open() as file, pa.memory_map(self.address) as mapped:
            content = mapped.read_buffer() if file.size() else b""
            files.create(key, np.frombuffer(content, np.uint8))
        return replace(self, staged=(files, key))

    def _check_unchanged(self) -> None:
        if self.stamp and not self.staged and _stamp(self.address) != self.stamp:
            raise InputError(
                f"{self.address} changed while it was being read. Nothing was stored. Run this "
                "again once the file is whole."
            )

    def _opened(self) -> AbstractContextManager[Any]:
        if self.staged:
            files, key = self.staged
            return closing(pa.BufferReader(files.map(key)))
        if self.address.startswith(S3):
            return s3_sources.open_object(self.address)
        return closing(pa.OSFile(self.address))


def _stamp(address: str) -> str | None:
    with suppress(FileNotFoundError, PermissionError):
        if address.startswith(S3):
            return s3_sources.entity_tag(address)
        found = Path(address).stat()
        return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    return None
