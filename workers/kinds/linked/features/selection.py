"""Which features a feature set has: those that training chose, or else all that fit.

The second kind follows from the schema and the options alone. Stored models rest on that, so it
must never change.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from hopline._arrays import Int64s
from hopline.errors import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.specs.times import duration_microseconds
from hopline.workers.kinds.linked.features import chosen
from hopline.workers.kinds.linked.features.blocks import Block, compile_blocks
from hopline.workers.kinds.linked.features.features import Feature, feature_name, path_name
from hopline.workers.kinds.linked.features.paths import Group, Paths, Tier
from hopline.workers.kinds.linked.schema import Schema

DEFAULT_WINDOWS = ["30d", "365d"]
MOST_WINDOWS = 4
"""Of those that training finds for itself."""
MOST_HOPS = 8
_LEAST_PART = 8
"""A wide column is left out rather than cut to fewer features than this."""
_LISTED = 4096
_HOP_DETOURS = 3
"""A hop makes a feature as much less plain as so many joins or windows do."""
_DELAYS = {
    Tier.NUMBERS: 0,
    Tier.EXTREMES: 1,
    Tier.NARROW: 2,
    Tier.WIDE: 11,
    Tier.WIDE_IN_WINDOW: 23,
}
"""In tenths of a hop: a wide column has its turn after the numbers that are one hop further."""


@dataclass(frozen=True)
class Selection:
    schema: Schema
    groups: list[Group]
    limit: int
    left_out: Counter[str]
    """The features of each path that didn't fit."""
    complete: bool
    """False if there were too many even to count all that is left out."""

    @cached_property
    def features(self) -> list[Feature]:
        return [feature for group in self.groups for feature in group.features()]

    @cached_property
    def names(self) -> list[str]:
        """Distinct, even where a column is named like a path."""
        seen, names = Counter[str](), []
        for feature in self.features:
            seen[name := feature_name(self.schema, feature)] += 1
            names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
        return names

    @cached_property
    def blocks(self) -> list[Block]:
        return compile_blocks(self.schema, self.schema.predict, self.features)

    @property
    def width(self) -> int:
        return sum(group.width for group in self.groups)

    def group_numbers(self) -> Int64s:
        """The group of each column."""
        return np.arange(len(self.groups)).repeat([group.width for group in self.groups])

    def widths(self) -> Counter[str]:
        """The features of each path."""
        widths = Counter[str]()
        for group in self.groups:
            widths[path_name(self.schema, group.first)] += group.width
        return widths


def windows_of(spec: PropagationSpec) -> list[str]:
    """The longest first, and each span once."""
    named = {duration_microseconds(window): window for window in spec.window or DEFAULT_WINDOWS}
    return [named[span] for span in sorted(named, reverse=True)]


def default_limit(training_rows: int, own_features: int) -> int:
    """The predicted table's own features, and as many more as fill 512 MiB of training rows."""
    return own_features + min(max((1 << 27) >> training_rows.bit_length(), 256), 4096)


def feature_limit(schema: Schema, spec: PropagationSpec) -> int:
    if spec.hops > MOST_HOPS:
        raise InputError(f"Linked tables take up to {MOST_HOPS} hops. Give fewer --hops.")
    return spec.max_features or default_limit(schema.training_rows, len(schema.predicted.features))


def most_features(schema: Schema, spec: PropagationSpec) -> int:
    """A bound on the width, whether or not training chooses the features."""
    limit, width = feature_limit(schema, spec), 0
    if spec.chosen:
        return select_features(schema, spec).width
    windows = spec.window or [DEFAULT_WINDOWS[0]] * MOST_WINDOWS
    paths = Paths(schema, windows, spec.filter == "statistics", limit, expert=True)
    for hops in range(spec.hops + 1):
        width += sum(group.width for group in paths.groups(schema.predict, hops))
        if width >= limit or not paths.complete:
            return limit
    return max(width, 1)


def select_features(schema: Schema, spec: PropagationSpec) -> Selection:
    limit = feature_limit(schema, spec)
    if spec.chosen:
        groups = chosen.read(schema, spec.chosen, spec.hops)
        return Selection(schema, groups, limit, Counter(), True)
    paths = Paths(schema, windows_of(spec), spec.filter == "statistics", max(limit, _LISTED))
    every = [group for hops in range(spec.hops + 1) for group in paths.groups(schema.predict, hops)]

    # Counts and numbers come first. Under the default limit they leave room for the other kinds.
    reserved = limit if spec.max_features else (limit - len(schema.predicted.features)) // 2
    numbers = (group for group in every if group.tier == Tier.NUMBERS)
    first = {*sorted(numbers, key=lambda one: _HOP_DETOURS * one.hops + one.detours)[:reserved]}

    def turn(group: Group) -> int:
        own = not group.hops and not group.first.joins
        return -1 if group in first else 10 * group.hops + (0 if own else _DELAYS[group.tier])

    kept, room, left_out = [], limit, Counter[str]()
    for _, together in groupby(sorted(every, key=lambda one: (turn(one), one.detours)), key=turn):
        groups = [*together]
        for group, width in zip(groups, _share(groups, room), strict=True):
            if width:
                kept.append(group.cut(width))
            if width < group.width:
                left_out[path_name(schema, group.first)] += group.width - width
            room -= width
    return Selection(schema, in_order(schema, spec, kept), limit, left_out, paths.complete)


def in_order(schema: Schema, spec: PropagationSpec, kept: list[Group]) -> list[Group]:
    """So that neighbouring columns come from one block."""
    if not kept:
        raise InputError(
            f"No path of up to {spec.hops} hops from {schema.predict!r} leads to a feature. Give "
            "more --hops or --max-features, or link the table to one that has columns."
        )
    return sorted(kept, key=lambda group: (path_name(schema, group.first), group.hops))


def _share(groups: list[Group], room: int) -> list[int]:
    """How much of each group fits. A narrow one is whole or absent. Wide ones share the rest."""
    widths = [0] * len(groups)
    for place, group in enumerate(groups):
        if group.tier < Tier.WIDE and group.width <= room:
            widths[place], room = group.width, room - group.width
    wide = [place for place, group in enumerate(groups) if group.tier >= Tier.WIDE]
    wide = sorted(wide[: room // _LEAST_PART], key=lambda place: groups[place].width)
    for served, place in enumerate(wide):
        widths[place] = min(groups[place].width, room // (len(wide) - served))
        room -= widths[place]
    return widths
