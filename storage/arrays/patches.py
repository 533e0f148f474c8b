"""Arrays that are an earlier version's, the base, with some rows replaced and another length.

`update` stores only such a patch. It holds all that changed since the base was written, so a
version never needs more than its base and its own patch. See docs/store-format.md.
"""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from hopline._arrays import AnyArray, Int32s, Int64s, Integers
from hopline._native import frozen
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.chunked import Array
from hopline.storage.backends.files import Files
from hopline.storage.backends.folder import map_file

PATCH = "patch"
"""The folder of a version's data that holds its patches."""


class PicklesAsAddress:
    """For a dataclass: what it has cached stays behind when a task takes it to another process."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class PatchedArray(PicklesAsAddress, Array):
    """A matrix with the chunk shape of `base`. Under its `key` are only `rows` and `values`."""

    base: Array

    @classmethod
    def over(cls, base: Array, key: str, rows: int) -> "PatchedArray":
        return cls(base.files, key, (rows, base.shape[1]), base.chunks, base.dtype, base)

    @cached_property
    def rows(self) -> Int32s:
        """Those that the patch holds, sorted. Every row past the base's last is among them."""
        return arrays.load(self.files, f"{self.key}/rows")

    @cached_property
    def values(self) -> Array:
        return Array.open(self.files, f"{self.key}/values")

    def create_patch(self, rows: Integers) -> Array:
        """Store the sorted `rows`, and give the array that takes their values."""
        arrays.save(self.files, f"{self.key}/rows", rows.astype(np.int32))
        blocks = max(-(-len(rows) // self.chunks[0]), 1)
        chunks = max(-(-len(rows) // blocks), 1), self.chunks[1]
        shape = len(rows), self.shape[1]
        return Array.create(self.files, f"{self.key}/values", shape, chunks, self.dtype)

    def read_chunk(self, index: tuple[int, ...], *, mapped: bool = False) -> AnyArray:
        block, panel = index
        span, base_span = self.span(block), self.base.span(block)
        first, last = self.rows.searchsorted(np.array([span.start, span.stop], np.int32)).tolist()
        if first == last and span == base_span:
            return self.base.read_chunk(index, mapped=mapped)
        chunk = np.zeros(self.chunks, self.dtype)
        if (kept := min(span.stop, base_span.stop) - span.start) > 0:
            chunk[:kept] = self.base.read_chunk(index)[:kept]
        height = self.values.chunks[0]
        for own in range(first // height, -(-last // height)) if first < last else ():
            start, stop = max(first, own * height), min(last, (own + 1) * height)
            found = self.values.read_chunk((own, panel))[start - own * height : stop - own * height]
            chunk[self.rows[start:stop] - span.start] = found
        return mapped_copy([chunk], self.dtype).reshape(self.chunks) if mapped else frozen(chunk)

    def read_rows(self, rows: Integers) -> AnyArray:
        places = places_in(self.rows, rows)
        values, patched = np.empty((len(rows), self.shape[1]), self.dtype), places >= 0
        values[patched] = self.values.read_rows(places[patched])
        values[~patched] = self.base.read_rows(rows[~patched])
        return values


def save_vector_patch(files: Files, key: str, base: AnyArray, values: AnyArray) -> None:
    """Store the places where `values` isn't `base`, or goes past its end."""
    common = min(len(base), len(values))
    old, new = base[:common], values[:common]
    differs = old != new
    if values.dtype.kind == "f":
        differs &= ~(np.isnan(old) & np.isnan(new))
    rows = np.append(np.flatnonzero(differs), np.arange(common, len(values))).astype(np.int32)
    save_vector_rows(files, key, rows, values[rows])


def save_vector_rows(files: Files, key: str, rows: Int32s, values: AnyArray) -> None:
    """Store a vector's patch: the `values` of its sorted `rows`."""
    arrays.save(files, f"{key}/rows", rows)
    arrays.save(files, f"{key}/values", values)


def load_patched_vector(files: Files, key: str, base: AnyArray, length: int) -> AnyArray:
    rows = arrays.load(files, f"{key}/rows")
    if not len(rows):
        return base[:length]
    values = resized(base, length)
    values[rows] = arrays.load(files, f"{key}/values")
    return frozen(values)


def resized(values: AnyArray, length: int) -> AnyArray:
    """A copy that is cut short, or that goes on with zeros."""
    copy = np.zeros(length, values.dtype)
    copy[: len(values)] = values[:length]
    return copy


def places_in(sorted_values: AnyArray, wanted: AnyArray) -> Int64s:
    """Where each of `wanted` is among `sorted_values`, or -1."""
    if not len(sorted_values):
        return np.full(len(wanted), -1)
    places = sorted_values.searchsorted(wanted.astype(sorted_values.dtype, copy=False))
    return np.where(sorted_values.take(places, mode="clip") == wanted, places, -1)


def mapped_copy(pieces: Iterable[AnyArray], dtype: np.dtype[Any]) -> AnyArray:
    """The pieces end to end, in a temporary file that is the kernel's to page out."""
    with tempfile.NamedTemporaryFile(prefix="hopline-") as file:
        file.writelines(np.ascontiguousarray(piece, dtype).data for piece in pieces)
        file.flush()
        return map_file(file.name).view(dtype) if file.tell() else frozen(np.empty(0, dtype))
