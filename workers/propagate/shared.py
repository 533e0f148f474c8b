"""What the tasks in one process share: the first task makes it, and the others find it made.

Several jobs may use one Dask worker, so there is an entry for each key. It is freed when the last
of its owners ends. Those of a job that died are dropped once they have been idle for a while.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import numpy as np

from hopline._arrays import Float64s, Int64s, Mask
from hopline.storage.graphs.graph import Adjacency
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.heap import release_memory
from hopline.workers.sparse.blocks import Block, stored_block, within
from hopline.workers.sparse.threads import each_in_threads

T = TypeVar("T")

IDLE_SECONDS = 120


@dataclass
class _Entry:
    value: Any = None
    making: threading.Lock = field(default_factory=threading.Lock)
    owners: set[str] = field(default_factory=set)
    users: int = 0
    """The tasks that hold it now."""
    last_used: float = 0


_lock = threading.Lock()
_entries: dict[Hashable, _Entry] = {}


@contextmanager
def shared(key: Hashable, make: Callable[[], T], owner: str = "") -> Iterator[T]:
    """Give an `owner` to what is costly to make. Without one, any job that ends frees it."""
    with _lock:
        entry = _entries.setdefault(key, _Entry())
        entry.users += 1
        entry.owners.add(owner)
        long_ago = time.monotonic() - IDLE_SECONDS
        for other in [k for k, e in _entries.items() if not e.users and e.last_used < long_ago]:
            del _entries[other]
    try:
        with entry.making:
            if entry.value is None:
                entry.value = make()
        yield entry.value
    finally:
        with _lock:
            entry.users, entry.last_used = entry.users - 1, time.monotonic()


@contextmanager
def freeing(context: Context, *keys: Hashable, owner: str = "") -> Iterator[None]:
    """On leaving, free these entries in every process that runs tasks."""
    try:
        yield
    finally:
        context.cluster.tidy(partial(_forget, keys, owner))


def _forget(keys: tuple[Hashable, ...], owner: str) -> None:
    with _lock:
        for key in _entries.keys() & keys:
            _entries[key].owners -= {owner, ""}
            if not _entries[key].owners:
                del _entries[key]
    release_memory()


class MappedEdges:
    """An adjacency whose blocks are mapped and checked once, when they are first needed."""

    def __init__(self, adjacency: Adjacency) -> None:
        self._adjacency, self.indptr = adjacency, adjacency.indptr()
        self._block = cache(partial(stored_block, adjacency, indptr=self.indptr))

    @cached_property
    def degrees(self) -> Float64s:
        return self._adjacency.degrees()

    @cached_property
    def looped(self) -> Mask:
        return self._adjacency.looped()

    def neighbour_counts(self, rows: slice) -> Int64s:
        return np.diff(self.indptr[rows.start : rows.stop + 1]) - self.looped[rows]

    def blocks(self, rows: slice, threads: int = 1) -> list[Block]:
        bounds = self._adjacency.bounds
        first = int(np.searchsorted(bounds, rows.start, "right")) - 1
        numbers = range(first, int(np.searchsorted(bounds, rows.stop)))
        each_in_threads(self._open, numbers, threads)
        return within([*map(self._block, numbers)], rows)

    def _open(self, number: int) -> None:
        checkpoint()
        self._block(number)


def edges_key(adjacency: Adjacency) -> str:
    return adjacency.files.url(adjacency.key)


@contextmanager
def mapped_edges(adjacency: Adjacency) -> Iterator[MappedEdges]:
    with shared(edges_key(adjacency), partial(MappedEdges, adjacency)) as edges:
        yield edges
