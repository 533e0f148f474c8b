"""Rows that the predicted table has, with some values or links changed for one request."""

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Int32s
from hopline._native import frozen
from hopline.storage.arrays.patches import places_in
from hopline.workers.kinds.linked.features.kernels import join_lists
from hopline.workers.kinds.linked.score.new_rows import GrownTables
from hopline.workers.kinds.linked.stored import Members
from hopline.workers.tables.times import Times


class ChangedTables:
    """The known rows were read as new ones. Here each takes the place of its stored row."""

    def __init__(self, grown: GrownTables) -> None:
        self._grown, self.schema = grown, grown.schema
        table, new = grown.schema.predicted, grown.new[grown.schema.predict]
        places = np.array(sorted(new.known, key=new.known.__getitem__))
        self._rows = np.array([new.known[place] for place in places], np.int32)

        def given(column: str) -> NDArray[np.bool_]:
            return np.asarray(new.rows.given(column)[places])

        self._values = grown.stored.values(table.name, self._rows)[0][self._rows]
        for encoder, span in () if table.encodes_ids else table.spans():
            changed = given(encoder.column)
            self._values[changed, span] = new.values[places[changed], span]
        self._targets = {}
        for link in grown.schema.links_from(table.name):
            changed, read = given(grown.schema.links[link].column), grown.new_targets[link]
            self._targets[link] = np.where(changed, read[places], grown.targets(link, self._rows))
            read[places] = -1

    def values(self, table: str, rows: Int32s) -> tuple[NDArray[np.float32], Int32s]:
        matrix, places = self._grown.values(table, rows)
        if table != self.schema.predict:
            return matrix, places
        known = places_in(self._rows, rows)
        others, at = np.unique(places[(known < 0) & (places >= 0)], return_inverse=True)
        known[(known < 0) & (places >= 0)] = len(self._rows) + at
        return np.concatenate([self._values, matrix[others]]), known.astype(np.int32)

    def times(self, table: str, rows: Int32s) -> Times:
        return self._grown.times(table, rows)

    def targets(self, link: int, rows: Int32s) -> Int32s:
        targets = self._grown.targets(link, rows)
        if link not in self._targets:
            return targets
        known = places_in(self._rows, rows)
        return np.where(known < 0, targets, self._targets[link][known])

    def members(self, link: int, rows: Int32s) -> Members:
        """No hop enters a predicted table that has times, so the rows that move have none."""
        if link not in self._targets:
            return self._grown.members(link, rows)
        distinct = np.unique(rows)
        lists = self._grown.members(link, distinct)
        members = join_lists(frozen(lists.rows), lists.starts, lists.stops)
        stay = places_in(self._rows, members) < 0
        owners = np.append(distinct.repeat(lists.stops - lists.starts)[stay], self._targets[link])
        order = owners.argsort(kind="stable")
        starts, stops = (np.searchsorted(owners[order], rows, side) for side in ("left", "right"))
        return Members(starts, stops, np.append(members[stay], self._rows)[order], lists.times[:0])

    def leads_later(self, link: int) -> bool:
        return self._grown.leads_later(link)
