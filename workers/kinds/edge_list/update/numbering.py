"""The row that each node has after an update.

A node keeps its row. The gaps that removed nodes leave are filled by the new nodes and, where
those are too few, by the nodes of the last rows. So a removal moves one node, and not all after it.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Int32s
from hopline.errors import InputError
from hopline.storage.arrays.ids import MAX_NODES
from hopline.storage.arrays.patches import places_in, resized


@dataclass(frozen=True)
class Numbering:
    nodes: int
    removed: Int32s
    moved_from: Int32s
    moved_to: Int32s
    day_rows: Int32s
    """The new row of each of the day's nodes."""

    @classmethod
    def of(cls, old_nodes: int, removed: Int32s, replaced: Int32s) -> Self:
        """`replaced` has the old row of each of the day's nodes, or -1 for one that is new."""
        is_new = replaced < 0
        nodes = old_nodes - len(removed) + int(is_new.sum())
        if not nodes:
            raise InputError("The update would remove every node. Delete the model instead.")
        if nodes > MAX_NODES:
            raise InputError(f"There would be {nodes:,} nodes, past the limit of {MAX_NODES:,}.")
        gaps = np.append(removed[removed < nodes], np.arange(old_nodes, nodes)).astype(np.int32)
        moved = np.setdiff1d(np.arange(nodes, old_nodes, dtype=np.int32), removed)
        numbering = cls(
            nodes, removed, moved, gaps[: len(moved)], np.empty(len(replaced), np.int32)
        )
        numbering.day_rows[~is_new] = numbering.new_rows(replaced[~is_new])
        numbering.day_rows[is_new] = gaps[len(moved) :]
        return numbering

    def new_rows(self, old: Int32s) -> Int32s:
        """-1 for a node that is removed."""
        rows, places = old.astype(np.int32), places_in(self.moved_from, old)
        rows[places >= 0] = self.moved_to[places[places >= 0]]
        rows[places_in(self.removed, old) >= 0] = -1
        return rows

    def old_rows(self, new: Int32s) -> Int32s:
        """The inverse of `new_rows`, for nodes that the old graph has."""
        rows, places = new.astype(np.int32), places_in(self.moved_to, new)
        rows[places >= 0] = self.moved_from[places[places >= 0]]
        return rows

    def merged(self, old: NDArray[Any], day: NDArray[Any], absent: float) -> NDArray[Any]:
        """A value for each new row, from the old rows' values and those of the day's nodes.

        Every node is in one of the two, so none gets `absent`.
        """
        values = resized(old, self.nodes)
        values[self.moved_to] = old[self.moved_from]
        values[self.day_rows] = day
        return values

    def places_in_day(self, rows: Int32s) -> NDArray[np.int64]:
        """For each new row, the place of its node among the day's, or -1."""
        order = np.argsort(self.day_rows)
        return np.append(order, -1)[places_in(self.day_rows[order], rows)]
