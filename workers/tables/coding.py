"""A column of text as codes into its distinct values. Both wait in scratch to be merged."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int32s, Integers, Mask, UInt8s
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.workers.runtime.memory import KEY_BYTES
from hopline.workers.tables.arrow import from_numpy, from_texts, integers, to_numpy
from hopline.workers.tables.formats.pieces import PieceWriter, ScratchPiece

_HELD_BYTES = 1 << 18


@dataclass(frozen=True)
class Coded:
    codes: Int32s
    """Each row's place in `values`, or -1."""
    values: pa.Array

    def recoded(self, places: Integers, values: pa.Array) -> "Coded":
        """`places` has the place among the new `values` of each present one, or -1."""
        return Coded(np.concatenate([places, [-1]], dtype=np.int32)[self.codes], values)

    def keeping(self, kept: Mask) -> "Coded":
        """A row whose value isn't `kept` has none."""
        places = np.where(kept, kept.cumsum() - 1, -1)
        return self.recoded(places, self.values.filter(from_numpy(kept)))

    def sorted(self) -> "Coded":
        order = pc.sort_indices(self.values)
        ranks = np.empty(len(order), np.int32)
        ranks[to_numpy(order)] = np.arange(len(order))
        return self.recoded(ranks, self.values.take(order))


@dataclass(frozen=True)
class CodedRun:
    """Codes for a run of rows. A value may have several: one for each batch that holds it."""

    files: Files
    codes_key: str
    rows: int
    given: int
    """The rows that have a value."""
    pieces: list[ScratchPiece]
    """The values."""
    merging_bytes: int


class Coder:
    """Takes the batches of one run. Labels that are vectors can outweigh all other input."""

    def __init__(self, writer: PieceWriter) -> None:
        self._writer, self._held = writer, from_texts([])
        self._codes: list[UInt8s] = []
        self._rows = self._given = self._written = self._bytes = 0

    def add(self, text: pa.Array) -> None:
        coded = pc.dictionary_encode(pa.concat_arrays([self._held, text]))
        codes = integers(coded.indices[len(self._held) :], -1 - self._written) + self._written
        self._codes.append(codes.astype(np.int32).view(np.uint8))
        self._rows += len(text)
        self._given += len(text) - text.null_count
        self._held = coded.dictionary
        if self._held.nbytes > _HELD_BYTES:
            self._write_values()

    def finish(self) -> CodedRun:
        self._write_values()
        files, key = self._writer.files, f"{self._writer.prefix}/codes"
        files.create(key, *self._codes)
        size = merging_bytes(self._written, self._bytes)
        return CodedRun(files, key, self._rows, self._given, self._writer.finish(), size)

    def _write_values(self) -> None:
        self._writer.add({"value": self._held})
        self._written += len(self._held)
        self._bytes += self._held.nbytes
        self._held = from_texts([])


def merging_bytes(values: int, text: int) -> int:
    """The text is held twice as it is sorted, and once more as it is stored."""
    return 3 * text + KEY_BYTES * values


def merge_runs(runs: list[CodedRun], sort: bool = False) -> Coded:
    """The values are sorted, or in the order in which they first appear."""
    merged = merge_values(runs, sort)
    codes, row, start = np.empty(sum(run.rows for run in runs), np.int32), 0, 0
    for run in runs:
        stop = start + sum(piece.rows for piece in run.pieces)
        places = np.append(merged.codes[start:stop], np.int32(-1))
        codes[row : row + run.rows] = places[run.files.read(run.codes_key).view(np.int32)]
        row, start = row + run.rows, stop
    return Coded(codes, merged.values)


def merge_values(runs: list[CodedRun], sort: bool = False) -> Coded:
    """The distinct values, with a code for each value of each run and not for each row."""
    pieces = (piece for run in runs for piece in run.pieces)
    chunks = [chunk for piece in pieces for chunk in piece.load()["value"].chunks]
    values = pa.concat_arrays([from_texts([]), *chunks])
    earlier = IdIndex.build(values)[1]
    places = np.cumsum(earlier < 0, dtype=np.int32) - 1
    places[earlier >= 0] = places[earlier[earlier >= 0]]
    values = values.filter(from_numpy(earlier < 0))
    return Coded(places, values).sorted() if sort else Coded(places, values)
