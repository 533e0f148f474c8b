"""A request's rows of linked tables, laid over the stored ones as if they had been added."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from hopline._arrays import Float32s, Int32s, Mask
from hopline._native import frozen
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.tables import did_you_mean
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.arrays.patches import places_in
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.request_rows import (
    GrownIds,
    Record,
    RequestRows,
    RequestTable,
    check_size,
)
from hopline.workers.kinds.linked.features.kernels import join_lists
from hopline.workers.kinds.linked.ingest.measures import MeasureReader
from hopline.workers.kinds.linked.ingest.values import encode_rows
from hopline.workers.kinds.linked.schema import TableSchema
from hopline.workers.kinds.linked.stored import Members, StoredTables, take
from hopline.workers.kinds.linked.versions.past import Past
from hopline.workers.kinds.linked.versions.reading import members_of, own_version
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.expressions.inputs import with_values
from hopline.workers.tables.times import NEVER, Times, as_times


@dataclass
class _NewRows:
    """Of one table. They are numbered on from its stored rows."""

    first: int
    rows: RequestRows
    ids: GrownIds | None
    """None for a table that is neither linked to nor predicted."""
    known: dict[int, int] = field(default_factory=dict)
    """For each of `rows` that changes a stored row, by its place: that row."""
    values: Float32s = field(default_factory=lambda: np.empty((0, 0), np.float32))
    times: Times = field(default_factory=lambda: np.empty(0, np.int64))


@dataclass
class GrownTables:
    stored: StoredTables
    new: dict[str, _NewRows]
    new_targets: list[Int32s]
    unknown: list[str]
    """The ids that links hold, and that no table has."""

    def __post_init__(self) -> None:
        self.schema = self.stored.schema

    def values(self, table: str, rows: Int32s) -> tuple[Float32s, Int32s]:
        new = self.new[table]
        if rows.max(initial=-1) < new.first:
            return self.stored.values(table, rows)
        distinct, places = np.unique(rows, return_inverse=True)
        old = distinct[(distinct >= 0) & (distinct < new.first)]
        added = new.values[distinct[distinct >= new.first] - new.first]
        stored, at = self.stored.values(table, old)
        matrix = np.concatenate([stored[at], added])
        return matrix, (places - int(distinct[0] < 0)).astype(np.int32)

    def times(self, table: str, rows: Int32s) -> Times:
        new = self.new[table]
        added = take(new.times, rows - new.first, NEVER)
        return np.where(rows < new.first, self.stored.times(table, rows), added)

    def targets(self, link: int, rows: Int32s) -> Int32s:
        first = self.new[self.schema.links[link].table].first
        added = take(self.new_targets[link], rows - first, -1)
        return np.where(rows < first, self.stored.targets(link, rows), added)

    def members(self, link: int, rows: Int32s) -> Members:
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
        return members_of(self, link, members, owners, rows)

    def leads_later(self, link: int) -> bool:
        timed = self.schema.target(link).timed
        return self.stored.leads_later(link) or (timed and len(self.new_targets[link]) > 0)

    def past(self, table: str) -> Past | None:
        return self.stored.past(table)


class ChangedTables(GrownTables):
    """The known rows were read as new ones. Here each takes the place of its stored row."""

    def __init__(self, grown: GrownTables, cutoffs: Times) -> None:
        """`cutoffs` are those of the known rows. Each starts from the version that it had then."""
        super().__init__(grown.stored, grown.new, grown.new_targets, grown.unknown)
        table, new = grown.schema.predicted, grown.new[grown.schema.predict]
        places = np.array(sorted(new.known, key=new.known.__getitem__))
        self._rows = np.array([new.known[place] for place in places], np.int32)

        def given(column: str) -> Mask:
            return np.asarray(new.rows.given(column)[places])

        versions = own_version(grown, self._rows, cutoffs[places - places.min()])
        stored, at = grown.stored.values(table.name, versions)
        self._values = stored[at]
        for encoder, span in table.column_spans():
            changed = given(encoder.column)
            self._values[changed, span] = new.values[places[changed], span]
        self._targets = {}
        for link in grown.schema.links_from(table.name):
            changed, read = given(grown.schema.links[link].column), grown.new_targets[link]
            self._targets[link] = np.where(changed, read[places], grown.targets(link, versions))
            read[places] = -1
        past = grown.past(table.name)
        self._past = past and replace(past, fixed=self._rows)

    def past(self, table: str) -> Past | None:
        return self._past if table == self.schema.predict else super().past(table)

    def values(self, table: str, rows: Int32s) -> tuple[Float32s, Int32s]:
        matrix, places = super().values(table, rows)
        if table != self.schema.predict:
            return matrix, places
        known = places_in(self._rows, rows)
        others, at = np.unique(places[(known < 0) & (places >= 0)], return_inverse=True)
        known[(known < 0) & (places >= 0)] = len(self._rows) + at
        return np.concatenate([self._values, matrix[others]]), known.astype(np.int32)

    def targets(self, link: int, rows: Int32s) -> Int32s:
        targets = super().targets(link, rows)
        if link not in self._targets:
            return targets
        known = places_in(self._rows, rows)
        return np.where(known < 0, targets, self._targets[link][known])

    def members(self, link: int, rows: Int32s) -> Members:
        """No hop enters a predicted table that has times, so the rows that move have none."""
        if link not in self._targets:
            return super().members(link, rows)
        distinct = np.unique(rows)
        lists = super().members(link, distinct)
        members = join_lists(frozen(lists.rows), lists.starts, lists.stops)
        stay = places_in(self._rows, members) < 0
        owners = np.append(distinct.repeat(lists.stops - lists.starts)[stay], self._targets[link])
        return members_of(self, link, np.append(members[stay], self._rows), owners, rows)


class NewRowReader:
    def __init__(
        self, graph: Graph, stored: StoredTables, measures: Collection[tuple[str, int]] = ()
    ) -> None:
        """`measures` are those that will be read, by table and place. The others stay missing."""
        self._measures = measures
        self._stored, self._schema, self._graph = stored, stored.schema, graph
        self.spec = GraphSpec.parse(graph.manifest.options)
        self._ids: Callable[[str], IdIndex] = cache(stored.stored.ids)
        self._predicted_ids = cache(graph.ids)
        self._sizes = {one.name: one.rows + one.dropped for one in graph.manifest.tables}
        self._sizes |= {name: past.end for name in self._sizes if (past := stored.past(name))}
        self._tables = {name: self._request_table(one) for name, one in self._schema.tables.items()}

    def read(self, given: dict[str, list[Record]], known: list[Record]) -> GrownTables:
        """`known` are changes to rows of the predicted table. See `ChangedTables`."""
        for name in given.keys() - {*self.spec.tables, self._schema.predict}:
            raise InputError(
                f"The model has no table {quote(name)} that takes rows. "
                f"{did_you_mean(name, self.spec.tables)}"
            )
        new = {
            name: self._rows(table, given.get(name, []))
            for name, table in self._schema.tables.items()
        }
        if known:
            self._add_known(new[self._schema.predict], known)
        unknown: list[str] = []
        found = [self._targets(number, new, unknown) for number in range(len(self._schema.links))]
        # The rows that links have added link to nothing.
        targets = [
            np.pad(rows, (0, len(new[link.table].rows) - len(rows)), constant_values=-1)
            for link, rows in zip(self._schema.links, found, strict=True)
        ]
        grown = GrownTables(self._stored, new, targets, [*dict.fromkeys(unknown)])
        for table in self._schema.in_time_order():
            if new[table.name].rows:
                self._encode(table, new[table.name], grown)
        return grown

    def _request_table(self, table: TableSchema) -> RequestTable:
        spec = self.spec if table.from_links else self.spec.of_table(table.name)
        id_column = "id" if table.from_links else table.id_column
        spec, roles = spec.model_copy(update={"id_column": id_column}), ["id"] * bool(id_column)
        features = [one.column for one in table.column_encoders]
        return RequestTable(self._graph.manifest, table.name, spec, roles, features)

    def _rows(self, table: TableSchema, records: list[Record]) -> _NewRows:
        check_size(len(records), table.stored_width)
        first, rows, ids = self._sizes[table.name], self._tables[table.name].read(records), None
        if table.indexed:
            ids = GrownIds(self._ids(table.name), first)
            ids.add(rows.new_ids(ids.stored) if rows else [])
        return _NewRows(first, rows, ids)

    def _add_known(self, new: _NewRows, known: list[Record]) -> None:
        assert new.ids
        table, rows = self._schema.predicted, new.rows.table.read(known, known=True)
        if (time := table.time_column or table.time_link) and rows.given(time).any():
            raise InputError(
                f"A known row keeps its {quote(time)}. To score it at another time, give it under "
                "nodes with a new id."
            )
        ids, _ = rows.known_ids(self._predicted_ids())
        new.known |= enumerate(new.ids.stored.find_text(ids).tolist(), len(new.rows))
        new.ids.add(ids)
        new.rows.records.extend(rows.records)

    def _targets(self, number: int, new: dict[str, _NewRows], unknown: list[str]) -> Int32s:
        link = self._schema.links[number]
        source, target, table = new[link.table], new[link.target], self._schema.tables[link.target]
        if not source.rows:
            return np.empty(0, np.int32)
        assert target.ids
        rule = "add" if table.from_links else source.rows.table.spec.unknown_nodes
        ids, adds = source.rows.links(link.column), rule == "add" and not table.timed
        rows, strangers = target.ids.follow(ids, adds)
        if strangers and rule == "error":
            raise InputError(
                f"Row {ids.index(strangers[0]) + 1} of {link.table!r} has the {link.column} "
                f"{quote(strangers[0])}, and {link.target!r} has no such row. Give that row under "
                "tables, or leave the link empty."
            )
        if adds:
            target.rows.records.extend({} for _ in strangers)
        if not table.from_links:
            unknown += strangers
        return rows

    def _measure(self, table: TableSchema, place: int, new: _NewRows) -> None:
        measure, links = table.measures[place], self._schema.links
        keys = {table.id_column, *(links[at].column for at in self._schema.links_from(table.name))}
        reader = MeasureReader(measure, table.name, [*measure.types], keys)
        raw = {name: new.rows.values(name, one.decimal) for name, one in measure.types.items()}
        reader.types = {name: with_values(one, raw[name]) for name, one in measure.types.items()}
        reader.fill(raw, new.values[:, table.measure_span(place)])

    def _encode(self, table: TableSchema, new: _NewRows, grown: GrownTables) -> None:
        name, spec = table.name, new.rows.table.spec
        if new.ids and table.encodes_ids:
            columns = {"id": from_texts([*new.ids.added])}
        else:
            columns = new.rows.features(table.encoders)
        try:
            new.values = encode_rows(table, columns, len(new.rows), Counter())
            for place in (place for own, place in self._measures if own == name):
                self._measure(table, place, new)
            if table.time_column:
                order = spec.date_order or table.time_order
                new.times = as_times(new.rows.values(table.time_column), order)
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
        needs_times = name == self._schema.predict or (table.timed and spec.missing_time == "error")
        if needs_times and (new.times == NEVER).any():
            raise InputError(
                f"Row {int(new.times.argmax()) + 1} of {name!r} has no time. Give its "
                f"{quote(table.time_column or table.time_link)}."
            )
