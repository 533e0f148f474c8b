"""Parquet, which tasks read where it lies."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from hopline.errors import InputError
from hopline.specs.columns import MAX_FEATURES
from hopline.workers.tables.arrow import is_list
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import check_names
from hopline.workers.tables.formats.pieces import BATCH_BYTES, Batch, ParsedFile, Piece, PieceWriter
from hopline.workers.tables.sources import Source

_PIECE_ROWS = 1 << 18
_PIECE_BYTES = 64 << 20


@dataclass(frozen=True)
class RowGroups:
    source: Source
    groups: range
    first: int
    rows: int
    sizes: dict[str, int]
    """About how many bytes each column decodes to."""
    lengths: dict[str, int]
    """The mean number of values in a row of each column."""

    def read(self, names: list[str], most_rows: int) -> Iterator[tuple[int, Batch]]:
        names = [name for name in names if name in self.sizes]
        for name in names:
            if self.lengths[name] > MAX_FEATURES:
                raise InputError(
                    f"{self.source.address}: the lists of column {quote(name)} are past the limit "
                    f"of {MAX_FEATURES:,} values. Shorten them, or give --ignore-column."
                )
        size = sum(self.sizes[name] for name in names)
        rows = max(min(most_rows, BATCH_BYTES * self.rows // max(size, 1)), 1)
        with _opened(self.source) as file:
            for batch in file.iter_batches(rows, self.groups, names, use_threads=False):
                yield len(batch), {name: batch.column(name) for name in names}

    def row_number(self, offset: int) -> int:
        return self.first + offset + 1

    def cut(self, offsets: range) -> list[Piece]:
        return [self]


def parse_parquet(source: Source, writer: PieceWriter) -> ParsedFile:
    """Only the footer is read."""
    with _opened(source) as file:
        schema, metadata = file.schema_arrow, file.metadata
        leaves = [path[0] for path in file.reader.column_paths]
    check_names(schema.names, source.address)
    complete = {field.name for field in schema if is_list(field.type)}
    pieces: list[Piece] = []
    sizes, values = Counter[str](), Counter[str]()
    start = first = rows = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        rows += group.num_rows
        for leaf, name in enumerate(leaves):
            chunk = group.column(leaf)
            sizes[name] += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
            values[name] += chunk.num_values
            if name in complete and (not chunk.is_stats_set or chunk.statistics.null_count != 0):
                complete.remove(name)
        full = rows >= _PIECE_ROWS or sizes.total() >= _PIECE_BYTES
        if rows and (full or number + 1 == metadata.num_row_groups):
            lengths = {name: count // rows for name, count in values.items()}
            groups = range(start, number + 1)
            pieces.append(RowGroups(source, groups, first, rows, dict(sizes), lengths))
            sizes, values = Counter(), Counter()
            start, first, rows = number + 1, first + rows, 0
    return ParsedFile(schema.names, pieces, complete=frozenset(complete))


@contextmanager
def _opened(source: Source) -> Iterator[pq.ParquetFile]:
    with source.open() as file:
        try:
            # Without these two, a whole row group is read before its first batch is given.
            yield pq.ParquetFile(
                file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if getattr(error, "errno", None) or isinstance(error, MemoryError):
                raise
            raise source.damaged("Parquet", error) from None
