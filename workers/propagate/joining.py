"""Setting matrices side by side, as one stored matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol

import numpy as np

from hopline._arrays import Float32s, Floats
from hopline._halves import ONE_FOR_EACH, column_peaks
from hopline._native import frozen
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.halves import HalfArray
from hopline.workers.propagate.plan import joining_bytes
from hopline.workers.propagate.sweeps import are_written
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need
from hopline.workers.sparse.threads import even_spans


class Section(Protocol):
    """Some columns of the result."""

    @property
    def width(self) -> int: ...

    def fill(self, rows: slice, out: Float32s) -> None: ...


@dataclass(frozen=True)
class Columns:
    """Consecutive columns of a stored matrix."""

    array: Array
    span: slice

    @classmethod
    def of(cls, array: Array) -> "Columns":
        return cls(array, slice(0, array.shape[1]))

    @property
    def width(self) -> int:
        return int(self.span.stop - self.span.start)

    def fill(self, rows: slice, out: Floats) -> None:
        height, width = self.array.chunks
        for block, from_rows, to_rows in _overlaps(rows, height):
            for panel, from_columns, to_columns in _overlaps(self.span, width):
                chunk = self.array.read_chunk((block, panel))
                out[to_rows, to_columns] = chunk[from_rows, from_columns]


def join(context: Context, sections: Sequence[Array | Section], target: Array) -> None:
    filled = [Columns.of(one) if isinstance(one, Array) else one for one in sections]
    work = [partial(_join_block, filled, target, block) for block in range(target.grid[0])]
    at_once = context.budget.tasks_at_once(Need(joining_bytes(*target.shape)))
    if isinstance(target, HalfArray):
        blocks = range(target.grid[0])
        spans = even_spans(len(blocks), 2 * context.cluster.threads)
        measuring = [partial(_peaks, filled, target, blocks[span]) for span in spans]
        peaks = np.max(context.run("Measuring hops", measuring, at_once), 0)
        for panel in range(target.grid[1]):
            target.set_scales(panel, peaks[target.span(panel, 1)])
    context.run("Joining hops", work, at_once)


def _peaks(sections: Sequence[Section], target: Array, blocks: range) -> Float32s:
    found = (column_peaks(frozen(_block(sections, target, at)), ONE_FOR_EACH) for at in blocks)
    return reduce(np.maximum, found)


def _join_block(sections: Sequence[Section], target: Array, block: int) -> None:
    if not are_written([target], [(block, panel) for panel in range(target.grid[1])]):
        target.write_block(block, _block(sections, target, block))


def _block(sections: Sequence[Section], target: Array, block: int) -> Float32s:
    rows, first = target.span(block), 0
    values = np.empty((rows.stop - rows.start, target.shape[1]), np.float32)
    for section in sections:
        checkpoint()
        section.fill(rows, values[:, first : first + section.width])
        first += section.width
    return values


def _overlaps(span: slice, size: int) -> list[tuple[int, slice, slice]]:
    """Each chunk of `size` that `span` meets, and where they overlap in the chunk and in `span`."""
    found = []
    for number in range(span.start // size, -(-span.stop // size)):
        start, stop = max(span.start, number * size), min(span.stop, (number + 1) * size)
        inside = slice(start - number * size, stop - number * size)
        found.append((number, inside, slice(start - span.start, stop - span.start)))
    return found
