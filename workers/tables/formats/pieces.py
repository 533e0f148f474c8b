"""What a format gives: a file's rows as pieces. All but Parquet are parsed once, into scratch."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from hopline._arrays import Int64s
from hopline.specs.columns import Decimal
from hopline.storage.arrays.chunked import map_once
from hopline.storage.backends.files import Files
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.tables.arrow import from_numpy, to_numpy

Batch = dict[str, pa.Array]

BATCH_BYTES = 4 << 20
_PIECE_BYTES = 16 << 20


class Piece(ABC):
    """Consecutive rows of one file. It holds addresses, and no values."""

    rows: int

    @abstractmethod
    def read(self, names: list[str], most_rows: int) -> Iterator[tuple[int, Batch]]:
        """Each batch's length, and those of the columns that this piece has."""

    @abstractmethod
    def row_numbers(self, offsets: Int64s) -> Int64s:
        """The numbers by which a user finds those rows in the file."""

    def cut(self, offsets: range) -> "list[Piece]":
        """Shorter pieces that start at these rows, if reading can start anywhere."""
        return [self]


@dataclass(frozen=True)
class ParsedFile:
    """One file of a table."""

    names: list[str]
    pieces: list[Piece]
    headerless: bool = False
    sparse: bool = False
    """Whether a column that it lacks is merely empty, as in JSON."""
    complete: frozenset[str] = frozenset()
    """The columns that are known to have no nulls."""
    decimal: Decimal | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    """The lines that held no row, as `title`, `comment` or `empty`, and the `padded` rows."""
    warnings: tuple[str, ...] = ()
    lists: frozenset[str] = frozenset()
    """The columns that are known to hold lists."""
    categories: frozenset[str] = frozenset()
    """The columns of numbers that were saved as categories."""
    unpaired: list[Piece] = field(default_factory=list)
    """In a file of pairs, ids that it names though they may be in no pair. Both ends hold them."""
    last_row: int = 0
    """The number of a text file's last row, with the header and empty lines counted."""


@dataclass(frozen=True)
class ScratchPiece(Piece):
    """An Arrow file. Its last column numbers the rows."""

    files: Files
    key: str
    rows: int
    start: int = 0
    rows_before: int = 0
    """Those of the file that lie before the range of bytes that this piece comes from."""

    def load(self) -> pa.Table:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        file = pa.ipc.open_file(pa.py_buffer(map_once(self.files, self.key)), options=options)
        return file.read_all().slice(self.start, self.rows)

    def read(self, names: list[str], most_rows: int) -> Iterator[tuple[int, Batch]]:
        table = self.load()
        own = set(table.column_names[:-1])
        names = [name for name in names if name in own]
        for batch in table.select([*names, ""]).to_batches(most_rows):
            yield len(batch), dict(zip(names, batch.columns, strict=False))

    def row_numbers(self, offsets: Int64s) -> Int64s:
        return self.rows_before + to_numpy(self.load()[""].combine_chunks())[offsets]

    def cut(self, offsets: range) -> list[Piece]:
        spans = pairwise(sorted({0, *offsets, self.rows}))
        return [replace(self, start=self.start + at, rows=stop - at) for at, stop in spans]


class PieceWriter:
    """Gathers batches into pieces under a prefix of the store's scratch."""

    def __init__(self, files: Files, prefix: str) -> None:
        self.files, self.prefix = files, prefix
        self._pieces: list[ScratchPiece] = []
        self._held: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def add(self, batch: Batch, numbers: Int64s | None = None) -> None:
        """No column's name may be empty. Without `numbers`, rows are counted from 1."""
        checkpoint()
        if numbers is None:
            numbers = self._rows + 1 + np.arange(len(next(iter(batch.values()))))
        if not len(numbers):
            return
        record = pa.RecordBatch.from_arrays([*batch.values(), from_numpy(numbers)], [*batch, ""])
        if self._held and (self._bytes >= _PIECE_BYTES or record.schema != self._held[0].schema):
            self._flush()
        self._held.append(record)
        self._rows += len(record)
        self._bytes += record.nbytes

    def finish(self) -> list[ScratchPiece]:
        if self._held:
            self._flush()
        return self._pieces

    def _flush(self) -> None:
        def write(sink: pa.NativeFile) -> None:
            with pa.ipc.new_file(sink, self._held[0].schema) as writer:
                for record in self._held:
                    writer.write(record)

        # Measured first, the file needs one allocation and not a series of larger ones.
        write(measure := pa.MockOutputStream())
        buffer = pa.allocate_buffer(measure.size())
        write(pa.FixedSizeBufferWriter(buffer))
        key = f"{self.prefix}/{len(self._pieces)}.arrow"
        self.files.create(key, np.frombuffer(buffer, np.uint8))
        self._pieces.append(ScratchPiece(self.files, key, sum(map(len, self._held))))
        self._held, self._bytes = [], 0


Parser = Callable[[PieceWriter], ParsedFile]
"""A task that reads one file."""
