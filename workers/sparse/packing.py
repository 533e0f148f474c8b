"""Moving columns into and out of panels, and the row-wise arithmetic between hops."""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import numpy as np
from numpy.typing import DTypeLike

from hopline._arrays import AnyArray, Float32s, Int32s
from hopline._halves import suited_to, widened
from hopline._native import frozen, inlined, native, prefetch_far
from hopline.workers.sparse.kernel import LANES

_AHEAD = 32


def padded_width(columns: int) -> int:
    """The width of the panel for so many columns: whole cache lines, or half of one."""
    return LANES if columns <= LANES else -(-columns // 16) * 16


class PanelSpace:
    """Memory for the panels of one task at a time. Fresh pages cost more than a sparse hop."""

    def __init__(self, nodes: int, width: int, count: int) -> None:
        self._nodes = nodes
        self._buffers = [aligned(nodes * width) for _ in range(count)]

    def panels(self, width: int) -> list[Float32s]:
        return [buffer[: self._nodes * width].reshape(-1, width) for buffer in self._buffers]


class SpacePool:
    """Lends `PanelSpace`, and keeps what comes back for the next task. Any thread may borrow."""

    def __init__(self, nodes: int) -> None:
        self._nodes = nodes
        self._spare: dict[tuple[int, int], SimpleQueue[PanelSpace]] = {}

    @contextmanager
    def borrow(self, width: int, count: int) -> Iterator[PanelSpace]:
        spare = self._spare.setdefault((width, count), SimpleQueue())
        try:
            space = spare.get_nowait()
        except Empty:
            space = PanelSpace(self._nodes, width, count)
        yield space
        spare.put(space)

    def __reduce__(self) -> tuple[type["SpacePool"], tuple[int]]:
        """A copy starts empty."""
        return SpacePool, (self._nodes,)


def aligned(size: int, dtype: DTypeLike = np.float32) -> AnyArray:
    """Memory that starts on a cache line."""
    raw = np.empty(size + 16, dtype)
    skip = -raw.ctypes.data % 64 // raw.itemsize
    return raw[skip : skip + size]


def identity_rank(nodes: int) -> Int32s:
    return frozen(np.arange(nodes, dtype=np.int32))


@inlined
def _prefetch_ahead(
    row: int, values: AnyArray, first: int, columns: int, panel: Float32s, rank: Int32s
) -> None:
    """Ask for both ends of the copy that comes some rows after `row`."""
    later, width = min(row + _AHEAD, len(rank) - 1), panel.shape[1]
    for column in range(0, columns + 15, 16):
        prefetch_far(values, later * values.shape[1] + first + min(column, columns - 1))
    for column in range(0, width, 16):
        prefetch_far(panel, rank[later] * width + column)


@native
def pack(panel: Float32s, rank: Int32s, values: AnyArray, first: int, columns: int) -> None:
    """panel[rank] = values[:, first:first + columns], padded with zeros.

    Here and in `unpack`, `values` is float32 or the bits of float16.
    """
    for row in range(len(rank)):
        _prefetch_ahead(row, values, first, columns, panel, rank)
        at, into = np.uint64(row), np.uint64(rank[row])
        for offset in range(np.uint64(columns)):
            panel[into, offset] = widened(values[at, np.uint64(first) + offset])
        for offset in range(np.uint64(columns), np.uint64(panel.shape[1])):
            panel[into, offset] = 0


@native
def unpack(values: AnyArray, first: int, columns: int, panel: Float32s, rank: Int32s) -> None:
    """values[:, first:first + columns] = panel[rank, :columns]."""
    for row in range(len(rank)):
        _prefetch_ahead(row, values, first, columns, panel, rank)
        at, source = np.uint64(row), np.uint64(rank[row])
        for offset in range(np.uint64(columns)):
            values[at, np.uint64(first) + offset] = suited_to(values, panel[source, offset])


@native
def scale_rows(panel: Float32s, factors: Float32s) -> None:
    for row in range(len(panel)):
        factor = factors[row]
        for column in range(panel.shape[1]):
            panel[row, column] *= factor


@native
def blend(panel: Float32s, share: float, other: Float32s, other_share: float) -> None:
    """panel = share * panel + other_share * other."""
    ours, theirs = panel.reshape(-1), other.reshape(-1)
    for item in range(len(ours)):
        ours[item] = np.float32(share) * ours[item] + np.float32(other_share) * theirs[item]
