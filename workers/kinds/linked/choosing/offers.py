"""The features that the screen may be offered, the most promising first."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from itertools import chain

import numpy as np

from hopline._arrays import Int32s, slices
from hopline.specs.propagation import PropagationSpec
from hopline.specs.times import duration_microseconds
from hopline.storage.arrays.panels import block_rows
from hopline.workers.kinds.linked.features.blocks import compile_blocks
from hopline.workers.kinds.linked.features.cost import VALUES_A_SECOND, Cost
from hopline.workers.kinds.linked.features.features import Feature, Summary, path_name
from hopline.workers.kinds.linked.features.paths import Group, Paths, Tier
from hopline.workers.kinds.linked.features.rows import round_down
from hopline.workers.kinds.linked.features.selection import MOST_WINDOWS, windows_of
from hopline.workers.kinds.linked.stored import StoredTables

LADDER = ["1h", "6h", "1d", "7d", "30d", "90d", "365d", "1825d"]
MOST_TALLIED = 500_000
"""Distinct values are counted over a whole list of members, so no list may be longer."""
MOST_RECOUNTED = 2_000
"""The same, where each cutoff has to count anew, as a link may lead to a later row."""
PATH_SECONDS, ROW_SECONDS = 60, 1e-3
"""A path may be projected to take so long, or so long for each predicted row."""
_LISTED = 1024
_JOIN_CHAINS = 24
_UNUSED_DETOURS = 2
"""A path is so much less promising if it starts with a hop that has been of no use."""


class Offers:
    def __init__(self, tables: StoredTables, spec: PropagationSpec, train: Int32s) -> None:
        self._tables, self._spec, schema = tables, spec, tables.schema
        last_cutoff = int(tables.examples()[1][train].max())
        suited = [] if spec.window else suited_windows(tables, last_cutoff)
        self.windows = suited[::-1] or windows_of(spec)
        widest = max(len(schema.links_from(table)) for table in schema.tables)
        listed = max(_LISTED, len(schema.predicted.features))
        self._paths = Paths(
            schema, self.windows, spec.filter == "statistics", listed, True, _JOIN_CHAINS + widest
        )
        self._joined = self._paths.groups(schema.predict, 0)
        self.own = [group for group in self._joined if not group.first.joins]
        """The predicted table's own features, which are always kept."""
        self._longest_list = cache(self._find_longest_list)

    def at(self, hops: int, useful: Collection[Group] = ()) -> list[Group]:
        """Those of so many hops. The rows that joins alone lead to come with the first hop."""
        groups = [group for group in self._joined if group.first.joins] if hops <= 1 else []
        if hops:
            groups += filter(self._fits, self._paths.groups(self._tables.schema.predict, hops))
        used = {source_of(group)[0] for group in useful}

        def remoteness(group: Group) -> int:
            unused = hops > 1 and source_of(group)[0] not in used
            return group.detours + (group.tier >= Tier.NARROW) + _UNUSED_DETOURS * unused

        return sorted(groups, key=remoteness)

    def plainest(self, columns: int) -> list[Group]:
        """An equal share of `columns` for each hop, and the wide groups of up to one."""
        levels = [self.at(hops) for hops in range(min(self._spec.hops, 1), self._spec.hops + 1)]
        narrow = ([group for group in level if group.tier < Tier.WIDE] for level in levels)
        kept = chain.from_iterable(fitting(level, columns // len(levels)) for level in narrow)
        return [*kept, *(group for group in levels[0] if group.tier == Tier.WIDE)]

    def affordable(self, groups: list[Group]) -> list[Group]:
        """Without the paths that would take far too long for all the rows."""
        schema, cutoffs = self._tables.schema, self._tables.examples()[1]
        if step := self._spec.time_step:
            cutoffs = round_down(cutoffs, step)
        cost = Cost(self._tables, block_rows(len(cutoffs), 1))
        most = VALUES_A_SECOND * max(PATH_SECONDS, ROW_SECONDS * len(cutoffs))
        by_path = defaultdict[str, list[Feature]](list)
        for group in groups:
            by_path[path_name(schema, group.first)] += group.features()
        dear = {
            path
            for path, features in by_path.items()
            if cost.by_path(compile_blocks(schema, schema.predict, features), cutoffs).total()
            > most
        }
        return [group for group in groups if path_name(schema, group.first) not in dear]

    def _fits(self, group: Group) -> bool:
        terms = (level.term for level in group.first.levels())
        return all(
            self._longest_list(term.link) <= self._most_tallied(term.of)
            for term in terms
            if isinstance(term, Summary) and term.statistic in ("distinct", "gap") and term.of
        )

    def _most_tallied(self, counted: Feature) -> int:
        return MOST_RECOUNTED if any(map(self._tables.leads_later, counted.joins)) else MOST_TALLIED

    def _find_longest_list(self, link: int) -> int:
        starts = self._tables.load(f"{self._tables.stored.link(link)}/starts")
        sizes = (np.diff(starts[span.start : span.stop + 1]) for span in slices(len(starts) - 1))
        return max((int(one.max(initial=0)) for one in sizes), default=0)


def source_of(group: Group) -> tuple[object, ...]:
    """Its path and what that ends in, without the statistics and the windows."""

    def step(level: Feature) -> object:
        return (level.joins, level.term.link) if isinstance(level.term, Summary) else level

    return tuple(map(step, group.first.levels()))


def fitting(groups: Iterable[Group], columns: int) -> list[Group]:
    """The first that fit in so many columns, each whole."""
    kept = []
    for group in groups:
        if group.width <= columns:
            kept.append(group)
            columns -= group.width
    return kept


def suited_windows(tables: StoredTables, cutoff: int) -> list[str]:
    """The longest few that hold some of the rows that hops reach, and at most three quarters.

    Ages are taken at `cutoff`, and no later row is counted.
    """
    schema, starts = tables.schema, [cutoff - duration_microseconds(window) for window in LADDER]
    seen, within = 0, np.zeros(len(LADDER), np.int64)
    for name, table in schema.tables.items():
        if table.timed and schema.links_from(name) and name != schema.predict:
            times = tables.load(f"{tables.stored.table(name)}/times")
            for known in (table.known(times[span]) for span in slices(len(times))):
                early = known[known <= cutoff]
                seen += len(early)
                within += [np.count_nonzero(early > start) for start in starts]
    most = 0.75 * seen
    suited = [window for window, rows in zip(LADDER, within, strict=True) if 0 < rows <= most]
    return suited[-MOST_WINDOWS:]
