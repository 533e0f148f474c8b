"""What an update does to the rows of one table.

The rows that stay keep their order, a row that is replaced keeps its place, and new rows come last.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Int32s
from hopline.storage.arrays.patches import places_in
from hopline.workers.runtime.cluster import checkpoint

_PIECE_VALUES = 1 << 20


@dataclass(frozen=True)
class Edit:
    before: int
    """How many rows the table had."""
    removed: Int32s
    """Sorted. None of them is replaced."""
    taken: Int32s
    """The rows of the day's table that come in, sorted."""
    replaced: Int32s
    """For each of `taken`, the old row that it replaces, or -1."""

    @property
    def added(self) -> int:
        return int((self.replaced < 0).sum())

    @property
    def after(self) -> int:
        return self.before - len(self.removed) + self.added

    @property
    def changes_nothing(self) -> bool:
        return not len(self.removed) and not len(self.taken)

    @cached_property
    def gone(self) -> Int32s:
        """The old rows whose values no longer stand, sorted."""
        return np.union1d(self.removed, self.replaced[self.replaced >= 0])

    @cached_property
    def day_rows(self) -> Int32s:
        """The new row of each of `taken`."""
        rows = self.new_rows(self.replaced)
        rows[self.replaced < 0] = np.arange(self.after - self.added, self.after)
        return rows

    def new_rows(self, old: Int32s) -> Int32s:
        """-1 for no row, and for one that is removed."""
        rows = (old - self.removed.searchsorted(old)).astype(np.int32)
        rows[places_in(self.removed, old) >= 0] = -1
        return rows

    def pieces(self, old: NDArray[Any], day: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """The new array in pieces. `day` has a row for each row of the day's table."""
        step = max(_PIECE_VALUES // max(prod(old.shape[1:]), 1), 1)
        for start in range(0, self.before, step):
            checkpoint()
            piece, stop = old[start : start + step], start + step
            first, last = self.gone.searchsorted([start, stop])
            if first < last:
                piece, own = piece.copy(), (self.replaced >= start) & (self.replaced < stop)
                piece[self.replaced[own] - start] = day[self.taken[own]]
                removed = self.removed[slice(*self.removed.searchsorted([start, stop]))]
                piece = np.delete(piece, removed - start, 0)
            yield piece
        added = self.taken[self.replaced < 0]
        for start in range(0, len(added), step):
            yield day[added[start : start + step]]

    def merged(self, old: NDArray[Any], day: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([old[:0], *self.pieces(old, day)], dtype=old.dtype)
