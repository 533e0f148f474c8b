"""S, prepared to take whole panels through their hops on the CPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from hopline._arrays import AnyArray, Float32s, Int32s
from hopline.storage.arrays.csr import Csr
from hopline.workers.sparse.blocks import Block, balanced_spans, deal, row_lengths
from hopline.workers.sparse.formulas import Scaling, Step
from hopline.workers.sparse.halving import halved, suits_half
from hopline.workers.sparse.kernel import ONES, gather, width_tag
from hopline.workers.sparse.layout import UNTILED, Layout, tile_count
from hopline.workers.sparse.ordering import community_rank
from hopline.workers.sparse.packing import blend, identity_rank, scale_rows
from hopline.workers.sparse.threads import each_in_threads, even_spans, in_threads
from hopline.workers.sparse.tiles import cut_into_tiles

EDGES_A_SHARE = 1 << 19
"""Without tiles, threads take turns at short runs of rows. They then work on the same community,
which they share in the cache, and none waits for another at the end of a hop."""


class PanelOperator(Protocol):
    rank: Int32s
    """The row of a panel that each node has."""

    def smooth(
        self, panels: list[Float32s], steps: Sequence[Step], checkpoint: Callable[[], None]
    ) -> Iterator[Float32s]:
        """Take X, in panels[0], through `steps`, and give each kept result, valid until the next.

        The other panels, `panels_needed(steps)` in all, are working space.
        """


def panels_needed(steps: Sequence[Step]) -> int:
    return 3 if any(step.original for step in steps) else 2


class _Pass(NamedTuple):
    """One call of the kernel: some rows gather from the sources that start at `base`."""

    rows: slice
    base: int
    keep: Float32s
    factor: Float32s
    csr: Csr


class CpuOperator:
    """A `PanelOperator` that shares each hop between `threads`, by rows with equal edges."""

    def __init__(
        self, blocks: Sequence[Block], scaling: Scaling, layout: Layout, threads: int, cores: int
    ) -> None:
        """`cores` is the number of threads to prepare it with."""
        nodes = len(scaling.left)
        rank = community_rank(blocks, cores) if layout.reorder else None
        self.rank = identity_rank(nodes) if rank is None else rank
        self._scaling = scaling if rank is None else scaling.renumbered(rank)
        self._threads, self._spans, count = threads, even_spans(nodes, threads), threads
        if tile_count(nodes, layout.bits) == 1:
            count *= 1 + int(row_lengths(blocks).sum()) // (threads * EDGES_A_SHARE)
        if rank is None and layout.bits == UNTILED:
            self._shares = [list(map(self._block_pass, share)) for share in deal(blocks, count)]
        else:
            tiles = cut_into_tiles(blocks, self.rank, layout.bits, cores)
            lengths = np.empty(nodes, np.int64)
            lengths[self.rank] = row_lengths(blocks)
            spans = balanced_spans(lengths, count)
            self._shares = [self._tile_passes(tiles, layout.bits, rows) for rows in spans]

    def smooth(
        self, panels: list[Float32s], steps: Sequence[Step], checkpoint: Callable[[], None]
    ) -> Iterator[Float32s]:
        current, following, original = panels[0], panels[1], panels[-1]
        if panels_needed(steps) > 2:
            original[:] = current
        for step in steps:
            if halves := self._halved(current, following) if step.half else None:
                hop = partial(_hop, *halves, current, checkpoint)
            else:
                in_threads(partial(self._scale, current), self._spans)
                hop = partial(_hop, current, None, following, checkpoint)
                current, following = following, current
            each_in_threads(hop, self._shares, self._threads)
            if step.original or step.smoothed != 1:
                in_threads(partial(_blend, current, original, step), self._spans)
            if step.kept:
                yield current

    def _halved(self, panel: Float32s, space: Float32s) -> tuple[AnyArray, Float32s] | None:
        return halved(panel, self._scaling.right, space, self._spans) if self._suits_half else None

    @cached_property
    def _suits_half(self) -> bool:
        return suits_half(self._scaling)

    def _scale(self, panel: Float32s, rows: slice) -> None:
        scale_rows(panel[rows], self._scaling.right[rows])

    def _block_pass(self, block: Block) -> _Pass:
        rows = block.rows
        return _Pass(rows, 0, self._scaling.loops[rows], self._scaling.left[rows], block.csr)

    def _tile_passes(self, tiles: Csr, bits: int, rows: slice) -> list[_Pass]:
        """The first tile starts each row from its own loop, and the last one normalises it."""
        nodes = len(self.rank)
        count = tile_count(nodes, bits)
        return [
            _Pass(
                rows,
                tile << bits,
                self._scaling.loops[rows] if tile == 0 else ONES,
                self._scaling.left[rows] if tile == count - 1 else ONES,
                tiles.rows(tile * nodes + rows.start, tile * nodes + rows.stop),
            )
            for tile in range(count)
        ]


def _hop(
    source: AnyArray,
    scales: Float32s | None,
    out: Float32s,
    checkpoint: Callable[[], None],
    passes: list[_Pass],
) -> None:
    tag = width_tag(source.shape[1])
    for rows, base, keep, factor, csr in passes:
        checkpoint()
        carry = source if base == 0 else out
        last = None if factor is ONES else scales
        gather(tag, out[rows], carry[rows], keep, factor, source[base:], *csr, last)


def _blend(panel: Float32s, original: Float32s, step: Step, rows: slice) -> None:
    blend(panel[rows], step.smoothed, original[rows], step.original)
