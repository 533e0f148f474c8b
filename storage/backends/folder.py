"""Files in a folder of this machine."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from hopline._arrays import UInt8s
from hopline.errors import InputError
from hopline.storage.backends.files import Bytes, FileInfo, as_buffers

SCRATCH = "scratch"
_NO_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS)
"""On macOS the two in the middle differ."""


@cache
def _flusher() -> ThreadPoolExecutor:
    """Flushing starts as soon as a file is written, so that `sync` finds little left to wait for.

    Each flush mostly waits for the disk's answer, so several go at once.
    """
    return ThreadPoolExecutor(8, thread_name_prefix="hopline-flush")


# A forked process has none of the pool's threads, and would wait for them for ever.
os.register_at_fork(after_in_child=_flusher.cache_clear)


def map_file(path: str) -> UInt8s:
    # Unlike Python's mmap, Arrow's keeps no file descriptor, and a panel has many chunks.
    with pa.memory_map(path) as file:
        return np.frombuffer(file.read_buffer(), np.uint8)


class Folder:
    """See `Files`. A file is written under a hidden name and then linked into place."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).expanduser().resolve()

    def url(self, key: str) -> str:
        return str(self.root / key)

    def map(self, key: str) -> UInt8s:
        return map_file(self.url(key))

    read = map

    def read_range(self, key: str, start: int, stop: int) -> UInt8s:
        return self.map(key)[start:stop]

    def create(self, key: str, *buffers: Bytes) -> bool:
        with self._draft(key) as draft:
            with draft.open("wb") as file:
                file.writelines(as_buffers(buffers))
            if key.endswith(".json"):
                _flush(draft)  # a manifest must never be found empty after a loss of power
            try:
                self._link(draft, key)
            except FileExistsError:
                return False
        if not key.startswith(f"{SCRATCH}/"):
            _flusher().submit(_flush, self.root / key)
        return True

    def replace(self, key: str, content: bytes) -> None:
        with self.writer(key) as file:
            file.write(content)

    @contextmanager
    def writer(self, key: str) -> Iterator[IO[bytes]]:
        with self._draft(key) as draft:
            with draft.open("wb") as file:
                yield file
            _flush(draft)
            draft.replace(self.root / key)

    def copy(self, source: str, target: str) -> None:
        (self.root / target).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self._link(self.root / source, target)

    def exists(self, key: str) -> bool:
        return (self.root / key).is_file()

    def children(self, prefix: str) -> list[str]:
        try:
            names = sorted(p.name for p in (self.root / prefix).iterdir() if p.name[0] != ".")
        except (FileNotFoundError, NotADirectoryError):
            return []
        if prefix:
            _check_letter_case(self.root / prefix)
        return names

    def walk(self, prefix: str) -> Iterator[FileInfo]:
        for folder, _, names in os.walk(self.root / prefix):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    key = path.relative_to(self.root).as_posix()
                    yield FileInfo(key, status.st_size, status.st_mtime)

    def remove(self, prefix: str) -> None:
        path = self.root / prefix
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    def sync(self, prefix: str) -> None:
        path = self.root / prefix
        list(_flusher().map(_flush, path.rglob("*")))
        for entry in (path, *path.parents[: len(Path(prefix).parts)]):
            _flush(entry)

    def stamp(self, prefix: str) -> int | None:
        try:
            return os.stat(f"{self.root}/{prefix}").st_mtime_ns  # noqa: PTH116 - on every lookup
        except OSError:
            return None

    def is_read_only(self) -> bool:
        return self.root.is_dir() and not os.access(self.root, os.W_OK)

    def free_bytes(self) -> int:
        nearest = next(path for path in (self.root, *self.root.parents) if path.exists())
        return shutil.disk_usage(nearest).free

    def _link(self, source: Path, key: str) -> None:
        try:
            os.link(source, self.root / key)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            raise InputError(
                f"The file system of {self.root} refuses hard links ({error.strerror}), which a "
                "store needs to publish safely. SMB, exFAT and many FUSE mounts have none. Name "
                "a --store on a local disk, on NFS or on S3."
            ) from None

    @contextmanager
    def _draft(self, key: str) -> Iterator[Path]:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.draft")
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)


def _check_letter_case(folder: Path) -> None:
    """A disk that ignores letter case, as a Mac's does, opens `models/shop` for `models/Shop`."""
    name = folder.name
    if name.swapcase() == name or not folder.with_name(name.swapcase()).exists():
        return
    alike = [one.name for one in folder.parent.iterdir() if one.name.lower() == name.lower()]
    if alike and name not in alike:
        raise InputError(
            f"The store has the name {alike[0]!r}, and its disk can't tell {name!r} from that. "
            f"Spell it {alike[0]!r}, or choose a name that differs in more than letter case."
        )


def _flush(path: Path) -> None:
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
