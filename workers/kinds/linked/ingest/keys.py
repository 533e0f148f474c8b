"""The first pass over linked tables: ids, labels, links and times."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap

import numpy as np
import pyarrow as pa

from hopline._arrays import Int32s, Int64s, Integers, slices
from hopline.errors import InputError
from hopline.specs.columns import DateOrder
from hopline.specs.times import format_moment
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import MAX_NODES, IdIndex
from hopline.storage.arrays.parquet import save_batches
from hopline.workers.ingest.columns import read_column
from hopline.workers.ingest.id_index import find_linked
from hopline.workers.ingest.new_ids import find_new_ids
from hopline.workers.ingest.node_keys import NodeKeys, read_keys
from hopline.workers.ingest.roles import InputTable, InputTables
from hopline.workers.kinds.linked.ingest.converting import Conversion, convert_columns
from hopline.workers.kinds.linked.ingest.repeats import check_repeats, hash_ids
from hopline.workers.kinds.linked.ingest.roles import naming_table
from hopline.workers.kinds.linked.schema import Link
from hopline.workers.kinds.linked.stored import TableFiles, take
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import READING
from hopline.workers.tables.arrow import from_numpy, nulls
from hopline.workers.tables.as_text import as_ids, as_text, marked_null
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.pieces import Batch
from hopline.workers.tables.times import DAY, NEVER, Times, as_times, find_time_order

WAITING_FILE = "waiting.parquet"
"""Of a link: the `row` and the `id` of each that leads to no row yet. An update may bring it."""
_SAMPLE_ROWS = 1024
_FAR = 5 * 365 * DAY
"""After both today and most of a table's rows."""

TableIds = dict[str, NodeKeys]


@dataclass(frozen=True)
class Keys:
    ids: TableIds
    """Of the tables that are linked to or predicted."""
    rows: dict[str, int]
    """Of each table, with those that only links name."""
    link_counts: list[Counter[str]]
    """For each link, its rows that were `matched`, `empty` and `unknown`."""
    time_orders: dict[str, DateOrder | None]


def store_keys(
    context: Context, stored: TableFiles, scratch: str, tables: InputTables, firsts: InputTables
) -> Keys:
    """Store each table's ids and times, and each link's targets.

    For a table whose rows are versions, `firsts` has the rows that it starts with: one for each id.
    """
    schema = stored.schema

    def read_ids(name: str) -> NodeKeys:
        """The table's own ids, and then those that only links hold."""
        own, prefix = firsts.get(name) or tables.get(name), f"{scratch}/{schema.table_key(name)}"
        with naming_table(name):
            keys = read_keys(context, f"{prefix}/ids", [own] if own else [])
        for number in schema.links_to(name):
            if adds_unknown(stored, link := schema.links[number], source := tables[link.table]):
                columns, new = [source.links[link.column]], f"{prefix}/new-{number}"
                null, served = source.spec.null, schema.asks and name == schema.predict
                with naming_table(link.table):
                    more = find_new_ids(context, new, keys, source.table, columns, null, served)
                keys = keys.with_more(context, more)
        return keys

    ids = {name: read_ids(name) for name, table in schema.tables.items() if table.indexed}
    rows = {
        name: len(ids[name].ids) if name in ids else tables[name].table.rows
        for name in schema.tables
    }
    for name in firsts.keys() & ids.keys():
        rows[name] += tables[name].table.rows - firsts[name].table.rows
    orders = {name: _time_order(one, stored) for name, one in tables.items() if one.time}
    conversions = []
    for number, link in enumerate(schema.links):
        own, target = tables[link.table], tables.get(link.target)
        listed = target.table.rows if target else rows[link.target]
        column, key = own.links[link.column], f"{stored.link(number)}/targets"
        find = partial(_find_targets, column, own.spec.null, ids[link.target].ids, listed)
        added = rows[link.table] - own.table.rows
        conversions.append(Conversion(own, [column], find, key, np.int32, (), added, -1))
    hashed = [own for name, own in tables.items() if own.id and name not in {*ids, *firsts}]
    for own in tables.values():
        key = stored.table(own.name)
        if own.time:
            read = partial(_read_times, own.time, own.spec.null, orders[own.name])
            conversions.append(Conversion(own, [own.time], read, f"{key}/times", np.int64))
        if own.id and own.name not in ids:
            convert, key = partial(hash_ids, own.id), f"{key}/id_hashes"
            conversions.append(Conversion(own, [own.id], convert, key, np.uint64))
    counts = convert_columns(context, "Reading keys", f"{scratch}/keys", conversions)
    check_repeats(context, stored, hashed)
    for number in range(len(schema.links)):
        _check_link(stored, number, counts[number], tables, ids)
    waiting = [
        partial(_store_waiting, stored, number, tables[link.table])
        for number, link in enumerate(schema.links)
        if counts[number]["unknown"] and not adds_unknown(stored, link, tables[link.table])
    ]
    if waiting:
        context.run("Keeping unknown links", waiting, READING)
    for table in schema.in_time_order():
        if table.time_link:
            store_linked_times(stored, table.name)
        if table.timed:
            _check_times(stored, tables[table.name])
        if table.time_column and not schema.own_cutoffs:
            _check_latest(stored, tables[table.name])
    for name, keys in ids.items():
        keys.ids.save(stored.files, stored.table(name))
    return Keys(ids, rows, counts[: len(schema.links)], orders)


