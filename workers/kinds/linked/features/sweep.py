"""Summarising a hub's members for many cutoffs, where their features change with the cutoff.

A member's features change only at a few moments: when a row that it reaches becomes known, or
leaves a window. Between two of them they stand still, or grow as an age does. So they are computed
once for each such spell, and added to the run of queries that it covers, in a segment tree.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s, slices
from hopline._native import inlined, native
from hopline.storage.arrays.csr import ranges
from hopline.workers.kinds.linked.features.blocks import Block, HopBlock, Summaries, Tallies
from hopline.workers.kinds.linked.features.features import Age
from hopline.workers.kinds.linked.features.kernels import MAX, MEAN, MIN
from hopline.workers.kinds.linked.features.steps import is_steady, meets_versions
from hopline.workers.kinds.linked.stored import Tables
from hopline.workers.tables.times import DAY, Times

_NODE_BYTES = 32
"""For one query and one output: two nodes of the tree, each with a count and a value."""
_SPELL_BYTES = 96
_LARGEST = float(np.finfo(np.float32).max)

_Changes = list[tuple[Int64s, Times]]
"""Places among some rows, and a moment at which each may change."""


def can_sweep(tables: Tables, wanted: Summaries | Tallies) -> bool:
    return isinstance(wanted, Summaries) and not meets_versions(tables, wanted.block)


@dataclass(frozen=True)
class Sweep:
    tables: Tables
    wanted: Summaries
    features: Callable[[Int32s, Times], Float32s]
    """Gives the block's columns for some rows at their cutoffs, with ages in days."""
    work_bytes: int

    def fill(self, members: Int32s, bounds: Int64s, cutoffs: Times, out: Float32s) -> None:
        """For queries in the order of time, whose `bounds` are places in `members`."""
        step = max(self.work_bytes // (_NODE_BYTES * len(self.wanted.outputs)), 1)
        for own in slices(len(out), step):
            self._fill(members, bounds[own], cutoffs[own], out[own])

    def _fill(self, members: Int32s, bounds: Int64s, cutoffs: Times, out: Float32s) -> None:
        columns, statistics, places = self.wanted.outputs.T.copy()
        days, ages = (cutoffs - cutoffs[0]) / DAY, _ages(self.wanted.block)
        counts, totals = np.zeros((2, 2 * len(cutoffs), len(columns)))
        totals[:, statistics == MIN], totals[:, statistics == MAX] = np.inf, -np.inf
        cuts = self.wanted.cuts
        for member, since, until in self._spells(members, bounds, cutoffs):
            values = self.features(members[member], cutoffs[since])
            for window in np.flatnonzero(np.diff(cuts)).tolist():
                stops = np.minimum(until, bounds[:, window].searchsorted(member, "right"))
                own = cuts[window], cuts[window + 1]
                tree = columns, statistics, counts, totals
                _add_spells(values, ages, days, since, stops, own, *tree)
        _hand_down(statistics, counts, totals)
        counts, totals = counts[len(cutoffs) :], totals[len(cutoffs) :]
        totals /= np.where(statistics == MEAN, counts.clip(min=1), 1)
        totals += days[:, None] * ages[columns]
        out[:, places] = np.where(counts > 0, totals.clip(-_LARGEST, _LARGEST), np.nan)

    def _spells(
        self, members: Int32s, bounds: Int64s, cutoffs: Times
    ) -> Iterator[tuple[Int64s, Int64s, Int64s]]:
        """In batches: each spell's member, its first query, and the query after its last."""
        count, block = len(cutoffs), self.wanted.block
        most = max(self.work_bytes // (_SPELL_BYTES + 4 * len(block.places)), 1)
        start, end, size = int(bounds[0, 0]), int(bounds[-1, -1]), most
        while start < end:
            own = np.arange(start, min(start + size, end))
            every = len(own) * count
            changes = _changes(self.tables, block, members[own], cutoffs, min(most, every))
            if changes is None and every > most and len(own) > 1:
                size = len(own) // 2
                continue
            seen = bounds[:, -1].searchsorted(own, "right")
            if changes is None:  # it changes more often than it is asked for
                keys = ranges(own * count + seen, count - seen)
            else:
                found = [own * count + seen]
                for places, moments in changes:
                    queries = cutoffs.searchsorted(moments)
                    matters = (queries > seen[places]) & (queries < count)
                    found.append((own[places] * count + queries)[matters])
                keys = np.sort(np.concatenate(found))
                keys = keys[np.diff(keys, prepend=-1) > 0]
            member, since = np.divmod(keys, count)
            goes_on = np.diff(member, append=-1) == 0
            yield member, since, np.where(goes_on, np.roll(since, -1), count)
            start += len(own)


def _changes(
    tables: Tables, block: Block, rows: Int32s, cutoffs: Times, most: int
) -> _Changes | None:
    """All from the first cutoff to the last, and perhaps others. None if there are over `most`."""
    found: _Changes = []
    places = np.arange(len(rows))
    for link in block.joins:
        rows, name = tables.targets(link, rows), tables.schema.links[link].target
        places, rows = places[rows >= 0], rows[rows >= 0]
        if tables.leads_later(link):
            found.append((places, tables.schema.tables[name].joinable(tables.times(name, rows))))
    if not isinstance(block, HopBlock) or block.timeless:
        return found
    members = tables.members(block.link, rows)

    def known_by(moment: int) -> Int64s:
        return members.bounds(np.full(len(rows), moment))[:, -1]

    for shift in [0, *block.windows.tolist()] if len(members.times) else []:
        starts = known_by(cutoffs[0] - shift)
        sizes = known_by(cutoffs[-1] - shift) - starts
        if (most := most - int(sizes.sum())) < 0:
            return None
        found.append((places.repeat(sizes), members.times[ranges(starts, sizes)] + shift))
    for inner in (one.block for one in block.summaries if not is_steady(tables, one.block)):
        sizes = known_by(cutoffs[-1]) - members.starts
        if sizes.sum() > most:
            return None
        theirs = members.rows[ranges(members.starts, sizes)]
        if (further := _changes(tables, inner, theirs, cutoffs, most)) is None:
            return None
        found += [(places.repeat(sizes)[own], moments) for own, moments in further]
        most -= sum(len(own) for own, _ in further)
    return found


def _ages(block: Block) -> Float64s:
    """1 for each of its columns that grows by a day each day, and 0 for the others."""
    ages = np.full(len(block.places), float(block.term is Age))
    for one in block.summaries if isinstance(block, HopBlock) else ():
        if isinstance(one, Summaries):
            ages[one.outputs[:, 2]] = _ages(one.block)[one.outputs[:, 0]]
    return ages


@inlined
def _combine(statistic: int, total: float, value: float) -> float:
    if statistic < MIN:
        return total + value
    return min(total, value) if statistic == MIN else max(total, value)


@native
def _add_spells(
    values: Float32s,
    ages: Float64s,
    days: Float64s,
    starts: Int64s,
    stops: Int64s,
    own: tuple[int, int],
    columns: Int64s,
    statistics: Int64s,
    counts: Float64s,
    totals: Float64s,
) -> None:
    """Node n is above 2n and 2n + 1, and the queries are the last half of the nodes."""
    nodes = np.empty(128, np.int64)
    for spell in range(len(starts)):
        low, high, found = starts[spell] + len(days), stops[spell] + len(days), 0
        while low < high:
            nodes[found] = low
            found += low & 1
            nodes[found] = high - 1
            found += high & 1
            low, high = (low + 1) >> 1, high >> 1
        for output in range(own[0], own[1] if found else own[0]):
            column, statistic = columns[output], statistics[output]
            value = values[spell, column] - ages[column] * days[starts[spell]]
            for at in range(found if value == value else 0):
                counts[nodes[at], output] += 1
                totals[nodes[at], output] = _combine(statistic, totals[nodes[at], output], value)


@native
def _hand_down(statistics: Int64s, counts: Float64s, totals: Float64s) -> None:
    for node in range(2, len(counts)):
        for output, statistic in enumerate(statistics):
            counts[node, output] += counts[node >> 1, output]
            above = totals[node >> 1, output]
            totals[node, output] = _combine(statistic, totals[node, output], above)
