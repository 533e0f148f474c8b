"""The links that wait for a row: which of them a day's rows complete, and which wait on."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hopline._arrays import Int32s
from hopline.storage.arrays.parquet import load_batches, save_batches
from hopline.storage.arrays.patches import places_in
from hopline.workers.ingest.id_spellings import spelled_as
from hopline.workers.kinds.linked.ingest.keys import WAITING_FILE, waiting_links
from hopline.workers.kinds.linked.stored import TableFiles, take
from hopline.workers.kinds.linked.update.day import DayTables
from hopline.workers.kinds.linked.update.matching import Match, day_targets
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.tables.arrow import from_numpy, to_numpy
from hopline.workers.tables.formats.pieces import Batch


@dataclass
class Waiting:
    """Of one link, once the merged tables' ids are stored."""

    old: TableFiles
    new: TableFiles
    number: int
    own: Match
    other: Match
    arrived: list[Int32s] = field(default_factory=lambda: [np.empty((2, 0), np.int32)])
    """Rows of the merged table, over the rows that they now link to."""
    growth: int = 0
    """How many more links wait than before."""

    def settle(self, day: DayTables, keeps_removed: bool) -> None:
        """With `keeps_removed`, a link to a row that is removed waits for it to come back."""
        files = self.old.files
        source, target = (f"{one.link(self.number)}/{WAITING_FILE}" for one in (self.old, self.new))
        if not self.own.edit.changes_nothing or not self.other.edit.changes_nothing:
            stored = save_batches(files, target, self._batches(source, day, keeps_removed))
            self.growth += stored
        elif files.exists(source):
            files.copy(source, target)

    def _batches(self, key: str, day: DayTables, keeps_removed: bool) -> Iterator[Batch]:
        link = self.old.schema.links[self.number]
        if self.old.files.exists(key):
            yield from self._earlier(key, link.target)
        if keeps_removed and len(self.other.edit.removed):
            yield from self._to_removed(link.target)
        targets = day_targets(day, link.table, link.column)
        rows = np.flatnonzero((targets >= 0) & (take(self.other.new_rows, targets, -1) < 0))
        if len(rows):
            ids = day.keys.ids[link.target].ids.take(targets[rows])
            yield waiting_links(self.own.new_rows[rows], ids)

    def _earlier(self, key: str, target: str) -> Iterator[Batch]:
        edit, index = self.own.edit, self.new.ids(target)
        for batch in load_batches(self.old.files, key):
            checkpoint()
            self.growth -= len(batch)
            rows, ids = to_numpy(batch["row"]), batch["id"]
            stays, targets = places_in(edit.gone, rows) < 0, np.full(len(rows), -1, np.int32)
            if self.other.edit.added:
                targets = index.find(spelled_as(index, ids))
            rows, waits = edit.new_rows(rows), stays & (targets < 0)
            self.arrived.append(np.stack([rows, targets])[:, stays & ~waits])
            yield waiting_links(rows[waits], ids.filter(from_numpy(waits)))

    def _to_removed(self, target: str) -> Iterator[Batch]:
        edit, index = self.own.edit, self.old.ids(target)
        targets = self.old.targets(self.number)
        for linked in self.old.linking_to(self.number, self.other.edit.removed):
            rows = linked[places_in(edit.gone, linked) < 0].astype(np.int32)
            yield waiting_links(edit.new_rows(rows), index.take(targets[rows]))
