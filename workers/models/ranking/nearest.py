"""The rows that are nearest by their cosine."""

from collections.abc import Iterator

import numpy as np

from hopline._arrays import Float32s, Int32s, Int64s
from hopline.storage.arrays.chunked import Array
from hopline.workers.models.ranking.filters import Vectors
from hopline.workers.models.ranking.records import Ranked
from hopline.workers.runtime.cancellation import checkpoint

MOST_EXACT = 20_000
"""Up to so many rows, each is compared with every other. More get an approximate index."""
_BLOCK_VALUES = 1 << 20


def best_first(scores: Float32s, count: int) -> Int64s:
    """The places of each row's greatest scores. Of equal scores, the first comes first."""
    bits = (scores + np.float32(0)).view(np.int32)  # the sum turns -0 into 0
    falling = ~(bits ^ ((bits >> 31) & 0x7FFFFFFF))
    keys = (falling.astype(np.int64) << 32) + np.arange(scores.shape[-1])
    if 0 < 2 * count < scores.shape[-1]:
        keys = np.partition(keys, count - 1)[..., :count]
    return np.asarray(np.sort(keys)[..., :count] & 0xFFFFFFFF)


def unit_rows(values: Float32s) -> Float32s:
    """Rows of length 1 or 0. What is missing counts as 0."""
    values = np.where(np.isfinite(values), values, np.float32(0))
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64))
    return np.asarray(values / np.where(lengths > 0, lengths, 1)[:, None], np.float32)


def nearest_rows(features: Array, row: int, count: int) -> Ranked:
    """The other rows that are nearest to one, exactly, in a pass over the matrix."""
    query = unit_rows(features.read_rows(np.array([row])).astype(np.float32))[0]
    items, scores = np.empty(0, np.int32), np.empty(0, np.float32)
    for block in range(features.grid[0]):
        checkpoint()
        span = features.span(block)
        rows = np.arange(span.start, span.stop, dtype=np.int32)
        cosines = unit_rows(features.read_block(block).astype(np.float32)) @ query
        items = np.append(items, rows[rows != row])
        scores = np.append(scores, cosines[rows != row].clip(-1, 1))
        best = best_first(scores, count)
        items, scores = items[best], scores[best]
    return Ranked(items, scores)


def nearest_of_all(vectors: Vectors, count: int, cores: int) -> Iterator[tuple[Int32s, Float32s]]:
    """For runs of rows in order, the nearest others that have a positive cosine, padded with -1."""
    present = np.flatnonzero(vectors.scales).astype(np.int32)
    count = min(count + 1, len(present))
    exact = len(present) <= MOST_EXACT
    search = _Exact(vectors, present) if exact else _Approximate(vectors, present, cores)
    size = _BLOCK_VALUES // max(len(present) if exact else count, vectors.steps.shape[1])
    for start in range(0, len(vectors.scales), size):
        checkpoint()
        rows = np.arange(start, min(start + size, len(vectors.scales)))
        found, cosines = search.nearest(rows, count)
        kept = (cosines > 0) & (found != rows[:, None]) & (vectors.scales[rows, None] > 0)
        yield np.where(kept, found, -1).astype(np.int32), cosines


class _Exact:
    def __init__(self, vectors: Vectors, present: Int32s) -> None:
        self._vectors, self._present = vectors, present
        self._all = vectors.steps[present].astype(np.float32)

    def nearest(self, rows: Int64s, count: int) -> tuple[Int32s, Float32s]:
        steps, scales = self._vectors
        cosines = steps[rows].astype(np.float32) @ self._all.T
        cosines *= scales[rows, None] * scales[self._present]
        best = best_first(cosines, count)
        return self._present[best], np.take_along_axis(cosines, best, 1)


class _Approximate:
    """USearch's HNSW. One thread builds it, as the links would otherwise differ between runs."""

    def __init__(self, vectors: Vectors, present: Int32s, cores: int) -> None:
        from usearch.index import Index

        self._steps, self._cores = vectors.steps, cores
        self._index = Index(ndim=vectors.steps.shape[1], metric="cos", dtype="i8", expansion_add=64)
        for rows in np.array_split(present, len(present) // 4096 + 1):
            checkpoint()
            self._index.add(rows.astype(np.uint64), vectors.steps[rows], threads=1)

    def nearest(self, rows: Int64s, count: int) -> tuple[Int32s, Float32s]:
        # One query alone would be answered in another form.
        queries = self._steps[np.append(rows, rows[0])]
        found = self._index.search(queries, count, threads=self._cores)
        filled = np.arange(count) < getattr(found, "counts")[:-1, None]  # noqa: B009
        cosines = np.where(filled, 1 - found.distances[:-1], 0).astype(np.float32)
        return found.keys[:-1].astype(np.int32), cosines
