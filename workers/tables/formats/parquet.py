"""Parquet, which tasks read where it lies.

Arrow holds a buffer, a dictionary and a page for each open column, which can be 4 MiB. So where
they are many, a band of a few at a time is decoded into a temporary file, and the whole is mapped.
"""

import json
import mmap
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hopline._arrays import Int64s
from hopline.errors import InputError
from hopline.specs.columns import MAX_FEATURES
from hopline.specs.graph import GraphSpec
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.tables.arrow import from_numpy, is_list, nulls
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import check_names, find_name
from hopline.workers.tables.formats.pieces import BATCH_BYTES, Batch, ParsedFile, Piece, PieceWriter
from hopline.workers.tables.sources import Source

_PIECE_ROWS = 1 << 18
_PIECE_BYTES = 64 << 20
_BATCH_COLUMN_BYTES = 1 << 10
_LISTED_TEXT_BYTES = 64
"""An item of a list of texts. Each is copied, trimmed and hashed, however short it is."""
_HARMLESS_VALUES = 1 << 21
"""A list of no more values than this costs little to read, and is refused once it is read."""
_MOST_VALUES_A_BYTE = 1 << 10
_BUFFER_BYTES = 1 << 20
_BAND_BYTES = 32 << 20
_PAGES_BYTES = 3 << 20
"""Writers end a page, or a dictionary, at about 1 MiB. A dictionary is held twice."""
_LEAST_PAGE_VALUES = 1024
"""pyarrow ends a page only after so many values, so long texts make far larger pages."""
_READER_BYTES = 12 << 10


