"""Rows of S with their neighbours sampled, such that the expected row is the exact one."""

from typing import NamedTuple

import numpy as np

from hopline._arrays import AnyArray, Float32s, Float64s, Int32s, Int64s
from hopline._native import inlined, native
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.csr import Csr
from hopline.storage.graphs.graph import Graph
from hopline.workers.models.networks.sparse import Sparse
from hopline.workers.sparse.formulas import Scaling
from hopline.workers.sparse.rows import Allocator

Entries = tuple[Int64s, Int32s, Float32s]
"""The arguments of `Sparse.of`, as compiled code returns them."""


class Edges(NamedTuple):
    """S = diag(left) (A + diag(loops)) diag(right)."""

    adjacency: Csr
    """A. If it is unweighted, its weights are empty."""
    left: Float32s
    loops: Float32s
    right: Float32s


class Sampler:
    """Degrees are the whole graph's. A node's added loop is always kept, and isn't a draw."""

    def __init__(self, graph: Graph, propagation: PropagationSpec, allocator: Allocator) -> None:
        adjacency = graph.adjacency("out" if propagation.direction == "out" else "in")
        indptr, self.nodes = adjacency.indptr(), graph.manifest.nodes
        indices = allocator.empty((int(indptr[-1]),), np.int32)
        weights = allocator.empty((len(indices) if adjacency.weighted else 0,))
        for block, first in enumerate(adjacency.bounds[:-1]):
            rows = adjacency.block(block, indptr)
            span = slice(indptr[first], indptr[first] + len(rows.indices))
            indices[span] = rows.indices
            if rows.weights is not None:
                weights[span] = rows.weights
        how = propagation.normalization, propagation.self_loops
        scaling = Scaling.of(adjacency.degrees(), adjacency.looped(), *how)
        self.edges = Edges(
            Csr(indptr, indices, weights), scaling.left, scaling.loops, scaling.right
        )

    def sample(self, nodes: Int32s, fanout: int, rng: np.random.Generator) -> Sparse:
        """A row for each of `nodes`, with up to `fanout` of its neighbours."""
        luck = rng.random((len(nodes), fanout))
        return Sparse.of(*_draw(self.edges, nodes, fanout, luck), self.nodes)

    def whole(self) -> Sparse:
        everyone = np.arange(self.nodes, dtype=np.int32)
        return Sparse.of(*_draw(self.edges, everyone, self.nodes, np.empty((0, 0))), self.nodes)


class LayerSampler:
    """FastGCN's sampling: one set of sources for a whole batch.

    A source is drawn with a chance in proportion to the squared length of its column of S. Its
    entries are divided by that chance, so the expected rows are the exact ones.
    """

    def __init__(self, sampler: Sampler) -> None:
        self._edges, self._importance = sampler.edges, _column_squares(sampler.edges)
        self._places = np.full(sampler.nodes, -1, np.int32)

    def sample(self, nodes: Int32s, size: int, rng: np.random.Generator) -> tuple[Sparse, Int32s]:
        """A row for each of `nodes`, and the sources that its columns stand for."""
        sources = _sources(self._edges, nodes, self._places)
        sources = sources[self._importance[sources] > 0]
        chances = _chances(self._importance[sources], size)
        # Evenly spaced points on the running total draw `size` sources, and none twice.
        drawn = np.diff(np.floor(chances.cumsum() + rng.random()), prepend=0) > 0
        rows = _restrict(self._edges, nodes, sources[drawn], 1 / chances[drawn], self._places)
        return Sparse.of(*rows, int(drawn.sum())), sources[drawn]


def _chances(importance: Float64s, size: int) -> Float64s:
    """In proportion to `importance`, but at most 1, and with a sum of `size`."""
    sure = np.full(len(importance), len(importance) <= size)
    while not sure.all():
        chances = importance * ((size - sure.sum()) / importance[~sure].sum())
        if not (more := (chances > 1) & ~sure).any():
            return np.where(sure, 1, chances)
        sure |= more
    return np.ones(len(importance))


