"""Learning the schema: each column's encoder and each link's shape, from the early rows alone.

A row is early if it is there by the cutoff of the last training row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from hopline._arrays import Int32s, Int64s, Mask, slices
from hopline.errors import InputError
from hopline.specs.graph import MAX_FEATURES, GraphSpec
from hopline.workers.ingest.column_warnings import id_warnings
from hopline.workers.ingest.columns import fitting_fault, read_column
from hopline.workers.ingest.leaks import can_leak, comparable, values_at, why_left_out
from hopline.workers.ingest.roles import InputTable, InputTables
from hopline.workers.kinds.linked.ingest.examples import PredictedRows
from hopline.workers.kinds.linked.ingest.giveaways import refuse_giveaways
from hopline.workers.kinds.linked.ingest.keys import Keys
from hopline.workers.kinds.linked.ingest.leaks import SeenRows, judge_column, rows_seen
from hopline.workers.kinds.linked.ingest.totals import Totals
from hopline.workers.kinds.linked.schema import AnyEncoder, Link, Schema, TableEncoders
from hopline.workers.kinds.linked.stored import END_OF_TIME, TableFiles, latest_cutoff, take
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import MIB, TASK_BYTES, Need
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.as_text import as_names, marked_null
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.categories import CategoryEncoder
from hopline.workers.tables.encoders.fitted import ColumnEncoder, fit_encoder
from hopline.workers.tables.encoders.inference import infer_type
from hopline.workers.tables.encoders.numbers import NumberEncoder
from hopline.workers.tables.encoders.random import RandomEncoder
from hopline.workers.tables.times import DAY, NEVER

SAMPLE_ROWS = 1 << 16
"""A column's type and scale are judged on so many early rows. Its vocabulary is of them all."""
_SAMPLE_BYTES = 16 * MIB
SMALL_TABLE = 256
"""A table without columns gets a feature for each row if it has no more rows than this."""
_WIDEST = {"category": 1024, "tags": 2048, "text": 512}


@dataclass(frozen=True)
class _Early:
    """Which rows of one table are early."""

    stored: TableFiles
    table: str
    rows: int
    cutoff: int

    def are(self, times: Int64s) -> Mask:
        """For its rows with these times. A predicted row sees itself at once."""
        schema = self.stored.schema
        is_own = self.table == schema.predict
        return (times if is_own else schema.tables[self.table].joinable(times)) <= self.cutoff

    def masks(self) -> Iterator[tuple[slice, Mask]]:
        times = self.stored.times(self.table)
        for span in slices(self.rows):
            if times is None:
                yield span, np.ones(span.stop - span.start, np.bool_)
            else:
                yield span, self.are(times[span])

    @cached_property
    def sample(self) -> tuple[Int64s, int]:
        """Some, in order, and how many there are. No later row changes which are drawn."""
        count = sum(int(mask.sum()) for _, mask in self.masks())
        ranks = np.sort(np.random.default_rng(0).choice(count, min(count, SAMPLE_ROWS), False))
        found = [ranks[:0]]
        for span, mask in self.masks():
            own = np.flatnonzero(mask)
            found.append(span.start + own[ranks[(ranks >= 0) & (ranks < len(own))]])
            ranks = ranks - len(own)
        return np.concatenate(found), count


