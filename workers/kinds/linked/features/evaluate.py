"""Computing features for some rows, each at its own cutoff.

A hop answers queries: a row and a cutoff. Equal queries are answered once. A member's features that
are the same at every cutoff are gathered once for all the queries of a row. Only the others, such
as a further hop into a timed table, are worked out for each pair of a query and a member, unless
a row has so many of both that `sweep.py` takes over.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from hopline._arrays import AnyArray, Float32s, Float64s, Int32s, Int64s, slices
from hopline._native import frozen
from hopline.workers.kinds.linked.features import kernels
from hopline.workers.kinds.linked.features.blocks import (
    Block,
    HopBlock,
    Summaries,
    Tallies,
    ValueBlock,
)
from hopline.workers.kinds.linked.features.features import Age, Row
from hopline.workers.kinds.linked.features.steps import (
    follow,
    hops_to_versions,
    is_steady,
)
from hopline.workers.kinds.linked.features.sweep import Sweep, can_sweep
from hopline.workers.kinds.linked.features.tallies import take_tallies
from hopline.workers.kinds.linked.stored import END_OF_TIME, Members, Tables
from hopline.workers.kinds.linked.versions.reading import member_lists, own_version
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.memory import MIB
from hopline.workers.tables.times import DAY, Times

WORK_BYTES = 24 * MIB
"""About what one level of hops holds: its lists of members are cut to fit."""
REMEMBERED_FROM = 256
"""The answer to a query with so many members is kept for later rows, while there is room."""
SWEPT_QUERIES, SWEPT_PAIRS = 48, 20_000
"""A row is swept if it has so many queries, and so many pairs of a query and a member."""
_MEMBER_BYTES = 64
_SECOND = 1_000_000

_Joined = dict[tuple[int, ...], Int32s]
"""The rows that some joins lead to."""


class _Gathered(NamedTuple):
    """A block's features of some rows: `matrix[places]`, and none where the place is -1."""

    matrix: AnyArray
    places: Int32s


@dataclass(frozen=True)
class _Queries:
    """Distinct, and sorted by row and then by cutoff."""

    rows: Int32s
    """Queries that have the same number here share a list of members."""
    cutoffs: Times
    bounds: Int64s
    """In `members`: where each window starts, and then where they all end."""
    members: Int32s

    def take(self, own: Int64s) -> "_Queries":
        return _Queries(self.rows[own], self.cutoffs[own], self.bounds[own], self.members)

    def hubs(self) -> list[slice]:
        """The queries of each row that is worth sweeping."""
        firsts = np.flatnonzero(np.diff(self.rows, prepend=-1))
        counts = np.diff(firsts, append=len(self.rows))
        pairs = np.add.reduceat(self.bounds[:, -1] - self.bounds[:, 0], firsts)
        large = (counts >= SWEPT_QUERIES) & (pairs >= SWEPT_PAIRS)
        return [*map(slice, firsts[large], (firsts + counts)[large])]


