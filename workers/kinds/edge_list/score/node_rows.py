"""A graph's features, or their projection, with each node's row in one place."""

import tempfile
import threading
import weakref
from itertools import product

import numpy as np

from hopline._arrays import Float32s, Int32s
from hopline.storage.arrays.chunked import Array


class NodeRows:
    """X W, or X itself where there is no W. A block of rows is made when it is first needed.

    It lies in a temporary file, so that it is the kernel's to page out and ends with the process.
    """

    def __init__(self, features: Array, weight: Float32s | None) -> None:
        self._features, self._weight = features, weight
        shape = (features.shape[0], (features if weight is None else weight).shape[1])
        self._file = tempfile.TemporaryFile(prefix="hopline-")  # noqa: SIM115 - closed with self
        weakref.finalize(self, self._file.close)
        self._file.truncate(4 * shape[0] * shape[1])
        self._values: Float32s = np.asarray(np.memmap(self._file, np.float32, "r", shape=shape))
        self._missing = np.ones(features.grid[0], np.bool_)
        self._locks = [threading.Lock() for _ in self._missing]
        self._writing = threading.Lock()

    def project(self, rows: Float32s) -> Float32s:
        return rows if self._weight is None else rows @ self._weight

    def holding(self, nodes: Int32s) -> Float32s:
        """The whole table, in which at least the rows of `nodes` are made."""
        if self._missing.any():
            wanted = np.bincount(nodes // self._features.chunks[0], minlength=len(self._missing))
            self._make(np.flatnonzero(self._missing & (wanted > 0)).tolist())
        return self._values

    def whole(self) -> Float32s:
        self._make(np.flatnonzero(self._missing).tolist())
        return self._values

    def _make(self, blocks: list[int]) -> None:
        """Threads share the work: each first passes over the blocks that another is making."""
        for waiting, block in product((False, True), blocks):
            if waiting or not self._locks[block].locked():
                with self._locks[block]:
                    if self._missing[block]:
                        self._write(block, self.project(self._features.read_block(block)))

    def _write(self, block: int, values: Float32s) -> None:
        # Written through the map, a full disk would kill the process.
        with self._writing:
            self._file.seek(self._features.span(block).start * self._values.strides[0])
            self._file.write(values.data)
            self._file.flush()
        self._missing[block] = False
