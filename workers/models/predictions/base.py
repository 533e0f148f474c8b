"""A version's stored predictions: a row for each node, whose meaning a subclass gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from hopline._arrays import AnyArray, Integers, Mask
from hopline.specs.answering import FileFormat
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import block_rows
from hopline.storage.arrays.patches import PATCH, PatchedArray, places_in
from hopline.storage.models.model import Model, ModelDraft

FlipTest = Callable[[AnyArray, AnyArray], Mask]
"""Tells, from the old and the new rows of some nodes, whose answers differ."""

PATCH_SHARE = 1 / 8
"""Predictions are stored whole again once their patch has this share of the rows."""
_FEW_A_CHUNK = 8
"""With fewer rows than this for each chunk, they are fastest taken one by one."""


class Writing(NamedTuple):
    """Predictions that are stored once all the tasks have run."""

    tasks: list[Callable[[], None]]
    task_bytes: int
    base: str | None
    """The prefix of the predictions that are patched, unless they are stored whole."""


class Predictions(ABC):
    """Threads may share one. Each chunk that is looked up is checked once and stays mapped."""

    def __init__(self, model: Model, array: Array | None = None) -> None:
        self.manifest = model.manifest
        self.array = array = array or model.predictions()
        self.blocks = range(array.grid[0])
        self.chunk = cache(lambda block: array.read_chunk((block, 0), mapped=True))

    @abstractmethod
    def check_size(self, nodes: int) -> None:
        """Refuse an answer for so many nodes, if it would be too large."""

    @abstractmethod
    def as_json(self, nodes: list[str], stored: AnyArray, **more: Any) -> bytes:
        """The answer for these nodes, with the fields `more`, of which there is at least one."""

    @abstractmethod
    def as_table(self, ids: pa.Array, stored: AnyArray) -> pa.Table:
        """The same, as a part of an export."""

    @abstractmethod
    def export_bytes(self, format: FileFormat) -> int:
        """The memory that an export of any length takes."""

    @abstractmethod
    def flip_test(self, new: Self, sample: AnyArray) -> FlipTest:
        """Against a later version of the same task. `sample` is of this one's rows."""

    @abstractmethod
    def scores(self, sample: AnyArray, positive: str | None) -> tuple[str, AnyArray]:
        """One number for each row, whose distribution can drift, and what that number is."""

    @abstractmethod
    def shares(self, sample: AnyArray) -> dict[str, float]:
        """For each label that can be given, the share of the rows that get it."""

    def load(self, block: int) -> None:
        """Check and map all that a lookup in this block reads."""
        self.chunk(block)

    def read(self, rows: list[int] | Integers) -> AnyArray:
        (height, width), dtype = self.array.chunks, self.array.dtype
        if len(rows) < _FEW_A_CHUNK * len(self.blocks):
            found = [self.chunk(row // height)[row % height] for row in rows]
            return np.array(found, dtype).reshape(-1, width)
        blocks, offsets = np.divmod(rows, height)
        order = blocks.argsort()
        offsets, ends = offsets[order], np.bincount(blocks).cumsum().tolist()
        by_chunk = [
            self.chunk(block).take(offsets[start:end], 0)
            for block, (start, end) in enumerate(pairwise([0, *ends]))
            if start < end
        ]
        stored = np.empty((len(rows), width), dtype)
        stored[order] = np.concatenate(by_chunk)
        return stored

    def tables(self, ids: pa.Array, rows: list[int] | None) -> Iterator[pa.Table]:
        """An export of `rows` in that order, or else of every node, a block at a time."""
        array, height = self.array, self.array.chunks[0]
        if rows is None:
            return (self.as_table(ids[array.span(b)], array.read_block(b)) for b in self.blocks)
        pieces = np.split(np.array(rows, np.int64), range(height, len(rows), height))
        return (self.as_table(ids.take(piece), array.read_rows(piece)) for piece in pieces)

    def rows_to_compare(self, new: "Predictions") -> Integers | range:
        """Where both lie on one base, a row that neither has patched is the same, unchanged."""
        arrays, count = (self.array, new.array), self.array.shape[0]
        if len({one.base.key if isinstance(one, PatchedArray) else one.key for one in arrays}) > 1:
            return range(count)
        patched = [one.rows for one in arrays if isinstance(one, PatchedArray)]
        rows = np.unique(np.concatenate([np.arange(new.array.shape[0], count), *patched]))
        return np.asarray(rows[rows < count])

    def write_next(
        self, draft: ModelDraft, nodes: int, rows: Integers, stored: AnyArray
    ) -> Writing:
        """The next version's predictions: these, with `stored` in place of the sorted `rows`."""
        old, width = self.array, self.array.shape[1]
        whole, earlier = (old.base, old.rows) if isinstance(old, PatchedArray) else (old, rows)
        changed = np.union1d(earlier[earlier < nodes], rows)
        if len(changed) + max(whole.shape[0] - nodes, 0) > PATCH_SHARE * nodes:
            target, base = draft.create_predictions(nodes, width, block_rows(nodes, width)), None
        else:
            patched = PatchedArray.over(whole, f"{draft.data}/{PATCH}/predictions", nodes)
            target, base = patched.create_patch(changed), self.manifest.base or self.manifest.data

        def write(block: int) -> None:
            span = target.span(block)
            wanted = changed[span] if base else np.arange(span.start, span.stop)
            places = places_in(rows, wanted)
            merged = np.empty((len(wanted), width), old.dtype)
            merged[places >= 0] = stored[places[places >= 0]]
            merged[places < 0] = old.read_rows(wanted[places < 0])
            target.write_chunk((block, 0), merged)

        block_bytes = old.dtype.itemsize * width * max(target.chunks[0], whole.chunks[0])
        return Writing([partial(write, b) for b in range(target.grid[0])], 8 * block_bytes, base)


def all_flipped(before: AnyArray, after: AnyArray) -> Mask:
    """The test for two versions whose answers can't be compared."""
    return np.ones(len(before), np.bool_)


def export_bytes(values: Array, wide: bool = False) -> int:
    """What an export holds, however many rows it has: a block, and what Arrow makes of it."""
    # Parquet's writer keeps a record of each column of each block until the end.
    records = 1024 * values.shape[1] * (values.grid[0] + 4) if wide else 0
    return (48 << 20) + records + 4 * values.dtype.itemsize * values.chunks[0] * values.shape[1]
