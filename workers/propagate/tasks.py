"""The Dask tasks of a linear filter. Each reads chunks from the store and writes chunks to it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from hopline._arrays import Float32s
from hopline._native import frozen
from hopline.errors import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.csr import Csr
from hopline.storage.arrays.halves import HalfArray
from hopline.storage.graphs.graph import Adjacency
from hopline.workers.propagate.plan import Plan
from hopline.workers.propagate.shared import MappedEdges, edges_key, shared
from hopline.workers.propagate.sweeps import are_written, load_chunk
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.sparse.formulas import Scaling, Step
from hopline.workers.sparse.halving import peaks_of
from hopline.workers.sparse.kernel import ONES, gather, width_tag
from hopline.workers.sparse.operator import CpuOperator, PanelOperator, panels_needed
from hopline.workers.sparse.packing import (
    SpacePool,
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
    spec: PropagationSpec
    plan: Plan
    cores: int
    device: str
    owner: str
    """Stands for one propagation. Another may be using the same operator."""

    @property
    def key(self) -> Hashable:
        """That of the operator, among the things that a process's tasks share."""
        spec, plan = self.spec, self.plan
        how = spec.normalization, spec.self_loops, plan.layout, plan.threads, self.device
        return edges_key(self.adjacency), *how

    def scaling(self, edges: MappedEdges, rows: slice) -> Scaling:
        degrees, looped = edges.degrees[rows], edges.looped[rows]
        return Scaling.of(degrees, looped, self.spec.normalization, self.spec.self_loops)


class _Prepared:
    """S and spare panels, made by the first task in a process and shared with the others."""

    def __init__(self, inputs: TaskInputs) -> None:
        edges, rows = MappedEdges(inputs.adjacency), slice(0, inputs.adjacency.bounds[-1])
        blocks, scaling = edges.blocks(rows, inputs.cores), inputs.scaling(edges, rows)
        self.operator: PanelOperator
        if inputs.device == "cpu":
            self.operator = CpuOperator(
                blocks, scaling, inputs.plan.layout, inputs.plan.threads, inputs.cores
            )
        else:
            from hopline.workers.sparse.cuda import TorchOperator

            self.operator = TorchOperator(blocks, scaling, inputs.device)
        self.spaces = SpacePool(rows.stop)


def smooth_panel(
    inputs: TaskInputs, source: Array, steps: Sequence[Step], targets: Sequence[Array], panel: int
) -> None:
    """Take one panel of `source` through all the steps, and write each kept one to its target."""
    if are_written(targets, [(block, panel) for block in range(source.grid[0])]):
        return
    columns = len(range(source.shape[1])[source.span(panel, 1)])
    spans = even_spans(source.grid[0], inputs.plan.threads)
    shares = [range(source.grid[0])[span] for span in spans]

    def load(into: Float32s, blocks: range) -> None:
        for block in blocks:
            checkpoint()
            chunk = source.read_chunk((block, panel))
            pack(into, operator.rank[source.span(block)], chunk, 0, columns)

    def save(result: Float32s, target: Array, blocks: range) -> None:
        chunk = np.zeros(target.chunks, np.float32)
        for block in blocks:
            checkpoint()
            rank = operator.rank[target.span(block)]
            unpack(chunk, 0, columns, result, rank)
            target.write_chunk((block, panel), chunk[: len(rank)])

    with (
        shared(inputs.key, partial(_Prepared, inputs), inputs.owner) as prepared,
        prepared.spaces.borrow(padded_width(source.chunks[1]), panels_needed(steps)) as space,
    ):
        operator, panels = prepared.operator, space.panels(padded_width(columns))
        in_threads(partial(load, panels[0]), shares)
        for result, target in zip(operator.smooth(panels, steps, checkpoint), targets, strict=True):
            peaks = _finite(peaks_of(result, ONES, even_spans(len(result), inputs.plan.threads)))
            if isinstance(target, HalfArray):
                target.set_scales(panel, peaks[:columns])
            in_threads(partial(save, result, target), shares)


@dataclass(frozen=True)
class LinearHop:
    """One step of a filter, as the `Reduction` of a sweep."""

    inputs: TaskInputs
    original: Array
    source: Array
    step: Step
    targets: tuple[Array]

    def source_row(self, panel: int) -> tuple[int, DTypeLike]:
        columns = self.source.span(panel, 1)
        return padded_width(columns.stop - columns.start), np.float32

    def load(self, edges: MappedEdges, block: int, panel: int, into: Float32s) -> None:
        load_chunk(self.source, block, panel, into)
        scale_rows(into, self.inputs.scaling(edges, self.source.span(block)).right)

    def start(self, edges: MappedEdges, block: int, panel: int) -> Float32s:
        scaling = self.inputs.scaling(edges, self.source.span(block))
        totals = self._read(self.source, block, panel)
        scale_rows(totals, frozen(scaling.right * scaling.loops))
        return totals

    def add(self, totals: Float32s, panel: int, slab: Float32s, first: int, csr: Csr) -> None:
        gather(width_tag(slab.shape[1]), totals, totals, ONES, ONES, slab, *csr)

    def finish(
        self, edges: MappedEdges, block: int, panel: int, totals: Float32s
    ) -> list[Float32s]:
        scale_rows(totals, self.inputs.scaling(edges, self.source.span(block)).left)
        if self.step.original or self.step.smoothed != 1:
            original = self._read(self.original, block, panel)
            blend(totals, self.step.smoothed, original, self.step.original)
        return [_finite(totals)]

    def _read(self, array: Array, block: int, panel: int) -> Float32s:
        rows = array.span(block)
        values = np.empty((rows.stop - rows.start, self.source_row(panel)[0]), np.float32)
        load_chunk(array, block, panel, values)
        return values


def _finite(values: Float32s) -> Float32s:
    if not np.isfinite(values).all():
        raise InputError(
            "The propagated features pass the range of float32. Use fewer --hops, another "
            "--normalization, or smaller weights and features."
        )
    return values
