"""The new rows of linked tables, with their links and times, as the gates read them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hopline._arrays import Float32s, Float64s, Int64s, Integers
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.diff.samples import VECTOR_PLACES
from hopline.workers.inference.gates.new_rows import (
    KNOWN,
    UNSEEN,
    ColumnValues,
    Given,
    NewValues,
    new_values,
)
from hopline.workers.kinds.linked.ingest.repeats import find_hashes, occurrences
from hopline.workers.kinds.linked.schema import AnyEncoder
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.times import DAY, NEVER


def linked_values(old: Graph, new: Graph, given: Given | None) -> Iterator[NewValues]:
    """Each is named TABLE.COLUMN."""
    before, after = StoredTables.of(old), StoredTables.of(new)
    was = {f"{link.table}.{link.column}": link for link in old.manifest.links}
    # A stored link doesn't show whether it was empty or named no row. The counts do.
    unknown = {
        name
        for link in new.manifest.links
        if (earlier := was.get(name := f"{link.table}.{link.column}"))
        and link.unknown - earlier.unknown > max(link.empty - earlier.empty, 0)
    }
    for name, table in after.schema.tables.items():
        if table.from_links or name not in before.schema.tables:
            continue
        if given is None or name in given:
            first = _Table(before, name)
            second = _Table(after, name, first, appended=given is not None)
            for one in new_values(first, second, given[name] if given else None):
                if one.name in unknown:
                    one = replace(one, values=_unknown(one.values), recent=_unknown(one.recent))
                yield one


class _Table:
    def __init__(
        self, tables: StoredTables, name: str, old: "_Table | None" = None, appended: bool = False
    ) -> None:
        self._tables, self._old, self._appended = tables, old, appended
        self._schema, self._values = tables.schema.tables[name], tables.stored.array(name, "values")
        self.count, self.times = len(self._values), tables.stored.times(name)

    def columns(self, rows: Int64s) -> Iterator[ColumnValues]:
        table, tables = self._schema, self._tables
        for number in tables.schema.links_from(table.name):
            link = tables.schema.links[number]
            targets = tables.targets(number, rows.astype(np.int32))
            values = np.where(targets < 0, np.nan, KNOWN)
            values[targets >= 0] = self._as_targets(link.target, targets[targets >= 0])
            yield ColumnValues(f"{table.name}.{link.column}", "link", values)
        if table.time_column and self.times is not None:
            days = np.where(self.times[rows] == NEVER, np.nan, self.times[rows] / DAY)
            yield ColumnValues(f"{table.name}.{table.time_column}", "time", days)
        for encoder, span in table.column_spans():
            values = _one_value(encoder, self._values[:, span], rows)
            yield ColumnValues(f"{table.name}.{encoder.column}", encoder.type, values)

    def _as_targets(self, name: str, rows: Integers) -> Float64s:
        """A row with no value at all is one that only links name, though the table has a file."""
        table, key = self._tables.schema.tables[name], self._tables.stored.table(name)
        starts = [span.start for _, span in table.column_spans()]
        if table.from_links or not starts:
            return np.full(len(rows), KNOWN)
        firsts = self._tables.load(f"{key}/values")[np.ix_(rows, starts)]
        return np.where(np.isnan(firsts).all(1), UNSEEN, KNOWN)

    def rows_before(self, rows: Int64s) -> Integers:
        old = self._old or self
        pair = old._schema, self._schema
        if all(table.indexed for table in pair):
            ids, old_ids = (one._tables.stored.ids(self._schema.name) for one in (self, old))
            return np.concatenate([*map(old_ids.find, ids.batches(rows))])
        if all(table.id_column and not table.indexed for table in pair):
            hashes = self._tables.stored.array(self._schema.name, "id_hashes")[rows]
            return find_hashes(old._tables.stored, self._schema.name, hashes)
        if self._appended:
            return np.full(len(rows), -1)
        # Without ids, a row is new if most rows of its time are, or else if it lies past the end.
        if self.times is None or old.times is None:
            return np.where(rows < old.count, rows, -1)
        now, before = (occurrences(self.times[rows], times)[0] for times in (self.times, old.times))
        return np.where(now > 2 * before, -1, rows * old.count // max(self.count, old.count))


def _one_value(encoder: AnyEncoder, stored: Float32s, rows: Int64s) -> Float64s:
    first = stored[rows, 0].astype(np.float64)
    if isinstance(encoder, CategoryEncoder):
        values = np.where((first < 0) | (first >= len(encoder.values)), UNSEEN, KNOWN)
    elif isinstance(encoder, TagsEncoder):
        named = [stored[some, : len(encoder.values)].any(1) for some in np.array_split(rows, 32)]
        values = np.where(np.concatenate(named), KNOWN, UNSEEN)
    elif encoder.type == "vector":
        values = np.linalg.norm(stored[rows, :VECTOR_PLACES].astype(np.float64), axis=1)
    else:
        values = np.full(len(rows), KNOWN) if encoder.type == "text" else first
    return np.where(np.isnan(first), np.nan, values)


def _unknown(links: Float64s) -> Float64s:
    return np.where(np.isnan(links), UNSEEN, links)
