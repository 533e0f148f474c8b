"""Trees as bit masks, so that a split is tried on many candidates in one instruction.

LightGBM walks one row down one tree at a time, which would take most of the time of every list.
Here each leaf is a bit, from left to right. A split that sends a row right clears the leaves on its
left, and the row's leaf is the first that remains (Lucchese et al., 2015).
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Float32s, Int64s, Mask
from hopline._native import native
from hopline.workers.models.ranking.records import Split, Tree

MOST_LEAVES = 32
_SPREADER = 0x077CB531
"""A de Bruijn sequence: times each power of two, it has other leading five bits."""
_RUN = 256
"""The rows that go through all the trees while they are in the cache."""


def tree_of(root: dict[str, Any]) -> Tree:
    """From the `tree_structure` that LightGBM dumps."""
    splits, leaves = list[Split](), list[float]()

    def visit(node: dict[str, Any]) -> None:
        if "leaf_value" in node:
            leaves.append(node["leaf_value"])
            return
        first, threshold = len(leaves), node["threshold"]
        visit(node["left_child"])
        missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        splits.append(Split(node["split_feature"], threshold, missing_left, first, len(leaves)))
        visit(node["right_child"])

    visit(root)
    return Tree(splits, leaves)


class Forest(NamedTuple):
    starts: Int64s
    """Where each tree's splits begin."""
    columns: Int64s
    thresholds: Float32s
    missing_left: Mask
    masks: NDArray[np.uint32]
    leaves: Float32s

    @classmethod
    def of(cls, trees: list[Tree]) -> Self:
        splits = [split for tree in trees for split in tree.splits]
        exact = np.array([split.threshold for split in splits]).clip(-3e38, 3e38)
        near = exact.astype(np.float32)
        cleared = [(1 << split.stop) - (1 << split.first) for split in splits]
        leaves = np.zeros((len(trees), MOST_LEAVES), np.float32)
        places = [(_SPREADER << leaf) % 2**32 >> 27 for leaf in range(MOST_LEAVES)]
        for row, tree in zip(leaves, trees, strict=True):
            row[places[: len(tree.leaves)]] = tree.leaves
        return cls(
            np.cumsum([0, *(len(tree.splits) for tree in trees)]),
            np.array([split.column for split in splits], np.int64),
            np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near),
            np.array([split.missing_left for split in splits], bool),
            ~np.array(cleared, np.uint32),
            leaves,
        )

    def scores(self, columns: Float32s) -> Float32s:
        """`columns` has a row for each signal, and a column for each pair."""
        return _scores(np.ascontiguousarray(columns), *self)


@native
def _scores(
    values: Float32s, starts: Int64s, columns: Int64s, thresholds: Float32s,
    missing_left: Mask, masks: NDArray[np.uint32], leaves: Float32s,
) -> Float32s:  # fmt: skip
    count, every = values.shape[1], np.uint32(0xFFFFFFFF)
    out = np.zeros(count, np.float32)
    run, left = np.zeros((len(values), _RUN), np.float32), np.empty(_RUN, np.uint32)
    for first in range(0, count, _RUN):
        size = min(_RUN, count - first)
        for column in range(len(values)):
            for row in range(size):
                run[column, row] = values[column, np.uint64(first + row)]
        for tree in range(len(leaves)):
            for row in range(size):
                left[row] = every
            for split in range(starts[tree], starts[tree + 1]):
                column, threshold, mask = columns[split], thresholds[split], masks[split]
                if missing_left[split]:
                    for row in range(size):
                        left[row] &= mask if run[column, row] > threshold else every
                else:
                    for row in range(size):
                        left[row] &= every if run[column, row] <= threshold else mask
            for row in range(size):
                bit = np.uint32(left[row] & ~np.uint32(left[row] - np.uint32(1)))
                leaf = np.uint32(bit * np.uint32(_SPREADER)) >> np.uint32(27)
                out[np.uint64(first + row)] += leaves[tree, leaf]
    return out
