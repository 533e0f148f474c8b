"""A column of text as codes into its distinct values, which wait in scratch while they are many."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline.storage.ids import IdIndex
from hopline.workers.tables.arrow import from_numpy, from_texts, integers, to_numpy
from hopline.workers.tables.formats.pieces import PieceWriter, ScratchPiece

_HELD_BYTES = 1 << 14
_BYTES_PER_VALUE = 64
"""A slot of the hash table, and the numbers that sort and renumber the values."""


@dataclass(frozen=True)
class Coded:
    codes: NDArray[np.int32]
    """Each row's place in `values`, or -1."""
    values: pa.Array

    def sorted(self) -> Self:
        order = pc.sort_indices(self.values)
        places = np.full(len(order) + 1, -1, np.int32)
        places[to_numpy(order)] = np.arange(len(order))
        return type(self)(places[self.codes], self.values.take(order))


@dataclass(frozen=True)
class CodedRun:
    """Codes for a run of rows. A value may have several: one for each batch that holds it."""

    codes: NDArray[np.int32]
    held: pa.Array
    pieces: list[ScratchPiece]
    """The values that come before those that are `held`."""
    merging_bytes: int


class Coder:
    """Takes the batches of one run. Labels that are vectors can outweigh all other input."""

    def __init__(self, writer: PieceWriter) -> None:
        self._writer, self._held = writer, from_texts([])
        self._codes: list[NDArray[np.int32]] = []
        self._written = self._bytes = 0

    def add(self, text: pa.Array) -> None:
        coded = pc.dictionary_encode(pa.concat_arrays([self._held, text]))
        codes = integers(coded.indices[len(self._held) :], -1 - self._written) + self._written
        self._codes.append(codes.astype(np.int32))
        self._held = coded.dictionary
        if self._held.nbytes > _HELD_BYTES:
            self._writer.add({"value": self._held})
            self._written += len(self._held)
            self._bytes += self._held.nbytes
            self._held = from_texts([])

    def finish(self) -> CodedRun:
        size = merging_bytes(self._written + len(self._held), self._bytes + self._held.nbytes)
        return CodedRun(np.concatenate(self._codes), self._held, self._writer.finish(), size)


def merging_bytes(values: int, text: int) -> int:
    """The text is held twice as it is sorted, and once more as it is stored."""
    return 3 * text + _BYTES_PER_VALUE * values


def merge_runs(runs: list[CodedRun]) -> Coded:
    """The values are in the order in which they first appear."""
    by_run = [
        [*(chunk for piece in run.pieces for chunk in piece.load()["value"].chunks), run.held]
        for run in runs
    ]
    values = pa.concat_arrays([chunk for chunks in by_run for chunk in chunks])
    earlier = IdIndex.build(values)[1]
    places = np.cumsum(earlier < 0, dtype=np.int32) - 1
    places[earlier >= 0] = places[earlier[earlier >= 0]]
    codes, start = [], 0
    for run, chunks in zip(runs, by_run, strict=True):
        stop = start + sum(map(len, chunks))
        codes.append(np.append(places[start:stop], np.int32(-1))[run.codes])
        start = stop
    return Coded(np.concatenate(codes), values.filter(from_numpy(earlier < 0)))
