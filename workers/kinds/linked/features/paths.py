"""Every feature that the links allow, in groups. `selection.py` chooses among them."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import groupby, islice

from hopline.workers.kinds.linked.features.features import (
    Age,
    Feature,
    NoRow,
    Statistic,
    Summary,
    Value,
    table_after,
)
from hopline.workers.kinds.linked.schema import Schema

NARROW = 64
"""The most features of a column that is not wide."""
MOST_JOIN_CHAINS = 256


class Tier(IntEnum):
    """What a group holds, from the last to be left out to the first."""

    NUMBERS = 0
    """Counts, numbers and ages, and their means."""
    EXTREMES = 1
    """What only `--filter statistics` gives."""
    NARROW = 2
    WIDE = 3
    WIDE_IN_WINDOW = 4


@dataclass(frozen=True, slots=True)
class Group:
    """One statistic of one column along one path: a number, or all the words of a text."""

    first: Feature
    tier: Tier
    detours: int
    """Its joins and windows, and 2 more unless it is a count. Plainer groups are kept first."""
    hops: int = 0
    places: range | None = None
    """Those of the values that it ends in."""
    random: bool = False

    @property
    def width(self) -> int:
        return 1 if self.places is None else len(self.places)

    def features(self) -> list[Feature]:
        if self.places is None:
            return [self.first]
        return [self.first.with_innermost(Value(place)) for place in self.places]


class Paths:
    """Groups multiply with each hop, so of each tier only about the `most` plainest are listed."""

    def __init__(self, schema: Schema, windows: list[str], statistics: bool, most: int) -> None:
        self._schema, self._windows = schema, windows
        self._statistics, self._most = statistics, most
        self._listed: dict[tuple[str, int, int | None], list[Group]] = {}
        self.complete = True
        """Whether all that was asked for so far has been listed."""

    def groups(self, table: str, hops: int, came_by: int | None = None) -> list[Group]:
        """Those with exactly so many hops, of rows that were reached by a hop along `came_by`."""
        if (key := (table, hops, came_by)) not in self._listed:
            found = self._summaries(table, hops, came_by) if hops else self._own(table, came_by)
            self._listed[key] = self._plainest(sorted(found, key=_plainness), self._most)
        return self._listed[key]

    def _plainest(self, groups: list[Group], most: int) -> list[Group]:
        tiers = groupby(groups, key=lambda group: group.tier)
        kept = [group for _, own in tiers for group in islice(own, most)]
        self.complete &= len(kept) == len(groups)
        return kept

    def join_chains(self, table: str, came_by: int | None) -> list[tuple[int, ...]]:
        """The shortest first. Joining back along `came_by` would only lead to the same row."""
        schema, chains, waiting = self._schema, list[tuple[int, ...]](), deque([tuple[int, ...]()])
        while waiting and len(chains) < MOST_JOIN_CHAINS:
            chains.append(joins := waiting.popleft())
            for link in schema.links_from(table_after(schema, table, joins)):
                is_new = link not in (joins or [came_by])
                if is_new and self._may_enter(schema.links[link].target):
                    waiting.append((*joins, link))
        self.complete &= not waiting
        return chains

    def hop_links(self, table: str, joins: tuple[int, ...]) -> Iterator[int]:
        """A hop back along a link that no two rows share would only lead to the same row."""
        for number in self._schema.links_to(table_after(self._schema, table, joins)):
            link = self._schema.links[number]
            if self._may_enter(link.table) and not (link.unique and joins[-1:] == (number,)):
                yield number

    def _may_enter(self, table: str) -> bool:
        return table != self._schema.predict or not self._schema.predicted.timed

    def _own(self, table: str, came_by: int | None) -> Iterator[Group]:
        schema = self._schema
        for joins in self.join_chains(table, came_by):
            reached, detours = schema.tables[table_after(schema, table, joins)], 2 + len(joins)
            last = schema.links[joins[-1]] if joins else None
            if last and last.sometimes_empty:
                yield Group(Feature(joins, NoRow()), Tier.NARROW, detours)
            # A predicted row's own age is nil, and a time_link would give one age twice.
            repeats_age = last is not None and schema.tables[last.table].time_link == last.column
            is_root = came_by is None and not joins
            has_age = reached.timed and not is_root
            if has_age and not (repeats_age and (came_by is not None or joins[1:])):
                yield Group(Feature(joins, Age()), Tier.NUMBERS, detours)
            if is_root and reached.encodes_ids and schema.links:
                continue
            columns = defaultdict(list)
            for place, feature in enumerate(reached.features):
                columns[feature.encoder.column, feature.kind].append(place)
            for (_, kind), places in columns.items():
                random = reached.features[places[0]].encoder.type == "random"
                wide = random or len(places) > NARROW
                tier = Tier.NUMBERS if kind == "number" else Tier.WIDE if wide else Tier.NARROW
                span = range(places[0], places[-1] + 1)
                yield Group(Feature(joins, Value(span[0])), tier, detours, 0, span, random)

    def _summaries(self, table: str, hops: int, came_by: int | None) -> Iterator[Group]:
        schema, chains = self._schema, self.join_chains(table, came_by)
        steps = [(joins, link) for joins in chains for link in self.hop_links(table, joins)]
        share = max(2 * self._most // max(len(steps), 1), 8)
        for joins, link in steps:
            members = schema.tables[schema.links[link].table]
            inner = self._plainest(self.groups(members.name, hops - 1, link), share)
            for window in [None, *(self._windows if members.timed else [])]:
                detours = len(joins) + bool(window)
                if hops == 1:
                    count = Feature(joins, Summary(link, "count", window))
                    yield Group(count, Tier.NUMBERS, detours, hops)
                for group in inner:
                    for statistic, tier in self._statistics_of(group, window):
                        first = Feature(joins, Summary(link, statistic, window, group.first))
                        more = group.detours + detours + (statistic != "mean")
                        yield replace(group, first=first, tier=tier, detours=more, hops=hops)

    def _statistics_of(self, group: Group, window: str | None) -> Iterator[tuple[Statistic, Tier]]:
        term = group.first.term
        if group.tier == Tier.EXTREMES:
            # Of the members' own extremes, only the time since their last is carried on.
            since_last = isinstance(term, Summary) and term.of == Feature((), Age())
            if since_last and isinstance(term, Summary) and term.statistic == "min":
                yield "min", Tier.EXTREMES
            return
        if not window or group.tier < Tier.WIDE:
            yield "mean", group.tier
        elif not group.random:
            yield "mean", Tier.WIDE_IN_WINDOW
        if not self._statistics or group.tier != Tier.NUMBERS:
            return
        more: tuple[Statistic, ...] = ()
        if isinstance(term, Value):
            more = "sum", "min", "max"
        elif isinstance(term, Age) and not window:
            more = "min", "max"
        elif isinstance(term, Summary) and term.statistic == "count":
            more = "sum", "max"
        yield from ((statistic, Tier.EXTREMES) for statistic in more)


def _plainness(group: Group) -> tuple[int, int]:
    return group.tier, group.detours
