"""The edges that a ranking learns from, and the choice of some of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s, Integers, Mask, UInt8s
from hopline.storage.arrays.chunked import Array, load
from hopline.storage.arrays.csr import ranges
from hopline.storage.backends.files import Files

TRAIN, VAL, TEST = range(3)
FOLDS = 10
PIECE_ENTRIES = 1 << 18
"""A pass over all the edges takes about so many at a time."""


@dataclass(frozen=True)
class Selection:
    """The edges of some splits, with `after < time <= until`."""

    splits: tuple[int, ...] = (TRAIN, VAL, TEST)
    after: float = -math.inf
    until: float = math.inf
    folds: tuple[int, ...] | None = None
    """A hash of its ends puts a pair in one fold, with all its copies and its reverse."""
    seed: int = 0


class History(NamedTuple):
    """Edges of one source. One without a time is of the present."""

    targets: Int32s
    weights: Float32s | None = None
    times: Float64s | None = None
    extra: Float32s | None = None
    """The source's own features, in the place of those that are stored."""


class Entries(NamedTuple):
    """Edges of several sources. `rows` says which of those sources each belongs to."""

    rows: Int64s
    targets: Int32s
    weights: Float32s | None
    times: Float64s | None

    def take(self, places: Mask | Int64s) -> "Entries":
        weights = None if self.weights is None else self.weights[places]
        times = None if self.times is None else self.times[places]
        return Entries(self.rows[places], self.targets[places], weights, times)


@dataclass(frozen=True)
class StoredEdges:
    """The address of the arrays that `Edges` has. It holds no values, so tasks can carry it."""

    files: Files
    prefix: str
    sources: int
    targets: int
    entries: int
    weighted: bool = False
    timed: bool = False
    one_graph: bool = False
    """Whether a source is also the target with its number."""
    directed: bool = False
    """If one graph is not, each of its edges is stored both ways."""
    features: Array | None = None
    """A row for each target."""

    def open(self) -> "Edges":
        return Edges(
            self,
            load(self.files, f"{self.prefix}/indptr"),
            load(self.files, f"{self.prefix}/targets"),
            load(self.files, f"{self.prefix}/splits"),
            load(self.files, f"{self.prefix}/weights") if self.weighted else None,
            load(self.files, f"{self.prefix}/times") if self.timed else None,
        )


@dataclass(frozen=True)
class Edges:
    """Mapped arrays, grouped by source. A pair may repeat."""

    stored: StoredEdges
    indptr: Int64s
    targets: Int32s
    splits: UInt8s
    weights: Float32s | None
    times: Float64s | None
    """In seconds."""

    def of(self, sources: Integers, selection: Selection) -> Entries:
        """The selected edges of these sources. A negative source is new, and has none."""
        starts = self.indptr[np.maximum(sources, 0)]
        lengths = self.indptr[np.maximum(sources + 1, 0)] - starts
        places, rows = ranges(starts, lengths), np.repeat(np.arange(len(sources)), lengths)
        weights = None if self.weights is None else self.weights[places]
        times = None if self.times is None else self.times[places]
        found = Entries(rows, self.targets[places], weights, times)
        kept = _among(self.splits[places], selection.splits, TEST + 1)
        if times is not None:
            kept &= (times > selection.after) & (times <= selection.until)
        if self.stored.one_graph:
            kept &= sources[rows] != found.targets
        if selection.folds is not None:
            folds = self._folds(sources[rows], found.targets, selection.seed)
            kept &= _among(folds, selection.folds, FOLDS)
        return found.take(kept)

    def runs(self) -> Iterator[Int32s]:
        """All the sources in order, a few at a time."""
        for start, stop in pairwise(cuts_by_entries(self.indptr, PIECE_ENTRIES)):
            yield np.arange(start, stop, dtype=np.int32)

    def pieces(self, selection: Selection) -> Iterator[tuple[Int32s, Entries]]:
        return ((sources, self.of(sources, selection)) for sources in self.runs())

    def _folds(self, sources: Integers, targets: Integers, seed: int) -> Integers:
        if self.stored.one_graph:
            sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
        mixed = sources.astype(np.uint64) << np.uint64(32) | targets.astype(np.uint64)
        mixed += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
        for odd in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(odd)
        return np.asarray((mixed >> np.uint64(32)).astype(np.int64) % FOLDS)


def _among(values: Integers, wanted: tuple[int, ...], count: int) -> Mask:
    table = np.zeros(count, bool)
    table[list(wanted)] = True
    return table[values]


def cuts_by_entries(indptr: Int64s, size: int) -> list[int]:
    """Where to cut rows into runs of about `size` entries. A row counts as one entry more."""
    costs = indptr + np.arange(len(indptr))
    cuts = np.searchsorted(costs, np.arange(0, costs[-1], size))
    return sorted({*cuts.tolist(), len(indptr) - 1})
