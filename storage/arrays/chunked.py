"""Zarr v3 arrays, read and written a chunk at a time.

A chunk is its raw little-endian values and a CRC-32C. That is simple enough to handle directly,
which lets a chunk be mapped where Zarr would copy it three times, and makes a missing chunk an
error where Zarr would give zeros.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import google_crc32c
import numpy as np
from numpy.typing import DTypeLike

from hopline._arrays import AnyArray, Integers, UInt8s
from hopline.errors import DamagedStoreError
from hopline.storage.backends.files import Files

_MOST_KEPT_BYTES = 128 << 20
"""On S3, what is kept lies in the temporary folder."""
_remembered: dict[object, tuple[Files, tuple[str, ...], dict[str, AnyArray]]] = {}


def damaged(files: Files, key: str, fault: str) -> DamagedStoreError:
    return DamagedStoreError(
        f"{files.url(key)} {fault}. Restore it from a backup, or delete the graph or model that "
        "it belongs to and compute that again."
    )


@dataclass(frozen=True)
class Array:
    """The address and shape of a stored array. It holds no values, so tasks can pass it around."""

    files: Files
    key: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def create(
        cls,
        files: Files,
        key: str,
        shape: tuple[int, ...],
        chunks: tuple[int, ...],
        dtype: DTypeLike = np.float32,
    ) -> Self:
        """Declare an array. If an earlier attempt already has, adopt its chunk shape."""
        if files.create(f"{key}/zarr.json", _metadata(shape, chunks, np.dtype(dtype))):
            return cls(files, key, shape, chunks, np.dtype(dtype))
        return cls.open(files, key)

    @classmethod
    def open(cls, files: Files, key: str) -> Self:
        try:
            metadata = json.loads(files.read(f"{key}/zarr.json").tobytes())
            chunks = metadata["chunk_grid"]["configuration"]["chunk_shape"]
            shape, dtype = metadata["shape"], np.dtype(metadata["data_type"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise damaged(files, f"{key}/zarr.json", "is missing or unreadable") from None
        return cls(files, key, tuple(shape), tuple(chunks), dtype)

    @property
    def url(self) -> str:
        return self.files.url(self.key)

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of chunks along each axis."""
        return tuple(-(-size // step) for size, step in zip(self.shape, self.chunks, strict=True))

    @property
    def stored_bytes(self) -> int:
        return math.prod(self.grid) * math.prod(self.chunks) * self.dtype.itemsize

    def like(self, key: str) -> "Array":
        """The address of another array, of the same shape and chunks."""
        return Array(self.files, key, self.shape, self.chunks, self.dtype)

    def indices(self) -> Iterator[tuple[int, ...]]:
        return product(*map(range, self.grid))

    def span(self, index: int, axis: int = 0) -> slice:
        """The rows, or columns, that chunks with this index hold."""
        start = index * self.chunks[axis]
        return slice(start, min(start + self.chunks[axis], self.shape[axis]))

    def chunk_key(self, index: tuple[int, ...]) -> str:
        return ".".join([f"{self.key}/c", *map(str, index)])

    def write_chunk(self, index: tuple[int, ...], values: AnyArray) -> None:
        """Store a chunk, padded with zeros to its full shape. The first writer wins."""
        if values.shape != self.chunks:
            padded = np.zeros(self.chunks, self.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        raw = np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8)
        self.files.create(self.chunk_key(index), raw, _checksum(raw))

    def read_chunk(self, index: tuple[int, ...], *, mapped: bool = False) -> AnyArray:
        """A checked, read-only chunk at its full shape. Ask for `mapped` to hold on to many."""
        key = self.chunk_key(index)
        try:
            raw = self.files.map(key) if mapped else self.files.read(key)
        except FileNotFoundError:
            raise damaged(self.files, key, "is missing") from None
        size = math.prod(self.chunks) * self.dtype.itemsize
        if len(raw) != size + 4 or _checksum(raw[:size]) != raw[size:].tobytes():
            raise damaged(self.files, key, "is damaged: its checksum doesn't match")
        values = raw[:size].view(self.dtype).reshape(self.chunks)
        values.flags.writeable = False
        return values

    def keep_if_whole(self, index: tuple[int, ...]) -> bool:
        """Whether an earlier attempt left this chunk whole. A torn one is removed."""
        if not self.files.exists(self.chunk_key(index)):
            return False
        try:
            self.read_chunk(index)
        except DamagedStoreError:
            self.files.remove(self.chunk_key(index))
            return False
        return True

    def read_block(self, block: int) -> AnyArray:
        """Every column of one row block of a matrix."""
        rows = self.span(block)
        values = np.empty((rows.stop - rows.start, self.shape[1]), self.dtype)
        for panel in range(self.grid[1]):
            target = values[:, self.span(panel, 1)]
            target[:] = self.read_chunk((block, panel))[: len(target), : target.shape[1]]
        return values

    def block_reader(self, block: int) -> Callable[[int, AnyArray], None]:
        """For a row block that is read in batches: `read(first, out)` fills `out` from that row."""
        chunks = [self.read_chunk((block, panel)) for panel in range(self.grid[1])]

        def read(first: int, out: AnyArray) -> None:
            for panel, chunk in enumerate(chunks):
                own = out[:, self.span(panel, 1)]
                own[:] = chunk[first : first + len(own), : own.shape[1]]

        return read

    def write_block(self, block: int, values: AnyArray) -> None:
        """Store every column of one row block of a matrix."""
        for panel in range(self.grid[1]):
            self.write_chunk((block, panel), values[:, self.span(panel, 1)])

    def read_rows(self, rows: Integers) -> AnyArray:
        """Some rows of a matrix, in the order given."""
        values = np.empty((len(rows), self.shape[1]), self.dtype)
        blocks, offsets = np.divmod(rows, self.chunks[0])
        for block in np.unique(blocks).tolist():
            wanted = np.flatnonzero(blocks == block)
            for panel in range(self.grid[1]):
                columns = self.span(panel, 1)
                chunk = self.read_chunk((block, panel))
                values[wanted, columns] = chunk[offsets[wanted], : columns.stop - columns.start]
        return values


def save(files: Files, key: str, values: AnyArray) -> None:
    """Store an array whole, as a single chunk."""
    chunks = tuple(max(size, 1) for size in values.shape)
    array = Array.create(files, key, values.shape, chunks, values.dtype)
    if values.size:
        array.write_chunk((0,) * values.ndim, values)


def save_stream(
    files: Files, key: str, shape: tuple[int, ...], dtype: DTypeLike, pieces: Iterable[AnyArray]
) -> None:
    """As `save`, of an array that comes in consecutive pieces and is never whole in memory."""
    array = Array.create(files, key, shape, tuple(max(size, 1) for size in shape), dtype)
    if 0 in shape:
        return
    checksum = 0
    with files.writer(array.chunk_key((0,) * len(shape))) as file:
        for piece in pieces:
            raw = np.ascontiguousarray(piece, dtype).reshape(-1).view(np.uint8)
            checksum = google_crc32c.extend(checksum, raw)
            file.write(raw.data)
        file.write(checksum.to_bytes(4, "little"))


def load(files: Files, key: str) -> AnyArray:
    """An array that `save` stored: checked, read-only, and mapped from a file."""
    for owner, prefixes, loaded in [*_remembered.values()]:
        if owner is files and key.startswith(prefixes):
            return loaded[key] if key in loaded else loaded.setdefault(key, _load(files, key))
    return _load(files, key)


def map_once(files: Files, key: str) -> UInt8s:
    """`files.map`, of a file that never changes. `loading_once` keeps the first few of them."""
    for owner, prefixes, loaded in [*_remembered.values()]:
        if owner is files and key.startswith(prefixes):
            found = loaded[key] if key in loaded else files.map(key)
            if sum(one.nbytes for one in [*loaded.values(), found]) <= _MOST_KEPT_BYTES:
                loaded[key] = found
            return found
    return files.map(key)


@contextmanager
def loading_once(files: Files, prefixes: Iterable[str]) -> Iterator[None]:
    """Inside the block, `load` fetches and checks each array under these prefixes only once."""
    _remembered[token := object()] = files, tuple(f"{prefix}/" for prefix in prefixes), {}
    try:
        yield
    finally:
        del _remembered[token]


def _load(files: Files, key: str) -> AnyArray:
    array = Array.open(files, key)
    if 0 in array.shape:
        return np.frombuffer(b"", array.dtype).reshape(array.shape)  # read-only, as any other
    return array.read_chunk((0,) * len(array.shape), mapped=True)


def _checksum(raw: UInt8s) -> bytes:
    return int(google_crc32c.value(raw)).to_bytes(4, "little")


def _metadata(shape: tuple[int, ...], chunks: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    return json.dumps(
        {
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "data_type": dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": np.zeros((), dtype).item(),
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "crc32c"},
            ],
        }
    ).encode()
