"""Turning columns of tables into stored arrays, a batch at a time. No array is whole in memory."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, starmap

import numpy as np

from hopline._arrays import AnyArray, UInt8s, in_groups, row_slices
from hopline.storage.arrays import chunked as arrays
from hopline.storage.backends.files import Files
from hopline.workers.ingest.roles import InputTable
from hopline.workers.kinds.linked.ingest.roles import naming_table
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import MIB, READING
from hopline.workers.tables.formats.pieces import Batch
from hopline.workers.tables.table import BATCH_ROWS, Table

RUN_ROWS = 1 << 20
_PIECE_BYTES = 8 * MIB

Convert = Callable[[Batch, Counter[str]], AnyArray]
"""Gives an array's rows for a batch, and counts what it meets."""


@dataclass(frozen=True)
class Conversion:
    """One array with a row for each row of a table."""

    own: InputTable
    columns: list[str]
    convert: Convert
    key: str
    dtype: type[np.generic]
    row_shape: tuple[int, ...] = ()
    padding: int = 0
    """Further rows at the end, which no file has."""
    filler: float = 0


@dataclass
class _Run:
    pieces: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def convert_columns(
    context: Context, stage: str, scratch: str, conversions: list[Conversion]
) -> list[Counter[str]]:
    """Store each array, and give what was counted for it."""
    files = context.store.files
    tasks = [
        [
            partial(_convert, files, f"{scratch}/{number}/{run.first}", conversion, run)
            for run in conversion.own.table.runs(RUN_ROWS)
        ]
        for number, conversion in enumerate(conversions)
    ]
    done = iter(context.run(stage, [*chain(*tasks)], READING))
    runs = [[next(done) for _ in own] for own in tasks]
    joining = [
        partial(_join, files, conversion, [piece for run in own for piece in run.pieces])
        for conversion, own in zip(conversions, runs, strict=True)
    ]
    context.run(f"{stage}: storing", joining, READING)
    files.remove(scratch)
    return [sum((run.counts for run in own), Counter()) for own in runs]


def _convert(files: Files, prefix: str, conversion: Conversion, table: Table) -> _Run:
    run, most = _Run(), min(max((1 << 20) // int(np.prod(conversion.row_shape)), 16), BATCH_ROWS)

    def convert(start: int, batch: Batch) -> UInt8s:
        with table.blaming(conversion.columns[0], start):
            values = conversion.convert(batch, run.counts)
        return np.ascontiguousarray(values, conversion.dtype).reshape(-1).view(np.uint8)

    converted = starmap(convert, table.batches(conversion.columns, most))
    with naming_table(conversion.own.name):
        for held in in_groups(converted, len, _PIECE_BYTES):
            run.pieces.append(f"{prefix}-{len(run.pieces)}")
            files.create(run.pieces[-1], *held)
            held.clear()
    return run


def _join(files: Files, conversion: Conversion, pieces: list[str]) -> None:
    rows, dtype = conversion.own.table.rows + conversion.padding, conversion.dtype
    row = np.full(conversion.row_shape, conversion.filler, dtype)
    filled = np.broadcast_to(row, (conversion.padding, *row.shape))
    padding = (filled[span] for span in row_slices(len(filled), row.size))
    values: Iterable[AnyArray] = chain((files.read(key).view(dtype) for key in pieces), padding)
    arrays.save_stream(files, conversion.key, (rows, *conversion.row_shape), dtype, values)
