"""Node ids: text, in row order, with an index that is mapped from the store as it lies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np
import pyarrow as pa

from hopline._arrays import Int32s, Int64s, Integers, Mask, UInt8s, UInt64s
from hopline._native import frozen
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays import id_table
from hopline.storage.arrays.parquet import save_table
from hopline.storage.arrays.patches import mapped_copy
from hopline.storage.backends.files import Files, copy_all

IDS_FILE = "ids.parquet"
MAX_NODES = 2**31 - 2
BATCH_IDS = 1 << 14
_ARRAYS = ("text", "offsets", "slots")


@dataclass(frozen=True)
class IdIndex:
    text: UInt8s
    offsets: Int64s
    slots: UInt64s
    stored_at: tuple[Files, str] | None = None
    """The store and the prefix that it was loaded from."""

    @classmethod
    def build(cls, ids: pa.Array) -> tuple[Self, Int32s]:
        """Index an array of text. Also gives, for each id, the earlier row that has it, or -1."""
        text, offsets = text_and_offsets(ids)
        text, offsets = text[offsets[0] : offsets[-1]], frozen(offsets - offsets[0])
        slots = np.zeros((2 * len(ids) + 1, 2), np.uint64)
        earlier = np.empty(len(ids), np.int32)
        id_table.probe(slots, text, offsets, text, offsets, earlier, slots)
        return cls(text, offsets, frozen(slots)), earlier

    @classmethod
    def load(cls, files: Files, prefix: str) -> Self:
        text, offsets, slots = (arrays.load(files, f"{prefix}/ids/{name}") for name in _ARRAYS)
        return cls(text, offsets, slots, (files, prefix))

    def save(self, files: Files, prefix: str) -> None:
        if self.stored_at and self.stored_at[0] == files:
            copy_all(files, f"{self.stored_at[1]}/ids", f"{prefix}/ids")
        else:
            for name in _ARRAYS:
                arrays.save(files, f"{prefix}/ids/{name}", getattr(self, name))
        save_table(files, f"{prefix}/{IDS_FILE}", pa.table({"id": self.to_arrow()}))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def find(self, ids: pa.Array) -> Int32s:
        """The row of each id in an array of text without nulls, or -1 where no node has it."""
        return self._probe(*text_and_offsets(ids))

    def find_text(self, ids: list[str]) -> Int32s:
        """As `find`. A lone surrogate, which JSON and a command line can carry, matches nothing."""
        text = "".join(ids).encode("utf-8", "surrogatepass")
        sizes: Iterable[int] = map(len, ids)
        if not text.isascii():
            sizes = (len(node.encode("utf-8", "surrogatepass")) for node in ids)
        offsets = np.fromiter(accumulate(sizes, initial=0), np.int64, len(ids) + 1)
        return self._probe(np.frombuffer(text, np.uint8), frozen(offsets))

    def to_arrow(self) -> pa.Array:
        """All the ids, without a copy."""
        buffers = map(pa.py_buffer, (self.offsets, self.text))
        return pa.LargeStringArray.from_buffers(len(self), *buffers)

    def take(self, rows: Integers) -> pa.Array:
        """The ids of some rows."""
        places = np.ascontiguousarray(rows, np.int64)
        buffers = [None, pa.py_buffer(places)]
        return self.to_arrow().take(pa.Array.from_buffers(pa.int64(), len(places), buffers))

    def batches(self, rows: Integers | range) -> Iterator[pa.Array]:
        """As `take`, a few at a time, since ids may be long. No rows give one empty batch."""
        for start in range(0, max(len(rows), 1), BATCH_IDS):
            some = rows[start : start + BATCH_IDS]
            yield self.take(np.arange(some.start, some.stop) if isinstance(some, range) else some)

    def subset(self, rows: Integers) -> "IdIndex":
        """An index of the ids of some rows."""
        return IdIndex.build(mapped_ids(self.batches(rows)))[0]

    def hashes(self, seed: int, chosen: Mask | None = None) -> UInt64s:
        """A random number for each node, or each one `chosen`, that depends on its id alone."""
        return id_table.hashes(self.text, self.offsets, seed, chosen)

    def _probe(self, text: UInt8s, offsets: Int64s) -> Int32s:
        rows = np.empty(len(offsets) - 1, np.int32)
        id_table.probe(self.slots, self.text, self.offsets, text, offsets, rows, None)
        return rows


def mapped_ids(batches: Iterable[pa.Array]) -> pa.Array:
    """The batches end to end. Their text lies in a temporary file, so it takes no memory."""
    lengths = [np.zeros(1, np.int64)]

    def texts() -> Iterator[UInt8s]:
        for text, offsets in map(text_and_offsets, batches):
            lengths.append(np.diff(offsets))
            yield text[offsets[0] : offsets[-1]]

    text = mapped_copy(texts(), np.dtype(np.uint8))
    offsets = np.concatenate(lengths).cumsum()
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, text)))


def distinct_ids(ids: pa.Array, among: Mask | bool = True) -> pa.Array:
    """Each id once, if its first place is `among` those wanted. They are as `mapped_ids` gives."""
    index, earlier = IdIndex.build(ids)
    return mapped_ids(index.batches(np.flatnonzero(among & (earlier < 0))))


def copy_ids(files: Files, source: str, target: str) -> None:
    """Copy the ids and their index from one result's prefix to another's."""
    files.copy(f"{source}/{IDS_FILE}", f"{target}/{IDS_FILE}")
    copy_all(files, f"{source}/ids", f"{target}/ids")


def text_and_offsets(ids: pa.Array) -> tuple[UInt8s, Int64s]:
    ids = ids.cast(pa.large_string())
    _, offsets, text = ids.buffers()
    starts = np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset)
    return frozen(np.frombuffer(text or b"", np.uint8)), frozen(starts)
