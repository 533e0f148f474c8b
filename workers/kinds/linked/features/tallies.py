"""Statistics of the distinct values among a hop's members: how many, and how far apart."""

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s
from hopline._native import native
from hopline.workers.kinds.linked.features.blocks import Tallies
from hopline.workers.kinds.linked.features.features import Age

_DAY_SECONDS = 86_400
_SCRAMBLE = 0x61C8864680B583EB
"""Odd, and 2^64 over the square of the golden ratio, so that its multiples spread evenly."""


def take_tallies(wanted: Tallies, values: Float64s, bounds: Int64s, out: Float32s) -> None:
    """`values` has each member's row number, or its age in seconds at the start of 1970."""
    labels: dict[str, Int32s] = {}
    for window, statistic, column in wanted.outputs:
        if statistic not in labels:
            by_day = statistic == "distinct" and wanted.block.term is Age
            labels[statistic] = _label(np.floor(values / -_DAY_SECONDS) if by_day else values)
        starts, stops = bounds[:, window].copy(), bounds[:, -1].copy()
        counts = _count_distinct(labels[statistic], starts, stops)
        if statistic == "gap":
            gaps = np.where(counts > 1, counts - 1, np.nan)
            out[:, column] = _extents(values, starts, stops) / (gaps * _DAY_SECONDS)
        else:
            out[:, column] = counts


@native
def _label(values: Float64s) -> Int32s:
    """The place of the first that is equal to each value, or -1 for NaN."""
    bits = 1
    while 1 << bits < 2 * len(values):
        bits += 1
    slots, labels = np.full(1 << bits, -1, np.int32), np.full(len(values), -1, np.int32)
    for at, value in enumerate(values):
        if at and value == values[at - 1]:
            labels[at] = labels[at - 1]
        elif value == value:
            slot = np.int64(value * 1e6) * _SCRAMBLE >> (64 - bits) & (len(slots) - 1)
            while slots[slot] >= 0 and values[slots[slot]] != value:
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot] < 0:
                slots[slot] = at
            labels[at] = slots[slot]
    return labels


@native
def _count_distinct(labels: Int32s, starts: Int64s, stops: Int64s) -> Int32s:
    """In each `labels[start:stop]`. Neither starts nor stops ever fall, so one span slides on."""
    held, counts = np.zeros(len(labels), np.int32), np.empty(len(starts), np.int32)
    low = high = distinct = 0
    for query in range(len(starts)):
        for label in labels[high : stops[query]]:
            if label >= 0:
                distinct += held[label] == 0
                held[label] += 1
        for label in labels[low : starts[query]]:
            if label >= 0:
                held[label] -= 1
                distinct -= held[label] == 0
        low, high, counts[query] = starts[query], stops[query], distinct
    return counts


@native
def _extents(values: Float64s, starts: Int64s, stops: Int64s) -> Float64s:
    """How far the first of each `values[start:stop]` is from the last, leaving out NaN."""
    extents = np.zeros(len(starts))
    for query in range(len(starts)):
        first, last = starts[query], stops[query] - 1
        while first < last and np.isnan(values[first]):
            first += 1
        while first < last and np.isnan(values[last]):
            last -= 1
        if first < last:
            extents[query] = abs(values[first] - values[last])
    return extents
