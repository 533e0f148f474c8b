"""Telling a change from chance. Each test errs towards chance, since a false alarm is dear."""

import math

import numpy as np

from hopline._arrays import Float64s

CHANCE = 1e-6
"""Many columns are tested every day, so one test must be very sure."""
DEVIATIONS = 5
"""The same, in standard errors."""
DAYS = 10
"""New rows are set against so many times their number of the rows before them."""


def beyond_chance(hits: float, count: float, usual: float, chance: float = CHANCE) -> bool:
    """Whether `hits` of `count` are too many for the share `usual`, by Chernoff's bound."""
    if hits <= usual * count:
        return False
    pairs = (hits, usual * count), (count - hits, (1 - usual) * count)
    surprise = sum(seen * math.log(seen / expected) for seen, expected in pairs if seen)
    return surprise >= -math.log(chance)


def running_means(values: Float64s, rows: int) -> Float64s:
    """Of every stretch of so many rows. They show how far an ordinary day strays.

    Rows come in bursts, such as the lines of one invoice, so that is further than chance allows.
    """
    rows, sums = min(rows, len(values)), np.append(0, np.cumsum(values, dtype=np.float64))
    return np.asarray((sums[rows:] - sums[:-rows]) / rows)


def standard_error(new: Float64s, earlier: Float64s) -> float:
    """Of the gap between their means, with the larger of their deviations."""
    return float(max(new.std(), earlier.std()) * math.sqrt(1 / len(new) + 1 / len(earlier)))
