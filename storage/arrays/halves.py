"""A matrix that is stored as float16, and read and written as float32.

Each column has a scale, which its stored values are multiplied by. It is a power of two, so that
costs no digits, and it is 1 wherever float16 has the range for the column as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hopline._arrays import AnyArray, Float32s
from hopline._halves import ONE_FOR_EACH, HalfBits, narrow_rows, scales_below, widen_rows
from hopline._native import frozen
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import chunk_shape, create_panels
from hopline.storage.arrays.patches import PicklesAsAddress
from hopline.storage.backends.files import Files

SCALES = "_scales"
"""Added to the key of the values, it gives that of their scales."""
_LEAST_PEAK, _PEAK_BITS = 2.0**-6, 15
"""float16 reaches nearly 2**16, which leaves room for an attempt that rounds in another way."""


@dataclass(frozen=True)
class HalfArray(PicklesAsAddress, Array):
    """`dtype` is that of the chunks that it takes and gives. `set_scales` comes before any."""

    halves: Array
    scales: Array
    """With a chunk for each panel."""

    @classmethod
    def over(cls, halves: Array, scales: Array) -> Self:
        address = halves.files, halves.key, halves.shape, halves.chunks
        return cls(*address, np.dtype(np.float32), halves, scales)

    @property
    def stored_bytes(self) -> int:
        return self.halves.stored_bytes

    def set_scales(self, panel: int, peaks: Float32s) -> None:
        """From the largest magnitude of each of a panel's columns. The first writer wins."""
        in_range = (peaks == 0) | ((peaks >= _LEAST_PEAK) & (peaks < 2**_PEAK_BITS))
        scales = np.ones(self.chunks[1], np.float32)
        scales[: len(peaks)] = np.where(in_range, 1, scales_below(peaks, _PEAK_BITS))
        self.scales.keep_if_whole((panel,))
        self.scales.write_chunk((panel,), scales)

    def panel_scales(self, panel: int) -> Float32s:
        if panel not in self._known_scales:
            self._known_scales[panel] = frozen(self.scales.read_chunk((panel,)).copy())
        return self._known_scales[panel]

    def _read_bits(self, index: tuple[int, ...]) -> HalfBits:
        return self.halves.read_chunk(index).view(np.uint16)

    def read_chunk(self, index: tuple[int, ...], *, mapped: bool = False) -> AnyArray:
        values = np.empty(self.chunks, np.float32)
        widen_rows(values, 0, self._read_bits(index), self.panel_scales(index[1]))
        return frozen(values)

    def block_reader(self, block: int) -> Callable[[int, AnyArray], None]:
        """Each batch is widened as it is read, so the block is never in memory as float32."""
        chunks = [self._read_bits((block, panel)) for panel in range(self.grid[1])]

        def read(first: int, out: AnyArray) -> None:
            for panel, bits in enumerate(chunks):
                widen_rows(out, self.span(panel, 1).start, bits[first:], self.panel_scales(panel))

        return read

    def write_chunk(self, index: tuple[int, ...], values: AnyArray) -> None:
        given = frozen(np.ascontiguousarray(values, np.float32))
        bits, factors = np.empty(given.shape, np.uint16), np.reciprocal(self.panel_scales(index[1]))
        narrow_rows(bits, given, ONE_FOR_EACH, factors)
        self.halves.write_chunk(index, bits.view(np.float16))

    def keep_if_whole(self, index: tuple[int, ...]) -> bool:
        return self.halves.keep_if_whole(index) and self.scales.keep_if_whole(index[1:])

    @cached_property
    def _known_scales(self) -> dict[int, Float32s]:
        return {}


def create_matrix(files: Files, key: str, rows: int, columns: int, half: bool) -> Array:
    if not half:
        return create_panels(files, key, rows, columns)
    chunks = chunk_shape(rows, columns)
    scales = Array.create(files, key + SCALES, (columns,), chunks[1:])
    return HalfArray.over(Array.create(files, key, (rows, columns), chunks, np.float16), scales)


def open_matrix(files: Files, key: str) -> Array:
    """In whichever precision it is stored."""
    array = Array.open(files, key)
    if array.dtype != np.float16:
        return array
    return HalfArray.over(array, Array.open(files, key + SCALES))


def stored_parts(matrix: Array) -> list[Array]:
    return [matrix.scales, matrix.halves] if isinstance(matrix, HalfArray) else [matrix]
