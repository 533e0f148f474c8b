"""A table with `valid_from`, each of whose rows is a version of its id.

All its rows are read and encoded as any table's are. It is then folded to the newest of each id.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hopline._arrays import AnyArray, Int32s, Mask, row_slices
from hopline.errors import InputError
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex, mapped_ids
from hopline.storage.arrays.parquet import load_table, save_batches
from hopline.workers.ingest.changes import ids_in
from hopline.workers.ingest.columns import read_column
from hopline.workers.ingest.roles import InputTable, InputTables
from hopline.workers.kinds.linked.ingest.keys import WAITING_FILE, Keys, waiting_links
from hopline.workers.kinds.linked.ingest.roles import naming_table
from hopline.workers.kinds.linked.schema import Schema, TableSchema
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.kinds.linked.versions.keeping import GivenVersions
from hopline.workers.kinds.linked.versions.storing import VERSION_BYTES, RowSource
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES
from hopline.workers.tables.arrow import from_numpy, to_numpy
from hopline.workers.tables.as_text import marked_null
from hopline.workers.tables.bad_values import quote, refuse
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.some_rows import some_rows
from hopline.workers.tables.times import DAY, NEVER, Times, as_times, find_time_order


@dataclass(frozen=True)
class Versioned:
    every: InputTable
    """The first version of each id, and then the later ones."""
    firsts: InputTable
    ids: Int32s
    """For each of `every`, the row of `firsts` that has its id."""
    is_newest: Mask
    times: Times

    @property
    def newest(self) -> Int32s:
        """The row of `every` that each id is now."""
        rows = np.empty(self.firsts.table.rows, np.int32)
        rows[self.ids[self.is_newest]] = np.flatnonzero(self.is_newest)
        return rows


def find_versions(
    context: Context, tables: InputTables, schema: Schema
) -> tuple[dict[str, Versioned], InputTables, InputTables]:
    """Also gives all the tables with every version, and those of versions with each id's first."""
    found = {}
    for name, own in tables.items():
        if wanted := own.spec.tables[name].valid_from:
            context.budget.require(TASK_BYTES + VERSION_BYTES * own.table.rows, "sort versions")
            with naming_table(name):
                column = own.rules.require(own.table, "valid_from", wanted)
                found[name] = _versioned(own, column, schema.tables[name])
    every = tables | {name: one.every for name, one in found.items()}
    return found, every, {name: one.firsts for name, one in found.items()}


def _versioned(own: InputTable, column: str, table: TableSchema) -> Versioned:
    if not own.id and own.table.rows:
        raise InputError("valid_from makes each row a version of its id. Name its id_column.")
    given = mapped_ids(ids_in([(own.table, own.id)]))
    times = np.concatenate([np.empty(0, np.int64), *_read_times(own, column, table)])
    owners = IdIndex.build(given)[0].find(given)
    order = np.lexsort((times, owners))
    same_id = np.diff(owners[order]) == 0
    for at in np.flatnonzero(same_id & (np.diff(times[order]) == 0))[:1]:
        one, other = order[at : at + 2].tolist()
        raise InputError(
            f"{own.table.where(other)}: the id {quote(given[one].as_py())} has the same "
            f"{quote(column)} in {own.table.where(one)}. Keep one of the rows."
        )
    is_first, is_newest = np.ones((2, len(order)), np.bool_)
    is_first[order[1:]], is_newest[order[:-1]] = ~same_id, ~same_id
    rows = np.argsort(~is_first, kind="stable")
    numbers = np.empty(len(rows), np.int32)
    numbers[owners[is_first]] = np.arange(is_first.sum())
    firsts, later = some_rows(own.table, is_first), some_rows(own.table, ~is_first)
    features = {name: kind for name, kind in own.features.items() if name != column}
    own = replace(own, features=features, extra=tuple(one for one in own.extra if one != column))
    every = replace(own, table=replace(firsts, spans=firsts.spans + later.spans))
    return Versioned(
        every, replace(own, table=firsts), numbers[owners[rows]], is_newest[rows], times[rows]
    )