class Evaluator:
    def __init__(
        self, tables: Tables, memory_bytes: int = 0, spend: Callable[[int], None] | None = None
    ) -> None:
        """`memory_bytes` is for remembering answers. `spend` is told of members to be read."""
        self._tables, self._room = tables, memory_bytes
        self._spend = spend or (lambda members: checkpoint())
        self._remembered: dict[tuple[HopBlock, int, int], Float32s] = {}
        self._remembered_bytes = 0

    def features(self, blocks: Sequence[Block], rows: Int32s, cutoffs: Times) -> Float32s:
        """In the user's units, with NaN for what is missing."""
        out = np.empty((len(rows), sum(len(block.places) for block in blocks)), np.float32)
        joined: _Joined = {(): own_version(self._tables, rows, cutoffs)}
        for block in blocks:
            self._fill(block, joined, cutoffs, block.places, out)
        return out

    def _fill(
        self, block: Block, joined: _Joined, cutoffs: Times, places: Int64s, out: Float32s
    ) -> None:
        matrix, index = self._gather(block, joined, cutoffs)
        if block.term is Age:
            seconds = cutoffs[:, None] / _SECOND + matrix
            matrix = (seconds / (DAY / _SECOND)).astype(np.float32)
        kernels.scatter(matrix, index, places, out)

    def _gather(self, block: Block, joined: _Joined, cutoffs: Times) -> _Gathered:
        """`joined` gains the rows of this block."""
        for length in range(1, len(block.joins) + 1):
            if (joins := block.joins[:length]) not in joined:
                joined[joins] = follow(self._tables, joins[-1], joined[joins[:-1]], cutoffs)
        rows = joined[block.joins]
        if isinstance(block, HopBlock):
            return self._hop(block, rows, cutoffs)
        if isinstance(block, ValueBlock):
            values, own = self._tables.values(block.table, rows)
            matrix: AnyArray = kernels.gather(frozen(values), own, block.sources, block.codes)
        elif block.term is Age:
            # The age at the start of 1970. In seconds, the sums of most times are exact.
            matrix = self._tables.times(block.table, rows)[:, None] / -_SECOND
            matrix[rows < 0] = np.nan
        elif block.term is Row:
            matrix = np.where(rows < 0, np.nan, rows)[:, None]
        else:
            matrix = (rows < 0)[:, None].astype(np.float32)
        return _Gathered(matrix, np.arange(len(rows), dtype=np.int32))

    def _hop(self, hop: HopBlock, rows: Int32s, cutoffs: Times) -> _Gathered:
        timeless = hop.timeless and not hops_to_versions(self._tables, hop)
        rows, cutoffs, index = _distinct(rows, np.zeros_like(cutoffs) if timeless else cutoffs)
        out = np.empty((len(rows), len(hop.places)), np.float32)
        for own, lists, members in member_lists(self._tables, hop.link, rows, cutoffs):
            found = self._over_lists(hop, rows[own], cutoffs[own], lists, members)
            if len(found) == len(out):
                return _Gathered(found, index)
            out[own] = found
        return _Gathered(out, index)

    def _over_lists(
        self, hop: HopBlock, rows: Int32s, cutoffs: Times, lists: Int32s, members: Members
    ) -> Float32s:
        bounds = members.bounds(cutoffs, *hop.windows)
        if hop.newest:
            bounds = _newest(bounds, members)
        large = np.flatnonzero((bounds[:, -1] - bounds[:, 0] >= REMEMBERED_FROM) & (self._room > 0))
        keys = {at: (hop, int(rows[at]), int(cutoffs[at])) for at in large.tolist()}
        known = {at: self._remembered[key] for at, key in keys.items() if key in self._remembered}
        queries = _Queries(lists, cutoffs, bounds, frozen(members.rows))
        if known:
            asked = np.delete(np.arange(len(rows)), [*known])
            out = np.empty((len(rows), len(hop.places)), np.float32)
            out[asked] = self._answer(hop, queries.take(asked))
        else:
            out = self._answer(hop, queries)
        for at, key in keys.items():
            if at in known:
                out[at] = known[at]
            else:
                self._remember(key, out[at].copy())
        return out

    def _remember(self, key: tuple[HopBlock, int, int], answer: Float32s) -> None:
        self._remembered_bytes += answer.nbytes + 400
        if self._remembered_bytes > self._room:
            self._remembered.clear()
            self._remembered_bytes = 0
        self._remembered[key] = answer

    def _answer(self, hop: HopBlock, queries: _Queries) -> Float32s:
        out = np.empty((len(queries.rows), len(hop.places)), np.float32)
        for window, column in hop.counts:
            out[:, column] = queries.bounds[:, -1] - queries.bounds[:, window]
        if not len(out):
            return out
        steady = [one for one in hop.summaries if is_steady(self._tables, one.block)]
        changing = [one for one in hop.summaries if one not in steady]
        hubs = queries.hubs() if changing else []
        swept = [one for one in changing if hubs and can_sweep(self._tables, one)]
        self._summarise(steady, queries, True, out)
        self._summarise([one for one in changing if one not in swept], queries, False, out)
        if swept:
            rest = np.delete(np.arange(len(out)), np.r_[*hubs])
            self._summarise(swept, queries.take(rest), False, others := out[rest])
            out[rest] = others
        for one, own in product(swept, hubs):
            assert isinstance(one, Summaries)
            sweep = Sweep(self._tables, one, partial(self._of_members, one.block), WORK_BYTES)
            sweep.fill(queries.members, queries.bounds[own], queries.cutoffs[own], out[own])
        return out

    def _of_members(self, block: Block, rows: Int32s, cutoffs: Times) -> Float32s:
        self._spend(len(rows))
        out = np.empty((len(rows), len(block.places)), np.float32)
        self._fill(block, {(): rows}, cutoffs, np.arange(len(block.places)), out)
        return out

    def _summarise(
        self, wanted: list[Summaries | Tallies], queries: _Queries, steady: bool, out: Float32s
    ) -> None:
        """Queries share a list of members if they are `steady`, and otherwise each has its own."""
        if not (wanted and len(out)):
            return
        firsts = np.arange(len(out))
        if steady:
            firsts = np.flatnonzero(np.diff(queries.rows, prepend=-1))
        starts = queries.bounds[firsts, 0]
        stops = np.maximum.reduceat(queries.bounds[:, -1], firsts)
        firsts = np.append(firsts, len(out))
        widest = max(len(one.block.places) for one in wanted)
        most = max(WORK_BYTES // (_MEMBER_BYTES + (9 if steady else 4) * widest), 1)
        for lists in _batches(stops - starts, most):
            own = slice(firsts[lists.start], firsts[lists.stop])
            sizes = stops[lists] - starts[lists]
            self._spend(int(sizes.sum()))
            moved = starts[lists] - (sizes.cumsum() - sizes)
            sharing = np.diff(firsts[lists.start : lists.stop + 1])
            bounds = queries.bounds[own] - moved.repeat(sharing)[:, None]
            cutoffs = np.full(len(sizes), END_OF_TIME) if steady else queries.cutoffs[own]
            if sizes[0] > most:
                members = queries.members[starts[lists.start] : stops[lists.start]]
                self._in_slices(
                    wanted, members, most, cutoffs[0], bounds, queries.cutoffs[own], out[own]
                )
                continue
            members = kernels.join_lists(queries.members, starts[lists], stops[lists])
            joined: _Joined = {(): members}
            cutoffs = cutoffs.repeat(sizes)
            for one in wanted:
                gathered = self._gather(one.block, joined, cutoffs)
                _take_statistics(one, gathered, bounds, queries.cutoffs[own], None, out[own])

    def _in_slices(
        self,
        wanted: list[Summaries | Tallies],
        members: Int32s,
        most: int,
        cutoff: int,
        bounds: Int64s,
        query_cutoffs: Times,
        out: Float32s,
    ) -> None:
        """For one list that is too long to gather whole."""
        for one in wanted:
            if isinstance(one, Tallies):  # which have one column, and need all of it at once
                rows = np.array(members)
                gathered = self._gather(one.block, {(): rows}, np.full(len(rows), cutoff))
                _take_statistics(one, gathered, bounds, query_cutoffs, None, out)
                continue
            width, windows = len(one.block.places), len(one.cuts) - 1
            step = max(WORK_BYTES // (32 * windows * width), 1)
            for own in slices(len(out), step):
                carried = kernels.no_totals(len(out[own]), windows, width)
                for start in range(0, max(int(bounds[own, -1].max()), 1), most):
                    rows = np.array(members[start : start + most])
                    checkpoint()
                    gathered = self._gather(one.block, {(): rows}, np.full(len(rows), cutoff))
                    within = (bounds[own] - start).clip(0, len(rows))
                    _take_statistics(one, gathered, within, query_cutoffs[own], carried, out[own])


def _take_statistics(
    wanted: Summaries | Tallies,
    gathered: _Gathered,
    bounds: Int64s,
    cutoffs: Times,
    carried: Float64s | None,
    out: Float32s,
) -> None:
    if isinstance(wanted, Tallies):
        take_tallies(wanted, gathered.matrix[:, 0].copy(), bounds, out)
        return
    count, extremes, levels = len(gathered.places), wanted.has_extremes, [0]
    # Totals of runs repay their cost once each member would be read a few times.
    if (bounds[:, -1] - bounds[:, 0]).sum() > 4 * count:
        while count := count >> kernels.RUN_BITS:
            levels.append(levels[-1] + count)
    runs = kernels.total_runs(*gathered, np.array(levels), extremes)
    ages = wanted.block.term is Age
    kernels.summarise(
        *gathered,
        runs,
        np.array(levels),
        extremes,
        bounds,
        np.empty((0, 0, 0, 0)) if carried is None else carried,
        wanted.outputs,
        wanted.cuts,
        cutoffs / _SECOND if ages else np.zeros(len(cutoffs)),
        DAY / _SECOND if ages else 1.0,
        out,
    )


def _newest(bounds: Int64s, members: Members) -> Int64s:
    """Each list without windows, cut to the members that share its last time."""
    if not len(members.times):
        return bounds
    seen = members._replace(stops=bounds[:, -1].copy())
    return seen.bounds(seen.times[(seen.stops - 1).clip(min=0)], 1)[:, 1:].copy()


def _distinct(rows: Int32s, cutoffs: Times) -> tuple[Int32s, Times, Int32s]:
    """The distinct pairs of a row and a cutoff, sorted, and the place of each pair among them."""
    index, present = np.full(len(rows), -1, np.int32), np.flatnonzero(rows >= 0)
    rows, cutoffs = rows[present], cutoffs[present]
    # The members of one query lie together and have one cutoff, so few cutoffs need sorting.
    changes = np.flatnonzero(np.diff(cutoffs, prepend=cutoffs[:1] - 1))
    moments, ranks = np.unique(cutoffs[changes], return_inverse=True)
    count = max(len(moments), 1)
    keys = rows.astype(np.int64) * count + ranks.repeat(np.diff(changes, append=len(cutoffs)))
    keys, index[present] = np.unique(keys, return_inverse=True)
    return (keys // count).astype(np.int32), moments[keys % count], index


def _batches(sizes: Int64s, most: int) -> Iterator[slice]:
    """Consecutive lists with at most `most` members in all, or else one list alone."""
    ends, start = sizes.cumsum(), 0
    while start < len(sizes):
        stop = int(ends.searchsorted(ends[start] - sizes[start] + most, "right"))
        yield slice(start, start := max(stop, start + 1))