@inlined
def _entry(edges: Edges, node: int, edge: int) -> tuple[int, float]:
    """The column and value of an entry in the node's row. The one past its edges is its loop."""
    source, weight = node, edges.loops[node]
    if edge < edges.adjacency.indptr[node + 1]:
        source = edges.adjacency.indices[edge]
        weights = edges.adjacency.weights
        weight = weights[edge] if weights is not None and len(weights) else np.float32(1)
    return source, edges.left[node] * weight * edges.right[source]


@native
def _column_squares(edges: Edges) -> Float64s:
    squares = np.zeros(len(edges.left))
    for node in range(len(squares)):
        for edge in range(edges.adjacency.indptr[node], edges.adjacency.indptr[node + 1] + 1):
            source, value = _entry(edges, node, edge)
            squares[source] += np.float64(value) ** 2
    return squares


@native
def _sources(edges: Edges, nodes: Int32s, places: Int32s) -> Int32s:
    """Each node that `nodes` gather from, once. `places` is all -1, before and after."""
    indptr, indices, most = edges.adjacency.indptr, edges.adjacency.indices, 0
    for node in nodes:
        most += indptr[node + 1] - indptr[node] + 1
    found, count = np.empty(min(most, len(places)), np.int32), 0
    for node in nodes:
        for edge in range(indptr[node], indptr[node + 1] + (edges.loops[node] != 0)):
            source = indices[edge] if edge < indptr[node + 1] else node
            if places[source] < 0:
                places[source], found[count] = count, source
                count += 1
    places[found[:count]] = -1
    return found[:count]


@native
def _restrict(
    edges: Edges, nodes: Int32s, sources: Int32s, factors: Float64s, places: Int32s
) -> Entries:
    indptr, indices, most = edges.adjacency.indptr, edges.adjacency.indices, 0
    places[sources] = np.arange(len(sources)).astype(np.int32)
    for node in nodes:
        most += min(indptr[node + 1] - indptr[node], len(sources)) + 1
    starts, size = np.zeros(len(nodes) + 1, np.int64), 0
    columns, values = np.empty(most, np.int32), np.empty(most, np.float32)
    for row, node in enumerate(nodes):
        for edge in range(indptr[node], indptr[node + 1] + 1):
            place = places[indices[edge] if edge < indptr[node + 1] else node]
            if place >= 0:
                columns[size], values[size] = place, _entry(edges, node, edge)[1] * factors[place]
                size += 1
        starts[row + 1] = size
    places[sources] = -1
    return starts, columns[:size], values[:size]


def narrowed(rows: Sparse, also: Int32s | None = None) -> tuple[Sparse, Int32s, AnyArray]:
    """`rows` with only the columns that it uses or `also` names; their nodes; where `also` is."""
    used = rows.columns.numpy()
    named = used if also is None else np.concatenate([used, also])
    nodes, places = np.unique(named, return_inverse=True)
    arrays = rows.indptr.numpy(), places[: len(used)], rows.values.numpy()
    return Sparse.of(*arrays, len(nodes)), nodes, places[len(used) :]


@native
def _draw(edges: Edges, nodes: Int32s, fanout: int, luck: Float64s) -> Entries:
    """`luck` is read only for a node with more than `fanout` neighbours."""
    (indptr, indices, weights), left, loops, right = edges
    starts, picks = np.zeros(len(nodes) + 1, np.int64), np.empty(luck.shape[1], np.int64)
    for row, node in enumerate(nodes):
        count = min(indptr[node + 1] - indptr[node], fanout)
        starts[row + 1] = starts[row] + count + (loops[node] != 0)
    sources, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for row, node in enumerate(nodes):
        degree = indptr[node + 1] - indptr[node]
        count = min(degree, fanout)
        for draw in range(count):
            pick = draw
            if count < degree:  # Floyd's sampling without replacement
                top = degree - count + draw
                pick = int(luck[row, draw] * (top + 1))
                for earlier in range(draw):
                    if picks[earlier] == pick:
                        pick = top
                picks[draw] = pick
            edge, at = indptr[node] + pick, starts[row] + draw
            weight = weights[edge] if weights is not None and len(weights) else 1.0
            sources[at] = indices[edge]
            values[at] = left[node] * weight * right[indices[edge]] * degree / count
        if loops[node]:
            at = starts[row] + count
            sources[at], values[at] = node, left[node] * loops[node] * right[node]
    return starts, sources, values
