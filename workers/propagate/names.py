"""Names for features that a person can read, such as `mean(age, hop 2)`."""

from collections.abc import Iterable

from hopline.specs.propagation import Direction, PropagationSpec
from hopline.workers.propagate.label_means import HOPS
from hopline.workers.propagate.statistics.columns import DEGREES, SPREADS
from hopline.workers.sparse.formulas import POLYNOMIALS, directions, is_linear, kept_hops
from hopline.workers.tables.encoders.base import Encoder
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.encoders.numbers import ScalarEncoder

Blocks = list[list[str]]
"""The names of consecutive features. A block is one statistic of one column of the input."""


def filter_names(encoders: Encoders, spec: PropagationSpec) -> Blocks:
    if is_linear(spec):
        return _linear_names(_blocks_of(encoders.columns), spec)
    return _statistics_names(encoders, spec)


def label_names(names: list[str], spec: PropagationSpec) -> Blocks:
    hops = [(hop, direction) for direction in directions(spec) for hop in range(1, HOPS + 1)]
    return [block for hop in hops for block in _applied("mean", [names], *hop, spec)]


def pooled_names(names: list[str], subgroups: list[str]) -> list[str]:
    """Those of a group's row: all its nodes pooled, and then each subgroup."""
    return [*names, *(f"{name} in {subgroup}" for subgroup in subgroups for name in names)]


def _blocks_of(encoders: Iterable[Encoder]) -> Blocks:
    """Those of X. A column's flag for missing values is a block of its own."""
    blocks = []
    for encoder in encoders:
        names = encoder.names
        blocks += [names[:-1], names[-1:]] if encoder.missing else [names]
    return blocks


def _applied(
    function: str, blocks: Blocks, hop: int, direction: Direction, spec: PropagationSpec
) -> Blocks:
    side = f", {direction}" if spec.direction == "both" else ""
    return [[f"{function}({name}, hop {hop}{side})" for name in block] for block in blocks]


def _linear_names(own: Blocks, spec: PropagationSpec) -> Blocks:
    blocks, function = [], POLYNOMIALS[spec.filter].name
    for side, direction in enumerate(directions(spec)):
        for hop in kept_hops(spec):
            blocks += _applied(function, own, hop, direction, spec) if hop or side else own
    return blocks


def _statistics_names(encoders: Encoders, spec: PropagationSpec) -> Blocks:
    numbers: Blocks = []
    others: Blocks = []
    for encoder in encoders.columns:
        values, *flag = _blocks_of([encoder])
        (numbers if isinstance(encoder, ScalarEncoder) else others).append(values)
        others += flag
    numbers.append(["log degree"])
    blocks = _blocks_of(encoders.columns)
    for direction in directions(spec):
        side = f" ({direction})" if spec.direction == "both" else ""
        blocks += [[name + side] for name in DEGREES]
        for hop in range(1, spec.hops + 1):
            blocks += _applied("mean", numbers + others, hop, direction, spec)
        for name in SPREADS if spec.hops else ():
            blocks += _applied(name, numbers, 1, direction, spec)
    return blocks


def distinct(names: Iterable[str]) -> list[str]:
    """A name that is taken already, as by a column called `degree`, gets a number after it."""
    found: dict[str, int] = {}
    for name in names:
        own = name
        while own in found:
            found[name] += 1
            own = f"{name} ({found[name]})"
        found[own] = 1
    return [*found]
