"""Running totals as of the export, such as a customer's lifetime orders, which hold the future.

A column is ranked against what the linked rows add up to: by the last training cutoff, after it,
and in all. An honest trait, such as income, follows the whole a little better than either part too,
since more rows have less noise. So there are two narrower signs. No label is read.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hopline._arrays import AnyArray, Float64s, Int64s, slices
from hopline.workers.ingest.leaks import comparable, values_at
from hopline.workers.ingest.roles import InputTables
from hopline.workers.kinds.linked.schema import TableEncoders
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.tables.arrow import floats
from hopline.workers.tables.as_text import marked_null
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.encoders.numbers import NumberEncoder
from hopline.workers.tables.times import NEVER, Times

_MOST_ROWS = 1 << 14
_LEAST_ROWS = 50
_MOST_SUMS = 8
"""Of one table's columns."""


class _Total(NamedTuple):
    """For each of some rows, one statistic of the rows that link to it, as ranks."""

    name: str
    whole: Float64s
    parts: list[tuple[Float64s, float]]
    """The same before the cutoff, and after it, each with its share of the linked rows."""


@dataclass(frozen=True)
class Totals:
    stored: TableFiles
    tables: InputTables
    encoders: TableEncoders
    cutoff: int
    """That of the last training row."""

    def find(self, table: str, rows: Int64s, columns: list[NumberEncoder]) -> dict[str, str]:
        """The reason for each column that is one. `rows` are there by the cutoff."""
        found, own = dict[str, str](), self.tables[table]
        for some, entity, targets in self._entities(table, rows[:: -(-len(rows) // _MOST_ROWS)]):
            if len(some) < _LEAST_ROWS or not (totals := [*self._totals(entity, targets)]):
                continue
            times = self.stored.times(entity)
            ages = None if times is None else _ranks(-times[targets])
            for encoder in columns:
                with suppress(BadValueError):  # encoding names its row
                    values = floats(comparable(encoder, values_at(own, encoder.column, some)))
                    if name := _followed(values, totals, ages):
                        found[encoder.column] = (
                            f"It is a running total as of the export: it follows {name} there, "
                            "and not at the training cutoffs."
                        )
        return found

    def _entities(self, table: str, rows: Int64s) -> Iterator[tuple[Int64s, str, Int64s]]:
        """A row may have its own totals. A predicted one may have those of a row it links to."""
        schema = self.stored.schema
        if schema.links_to(table):
            own = rows[rows < len(self.stored.ids(table))]  # later versions come after the ids
            yield own, table, own
        for link in schema.links_from(table) if table == schema.predict else ():
            targets = self.stored.targets(link)[rows].astype(np.int64)
            distinct, first = np.unique(targets, return_index=True)
            first = np.sort(first[distinct >= 0])
            yield rows[first], schema.links[link].target, targets[first]

    def _totals(self, entity: str, rows: Int64s) -> Iterator[_Total]:
        schema = self.stored.schema
        for link in schema.links_to(entity):
            if (times := self.stored.times(schema.links[link].table)) is not None:
                yield from self._over(link, times, rows)

    def _over(self, link: int, times: Times, rows: Int64s) -> Iterator[_Total]:
        schema, count = self.stored.schema, len(rows)
        table = schema.source(link)
        targets = self.stored.targets(link)
        places = np.full(len(self.stored.ids(schema.links[link].target)) + 1, count, np.int32)
        places[rows] = np.arange(count)

        def cells(span: slice) -> Int64s:
            """Each of `rows` has one before the cutoff and one after. So do all others together."""
            own = np.where(times[span] == NEVER, count, places[targets[span]])
            return np.asarray(own + (count + 1) * (table.known(times[span]) > self.cutoff))

        counts, last = np.zeros(2 * count + 2), np.full(2 * count + 2, -np.inf)
        for span in slices(len(targets)):
            own = cells(span)
            counts += np.bincount(own, minlength=len(counts))
            np.maximum.at(last, own, times[span].astype(np.float64))
        before, after = counts.reshape(2, -1)[:, :-1]
        if not before.any() or not after.any():
            return
        share = before.sum() / (before + after).sum()
        yield _total(f"the count of {table.name!r}", before, after, share)
        before, after = last.reshape(2, -1)[:, :-1]
        newest = _ranks(np.maximum(before, after))
        yield _Total(f"the last time in {table.name!r}", newest, [(_ranks(before), 0.05)])
        numbers = [one for one in self.encoders[table.name] if isinstance(one, NumberEncoder)]
        for encoder in numbers[:_MOST_SUMS]:
            sums = np.zeros(2 * count + 2)
            for span, values in self._numbers(table.name, encoder):
                sums += np.bincount(cells(span), np.nan_to_num(values), len(sums))
            before, after = sums.reshape(2, -1)[:, :-1]
            yield _total(f"the sum of {table.name}.{encoder.column}", before, after, share)

    def _numbers(self, table: str, encoder: NumberEncoder) -> Iterator[tuple[slice, Float64s]]:
        own = self.tables[table]
        with suppress(BadValueError):
            for start, batch in own.table.batches([encoder.column]):
                values = encoder.read(marked_null(batch[encoder.column], own.spec.null))
                yield slice(start, start + len(values)), values


def _total(name: str, before: Float64s, after: Float64s, share: float) -> _Total:
    parts = [(_ranks(before), share), (_ranks(after), 1 - share)]
    return _Total(name, _ranks(before + after), parts)


def _followed(values: Float64s, totals: list[_Total], ages: Float64s | None) -> str | None:
    given = ~np.isnan(values)
    if given.sum() < _LEAST_ROWS:
        return None
    ranks = _ranks(values[given])

    def correlation(other: Float64s) -> float:
        varies = np.ptp(ranks) and np.ptp(other[given])
        return float(np.corrcoef(ranks, other[given])[0, 1]) if varies else 0.0

    accumulates = ages is not None and _accumulates(values[given], correlation(ages))
    for total in totals:
        whole, parts = correlation(total.whole), [correlation(part) for part, _ in total.parts]
        # What a trait leaves unexplained of the whole is at least a part's share of what it leaves
        # of that part. A total leaves far less.
        bounds = (
            share * (1 - part**2) for part, (_, share) in zip(parts, total.parts, strict=True)
        )
        if 1 - whole**2 < min(bounds) / 2:
            return total.name
        if accumulates and len(parts) > 1 and whole > max(parts[0] + 0.01, 0.25):
            return total.name
    return None


def _accumulates(values: Float64s, with_age: float) -> bool:
    """A total of something that the tables lack starts from a floor, and grows with a row's age."""
    distinct, counts = np.unique(values, return_counts=True)
    has_floor = distinct[0] >= 0 and counts[0] >= len(values) / 10 and len(distinct) > 10
    return bool(has_floor and with_age > max(0.1, 4 / np.sqrt(len(values))))


def _ranks(values: AnyArray) -> Float64s:
    ordered = np.sort(values)
    return np.asarray((ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2)