def learn_schema(
    context: Context,
    stored: TableFiles,
    tables: InputTables,
    keys: Keys,
    predicted: PredictedRows,
    spec: GraphSpec,
) -> tuple[Schema, list[str]]:
    """Also gives warnings."""
    schema, cutoff = stored.schema, min(predicted.last_training, latest_cutoff(spec))
    early = {name: _Early(stored, name, own.table.rows, cutoff) for name, own in tables.items()}
    if not schema.asks:  # a predicted row sees its own columns, even if it is later than --as-of
        early[schema.predict] = replace(early[schema.predict], cutoff=predicted.last_training)
    owners, tasks, warnings = [], [], []
    for name, own in tables.items():
        if not early[name].sample[1]:
            warnings.append(
                f"The table {name!r} has no row by the time of the last training row, so "
                "nothing is learnt from it."
            )
            continue
        for column in own.features:
            owners.append(name)
            tasks.append(partial(_fit_column, own, column, early[name]))
    need = Need(TASK_BYTES + max(keys.rows.values()))
    encoders: TableEncoders = {name: [] for name in schema.tables}
    fitted = context.run("Fitting columns", tasks, need)
    left_out: dict[str, dict[str, str]] = {name: {} for name in schema.tables}
    for name, (encoder, why) in zip(owners, fitted, strict=True):
        encoders[name].append(encoder)
        left_out[name] |= {encoder.column: why} if why else {}
    seen = rows_seen(stored, predicted, latest_cutoff(spec))
    _find_leaks(context, Totals(stored, tables, encoders, cutoff), early, seen, left_out)
    for name, own_encoders in encoders.items():
        encoders[name] = [one for one in own_encoders if one.column not in left_out[name]]
    refuse_giveaways(context, stored, tables, encoders, seen)
    learnt = {}
    for name, table in schema.tables.items():
        found = tables.get(name)
        has_columns = table.measures or (found and found.features.keys() - left_out[name])
        bare = bool(schema.links_to(name)) and not has_columns
        if bare and not (name == schema.predict and (table.timed or schema.asks)):
            width = (found.spec if found else spec).max_width
            encoders[name] = [_id_encoder(stored, name, keys, early, width)]
        if name in keys.ids:
            warnings += [f"In {name!r}, {one}" for one in id_warnings(keys.ids[name].ids)]
        learnt[name] = table.model_copy(
            update={
                "id_column": found.id if found and found.id else None,
                "time_order": keys.time_orders.get(name),
                "encoders": encoders[name],
                "left_out": left_out[name],
                "encodes_ids": bare and bool(encoders[name]),
            }
        )
        if (width := len(learnt[name].features)) > MAX_FEATURES:
            raise InputError(
                f"Table {name!r}: its columns make {width:,} features, past the limit of "
                f"{MAX_FEATURES:,}. Give it a max_width, or leave some out with ignore_column."
            )
    links = [_learn_link(stored, number, keys, early) for number in range(len(schema.links))]
    fields = {"tables": learnt, "links": links, "training_rows": predicted.training_rows}
    return schema.model_copy(update=fields), warnings


def _find_leaks(
    context: Context,
    totals: Totals,
    early: dict[str, _Early],
    seen: SeenRows,
    left_out: dict[str, dict[str, str]],
) -> None:
    """Adds to `left_out` what only other tables, or the labels, can show."""
    tables, predicted = totals.tables, totals.tables.get(totals.stored.schema.predict)
    need = Need(TASK_BYTES + 4 * max(own.table.rows for own in tables.values()))

    def judged(name: str) -> list[AnyEncoder]:
        own, gone = tables[name], left_out[name]
        return [
            one for one in totals.encoders[name] if one.column not in gone and can_leak(own, one)
        ]

    numbers = {
        name: [one for one in judged(name) if isinstance(one, NumberEncoder)] for name in tables
    }
    owners = [name for name in tables if numbers[name] and totals.cutoff != END_OF_TIME]
    summing = [partial(totals.find, name, early[name].sample[0], numbers[name]) for name in owners]
    for name, found in zip(owners, context.run("Looking for totals", summing, need), strict=True):
        left_out[name] |= found
    columns = [(name, encoder) for name in tables for encoder in judged(name)]
    tasks = [
        partial(judge_column, tables[name], predicted or tables[name], one, seen[name])
        for name, one in columns
    ]
    reasons = context.run("Looking for leaks", tasks, need)
    for (name, encoder), why in zip(columns, reasons, strict=True):
        if why:
            left_out[name][encoder.column] = why


