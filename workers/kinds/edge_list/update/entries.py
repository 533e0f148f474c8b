"""Reading a few rows or entries of an adjacency, without merging its patch into whole blocks."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise

import numpy as np

from hopline._arrays import Float32s, Int32s, Int64s, Integers
from hopline.storage.arrays.csr import ranges
from hopline.storage.arrays.patches import places_in
from hopline.storage.graphs.graph import Adjacency
from hopline.storage.graphs.patched_adjacency import Entries, PatchedAdjacency, locate

NO_ENTRIES = Entries(np.empty(0, np.int64), np.empty(0, np.float32))


def keys_of(rows: Integers, columns: Integers) -> Int64s:
    return rows.astype(np.int64) << 32 | columns


def rows_of(keys: Int64s) -> Int32s:
    return (keys >> 32).astype(np.int32)


def columns_of(keys: Int64s) -> Int32s:
    return keys.astype(np.int32)


def transposed(keys: Int64s) -> Int64s:
    return keys_of(columns_of(keys), rows_of(keys))


def overlaid(*layers: tuple[Int64s, Float32s]) -> Entries:
    """The entries of all the layers, in any order. Of two with one key, the later stands."""
    keys, weights = (np.concatenate(arrays) for arrays in zip(*layers, strict=True))
    order = keys.argsort(kind="stable")
    keys = keys[order]
    last = np.append(keys[1:] != keys[:-1], True)[: len(keys)]
    return Entries(keys[last], weights[order[last]])


class EntryReader:
    """One direction of a graph. A block of its base is checked when it is first needed."""

    def __init__(self, adjacency: Adjacency) -> None:
        if isinstance(adjacency, PatchedAdjacency):
            base, self.patch, self._indptr = adjacency.base, adjacency.patch, adjacency.base_indptr
        else:
            base, self.patch, self._indptr = adjacency, NO_ENTRIES, adjacency.indptr()
        self._bounds = np.array(base.bounds, np.int64)
        self._block = cache(partial(base.block, indptr=self._indptr))

    def most_entries(self, rows: Integers) -> Int64s:
        """For each row, a bound on its entries."""
        stored = self._indptr.take(rows + 1, mode="clip") - self._indptr.take(rows, mode="clip")
        return np.asarray(stored + self._patch_spans(rows)[1])

    def weights(self, keys: Int64s) -> Float32s:
        """The weight of each of the sorted `keys`, or NaN where there is no entry."""
        weights = np.full(len(keys), np.nan, np.float32)
        for number, own in self._by_block(keys >> 32):
            block, local = self._block(number), keys[own] - (self._bounds[number] << 32)
            places, present = locate(block.indptr, block.indices, local)
            weights[own][present] = 1 if block.weights is None else block.weights[places[present]]
        places = places_in(self.patch.keys, keys)
        weights[places >= 0] = self.patch.weights[places[places >= 0]]
        return weights

    def rows(self, rows: Integers) -> Entries:
        """Every entry of the sorted `rows`."""
        layers = [NO_ENTRIES]
        for number, own in self._by_block(rows):
            block, local = self._block(number), rows[own] - self._bounds[number]
            lengths = block.indptr[local + 1] - block.indptr[local]
            places = ranges(block.indptr[local], lengths)
            ones = np.ones(len(places), np.float32)
            keys = keys_of(np.repeat(rows[own], lengths), block.indices[places])
            layers.append(Entries(keys, ones if block.weights is None else block.weights[places]))
        places = ranges(*self._patch_spans(rows))
        keys, weights = overlaid(*layers, (self.patch.keys[places], self.patch.weights[places]))
        return Entries(keys[~np.isnan(weights)], weights[~np.isnan(weights)])

    def batches(self, rows: Integers, entries: int = 1 << 19) -> Iterator[Entries]:
        """As `rows`, in pieces of whole rows and about so many entries."""
        totals = self.most_entries(rows).cumsum()
        for some in np.split(rows, np.flatnonzero(np.diff(totals // entries)) + 1):
            yield self.rows(some)

    def _patch_spans(self, rows: Integers) -> tuple[Int64s, Int64s]:
        firsts = rows.astype(np.int64) << 32
        starts = self.patch.keys.searchsorted(firsts)
        return starts, self.patch.keys.searchsorted(firsts + (1 << 32)) - starts

    def _by_block(self, rows: Integers) -> Iterator[tuple[int, slice]]:
        for number, (first, stop) in enumerate(pairwise(rows.searchsorted(self._bounds).tolist())):
            if first < stop:
                yield number, slice(first, stop)
