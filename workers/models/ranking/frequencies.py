"""The low frequencies of a graph: the leading eigenvectors of S^T S, by subspace iteration."""

from functools import partial

import numpy as np

from hopline._arrays import Float32s, row_slices
from hopline.storage.arrays.chunked import Array, save
from hopline.storage.arrays.csr import Csr
from hopline.storage.backends.files import Files
from hopline.workers.models.ranking import memory
from hopline.workers.models.ranking.filters import load_csr
from hopline.workers.models.ranking.kernels import quantized
from hopline.workers.models.ranking.memory import PANEL
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.sparse.kernel import ONES, gather, width_tag

ROUNDS = 4
POWER = 2
"""The products with S^T S in a round. After more, float32 loses the weaker directions."""


def save_frequencies(context: Context, prefix: str, seed: int) -> None:
    """A task takes one panel through a round, and this process makes the panels orthogonal."""
    files = context.store.files
    backward = load_csr(files, f"{prefix}/backward")
    sources = load_csr(files, f"{prefix}/forward").height
    # Targets after the last one that has an edge must change nothing.
    used = max(int(np.searchsorted(backward.indptr, backward.indptr[-1])), 1)
    columns, need = memory.frequency_columns(used), memory.frequencies(sources, used)
    context.budget.require(need.minimum_bytes, "find the low frequencies")
    basis = np.random.default_rng(seed).standard_normal((used, columns), np.float32)
    for _ in range(ROUNDS):
        with context.store.scratch() as scratch:
            before = Array.create(files, f"{scratch}/before", basis.shape, (used, PANEL))
            after = Array.create(files, f"{scratch}/after", basis.shape, (used, PANEL))
            before.write_block(0, basis)
            panels = range(before.grid[1])
            tasks = [partial(_multiply, files, prefix, before, after, panel) for panel in panels]
            context.run("Finding low frequencies", tasks, need)
            for panel in panels:
                basis[:, after.span(panel, 1)] = after.read_chunk((0, panel), mapped=True)
        _orthonormalize(basis)
    # The last columns are far from converged, and served to speed up the others.
    kept = max(min(columns - columns // 8, used // 3), 1)
    save_vectors(files, f"{prefix}/frequencies", basis[:, :kept], backward.height)


def save_vectors(files: Files, prefix: str, vectors: Float32s, height: int) -> None:
    """As bytes, with rows of zeros up to `height`."""
    steps, scales = np.zeros((height, vectors.shape[1]), np.int8), np.zeros(height, np.float32)
    for rows in row_slices(*vectors.shape):
        steps[rows], scales[rows] = quantized(vectors[rows])
    save(files, f"{prefix}/steps", steps)
    save(files, f"{prefix}/scales", scales)


def times_panel(matrix: Csr, panel: Float32s, out: Float32s) -> None:
    """Add `matrix @ panel` to `out`."""
    checkpoint()
    gather(width_tag(PANEL), out, out, ONES, ONES, panel, *matrix)


def _multiply(files: Files, prefix: str, before: Array, after: Array, panel: int) -> None:
    forward, backward = (load_csr(files, f"{prefix}/{name}") for name in ("forward", "backward"))
    values = before.read_chunk((0, panel), mapped=True).copy()
    image = np.empty((forward.height, PANEL), np.float32)
    for _ in range(POWER):
        image[:] = 0
        times_panel(forward, values, image)
        values[:] = 0
        times_panel(backward, image, values)
    after.write_chunk((0, panel), values)


def _orthonormalize(basis: Float32s) -> None:
    """Turn the columns into their left singular vectors, the strongest first, in place."""
    gram = np.zeros((basis.shape[1],) * 2)
    for rows in row_slices(*basis.shape):
        gram += basis[rows].T @ basis[rows]
    squares, turn = np.linalg.eigh(gram)
    # What is weaker than this is rounding, and is not scaled up to look like a direction.
    turn /= np.sqrt(np.maximum(squares, max(squares[-1] * 1e-9, 1e-60)))
    turn = np.ascontiguousarray(turn[:, ::-1], np.float32)
    for rows in row_slices(*basis.shape):
        basis[rows] = basis[rows] @ turn
