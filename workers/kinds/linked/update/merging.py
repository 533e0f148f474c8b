"""Storing the merged tables and links. An array that the day leaves alone is shared."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hopline._arrays import AnyArray, Int32s, slices
from hopline.errors import InputError
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import copy_ids
from hopline.storage.backends.files import copy_all
from hopline.workers.ingest.changes import Update
from hopline.workers.ingest.id_index import index_batches
from hopline.workers.kinds.linked.ingest.keys import store_linked_times
from hopline.workers.kinds.linked.schema import TableSchema
from hopline.workers.kinds.linked.stored import TableFiles, take
from hopline.workers.kinds.linked.update.day import DayTables
from hopline.workers.kinds.linked.update.matching import Match, day_targets
from hopline.workers.kinds.linked.update.waiting import Waiting
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.times import NEVER


@dataclass(frozen=True)
class LinkChange:
    """What a day did to the links that the table had."""

    emptied: int
    """They led to a row that is removed."""
    completed: int
    """They waited for one of the day's rows."""
    more_waiting: int


@dataclass(frozen=True)
class Merger:
    update: Update
    old: TableFiles
    new: TableFiles
    day: DayTables
    matches: dict[str, Match]

    def store_table(self, table: TableSchema) -> None:
        """All but the times that come through a link."""
        name, edit = table.name, self.matches[table.name].edit
        names = ["values", *(["times"] if table.time_column else [])]
        names += ["id_hashes"] if table.id_column and not table.indexed else []
        for array in names:
            source, target = (f"{one.table(name)}/{array}" for one in (self.old, self.new))
            if edit.changes_nothing:
                self._share(source, target)
            else:
                old = self.old.load(source)
                self._save(target, old, edit.after, edit.pieces(old, self.given(name, array, old)))
        if table.indexed:
            self._store_ids(name)

    def given(self, table: str, array: str, old: AnyArray) -> AnyArray:
        """The day's counterpart of the array that is `old` in the stored table, mapped."""
        taken, stored = self.matches[table].edit.taken, self.day.stored
        if not len(taken):
            return old[:0]
        values = stored.load(f"{stored.table(table)}/{array}")
        if values.shape[1:] != old.shape[1:]:  # only links name these rows
            return np.broadcast_to(old.dtype.type(np.nan), (len(values), *old.shape[1:]))
        return values

    def store_targets(self, number: int) -> LinkChange:
        link = self.old.schema.links[number]
        own, other = self.matches[link.table].edit, self.matches[link.target]
        waiting = Waiting(self.old, self.new, number, self.matches[link.table], other)
        drops = self.update.spec.of_table(link.table).unknown_nodes == "drop"
        waiting.settle(self.day, drops and not self.old.schema.tables[link.target].from_links)
        completed, arrivals = np.hstack(waiting.arrived)
        source, target = (f"{one.link(number)}/targets" for one in (self.old, self.new))
        if own.changes_nothing and not len(other.edit.removed) and not len(completed):
            self._share(source, target)
            return LinkChange(0, 0, 0)
        old, emptied = self.old.load(source), []
        given = take(other.new_rows, day_targets(self.day, link.table, link.column), -1)

        def renumbered(pieces: Iterable[Int32s]) -> Iterator[Int32s]:
            start = 0
            for piece in pieces:
                rows = np.where(piece < -1, -2 - piece, other.edit.new_rows(piece))
                emptied.append(int(((piece >= 0) & (rows < 0)).sum()))
                within = (completed >= start) & (completed < start + len(rows))
                rows[completed[within] - start] = arrivals[within]
                start += len(rows)
                yield rows

        # The day's targets are new rows already. Below -1, they pass through unchanged.
        pieces = own.pieces(old, np.where(given < 0, -1, -2 - given).astype(np.int32))
        self._save(target, old, own.after, renumbered(pieces))
        return LinkChange(sum(emptied), len(completed), waiting.growth)

    def store_times_of_links(self, table: TableSchema) -> None:
        name = table.name
        store_linked_times(self.new, name)
        if self.update.spec.of_table(name).missing_time == "drop":
            return
        if (row := self.new.first_time(name, lambda some: some == NEVER)) is None:
            return
        start = f"Table {name!r}, time_link: {quote(table.time_link)} leads to no time"
        remedy = "or give --missing-time drop to leave such rows out."
        for place in np.flatnonzero(self.matches[name].edit.day_rows == row).tolist():
            where = self.day.tables[name].table.where(place)
            raise InputError(f"{start} in {where}. Fill it in, {remedy}")
        raise InputError(
            f"{start} once this update's rows are removed. Remove its rows too, {remedy}"
        )

    def share_sorted_links(self) -> dict[int, bool]:
        """Share the links whose members and times are as they were. Gives their `leads_later`."""
        schema, shared = self.old.schema, {}
        leads_later = self.old.load(f"{self.old.data}/leads_later")
        for number, link in enumerate(schema.links):
            if self._is_unchanged(link.table) and self._is_unchanged(link.target):
                for array in ("starts", "rows", "times"):
                    self._share(*(f"{one.link(number)}/{array}" for one in (self.old, self.new)))
                shared[number] = bool(leads_later[number])
        return shared

    def _is_unchanged(self, table: str) -> bool:
        schema = self.old.schema
        if not self.matches[table].edit.changes_nothing:
            return False
        if not schema.tables[table].time_link:
            return True
        return self._is_unchanged(schema.links[schema.time_link_of(table)].target)

    def _store_ids(self, name: str) -> None:
        edit, files = self.matches[name].edit, self.new.files
        if not len(edit.removed) and not edit.added:
            copy_ids(files, self.old.table(name), self.new.table(name))
            return
        prefix = f"{self.update.scratch}/merged/{self.old.table(name)}"
        ids = index_batches(self.update.context, prefix, self._merged_ids(name))
        ids.save(files, self.new.table(name))

    def _merged_ids(self, name: str) -> Iterator[pa.Array]:
        edit, old = self.matches[name].edit, self.old.ids(name)
        for span in slices(edit.before):
            rows = np.arange(span.start, span.stop, dtype=np.int32)
            yield from old.batches(rows[edit.new_rows(rows) >= 0])
        yield from self.day.keys.ids[name].ids.batches(edit.taken[edit.replaced < 0])

    def _save(self, key: str, old: AnyArray, rows: int, pieces: Iterable[AnyArray]) -> None:
        arrays.save_stream(self.new.files, key, (rows, *old.shape[1:]), old.dtype, pieces)

    def _share(self, source: str, target: str) -> None:
        copy_all(self.old.files, source, target)
