"""The rows that are nearest by their cosine."""

from collections.abc import Iterator

import numpy as np
import xxhash

from hopline._arrays import Float32s, Int32s, Int64s
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.csr import ranges
from hopline.workers.models.ranking.filters import Vectors
from hopline.workers.models.ranking.records import Ranked
from hopline.workers.runtime.cancellation import checkpoint

MOST_EXACT = 20_000
"""Up to so many distinct rows, each is compared with every other. More get an approximate index."""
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
    twins = _Twins(vectors)
    distinct, count = twins.firsts, min(count + 1, len(twins.members))
    exact = len(distinct) <= MOST_EXACT
    search = _Exact(vectors, distinct) if exact else _Approximate(vectors, distinct, cores)
    size = _BLOCK_VALUES // max(len(distinct) if exact else 0, 8 * count, vectors.steps.shape[1])
    for start in range(0, len(vectors.scales), size):
        checkpoint()
        rows = np.arange(start, min(start + size, len(vectors.scales)))
        found, cosines = twins.all_of(rows, *search.nearest(rows, min(count, len(distinct))), count)
        kept = (cosines > 0) & (found != rows[:, None]) & (vectors.scales[rows, None] > 0)
        yield np.where(kept, found, -1).astype(np.int32), cosines


class _Twins:
    """The groups of rows that have one vector, such as the items of a category.

    Only the first of each is searched. Otherwise the same few would win every tie, and no row
    would lead to the others. An index also loses its way among equal vectors.
    """

    def __init__(self, vectors: Vectors) -> None:
        present = np.flatnonzero(vectors.scales).astype(np.int32)
        hashes = (xxhash.xxh3_64_intdigest(vectors.steps[row].data) for row in present)
        keys = np.fromiter(hashes, np.uint64, len(present))
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        self.firsts = np.sort(present[firsts])
        leaders = present[firsts[groups]]
        self.members = present[np.argsort(leaders, kind="stable")]
        self._sizes = np.bincount(leaders, minlength=len(vectors.scales))
        self._starts = self._sizes.cumsum() - self._sizes
        self._places = np.zeros(len(vectors.scales), np.int64)
        self._places[self.members] = _counting(self._sizes[self.firsts])

    def all_of(
        self, rows: Int64s, firsts: Int32s, cosines: Float32s, count: int
    ) -> tuple[Int32s, Float32s]:
        """`count` members of the groups found. Each row enters a large group at its own place."""
        firsts = np.where(cosines > 0, firsts, 0)
        sizes = self._sizes[firsts] * (cosines > 0)
        before = sizes.cumsum(1) - sizes
        taken = (count - before).clip(0, sizes).ravel()
        own, hit = np.divmod(np.arange(len(taken)).repeat(taken), max(firsts.shape[1], 1))
        steps, size = _counting(taken), sizes[own, hit]
        places = (steps + self._places[rows[own]] * (size > count)) % size
        shape, columns = (len(rows), count), before[own, hit] + steps
        found, values = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        found[own, columns] = self.members[self._starts[firsts[own, hit]] + places]
        values[own, columns] = cosines[own, hit]
        return found, values


def _counting(lengths: Int64s) -> Int64s:
    return ranges(np.zeros_like(lengths), lengths)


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
