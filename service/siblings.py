"""What the processes of one `serve --processes N` share, besides the socket."""

import multiprocessing
import os
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

_SLOTS = 1 << 14


class Notice(NamedTuple):
    chosen: int
    """It changes whenever a version is chosen by hand."""
    newest: int
    """The newest version that a client has been told of."""


class Notices:
    """How one process tells the others at once that a model has changed.

    Without it they would follow a store on S3 only when they next ask it, a second later. It is
    two numbers for each name, in shared memory. Hand it to a process as that is started.
    Two names may share a slot, which at worst costs an early or a punctual look at the store.
    """

    def __init__(self, shared: bool = False) -> None:
        size = 2 * _SLOTS
        self._numbers = multiprocessing.RawArray("q", size) if shared else [0] * size

    def read(self, name: str) -> Notice:
        slot = _slot(name)
        return Notice(self._numbers[slot], self._numbers[slot + 1])

    def announce_choice(self, name: str) -> None:
        self._numbers[_slot(name)] = time.monotonic_ns()

    def announce_version(self, name: str, version: int) -> None:
        if version > self.read(name).newest:
            self._numbers[_slot(name) + 1] = version


def _slot(name: str) -> int:
    return 2 * (zlib.crc32(name.encode()) % _SLOTS)


@dataclass(frozen=True)
class Siblings:
    notices: Notices
    metrics_folder: str

    def join(self) -> None:
        Path(self.metrics_folder, f"{os.getpid()}.pid").touch()

    def pids(self) -> list[int]:
        joined = (int(path.stem) for path in Path(self.metrics_folder).glob("*.pid"))
        return sorted(filter(psutil.pid_exists, joined))
