"""Each input column's drift from one graph to another, and its missing and unseen shares."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hopline._arrays import Float64s
from hopline.workers.inference.diff.samples import ColumnSample
from hopline.workers.inference.diff.stability import decile_shares, stability_index

MOST_CATEGORIES = 100
"""Less frequent ones share a bin. With a bin each, a sample's noise would pass for drift."""
_EXAMPLES = 5

Sampler = Callable[[], Iterator[ColumnSample]]
"""Gives the columns of one graph."""


def compare_columns(old: Sampler, new: Sampler) -> list[dict[str, Any]]:
    """An entry for each feature column of `old`. One that `new` lacks is missing in every row."""
    return [_compare(before, after) for before, after in _pairs(old, new)]


def _pairs(old: Sampler, new: Sampler) -> Iterator[tuple[ColumnSample, ColumnSample]]:
    if old is new:
        yield from ((column, column) for column in old())
        return
    # The columns nearly always come in the same order, so few of them wait here.
    later, waiting = new(), dict[str, ColumnSample]()
    for before in old():
        while before.name not in waiting and (after := next(later, None)):
            waiting[after.name] = after
        yield before, waiting.pop(before.name, ColumnSample(before.name, before.type, 1))


def _compare(old: ColumnSample, new: ColumnSample) -> dict[str, Any]:
    unseen, seen_before, examples = 0.0, 0.0, []
    if old.numbers and new.numbers:
        binned = [decile_shares(*pair) for pair in zip(old.numbers, new.numbers, strict=False)]
    elif old.type == new.type and not old.numbers and not new.numbers:
        binned = [_category_shares(old, new)]
        seen_before, unseen = (float(shares[-1]) for shares in binned[0])
        renamed = sorted(new.counts.keys() - old.counts.keys(), key=lambda v: (-new.counts[v], v))
        examples = [*renamed, *new.unseen_values][:_EXAMPLES]
    else:  # it is now read as another type, so none of its values was seen
        binned, unseen = [(np.array([1.0, 0]), np.array([0, 1.0]))], 1.0
    drift = max(
        stability_index(_with_missing(before, old), _with_missing(after, new))
        for before, after in binned
    )
    found = {
        "name": old.name,
        "type": old.type,
        "drift": drift,
        "missing": new.missing,
        "missing_before": old.missing,
        "unseen": unseen * (1 - new.missing),
        "unseen_before": seen_before * (1 - old.missing),
        "unseen_values": examples,
    }
    if old.type == new.type == "number":
        found |= {"median": _median(new), "median_before": _median(old)}
    return found


def _category_shares(old: ColumnSample, new: ColumnSample) -> tuple[Float64s, Float64s]:
    """The frequent categories of `old`, then its other ones, and last those that it lacks."""
    frequent = sorted(old.counts, key=lambda value: -old.counts[value])[:MOST_CATEGORIES]

    def shares(column: ColumnSample) -> Float64s:
        counts = [column.counts.get(value, 0) for value in frequent]
        known = sum(column.counts.get(value, 0) for value in old.counts)
        total = sum(column.counts.values()) + column.others
        bins = np.array([*counts, known - sum(counts), total - known], np.float64)
        return np.asarray(bins / max(total, 1))

    return shares(old), shares(new)


def _with_missing(shares: Float64s, column: ColumnSample) -> Float64s:
    return np.append(shares * (1 - column.missing), column.missing)


def _median(column: ColumnSample) -> float | None:
    return (
        float(np.median(column.numbers[0])) if column.numbers and len(column.numbers[0]) else None
    )
