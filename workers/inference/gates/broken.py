"""The check `broken`: a column, a link or a time that is wrong in nearly all of a day's rows.

New rows are seldom like old ones, so drift says nothing here. A fault must be gross, beyond chance,
and unlike every stretch of the rows before.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from hopline._arrays import Float64s, Mask
from hopline.storage.manifests import Check
from hopline.storage.models.new_rows import NewColumn
from hopline.workers.inference.gates.new_rows import UNSEEN, NewValues
from hopline.workers.inference.gates.noise import (
    DEVIATIONS,
    beyond_chance,
    running_means,
    standard_error,
)

NEARLY_ALL = 0.9
OTHER_UNIT = 8
"""Typical values that move by this factor, and out of the usual range, are in another unit."""
FAR_DAYS = 15 * 365
_LEAST_USUAL = {"link": 0.05, "time": 0.05}
_LEAST_USUAL_ELSE = 0.25
"""An odd value is taken to be at least so likely: it takes 5 links, or 10 values, to be sure."""
_LEAST_VALUES = 5
_DATES = ("date", "time")
_AMOUNTS = ("number", "vector")
_MOST_NAMED = 3

Last = Callable[[NewColumn], NewColumn | None]
"""Gives what a served version last saw of the same column."""


def examine(columns: Iterable[NewValues], last: Last) -> list[NewColumn]:
    found = []
    for new in columns:
        record, fault = _record(new), _fault(new)
        if fault and (new.paired or not _was_so(record, last(record))):
            record = record.model_copy(update={"fault": fault})
        found.append(record)
    return found


def check_broken(columns: list[NewColumn]) -> Check:
    faults = [*{one.name: one.fault for one in reversed(columns) if one.fault}.values()][::-1]
    detail = " ".join(faults[:_MOST_NAMED]) or "No column, link or time of the new rows is broken."
    if more := faults[_MOST_NAMED:]:
        detail += f" hopline diff lists {len(more):,} more."
    return Check(name="broken", value=len(faults), limit=0, passed=not faults, detail=detail)


def _record(new: NewValues) -> NewColumn:
    fields = {}
    for suffix, values in (("", new.values), ("_before", new.recent)):
        fields[f"missing{suffix}"] = float(np.isnan(values).mean())
        fields[f"unseen{suffix}"] = float((values == UNSEEN).mean())
        if new.type in (*_AMOUNTS, *_DATES) and len(present := _present(values)):
            fields[f"median{suffix}"] = float(np.median(present))
    named = {"name": new.name, "type": new.type, "of": new.of, "rows": new.count}
    return NewColumn.model_validate(named | fields)


def _was_so(now: NewColumn, last: NewColumn | None) -> bool:
    """A fault that was served once is how these rows are now. An export's order may not show it."""
    if last is None or last.rows < _LEAST_VALUES:
        return False
    if now.missing + now.unseen >= NEARLY_ALL:
        return last.missing + last.unseen >= NEARLY_ALL
    if now.median is None or last.median is None:
        return False
    if now.type in _DATES:
        return abs(now.median - last.median) < FAR_DAYS
    low, high = sorted([abs(now.median), abs(last.median)])
    return high <= 2 * low


def _fault(new: NewValues) -> str | None:
    if shares := _nearly_all(new, np.isnan):
        if new.type == "edges":
            return f"There is no edge in {shares[0]}; there was none in {shares[1]} before."
        return f"{new.name} is empty in {shares[0]}; it was in {shares[1]} before."
    if new.type in _DATES:
        return _far_dates(new)
    if new.type in _AMOUNTS:
        return _other_unit(new) or _zeros(new)
    if shares := _nearly_all(new, lambda values: ~np.isfinite(values)):
        what = "an unknown id" if new.type == "link" else "a value that the model has not seen"
        return f"{new.name} has {what} in {shares[0]}; it had in {shares[1]} before."
    return None


def _nearly_all(new: NewValues, is_odd: Callable[[Float64s], Mask]) -> tuple[str, str] | None:
    """Where nearly all the rows are odd, and earlier ones weren't: both shares, in words."""
    now, before = is_odd(new.values), is_odd(new.recent)
    if (share := float(now.mean())) < NEARLY_ALL:
        return None
    stretches = running_means(before.astype(np.float64), len(now))
    worst = float(stretches.max())
    usual = max(worst, _LEAST_USUAL.get(new.type, _LEAST_USUAL_ELSE))
    if max(before.mean(), stretches[-1]) >= NEARLY_ALL or 1 - share > (1 - worst) / 5:
        return None
    if not beyond_chance(int(now.sum()), len(now), usual):
        return None
    rows = f"all {new.count:,}" if share == 1 else f"{min(share, 0.99):.0%} of the {new.count:,}"
    return f"{rows} {new.of}", f"{100 * before.mean():.2g}%" if before.any() else "none"


def _far_dates(new: NewValues) -> str | None:
    if not len(earlier := _present(np.append(new.spread, new.recent))):
        return None
    first, last = np.quantile(earlier, [0.05, 0.95])
    far = _nearly_all(new, lambda days: ~((days > first - FAR_DAYS) & (days < last + FAR_DAYS)))
    if not far or not len(days := _present(new.values)):
        return None
    now, first, last = (
        np.datetime64(math.floor(day), "D") for day in (np.median(days), first, last)
    )
    return f"{new.name} is around {now} in {far[0]}; it was mostly from {first} to {last} before."


def _zeros(new: NewValues) -> str | None:
    """Some exports write 0 for no value. A count that may be 0 in a new row is so in others."""
    if (np.append(new.spread, new.recent) == 0).mean() > 0.01:
        return None
    shares = _nearly_all(new, lambda values: values == 0)
    return f"{new.name} is 0 in {shares[0]}; it was in {shares[1]} before." if shares else None


def _other_unit(new: NewValues) -> str | None:
    """A change of unit adds one number to the logarithms. Of old rows, the changed ones count."""
    changed = ~np.isclose(new.values, new.recent, equal_nan=True) if new.paired else slice(None)
    now, before = _sizes(new.values[changed]), _sizes(new.recent[changed])
    if min(len(now), len(before)) < _LEAST_VALUES:
        return None
    logs, old_logs = np.log(now), np.log(before)
    shift = float(logs.mean() - old_logs.mean())
    if abs(shift) < max(math.log(OTHER_UNIT), DEVIATIONS * standard_error(logs, old_logs)):
        return None
    if np.abs(logs.mean() - running_means(old_logs, len(now))).min() < math.log(OTHER_UNIT) / 2:
        return None
    # An old row's counts may grow to be like any other's. A new row is like the last new ones.
    earlier = np.append(_sizes(new.spread), before) if new.paired else before
    low, high = np.quantile(earlier, [0.01, 0.99])
    if ((now > high) if shift > 0 else (now < low)).mean() < 1 / 4:
        return None
    if shift < 0 and (now == now.round()).all() and now.min() >= earlier.min():
        return None  # counts, which are small while a row is young
    rows = f"the {len(now):,} values that changed" if new.paired else f"the {new.count:,} {new.of}"
    return (
        f"{new.name} looks to be in another unit: it is around {np.median(now):,.6g} in {rows}, "
        f"and was around {np.median(before):,.6g} before."
    )


def _present(values: Float64s) -> Float64s:
    return values[np.isfinite(values)]


def _sizes(values: Float64s) -> Float64s:
    return np.abs(_present(values[values != 0]))