@dataclass(frozen=True)
class RowGroups(Piece):
    source: Source
    groups: range
    first: int
    rows: int
    sizes: dict[str, int]
    """About how many bytes each column decodes to."""
    open_bytes: dict[str, int]
    """What Arrow holds while it reads each column."""
    overlong: frozenset[str]
    """The columns whose lists are too long to decode."""
    intervals: frozenset[str]
    index: tuple[str, range] | None
    """A column that pandas stored only as a range, in the footer."""

    def read(self, names: list[str], most_rows: int) -> Iterator[tuple[int, Batch]]:
        index = self.index if self.index and self.index[0] in names else None
        names = [name for name in names if name in self.sizes]
        for name in names:
            if name in self.overlong:
                raise InputError(
                    f"{self.source.address}: the lists of column {quote(name)} are past the limit "
                    f"of {MAX_FEATURES:,} values. Shorten them, or give --ignore-column. If none "
                    "is that long, write the file in smaller row groups."
                )
        start = self.first
        for size, batch in self._batches(names, most_rows):
            for name in self.intervals.intersection(names):
                batch[name] = _interval_days(batch[name])
            if index:
                numbers = index[1].start + index[1].step * np.arange(start, start + size)
                batch[index[0]] = from_numpy(numbers)
            start += size
            yield size, batch

    def _batches(self, names: list[str], most_rows: int) -> Iterator[tuple[int, Batch]]:
        if not names:
            starts = range(0, self.rows, most_rows)
            yield from ((min(most_rows, self.rows - start), {}) for start in starts)
            return
        # A batch costs some microseconds for each column, so one of many columns may be larger.
        size = max(BATCH_BYTES, _BATCH_COLUMN_BYTES * len(names))
        rows = min(most_rows, self._rows_in(size, names))
        bands = _into_bands(names, self.open_bytes)
        with _opened(self.source) as file:
            if len(bands) == 1:
                batches = file.iter_batches(rows, self.groups, names, use_threads=False)
            else:
                batches = self._by_bands(file, bands, rows)
            for batch in batches:
                yield len(batch), {name: batch.column(name) for name in names}

    def _by_bands(
        self, file: pq.ParquetFile, bands: list[list[str]], rows: int
    ) -> Iterator[pa.RecordBatch]:
        # The bands' batches end at the same rows, or the table would have many short ones.
        step = min(self._rows_in(BATCH_BYTES, band) for band in bands)
        parts = (file.iter_batches(step, self.groups, band, use_threads=False) for band in bands)
        yield from _side_by_side(parts).to_batches(rows)

    def _rows_in(self, size: int, names: list[str]) -> int:
        """How many rows of these columns decode to `size` bytes."""
        return max(size * self.rows // max(sum(self.sizes[name] for name in names), 1), 1)

    def row_numbers(self, offsets: Int64s) -> Int64s:
        return self.first + offsets + 1


def parse_parquet(source: Source, expected: Expected, writer: PieceWriter) -> ParsedFile:
    """Only the footer is read."""
    with _opened(source) as file:
        schema = file.schema_arrow
        check_names(schema.names, source.address)
        index = _range_index(schema, file.metadata.num_rows, expected.spec)
        pieces, with_nulls = _pieces(source, file, index)
    names = [name for name in schema.names if source.columns is None or name in source.columns]
    lists = frozenset(field.name for field in schema if is_list(field.type))
    return ParsedFile(
        [index[0], *names] if index else names,
        pieces,
        sparse=source.columns is not None,
        complete=lists - with_nulls,
        lists=lists,
        categories=_numbered_categories(schema),
    )


def _pieces(
    source: Source, file: pq.ParquetFile, index: tuple[str, range] | None
) -> tuple[list[Piece], set[str]]:
    """Also the columns of lists that may have nulls."""
    metadata = file.metadata
    leaves = [(path[0], file.schema.column(at)) for at, path in enumerate(file.reader.column_paths)]
    intervals = frozenset(name for name, leaf in leaves if _is_interval(name, leaf))
    pieces: list[Piece] = []
    sizes, held = Counter[str](), Counter[str]()
    overlong, with_nulls = set[str](), set[str]()
    start = first = rows = 0
    for number in range(metadata.num_row_groups):
        group, own = metadata.row_group(number), Counter[str]()
        rows += group.num_rows
        for at, (name, leaf) in enumerate(leaves):
            chunk = group.column(at)
            listed_text = leaf.max_repetition_level and leaf.physical_type == "BYTE_ARRAY"
            value_bytes = _LISTED_TEXT_BYTES if listed_text else 8
            sizes[name] += max(chunk.total_uncompressed_size, value_bytes * chunk.num_values)
            own[name] += _open_bytes(chunk)
            if not leaf.max_repetition_level or not group.num_rows:
                continue
            if not chunk.is_stats_set or chunk.statistics.null_count != 0:
                with_nulls.add(name)
            if _has_huge_list(chunk, group.num_rows):
                overlong.add(name)
        held |= own
        full = rows >= _PIECE_ROWS or sizes.total() >= _PIECE_BYTES
        if rows and (full or number + 1 == metadata.num_row_groups):
            facts = range(start, number + 1), first, rows, dict(sizes), dict(held)
            pieces.append(RowGroups(source, *facts, frozenset(overlong), intervals, index))
            sizes, held, overlong = Counter(), Counter(), set()
            start, first, rows = number + 1, first + rows, 0
    return pieces, with_nulls


def _has_huge_list(chunk: pq.ColumnChunkMetaData, rows: int) -> bool:
    """Arrow decodes a row whole, and the footer gives only the total of a column's values.

    So lists of uneven lengths are also refused where a few bytes stand for millions of values.
    """
    values = chunk.num_values
    if values // rows > MAX_FEATURES:
        return True
    gaps = (chunk.is_stats_set and chunk.statistics.null_count) or 0  # each counts as one value
    length, rest = divmod(values - gaps, max(rows - gaps, 1))
    if values % rows == 0 or (not rest and length <= MAX_FEATURES):  # vectors of one length
        return False
    most = max(_HARMLESS_VALUES, _MOST_VALUES_A_BYTE * chunk.total_compressed_size)
    return bool(values - rows > most)


def _range_index(schema: pa.Schema, rows: int, spec: GraphSpec) -> tuple[str, range] | None:
    """Only if it names the id or an end. Any other would be a feature that merely counts rows."""
    roles = [spec.id_column, spec.source_column, spec.target_column]
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        [index] = json.loads(schema.metadata[b"pandas"])["index_columns"]
        name, numbers = str(index["name"]), range(index["start"], index["stop"], index["step"])
        # A program that copies some of the rows may copy the footer's note too.
        if find_name(roles, name) and not find_name(schema.names, name) and len(numbers) == rows:
            return name, numbers
    return None


def _numbered_categories(schema: pa.Schema) -> frozenset[str]:
    """Parquet stores the values of a categorical. Only the footer says that they are no amounts."""
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        columns = json.loads(schema.metadata[b"pandas"])["columns"]
        marked = {one["field_name"] for one in columns if one["pandas_type"] == "categorical"}
        kinds = {field.name: getattr(field.type, "value_type", field.type) for field in schema}
        return frozenset(name for name in marked & kinds.keys() if pa.types.is_integer(kinds[name]))
    return frozenset()


def _is_interval(name: str, leaf: pq.ColumnSchema) -> bool:
    return bool(leaf.path == name and leaf.length == 12 and leaf.converted_type == "INTERVAL")


def _interval_days(values: pa.Array) -> pa.Array:
    """Months, days and milliseconds. As in DuckDB and PostgreSQL, a month is 30 days."""
    fields = np.frombuffer(values.buffers()[1], "<u4", 3 * len(values), 12 * values.offset)
    months, days, milliseconds = fields.reshape(-1, 3).T.astype(np.float64)
    return from_numpy(30 * months + days + milliseconds / 86400e3, nulls(values))


@contextmanager
def _opened(source: Source) -> Iterator[pq.ParquetFile]:
    with source.open() as content:
        try:
            yield pq.ParquetFile(
                content,
                # Without these two, a whole row group is read before its first batch is given.
                pre_buffer=False,
                buffer_size=_BUFFER_BYTES,
                page_checksum_verification=True,
                # In nanoseconds, Spark's times wrap round outside the years 1677 to 2262.
                coerce_int96_timestamp_unit="us",
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if getattr(error, "errno", None) or isinstance(error, MemoryError):
                raise
            raise source.damaged("Parquet", error) from None


def _open_bytes(chunk: Any) -> int:
    """What Arrow holds to read one column of a row group, from its metadata."""
    buffer: int = min(chunk.total_compressed_size, _BUFFER_BYTES)
    size: int = chunk.total_uncompressed_size
    least_page: int = size * _LEAST_PAGE_VALUES // max(chunk.num_values, _LEAST_PAGE_VALUES)
    pages = max(min(2 * size, _PAGES_BYTES), 3 * least_page)
    return _READER_BYTES + buffer + pages


def _into_bands(names: list[str], sizes: dict[str, int]) -> list[list[str]]:
    """`sizes` has each column's `open_bytes`."""
    bands: list[list[str]] = []
    held = 0
    for name in names:
        if not bands or held + sizes[name] > _BAND_BYTES:
            bands.append([])
            held = 0
        bands[-1].append(name)
        held += sizes[name]
    return bands


def _side_by_side(bands: Iterable[Iterator[pa.RecordBatch]]) -> pa.Table:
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
