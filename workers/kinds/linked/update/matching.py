"""Matching the day's ids with the stored ones: which rows are new, replaced or removed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pyarrow as pa

from hopline._arrays import AnyArray, Int32s, row_slices
from hopline.errors import InputError
from hopline.storage.arrays.ids import mapped_ids
from hopline.storage.arrays.patches import places_in
from hopline.workers.ingest.changes import Update, ids_in
from hopline.workers.ingest.id_spellings import other_spelling, spelled_as
from hopline.workers.kinds.linked.ingest.keys import adds_unknown
from hopline.workers.kinds.linked.ingest.repeats import find_hashes, hash_ids
from hopline.workers.kinds.linked.ingest.roles import naming_table
from hopline.workers.kinds.linked.schema import TableSchema
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.kinds.linked.update.day import DayTables
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.tables.bad_values import quote


@dataclass(frozen=True)
class Edit:
    """The rows that stay keep their order, a replaced row its place, and new rows come last."""

    before: int
    """How many rows the table had."""
    removed: Int32s
    """Sorted. None of them is replaced."""
    taken: Int32s
    """The rows of the day's table that come in, sorted."""
    replaced: Int32s
    """For each of `taken`, the old row that it replaces, or -1."""

    @property
    def added(self) -> int:
        return int((self.replaced < 0).sum())

    @property
    def after(self) -> int:
        return self.before - len(self.removed) + self.added

    @property
    def changes_nothing(self) -> bool:
        return not len(self.removed) and not len(self.taken)

    @cached_property
    def gone(self) -> Int32s:
        """The old rows whose values no longer stand, sorted."""
        return np.union1d(self.removed, self.replaced[self.replaced >= 0])

    @cached_property
    def day_rows(self) -> Int32s:
        """The new row of each of `taken`."""
        rows = self.new_rows(self.replaced)
        rows[self.replaced < 0] = np.arange(self.after - self.added, self.after)
        return rows

    def new_rows(self, old: Int32s) -> Int32s:
        """-1 for no row, and for one that is removed."""
        rows = (old - self.removed.searchsorted(old)).astype(np.int32)
        rows[places_in(self.removed, old) >= 0] = -1
        return rows

    def pieces(self, old: AnyArray, day: AnyArray) -> Iterator[AnyArray]:
        """The new array in pieces. `day` has a row for each row of the day's table."""
        width = prod(old.shape[1:])
        for span in row_slices(self.before, width):
            checkpoint()
            piece, start, stop = old[span], span.start, span.stop
            first, last = self.gone.searchsorted([start, stop])
            if first < last:
                piece, own = piece.copy(), (self.replaced >= start) & (self.replaced < stop)
                piece[self.replaced[own] - start] = day[self.taken[own]]
                removed = self.removed[slice(*self.removed.searchsorted([start, stop]))]
                piece = np.delete(piece, removed - start, 0)
            yield piece
        added = self.taken[self.replaced < 0]
        yield from (day[added[span]] for span in row_slices(len(added), width))

    def merged(self, old: AnyArray, day: AnyArray) -> AnyArray:
        return np.concatenate([old[:0], *self.pieces(old, day)], dtype=old.dtype)


@dataclass(frozen=True)
class Match:
    edit: Edit
    new_rows: Int32s
    """The new row of each row of the day's table, or -1 for an id that stays unknown."""
    unknown: Int32s
    """The rows of the day's table whose id only links name, and that the table didn't have."""
    unknown_removed: int
    """How many of the ids to remove are no row's."""


def match_table(update: Update, old: TableFiles, day: DayTables, table: TableSchema) -> Match:
    name, listed = table.name, day.listed(table.name)
    named = _rows_of(old, table, mapped_ids([_ids_to_remove(update, table), day.removed[name]]))
    doomed = np.append(named, _rows_of(old, table, day.left_out[name]))
    if table.indexed:
        rows = old.ids(name).find(day.keys.ids[name].ids.to_arrow())
    elif table.id_column and listed:
        own = day.tables[name]
        rows = _rows_of(old, table, mapped_ids(ids_in([(own.table, own.id)])))
    else:
        rows = np.full(listed, -1, np.int32)
    # A row that is removed and given again is replaced, so the links to it stay.
    removed = np.setdiff1d(doomed[doomed >= 0], rows[:listed])
    rows[places_in(removed, rows) >= 0] = -1
    unknown = np.flatnonzero(rows < 0).astype(np.int32)
    unknown = unknown[unknown >= listed]
    taken = np.append(np.arange(listed, dtype=np.int32), _added(old, day, name, unknown))
    edit = Edit(old.rows(name), removed, taken, rows[taken])
    new_rows = edit.new_rows(rows)
    new_rows[taken] = edit.day_rows
    return Match(edit, new_rows, unknown, int((named < 0).sum()))


def day_targets(day: DayTables, table: str, column: str) -> Int32s:
    """For each row of the day's `table`, the row of the day's target table that it links to."""
    for number, link in enumerate(day.stored.schema.links):
        if (link.table, link.column) == (table, column):
            return day.stored.targets(number)
    return np.full(day.keys.rows.get(table, 0), -1, np.int32)


def _added(old: TableFiles, day: DayTables, name: str, unknown: Int32s) -> Int32s:
    """Those of the `unknown` rows that a link adds. Refuses any that a link may not name."""
    added = [unknown[:0]]
    for link in day.stored.schema.links:
        if link.target != name:
            continue
        source, targets = day.tables[link.table], day_targets(day, link.table, link.column)
        rows = np.flatnonzero(places_in(unknown, targets) >= 0)
        if adds_unknown(old, link, source):
            added.append(targets[rows])
        elif len(rows) and source.spec.unknown_nodes == "error":
            [id] = day.keys.ids[name].ids.take(targets[rows[:1]]).to_pylist()
            raise InputError(
                f"Table {link.table!r}, links.{link.column}: {source.table.where(int(rows[0]))} "
                f"has {quote(id)}, which is no id of {name!r} after this update, and "
                f"{len(rows):,} rows in all have such a value. Give its row with --rows "
                f"{name}=PATH, or give --unknown-nodes drop or --unknown-nodes add."
            )
    return np.unique(np.concatenate(added))


def _ids_to_remove(update: Update, table: TableSchema) -> pa.Array:
    spec = update.spec if table.from_links else update.spec.of_table(table.name)
    with naming_table(table.name):
        return update.ids(f"remove_rows.{table.name}", spec)


def _rows_of(old: TableFiles, table: TableSchema, ids: pa.Array) -> Int32s:
    if not len(ids):
        return np.empty(0, np.int32)
    if table.indexed:
        index = old.ids(table.name)
        return index.find(spelled_as(index, ids))
    hashes = [hash_ids("id", {"id": one}, Counter()) for one in (ids, other_spelling(ids))]
    exact, other = find_hashes(old, table.name, np.concatenate(hashes)).reshape(2, -1)
    return np.where(exact < 0, other, exact)
