"""The digest of a table's rows. A database promises no order, so the order doesn't count."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from hopline._arrays import UInt64s
from hopline.workers.tables.arrow import from_texts, integers, is_list, is_text, nulls, to_numpy
from hopline.workers.tables.encoders.counting import hash_text
from hopline.workers.tables.formats.pieces import Batch

_ODD = np.uint64(0x9E3779B97F4A7C15)
_NULL = np.uint64(0x6A09E667F3BCC909)


class RowsDigest:
    """Sums of a hash of each row, with the columns' names and types."""

    def __init__(self, names: list[str]) -> None:
        self._types = dict.fromkeys(names, "")
        self._rows = 0
        self._sums = np.zeros(2, np.uint64)

    def add(self, batch: Batch) -> None:
        rows = np.zeros(len(next(iter(batch.values()))), np.uint64)
        for name, values in batch.items():
            self._types[name] = str(values.type)
            rows = _mixed(rows + _hashes(values))
        self._rows += len(rows)
        self._sums += np.array([rows.sum(), _mixed(rows).sum()], np.uint64)

    def hexdigest(self) -> str:
        described = repr((self._types, self._rows, self._sums.tolist()))
        return xxhash.xxh3_128_hexdigest(described.encode())


def _hashes(values: pa.Array) -> UInt64s:
    kind = values.type
    if is_text(kind):
        hashes = hash_text(values.cast(pa.large_string()))
    elif is_list(kind):
        hashes = _list_hashes(values)
    elif pa.types.is_boolean(kind):
        hashes = to_numpy(values).astype(np.uint64)
    elif pa.types.is_decimal(kind) or (pa.types.is_primitive(kind) and kind != pa.null()):
        hashes = _word_hashes(values)
    else:
        hashes = hash_text(from_texts([*map(repr, values.to_pylist())]))
    return np.where(nulls(values), _NULL, hashes) if values.null_count else hashes


def _word_hashes(values: pa.Array) -> UInt64s:
    width = values.type.byte_width
    word, count = min(width, 8), max(width // 8, 1)
    data = values.buffers()[1] or b""
    words = np.frombuffer(data, f"u{word}", count * len(values), width * values.offset)
    hashes = np.zeros(len(values), np.uint64)
    for part in words.reshape(-1, count).T:
        hashes = _mixed(hashes + part)
    return hashes


def _list_hashes(lists: pa.Array) -> UInt64s:
    lengths = integers(pc.list_value_length(lists), 0)
    ends = lengths.cumsum()
    items = _hashes(lists.flatten()) if lengths.any() else np.zeros(0, np.uint64)
    places = np.arange(len(items)) - np.repeat(ends - lengths, lengths)
    totals = np.zeros(len(items) + 1, np.uint64)
    _mixed(items + _ODD * places.astype(np.uint64)).cumsum(out=totals[1:])
    sums: UInt64s = totals[ends] - totals[ends - lengths]
    return sums


def _mixed(words: UInt64s) -> UInt64s:
    """SplitMix64's step."""
    words = words + _ODD
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words
