"""The rows that a model's weights were fitted on. No later version may be measured on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from hopline._arrays import Integers, Mask, UInt64s
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.arrays.patches import places_in
from hopline.storage.backends.files import Files, copy_all
from hopline.storage.graphs.graph import Graph
from hopline.workers.ingest.id_index import without_point
from hopline.workers.tables.encoders.counting import hash_text
from hopline.workers.tables.times import Times

_FOLDER = "fitted"


@dataclass(frozen=True)
class FittedRows:
    hashes: UInt64s
    """Of the ids of the nodes, or groups, sorted."""
    last_time: Times
    """That of the latest of them. Empty if they have no times."""
    stored_at: str | None = None

    @classmethod
    def of(cls, graph: Graph, rows: Integers) -> Self:
        groups, times = graph.groups(), graph.times()
        ids = groups.ids if groups else graph.ids()
        hashes = np.concatenate([np.empty(0, np.uint64), *_hashes(ids, rows)])
        hashes.sort()
        last = [] if times is None or not len(rows) else [times[rows].max()]
        return cls(hashes, np.array(last, np.int64))

    @classmethod
    def load(cls, files: Files, data: str) -> Self | None:
        """None for a version of 0.1.0 or 0.2.0, which stored none."""
        if not files.children(key := f"{data}/{_FOLDER}"):
            return None
        return cls(arrays.load(files, f"{key}/hashes"), arrays.load(files, f"{key}/last_time"), key)

    def save(self, files: Files, data: str) -> None:
        key = f"{data}/{_FOLDER}"
        if self.stored_at:
            copy_all(files, self.stored_at, key)
        else:
            arrays.save(files, f"{key}/hashes", self.hashes)
            arrays.save(files, f"{key}/last_time", self.last_time)

    def among(self, ids: IdIndex, rows: Integers) -> Mask:
        """Which of some rows of any graph they are."""
        found = (places_in(self.hashes, some) >= 0 for some in _hashes(ids, rows))
        return np.concatenate([np.empty(0, np.bool_), *found])


def _hashes(ids: IdIndex, rows: Integers) -> Iterator[UInt64s]:
    """A later export may spell `7` as `7.0`."""
    return (hash_text(without_point(batch)) for batch in ids.batches(rows))
