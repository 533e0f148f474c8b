"""A table whose rows are changed once, into scratch, so that later steps read it as any other."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import READING, Need
from hopline.workers.tables.formats.pieces import ParsedFile, PieceWriter
from hopline.workers.tables.sources import Source
from hopline.workers.tables.table import Table

_RUN_ROWS = 1 << 19

Rewrite = Callable[[Table, PieceWriter], ParsedFile | None]
"""Gives what takes the place of one piece of a table, or None if that stays as it is."""


def rewrite(
    context: Context, prefix: str, table: Table, stage: str, change: Rewrite, need: Need = READING
) -> Table:
    """The new pieces lie under `prefix`. Messages still name the files that the rows came from."""
    runs = [run for span in table.spans for run in replace(table, spans=[span]).runs(_RUN_ROWS)]
    files = context.store.files
    tasks = [
        partial(change, run, PieceWriter(files, f"{prefix}/{at}")) for at, run in enumerate(runs)
    ]
    spans, unpaired, skipped = [], [*table.unpaired], Counter(table.skipped)
    for run, file in zip(runs, context.run(stage, tasks, need), strict=True):
        if file is None:
            spans += run.spans
            continue
        new = Table.from_files(table.address, [(Source(run.spans[0].address, ""), file)])
        spans += new.spans
        unpaired += new.unpaired
        skipped += new.skipped
    return replace(table, spans=spans, unpaired=unpaired, skipped=skipped)
