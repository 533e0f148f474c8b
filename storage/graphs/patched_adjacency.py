"""The adjacency of a graph that `update` made: its base's, with some entries set or removed."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s, Mask
from hopline._native import frozen, native
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.csr import Csr, ranges
from hopline.storage.arrays.patches import (
    PicklesAsAddress,
    load_patched_vector,
    mapped_copy,
    save_vector_rows,
)
from hopline.storage.graphs.graph import Adjacency

TOTALS = ("counts", "degrees", "looped")
_SMALL_ENTRIES = 1 << 14


class Entries(NamedTuple):
    keys: Int64s
    """row << 32 | column, sorted and distinct."""
    weights: Float32s
    """In a patch, NaN removes the base's entry."""


@dataclass(frozen=True)
class PatchedAdjacency(PicklesAsAddress, Adjacency):
    """It has the blocks of `base`, but that the last one ends with the nodes."""

    base: Adjacency

    @cached_property
    def patch(self) -> Entries:
        return Entries(*(arrays.load(self.files, f"{self.key}/{name}") for name in Entries._fields))

    @cached_property
    def base_indptr(self) -> Int64s:
        return self.base.indptr()

    def indptr(self) -> Int64s:
        indptr = np.zeros(self.bounds[-1] + 1, np.int64)
        kept = min(len(indptr), len(self.base_indptr))
        np.subtract(self.base_indptr[1:kept], self.base_indptr[: kept - 1], out=indptr[1:kept])
        rows, counts = (
            arrays.load(self.files, f"{self.key}/counts/{x}") for x in ("rows", "values")
        )
        indptr[rows + 1] = counts
        return frozen(indptr.cumsum(out=indptr))

    def degrees(self) -> Float64s:
        key = f"{self.key}/degrees"
        return load_patched_vector(self.files, key, self.base.degrees(), self.bounds[-1])

    def looped(self) -> Mask:
        key = f"{self.key}/looped"
        return load_patched_vector(self.files, key, self.base.looped(), self.bounds[-1])

    def block(self, block: int, indptr: Int64s) -> Csr:
        first, base = self.bounds[block], self.base.block(block, self.base_indptr)
        keys, weights = self._patch_of(block)
        starts = indptr[first : self.bounds[block + 1] + 1] - indptr[first]
        if not len(keys) and self.weighted == self.base.weighted:
            return Csr(starts, base.indices, base.weights)
        return self._merged(base, Entries(keys - (first << 32), weights), starts)

    def patched_rows(self, block: int, base: Csr, indptr: Int64s) -> tuple[Int32s, Csr]:
        """The sorted rows of a block that differ from those of `base`, its block of the base."""
        keys, weights = self._patch_of(block)
        own = keys < self.bounds[block + 1] << 32
        rows, places = np.unique(keys[own] >> 32, return_inverse=True)
        local = rows - self.bounds[block]
        firsts, stops = (base.indptr.take(ends, mode="clip") for ends in (local, local + 1))
        entries = ranges(firsts, stops - firsts)
        before = Csr(
            frozen(np.append(0, np.cumsum(stops - firsts))),
            frozen(base.indices[entries]),
            None if base.weights is None else base.weights[entries],
        )
        patch = Entries(places << 32 | keys[own] & 0xFFFFFFFF, weights[own])
        starts = np.append(0, np.cumsum(indptr[rows + 1] - indptr[rows]))
        return rows.astype(np.int32), self._merged(before, patch, starts)

    def save_patch(
        self, patch: Entries, rows: Int32s, counts: Int64s, degrees: Float64s, looped: Mask
    ) -> None:
        """The last three are those of the sorted `rows`: all that may differ from the base's."""
        for name, values in patch._asdict().items():
            arrays.save(self.files, f"{self.key}/{name}", values)
        for name, totals in zip(TOTALS, (counts, degrees, looped), strict=True):
            save_vector_rows(self.files, f"{self.key}/{name}", rows, totals)

    def _patch_of(self, block: int) -> Entries:
        """With the removals from any rows that the base's block has past the last node."""
        first, stop = self.bounds[block], max(self.bounds[block + 1], self.base.bounds[block + 1])
        own = slice(*self.patch.keys.searchsorted([first << 32, stop << 32]))
        return Entries(self.patch.keys[own], self.patch.weights[own])

    def _merged(self, base: Csr, patch: Entries, starts: Int64s) -> Csr:
        """The rows of `patch` are numbered as those of `base`. `starts` is the result's indptr."""
        places, present = locate(base.indptr, base.indices, patch.keys)
        changes = places, present, ~np.isnan(patch.weights)
        indices = _held(_merge(base.indices, patch.keys.astype(np.int32), *changes)[: starts[-1]])
        if not self.weighted:
            return Csr(starts, indices, None)
        old = np.ones(len(base.indices), np.float32) if base.weights is None else base.weights
        # As bits, the weights go through the same compiled code as the indices.
        merged = _merge(frozen(old.view(np.int32)), patch.weights.view(np.int32), *changes)
        return Csr(starts, indices, _held(merged[: starts[-1]]).view(np.float32))


def _held(values: Int32s) -> Int32s:
    """Callers take a block to be mapped, and may hold them all."""
    return mapped_copy([values], values.dtype) if len(values) > _SMALL_ENTRIES else frozen(values)


def locate(indptr: Int64s, indices: Int32s, keys: Int64s) -> tuple[Int64s, Mask]:
    """The place where each entry is or would be, and whether it is. A row may lie past the last."""
    rows, columns = keys >> 32, keys.astype(np.int32)
    low, stops = (indptr.take(ends, mode="clip") for ends in (rows, rows + 1))
    if not len(indices):
        return low, np.zeros(len(keys), np.bool_)
    # A binary search of each key's own row, for all the keys at once.
    high = stops
    while (searching := low < high).any():
        middle = (low + high) >> 1
        later = searching & (indices.take(middle, mode="clip") < columns)
        low, high = np.where(later, middle + 1, low), np.where(later, high, middle)
    return low, (low < stops) & (indices.take(low, mode="clip") == columns)


def _merge(old: Int32s, new: Int32s, places: Int64s, present: Mask, added: Mask) -> Int32s:
    """`old`, less its values at the `present` places, and with those of `new` that are `added`."""
    starts = np.append(0, places + present)
    lengths = np.append(places, len(old)) - starts
    targets = np.append(0, np.cumsum(lengths[:-1] + added))
    out = np.empty(targets[-1] + lengths[-1], np.int32)
    _copy_runs(old, starts, lengths, targets, out)
    out[(targets + lengths)[:-1][added]] = new[added]
    return out


@native
def _copy_runs(old: Int32s, starts: Int64s, lengths: Int64s, targets: Int64s, out: Int32s) -> None:
    for run in range(len(starts)):
        source, target = np.uint64(starts[run]), np.uint64(targets[run])
        for step in range(np.uint64(lengths[run])):
            out[target + step] = old[source + step]
