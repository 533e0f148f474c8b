"""Every feature that the links allow, in groups. `selection.py` chooses among them."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import groupby, islice
from typing import NamedTuple

from hopline.workers.kinds.linked.features.features import (
    Age,
    Feature,
    NoRow,
    Row,
    Statistic,
    Summary,
    Value,
    table_after,
)
from hopline.workers.kinds.linked.schema import Schema

NARROW = 64
"""The most features of a column that is not wide."""
MOST_JOIN_CHAINS = 256
_COUNTED = None, None, False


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

    def cut(self, width: int) -> "Group":
        return replace(self, places=self.places and self.places[:width])

    def features(self) -> list[Feature]:
        if self.places is None:
            return [self.first]
        return [self.first.with_innermost(Value(place)) for place in self.places]


class _Summarised(NamedTuple):
    """A group of one hop, before the joins that lead to that hop are known."""

    tier: Tier
    detours: int
    statistic: Statistic
    window: str | None
    of: Group | None


class Paths:
    """Groups multiply with each hop, so of each tier only about the `most` plainest are listed.

    `expert` adds the statistics that are computed only where training has chosen them.
    """

    def __init__(
        self,
        schema: Schema,
        windows: list[str],
        statistics: bool,
        most: int,
        expert: bool = False,
        most_chains: int = MOST_JOIN_CHAINS,
    ) -> None:
        self._schema, self._windows, self._most_chains = schema, windows, most_chains
        self._statistics, self._expert, self._most = statistics, statistics and expert, most
        self._listed: dict[tuple[str, int, int | None], tuple[int, list[Group]]] = {}
        self._into = {table: [*self._hops_into(table)] for table in schema.tables}
        self.complete = True
        """Whether all that was asked for so far has been listed."""

    def groups(
        self, table: str, hops: int, came_by: int | None = None, most: int | None = None
    ) -> list[Group]:
        """Those with exactly so many hops, of rows that were reached by a hop along `came_by`."""
        key, most = (table, hops, came_by), min(most or self._most, self._most)
        if key not in self._listed or self._listed[key][0] < most:
            found = self._summaries(*key, most) if hops else self._own(table, came_by)
            self._listed[key] = most if hops else self._most, sorted(found, key=_plainness)
        tiers = groupby(listed := self._listed[key][1], key=lambda group: group.tier)
        kept = [group for _, own in tiers for group in islice(own, most)]
        self.complete &= len(kept) == len(listed)
        return kept

    def join_chains(self, table: str, came_by: int | None) -> list[tuple[int, ...]]:
        """The shortest first. Joining back along `came_by` would only lead to the same row."""
        schema, chains, waiting = self._schema, list[tuple[int, ...]](), deque([tuple[int, ...]()])
        while waiting and len(chains) < self._most_chains:
            chains.append(joins := waiting.popleft())
            for link in schema.links_from(table_after(schema, table, joins)):
                is_new = link not in (joins or [came_by])
                if is_new and self._may_enter(schema.links[link].target):
                    waiting.append((*joins, link))
        self.complete &= not waiting
        return chains

    def hop_links(self, table: str, joins: tuple[int, ...]) -> Iterator[int]:
        """A hop back along a link that no two rows share would only lead to the same row."""
        for number, unique in self._into[table_after(self._schema, table, joins)]:
            if not (unique and joins[-1:] == (number,)):
                yield number

    def _hops_into(self, table: str) -> Iterator[tuple[int, bool]]:
        for number in self._schema.links_to(table):
            if self._may_enter((link := self._schema.links[number]).table):
                yield number, link.unique

    def _may_enter(self, table: str) -> bool:
        return table != self._schema.predict or not self._schema.predicted.timed

    def _own(self, table: str, came_by: int | None) -> Iterator[Group]:
        schema = self._schema
        for joins in self.join_chains(table, came_by):
            reached, detours = schema.tables[table_after(schema, table, joins)], 2 + len(joins)
            last = schema.links[joins[-1]] if joins else None
            if last and last.sometimes_empty:
                yield Group(Feature(joins, NoRow()), Tier.NARROW, detours)
            # A row's age at its own time is nil, and a time_link would give one age twice.
            repeats_age = last is not None and schema.tables[last.table].time_link == last.column
            is_root = came_by is None and not joins
            has_age = reached.timed and (schema.asks or not is_root)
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

    def _summaries(self, table: str, hops: int, came_by: int | None, most: int) -> Iterator[Group]:
        """The groups are counted first, and only those that will be kept are built."""
        chains = self.join_chains(table, came_by)
        steps = [(joins, link) for joins in chains for link in self.hop_links(table, joins)]
        share = max(2 * self._most // max(len(steps), 1), 8)
        alike = Counter((len(joins), link) for joins, link in steps)
        offers = {link: [*self._of_hop(link, hops, share)] for link in {link for _, link in alike}}
        ranks = {link: Counter(one[:2] for one in own) for link, own in offers.items()}
        wanted = Counter[tuple[Tier, int]]()
        for (length, link), repeats in alike.items():
            for (tier, detours), count in ranks[link].items():
                wanted[tier, detours + length] += repeats * count
        room = dict.fromkeys(Tier, most)
        for (tier, detours), count in sorted(wanted.items()):
            self.complete &= count <= room[tier]
            wanted[tier, detours] = min(count, room[tier])
            room[tier] -= wanted[tier, detours]
        left = wanted.total()
        for joins, link in steps:
            if not left:
                return
            if not any(wanted[tier, detours + len(joins)] for tier, detours in ranks[link]):
                continue
            for tier, detours, statistic, window, of in offers[link]:
                if wanted[rank := (tier, detours + len(joins))]:
                    wanted[rank], left = wanted[rank] - 1, left - 1
                    inner, places, random = (of.first, of.places, of.random) if of else _COUNTED
                    first = Feature(joins, Summary(link, statistic, window, inner))
                    yield Group(first, *rank, hops, places, random)

    def _of_hop(self, link: int, hops: int, share: int) -> Iterator[_Summarised]:
        members = self._schema.tables[self._schema.links[link].table]
        inner = self.groups(members.name, hops - 1, link, share)
        for window in [None, *(self._windows if members.timed else [])]:
            if hops == 1:
                yield _Summarised(Tier.NUMBERS, bool(window), "count", window, None)
            if hops == 1 and self._expert:
                for statistic, counted in self._tallies(link, window):
                    of = Group(counted, Tier.NUMBERS, 0)
                    yield _Summarised(Tier.NUMBERS, 1 + bool(window), statistic, window, of)
            for group in inner:
                found = [*self._statistics_of(group, window)]
                if self._expert:
                    found += _expert_statistics(group, members.timed and not window)
                for statistic, tier in found:
                    detours = group.detours + bool(window) + (statistic != "mean")
                    yield _Summarised(tier, detours, statistic, window, group)

    def _tallies(self, link: int, window: str | None) -> Iterator[tuple[Statistic, Feature]]:
        schema = self._schema
        if (own := schema.links[link]).unique:
            return
        for other in schema.links_from(own.table):
            onward = schema.links[other]
            if other != link and not onward.unique and self._may_enter(onward.target):
                yield "distinct", Feature((other,), Row())
        if schema.tables[own.table].timed:
            yield "distinct", Feature((), Age())
            if not window:
                yield "gap", Feature((), Age())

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


def _expert_statistics(group: Group, has_newest: bool) -> Iterator[tuple[Statistic, Tier]]:
    """The newest row's values, and the usual and the newest total, as of an order's lines."""
    term = group.first.term
    is_total = isinstance(term, Summary) and term.statistic == "sum"
    if is_total:
        yield "mean", Tier.EXTREMES
    if has_newest and group.first != Feature((), Age()):
        if is_total or group.tier == Tier.NUMBERS:
            yield "last", Tier.EXTREMES
        elif group.tier == Tier.NARROW:
            yield "last", Tier.NARROW


def _plainness(group: Group) -> tuple[int, int]:
    return group.tier, group.detours
