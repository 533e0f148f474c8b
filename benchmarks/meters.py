"""What a process has used. Importing this loads Hopline, and starts counting the bytes it reads.

The kernel doesn't count the pages of a mapped file. So the count is of the bytes that are asked of
the store, which is what a store on S3 would send, and of those that plain reads return.
"""

import time
from dataclasses import dataclass

import psutil

import hopline.workers.commands.pipeline
import hopline.workers.runtime.remote_cluster  # noqa: F401
from hopline.storage.backends.folder import Folder

_asked = 0
_map = Folder.map


@dataclass(frozen=True)
class Reading:
    seconds: float
    bytes: int

    def __sub__(self, earlier: "Reading") -> "Reading":
        return Reading(self.seconds - earlier.seconds, self.bytes - earlier.bytes)


def read() -> Reading:
    return Reading(time.process_time(), _asked + psutil.Process().io_counters().read_chars)


def _counted(folder: Folder, key: str, start: int = 0, stop: int | None = None):
    global _asked
    found = _map(folder, key)[start:stop]
    _asked += len(found)
    return found


Folder.map = Folder.read = Folder.read_range = _counted
