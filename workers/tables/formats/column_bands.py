"""Reading a Parquet row group whose columns are too many to have open together.

Arrow holds a buffer, a dictionary and a page for each open column, which can be 4 MiB. So a few
columns at a time, a band, are decoded into a temporary file, and the whole is mapped from there.
"""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import pyarrow as pa

from hopline.workers.runtime.cancellation import checkpoint

BUFFER_BYTES = 1 << 20
BAND_BYTES = 32 << 20
_PAGES_BYTES = 3 << 20
"""Writers end a page, or a dictionary, at about 1 MiB. A dictionary is held twice."""
_LEAST_PAGE_VALUES = 1024
"""pyarrow ends a page only after so many values, so long texts make far larger pages."""
_READER_BYTES = 12 << 10


def open_bytes(chunk: Any) -> int:
    """What Arrow holds to read one column of a row group, from its metadata."""
    buffer: int = min(chunk.total_compressed_size, BUFFER_BYTES)
    size: int = chunk.total_uncompressed_size
    least_page: int = size * _LEAST_PAGE_VALUES // max(chunk.num_values, _LEAST_PAGE_VALUES)
    pages = max(min(2 * size, _PAGES_BYTES), 3 * least_page)
    return _READER_BYTES + buffer + pages


def into_bands(names: list[str], sizes: dict[str, int]) -> list[list[str]]:
    """`sizes` has each column's `open_bytes`."""
    bands: list[list[str]] = []
    held = 0
    for name in names:
        if not bands or held + sizes[name] > BAND_BYTES:
            bands.append([])
            held = 0
        bands[-1].append(name)
        held += sizes[name]
    return bands


def side_by_side(bands: Iterable[Iterator[pa.RecordBatch]]) -> pa.Table:
    """The columns of all the bands, which have the same rows, and at least one."""
    with tempfile.TemporaryFile() as file:
        ends = [0]
        for batches in bands:
            first = next(batches)
            with pa.ipc.new_stream(file, first.schema) as writer:
                writer.write(first)
                for batch in batches:
                    checkpoint()
                    writer.write(batch)
            ends.append(file.tell())
        file.flush()
        content = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    options = pa.ipc.IpcReadOptions(use_threads=False)
    columns: dict[str, pa.ChunkedArray] = {}
    for start, stop in pairwise(ends):
        table = pa.ipc.open_stream(content[start:stop], options=options).read_all()
        columns |= zip(table.column_names, table.columns, strict=True)
    return pa.Table.from_arrays([*columns.values()], [*columns])
