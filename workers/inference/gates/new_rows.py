"""Picking out a version's new rows, and the earlier rows to set them against."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hopline._arrays import Float64s, Int64s, Integers
from hopline.workers.inference.diff.stability import sample_rows
from hopline.workers.inference.gates.noise import DAYS
from hopline.workers.ingest.reach import GivenRows
from hopline.workers.tables.times import NEVER

Given = dict[str, GivenRows]
"""The rows that an update gave, by table."""

KNOWN, UNSEEN = 0.0, np.inf
"""The values of a category or a link. NaN is an empty value, in any column."""
MOST_ROWS = 1000
"""So many of a day's rows are enough to see a fault in all of them."""
_NO_FEATURES = ("link", "edges", "time")
_RUNS = 10
_SCANNED_AT_ONCE = 1 << 20


class ColumnValues(NamedTuple):
    name: str
    type: str
    """An encoder's type, or else `link`, `edges` or `time`."""
    values: Float64s
    """One for each row. A vector has its length, and a date or a time its days since 1970."""


class TableRows(Protocol):
    """One table of a stored graph."""

    count: int
    times: Int64s | None

    def columns(self, rows: Int64s) -> Iterator[ColumnValues]:
        """Its features, links and time, in some sorted rows."""

    def rows_before(self, rows: Int64s) -> Integers:
        """Where the live version's table has these rows, or -1."""


@dataclass(frozen=True)
class NewValues:
    """One column of some rows that are new, or were given again."""

    name: str
    type: str
    of: str
    """Which rows these are, as a noun."""
    count: int
    """How many there are. `values` may be a sample."""
    values: Float64s
    recent: Float64s
    """The rows before them, the oldest first. For rows that were given again, their old values."""
    spread: Float64s
    """Rows from all over the old table."""
    paired: bool = False
    """Whether `recent` has the same rows as `values`."""


def new_values(old: TableRows, new: TableRows, given: GivenRows | None) -> Iterator[NewValues]:
    """Added rows are judged apart from the others, which would hide them.

    Without `given` the table is a whole export, and its new rows are looked for.
    """
    if not (old.count and new.count):
        return
    last = np.arange(max(new.count - MOST_ROWS, 0), new.count)
    rows = given.rows.astype(np.int64) if given else np.union1d(sample_rows(new.count), last)
    before = new.rows_before(rows).astype(np.int64)
    added, kept = _thinned(rows[before < 0]), _thinned(np.flatnonzero(before >= 0), DAYS)
    count = max(int((before < 0).sum()), 0 if given else new.count - old.count)
    others = (len(rows) if given else new.count) - count
    recent = newest(old.times, old.count, max(DAYS * count, MOST_ROWS) if count else 0)
    recent = recent[:: -(count // MOST_ROWS + 1)][::-1]
    spread = _spread(old.count)
    earlier = {(name, kind): some for name, kind, some in _read(old, recent, before[kept], spread)}
    again = "rows that were given again" if given else "rows that it had"
    types = {name: kind for name, kind in earlier if kind not in _NO_FEATURES}
    for name, kind, now in _read(new, added, rows[kept]):
        if (name, kind) in earlier:
            both = [*now, *earlier[name, kind]]
        elif name in types and kind not in _NO_FEATURES:
            # A new run has given it another type, as it does an empty one. Only the gaps compare.
            both = [np.where(np.isnan(x), x, KNOWN) for x in (*now, *earlier[name, types[name]])]
            kind = "category"
        else:
            continue
        of_added, of_kept, of_recent, of_old, of_spread = both
        if len(added):
            # The newest rows all have a time, so they don't show how many lack one.
            usual = of_spread if kind == "time" else of_recent
            yield NewValues(name, kind, "new rows", count, of_added, usual, of_spread)
        if len(kept):
            yield NewValues(name, kind, again, others, of_kept, of_old, of_spread, True)


def newest(times: Int64s | None, rows: int, count: int) -> Int64s:
    """The last `count` rows by time, or else by their place, the oldest first."""
    if times is None or not count:
        return np.arange(max(rows - count, 0), rows)
    found = np.empty(0, np.int64)
    for start in range(0, rows, _SCANNED_AT_ONCE):
        dated = np.flatnonzero(times[start : start + _SCANNED_AT_ONCE] != NEVER)
        found = np.append(found, start + dated)
        if len(found) > count:
            own = times[found]
            found = found[own >= np.partition(own, -count)[-count]]
        found = found[np.argsort(times[found], kind="stable")[-count:]]
    return found if len(found) else newest(None, rows, count)


def _spread(rows: int) -> Int64s:
    """A few runs from the first row to the last, so that few chunks of a long table are read."""
    length = MOST_ROWS // _RUNS
    starts = np.linspace(0, max(rows - length, 0), _RUNS).astype(np.int64)
    return np.unique(np.minimum(starts[:, None] + np.arange(length), rows - 1))


def _thinned(rows: Int64s, days: int = 1) -> Int64s:
    return rows[:: len(rows) // (days * MOST_ROWS) + 1]


def _read(table: TableRows, *lists: Int64s) -> Iterator[tuple[str, str, list[Float64s]]]:
    """Each column's values in each list of rows, from one pass."""
    rows, places = np.unique(np.concatenate(lists), return_inverse=True)
    ends = np.cumsum([len(one) for one in lists[:-1]])
    for name, kind, values in table.columns(rows):
        yield name, kind, np.split(values[places], ends)
