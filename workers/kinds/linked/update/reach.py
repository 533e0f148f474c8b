"""The predicted rows that a day's rows can reach: no row sees what is later than its cutoff."""

import numpy as np

from hopline.workers.ingest.reach import Reach, Scope
from hopline.workers.kinds.linked.update.merging import Merger
from hopline.workers.tables.times import NEVER

MOST_ROWS = 1 / 2
"""The share of the predicted rows past which all are scored."""


def reach_of(merger: Merger, scope: Scope) -> Reach | None:
    """None unless the predicted rows have times, and the old ones have kept their places."""
    old, new, schema = merger.old, merger.new, merger.old.schema
    edit = merger.matches[schema.predict].edit
    before, after = (one.load(f"{one.data}/examples") for one in (old, new))
    kept = not len(edit.removed) and np.array_equal(before, after[: len(before)])
    if not (schema.predicted.timed and kept) or (earliest := _earliest_change(merger)) is None:
        return None
    old_cutoffs, cutoffs = (one.load(f"{one.data}/nows") for one in (old, new))
    reached = (cutoffs >= earliest) | np.isin(after, edit.day_rows)
    reached[: len(before)] |= cutoffs[: len(before)] != old_cutoffs
    reached[len(before) :] = True
    rows = np.flatnonzero(reached).astype(np.int32)
    return Reach(rows, np.ones(len(rows))) if len(rows) <= MOST_ROWS * len(after) else None


def _earliest_change(merger: Merger) -> int | None:
    """None if what changed has always been there."""
    old, new, schema, earliest = merger.old, merger.new, merger.old.schema, NEVER
    for name, table in schema.tables.items():
        edit = merger.matches[name].edit
        if edit.changes_nothing or (name == schema.predict and not schema.links_to(name)):
            continue
        if table.timed:
            for stored, rows in ((old, edit.gone), (new, edit.day_rows)):
                times = stored.load(f"{stored.table(name)}/times")[rows]
                earliest = int(times.min(initial=earliest))
        elif len(edit.gone) or _joins_old_rows(merger, name):
            return None
    return earliest


def _joins_old_rows(merger: Merger, table: str) -> bool:
    """A new row that links to no old one is seen only through the new rows that link to it."""
    new, rows = merger.new, merger.matches[table].edit.day_rows
    for number in new.schema.links_from(table):
        other = merger.matches[new.schema.links[number].target].edit
        targets = new.load(f"{new.link(number)}/targets")[rows]
        if ((targets >= 0) & (targets < other.after - other.added)).any():
            return True
    return False
