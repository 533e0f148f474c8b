"""A day's ids as the graph spells them. pandas saves `7` as `7.0` in a column that has a gap."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline.storage.arrays.ids import IdIndex
from hopline.workers.ingest.id_index import without_point
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.as_text import as_ids, is_among, matches
from hopline.workers.tables.formats.pieces import Batch
from hopline.workers.tables.table import Computed, Table

_WHOLE = r"^(-?\d+)$"
_SPELLINGS = (_WHOLE, r"^-?\d+\.0$")
_JUDGED_IDS = 1 << 10


def other_spelling(ids: pa.Array) -> pa.Array:
    """`7.0` for `7`, and `7` for `7.0`. Other ids have only one."""
    pointed = pc.replace_substring_regex(ids, _WHOLE, r"\1.0")
    return pc.if_else(pc.ends_with(ids, ".0"), without_point(ids), pointed)


def spelled_as(known: IdIndex, ids: pa.Array, null: Sequence[str] = ()) -> pa.Array:
    """A new id takes the spelling that the known ones share, if they share one."""
    ids = ids.cast(pa.large_string())
    missed = known.find(ids) < 0
    if missed.any():
        missed &= matches(ids, "|".join(_SPELLINGS)) & ~is_among(ids, [*null])
    if not len(known) or not missed.any():
        return ids
    others = other_spelling(ids.filter(from_numpy(missed)))
    better, sample = known.find(others) >= 0, known.take(np.arange(min(len(known), _JUDGED_IDS)))
    for spelling in _SPELLINGS:
        if matches(sample, spelling).all():
            better |= matches(others, spelling)
    missed[missed] = better
    return pc.replace_with_mask(ids, from_numpy(missed), others.filter(from_numpy(better)))


def respelled(table: Table, column: str, known: IdIndex, null: Sequence[str] = ()) -> Table:
    """The table, with a column of ids that is read as `spelled_as` gives it."""
    earlier = table.computed.get(column) or Computed([column], lambda batch: batch[column])

    def compute(batch: Batch) -> pa.Array:
        return spelled_as(known, as_ids(earlier.compute(batch)), null)

    return replace(table, computed=table.computed | {column: Computed(earlier.inputs, compute)})
