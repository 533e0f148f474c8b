"""One hop, split by rows as well as by panels.

A task works out some row blocks of one panel, and reads that panel of the sources once. If the
panel doesn't fit in memory, it is read a slab at a time, and the rows keep their running totals.
"""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from hopline._arrays import AnyArray
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.csr import Csr
from hopline.storage.graphs.graph import Adjacency
from hopline.workers.propagate.plan import Plan
from hopline.workers.propagate.shared import MappedEdges, mapped_edges
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.heap import release_memory
from hopline.workers.sparse.blocks import from_sources
from hopline.workers.sparse.packing import aligned
from hopline.workers.sparse.threads import each_in_threads


class Reduction(Protocol):
    """What a hop makes of each row's neighbours. Its sources have the row blocks of its targets."""

    @property
    def targets(self) -> Sequence[Array]: ...

    def source_row(self, panel: int) -> tuple[int, DTypeLike]:
        """The width and the type of a panel of the sources."""

    def load(self, edges: MappedEdges, block: int, panel: int, into: AnyArray) -> None:
        """Set every value of one row block of the sources."""

    def start(self, edges: MappedEdges, block: int, panel: int) -> AnyArray:
        """The running totals of a row block, before any neighbour."""

    def add(self, totals: AnyArray, panel: int, slab: AnyArray, first: int, csr: Csr) -> None:
        """Add the neighbours in `slab`. The rows are its nodes from `first` on."""

    def finish(
        self, edges: MappedEdges, block: int, panel: int, totals: AnyArray
    ) -> list[AnyArray]:
        """A chunk for each target."""


def sweep(
    context: Context, stage: str, adjacency: Adjacency, reduction: Reduction, plan: Plan
) -> None:
    """Fill the targets of `reduction`. The caller frees the shared `edges_key(adjacency)`."""
    blocks, panels = map(range, reduction.targets[0].grid)
    work = [
        partial(_sweep_rows, adjacency, reduction, plan, blocks[first:][: plan.span_blocks], panel)
        for panel in panels
        for first in blocks[:: plan.span_blocks]
    ]
    context.run(stage, work, plan.at_once)


def _sweep_rows(
    adjacency: Adjacency, reduction: Reduction, plan: Plan, span: range, panel: int
) -> None:
    targets, (width, dtype) = reduction.targets, reduction.source_row(panel)
    shape, size = targets[0], plan.slab_blocks or 1
    blocks = [block for block in span if not are_written(targets, [(block, panel)])]
    if not blocks:
        return
    (nodes, _), height = shape.shape, shape.chunks[0]
    release_memory()  # what the task before has freed
    slab = aligned(min(size * height, nodes) * width, dtype).reshape(-1, width)
    running: dict[int, AnyArray] = {}

    def load(edges: MappedEdges, sources: slice, block: int) -> None:
        checkpoint()
        rows = shape.span(block)
        into = slab[rows.start - sources.start : rows.stop - sources.start]
        reduction.load(edges, block, panel, into)

    def add(edges: MappedEdges, sources: slice, block: int) -> None:
        rows = shape.span(block)
        totals = running[block] if running else reduction.start(edges, block, panel)
        for first, csr in edges.blocks(rows):
            checkpoint()
            near = csr if len(slab) == nodes else from_sources(csr, sources)
            own = totals[first - rows.start :][: csr.height]
            reduction.add(own, panel, slab, first - sources.start, near)
        if sources.stop < nodes:
            return
        chunks = reduction.finish(edges, block, panel, totals)
        for target, chunk in zip(targets, chunks, strict=True):
            target.write_chunk((block, panel), chunk[:, : target.chunks[1]])

    with mapped_edges(adjacency) as edges:
        if len(slab) < nodes:
            running |= _start_all(reduction, edges, blocks, panel)
        for first in range(0, shape.grid[0], size):
            sources = slice(first * height, min((first + size) * height, nodes))
            in_slab = range(first, min(first + size, shape.grid[0]))
            each_in_threads(partial(load, edges, sources), in_slab, plan.threads)
            each_in_threads(partial(add, edges, sources), blocks, plan.threads)


def _start_all(
    reduction: Reduction, edges: MappedEdges, blocks: list[int], panel: int
) -> dict[int, AnyArray]:
    """The blocks' totals, in one array. Many small ones would leave the heap full of holes."""
    running: dict[int, AnyArray] = {}
    for place, block in enumerate(blocks):
        checkpoint()
        totals = reduction.start(edges, block, panel)
        if not place:
            together = np.empty((len(blocks), *totals.shape), totals.dtype)
        running[block] = together[place, : len(totals)]
        running[block][:] = totals
    return running


def are_written(targets: Sequence[Array], chunks: list[tuple[int, int]]) -> bool:
    """Whether an earlier attempt has left all of these chunks whole. Every torn one is cleared."""
    kept = [target.keep_if_whole(index) for target in targets for index in chunks]
    return all(kept)


def load_chunk(array: Array, block: int, panel: int, into: AnyArray) -> None:
    """Copy a chunk into rows that may be wider, or that leave out its padding."""
    width = min(array.chunks[1], into.shape[1])
    into[:, :width] = array.read_chunk((block, panel))[: len(into), :width]
    into[:, width:] = 0
