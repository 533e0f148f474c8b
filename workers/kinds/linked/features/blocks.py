"""A list of features as a tree of blocks, in which paths share their common prefixes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hopline._arrays import Int64s, slices
from hopline.specs.times import duration_microseconds
from hopline.workers.kinds.linked.features.features import (
    Age,
    Feature,
    Statistic,
    Summary,
    Value,
    table_after,
)
from hopline.workers.kinds.linked.features.kernels import MAX, MEAN, MIN, SUM
from hopline.workers.kinds.linked.schema import Schema

PANEL = 64
"""The most columns of one block of values, so that a wide table is gathered a panel at a time."""
_STATISTICS = {"mean": MEAN, "last": MEAN, "sum": SUM, "min": MIN, "max": MAX}


@dataclass(frozen=True, eq=False)
class Block:
    """Features that have the same joins, and are computed together."""

    joins: tuple[int, ...]
    table: str
    """The one that the joins lead to."""
    places: Int64s
    """Of each of its columns, in the list of features."""
    term: type
    """What its features end in."""


@dataclass(frozen=True, eq=False)
class ValueBlock(Block):
    sources: Int64s
    codes: Int64s


@dataclass(frozen=True, eq=False)
class Tallies:
    """What a hop takes of the distinct values of one feature of its members."""

    block: Block
    outputs: list[tuple[int, Statistic, int]]
    """The window of each, its statistic and the hop's column."""


@dataclass(frozen=True, eq=False)
class Summaries:
    """What a hop takes of one block of its members' features."""

    block: Block
    outputs: Int64s
    """A row for each: the block's column, the statistic's number and the hop's column."""
    cuts: Int64s
    """Where each window's outputs start."""

    @property
    def has_extremes(self) -> bool:
        return bool((self.outputs[:, 1] >= MIN).any())


@dataclass(frozen=True, eq=False)
class HopBlock(Block):
    link: int
    windows: Int64s
    """In microseconds, the longest first. All time comes before them, as window 0."""
    counts: list[tuple[int, int]]
    """The window of each count, and its column."""
    summaries: list[Summaries | Tallies]
    newest: bool
    """Whether it reaches only the members that became known last."""
    timeless: bool
    """Whether no table on its paths has times, so that every cutoff gives the same."""


def compile_blocks(schema: Schema, table: str, features: Sequence[Feature]) -> list[Block]:
    """The blocks that give `features` for the rows of `table`."""
    shared: dict[tuple[tuple[int, ...], type, int, bool], list[int]] = defaultdict(list)
    for place, feature in enumerate(features):
        term = feature.term
        hop = (term.link, term.statistic == "last") if isinstance(term, Summary) else (-1, False)
        shared[feature.joins, type(term), *hop].append(place)
    blocks: list[Block] = []
    for (joins, kind, *_), places in shared.items():
        start = Block(joins, table_after(schema, table, joins), np.array(places), kind)
        terms = [features[place].term for place in places]
        if kind is Value:
            blocks += _value_blocks(schema, start, [one for one in terms if isinstance(one, Value)])
        elif kind is Summary:
            blocks.append(_hop_block(schema, start, [t for t in terms if isinstance(t, Summary)]))
        else:
            blocks.append(start)
    return blocks


def _value_blocks(schema: Schema, start: Block, terms: list[Value]) -> Iterator[ValueBlock]:
    own = [schema.tables[start.table].features[term.place] for term in terms]
    sources, codes = np.array([one.source for one in own]), np.array([one.code for one in own])
    for span in slices(len(own), PANEL):
        places = start.places[span]
        yield ValueBlock(start.joins, start.table, places, Value, sources[span], codes[span])


def _hop_block(schema: Schema, start: Block, terms: list[Summary]) -> HopBlock:
    link = terms[0].link
    members = schema.source(link)
    named = {term.window for term in terms if term.window}
    windows = sorted(named, key=duration_microseconds, reverse=True)
    window_of = {name: number for number, name in enumerate([None, *windows])}
    wanted: dict[Feature, list[tuple[int, int, int]]] = defaultdict(list)
    tallied: dict[Feature, list[tuple[int, Statistic, int]]] = defaultdict(list)
    counts = []
    for column, term in enumerate(terms):
        if not term.of:
            counts.append((window_of[term.window], column))
        elif term.statistic in _STATISTICS:
            wanted[term.of].append((window_of[term.window], _STATISTICS[term.statistic], column))
        else:
            tallied[term.of].append((window_of[term.window], term.statistic, column))
    summaries: list[Summaries | Tallies] = [
        Tallies(compile_blocks(schema, members.name, [feature])[0], outputs)
        for feature, outputs in tallied.items()
    ]
    of_feature = [*wanted.values()]
    for block in compile_blocks(schema, members.name, [*wanted]):
        rows = sorted(
            (window, own, statistic, column)
            for own, place in enumerate(block.places.tolist())
            for window, statistic, column in of_feature[place]
        )
        outputs = np.array(rows)
        cuts = np.searchsorted(outputs[:, 0], np.arange(len(window_of) + 1))
        summaries.append(Summaries(block, outputs[:, 1:].copy(), cuts))
    timeless = not members.timed and all(_is_timeless(schema, one.block) for one in summaries)
    spans = np.array([*map(duration_microseconds, windows)], np.int64)
    newest = terms[0].statistic == "last"
    base = start.joins, start.table, start.places, Summary
    return HopBlock(*base, link, spans, counts, summaries, newest, timeless)


def _is_timeless(schema: Schema, block: Block) -> bool:
    if any(schema.target(link).timed for link in block.joins):
        return False
    return block.timeless if isinstance(block, HopBlock) else block.term is not Age
