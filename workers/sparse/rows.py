"""Bringing rows of a stored matrix to where a fit can pass over them many times."""

import math
import mmap
import os
import tempfile
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from hopline._arrays import AnyArray, Float32s, Int32s
from hopline._native import frozen
from hopline.storage.arrays.chunked import Array
from hopline.storage.backends.folder import Folder
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.sparse.packing import unpack
from hopline.workers.sparse.threads import even_spans

_SENT_BYTES = 64 << 20
"""A cluster's workers pick rows of up to this size, so that this process reads no others."""


class Allocator:
    """Hands out arrays: in memory while the budget lasts, and then in temporary files."""

    def __init__(self, free_bytes: int) -> None:
        self._free = free_bytes

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> AnyArray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size <= max(self._free, 0):
            self._free -= size
            return np.empty(shape, dtype)
        folder = Folder(tempfile.gettempdir())
        require_disk(folder, size, "hold the training rows", "set TMPDIR to another disk")
        with tempfile.TemporaryFile() as file:
            # With the space claimed now, a full disk is an error here and not a SIGBUS later.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            file.truncate(size)
            return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)


def gather_rows(
    context: Context, array: Array, wanted: list[Int32s], allocator: Allocator
) -> list[Float32s]:
    """For each sorted list of rows, a matrix that holds them. The store is read once."""
    matrices = [allocator.empty((len(rows), array.shape[1])) for rows in wanted]
    if not context.cluster.local and sum(matrix.nbytes for matrix in matrices) <= _SENT_BYTES:
        _fetch_rows(context, array, wanted, matrices)
        return matrices

    def gather(block: int) -> None:
        span, copies = array.span(block), []
        for rows, matrix in zip(wanted, matrices, strict=True):
            start, stop = np.searchsorted(rows, np.array([span.start, span.stop], np.int32))
            if start < stop:
                copies.append((matrix[start:stop], frozen(rows[start:stop] - np.int32(span.start))))
        for panel in range(array.grid[1] if copies else 0):
            chunk, columns = array.read_chunk((block, panel)), array.span(panel, 1)
            for matrix, offsets in copies:
                unpack(matrix, columns.start, columns.stop - columns.start, chunk, offsets)

    context.here().run("Reading rows", [partial(gather, block) for block in range(array.grid[0])])
    return matrices


def _fetch_rows(
    context: Context, array: Array, wanted: list[Int32s], matrices: list[Float32s]
) -> None:
    rows = np.unique(np.concatenate(wanted))
    spans = even_spans(len(rows), context.cluster.threads)
    found = context.run("Reading rows", [partial(array.read_rows, rows[span]) for span in spans])
    for span, values in zip(spans, found, strict=True):
        for own, matrix in zip(wanted, matrices, strict=True):
            inside = (own >= rows[span.start]) & (own <= rows[span.stop - 1])
            matrix[inside] = values[np.searchsorted(rows[span], own[inside])]
