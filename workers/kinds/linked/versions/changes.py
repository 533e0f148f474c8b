"""What newer tables have changed of the earlier ones, and the ids that rows keep through that."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hopline._arrays import Float32s, Int32s, Integers, Mask, UInt64s
from hopline.storage.arrays.parquet import load_table
from hopline.storage.arrays.patches import places_in
from hopline.workers.kinds.linked.ingest.keys import WAITING_FILE
from hopline.workers.kinds.linked.stored import StoredTables, TableFiles, take
from hopline.workers.kinds.linked.versions.storing import RowSource
from hopline.workers.kinds.linked.versions.successors import Successors
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.tables.arrow import to_numpy
from hopline.workers.tables.encoders.counting import hash_text
from hopline.workers.tables.times import NEVER

_PIECE_VALUES = 1 << 19
_NONE = np.empty(0, np.int32)


@dataclass(frozen=True)
class Ids:
    """Of one table. A row that is removed keeps an id, which it has again if it comes back."""

    successors: Successors
    old_rows: int
    leaving: Int32s
    """The earlier rows that are removed, and that earlier cutoffs go on seeing."""
    of_removed: Int32s
    """The new id of each that was removed before, and then of each of `leaving`."""
    removed: UInt64s
    """A hash of each id that the new table has no row for."""
    returned: Int32s

    def renumber(self, ids: Int32s) -> Int32s:
        were_removed, before = ids >= self.old_rows, len(self.of_removed) - len(self.leaving)
        found = self.successors.new_rows(np.where(were_removed, -1, ids))
        places = places_in(self.leaving, ids)
        found[places >= 0] = self.of_removed[before + places[places >= 0]]
        found[were_removed] = self.of_removed[ids[were_removed] - self.old_rows]
        return found


@dataclass(frozen=True)
class Changes:
    old: StoredTables
    new: TableFiles
    successors: dict[str, Successors]
    corrects: bool = False
    """Whether what is changed or removed is so for all time."""
    _changed: dict[str, Int32s] = field(default_factory=dict)

    @cached_property
    def ids(self) -> dict[str, Ids]:
        return {name: self._ids(name) for name in self.new.schema.tables}

    def changed(self, name: str) -> Int32s:
        """The earlier rows that stay, and have other values, another time or other links."""
        if name not in self._changed:
            found = [] if self.corrects else self._changed_rows(name)
            self._changed[name] = np.concatenate([_NONE, *found])
        return self._changed[name]

    def rewritten(self, name: str) -> Int32s:
        """The earlier rows that lose their past. A predicted row at a new time is a new one."""
        if self.corrects:
            replaced = self.successors[name].replaced
            return _NONE if replaced is None else replaced
        if not self._has_own_cutoffs(name):
            return _NONE
        rows, times = self.changed(name), self.new.array(name, "times")
        moved: Mask = self.old.times(name, rows) != times[self.successors[name].new_rows(rows)]
        return rows[moved]

    def source(self, name: str) -> RowSource:
        """The earlier table's rows, with its own earlier versions."""

        def values(rows: Int32s) -> Float32s:
            matrix, places = self.old.values(name, rows)
            return matrix[places]

        size = past.end if (past := self.old.past(name)) else self.ids[name].old_rows
        return RowSource(size, values, lambda rows: self.old.times(name, rows), self._targets)

    def _targets(self, link: int, rows: Int32s) -> Int32s:
        return self.ids[self.new.schema.links[link].target].renumber(self.old.targets(link, rows))

    def _has_own_cutoffs(self, name: str) -> bool:
        """No other row sees one of such a table, so a row that is removed is simply gone."""
        return name == self.new.schema.predict and self.new.schema.own_cutoffs

    def _ids(self, name: str) -> Ids:
        successors, past = self.successors[name], self.old.past(name)
        leaving = _NONE if self.corrects or self._has_own_cutoffs(name) else successors.removed
        earlier = past.load("removed") if past else np.empty(0, np.uint64)
        back = np.full(len(earlier), -1, np.int32)
        if earlier.any():
            hashes = _id_hashes(self.new, name, successors.added)
            order = hashes.argsort()
            back = np.append(successors.added[order], -1)[places_in(hashes[order], earlier)]
            back[earlier == 0] = -1
        removed = np.append(earlier[back < 0], _id_hashes(self.old.stored, name, leaving))
        rows = [one.rows(name) for one in (self.old.stored, self.new)]
        of_removed = np.append(back, np.full(len(leaving), -1)).astype(np.int32)
        of_removed[of_removed < 0] = rows[1] + np.arange(len(removed))
        return Ids(successors, rows[0], leaving, of_removed, removed, back[back >= 0])

    def _changed_rows(self, name: str) -> Iterator[Int32s]:
        """A row that had no time was never seen, and a link that waited has only been completed."""
        new, schema, source = self.new, self.new.schema, self.source(name)
        step = max(_PIECE_VALUES // max(schema.tables[name].stored_width, 4), 1)
        if not len(suspects := self._suspects(name)):
            return
        values, times = new.array(name, "values"), new.times(name)
        links = {at: new.targets(at) for at in schema.links_from(name)}
        waiting = {link: self._waiting(link) for link in links}
        for start in range(0, len(suspects), step):
            checkpoint()
            rows = np.asarray(suspects[start : start + step], np.int32)
            after = self.successors[name].new_rows(rows)
            rows, after = rows[after >= 0], after[after >= 0]
            differs = _differ(source.values(rows), values[after])
            for link, targets in links.items():
                moved = source.targets(link, rows) != targets[after]
                differs |= moved & (places_in(waiting[link], rows) < 0)
            if times is not None:
                before = source.times(rows)
                differs = (differs | (before != times[after])) & (before != NEVER)
            yield rows[differs]

    def _suspects(self, name: str) -> Int32s | range:
        """Those that were given again, that link to a removed row, or whose time_link changed."""
        schema, replaced = self.new.schema, self.successors[name].replaced
        if replaced is None:
            return range(self.ids[name].old_rows)
        found: list[Integers] = [replaced]
        for number in schema.links_from(name):
            link = schema.links[number]
            wanted = self.successors[link.target].removed
            if link.column == schema.tables[name].time_link:
                wanted = np.union1d(wanted, self.changed(link.target))
            found += self.old.stored.linking_to(number, wanted)
        return np.unique(np.concatenate(found)).astype(np.int32)

    def _waiting(self, link: int) -> Int32s:
        stored = self.old.stored
        if not stored.files.exists(key := f"{stored.link(link)}/{WAITING_FILE}"):
            return _NONE
        return np.sort(to_numpy(load_table(stored.files, key)["row"].combine_chunks()))


def _differ(old: Float32s, new: Float32s) -> Mask:
    return np.asarray(((old != new) & ~(np.isnan(old) & np.isnan(new))).any(1))


def _id_hashes(stored: TableFiles, name: str, rows: Int32s) -> UInt64s:
    """0 for a row that has no id."""
    if len(rows) and stored.schema.tables[name].indexed:
        return np.concatenate([*map(hash_text, stored.ids(name).batches(rows))])
    if len(rows) and stored.files.children(key := f"{stored.table(name)}/id_hashes"):
        return take(stored.load(key), rows, 0)
    return np.zeros(len(rows), np.uint64)
