"""Making the filters of one period, from the edges that it knows and from no others."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from hopline._arrays import AnyArray, Float32s, Int32s, Int64s
from hopline.storage.arrays.chunked import save, save_stream
from hopline.storage.arrays.csr import Csr
from hopline.storage.backends.files import Files
from hopline.workers.models.ranking import memory
from hopline.workers.models.ranking.edges import Edges, cuts_by_entries
from hopline.workers.models.ranking.filters import (
    MOST_STEPS,
    NEIGHBOURS,
    Description,
    alone,
    from_lists,
    load_csr,
    popularity,
)
from hopline.workers.models.ranking.frequencies import save_frequencies
from hopline.workers.models.ranking.kernels import best_of_product, transpose_range
from hopline.workers.models.ranking.matrices import join_parts, save_part, save_rows
from hopline.workers.models.ranking.pasts import HALF_LIVES, Past, Units, past_of
from hopline.workers.models.ranking.schedule import Period, sorted_times
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.runtime.context import Context

TASKS_A_THREAD = 4
_SOUND_TIMES = 0.99
_RUN = 4096
"""The most targets whose neighbours are held at once."""


def build_filters(
    context: Context, edges: Edges, period: Period, horizon: float | None, prefix: str, seed: int
) -> None:
    files, stored = context.store.files, edges.stored
    longest = int(np.diff(edges.indptr).max(initial=0))
    need = memory.reading(stored.sources, stored.targets, stored.entries, longest)
    context.budget.require(need.minimum_bytes, "add up the edges")
    context.progress.start("Adding up edges", 0)
    units = _units(edges, period, horizon)

    def pasts() -> Iterator[tuple[Int32s, Past]]:
        for sources, entries in edges.pieces(period.known):
            checkpoint()
            yield sources, past_of(entries, len(sources), units)

    sums = _Sums(stored.sources, stored.targets)
    for sources, past in pasts():
        sums.add(sources, past)
    save_rows(context, f"{prefix}/forward", (sums.scaled(*piece) for piece in pasts()))
    room = min((context.budget.available_bytes - need.held) // 8, 4 * memory.TRANSPOSED_ENTRIES)
    forward = load_csr(files, f"{prefix}/forward")
    save_rows(context, f"{prefix}/backward", _transposed(forward, sums.sources_of, room))
    statistics = sums.save(files, prefix)
    del sums
    if extra := period.extra:
        blocks = map(extra.read_block, range(extra.grid[0]))
        save_stream(files, f"{prefix}/extra", extra.shape, np.float32, blocks)
    _save_neighbours(context, prefix)
    save_frequencies(context, prefix, seed)
    description = Description(
        known=period.known, units=units, statistics=statistics, has_extra=extra is not None
    )
    files.create(f"{prefix}/filters.json", description.model_dump_json().encode())


def _units(edges: Edges, period: Period, horizon: float | None) -> Units:
    total, count = 0.0, 0
    for _, entries in edges.pieces(period.known) if edges.weights is not None else ():
        assert entries.weights is not None
        total += float(entries.weights.sum(dtype=np.float64))
        count += len(entries.rows)
    now = period.now if period.now is not None else _present(edges, period, horizon or 0)
    weight = float(np.float32(total / count)) if total else 1.0
    return Units(weight=weight or 1.0, now=now, horizon=horizon)


def _present(edges: Edges, period: Period, horizon: float) -> float:
    """The time of the last edge, but for a few stray ones, beside which all others would fade."""
    times = sorted_times(edges, period.known)
    if not len(times):
        return 0.0
    return float(times[times <= times[int(_SOUND_TIMES * len(times))] + horizon][-1])


class _Sums:
    """What the edges add up to, for each source and target."""

    def __init__(self, sources: int, targets: int) -> None:
        self.source_sizes = np.ones(sources, np.float32)
        self.sources_of = np.zeros(targets, np.int64)
        self._sizes, self._repeated = np.ones(targets), np.zeros(targets)
        self._squares = np.zeros(targets)
        self._faded: dict[str, Float32s] = {}

    def add(self, sources: Int32s, past: Past) -> None:
        self.source_sizes[sources] += past.by_source(past.strengths)
        np.add.at(self.sources_of, past.targets, 1)
        np.add.at(self._sizes, past.targets, past.strengths.astype(np.float64))
        squares = past.strengths**2 / self.source_sizes[sources][past.rows]
        np.add.at(self._squares, past.targets, squares.astype(np.float64))
        np.add.at(self._repeated, past.targets[past.counts > 1], 1.0)
        for name, life in HALF_LIVES.items() if past.ages is not None else ():
            assert past.ages is not None
            sums = self._faded.setdefault(name, np.zeros(len(self._sizes), np.float32))
            np.add.at(sums, past.targets, np.exp2(-past.ages / life))

    def scaled(self, sources: Int32s, past: Past) -> Csr:
        """Rows of S."""
        sizes = self.source_sizes[sources][past.rows] * self._sizes[past.targets]
        return past.csr((past.strengths / np.sqrt(sizes)).astype(np.float32))

    def save(self, files: Files, prefix: str) -> list[str]:
        """Store them, and give the names of the statistics."""
        counts: dict[str, AnyArray] = {"popularity": self.sources_of}
        counts |= {f"{name}_popularity": sums for name, sums in self._faded.items()}
        found = {name: sums / (sums.max(initial=0) or 1) for name, sums in counts.items()}
        if self._faded:
            found["trend"] = (self._faded["latest"] + 0.25) / (self._faded["recent"] + 1)
            found["novelty"] = (self._faded["recent"] + 0.25) / (self._faded["earlier"] + 1)
        found["repeat_rate"] = self._repeated / (self.sources_of + 1)
        statistics = {name: values.astype(np.float32) for name, values in found.items()}
        order = np.lexsort((-self.sources_of, -popularity(statistics)))
        save(files, f"{prefix}/popular", order[self.sources_of[order] > 0].astype(np.int32))
        save(files, f"{prefix}/statistics", np.stack(list(statistics.values())))
        save(files, f"{prefix}/sizes", self._sizes.astype(np.float32))
        save(files, f"{prefix}/source_sizes", self.source_sizes)
        save(files, f"{prefix}/squares", (self._squares / self._sizes).astype(np.float32))
        return list(statistics)


def _transposed(matrix: Csr, lengths: Int64s, room: int) -> Iterator[Csr]:
    """Runs of about `room` entries. Each takes a pass over the matrix."""
    assert matrix.weights is not None
    indptr = np.concatenate([[0], lengths.cumsum()])
    for start, stop in pairwise(cuts_by_entries(indptr, max(room, 1))):
        checkpoint()
        starts = indptr[start : stop + 1]
        entries = transpose_range(matrix.indptr, matrix.indices, matrix.weights, start, starts)
        yield Csr(starts - starts[0], *entries)


def _save_neighbours(context: Context, prefix: str) -> None:
    files = context.store.files
    backward = load_csr(files, f"{prefix}/backward")
    count = TASKS_A_THREAD * context.cluster.threads
    cuts = cuts_by_entries(backward.indptr, max(len(backward.indices) // count, 1 << 16))
    runs = [
        [range(first, min(first + _RUN, stop)) for first in range(start, stop, _RUN)]
        for start, stop in pairwise(cuts)
    ]
    with context.store.scratch() as scratch:
        tasks = [partial(_find_neighbours, files, prefix, scratch, some) for some in runs]
        context.run("Finding neighbours", tasks, memory.neighbours(backward.height))
        parts = [f"{scratch}/{rows.start}" for some in runs for rows in some]
        join_parts(files, f"{prefix}/neighbours", parts)


def _find_neighbours(files: Files, prefix: str, scratch: str, runs: list[range]) -> None:
    forward, backward = (load_csr(files, f"{prefix}/{name}") for name in ("forward", "backward"))
    for rows in runs:
        checkpoint()
        some, own = backward.rows(rows.start, rows.stop), alone(np.array(rows, np.int32))
        best = best_of_product(some, forward, backward.height, own, NEIGHBOURS, MOST_STEPS)
        save_part(files, f"{scratch}/{rows.start}", from_lists(*best))
