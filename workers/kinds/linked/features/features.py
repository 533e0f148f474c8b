"""A feature of linked tables: some joins, and then a value or a statistic over a hop.

`mean(account.payments.amount, 30d)` joins along `account`, hops to the payments of the last 30
days, and takes the mean of a feature of theirs, which may have joins and hops of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from hopline.workers.kinds.linked.schema import RowFeature, Schema

Statistic = Literal["count", "mean", "sum", "min", "max", "last", "distinct", "gap"]
"""`last` is the mean over the newest rows, which share a time. Of an `Age`, `distinct` counts the
days, and `gap` is the mean of the days from one distinct time to the next."""


@dataclass(frozen=True, slots=True)
class Value:
    """One of a row's own features, by its place among those of its table."""

    place: int


@dataclass(frozen=True, slots=True)
class Age:
    """The days from a row's time to the cutoff."""


@dataclass(frozen=True, slots=True)
class NoRow:
    """1 if the joins lead to no row, and otherwise 0."""


@dataclass(frozen=True, slots=True)
class Row:
    """Which row the joins lead to. It is only ever counted, by `distinct`."""


@dataclass(frozen=True, slots=True)
class Summary:
    """A statistic of the rows that lead here by `link`, and whose age is under `window`."""

    link: int
    statistic: Statistic
    window: str | None
    of: "Feature | None" = None
    """None for the count."""


@dataclass(frozen=True, slots=True)
class Feature:
    joins: tuple[int, ...]
    """The numbers of the links that are followed first."""
    term: Value | Age | NoRow | Row | Summary

    def levels(self) -> Iterator["Feature"]:
        """Itself, the feature that it summarises, and so on."""
        yield self
        if isinstance(self.term, Summary) and self.term.of:
            yield from self.term.of.levels()

    def with_innermost(self, term: Value) -> "Feature":
        """The same path, to another value."""
        if isinstance(own := self.term, Summary) and own.of:
            inner = own.of.with_innermost(term)
            return Feature(self.joins, Summary(own.link, own.statistic, own.window, inner))
        return Feature(self.joins, term)


def table_after(schema: Schema, table: str, joins: tuple[int, ...]) -> str:
    return schema.links[joins[-1]].target if joins else table


def row_feature(schema: Schema, feature: Feature) -> RowFeature | None:
    """The row's own feature that a path ends in, unless it ends in a count, an age or a flag."""
    table = schema.predict
    for level in feature.levels():
        table = table_after(schema, table, level.joins)
        if isinstance(level.term, Summary):
            table = schema.links[level.term.link].table
        elif isinstance(level.term, Value):
            return schema.tables[table].features[level.term.place]
    return None


def hop_name(schema: Schema, number: int) -> str:
    """The table that it enters, with the column if that table has two links to this one."""
    link = schema.links[number]
    twins = [one for one in schema.links if (one.table, one.target) == (link.table, link.target)]
    plain = len(twins) == 1 and link.table != link.target
    return link.table if plain else f"{link.table}[{link.column}]"


def path_name(schema: Schema, feature: Feature) -> str:
    """Its joins and hops alone, as in `account.payments.device`."""
    steps = []
    for level in feature.levels():
        if not isinstance(level.term, Row):
            steps += [schema.links[link].column for link in level.joins]
        if isinstance(level.term, Summary):
            steps.append(hop_name(schema, level.term.link))
    return ".".join([schema.predict, *steps])


def feature_name(schema: Schema, feature: Feature, table: str | None = None) -> str:
    """`table` is where the feature starts: by default, the predicted one."""
    steps, term = [schema.links[link].column for link in feature.joins], feature.term
    reached = schema.tables[table_after(schema, table or schema.predict, feature.joins)]
    if isinstance(term, Value):
        return ".".join([*steps, reached.features[term.place].name])
    if isinstance(term, Age):
        return ".".join([*steps, f"days_since({reached.time_column or reached.time_link})"])
    if isinstance(term, NoRow):
        return f"{'.'.join(steps)} is missing"
    if isinstance(term, Row):
        return ".".join(steps)
    steps.append(hop_name(schema, term.link))
    members = schema.tables[schema.links[term.link].table]
    if term.statistic in ("distinct", "gap") and term.of == Feature((), Age()):
        time = f"{members.time_column or members.time_link}"
        steps.append(time if term.statistic == "gap" else f"day({time})")
    elif term.of:
        steps.append(feature_name(schema, term.of, members.name))
    return f"{term.statistic}({'.'.join(steps)}{f', {term.window}' if term.window else ''})"
