"""Links, and statistics of several rows, that give the label away though no one value does.

Rows with times of their own are the examples' past, and no statistic of those is judged.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float64s, Int64s
from hopline.errors import InputError
from hopline.workers.ingest.leaks import (
    can_leak,
    comparable,
    gives_label_away,
    leak_refusal,
    leak_remedies,
    values_at,
)
from hopline.workers.ingest.roles import InputTable, InputTables
from hopline.workers.kinds.linked.ingest.leaks import Seen, SeenRows, joined_rows
from hopline.workers.kinds.linked.ingest.required import reached_from
from hopline.workers.kinds.linked.schema import AnyEncoder, Schema, TableEncoders
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import READING
from hopline.workers.tables.arrow import floats, from_numpy, holds
from hopline.workers.tables.bad_values import BadValueError

_MOST_MEMBERS = 1 << 17
_FEW_VALUES = 8
"""A link to so few rows is a category. Of a category, so many values are counted."""


def refuse_giveaways(
    context: Context,
    stored: TableFiles,
    tables: InputTables,
    encoders: TableEncoders,
    seen: SeenRows,
) -> None:
    schema, tasks = stored.schema, list[Callable[[], None]]()
    for number, link in enumerate(schema.links):
        own = tables[link.table]
        judged = [one for one in encoders[link.table] if can_leak(own, one)]
        for some in filter(_has_classes, seen[link.table]):
            tasks.append(partial(_judge_join, stored, number, own, some))
        for some in filter(_has_classes, seen[link.target] if _is_open(schema, number) else []):
            tasks.append(partial(_judge_hop, stored, number, own, judged, some))
    context.run("Looking for leaks in links", tasks, READING)


def refuse_giveaway_columns(
    context: Context, schema: Schema, tables: InputTables, seen: SeenRows
) -> None:
    """For a question, whose labels are made only after its columns have been chosen."""
    tasks = [
        partial(_judge_column, own, encoder, some)
        for name, own in tables.items()
        if not schema.tables[name].timed or name in _joined_tables(schema)
        for encoder in schema.tables[name].column_encoders
        if can_leak(own, encoder)
        for some in seen[name]
    ]
    context.run("Looking for leaks", tasks, READING)


def _has_classes(seen: Seen) -> bool:
    return bool(np.ptp(seen.labels))


def _joined_tables(schema: Schema) -> set[str]:
    return reached_from(schema.predict, [(link.table, link.target) for link in schema.links])


def _is_open(schema: Schema, number: int) -> bool:
    """Whether time hides nothing of a hop. The time of an example's own row is none of a note's."""
    link = schema.links[number]
    table = schema.tables[link.table]
    borrowed = table.time_link == link.column and link.target in _joined_tables(schema)
    return table.name != schema.predict and (not table.timed or borrowed)


def _judge_column(own: InputTable, encoder: AnyEncoder, seen: Seen) -> None:
    values = comparable(encoder, values_at(own, encoder.column, seen.rows))
    if gives_label_away(values, seen.labels):
        raise leak_refusal(own, encoder.column)


def _judge_join(stored: TableFiles, link: int, own: InputTable, seen: Seen) -> None:
    column, rows = own.links[stored.schema.links[link].column], joined_rows(stored, link, seen)
    values = rows if len(np.unique(rows)) <= _FEW_VALUES else np.zeros_like(rows)
    if not own.keeps(column) and gives_label_away(from_numpy(values, rows < 0), seen.labels):
        raise leak_refusal(own, column)


def _judge_hop(
    stored: TableFiles, link: int, own: InputTable, encoders: list[AnyEncoder], seen: Seen
) -> None:
    column, counts = own.links[stored.schema.links[link].column], np.zeros(len(seen.rows), np.int64)
    for _, places in _members(stored, link, seen):
        counts += np.bincount(places, minlength=len(counts))
    if not own.keeps(column) and _tells(counts.astype(np.float64), seen):
        raise InputError(
            f"The number of linked rows of {own.name!r} gives the label away. If they are added "
            f"as things happen, give the table a time_column. {leak_remedies(own, column)}"
        )
    order = np.random.default_rng(0).permutation(np.flatnonzero(counts <= _MOST_MEMBERS // 128))
    chosen = np.sort(order[counts[order].cumsum() <= _MOST_MEMBERS])
    if not encoders or counts[chosen].max(initial=0) < 2:  # single rows are judged as columns
        return
    seen = seen.where(chosen)
    rows, places = map(np.concatenate, zip(*_members(stored, link, seen), strict=True))
    for encoder in encoders:
        with suppress(BadValueError):  # encoding names its row
            values = comparable(encoder, values_at(own, encoder.column, rows))
            if any(_tells(one, seen) for one in _statistics(values, places, len(chosen))):
                raise leak_refusal(own, encoder.column)


def _members(stored: TableFiles, link: int, seen: Seen) -> Iterator[tuple[Int64s, Int64s]]:
    """The rows that link to those of `seen` by their cutoffs, each with its place in `seen`."""
    table = stored.schema.source(link)
    targets, times = stored.targets(link), stored.times(table.name)
    for rows in stored.linking_to(link, seen.rows):
        places = seen.rows.searchsorted(targets[rows])
        there = slice(None) if times is None else table.known(times[rows]) <= seen.cutoffs[places]
        yield rows[there], places[there]


def _statistics(values: pa.Array, places: Int64s, count: int) -> Iterator[Float64s]:
    """The sum and the mean of a number, or of being one of a category's commonest values."""
    if pa.types.is_floating(values.type):
        columns = [floats(values)]
    else:
        found = pc.value_counts(values.drop_null())
        commonest = found.field("values").take(pc.sort_indices(found.field("counts"))[::-1])
        columns = [holds(pc.equal(values, one)).astype(float) for one in commonest[:_FEW_VALUES]]
    for column in columns:
        given = ~np.isnan(column)
        sums = np.bincount(places[given], column[given], count)
        counts = np.bincount(places[given], minlength=count)
        yield np.where(counts, sums, np.nan)
        yield np.where(counts, sums / counts.clip(1), np.nan)


def _tells(values: Float64s, seen: Seen) -> bool:
    """By its order, or by being 0 for one class only, or for all the others."""
    given = ~np.isnan(values)
    values, labels = values[given], seen.labels[given]
    forms = from_numpy(values), from_numpy(values, values == 0)
    return any(gives_label_away(one, labels) for one in forms)
