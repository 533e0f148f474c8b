"""A table whose rows are changed once, into scratch, so that later steps read it as any other."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hopline._arrays import Int64s
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import READING
from hopline.workers.tables.arrow import to_numpy
from hopline.workers.tables.formats.pieces import ParsedFile, PieceWriter, ScratchPiece
from hopline.workers.tables.sources import Source
from hopline.workers.tables.table import Table

_RUN_ROWS = 1 << 19

Rewrite = Callable[[Table, PieceWriter], ParsedFile | None]
"""Gives what takes the place of one piece of a table, or None if that stays as it is."""


def rewrite(context: Context, prefix: str, table: Table, stage: str, change: Rewrite) -> Table:
    """The new pieces lie under `prefix`. Messages still name the files that the rows came from."""
    runs = [run for span in table.spans for run in replace(table, spans=[span]).runs(_RUN_ROWS)]
    files = context.store.files
    tasks = [
        partial(change, run, PieceWriter(files, f"{prefix}/{at}")) for at, run in enumerate(runs)
    ]
    spans, unpaired, skipped = [], [*table.unpaired], Counter(table.skipped)
    for run, file in zip(runs, context.run(stage, tasks, READING), strict=True):
        if file is None:
            spans += run.spans
            continue
        new = Table.from_files(table.address, [(Source(run.spans[0].address, ""), file)])
        spans += new.spans
        unpaired += new.unpaired
        skipped += new.skipped
    return replace(table, spans=spans, unpaired=unpaired, skipped=skipped)


def row_numbers(run: Table, rows: Int64s) -> Int64s:
    """The numbers by which a user finds some rows of a one-piece table in its file."""
    piece, offsets = run.spans[0].piece, rows - run.first
    if isinstance(piece, ScratchPiece):
        return to_numpy(piece.load()[""].combine_chunks())[offsets]
    return piece.row_number(0) + offsets
