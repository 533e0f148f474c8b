"""Label features: the mean training label over the walks of one and of two edges from a node.

A walk weighs the product of its edges, and never takes a loop. A training node must see what a
test node would, so the walks that end at the node itself, or in its group, are taken off.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from hopline._arrays import Float32s, Float64s, Floats, Int32s, Int64s
from hopline._native import native
from hopline.specs.propagation import Direction, PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import block_rows
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.propagate.joining import Columns, Section
from hopline.workers.propagate.label_means import HOPS, without_own
from hopline.workers.propagate.neighbours import NeighbourHop, Panels
from hopline.workers.propagate.plan import Sizes, plan_sweep
from hopline.workers.propagate.shared import MappedEdges, edges_key, freeing
from hopline.workers.propagate.smoothing import machine_of, sizes_of
from hopline.workers.propagate.sweeps import sweep
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import NODE_BYTES
from hopline.workers.sparse.formulas import directions

_WORK = "work out the label features"


def minimum_label_bytes(sizes: Sizes, outputs: int) -> int:
    height = block_rows(sizes.nodes, outputs + 1)
    hopping = Panels.of(outputs + 1, narrow=True).sweep(sizes, height, "sums").minimum_bytes
    return max(hopping, 2 * NODE_BYTES * sizes.nodes + 8 * height * (outputs + 1))


def label_sections(
    context: Context, graph: Graph, spec: PropagationSpec, labels: TrainingLabels, work: str
) -> list[Section]:
    """The columns that `label_names` names. The caller removes the prefix `work`."""
    nodes, columns = graph.manifest.nodes, len(labels.names) + 1
    sizes, height = sizes_of(graph, columns), block_rows(nodes, columns)
    context.budget.require(minimum_label_bytes(sizes, columns - 1), _WORK)
    panels = Panels.of(columns, narrow=True)
    create = partial(panels.array, graph.files, nodes=nodes, height=height)
    own = create(f"{work}/labels", dtype=np.float32)
    require_disk(graph.files, own.stored_bytes * (1 + 2 * HOPS * len(directions(spec))), _WORK)
    returning = _store_inputs(graph, spec, labels, own)
    plan = plan_sweep(panels.sweep(sizes, height, "sums"), machine_of(context))
    sections: list[Section] = []
    for direction in directions(spec):
        adjacency, source = graph.adjacency(direction), own
        with freeing(context, edges_key(adjacency)):
            for hop in range(HOPS):
                sums = create(f"{work}/labels-{direction}-{hop}", dtype=np.float64)
                reduction = NeighbourHop(source, panels, "sums", (sums,))
                sweep(context, f"Label features, hop {hop + 1}", adjacency, reduction, plan)
                weights = Columns(returning[direction], slice(hop, hop + 1))
                sections.append(_LabelMeans(Columns.of(sums), Columns.of(own), weights))
                source = sums
    return sections


def _store_inputs(
    graph: Graph, spec: PropagationSpec, labels: TrainingLabels, own: Array
) -> dict[Direction, Array]:
    """Fill `own` with each node's label. Gives the weights of its returning walks at each hop."""
    places, found = labels.places(graph), {}
    for block in range(own.grid[0]):
        _write_block(own, block, labels.rows(places[own.span(block)]))
    for direction in directions(spec):
        weights = _returning_weights(graph, direction, places, len(labels.codes))
        key = f"{own.key}-{direction}-returning"
        array = Panels.of(HOPS).array(own.files, key, len(places), own.chunks[0], np.float64)
        for block in range(array.grid[0]):
            _write_block(array, block, weights[array.span(block)])
        found[direction] = array
    return found


def _write_block(array: Array, block: int, values: Floats) -> None:
    for panel in range(array.grid[1]):
        if not array.keep_if_whole((block, panel)):
            array.write_chunk((block, panel), values[:, array.span(panel, 1)])


def _returning_weights(
    graph: Graph, direction: Direction, places: Int32s, examples: int
) -> Float64s:
    ahead, behind = graph.adjacency(direction), graph.adjacency(_OPPOSITE[direction])
    forward = MappedEdges(ahead)
    backward = forward if behind == ahead else MappedEdges(behind)
    weights, reached = np.zeros((len(places), HOPS)), np.zeros(examples)
    for first, stop in pairwise(sorted({*ahead.bounds, *behind.bounds})):
        [(_, out_of)], [(_, into)] = (one.blocks(slice(first, stop)) for one in (forward, backward))
        _weigh_returns(weights, reached, places, first, *out_of, *into)
    return weights


_OPPOSITE: dict[Direction, Direction] = {"in": "out", "out": "in"}


@native
def _weigh_returns(
    returning: Float64s, reached: Float64s, places: Int32s, first: int,
    indptr: Int64s, indices: Int32s, weights: Float32s | None,
    back_indptr: Int64s, back_indices: Int32s,
    back_weights: Float32s | None
) -> None:  # fmt: skip
    """Add the walks that start from these rows and those that pass through them.

    `reached` is all zeros, before and after. Between, it is a row's weight to each example.
    """
    for row in range(len(indptr) - 1):
        middle = first + row
        for edge in range(indptr[row], indptr[row + 1]):
            if indices[edge] != middle and places[indices[edge]] >= 0:
                reached[places[indices[edge]]] += 1 if weights is None else weights[edge]
        if places[middle] >= 0:
            returning[middle, 0] = reached[places[middle]]
        for edge in range(back_indptr[row], back_indptr[row + 1]):
            start = back_indices[edge]
            if start != middle and places[start] >= 0:
                weight = 1 if back_weights is None else back_weights[edge]
                returning[start, 1] += weight * reached[places[start]]
        for edge in range(indptr[row], indptr[row + 1]):
            if places[indices[edge]] >= 0:
                reached[places[indices[edge]]] = 0


@dataclass(frozen=True)
class _LabelMeans:
    sums: Columns
    own: Columns
    returning: Columns

    @property
    def width(self) -> int:
        return self.sums.width - 1

    def fill(self, rows: slice, out: Float32s) -> None:
        # A strip at a time, so that the float64 copies stay small beside the block.
        weights = slice(self.width, self.width + 1)
        returning = _read(self.returning, rows)[:, 0]
        last = [_read(Columns(one.array, weights), rows) for one in (self.sums, self.own)]
        panels = Panels.of(self.width, narrow=True)
        for strip in map(panels.span, range(-(-self.width // panels.width))):
            sums, own = (
                np.hstack([_read(Columns(one.array, strip), rows), weight])
                for one, weight in zip((self.sums, self.own), last, strict=True)
            )
            out[:, strip] = without_own(sums, own, returning)


def _read(columns: Columns, rows: slice) -> Float64s:
    values = np.empty((rows.stop - rows.start, columns.width))
    columns.fill(rows, values)
    return values
