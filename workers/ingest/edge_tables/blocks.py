"""Storing a matrix whose rows come from tasks that don't start or stop where its blocks do.

A task stores the blocks that lie wholly inside its rows. It leaves the rows at its two ends in
scratch, for a last task that puts each such block together.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import xxhash

from hopline._arrays import AnyArray
from hopline.storage.arrays.chunked import Array
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need


@dataclass(frozen=True)
class _Fragment:
    key: str
    block: int
    rows: slice


@dataclass(frozen=True)
class Written:
    digests: dict[int, bytes] = field(default_factory=dict)
    fragments: list[_Fragment] = field(default_factory=list)


class BlockWriter:
    """Takes all of `rows`, in order."""

    def __init__(self, array: Array, prefix: str, rows: range) -> None:
        self._array, self._prefix, self._rows = array, prefix, rows
        self._panels = _empty_block(array)
        self.written = Written()

    def add(self, start: int, matrix: AnyArray) -> None:
        array, panels, rows, height = self._array, self._panels, self._rows, self._array.chunks[0]
        while len(matrix):
            block, offset = divmod(start, height)
            taken, matrix = matrix[: height - offset], matrix[height - offset :]
            for number, panel in enumerate(panels):
                values = taken[:, array.span(number, 1)]
                panel[offset : offset + len(taken), : values.shape[1]] = values
            start += len(taken)
            span = array.span(block)
            if start == span.stop and rows.start <= span.start:
                panels[:, offset + len(taken) :] = 0
                self.written.digests[block] = _store(array, block, panels)
            elif start in (span.stop, rows.stop):
                held = slice(max(rows.start - span.start, 0), offset + len(taken))
                key = f"{self._prefix}/{start}"
                array.files.create(
                    key, *(panel[held].reshape(-1).view(np.uint8) for panel in panels)
                )
                self.written.fragments.append(_Fragment(key, block, held))


def write_block(array: Array, block: int, matrix: AnyArray) -> Written:
    span = array.span(block)
    writer = BlockWriter(array, "", range(span.start, span.stop))
    writer.add(span.start, matrix)
    return writer.written


def finish_blocks(context: Context, array: Array, results: Iterable[Written], need: Need) -> str:
    """Store the blocks that tasks shared, and give the digest of the whole matrix."""
    digests: dict[int, bytes] = {}
    fragments = defaultdict(list)
    for written in results:
        digests |= written.digests
        for fragment in written.fragments:
            fragments[fragment.block].append(fragment)
    if fragments:
        last = [partial(_assemble, array, own) for own in fragments.values()]
        digests |= zip(fragments, context.run("Storing features", last, need), strict=True)
    shape = f"{array.shape[0]}x{array.shape[1]}".encode()
    return xxhash.xxh3_128_hexdigest(shape + b"".join(digests[at] for at in range(array.grid[0])))


def _assemble(array: Array, fragments: list[_Fragment]) -> bytes:
    panels = _empty_block(array)
    for fragment in fragments:
        target = panels[:, fragment.rows]
        target[:] = array.files.read(fragment.key).view(array.dtype).reshape(target.shape)
    return _store(array, fragments[0].block, panels)


def _empty_block(array: Array) -> AnyArray:
    """A block as it is stored: one chunk after another."""
    return np.zeros((array.grid[1], *array.chunks), array.dtype)


def _store(array: Array, block: int, panels: AnyArray) -> bytes:
    digest = xxhash.xxh3_128()
    for number, panel in enumerate(panels):
        array.write_chunk((block, number), panel)
        digest.update(panel.data)
    return digest.digest()
