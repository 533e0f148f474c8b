"""FastGCN's sampling: one set of sources for a whole batch, drawn by their weight in S."""

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Int32s
from hopline._native import inlined, native
from hopline.workers.models.networks.sampling import Edges, Entries, Sampler
from hopline.workers.models.networks.sparse import Sparse


class LayerSampler:
    """A source of the batch is drawn with a chance in proportion to the squared length of its
    column of S. Its entries are divided by that chance, so the expected rows are the exact ones."""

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


def _chances(importance: NDArray[np.float64], size: int) -> NDArray[np.float64]:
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
def _column_squares(edges: Edges) -> NDArray[np.float64]:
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
    edges: Edges, nodes: Int32s, sources: Int32s, factors: NDArray[np.float64], places: Int32s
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
