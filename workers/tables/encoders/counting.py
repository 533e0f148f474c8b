"""The most frequent values of a column, in bounded memory and whatever the order of its rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int64s, UInt64s
from hopline.storage.arrays import id_table
from hopline.storage.arrays.ids import text_and_offsets
from hopline.workers.tables.arrow import from_numpy, from_texts, to_numpy

_EXACT_BYTES = 12 << 20
_SLOT_BYTES = 64
"""A value's share of Arrow's hash table, which is mostly empty."""
_BUCKETS = 1 << 21


@dataclass(frozen=True)
class Counts:
    values: pa.Array
    """The most frequent first, and then in the order of the text."""
    counts: Int64s
    distinct: int
    """Estimated, where there are too many to list."""


def hash_text(text: pa.Array, seed: int = 0) -> UInt64s:
    return id_table.hashes(*text_and_offsets(text), seed, None)


def count_values(read: Callable[[], Iterator[pa.Array]], most: int) -> Counts:
    """Count batches of large strings without nulls, and give the `most` most frequent."""
    if exact := _tally(read(), _EXACT_BYTES):
        return _ranked(*exact, most, len(exact[0]))
    # Too many to hold. A frequent value lies in a full bucket, so only those are counted.
    totals = np.zeros(_BUCKETS, np.int64)
    for text in read():
        np.add.at(totals, _buckets(text), 1)
    empty = max(_BUCKETS - int(np.count_nonzero(totals)), 1)
    distinct = min(round(_BUCKETS * np.log(_BUCKETS / empty)), int(totals.sum()))
    full = totals > np.partition(totals, -4 * most)[-4 * most]
    tally = _tally((text.filter(from_numpy(full[_buckets(text)])) for text in read()), np.inf)
    assert tally
    return _ranked(*tally, most, distinct)


def _buckets(text: pa.Array) -> Int64s:
    return (hash_text(text) % np.uint64(_BUCKETS)).astype(np.int64)


def _tally(batches: Iterable[pa.Array], limit: float) -> tuple[pa.Array, Int64s] | None:
    values, counts = from_texts([]), np.zeros(0, np.int64)
    for text in batches:
        # Values are numbered as they first appear, so those already known keep their numbers.
        coded = pc.dictionary_encode(pa.concat_arrays([values, text]))
        more = np.bincount(to_numpy(coded.indices)[len(values) :], minlength=len(coded.dictionary))
        more[: len(counts)] += counts
        values, counts = coded.dictionary, more
        if values.nbytes + _SLOT_BYTES * len(values) > limit:
            return None
    return values, counts


def _ranked(values: pa.Array, counts: Int64s, most: int, distinct: int) -> Counts:
    by_text = to_numpy(pc.sort_indices(values))
    order = by_text[np.argsort(-counts[by_text], kind="stable")[:most]]
    return Counts(values.take(from_numpy(order)), counts[order], distinct)
