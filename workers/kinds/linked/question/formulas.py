"""The value of `target` or `among` for some entities, each at its own moment.

A row counts once it is known, as it does for a feature. So what a horizon after a cutoff holds is
just what the features at that cutoff can't see.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from hopline._arrays import Float64s, Int32s, Int64s, Mask, slices
from hopline.errors import InputError
from hopline.specs.times import duration_microseconds
from hopline.storage.graphs.graph import Graph
from hopline.workers.kinds.linked.features.steps import follow, listed
from hopline.workers.kinds.linked.ingest.measures import as_numbers
from hopline.workers.kinds.linked.question.plan import (
    Formula,
    Plan,
    Probe,
    RowFormula,
    Step,
    Term,
    operand,
)
from hopline.workers.kinds.linked.question.resolving import table_at, timed_hop
from hopline.workers.kinds.linked.stored import StoredTables, Tables
from hopline.workers.kinds.linked.versions.past import ALWAYS
from hopline.workers.kinds.linked.versions.reading import ids_of, member_lists, own_version
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.expressions.engine import evaluate, naming
from hopline.workers.tables.times import Times

_ROWS_AT_ONCE = 1 << 17
_DISTINCT_AT_ONCE = 1 << 12
"""So many queries hold their different values together."""


class _Reached(NamedTuple):
    """Some ways along a path, each for one query."""

    queries: Int64s
    rows: list[Int32s]
    """The entity, and then the row after each step."""


class Ways(NamedTuple):
    """Some ways to the items of a list, each for one query."""

    queries: Int64s
    items: Int32s
    """Rows of their table."""
    times: Times
    """When the last of the rows that it rests on became known."""
    rows: list[Int32s]
    """After each step."""


def find_ways(tables: Tables, plan: Plan, entities: Int32s, ends: Times) -> Iterator[Ways]:
    """All that each entity's path led to by its end, and that the FILTER keeps."""
    [term] = plan.target.terms
    walk = _Walk(tables, term, ends, None, plan.target.title)
    start = _Reached(np.arange(len(ends)), [own_version(tables, entities, ends)])
    for reached in walk.kept(start):
        yield Ways(reached.queries, walk.items(reached), walk.known(reached), reached.rows[1:])


@dataclass(frozen=True)
class Asker:
    tables: StoredTables
    plan: Plan
    horizon: int

    @classmethod
    def of(cls, graph: Graph) -> Self:
        question = graph.manifest.question
        assert question
        plan, horizon = Plan.load(graph.files, graph.manifest.data), question.horizon
        return cls(StoredTables.of(graph), plan, duration_microseconds(horizon))

    def admitted(self, entities: Int32s, cutoffs: Times) -> Mask:
        if not (among := self.plan.among):
            return np.ones(len(entities), np.bool_)
        return np.abs(as_numbers(self._values(among, entities, cutoffs, None), among.title)) > 0

    def labels(self, entities: Int32s, cutoffs: Times) -> pa.Array:
        return self._values(self.plan.target, entities, cutoffs + self.horizon, self.horizon)

    def _values(
        self, formula: Formula, entities: Int32s, ends: Times, window: int | None
    ) -> pa.Array:
        values = []
        for start in range(0, max(len(entities), 1), _ROWS_AT_ONCE):
            some, found = slice(start, start + _ROWS_AT_ONCE), []
            for term in formula.terms:
                own = duration_microseconds(term.window) if term.window else window
                walk = _Walk(self.tables, term, ends[some], own, formula.title)
                found.append(walk.totals(entities[some]))
            values.append(_evaluate(formula.sql, found, formula.title))
        return pa.concat_arrays(values)