def adds_unknown(stored: TableFiles, link: Link, source: InputTable) -> bool:
    """A row that is added has no time, so a table with times can't take one."""
    target = stored.schema.tables[link.target]
    return target.from_links or (source.spec.unknown_nodes == "add" and not target.timed)


def _find_targets(
    column: str, null: list[str], index: IdIndex, listed: int, batch: Batch, counts: Counter[str]
) -> Int32s:
    ids = as_ids(marked_null(batch[column], null))
    targets = find_linked(index, ids)
    empty = as_text(ids).null_count if (targets < 0).any() else 0
    matched = int(np.count_nonzero((targets >= 0) & (targets < listed)))
    counts.update(matched=matched, empty=empty, unknown=len(ids) - matched - empty)
    return targets


def _store_waiting(stored: TableFiles, number: int, own: InputTable) -> None:
    waiting = starmap(waiting_links, _unknown_links(stored, number, own, MAX_NODES))
    save_batches(stored.files, f"{stored.link(number)}/{WAITING_FILE}", waiting)


def _unknown_links(
    stored: TableFiles, number: int, own: InputTable, listed: int
) -> Iterator[tuple[Int64s, pa.Array]]:
    """In batches, the rows whose link names none of the first `listed` rows, and those ids."""
    column, every = own.links[stored.schema.links[number].column], stored.targets(number)
    for start, batch in own.table.batches([column]):
        ids = as_text(as_ids(marked_null(batch[column], own.spec.null)))
        targets = every[start : start + len(ids)]
        if len(rows := np.flatnonzero(((targets < 0) | (targets >= listed)) & ~nulls(ids))):
            yield start + rows, ids.take(from_numpy(rows))


def waiting_links(rows: Integers, ids: pa.Array) -> Batch:
    return {"row": from_numpy(rows.astype(np.int32)), "id": ids}


def _check_link(
    stored: TableFiles, number: int, counts: Counter[str], tables: InputTables, ids: TableIds
) -> None:
    link = stored.schema.links[number]
    own, start = tables[link.table], f"Table {link.table!r}, links.{link.column}:"
    matches_nothing = not counts["matched"] and own.rules.known is None
    if not counts["unknown"] or not (matches_nothing or own.spec.unknown_nodes == "error"):
        return
    rows, values = next(_unknown_links(stored, number, own, tables[link.target].table.rows))
    example = f"{own.table.where(int(rows[0]))} has {quote(values[0].as_py())}"
    if not matches_nothing:
        raise InputError(
            f"{start} {example}, which is no id of {link.target!r}, and {counts['unknown']:,} rows "
            "in all have such a value. Give --unknown-nodes drop to take those links as empty, or "
            "--unknown-nodes add."
        )
    advice = "Check the link, and that table's id_column."
    for name, keys in reversed(ids.items()):
        if name != link.target and (keys.ids.find(values[:_SAMPLE_ROWS]) >= 0).all():
            advice = f"Did you mean the table {name!r}?"
    known = ids[link.target].ids.to_arrow()
    like = f"whose ids are like {quote(known[0].as_py())}" if len(known) else "which has no rows"
    raise InputError(
        f"{start} the link matches nothing in {link.target!r}, {like}. {example}. {advice}"
    )


def _time_order(own: InputTable, stored: TableFiles) -> DateOrder | None:
    column = read_column(own.table, str(own.time), own.spec)
    order = column.date_order or stored.schema.tables[own.name].time_order
    with naming_table(own.name), own.table.blaming(column.name):
        return find_time_order(replace(column, date_order=order))


def _read_times(
    column: str, null: list[str], order: DateOrder | None, batch: Batch, counts: Counter[str]
) -> Times:
    return as_times(marked_null(batch[column], null), order)


def store_linked_times(stored: TableFiles, table: str) -> None:
    link = stored.schema.time_link_of(table)
    times, targets = stored.array(stored.schema.target(link).name, "times"), stored.targets(link)
    pieces = (take(times, targets[span], NEVER) for span in slices(len(targets)))
    arrays.save_stream(
        stored.files, f"{stored.table(table)}/times", targets.shape, np.int64, pieces
    )


def _check_latest(stored: TableFiles, own: InputTable) -> None:
    """One row in the far future would set the cutoff, and leave every window empty."""
    times: Int64s = stored.array(own.name, "times")
    sample = times[:: len(times) // _SAMPLE_ROWS + 1]
    if own.spec.cutoff is not None or not len(sample := sample[sample != NEVER]):
        return
    limit = max(time.time_ns() // 1000, int(np.quantile(sample, 0.5, method="lower"))) + _FAR
    if (
        row := stored.first_time(own.name, lambda some: (some > limit) & (some != NEVER))
    ) is not None:
        raise InputError(
            f"Table {own.name!r}, time_column: {own.table.where(row)} is dated "
            f"{format_moment(int(times[row]))}, which would become the cutoff. Correct it, leave "
            "it out with where, or give a date as --as-of."
        )


def _check_times(stored: TableFiles, own: InputTable) -> None:
    if own.spec.missing_time == "drop":
        return
    if (row := stored.first_time(own.name, lambda some: some == NEVER)) is not None:
        fault = f"time_column: {quote(own.time)} is empty"
        if link := stored.schema.tables[own.name].time_link:
            fault = f"time_link: {quote(link)} leads to no time"
        raise InputError(
            f"Table {own.name!r}, {fault} in {own.table.where(row)}. Fill it in, or give "
            "--missing-time drop to leave such rows out."
        )
