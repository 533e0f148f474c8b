"""Fitting an encoder to each feature column."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from hopline._arrays import Float64s, Int32s, Int64s
from hopline.errors import InputError
from hopline.specs.graph import MAX_FEATURES, GraphSpec
from hopline.storage.graphs.graph import UNLABELLED
from hopline.workers.ingest import leaks
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.ingest.roles import InputTable
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES, Need
from hopline.workers.tables.arrow import from_numpy, is_text
from hopline.workers.tables.as_text import as_ids, marked_null
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.encoders.dates import DateEncoder, find_order
from hopline.workers.tables.encoders.fitted import ColumnEncoder, Encoders, fit_encoder
from hopline.workers.tables.encoders.numbers import NumberEncoder, ScalarEncoder, find_decimal
from hopline.workers.tables.encoders.random import RandomEncoder
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.formats.pieces import Batch
from hopline.workers.tables.table import Table
from hopline.workers.tables.times import DAY

_GROUP_VALUES = 1 << 20
_NARROW = 16
_UNSEEN_ROWS = 4096


@dataclass(frozen=True)
class Fitted:
    encoders: Encoders
    """As they read these tables: with the tables' own names, decimal marks and order of dates."""
    unseen: dict[str, list[str]] = field(default_factory=dict)
    """For each column, a few values of its first rows that the given encoders don't have."""


@dataclass(frozen=True)
class _Sample:
    """The rows of one table on which its columns are searched for leaks."""

    rows: Int64s
    labels: Int32s
    """UNLABELLED for any that is no training example."""
    days: Float64s | None


