"""The Dask tasks of a propagation. Each reads chunks from the store and writes chunks to it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hopline._native import frozen
from hopline.errors import InputError
from hopline.specs.propagation import Normalization, SelfLoops
from hopline.storage.arrays import Array
from hopline.storage.graphs import Adjacency
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.sparse.blocks import Block, from_sources, stored_block, within
from hopline.workers.sparse.formulas import Scaling, Step
from hopline.workers.sparse.kernel import ONES, Panel, gather, width_tag
from hopline.workers.sparse.layout import Layout
from hopline.workers.sparse.operator import CpuOperator, PanelOperator, panels_needed
from hopline.workers.sparse.packing import (
    PanelSpace,
    blend,
    pack,
    padded_width,
    scale_rows,
    unpack,
)
from hopline.workers.sparse.threads import even_spans, in_threads


@dataclass(frozen=True)
class TaskInputs:
    """All that a process needs to make S from the store."""

    adjacency: Adjacency
    normalization: Normalization
    self_loops: SelfLoops
    layout: Layout
    threads: int
    """In each task."""
    cores: int
    device: str


class _Prepared:
    """S and spare panels, made by the first task in a process and shared with the others."""

    def __init__(self, inputs: TaskInputs) -> None:
        self.inputs = inputs
        adjacency = inputs.adjacency
        self.scaling = Scaling.of(
            adjacency.degrees(), adjacency.looped(), inputs.normalization, inputs.self_loops
        )
        self._indptr = adjacency.indptr()
        self._spare: dict[tuple[int, int], list[PanelSpace]] = {}

    def blocks(self, rows: slice) -> list[Block]:
        bounds = self.inputs.adjacency.bounds
        numbers = range(
            int(np.searchsorted(bounds, rows.start, "right")) - 1,
            int(np.searchsorted(bounds, rows.stop)),
        )
        return within([self._block(number) for number in numbers], rows)

    @cached_property
    def operator(self) -> PanelOperator:
        inputs, blocks = self.inputs, self.blocks(slice(0, len(self.scaling.left)))
        if inputs.device == "cpu":
            return CpuOperator(blocks, self.scaling, inputs.layout, inputs.threads, inputs.cores)
        from hopline.workers.sparse.cuda import TorchOperator

        return TorchOperator(blocks, self.scaling, inputs.device)

    @contextmanager
    def space(self, width: int, count: int) -> Iterator[PanelSpace]:
        with _lock:
            spare = self._spare.setdefault((width, count), [])
            space = spare.pop() if spare else PanelSpace(len(self.scaling.left), width, count)
        yield space
        spare.append(space)

    def _block(self, number: int) -> Block:
        checkpoint()
        return stored_block(self.inputs.adjacency, number, self._indptr)


_lock = threading.Lock()
_latest: dict[object, _Prepared] = {}


def _prepare(inputs: TaskInputs) -> _Prepared:
    adjacency = inputs.adjacency
    key = (adjacency.files.url(adjacency.key), *list(vars(inputs).values())[1:])
    with _lock:
        if key not in _latest:
            _latest.clear()
            _latest[key] = _Prepared(inputs)
        return _latest[key]


def forget_operator() -> None:
    """Free what the tasks in this process share."""
    _latest.clear()


def smooth_panel(
    inputs: TaskInputs, source: Array, steps: Sequence[Step], targets: Sequence[Array], panel: int
) -> None:
    """Take one panel of `source` through all the steps, and write each kept one to its target."""
    prepared = _prepare(inputs)
    with _lock:
        operator = prepared.operator
    columns = len(range(source.shape[1])[source.span(panel, 1)])
    shares = [range(source.grid[0])[span] for span in even_spans(source.grid[0], inputs.threads)]

    def load(into: Panel, blocks: range) -> None:
        for block in blocks:
            checkpoint()
            chunk = source.read_chunk((block, panel))
            pack(into, operator.rank[source.span(block)], chunk, 0, columns)

    def save(result: Panel, target: Array, blocks: range) -> None:
        chunk = np.zeros(target.chunks, np.float32)
        for block in blocks:
            checkpoint()
            rank = operator.rank[target.span(block)]
            unpack(chunk, 0, columns, result, rank)
            _write(target, (block, panel), chunk[: len(rank)])

    with prepared.space(padded_width(source.chunks[1]), panels_needed(steps)) as space:
        panels = space.panels(padded_width(columns))
        in_threads(partial(load, panels[0]), shares)
        for result, target in zip(operator.smooth(panels, steps, checkpoint), targets, strict=True):
            in_threads(partial(save, result, target), shares)


def hop_blocks(
    inputs: TaskInputs,
    original: Array,
    source: Array,
    step: Step,
    target: Array,
    slab_blocks: int,
    blocks: range,
    panel: int,
) -> None:
    """One step for some row blocks of a panel, with `source` read `slab_blocks` at a time."""
    prepared, width = _prepare(inputs), padded_width(source.chunks[1])
    scaling, rows = prepared.scaling, _rows_of(source, blocks)
    out, slab = PanelSpace(slab_blocks * source.chunks[0], width, 2).panels(width)
    read = partial(_read_blocks, panel=panel)
    out = read(source, blocks, out)
    scale_rows(out, frozen(scaling.right[rows] * scaling.loops[rows]))
    edges, tag = prepared.blocks(rows), width_tag(width)
    for first in range(0, source.grid[0], slab_blocks):
        span = range(first, min(first + slab_blocks, source.grid[0]))
        sources = _rows_of(source, span)
        scale_rows(read(source, span, slab), scaling.right[sources])
        for block in edges:
            checkpoint()
            sums = out[block.first - rows.start : block.rows.stop - rows.start]
            gather(tag, sums, sums, ONES, ONES, slab, *from_sources(block.csr, sources))
    scale_rows(out, scaling.left[rows])
    if step.original or step.smoothed != 1:
        blend(out, step.smoothed, read(original, blocks, slab), step.original)
    for number in blocks:
        own = target.span(number)
        values = out[own.start - rows.start : own.stop - rows.start, : target.chunks[1]]
        _write(target, (number, panel), values)


class HasRows(Protocol):
    def read_rows(self, rows: NDArray[np.integer[Any]]) -> NDArray[Any]: ...


def join_block(matrices: Sequence[HasRows], target: Array, block: int) -> None:
    """Set matrices side by side, for one row block of `target`."""
    rows = target.span(block)
    wanted = np.arange(rows.start, rows.stop)
    target.write_block(block, np.hstack([matrix.read_rows(wanted) for matrix in matrices]))


def unless_written(
    task: Callable[[], None], targets: Sequence[Array], blocks: range, panels: range
) -> None:
    """Run `task` unless an earlier attempt has left all of its chunks whole."""
    chunks = [(block, panel) for block in blocks for panel in panels]
    # A list, so that every torn chunk is cleared and not only the first.
    kept = [target.keep_if_whole(index) for target in targets for index in chunks]
    if not all(kept):
        task()


def _rows_of(array: Array, blocks: range) -> slice:
    return slice(array.span(blocks[0]).start, array.span(blocks[-1]).stop)


def _read_blocks(array: Array, blocks: range, into: Panel, panel: int) -> Panel:
    height, width = array.chunks
    into[:, width:] = 0
    for place, block in enumerate(blocks):
        checkpoint()
        into[place * height : (place + 1) * height, :width] = array.read_chunk((block, panel))
    rows = _rows_of(array, blocks)
    return into[: rows.stop - rows.start]


def _write(target: Array, index: tuple[int, int], values: NDArray[np.float32]) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            "The propagated features pass the range of float32. Use fewer --hops, another "
            "--normalization, or smaller weights and features."
        )
    target.write_chunk(index, values)
