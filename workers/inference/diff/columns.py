"""Each input column's drift from one graph to another, and its missing and unseen shares."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hopline._arrays import Float64s
from hopline.workers.inference.diff.samples import ColumnSample, Given
from hopline.workers.inference.diff.stability import decile_shares, stability_index

MOST_CATEGORIES = 100
"""Less frequent ones share a bin. With a bin each, a sample's noise would pass for drift."""
LEAST_DAY_ROWS = 20
NEARLY_ALL = 0.9
OTHER_UNIT = 30
"""A median that moves by this factor, and out of the usual range, is in another unit."""
_EXAMPLES = 5

Sampler = Callable[[Given | None], Iterator[ColumnSample]]
"""Gives the columns of one graph: of all its rows, or of those that an update gave."""


def compare_columns(old: Sampler, new: Sampler, given: Given | None = None) -> list[dict[str, Any]]:
    """An entry for each feature column of `old`. One that `new` lacks is missing in every row.

    Where the rows that an update has `given` are plainly broken, `day` is an entry for those alone.
    """
    enough = {name: one for name, one in (given or {}).items() if len(one.rows) >= LEAST_DAY_ROWS}
    todays = {one.name: one for one in new(enough)} if enough else {}
    entries = []
    for before, after in _pairs(old, new):
        entries.append(_compare(before, after))
        if (today := todays.get(before.name)) and _is_broken(
            day := _compare(before, today), before, today
        ):
            entries[-1]["day"] = day
    return entries


def _is_broken(day: dict[str, Any], old: ColumnSample, today: ColumnSample) -> bool:
    """New rows are seldom like the old ones, so drift alone says nothing of one day's rows."""
    for share in ("missing", "unseen"):
        if day[share] >= NEARLY_ALL and day[f"{share}_before"] <= 1 - NEARLY_ALL:
            return True
    if not day.get("median") or not day["median_before"]:
        return False
    low, high = np.quantile(old.numbers[0], [0.01, 0.99])
    ratio = abs(day["median"] / day["median_before"])
    return not low <= day["median"] <= high and not 1 / OTHER_UNIT < ratio < OTHER_UNIT


def _pairs(old: Sampler, new: Sampler) -> Iterator[tuple[ColumnSample, ColumnSample]]:
    if old is new:
        yield from ((column, column) for column in old(None))
        return
    # The columns nearly always come in the same order, so few of them wait here.
    later, waiting = new(None), dict[str, ColumnSample]()
    for before in old(None):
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