@dataclass(frozen=True)
class _Walk:
    """One term, over the rows that become known in `window` up to each query's end."""

    tables: Tables
    term: Term
    ends: Times
    window: int | None
    title: str

    def totals(self, entities: Int32s) -> Float64s:
        """No rows have a count and a sum of 0, and NaN for the others."""
        rows, statistic = own_version(self.tables, entities, self.ends), self.term.statistic
        start = _Reached(np.arange(len(rows)), [rows])
        if statistic == "distinct":
            return self._count_distinct(rows)
        if not self.term.value:
            return self._count_rows(start)
        counts = np.zeros(len(rows))
        totals = np.full(len(rows), np.nan if statistic in ("min", "max") else 0.0)
        combine = {"min": np.fmin, "max": np.fmax}.get(statistic, np.add)
        for queries, values in self._values(start):
            np.add.at(counts, queries, 1.0)
            combine.at(totals, queries, values)
        if statistic == "mean":
            totals /= np.where(counts > 0, counts, np.nan)
        return counts if statistic == "count" else totals

    def kept(self, start: _Reached) -> Iterator[_Reached]:
        """The whole ways that have a value."""
        for reached in self._follow(start, len(self.term.steps)):
            if self.term.value:
                kept = ~np.isnan(self._value(self.term.value, reached))
                reached = _Reached(reached.queries[kept], [rows[kept] for rows in reached.rows])
            yield reached

    def items(self, reached: _Reached) -> Int32s:
        return ids_of(self.tables, table_at(self.tables.schema, self.term.steps), reached.rows[-1])

    def known(self, reached: _Reached) -> Times:
        """The first cutoff that sees each way, with all that its value reads."""
        schema, steps = self.tables.schema, self.term.steps
        seen = [(step, reached.rows[depth]) for depth, step in enumerate(steps, 1)]
        for probe in self.term.value.probes if self.term.value else ():
            rows = reached.rows[probe.depth]
            for link in probe.joins:
                rows = follow(self.tables, link, rows, self.ends[reached.queries])
                seen.append((Step(link=link, is_hop=False), rows))
        latest = np.full(len(reached.queries), ALWAYS)
        for step, rows in seen:
            if (table := schema.tables[table_at(schema, [step])]).timed:
                times = self.tables.times(table.name, rows)
                times = table.known(times) if step.is_hop else table.joinable(times)
                np.maximum(latest, times, out=latest, where=rows >= 0)
        return latest

    def _count_rows(self, start: _Reached) -> Float64s:
        counts, last = np.zeros(len(start.queries)), len(self.term.steps) - 1
        for reached in self._follow(start, last):
            for places, _, starts, stops in self._members(reached, last):
                np.add.at(counts, reached.queries[places], (stops - starts).astype(np.float64))
        return counts

    def _count_distinct(self, rows: Int32s) -> Float64s:
        """A pair of a query and a value is held as one complex number."""
        counts = np.zeros(len(rows))
        for span in slices(len(rows), _DISTINCT_AT_ONCE):
            some = np.arange(span.start, span.stop)
            held = [np.empty(0, np.complex128)]
            for queries, values in self._values(_Reached(some, [rows[some]])):
                held.append(queries + 1j * values)
                if sum(map(len, held)) > 2 * len(held[0]):
                    held = [np.unique(np.concatenate(held))]
            np.add.at(counts, np.unique(np.concatenate(held)).real.astype(np.int64), 1.0)
        return counts

    def _values(self, start: _Reached) -> Iterator[tuple[Int64s, Float64s]]:
        formula = self.term.value
        if self.term.steps and not self.term.steps[-1].is_hop:
            for reached in self.kept(start):
                yield reached.queries, self.items(reached).astype(np.float64)
            return
        assert formula
        for reached in self._follow(start, len(self.term.steps)):
            values = self._value(formula, reached)
            yield reached.queries[~np.isnan(values)], values[~np.isnan(values)]

    def _value(self, formula: RowFormula, reached: _Reached) -> Float64s:
        operands = [self._read(probe, reached) for probe in formula.probes]
        if formula.sql == f'"{operand(0)}"':
            return operands[0]
        return as_numbers(_evaluate(formula.sql, operands, self.title), self.title)

    def _read(self, probe: Probe, reached: _Reached) -> Float64s:
        rows = reached.rows[probe.depth]
        for link in probe.joins:
            rows = follow(self.tables, link, rows, self.ends[reached.queries])
        (matrix, places), values = self.tables.values(probe.table, rows), np.full(len(rows), np.nan)
        parts = self.tables.schema.tables[probe.table].measure_span(probe.measure)
        values[places >= 0] = matrix[places[places >= 0], parts].sum(1, np.float64)
        return values

    def _follow(self, reached: _Reached, steps: int) -> Iterator[_Reached]:
        """Up to so many steps from the entity, a bounded number of ways at a time."""
        if (depth := len(reached.rows) - 1) == steps:
            yield reached
            return
        take_step = self._hop if self.term.steps[depth].is_hop else self._join
        for places, rows in take_step(reached, depth):
            checkpoint()
            further = [*(earlier[places] for earlier in reached.rows), rows]
            yield from self._follow(_Reached(reached.queries[places], further), steps)

    def _join(self, reached: _Reached, depth: int) -> Iterator[tuple[Int64s, Int32s]]:
        link, ends = self.term.steps[depth].link, self.ends[reached.queries]
        rows = follow(self.tables, link, reached.rows[-1], ends)
        yield np.flatnonzero(rows >= 0), rows[rows >= 0]

    def _hop(self, reached: _Reached, depth: int) -> Iterator[tuple[Int64s, Int32s]]:
        for places, members, starts, stops in self._members(reached, depth):
            for lists, at in listed(starts, stops, _ROWS_AT_ONCE):
                yield places[lists], members[at]

    def _members(
        self, reached: _Reached, depth: int
    ) -> Iterator[tuple[Int64s, Int32s, Int64s, Int64s]]:
        """Some of the ways, the members of their hop, and where those of each start and stop."""
        link, ends = self.term.steps[depth].link, self.ends[reached.queries]
        bounded = depth == timed_hop(self.tables.schema, self.term.steps)
        windows = [self.window] if self.window and bounded else []
        for some, _, found in member_lists(self.tables, link, reached.rows[-1], ends):
            bounds = found.bounds(ends[some], *windows)
            yield np.arange(len(ends))[some], found.rows, bounds[:, -2], bounds[:, -1]


def _evaluate(sql: str, operands: list[Float64s], title: str) -> pa.Array:
    columns = {operand(at): (from_numpy(x, np.isnan(x)), None) for at, x in enumerate(operands)}
    try:
        with naming(title):
            return evaluate(sql, columns, len(operands[0]))
    except BadValueError as error:
        raise InputError(f"{title}: {error.reason}") from None
