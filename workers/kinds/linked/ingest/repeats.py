"""Ids that no link looks up. Only their hashes are stored, which is enough to find a repeat."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa

from hopline._arrays import Int32s, Int64s, Integers, UInt64s, slices
from hopline.errors import InputError
from hopline.storage.arrays.ids import text_and_offsets
from hopline.storage.arrays.patches import places_in
from hopline.workers.ingest.node_keys import VERSIONS_ADVICE
from hopline.workers.ingest.roles import InputTable
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import READING
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.as_text import as_ids
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.encoders.counting import hash_text
from hopline.workers.tables.formats.pieces import Batch

NO_ID = 0
_SORTED_AT_ONCE = 1 << 22
_REPEATS_TRIED = 16


def hash_ids(column: str, batch: Batch, counts: Counter[str]) -> UInt64s:
    ids = as_ids(batch[column]).cast(pa.large_string())
    hashes = hash_text(ids)
    hashes[np.diff(text_and_offsets(ids)[1]) == 0] = NO_ID
    return hashes


def check_repeats(context: Context, stored: TableFiles, tables: list[InputTable]) -> None:
    tasks = []
    for own in tables:
        shares = 1 << (own.table.rows // _SORTED_AT_ONCE).bit_length()
        tasks += [partial(_check_share, stored, own, share, shares) for share in range(shares)]
    context.run("Checking ids", tasks, READING)


def _check_share(stored: TableFiles, own: InputTable, share: int, shares: int) -> None:
    """Of the ids whose hash is `share` modulo `shares`, which is a power of two."""
    every = stored.array(own.name, "id_hashes")
    some = (every[span] for span in slices(len(every)))
    hashes = np.concatenate([every[:0], *(one[one & (shares - 1) == share] for one in some)])
    hashes.sort()
    twice = hashes[1:][(hashes[1:] == hashes[:-1]) & (hashes[1:] != NO_ID)]
    if not len(twice):
        return
    # Two ids may share a hash, so the text decides.
    repeated, seen = np.unique(twice)[:_REPEATS_TRIED], dict[str, int]()
    for start, batch in own.table.batches([column := own.id]):
        rows = np.flatnonzero(np.isin(every[start : start + len(batch[column])], repeated))
        ids = as_ids(batch[column]).take(from_numpy(rows)).to_pylist()
        for row, id in zip((start + rows).tolist(), ids, strict=True):
            if (earlier := seen.setdefault(id, row)) != row:
                raise InputError(
                    f"Table {own.name!r}, id_column: {own.table.where(row)}: the id {quote(id)} is "
                    f"also that of {own.table.where(earlier)}. Keep one of the rows. If "
                    f"{quote(column)} is no id, name it in the table's ignore_column."
                    + VERSIONS_ADVICE
                )


def occurrences(wanted: Integers, every: Integers) -> tuple[Int64s, Int32s]:
    """How often each of `wanted` is in the long array `every`, and one place of it or -1."""
    distinct, inverse = np.unique(wanted, return_inverse=True)
    counts, rows = np.zeros(len(distinct), np.int64), np.full(len(distinct), -1, np.int32)
    # A table of the wanted values' remainders spares nearly every row the search.
    size = 16 * len(distinct) + 7
    likely = np.zeros(size, np.bool_)
    likely[distinct % size] = True
    for span in slices(len(every)):
        own = np.flatnonzero(likely[every[span] % size])
        places = places_in(distinct, every[span][own])
        counts += np.bincount(places[places >= 0], minlength=len(distinct))
        rows[places[places >= 0]] = span.start + own[places >= 0]
    return counts[inverse], rows[inverse]


def find_hashes(stored: TableFiles, table: str, hashes: UInt64s) -> Int32s:
    """The row whose id has each of these hashes, or -1."""
    return np.where(hashes == NO_ID, -1, occurrences(hashes, stored.array(table, "id_hashes"))[1])
