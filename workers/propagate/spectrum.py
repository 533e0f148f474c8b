"""The largest eigenvalue of the normalised Laplacian I - S, by Lanczos on the kernel.

Only an extreme eigenvalue is wanted, so the vectors needn't be kept or kept orthogonal. A directed
graph is taken as A plus its transpose.

Vectors come in pairs: one row with loops, and one without.
"""

import numpy as np

from hopline._arrays import Float64s
from hopline.specs.propagation import Direction, SelfLoops
from hopline.storage.graphs.graph import Graph
from hopline.workers.propagate.shared import MappedEdges
from hopline.workers.runtime.context import Context
from hopline.workers.sparse.blocks import Block, deal
from hopline.workers.sparse.formulas import Scaling
from hopline.workers.sparse.kernel import LANES, ONES, gather, width_tag
from hopline.workers.sparse.packing import PanelSpace
from hopline.workers.sparse.threads import in_threads

RESIDUAL = 5e-4
"""An eigenvalue is at most this far from the result, and as a rule about its square."""
MOST_STEPS = 1000
SPECTRUM_NODE_BYTES = 208
ENTRIES_TO_SHARE = 1 << 20


def largest_eigenvalues(
    context: Context, graph: Graph, self_loops: SelfLoops
) -> tuple[list[float], bool]:
    """With `self_loops` and with none added, and whether both converged."""
    import scipy.linalg  # slow to load, and no other command needs it

    context.budget.require(SPECTRUM_NODE_BYTES * graph.manifest.nodes, "find this graph's spectrum")
    context.progress.start("Finding the spectrum", 0)
    s = _Smoother(graph, self_loops, context.cores)
    current = np.random.default_rng(0).standard_normal((2, graph.manifest.nodes))
    current /= np.linalg.norm(current, axis=1, keepdims=True)
    previous = np.zeros_like(current)
    alphas, betas = np.zeros((2, MOST_STEPS)), np.zeros((2, MOST_STEPS + 1))
    least, open_rows = np.zeros(2), [0, 1]
    for step in range(1, MOST_STEPS + 1):
        previous *= -betas[:, step - 1, None]
        s.add_product(current, previous)
        alphas[:, step - 1] = np.einsum("ij,ij->i", previous, current)
        previous -= alphas[:, step - 1, None] * current
        betas[:, step] = np.sqrt(np.einsum("ij,ij->i", previous, previous))
        for row in tuple(open_rows):
            [least[row]], vector = scipy.linalg.eigh_tridiagonal(
                alphas[row, :step], betas[row, 1:step], select="i", select_range=(0, 0)
            )
            if betas[row, step] * abs(vector[-1, 0]) <= RESIDUAL:
                open_rows.remove(row)
        context.progress.advance()
        if not open_rows:
            break
        previous /= np.maximum(betas[:, step, None], RESIDUAL)
        previous, current = current, previous
    return (1 - least).clip(0, 2).tolist(), not open_rows


class _Smoother:
    """Both forms of S at once: each has a column of one panel, so they share a pass over A."""

    def __init__(self, graph: Graph, self_loops: SelfLoops, cores: int) -> None:
        manifest = graph.manifest
        directions: list[Direction] = ["in", "out"] if manifest.directed else ["in"]
        sides = [graph.adjacency(direction) for direction in directions]
        degrees, looped = np.sum([side.degrees() for side in sides], 0), sides[0].looped()
        looping = Scaling.of(degrees, looped, "symmetric", self_loops)
        plain = Scaling.of(degrees, looped, "symmetric", "none")
        self._factors, self._loops = np.stack([looping.left, plain.left]), looping.loops
        threads = cores if manifest.entries >= ENTRIES_TO_SHARE else 1
        everyone = slice(0, manifest.nodes)
        self._shares = [deal(MappedEdges(side).blocks(everyone), threads) for side in sides]
        self._sources, self._sums = PanelSpace(manifest.nodes, LANES, 2).panels(LANES)
        self._sources[:] = 0

    def add_product(self, vectors: Float64s, total: Float64s) -> None:
        self._sources[:, :2] = (vectors * self._factors).T
        self._sums[:] = 0
        self._sums[:, 0] = self._loops * self._sources[:, 0]
        for shares in self._shares:
            in_threads(self._gather, shares)
        total += self._sums[:, :2].T * self._factors

    def _gather(self, blocks: list[Block]) -> None:
        for block in blocks:
            sums = self._sums[block.rows]
            gather(width_tag(LANES), sums, sums, ONES, ONES, self._sources, *block.csr)
