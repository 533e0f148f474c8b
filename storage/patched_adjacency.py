"""The adjacency of a graph that `update` made: its base's, with some entries set or removed."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hopline._native import frozen, inlined, native
from hopline.storage import arrays
from hopline.storage.csr import Csr
from hopline.storage.graphs import Adjacency
from hopline.storage.patches import (
    PicklesAsAddress,
    load_patched_vector,
    mapped_copy,
    save_vector_patch,
)

Keys = NDArray[np.int64]
Weights = NDArray[np.float32]

TOTALS = ("counts", "degrees", "looped")


class Entries(NamedTuple):
    keys: Keys
    """row << 32 | column, sorted and distinct."""
    weights: Weights
    """In a patch, NaN removes the base's entry."""


@dataclass(frozen=True)
class PatchedAdjacency(PicklesAsAddress, Adjacency):
    """It has the blocks of `base`, but that the last one ends with the nodes."""

    base: Adjacency

    @cached_property
    def patch(self) -> Entries:
        return Entries(*(arrays.load(self.files, f"{self.key}/{name}") for name in Entries._fields))

    @cached_property
    def base_indptr(self) -> NDArray[np.int64]:
        return self.base.indptr()

    def indptr(self) -> NDArray[np.int64]:
        indptr = np.zeros(self.bounds[-1] + 1, np.int64)
        kept = min(len(indptr), len(self.base_indptr))
        np.subtract(self.base_indptr[1:kept], self.base_indptr[: kept - 1], out=indptr[1:kept])
        rows, counts = (
            arrays.load(self.files, f"{self.key}/counts/{x}") for x in ("rows", "values")
        )
        indptr[rows + 1] = counts
        return frozen(indptr.cumsum(out=indptr))

    def degrees(self) -> NDArray[np.float64]:
        key = f"{self.key}/degrees"
        return load_patched_vector(self.files, key, self.base.degrees(), self.bounds[-1])

    def looped(self) -> NDArray[np.bool_]:
        key = f"{self.key}/looped"
        return load_patched_vector(self.files, key, self.base.looped(), self.bounds[-1])

    def block(self, block: int, indptr: NDArray[np.int64]) -> Csr:
        first, base = self.bounds[block], self.base.block(block, self.base_indptr)
        stop = max(self.bounds[block + 1], self.base.bounds[block + 1])
        own = slice(*self.patch.keys.searchsorted([first << 32, stop << 32]))
        starts = indptr[first : self.bounds[block + 1] + 1] - indptr[first]
        if own.start == own.stop and self.weighted == self.base.weighted:
            return Csr(starts, base.indices, base.weights)
        keys, weights = self.patch.keys[own], self.patch.weights[own]
        places, present = locate(base.indptr, base.indices, frozen(keys - (first << 32)))
        changes = places, present, ~np.isnan(weights), int(starts[-1])
        indices = mapped_copy([_merge(base.indices, keys.astype(np.int32), *changes)], _INDEX)
        if not self.weighted:
            return Csr(starts, indices, None)
        old = np.ones(len(base.indices), np.float32) if base.weights is None else base.weights
        # As bits, the weights go through the same compiled code as the indices.
        merged = _merge(frozen(old.view(np.int32)), weights.view(np.int32).copy(), *changes)
        return Csr(starts, indices, mapped_copy([merged], _INDEX).view(np.float32))

    def save_patch(
        self,
        patch: Entries,
        counts: NDArray[np.int64],
        degrees: NDArray[np.float64],
        looped: NDArray[np.bool_],
    ) -> None:
        """The last three have a value for every row."""
        for name, values in patch._asdict().items():
            arrays.save(self.files, f"{self.key}/{name}", values)
        before = np.diff(self.base_indptr), self.base.degrees(), self.base.looped()
        for name, old, new in zip(TOTALS, before, (counts, degrees, looped), strict=True):
            save_vector_patch(self.files, f"{self.key}/{name}", old, new)


_INDEX = np.dtype(np.int32)


@native
def locate(
    indptr: NDArray[np.int64], indices: NDArray[np.int32], keys: Keys
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The place where each entry is or would be, and whether it is. A row may lie past the last."""
    places, present = np.empty(len(keys), np.int64), np.empty(len(keys), np.bool_)
    height = len(indptr) - 1
    for at in range(len(keys)):
        row, column = keys[at] >> 32, keys[at] & 0xFFFFFFFF
        low, stop = indptr[min(row, height)], indptr[min(row + 1, height)]
        high = stop
        while low < high:
            middle = (low + high) >> 1
            if indices[middle] < column:
                low = middle + 1
            else:
                high = middle
        places[at], present[at] = low, low < stop and indices[low] == column
    return places, present


@inlined
def _copy(old: NDArray[np.int32], start: int, stop: int, out: NDArray[np.int32], at: int) -> int:
    source, target = old[start:stop], out[at:]
    for step in range(len(source)):
        target[step] = source[step]
    return at + len(source)


@native
def _merge(
    old: NDArray[np.int32],
    new: NDArray[np.int32],
    places: NDArray[np.int64],
    present: NDArray[np.bool_],
    added: NDArray[np.bool_],
    size: int,
) -> NDArray[np.int32]:
    """`old`, less its values at the `present` places, and with those of `new` that are `added`."""
    out, read, written = np.empty(len(old) + len(new), np.int32), 0, 0
    for at in range(len(new)):
        written = _copy(old, read, places[at], out, written)
        read = places[at] + present[at]
        out[written] = new[at]
        written += added[at]
    _copy(old, read, len(old), out, written)
    return out[:size]
