"""numpy's .npy and .npz files, read a batch at a time and never unpickled."""

import io
import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from hopline._arrays import AnyArray
from hopline.specs.graph import MAX_FEATURES
from hopline.workers.kinds.edge_list.datasets.layout import STEP, Edges
from hopline.workers.tables.sources import Source

_TURNED_BYTES = 32 << 20
_HEADER_BYTES = 1 << 14


@dataclass(frozen=True)
class Stored:
    """An array in a .npy file, or the one called `member` in a .npz file."""

    source: Source
    member: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        with self._open() as (_, shape, _, _):
            return shape

    def whole(self) -> AnyArray:
        with self._open() as (_, shape, by_column, dtype):
            values = np.concatenate([np.empty(0, dtype), *self.flat(0, math.prod(shape), STEP)])
        return values.reshape(shape, order="F" if by_column else "C")

    def flat(self, start: int, stop: int, step: int) -> Iterator[AnyArray]:
        """Values in the order in which they are stored."""
        with self._open() as (file, _, _, dtype):
            file.seek(file.tell() + start * dtype.itemsize)
            for first in range(start, stop, step):
                count = min(step, stop - first)
                yield np.frombuffer(file.read(count * dtype.itemsize), dtype, count)

    def rows(self) -> Iterator[AnyArray]:
        with self._open() as (_, shape, by_column, dtype):
            rows, width = shape if len(shape) != 1 else (*shape, 1)
            step = _row_step(width)
        if not by_column:
            for batch in self.flat(0, rows * width, step * width):
                yield batch.reshape(-1, width)
            return
        # Stored by column, it is read again for each run of rows that is turned round.
        held = max(_TURNED_BYTES // (dtype.itemsize * width), 1)
        for first in range(0, rows, held):
            turned = np.empty((min(held, rows - first), width), dtype)
            with self._open() as (file, _, _, _):
                origin = file.tell()
                for column in range(width):
                    file.seek(origin + (column * rows + first) * dtype.itemsize)
                    turned[:, column] = np.frombuffer(file.read(turned[:, 0].nbytes), dtype)
            yield from (turned[start : start + step] for start in range(0, len(turned), step))

    def pairs(self, axis: int) -> Edges:
        """A matrix that has the two ends of each edge along `axis`."""
        with self._open() as (_, shape, by_column, _):
            if len(shape) != 2 or shape[axis] != 2:
                raise ValueError(f"its edges have the shape {shape}")
        edges = shape[1 - axis]
        if bool(axis) != by_column:
            return ((batch[::2], batch[1::2]) for batch in self.flat(0, 2 * edges, 2 * STEP))
        return zip(self.flat(0, edges, STEP), self.flat(edges, 2 * edges, STEP), strict=True)

    def batches(self) -> Iterator[AnyArray]:
        return self.flat(0, math.prod(self.shape), STEP)

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype[Any]]]:
        with ExitStack() as stack:
            file = stack.enter_context(self.source.open())
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(f"{self.member}.npy"))
            # A damaged header may state a length of gigabytes, which NumPy would try to read.
            start = io.BytesIO(file.read(_HEADER_BYTES))
            first = npy.read_magic(start) == (1, 0)
            header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            shape, by_column, dtype = header(start)
            file.seek(start.tell())
            if dtype.kind not in "biufSU" or not dtype.itemsize:
                raise ValueError(f"{self.member or self.source.name} holds {dtype}, not numbers")
            yield file, shape, by_column, dtype


def members(source: Source) -> set[str]:
    with source.open() as file:
        return {name.removesuffix(".npy") for name in zipfile.ZipFile(file).namelist()}


def sparse_edges(source: Source, prefix: str = "") -> Edges:
    """Where a matrix has entries that aren't zero."""
    entries = _sparse_entries(source, prefix)
    if f"{prefix}data" not in members(source):
        yield from entries
        return
    for ends, values in zip(entries, Stored(source, f"{prefix}data").batches(), strict=True):
        yield ends if values.all() else (ends[0][values != 0], ends[1][values != 0])


def _sparse_entries(source: Source, prefix: str) -> Edges:
    """The matrix is in COO or CSR form, or CSC as `save_npz` marks it."""
    if f"{prefix}indptr" not in members(source):
        ends = (Stored(source, prefix + name).batches() for name in ("row", "col"))
        yield from zip(*ends, strict=True)
        return
    turned, indptr, done = _form(source, prefix) == "csc", _indptr(source, prefix), 0
    for columns in Stored(source, f"{prefix}indices").batches():
        rows = np.searchsorted(indptr, np.arange(done, done + len(columns)), "right") - 1
        yield (columns, rows) if turned else (rows, columns)
        done += len(columns)


def _form(source: Source, prefix: str) -> str:
    if f"{prefix}format" not in (names := members(source)):
        return "csr" if f"{prefix}indptr" in names else "coo"
    form = str(Stored(source, f"{prefix}format").whole().astype(str).item())
    if form not in ("csr", "csc", "coo"):
        raise ValueError(f"its sparse matrix is in the form {form[:20]!r}, and not CSR, CSC or COO")
    return form


def sparse_rows(source: Source, prefix: str) -> Iterator[AnyArray]:
    """A CSR matrix as dense rows."""
    if _form(source, prefix) != "csr":
        raise ValueError("its sparse features are not in CSR form")
    indptr = _indptr(source, prefix)
    width = int(Stored(source, f"{prefix}shape").whole()[1])
    streams = (Stored(source, prefix + name).batches() for name in ("indices", "data"))
    return dense_rows(indptr, width, zip(*streams, strict=True))


def dense_rows(
    indptr: AnyArray, width: int, entries: Iterator[tuple[AnyArray, AnyArray]]
) -> Iterator[AnyArray]:
    """`entries` gives the columns and the values, in batches of any size."""
    step = _row_step(width)
    columns, values = np.empty(0, np.int64), np.empty(0, np.float32)
    for first in range(0, len(indptr) - 1, step):
        counts = np.diff(indptr[first : first + step + 1])
        total = int(counts.sum())
        while len(columns) < total:
            more = next(entries, None)
            if more is None or more[0].min(initial=0) < 0:
                raise ValueError("its sparse matrix is not whole")
            columns, values = np.append(columns, more[0]), np.append(values, more[1])
        dense = np.zeros((len(counts), width), np.float32)
        rows = np.repeat(np.arange(len(counts)), counts)
        np.add.at(dense, (rows, columns[:total]), values[:total])
        columns, values = columns[total:], values[total:]
        yield dense


def _indptr(source: Source, prefix: str) -> AnyArray:
    indptr = Stored(source, f"{prefix}indptr").whole().astype(np.int64)
    entries = Stored(source, f"{prefix}indices").shape[0]
    if indptr[0] != 0 or indptr[-1] != entries or (np.diff(indptr) < 0).any():
        raise ValueError("its sparse matrix is not whole")
    return indptr


def _row_step(width: int) -> int:
    if not 0 < width <= MAX_FEATURES:
        raise ValueError(f"it has {width:,} features, and the limit is {MAX_FEATURES:,}")
    return STEP // width
