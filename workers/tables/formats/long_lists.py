"""Finds a huge list in a Parquet column without reading its values.

Arrow decodes a row whole, and the footer gives only a column's total number of values. But each
page starts with its repetition levels, where a long list is a long run of ones that takes a few
bytes. The format is that of parquet.thrift and Encodings.md in apache/parquet-format.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline._native import frozen, inlined, native

HARMLESS_VALUES = 1 << 21
"""A list of no more values than this costs little to read, and is refused once it is read."""

_HEADER_BYTES = 1 << 16
_STREAMED = {"GZIP": "gzip", "ZSTD": "zstd", "BROTLI": "brotli"}
_Bytes = NDArray[np.uint8]


def has_huge_list(file: pa.NativeFile, chunk: Any, rows: int, depth: int) -> bool:
    """`chunk` is the metadata of a column in a row group, whose lists are nested `depth` deep."""
    if chunk.num_values - rows < HARMLESS_VALUES:
        return False
    if chunk.num_values % rows == 0:  # vectors of one length, which must cost nothing more
        return bool(chunk.num_values // rows > HARMLESS_VALUES)
    run = 0
    try:
        for levels in _repetition_levels(file, chunk):
            run = _last_run(levels, depth.bit_length(), run)
            if run > HARMLESS_VALUES:
                return True
    except (LookupError, RecursionError, ValueError, TypeError):
        pass  # Arrow names the damage when it reads the column.
    return False


def _repetition_levels(file: pa.NativeFile, chunk: Any) -> Iterator[_Bytes]:
    at, values = chunk.data_page_offset, 0
    while values < chunk.num_values:
        header = _Thrift(file.read_at(_HEADER_BYTES, at))
        page = header.struct()
        if not 0 <= page[3] <= chunk.total_compressed_size:
            return
        start, at = at + header.at, at + header.at + page[3]
        if 8 in page:  # A page of the second version keeps its levels uncompressed.
            values += page[8][1]
            yield _array(file.read_at(min(page[8][6], page[3]), start))
        elif 5 in page:
            values += page[5][1]
            size = int.from_bytes(_unpacked(file, chunk, start, page, 4), "little")
            yield _unpacked(file, chunk, start, page, min(4 + size, page[2]))[4:]


def _unpacked(file: pa.NativeFile, chunk: Any, start: int, page: Any, size: int) -> _Bytes:
    """The first `size` bytes of a page."""
    if chunk.compression == "UNCOMPRESSED":
        return _array(file.read_at(size, start))
    if chunk.compression == "SNAPPY":
        # Its longest spelling of one byte takes six.
        return frozen(_snappy_start(_array(file.read_at(min(6 * size + 16, page[3]), start)), size))
    if codec := _STREAMED.get(chunk.compression):
        return _array(pa.CompressedInputStream(file.get_stream(start, page[3]), codec).read(size))
    whole = pa.decompress(file.read_at(page[3], start), page[2], "lz4_raw")
    return _array(whole)[:size]


def _array(data: Any) -> _Bytes:
    return frozen(np.frombuffer(data, np.uint8))


class _Thrift:
    """As much of the compact protocol as a page's header uses."""

    def __init__(self, data: bytes) -> None:
        self._data, self.at = data, 0

    def struct(self) -> dict[int, Any]:
        """The fields that are integers or structs, by their numbers."""
        fields: dict[int, Any] = {}
        number = 0
        while tag := self._byte():
            number, kind = number + (tag >> 4) if tag >> 4 else self._integer(), tag & 15
            if kind in (4, 5, 6):
                fields[number] = self._integer()
            elif kind == 12:
                fields[number] = self.struct()
            elif kind == 8:
                size = self._unsigned()
                self.at += size
            elif kind not in (1, 2):
                raise ValueError(kind)
        return fields

    def _byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def _unsigned(self) -> int:
        value = shift = 0
        while (byte := self._byte()) & 128 and shift < 64:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    def _integer(self) -> int:
        value = self._unsigned()
        return value >> 1 ^ -(value & 1)


@inlined
def _little_endian(data: _Bytes, at: int, size: int) -> int:
    value = 0
    for place in range(min(size, len(data) - at)):
        value |= int(data[at + place]) << 8 * place
    return value


@inlined
def _varint(data: _Bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for place in range(min(5, len(data) - at)):
        value |= int(data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return value, at + place + 1
    return 0, len(data)


@native
def _last_run(levels: _Bytes, bits: int, run: int) -> int:
    """How many values have followed the last start of a row. It stops once they are too many."""
    at = 0
    while at < len(levels) and run <= HARMLESS_VALUES:
        header, at = _varint(levels, at)
        if header & 1:
            size = (header >> 1) * bits
            for byte in levels[at : at + size]:
                run = run + 8 if byte == 255 else 0
            at += size
        else:
            run = run + (header >> 1) if _little_endian(levels, at, 1) else 0
            at += 1
    return run


@native
def _snappy_start(data: _Bytes, size: int) -> _Bytes:
    """Arrow can only unpack all of a Snappy block. The format is in google/snappy."""
    out, done, at = np.zeros(size, np.uint8), 0, _varint(data, 0)[1]
    while done < size and at < len(data):
        kind, length, at = int(data[at]) & 3, int(data[at]) >> 2, at + 1
        if kind == 0:
            if length >= 60:
                length, at = _little_endian(data, at, length - 59), at + length - 59
            count = max(min(length + 1, size - done, len(data) - at), 0)
            out[done : done + count] = data[at : at + count]
            done, at = done + count, at + length + 1
            continue
        back, at = _little_endian(data, at, 1 << kind - 1), at + (1 << kind - 1)
        if kind == 1:
            length, back = (length & 7) + 3, back | length >> 3 << 8
        if not 0 < back <= done:
            break
        for _ in range(min(length + 1, size - done)):
            out[done] = out[done - back]
            done += 1
    return out
