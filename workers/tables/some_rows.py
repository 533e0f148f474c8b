"""Some rows of a table, which are read from its own pieces."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hopline._arrays import Int64s, Mask
from hopline.workers.tables.arrow import from_numpy, plain
from hopline.workers.tables.formats.pieces import Batch, Piece
from hopline.workers.tables.table import Table


@dataclass(frozen=True)
class _SomeRows(Piece):
    """Some rows of another piece."""

    piece: Piece
    chosen: Mask
    rows: int

    def read(self, names: list[str], most_rows: int) -> Iterator[tuple[int, Batch]]:
        start = 0
        for size, batch in self.piece.read(names, most_rows):
            rows = from_numpy(np.flatnonzero(self.chosen[start : start + size]))
            if len(rows):
                yield len(rows), {name: plain(values).take(rows) for name, values in batch.items()}
            start += size

    def row_numbers(self, offsets: Int64s) -> Int64s:
        return self.piece.row_numbers(np.flatnonzero(self.chosen)[offsets])


def some_rows(table: Table, chosen: Mask) -> Table:
    masks = np.split(chosen, np.cumsum([span.piece.rows for span in table.spans])[:-1])
    spans = [
        replace(span, piece=_SomeRows(span.piece, mask, int(mask.sum())))
        for span, mask in zip(table.spans, masks, strict=True)
        if mask.any()
    ]
    return replace(table, spans=spans)
