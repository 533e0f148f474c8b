"""The features that training chose, as the text that a model stores. See docs/store-format.md.

`2:mean0,30d/:v4+3` joins along link 2, hops along link 0, and takes the means over 30 days of the
3 features of the members that start at their 4th.
"""

import re
from typing import get_args

from hopline.errors import InputError
from hopline.specs.columns import MAX_FEATURES
from hopline.workers.kinds.linked.features.features import (
    Age,
    Feature,
    NoRow,
    Row,
    Statistic,
    Summary,
    Value,
)
from hopline.workers.kinds.linked.features.paths import Group, Tier
from hopline.workers.kinds.linked.schema import Schema

_TERMS: dict[str, Age | NoRow | Row] = {"age": Age(), "none": NoRow(), "row": Row()}
_WORDS = {term: word for word, term in _TERMS.items()}
_STATISTICS: dict[str, Statistic] = {name: name for name in get_args(Statistic)}
_HOP = re.compile(r"([a-z]+)(\d+)(?:,([1-9]\d{0,9}(?:s|min|h|d|w)))?")
_VALUES = re.compile(r"v(\d+)\+([1-9]\d*)")


def spell(groups: list[Group]) -> str:
    return " ".join(
        "/".join(_spell_level(level, group.width) for level in group.first.levels())
        for group in groups
    )


def _spell_level(level: Feature, width: int) -> str:
    if isinstance(term := level.term, Summary):
        word = f"{term.statistic}{term.link}{f',{term.window}' if term.window else ''}"
    else:
        word = f"v{term.place}+{width}" if isinstance(term, Value) else _WORDS[term]
    return f"{'.'.join(map(str, level.joins))}:{word}"


def read(schema: Schema, text: str, hops: int) -> list[Group]:
    groups = []
    try:
        for word in text.split():
            _require(len(levels := word.split("/")) <= hops + 1)
            first, places = _read_levels(schema, schema.predict, levels)
            _require(first.term != Row())
            depth = sum(isinstance(level.term, Summary) for level in first.levels())
            groups.append(Group(first, Tier.NUMBERS, 0, depth, places))
        _require(0 < sum(group.width for group in groups) <= MAX_FEATURES)
        _require(len({group.first for group in groups}) == len(groups))
    except (ValueError, LookupError):
        raise InputError(
            "The option chosen is not that of a model of these tables. Copy it, with hops, from "
            "the model's propagation, or leave it out."
        ) from None
    return groups


def _read_levels(schema: Schema, table: str, levels: list[str]) -> tuple[Feature, range | None]:
    spelled, word = levels[0].split(":")
    joins = tuple(map(int, spelled.split("."))) if spelled else ()
    for link in joins:
        _require(link in schema.links_from(table))
        table = schema.links[link].target
    if hop := _HOP.fullmatch(word):
        statistic, link, window = _STATISTICS[hop[1]], int(hop[2]), hop[3]
        _require(link in schema.links_to(table))
        members = schema.source(link)
        of, places = _read_levels(schema, members.name, levels[1:]) if levels[1:] else (None, None)
        _require(members.timed or not (window or statistic == "last"))
        _require(_suits(statistic, of) and not (window and statistic == "last"))
        return Feature(joins, Summary(link, statistic, window, of)), places
    _require(len(levels) == 1)
    if values := _VALUES.fullmatch(word):
        places = range(int(values[1]), int(values[1]) + int(values[2]))
        _require(places.stop <= len(schema.tables[table].features))
        return Feature(joins, Value(places.start)), places
    _require(word != "age" or schema.tables[table].timed)
    return Feature(joins, _TERMS[word]), None


def _suits(statistic: Statistic, of: Feature | None) -> bool:
    if not of:
        return statistic == "count"
    if statistic in ("distinct", "gap"):
        return of == Feature((), Age()) or (statistic, of.term) == ("distinct", Row())
    return statistic != "count" and of.term != Row() and (statistic, of.term) != ("sum", Age())


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError
