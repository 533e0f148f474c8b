"""The ids of a graph that `update` made: those of its base, with some rows replaced."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from hopline._arrays import Int32s, Int64s, Integers, Mask, UInt8s, UInt64s
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex, text_and_offsets
from hopline.storage.arrays.patches import mapped_copy, places_in, resized
from hopline.storage.backends.files import Files


class PatchedIds(IdIndex):
    """It finds ids through two hash tables, and joins their text only if that is asked for."""

    def __init__(self, base: IdIndex, rows: Int32s, own: IdIndex, length: int) -> None:
        self._base, self._rows, self._own, self._length = base, rows, own, length

    @classmethod
    def over(cls, base: IdIndex, files: Files, key: str, length: int) -> IdIndex:
        rows = arrays.load(files, f"{key}/rows")
        if not len(rows) and length == len(base):
            return base
        return cls(base, rows, IdIndex.load(files, key), length)

    @cached_property
    def text(self) -> UInt8s:
        batches = map(text_and_offsets, self.batches(range(self._length)))
        pieces = (text[at[0] : at[-1]] for text, at in batches)
        return mapped_copy(pieces, np.dtype(np.uint8))

    @cached_property
    def offsets(self) -> Int64s:
        lengths = resized(np.diff(self._base.offsets), self._length)
        lengths[self._rows] = np.diff(self._own.offsets)
        return mapped_copy([np.zeros(1), lengths.cumsum(out=lengths)], lengths.dtype)

    @cached_property
    def slots(self) -> UInt64s:
        return IdIndex.build(self.to_arrow())[0].slots

    def __len__(self) -> int:
        return self._length

    def take(self, rows: Integers) -> pa.Array:
        places = places_in(self._rows, rows)
        patched = places >= 0
        both = pa.concat_arrays([self._base.take(rows[~patched]), self._own.take(places[patched])])
        order = np.where(patched, (~patched).sum() + patched.cumsum(), (~patched).cumsum()) - 1
        return both.take(pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)]))

    def hashes(self, seed: int, chosen: Mask | None = None) -> UInt64s:
        of_base = None if chosen is None else resized(chosen, len(self._base))
        hashes = resized(self._base.hashes(seed, of_base), self._length)
        hashes[self._rows] = self._own.hashes(seed)
        return hashes

    def _probe(self, text: UInt8s, offsets: Int64s) -> Int32s:
        rows, own = self._base._probe(text, offsets), self._own._probe(text, offsets)
        rows[(rows >= self._length) | (places_in(self._rows, rows) >= 0)] = -1
        rows[own >= 0] = self._rows[own[own >= 0]]
        return rows


def save_id_patch(files: Files, key: str, rows: Integers, ids: IdIndex) -> None:
    arrays.save(files, f"{key}/rows", rows.astype(np.int32))
    ids.save(files, key)