def _read_times(own: InputTable, name: str, table: TableSchema) -> Iterator[Times]:
    column = read_column(own.table, name, own.spec)
    with own.table.blaming(name):
        order = find_time_order(replace(column, date_order=column.date_order or table.time_order))
    for start, batch in own.table.batches([name]):
        with own.table.blaming(name, start):
            times = as_times(marked_null(batch[name], own.spec.null), order)
            refuse(batch[name], times == NEVER, "is no time, and a version needs one. Fill it in.")
        yield times


def folded_rows(keys: Keys, versioned: dict[str, Versioned]) -> dict[str, int]:
    later = {name: len(one.ids) - one.firsts.table.rows for name, one in versioned.items()}
    return {name: rows - later.get(name, 0) for name, rows in keys.rows.items()}


def value_rows(stored: TableFiles, keys: Keys, versioned: dict[str, Versioned]) -> dict[str, int]:
    """For `store_values`. A table without columns has values for its ids, and none for versions."""
    by_id = {
        name: one for name, one in versioned.items() if _has_no_columns(stored.schema.tables[name])
    }
    return folded_rows(keys, by_id)


def _has_no_columns(table: TableSchema) -> bool:
    return table.encodes_ids or not table.stored_width


def fold(stored: TableFiles, versioned: Versioned) -> GivenVersions:
    """Leave each id's newest version in the table's arrays, and give all of them."""
    own, ids, newest = versioned.every, versioned.ids, versioned.newest
    table, key = stored.schema.tables[own.name], stored.table(own.name)

    def folded(array: str) -> AnyArray:
        """Rows that only links name come last, and stay."""
        every = stored.load(array)
        rows = np.concatenate([newest, np.arange(len(ids), len(every), dtype=np.int32)])
        pieces = (every[rows[span]] for span in row_slices(len(rows), every[:1].size))
        stored.files.remove(array)
        arrays.save_stream(stored.files, array, (len(rows), *every.shape[1:]), every.dtype, pieces)
        return every

    if not table.indexed:
        folded(f"{key}/id_hashes")
    by_id = _has_no_columns(table)
    values = (stored.load if by_id else folded)(f"{key}/values")
    times = folded(f"{key}/times")
    links = {at: folded(f"{stored.link(at)}/targets") for at in stored.schema.links_from(own.name)}
    source = RowSource(
        len(ids),
        lambda rows: values[ids[rows] if by_id else rows],
        lambda rows: times[rows],
        lambda link, rows: links[link][rows],
    )
    return GivenVersions(ids, versioned.is_newest, _known(versioned, table), source)


def _known(versioned: Versioned, table: TableSchema) -> Times:
    """Beside a time_column, dates still wait for the end of their day."""
    times, own = versioned.times, versioned.every
    config = own.spec.tables[own.name]
    if config.valid_from == config.time_column or own.spec.delay:
        return table.known(times)
    return times if (times % DAY).any() else times + DAY


def folded_keys(stored: TableFiles, keys: Keys, versioned: dict[str, Versioned]) -> Keys:
    """After `fold`: only the links of the newest versions count, or wait for their rows."""
    counts = [*keys.link_counts]
    for name, one in versioned.items():
        for number in stored.schema.links_from(name):
            counts[number] = _fold_link(stored, one, number)
    return replace(keys, rows=folded_rows(keys, versioned), link_counts=counts)


def _fold_link(stored: TableFiles, versioned: Versioned, number: int) -> Counter[str]:
    files, key, unknown = stored.files, f"{stored.link(number)}/{WAITING_FILE}", 0
    if files.exists(key):
        waiting = load_table(files, key)
        rows = to_numpy(waiting["row"].combine_chunks())
        kept = versioned.is_newest[rows]
        ids = waiting["id"].combine_chunks().filter(from_numpy(kept))
        files.remove(key)
        unknown = save_batches(files, key, [waiting_links(versioned.ids[rows[kept]], ids)])
    targets = stored.targets(number)
    matched = int(np.count_nonzero(targets >= 0))
    return Counter(matched=matched, unknown=unknown, empty=len(targets) - matched - unknown)


def count_missing(stored: TableFiles, own: InputTable) -> Counter[str]:
    """After `fold`: the newest versions' missing values."""
    table, values = stored.schema.tables[own.name], stored.array(own.name, "values")
    counts = Counter[str]()
    for one, span in table.column_spans():
        name = find_name([*own.features], one.column) or one.column
        counts[name] = int(np.isnan(values[:, span.start]).sum())
    return counts
