"""The statistics filter on a stored graph: a sweep for each hop, and then the join."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float32s, Int64s
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Adjacency, Graph
from hopline.workers.propagate.joining import Columns, Section, join
from hopline.workers.propagate.neighbours import NeighbourHop, Panels, Result, Source
from hopline.workers.propagate.plan import Plan, Sizes, joining_bytes, plan_sweep
from hopline.workers.propagate.shared import MappedEdges, edges_key, freeing, mapped_edges
from hopline.workers.propagate.smoothing import machine_of, sizes_of
from hopline.workers.propagate.statistics.columns import (
    DEGREES,
    SPREADS,
    SourceColumns,
    log_degrees,
)
from hopline.workers.propagate.sweeps import sweep
from hopline.workers.runtime.context import Context
from hopline.workers.sparse.formulas import directions
from hopline.workers.sparse.reductions import neighbour_weights, rounded
from hopline.workers.tables.encoders.fitted import Encoders


def source_columns(graph: Graph) -> SourceColumns:
    return SourceColumns.of(Encoders.load(graph.files, graph.manifest.data))


def most_columns(sizes: Sizes, spec: PropagationSpec) -> int:
    """For a graph whose encoders are not known. Any of its columns may be a number."""
    return (sizes.columns + 2) * (1 + (spec.hops + len(SPREADS)) * len(directions(spec)))


def minimum_statistics_bytes(sizes: Sizes, spec: PropagationSpec) -> int:
    hopping = Panels.of(1).sweep(sizes, sizes.chunk[0], "spreads").minimum_bytes
    return max(hopping, joining_bytes(sizes.nodes, most_columns(sizes, spec)))


def plan_statistics(context: Context, graph: Graph, spec: PropagationSpec) -> Plan:
    """The totals of all its sweeps, and of the join."""
    x, columns, machine = graph.features(), source_columns(graph), machine_of(context)
    sizes, sides = sizes_of(graph, x.shape[1]), len(directions(spec))
    result = replace(sizes, columns=columns.width(spec))
    joining = joining_bytes(result.nodes, result.columns)
    hops = [*_hops(x, columns, spec, "")]
    sweeps = [hop.panels.sweep(sizes, x.chunks[0], hop.result) for hop in hops]
    needed = max([joining, *(one.minimum_bytes for one in sweeps)])
    machine.budget.require(needed, "propagate this graph")
    plans = [plan_sweep(one, machine).times(sides) for one in sweeps]
    temporary = sides * sum(array.stored_bytes for hop in hops for array in hop.targets)
    return Plan(
        at_once=1,
        threads=1,
        data_bytes=max([joining, *(plan.data_bytes for plan in plans)]),
        seconds=sum(plan.seconds for plan in plans),
        read_bytes=sum(plan.read_bytes for plan in plans),
        tasks=result.blocks + sum(plan.tasks for plan in plans),
        disk_bytes=result.stored_bytes + temporary,
    )


def write_statistics(
    context: Context, graph: Graph, spec: PropagationSpec, target: Array, work: str
) -> None:
    """Fill `target`. The caller removes the prefix `work`."""
    x, columns, machine = graph.features(), source_columns(graph), machine_of(context)
    sections: list[Array | Section] = [_Own(x, columns)]
    adjacencies = [graph.adjacency(direction) for direction in directions(spec)]
    with freeing(context, *map(edges_key, adjacencies)):
        for direction, adjacency in zip(directions(spec), adjacencies, strict=True):
            hops = [*_hops(x, columns, spec, f"{work}/{direction}")]
            for number, hop in enumerate(hops, 1):
                sizes = hop.panels.sweep(sizes_of(graph, x.shape[1]), x.chunks[0], hop.result)
                stage = f"Neighbour statistics, pass {number} of {len(hops)}"
                sweep(context, stage, adjacency, hop, plan_sweep(sizes, machine))
            means = [hop.targets[0] for hop in hops]
            sections += [_Degrees(adjacency), *means, *(hops[0].targets[1:] if hops else ())]
        join(context, sections, target)


def _hops(
    x: Array, columns: SourceColumns, spec: PropagationSpec, work: str
) -> Iterator[NeighbourHop]:
    """At each hop, that of the numbers and then that of the other columns."""
    numbers = Panels.of(len(columns.numbers) + 1, narrow=True)
    others = Panels.of(len(columns.others))
    chains: dict[str, tuple[Array | Source, Panels]] = {
        "numbers": (_Marked(x, columns, columns.numbers, numbers), numbers),
        "others": (_Marked(x, columns, columns.others, others), others),
    }
    for hop in range(1, spec.hops + 1):
        for name, (source, panels) in chains.items():
            if not panels.columns:
                continue
            result: Result = "spreads" if (hop, name) == (1, "numbers") else "means"
            kinds = ["mean", *SPREADS] if result == "spreads" else ["mean"]
            create = partial(panels.array, x.files, nodes=x.shape[0], height=x.chunks[0])
            targets = [create(f"{work}-{name}-{kind}-{hop}", dtype=np.float32) for kind in kinds]
            yield NeighbourHop(source, panels, result, tuple(targets))
            chains[name] = targets[0], panels


class _Marked(NamedTuple):
    """Some columns of X, with NaN for missing values. A column past those is the log degree."""

    x: Array
    columns: SourceColumns
    chosen: Int64s
    panels: Panels

    def load(self, edges: MappedEdges, block: int, panel: int, into: Float32s) -> None:
        span = self.panels.span(panel)
        chosen = self.chosen[span]
        values = self._read(block, chosen, into[:, : len(chosen)])
        self.columns.mark(values, chosen, partial(self._read, block))
        into[:, len(chosen) :] = 0
        if span.stop > len(self.chosen):
            into[:, len(chosen)] = log_degrees(edges.neighbour_counts(self.x.span(block)))

    def _read(self, block: int, chosen: Int64s, out: Float32s | None = None) -> Float32s:
        """`chosen` is sorted."""
        rows = self.x.span(block)
        out = np.empty((rows.stop - rows.start, len(chosen)), np.float32) if out is None else out
        panels, offsets = np.divmod(chosen, self.x.chunks[1])
        for panel in np.unique(panels).tolist():
            own = slice(*panels.searchsorted([panel, panel + 1]))
            chunk, wanted = self.x.read_chunk((block, panel))[: len(out)], offsets[own]
            if wanted[-1] - wanted[0] < len(wanted):
                out[:, own] = chunk[:, wanted[0] : wanted[-1] + 1]
            else:
                out[:, own] = chunk.take(wanted, 1)
        return out


@dataclass(frozen=True)
class _Own:
    x: Array
    columns: SourceColumns

    @property
    def width(self) -> int:
        return self.x.shape[1]

    def fill(self, rows: slice, out: Float32s) -> None:
        Columns.of(self.x).fill(rows, out)
        self.columns.mark_rows(out)


@dataclass(frozen=True)
class _Degrees:
    adjacency: Adjacency
    width: int = len(DEGREES)

    def fill(self, rows: slice, out: Float32s) -> None:
        with mapped_edges(self.adjacency) as edges:
            out[:] = edges.neighbour_counts(rows)[:, None]
            for first, csr in edges.blocks(rows) if self.adjacency.weighted else ():
                assert csr.weights is not None
                sums = neighbour_weights(first, csr.indptr, csr.indices, csr.weights)
                out[first - rows.start :][: csr.height, 1] = rounded(sums)