def _fit_column(own: InputTable, name: str, early: _Early) -> tuple[ColumnEncoder, str | None]:
    """Also gives the reason to leave it out, if its own values show one."""
    sample, count = early.sample
    spec, kind = own.spec, own.features[name]
    first = next(values_at(own, name, sample[:64]))
    step = max(first.nbytes * len(sample) // (len(first) * _SAMPLE_BYTES), 1)
    sample = sample[::step]
    held = [*values_at(own, name, sample)]
    if len({values.type for values in held}) == 1:
        held = [pa.concat_arrays(held)]
    whole, rows = read_column(own.table, name, spec), len(sample)
    column = replace(
        whole, read=lambda: iter(held), rows=rows, examples=rows, any_case=not own.keeps(name)
    )
    try:
        kind = kind or infer_type(column)
        # Tags and words are stored a column each, so a long table keeps fewer of them.
        fitting = max((1 << 28) >> count.bit_length(), 32) if kind != "category" else MAX_FEATURES
        column = replace(column, max_width=spec.max_width or min(_WIDEST.get(kind, 1), fitting))
        if kind in ("category", "tags") and count > len(sample):
            read = partial(_early_values, own, name, early)
            encoder = fit_encoder(replace(column, read=read, rows=count, examples=count), kind)
        else:
            encoder = fit_encoder(column, kind)
    except BadValueError as error:
        reason = fitting_fault(own, name, error)
        row = int(sample[min(error.position, len(sample) - 1)])
        raise InputError(
            f"Table {own.name!r}: {own.table.where(row)}, column {quote(name)}: {reason}"
        ) from None
    if not can_leak(own, encoder):
        return encoder, None
    times = early.stored.times(early.table)
    days = None if times is None else times[sample] / DAY
    return encoder, why_left_out(encoder, comparable(encoder, held), days)


def _early_values(own: InputTable, name: str, early: _Early) -> Iterator[pa.Array]:
    times = early.stored.times(early.table)
    for start, batch in own.table.batches([name]):
        values = batch[name]
        if times is not None:
            values = values.filter(from_numpy(early.are(times[start : start + len(values)])))
        yield marked_null(values, own.spec.null)


def _id_encoder(
    stored: TableFiles, name: str, keys: Keys, early: dict[str, _Early], width: int | None
) -> AnyEncoder:
    """For a table without columns: a feature for each row, or random ones if it has many rows."""
    known = np.zeros(keys.rows[name], np.bool_)
    for span, mask in early[name].masks() if name in early else ():
        known[span] = mask
    if not stored.schema.tables[name].timed:
        for number in stored.schema.links_to(name):
            for targets in _early_targets(stored, number, early):
                known[targets[targets >= 0]] = True
    known = known[: len(keys.ids[name].ids)]  # later versions of rows come after those
    count = int(known.sum())
    if count > (width or SMALL_TABLE):
        length = width or min(max((1 << 20) >> count.bit_length(), 16), SMALL_TABLE)
        return RandomEncoder(column="id", length=length)
    ids = as_names(keys.ids[name].ids.to_arrow().filter(from_numpy(known))).drop_null()
    return CategoryEncoder(column="id", values=sorted(set(ids.to_pylist())))


def _early_targets(stored: TableFiles, link: int, early: dict[str, _Early]) -> Iterator[Int32s]:
    targets = stored.targets(link)
    return (targets[span][mask] for span, mask in early[stored.schema.links[link].table].masks())


def _learn_link(stored: TableFiles, number: int, keys: Keys, early: dict[str, _Early]) -> Link:
    link = stored.schema.links[number]
    reached, matched, empty = np.zeros(keys.rows[link.target], np.bool_), 0, False
    times = stored.times(link.target)
    for targets in _early_targets(stored, number, early):
        seen = targets >= 0
        if times is not None:
            seen = early[link.target].are(take(times, targets, NEVER))
        reached[targets[seen]] = True
        matched, empty = matched + int(seen.sum()), empty or not seen.all()
    return link.model_copy(
        update={"unique": 1 < matched == reached.sum(), "sometimes_empty": empty}
    )
