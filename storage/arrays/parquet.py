"""Parquet files that belong to a stored result, such as its ids."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from hopline.storage.arrays.chunked import damaged
from hopline.storage.backends.files import Files

_BATCH_ROWS = 1 << 12


def save_table(files: Files, key: str, table: pa.Table) -> None:
    """The file is written a page at a time, so `table` may be mapped and larger than memory."""
    with files.writer(key) as file:
        pq.write_table(table, file, use_dictionary=False, write_page_checksum=True)


def save_batches(files: Files, key: str, batches: Iterable[dict[str, pa.Array]]) -> int:
    """Holds one batch at a time, and gives the number of rows. Without any, there is no file."""
    tables, rows = filter(len, map(pa.table, batches)), 0
    if (first := next(tables, None)) is None:
        return 0
    options = {"use_dictionary": False, "write_page_checksum": True}
    with files.writer(key) as file, pq.ParquetWriter(file, first.schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def load_table(files: Files, key: str) -> pa.Table:
    with _opened(files, key) as file:
        return file.read()


def load_batches(files: Files, key: str) -> Iterator[pa.RecordBatch]:
    """As `load_table`, holding only a batch of rows."""
    with _opened(files, key) as file:
        yield from file.iter_batches(_BATCH_ROWS, use_threads=False)


def check_table(files: Files, key: str) -> None:
    """Raise if `load_table` would."""
    for _ in load_batches(files, key):
        pass


@contextmanager
def _opened(files: Files, key: str) -> Iterator[pq.ParquetFile]:
    try:
        source = pa.BufferReader(files.map(key))
        yield pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True)
    except FileNotFoundError:
        raise damaged(files, key, "is missing") from None
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise damaged(files, key, f"is damaged ({error})") from None
