"""The one rule for a choice on the validation split: of near equals, the first is kept.

Sums come out a little differently with other workers, another budget or another processor. Where
two costs are all but equal, as on the plateau of a search, that rounding would otherwise decide.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import TypeVar

import numpy as np

from hopline._arrays import Floats

T = TypeVar("T")

Cost = tuple[float, ...]
"""What a choice makes as low as it can. Each figure breaks the ties of the one before it."""
WORST: Cost = (math.inf,)
MARGIN = 1e-4
"""Figures that differ by a smaller share are tied. Rounding moves one by about a millionth."""


def beats(cost: Cost, other: Cost, margin: float = MARGIN) -> bool:
    for own, theirs in zip(cost, other, strict=False):
        if not math.isclose(own, theirs, rel_tol=margin):
            return own < theirs
    return False


def best_of(choices: Iterable[T], cost: Callable[[T], Cost]) -> T:
    return reduce(lambda best, one: one if beats(cost(one), cost(best)) else best, choices)


def highest(scores: Floats) -> int:
    """The place of the first score that ties with the highest, which must not be negative."""
    return int(np.argmax(scores >= scores.max() * (1 - MARGIN)))
