"""What following the paths will cost, judged from how many members the rows have."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from hopline.workers.kinds.linked.features.blocks import Block, HopBlock
from hopline.workers.kinds.linked.features.evaluate import REMEMBERED_FROM, is_steady
from hopline.workers.kinds.linked.features.features import hop_name
from hopline.workers.kinds.linked.ingest.converting import slices
from hopline.workers.kinds.linked.stored import StoredTables

VALUES_A_SECOND = 4e9
"""About what one core gets through. The counts below take no credit for much that is shared."""
_VALUES_A_MEMBER = 20
"""Finding a member costs as much as reading so many of its values."""
_RUNS_A_QUERY = 100


@dataclass(frozen=True)
class _Members:
    """Of one link."""

    total: float
    mean: float
    """Over the rows that it leads to."""
    mean_reached: float
    """Over the rows that links lead to, each as often as one does."""


class Cost:
    """The values that are read for each path, if the predicted rows have so many cutoffs."""

    def __init__(self, tables: StoredTables, batch_rows: int) -> None:
        self._tables, self._rows = tables, len(tables.examples()[0])
        self._batches = -(-self._rows // batch_rows)
        self._members = cache(self._count_members)

    def by_path(self, blocks: list[Block], cutoffs: int) -> Counter[str]:
        work = Counter[str]()
        for block in blocks:
            for path, values in self._of(block, self._tables.schema.predict, self._rows, cutoffs):
                work[path] += round(values)
        return work

    def _of(
        self, block: Block, path: str, asked: float, cutoffs: int
    ) -> Iterator[tuple[str, float]]:
        schema = self._tables.schema
        path = ".".join([path, *(schema.links[link].column for link in block.joins)])
        if not isinstance(block, HopBlock):
            yield path, asked * len(block.places)
            return
        members, cutoffs = self._members(block.link), 1 if block.timeless else cutoffs
        each = members.mean_reached if block.joins else members.mean
        # Equal queries are answered once in a batch, and large ones once for all batches.
        repeats = 1 if each >= REMEMBERED_FROM else self._batches
        pairs = min(asked * each, members.total * cutoffs * repeats)
        listed = min(pairs, members.total * self._batches)
        path = f"{path}.{hop_name(schema, block.link)}"
        for inner in (one.block for one in block.summaries):
            steady = is_steady(self._tables, inner)
            read = min(pairs, listed + _RUNS_A_QUERY * pairs / max(each, 1)) if steady else pairs
            yield path, read * (_VALUES_A_MEMBER + len(inner.places))
            yield from self._of(inner, path, listed if steady else pairs, cutoffs)

    def _count_members(self, link: int) -> _Members:
        starts = self._tables.load(f"{self._tables.stored.link(link)}/starts")
        sizes = (np.diff(starts[span.start : span.stop + 1]) for span in slices(len(starts) - 1))
        squares = sum(float(np.square(one, dtype=float).sum()) for one in sizes)
        total = int(starts[-1])
        return _Members(total, total / max(len(starts) - 1, 1), squares / max(total, 1))
