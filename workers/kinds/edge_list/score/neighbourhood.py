"""The subgraph within K hops of a few nodes, and the filter's arithmetic on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s
from hopline._native import frozen
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.csr import Csr
from hopline.workers.inference.kind import EdgeAllowance
from hopline.workers.kinds.edge_list.score import kernels
from hopline.workers.kinds.edge_list.score.edges import GrownEdges
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.sparse.formulas import Scaling, filter_steps, keeps_original

_STRIP_VALUES = 1 << 21
"""Columns are smoothed in strips, so that one hop's result holds about this many values."""
_BATCH_EDGES = 1 << 17


@dataclass(frozen=True)
class Rings:
    """Nodes are numbered by their distance from the centres, which come first."""

    nodes: Int32s
    """The graph's row for each."""
    sizes: list[int]
    """The nodes at distance d are numbered from sizes[d] up to sizes[d + 1]."""
    edges: list[Csr]
    """The rows of the nodes at each distance but the last."""
    numbers: Int32s
    """For each row of the graph, its number plus 1, or 0."""

    @classmethod
    def around(
        cls,
        edges: GrownEdges,
        centres: Int32s,
        hops: int,
        allowance: EdgeAllowance,
        merged: bool = False,
    ) -> Self:
        """With `merged`, each pair of nodes is one entry, as it would be in a stored graph."""
        # Only the pages of this array that are written to come to exist.
        numbers = np.zeros(edges.nodes, np.int32)
        numbers[centres] = np.arange(1, len(centres) + 1)
        rings, sizes, rows = [centres], [0, len(centres)], []
        for distance in range(hops):
            allowance.spend(edges.count(rings[-1]) * (hops - distance))
            csr = edges.merged_rows(rings[-1]) if merged else edges.of(rings[-1])
            rings.append(kernels.renumber(csr.indices, numbers, sizes[-1]))
            sizes.append(sizes[-1] + len(rings[-1]))
            if merged and csr.weights is not None:
                csr = Csr(frozen(csr.indptr), frozen(csr.indices), frozen(csr.weights))
            rows.append(csr)
        return cls(np.concatenate(rings), sizes, rows, numbers)

    def joined(self, depth: int) -> Csr:
        """The rows of the first `depth` rings, as one matrix."""
        indptrs, indices, weights = zip(*self.edges[:depth], strict=True)
        indptr = np.concatenate([[0], *map(np.diff, indptrs)]).cumsum()
        return Csr(indptr, np.concatenate(indices), np.concatenate(weights))


class Neighbourhood:
    """A linear filter on the rings around some centres."""

    def __init__(
        self, edges: GrownEdges, centres: Int32s, spec: PropagationSpec, allowance: EdgeAllowance
    ) -> None:
        rings = Rings.around(edges, centres, self._depth(spec.hops), allowance)
        self.nodes, self._sizes, self._rings = rings.nodes, rings.sizes, rings.edges
        self._spec = spec
        self._scaling = Scaling.of(
            *edges.totals(self.nodes, rings.numbers), spec.normalization, spec.self_loops
        )

    def distances(self) -> Int64s:
        return np.repeat(np.arange(self._spec.hops + 1), np.diff(self._sizes))

    def smooth(self, centres: Float32s, table: Float32s, columns: range) -> Float64s:
        """The centres' rows of each section of the filter: sections by centres by `columns`.

        What is smoothed is `centres` for the centres, and `table` for the other nodes.
        """
        count, inner = len(centres), self._sizes[max(self._spec.hops, 1)]
        width, strips = max(_STRIP_VALUES // inner, 1), []
        for first in columns[::width]:
            strip = slice(first, min(first + width, columns.stop))
            rows = (centres[:, strip], table[self.nodes[count:inner], strip])
            original = np.concatenate(rows, dtype=np.float64)
            hop = self._gatherer(table, first)
            strips.append([section[:count].copy() for section in self._filter(original, hop)])
        return np.concatenate(strips, axis=2)

    def shares(self, start: Float64s) -> Float64s:
        """`start` times the centres' rows of each section of the filter: sections by nodes."""
        original = np.zeros(len(self.nodes))
        original[: len(start)] = start
        return np.array([*self._filter(original, self._scatter)])

    def _depth(self, hops: int) -> int:
        """The distance of the furthest nodes that get a number."""
        return hops

    def _filter(
        self, original: Float64s, hop: Callable[[Float64s, int], Float64s]
    ) -> Iterator[Float64s]:
        if keeps_original(self._spec):
            yield original
        current = original
        for done, step in enumerate(filter_steps(self._spec)):
            checkpoint()
            current = hop(current, done)
            if step.original or step.smoothed != 1:
                current = step.smoothed * current + step.original * original[: len(current)]
            if step.kept:
                yield current

    def _gatherer(self, table: Float32s, column: int) -> Callable[[Float64s, int], Float64s]:
        left, loops, right = self._scaling.left, self._scaling.loops, self._scaling.right

        def gather(held: Float64s, done: int) -> Float64s:
            """S H, for the nodes that the remaining hops will read."""
            size = self._sizes[self._spec.hops - done]
            out = held[:size] * (loops[:size] * right[:size])[:, None]
            for first, ring in zip(
                self._sizes, self._rings[: self._spec.hops - done], strict=False
            ):
                kernels.gather(out[first:], *ring, right, held, table, self.nodes, column)
            if not done:
                self._gather_beyond(out, table, column)
            out *= left[:size, None]
            return out

        return gather

    def _gather_beyond(self, out: Float64s, table: Float32s, column: int) -> None:
        """Add the first hop's terms from the edges that no ring holds. Here there are none."""

    def _scatter(self, shares: Float64s, done: int) -> Float64s:
        """h S, for a row vector that is zero beyond `done` hops."""
        shares = shares * self._scaling.left
        out = shares * self._scaling.loops
        for first, ring in zip(self._sizes, self._rings[: done + 1], strict=False):
            kernels.scatter(out, *ring, shares[first:])
        out *= self._scaling.right
        return out


class StoredNeighbourhood(Neighbourhood):
    """For smoothing many centres of a graph as it is stored, by one hop or more.

    Nearly all its edges lead out of the last ring but one. Those are read a batch at a time, and
    the nodes at their far ends get no numbers, so `table` must hold the row of every node.
    """

    def __init__(
        self,
        edges: GrownEdges,
        centres: Int32s,
        spec: PropagationSpec,
        allowance: EdgeAllowance,
        right: Float32s,
    ) -> None:
        """`right` is that of the whole graph's `Scaling`."""
        super().__init__(edges, centres, spec, allowance)
        self._edges, self._right = edges, right

    def _depth(self, hops: int) -> int:
        return hops - 1

    def _gather_beyond(self, out: Float64s, table: Float32s, column: int) -> None:
        first = self._sizes[-2]
        places = first + np.argsort(self.nodes[first:])
        nodes, indptr = self.nodes[places], self._edges.stored.indptr
        batches = (indptr[nodes + 1] - indptr[nodes]).cumsum() // _BATCH_EDGES
        for some in np.split(places, np.flatnonzero(np.diff(batches)) + 1):
            checkpoint()
            starts, sources, weights = self._edges.of(self.nodes[some])
            assert weights is not None
            sums = out[some]
            kernels.gather_stored(sums, starts, sources, weights, self._right, table, column)
            out[some] = sums
