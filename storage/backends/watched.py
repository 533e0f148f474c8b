"""A folder for a process that keeps files mapped for days, and must outlive their damage.

Touching a mapped page of a file that has since been cut short kills a process with SIGBUS. A
system call that is handed such a page only fails. So the last bytes of every map, which hold a
chunk's checksum, are sent through a pipe before the maps are used.
"""

import ctypes
import os
import threading
import weakref
from contextlib import suppress
from functools import cache
from itertools import count

import numpy as np

from hopline._arrays import UInt8s
from hopline.storage.backends.files import Files
from hopline.storage.backends.folder import Folder

COPIED_BYTES = 8 << 20
"""The first files are copied into memory, up to this in all, and then nothing can harm them."""
_END_BYTES = 4
_ENDS_AT_ONCE = 512
_pipe_lock = threading.Lock()


class WatchedFolder(Folder):
    """Threads may share one."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        super().__init__(root)
        self._copied, self._numbers = 0, count()
        self._ends: dict[int, tuple[memoryview, bytes]] = {}

    def read(self, key: str) -> UInt8s:
        return np.frombuffer((self.root / key).read_bytes(), np.uint8)

    def read_range(self, key: str, start: int, stop: int) -> UInt8s:
        with (self.root / key).open("rb") as file:
            file.seek(start)
            return np.frombuffer(file.read(max(stop - start, 0)), np.uint8)

    def map(self, key: str) -> UInt8s:
        mapped = super().map(key)
        if len(mapped) < _END_BYTES or self._copied + len(mapped) <= COPIED_BYTES:
            self._copied += len(mapped)
            return self.read(key)
        # By its address, so that watching a map doesn't keep it alive.
        end = (ctypes.c_char * _END_BYTES).from_address(mapped[-_END_BYTES:].ctypes.data)
        self._ends[number := next(self._numbers)] = memoryview(end), end.raw
        weakref.finalize(mapped, self._ends.pop, number)
        return mapped

    def is_intact(self) -> bool:
        """Whether every file that is mapped still ends as it did."""
        ends = [*self._ends.copy().values()]
        for start in range(0, len(ends), _ENDS_AT_ONCE):
            places, expected = zip(*ends[start : start + _ENDS_AT_ONCE], strict=True)
            if _peek(places) != b"".join(expected):
                return False
        return True


def watched(files: Files) -> Files:
    """The same files. What is mapped from S3 is a private copy already."""
    return WatchedFolder(files.root) if isinstance(files, Folder) else files


def is_intact(files: Files) -> bool:
    """Whether what was mapped through `watched` files is safe to touch. If not, open it again."""
    return not isinstance(files, WatchedFolder) or files.is_intact()


def _peek(places: tuple[memoryview, ...]) -> bytes:
    with _pipe_lock, suppress(OSError):
        reading, writing = _pipe()
        return os.read(reading, os.writev(writing, places))
    return b""


_pipe = cache(os.pipe)
