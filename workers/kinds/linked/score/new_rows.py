"""A request's rows of linked tables, laid over the stored ones as if they had been added."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline._native import frozen
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.tables import did_you_mean
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.known_nodes import known_rows
from hopline.workers.inference.new_nodes import Record, as_id, check_size, new_ids, record_cells
from hopline.workers.kinds.linked.features.kernels import join_lists
from hopline.workers.kinds.linked.ingest.keys import find_rows
from hopline.workers.kinds.linked.ingest.values import encode_rows
from hopline.workers.kinds.linked.schema import TableSchema
from hopline.workers.kinds.linked.stored import Members, Rows, StoredTables, take
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.as_text import marked_null
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.formats.cells import json_column
from hopline.workers.tables.formats.names import fold
from hopline.workers.tables.times import NEVER, Times, as_times


@dataclass
class _NewRows:
    """Of one table. They are numbered on from its stored rows."""

    first: int
    records: list[Record]
    """By the folded names of their columns."""
    ids: dict[str, int] = field(default_factory=dict)
    known: dict[int, int] = field(default_factory=dict)
    """For each of `records` that changes a stored row, by its place: that row."""
    values: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 0), np.float32))
    times: Times = field(default_factory=lambda: np.empty(0, np.int64))


@dataclass
class GrownTables:
    stored: StoredTables
    new: dict[str, _NewRows]
    new_targets: list[Rows]
    unknown: list[str]
    """The ids that links hold, and that no table has."""

    def __post_init__(self) -> None:
        self.schema = self.stored.schema

    def values(self, table: str, rows: Rows) -> tuple[NDArray[np.float32], Rows]:
        new = self.new[table]
        if rows.max(initial=-1) < new.first:
            return self.stored.values(table, rows)
        distinct, places = np.unique(rows, return_inverse=True)
        old = distinct[(distinct >= 0) & (distinct < new.first)]
        added = new.values[distinct[distinct >= new.first] - new.first]
        matrix = np.concatenate([self.stored.values(table, old)[0][old], added])
        return matrix, (places - int(distinct[0] < 0)).astype(np.int32)

    def times(self, table: str, rows: Rows) -> Times:
        new = self.new[table]
        added = take(new.times, rows - new.first, NEVER)
        return np.where(rows < new.first, self.stored.times(table, rows), added)

    def targets(self, link: int, rows: Rows) -> Rows:
        first = self.new[self.schema.links[link].table].first
        added = take(self.new_targets[link], rows - first, -1)
        return np.where(rows < first, self.stored.targets(link, rows), added)

    def members(self, link: int, rows: Rows) -> Members:
        ends = self.schema.links[link]
        source, first = self.new[ends.table], self.new[ends.target].first
        added = np.flatnonzero(np.isin(self.new_targets[link], rows)).astype(np.int32)
        if not len(added) and rows.max(initial=-1) < first:
            return self.stored.members(link, rows)
        old = np.unique(rows[rows < first])
        lists = self.stored.members(link, old)
        members = join_lists(frozen(lists.rows), lists.starts, lists.stops)
        members = np.concatenate([members, source.first + added])
        owners = np.concatenate(
            [old.repeat(lists.stops - lists.starts), self.new_targets[link][added]]
        )
        timed = self.schema.tables[ends.table].timed
        times = self.times(ends.table, members) if timed else np.empty(0, np.int64)
        order = np.lexsort((times, owners) if timed else (owners,))
        starts, stops = (np.searchsorted(owners[order], rows, side) for side in ("left", "right"))
        return Members(starts, stops, members[order], times[order] if timed else times)

    def leads_later(self, link: int) -> bool:
        timed = self.schema.tables[self.schema.links[link].target].timed
        return self.stored.leads_later(link) or (timed and len(self.new_targets[link]) > 0)


class NewRowReader:
    """Reads rows by the rules that read the graph's own tables."""

    def __init__(self, graph: Graph, stored: StoredTables) -> None:
        self._stored, self._schema = stored, stored.schema
        self.spec = GraphSpec.parse(graph.manifest.options)
        self._ids: Callable[[str], IdIndex] = cache(stored.stored.ids)
        self._predicted_ids = cache(graph.ids)
        self._sizes = {
            one["name"]: one["rows"] + one["dropped"] for one in graph.manifest.report["tables"]
        }
        self._columns: dict[str, dict[str, str]] = {name: {} for name in self.spec.tables}
        for column in graph.manifest.report["columns"]:
            self._columns.get(column["table"], {})[fold(column["name"])] = column["name"]

    def read(self, given: dict[str, list[Record]], known: list[Record]) -> GrownTables:
        """`known` are changes to rows of the predicted table. See `ChangedTables`."""
        for name in given.keys() - self.spec.tables.keys():
            raise InputError(
                f"The model has no table {quote(name)} that takes rows. "
                f"{did_you_mean(name, self.spec.tables)}"
            )
        new = {
            name: self._rows(table, given.get(name, []))
            for name, table in self._schema.tables.items()
        }
        self._add_known(new[self._schema.predict], known)
        unknown = dict[str, None]()
        found = [self._targets(number, new, unknown) for number in range(len(self._schema.links))]
        # The rows that links have added link to nothing.
        targets = [
            np.pad(rows, (0, len(new[link.table].records) - len(rows)), constant_values=-1)
            for link, rows in zip(self._schema.links, found, strict=True)
        ]
        grown = GrownTables(self._stored, new, targets, [*unknown])
        for table in self._schema.in_time_order():
            if new[table.name].records:
                self._encode(table, new[table.name], grown)
        return grown

    def _rows(self, table: TableSchema, records: list[Record]) -> _NewRows:
        check_size(len(records), table.stored_width)
        new = _NewRows(self._sizes[table.name], [self._sort(table, record) for record in records])
        for number, record in enumerate(new.records if table.indexed else ()):
            id = as_id(
                record.get(fold(str(table.id_column))),
                f"The id of row {number + 1} of {table.name!r}",
            )
            if id in new.ids or self._ids(table.name).find_text([id])[0] >= 0:
                raise InputError(
                    f"The table {table.name!r} already has a row {quote(id)}. Give the new row "
                    "another id, or change the old one with hopline update."
                )
            new.ids[id] = new.first + number
        return new

    def _add_known(self, new: _NewRows, known: list[Record]) -> None:
        if not known:
            return
        table = self._schema.predicted
        records, time = (
            [self._sort(table, one) for one in known],
            table.time_column or table.time_link,
        )
        if time and any(fold(time) in record for record in records):
            raise InputError(
                f"A known row keeps its {quote(time)}. To score it at another time, give it under "
                "nodes with a new id."
            )
        ids = new_ids([record.get(fold(str(table.id_column))) for record in records])
        known_rows(self._predicted_ids(), ids)
        for id, row, record in zip(ids, self._ids(table.name).find_text(ids), records, strict=True):
            new.ids[id], new.known[len(new.records)] = new.first + len(new.records), int(row)
            new.records.append(record)

    def _sort(self, table: TableSchema, record: Record) -> Record:
        columns, found = self._columns[table.name], {}
        for key, value in record_cells(record):
            name = fold(
                table.id_column if key == "id" and table.id_column and key not in columns else key
            )
            if name not in columns:
                raise InputError(
                    f"The table {table.name!r} has no column {quote(key)}. "
                    f"{did_you_mean(key, columns.values())}"
                )
            if name in found:
                raise InputError(f"{quote(key)} is given twice, under two names. Keep one.")
            found[name] = value
        return found

    def _column(self, table: str, new: _NewRows, name: str, comma: bool = False) -> pa.Array:
        cells = [record.get(fold(name)) for record in new.records]
        if comma:  # A JSON number is no text, so the file's decimal mark must not change it.
            cells = [repr(c).replace(".", ",") if isinstance(c, float) else c for c in cells]
        return marked_null(json_column(cells), self.spec.of_table(table).null)

    def _targets(self, number: int, new: dict[str, _NewRows], unknown: dict[str, None]) -> Rows:
        link = self._schema.links[number]
        source, target = new[link.table], new[link.target]
        if not source.records:
            return np.empty(0, np.int32)
        cells = self._column(link.table, source, link.column).to_pylist()
        ids = [
            "" if cell in (None, "") else as_id(cell, f"A {link.column} of {link.table!r}")
            for cell in cells
        ]
        rows, table = (
            find_rows(self._ids(link.target), from_texts(ids)),
            self._schema.tables[link.target],
        )
        rule = "add" if table.from_links else self.spec.of_table(link.table).unknown_nodes
        for at in np.flatnonzero(rows < 0).tolist():
            if (id := ids[at]) and id not in target.ids:
                if rule == "error":
                    raise InputError(
                        f"Row {at + 1} of {link.table!r} has the {link.column} {quote(id)}, and "
                        f"{link.target!r} has no such row. Give that row under tables, or leave "
                        "the link empty."
                    )
                unknown |= {} if table.from_links else {id: None}
                if rule == "add" and not table.timed:
                    target.ids[id] = target.first + len(target.records)
                    target.records.append({})
            rows[at] = target.ids.get(id, -1)
        return rows

    def _encode(self, table: TableSchema, new: _NewRows, grown: GrownTables) -> None:
        name, count = table.name, len(new.records)
        columns = {"id": from_texts([*new.ids])}
        if not table.encodes_ids:
            columns = {
                one.column: self._column(
                    name, new, one.column, getattr(one, "decimal", "") == "comma"
                )
                for one in table.encoders
            }
        try:
            new.values = encode_rows(table, columns, count, Counter())
            if table.time_column:
                order = self.spec.of_table(name).date_order or table.time_order
                new.times = as_times(self._column(name, new, table.time_column), order)
        except BadValueError as error:
            column = quote(error.column or table.time_column)
            raise InputError(
                f"Row {error.position + 1} of {name!r}, column {column}: {error.reason}"
            ) from None
        if table.time_link:
            link = self._schema.time_link_of(name)
            new.times = grown.times(self._schema.links[link].target, grown.new_targets[link])
        if table.timed and new.known:
            rows = np.array([*new.known.values()], np.int32)
            new.times[[*new.known]] = self._stored.times(name, rows)
        needs_times = name == self._schema.predict or (
            table.timed and self.spec.of_table(name).missing_time == "error"
        )
        if needs_times and (new.times == NEVER).any():
            raise InputError(
                f"Row {int(new.times.argmax()) + 1} of {name!r} has no time. Give its "
                f"{quote(table.time_column or table.time_link)}."
            )