def fit_columns(
    context: Context,
    tables: list[InputTable],
    nodes: Nodes,
    spec: GraphSpec,
    given: Encoders | None,
) -> Fitted:
    """A task reads one column from end to end, or some columns of a short and wide table."""
    tasks, count = [], len(nodes.ids)
    known = _by_own_name(given, tables) if given else {}
    for node in tables:
        names = [*node.features]
        step = max(min(_GROUP_VALUES // node.table.rows, len(names) // _NARROW), 1)
        sample = None if given else _sample(node, nodes, node is tables[0])
        for start in range(0, len(names), step):
            group = {name: known.get(name) for name in names[start : start + step]}
            tasks.append(partial(_fit_group, node, group, count, sample))
    need = fitting_need(count, reading_bytes(tables))
    fitted = [pair for group in context.run("Fitting columns", tasks, need) for pair in group]
    if given:
        respelled = {encoder.column: encoder for encoder, _ in fitted}
        columns = [respelled[name] for name in known] or given.columns
        read = given.model_copy(update={"columns": columns})
        return Fitted(read, _unseen_values(tables, read, spec.null))
    left_out = {encoder.column: why for encoder, why in fitted if why}
    fitted = [(encoder, why) for encoder, why in fitted if not why]
    encoders = Encoders(
        columns=[encoder for encoder, _ in fitted],
        scale_rows=spec.scale == "rows",
        marks_missing=True,
        numbers=[
            place
            for place, (encoder, _) in enumerate(fitted)
            if isinstance(encoder, ScalarEncoder) and encoder.scales
        ],
    )
    if not encoders.width:
        encoders = Encoders(columns=[random_encoder(count, spec)])
    if encoders.width > MAX_FEATURES:
        raise InputError(
            f"The columns make {encoders.width:,} features, past the limit of {MAX_FEATURES:,}. "
            "Give --max-width, or leave some out with --ignore-column."
        )
    return Fitted(encoders.model_copy(update={"left_out": left_out}))


def read_column(table: Table, name: str, spec: GraphSpec) -> Column:
    """With nulls where `--null` says so, and the options that say how its values are written."""

    def read() -> Iterator[pa.Array]:
        return (marked_null(batch[name], spec.null) for _, batch in table.batches([name]))

    decimal = spec.decimal or table.decimal
    return Column(name, read, table.rows, table.rows, decimal=decimal, date_order=spec.date_order)


def respelled(encoder: ColumnEncoder, column: Column) -> ColumnEncoder:
    """How names, numbers and dates are written belongs to the file, and not to what was learnt."""
    fields: dict[str, object] = {"column": column.name}
    if isinstance(encoder, NumberEncoder):
        fields["decimal"] = find_decimal(replace(column, decimal=column.decimal or encoder.decimal))
    elif isinstance(encoder, DateEncoder):
        fields["order"] = column.date_order or encoder.order
        if not fields["order"] and is_text(next(column.read(), pa.nulls(0)).type):
            fields["order"] = find_order(column)
    return type(encoder)(**encoder.model_dump() | fields)


def fitting_fault(own: InputTable, name: str, error: BadValueError) -> str:
    """Where the column's type was inferred, the guess may be what is wrong."""
    if own.rules.known is not None or own.features[name] or "--ignore-column" in error.reason:
        return error.reason
    option = f"--column {quote(f'{name}=category')}"
    if own.rules.has_section:
        option = f'column = {{ {name} = "category" }}'
    return f"{error.reason} Or choose its type, as in {option}."


def random_encoder(nodes: int, spec: GraphSpec) -> RandomEncoder:
    column = Column("", lambda: iter(()), 0, nodes, max_width=spec.max_width)
    return RandomEncoder(column=spec.id_column, length=column.width_limit(64, 1024))


def reading_bytes(tables: list[InputTable]) -> int:
    """What one task holds to read the feature columns."""
    return max((node.table.task_bytes([*node.features]) for node in tables), default=TASK_BYTES)


def fitting_need(nodes: int, reading: int = TASK_BYTES) -> Need:
    """A column of numbers is held whole, twice, to find its median and spread exactly."""
    return Need(task=reading + 20 * nodes, held=8 * nodes)


def blame_node(place: str, node: str, column: str | None, reason: str) -> InputError:
    return InputError(f"{place}, node {quote(node)}, column {quote(column)}: {reason}")


def _by_own_name(given: Encoders, tables: list[InputTable]) -> dict[str, ColumnEncoder]:
    names = [name for node in tables for name in node.features]
    return {
        str(find_name(names, encoder.column)): encoder
        for encoder in given.columns
        if not isinstance(encoder, RandomEncoder)
    }


def _unseen_values(
    tables: list[InputTable], encoders: Encoders, null: list[str]
) -> dict[str, list[str]]:
    """A stored row only shows that its category was unseen, so ingest notes some by name."""
    naming = [one for one in encoders.columns if isinstance(one, CategoryEncoder | TagsEncoder)]
    found = {}
    for node in tables:
        own = [encoder for encoder in naming if encoder.column in node.features]
        if not own:
            continue
        _, batch = next(node.table.batches([encoder.column for encoder in own], _UNSEEN_ROWS))
        for encoder in own:
            with suppress(BadValueError):  # encoding names its row
                items = encoder.names_in(marked_null(batch[encoder.column], null)).items.drop_null()
                counts = Counter(items.filter(from_numpy(encoder.places(items) < 0)).to_pylist())
                if counts:
                    found[encoder.column] = [value[:100] for value, _ in counts.most_common(5)]
    return found


def _sample(node: InputTable, nodes: Nodes, in_order: bool) -> _Sample:
    """Rows from all over the table, as it may be sorted by label."""
    table, (examples, labels) = node.table, leaks.training_sample(nodes)
    of_row = None
    if not in_order:
        batches = table.batches([node.id])
        of_row = np.concatenate([nodes.ids.find(as_ids(batch[node.id])) for _, batch in batches])
    drawn = np.random.default_rng(0).choice(table.rows, min(table.rows, leaks.SAMPLE_ROWS), False)
    wanted = examples if of_row is None else np.flatnonzero(np.isin(of_row, examples))
    rows = np.union1d(drawn, wanted[wanted < table.rows])
    own = rows if of_row is None else of_row[rows]
    found = np.where(np.isin(own, examples), examples.searchsorted(own), -1)
    days = None if nodes.split_days is None else nodes.split_days[own]
    if days is None and node.spec.cutoff is not None:
        days = np.full(len(rows), node.spec.cutoff / DAY)
    return _Sample(rows, np.append(labels, np.int32(UNLABELLED))[found], days)


def _fit_group(
    node: InputTable, group: dict[str, ColumnEncoder | None], nodes: int, sample: _Sample | None
) -> list[tuple[ColumnEncoder, str | None]]:
    """Each encoder, and why its column is left out, if it is."""
    table, spec = node.table, node.spec
    held = _hold(table, [*group]) if len(group) > 1 else None

    def read(name: str) -> Iterator[pa.Array]:
        return (marked_null(batch[name], spec.null) for _, batch in held or table.batches([name]))

    fitted = []
    for name, given in group.items():
        column = replace(
            read_column(table, name, spec),
            read=partial(read, name),
            examples=nodes,
            complete=name in table.complete,
            scale=spec.scale,
            max_width=spec.max_width,
            any_case=not node.keeps(name),
        )
        try:
            encoder = (
                respelled(given, column) if given else fit_encoder(column, node.features[name])
            )
        except BadValueError as error:
            row, reason = error.position, fitting_fault(node, name, error)
            raise blame_node(table.where(row), _id_at(node, row), name, reason) from None
        fitted.append((encoder, _judge(node, column, encoder, sample) if sample else None))
    return fitted


def _judge(node: InputTable, column: Column, encoder: ColumnEncoder, sample: _Sample) -> str | None:
    if not leaks.can_leak(node, encoder):
        return None
    values = leaks.comparable(encoder, leaks.picked(column.read(), sample.rows))
    why = leaks.why_left_out(encoder, values, sample.days)
    if not why and leaks.gives_label_away(values, sample.labels):
        raise leaks.leak_refusal(node, column.name)
    return why


def _hold(table: Table, names: list[str]) -> list[tuple[int, Batch]] | None:
    """All the batches, unless vectors or long texts make them too large."""
    held, size = [], 0
    for start, batch in table.batches(names):
        held.append((start, batch))
        size += sum(values.nbytes for values in batch.values())
        if size > TASK_BYTES // 3:
            return None
    return held


def _id_at(node: InputTable, row: int) -> str:
    for start, batch in node.table.batches([node.id]):
        if row < start + len(batch[node.id]):
            return str(as_ids(batch[node.id])[row - start].as_py())
    raise IndexError(row)
