"""The targets' features, as vectors whose cosines say which targets are alike."""

from collections.abc import Iterator

import numpy as np

from hopline._arrays import Float32s, row_slices
from hopline.storage.arrays.chunked import Array, load
from hopline.storage.backends.files import Files
from hopline.workers.models.ranking import memory
from hopline.workers.models.ranking.filters import Vectors, from_lists, load_csr
from hopline.workers.models.ranking.frequencies import save_vectors, times_panel
from hopline.workers.models.ranking.matrices import save_rows
from hopline.workers.models.ranking.memory import PANEL
from hopline.workers.models.ranking.nearest import nearest_of_all, unit_rows
from hopline.workers.runtime.context import Context

ALIKE = 64
HOPS = 2


def save_content(
    context: Context, features: Array, prefix: str, filters: str | None, seed: int
) -> None:
    """In one graph, the features are first smoothed over the edges of those `filters`."""
    files, (height, width) = context.store.files, features.shape
    context.budget.require(memory.content(height, width).minimum_bytes, "compare the features")
    context.progress.start("Comparing features", 0)
    vectors = _vectors(features, memory.content_columns(height, width), seed)
    if filters:
        _smooth(files, filters, vectors)
    for rows in row_slices(*vectors.shape):
        vectors[rows] = unit_rows(vectors[rows])
    save_vectors(files, prefix, vectors, height)
    del vectors
    nearest = nearest_of_all(Vectors.load(files, prefix), ALIKE, context.cores)
    save_rows(context, prefix, (from_lists(*lists) for lists in nearest))


def _vectors(features: Array, columns: int, seed: int) -> Float32s:
    """Rows of length 1, in which a column counts for more the fewer rows have it."""
    width, used, present = features.shape[1], np.zeros(features.shape[1]), 0
    for block in range(features.grid[0]):
        has = np.abs(features.read_block(block)) > 0
        used, present = used + has.sum(0), present + int(has.any(1).sum())
    rarity = (1 + np.log((1 + present) / (1 + used))).astype(np.float32)

    def blocks() -> Iterator[tuple[slice, Float32s]]:
        for block in range(features.grid[0]):
            yield features.span(block), unit_rows(unit_rows(features.read_block(block)) * rarity)

    turn = None
    if columns < width:  # one round of subspace iteration comes close to the main directions
        start = np.random.default_rng(seed).standard_normal((width, columns), np.float32)
        image = np.zeros_like(start)
        for _, values in blocks():
            image += values.T @ (values @ start)
        turn = np.linalg.qr(image).Q
    vectors = np.empty((features.shape[0], columns), np.float32)
    for rows, values in blocks():
        vectors[rows] = values if turn is None else values @ turn
    return vectors


def _smooth(files: Files, filters: str, vectors: Float32s) -> None:
    """SGC's hops, in place. S lacks only their loops."""
    forward = load_csr(files, f"{filters}/forward")
    loops: Float32s = np.reciprocal(load(files, f"{filters}/source_sizes"))[:, None]
    for start in range(0, vectors.shape[1], PANEL):
        columns = vectors[:, start : start + PANEL]
        panel: Float32s = np.zeros((len(vectors), PANEL), np.float32)
        panel[:, : columns.shape[1]] = columns
        for _ in range(HOPS):
            previous, panel = panel, panel * loops
            times_panel(forward, previous, panel)
        columns[:] = panel[:, : columns.shape[1]]
