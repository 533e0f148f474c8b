"""Learning the schema: each column's encoder and each link's shape, from the early rows alone.

A row is early if it is there by the cutoff of the last training row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from hopline._arrays import Int32s, Int64s
from hopline.errors import InputError
from hopline.specs.graph import MAX_FEATURES, GraphSpec
from hopline.storage.graphs.graph import UNLABELLED
from hopline.workers.ingest.column_warnings import column_warning, column_warnings, id_warnings
from hopline.workers.ingest.columns import fitting_fault, read_column
from hopline.workers.ingest.labels.report import coarse_labels
from hopline.workers.ingest.roles import InputTable
from hopline.workers.kinds.linked.ingest.converting import slices
from hopline.workers.kinds.linked.ingest.examples import PredictedRows
from hopline.workers.kinds.linked.ingest.keys import Keys
from hopline.workers.kinds.linked.schema import AnyEncoder, Link, Schema
from hopline.workers.kinds.linked.stored import TableFiles, latest_cutoff, take
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import MIB, TASK_BYTES, Need
from hopline.workers.tables.arrow import Mask, from_numpy
from hopline.workers.tables.as_text import as_names, marked_null
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.categories import CategoryEncoder
from hopline.workers.tables.encoders.dates import DateEncoder
from hopline.workers.tables.encoders.fitted import ColumnEncoder, fit_encoder
from hopline.workers.tables.encoders.inference import infer_type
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
    tables: dict[str, InputTable],
    keys: Keys,
    predicted: PredictedRows,
    spec: GraphSpec,
) -> tuple[Schema, list[str]]:
    """Also gives warnings about columns."""
    schema, cutoff = stored.schema, min(predicted.last_training, latest_cutoff(spec))
    early = {name: _Early(stored, name, own.table.rows, cutoff) for name, own in tables.items()}
    # A predicted row sees its own columns, even if it is later than --as-of.
    early[schema.predict] = replace(early[schema.predict], cutoff=predicted.last_training)
    owners, tasks, warnings = [], [], []
    for name, own in tables.items():
        sample, count = early[name].sample
        if not count:
            warnings.append(
                f"The table {name!r} has no row by the time of the last training row, so "
                "nothing is learnt from it."
            )
            continue
        labels = _labels_of(predicted, sample if name == schema.predict else sample[:0])
        for column in own.features:
            owners.append(name)
            tasks.append(partial(_fit_column, own, column, early[name], labels))
    need = Need(TASK_BYTES + max(keys.rows.values()))
    encoders: dict[str, list[AnyEncoder]] = {name: [] for name in schema.tables}
    fitted = context.run("Fitting columns", tasks, need)
    for name, (encoder, warned) in zip(owners, fitted, strict=True):
        encoders[name].append(encoder)
        warnings += warned
    learnt = {}
    for name, table in schema.tables.items():
        found = tables.get(name)
        bare = bool(schema.links_to(name)) and not (found and found.features)
        if bare and not (name == schema.predict and table.timed):
            width = (found.spec if found else spec).max_width
            encoders[name] = [_id_encoder(stored, name, keys, early, width)]
        if name in keys.ids:
            warnings += [f"In {name!r}, {one}" for one in id_warnings(keys.ids[name].ids)]
        learnt[name] = table.model_copy(
            update={
                "id_column": found.id if found and found.id else None,
                "time_order": keys.time_orders.get(name),
                "encoders": encoders[name],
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


def _labels_of(predicted: PredictedRows, sample: Int64s) -> Int32s:
    nodes = np.searchsorted(predicted.rows, sample).clip(0, len(predicted.rows) - 1)
    labels = np.where(predicted.rows[nodes] == sample, predicted.nodes.labels[nodes], UNLABELLED)
    return coarse_labels(labels.astype(np.int32), predicted.nodes.classes)


def _fit_column(
    own: InputTable, name: str, early: _Early, labels: Int32s
) -> tuple[ColumnEncoder, list[str]]:
    sample, count = early.sample
    spec, kind = own.spec, own.features[name]
    first = next(_values_at(own, name, sample[:64]))
    step = max(first.nbytes * len(sample) // (len(first) * _SAMPLE_BYTES), 1)
    sample, labels = sample[::step], labels[::step]
    held = [*_values_at(own, name, sample)]
    if len({values.type for values in held}) == 1:
        held = [pa.concat_arrays(held)]
    whole, rows = read_column(own.table, name, spec), len(sample)
    column = replace(whole, read=lambda: iter(held), rows=rows, examples=rows)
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
    warnings = [*column_warnings(own, column, encoder, labels)]
    if isinstance(encoder, DateEncoder) and (times := early.stored.times(early.table)) is not None:
        days = np.concatenate([encoder.read(values) for values in held])
        if (days > times[sample] / DAY + 1).sum() > np.isfinite(days).sum() / 2:
            finding = (
                "is mostly later than its row's time, so it may have been filled in afterwards"
            )
            warnings.append(column_warning(own, name, finding))
    return encoder, warnings


def _values_at(own: InputTable, name: str, rows: Int64s) -> Iterator[pa.Array]:
    for start, batch in own.table.batches([name]):
        low, high = np.searchsorted(rows, [start, start + len(batch[name])])
        if high > low:
            yield marked_null(batch[name].take(from_numpy(rows[low:high] - start)), own.spec.null)
        if high == len(rows):
            return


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
    count = int(known.sum())
    if count > (width or SMALL_TABLE):
        length = width or min(max((1 << 20) >> count.bit_length(), 16), SMALL_TABLE)
        return RandomEncoder(column="id", length=length)
    ids = as_names(keys.ids[name].ids.to_arrow().filter(from_numpy(known))).drop_null()
    return CategoryEncoder(column="id", values=sorted(set(ids.to_pylist())))


def _early_targets(stored: TableFiles, link: int, early: dict[str, _Early]) -> Iterator[Int32s]:
    targets = stored.load(f"{stored.link(link)}/targets")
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
