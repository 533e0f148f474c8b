"""What some sources have, with each pair's edges added up and faded by their age."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from hopline._arrays import Float32s, Int32s, Int64s, Integers
from hopline.storage.arrays.csr import Csr
from hopline.workers.models.ranking.edges import Entries

HALF_LIVES = {"latest": 0.25, "recent": 1.0, "earlier": 4.0}
"""In horizons."""
OLDEST = 1e6
"""No age is greater, in horizons."""
_LASTING = 0.25
"""The share of an edge's strength that never fades."""


class Units(BaseModel, frozen=True):
    weight: float = 1.0
    """That of an average edge."""
    now: float = 0.0
    horizon: float | None = None


@dataclass(frozen=True)
class Past:
    """A row for each source, and in it an entry for each of its targets, in their order."""

    indptr: Int64s
    rows: Int64s
    targets: Int32s
    counts: Float32s
    totals: Float32s
    """The sum of the edges' weights."""
    faded: dict[str, Float32s]
    """The same for each half-life, if there are times."""
    ages: Float32s | None
    """That of the last edge, in horizons."""

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def strengths(self) -> Float32s:
        """What the filters take as a pair's weight. It is 1 for one average edge of today."""
        strengths = np.log2(1 + self.totals)
        if self.ages is not None:
            strengths *= _LASTING + (1 - _LASTING) * np.exp2(-self.ages / HALF_LIVES["earlier"])
        return np.asarray(strengths, np.float32)

    def by_source(self, values: Float32s) -> Float32s:
        return np.bincount(self.rows, values, self.height).astype(np.float32)

    def csr(self, weights: Float32s | None = None) -> Csr:
        return Csr(self.indptr, self.targets, weights)

    def apart(self, some: slice) -> "Past":
        """Some of the entries, each in a row of its own."""
        ends = np.arange(len(self.targets[some]) + 1)
        faded = {name: values[some] for name, values in self.faded.items()}
        ages = None if self.ages is None else self.ages[some]
        sums = self.counts[some], self.totals[some]
        return Past(ends, ends[:-1], self.targets[some], *sums, faded, ages)

    def find(self, wanted: Int32s) -> Int64s:
        """The entry of each target that is wanted in each row, or -1."""
        keys = np.append(pair_keys(self.rows, self.targets), np.iinfo(np.int64).max)
        sought = pair_keys(np.arange(self.height)[:, None], wanted)
        places = np.searchsorted(keys, sought)
        return np.where(keys[places] == sought, places, -1)


def pair_keys(rows: Integers, targets: Integers) -> Int64s:
    return np.asarray((rows.astype(np.int64) << 32) + targets)


def past_of(entries: Entries, height: int, units: Units) -> Past:
    keys = pair_keys(entries.rows, entries.targets)
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        entries, keys = entries.take(order), keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    counts = np.diff(starts, append=len(keys)).astype(np.float32)

    def added(values: Float32s) -> Float32s:
        return np.add.reduceat(values, starts).astype(np.float32)

    weights, totals = np.ones(len(keys), np.float32), counts
    if entries.weights is not None:
        # A request's weight may be any size, and sums of these must stay finite.
        weights = np.minimum(entries.weights / np.float64(units.weight), 1e12).astype(np.float32)
        totals = added(weights)
    faded, last = {}, None
    if entries.times is not None:
        assert units.horizon
        ages = ((units.now - entries.times) / units.horizon).clip(0, OLDEST).astype(np.float32)
        faded = {name: added(weights * np.exp2(-ages / life)) for name, life in HALF_LIVES.items()}
        last = np.minimum.reduceat(ages, starts)
    rows = entries.rows[starts]
    indptr = np.searchsorted(rows, np.arange(height + 1))
    return Past(indptr, rows, entries.targets[starts], counts, totals, faded, last)
