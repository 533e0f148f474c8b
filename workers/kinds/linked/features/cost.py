"""What following the paths will cost, judged from a sample of rows that walks along them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hopline._arrays import Float64s, Int32s, Int64s
from hopline.workers.kinds.linked.features import evaluate
from hopline.workers.kinds.linked.features.blocks import Block, HopBlock
from hopline.workers.kinds.linked.features.features import hop_name
from hopline.workers.kinds.linked.features.steps import follow, is_steady
from hopline.workers.kinds.linked.features.sweep import can_sweep
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.tables.times import Times

VALUES_A_SECOND = 1e9
"""About what one core gets through. The other steps are counted in reads of one value."""
_BLOCK, _ROW, _GATHERED, _STORED = 120_000, 12, 1.2, 18
"""To begin a block, to find one of its rows, to gather a value, and to store one."""
_SORTED, _QUERY, _OUTPUT, _READ, _SWEPT = 70, 100, 5, 0.7, 20
"""In a hop: to sort a row, to answer a query, to give a value, to read one and to sweep one."""
_SAMPLE = 2048
_RUNS_A_QUERY = 40
_SPELLS = 30
"""Those of a hub's member."""

_Work = Iterator[tuple[str, float]]
"""A path, and some of its work."""


@dataclass(frozen=True)
class _Asked:
    """A sample of the rows that a block is computed for, and how many there are in one batch."""

    rows: Int32s
    cutoffs: Times
    count: float


class Cost:
    def __init__(self, tables: StoredTables, batch_rows: int) -> None:
        self._tables, self._batch_rows = tables, batch_rows
        self._rng = np.random.default_rng(0)

    def by_path(self, blocks: list[Block], cutoffs: Times) -> Counter[str]:
        """The work of each path, if the predicted rows have these cutoffs.

        The batch in the middle stands for all.
        """
        rows, size = self._tables.examples()[0], min(self._batch_rows, len(cutoffs))
        own = (len(rows) - size) // 2 + self._rng.permutation(size)[:_SAMPLE]
        asked, predict = _Asked(rows[own], cutoffs[own], size), self._tables.schema.predict
        work = Counter[str]()
        for block in blocks:
            found = [*self._of(block, predict, asked)]
            for path, reads in [*found, (found[0][0], _STORED * size * len(block.places))]:
                work[path] += round(reads * len(rows) / size)
        return work

    def _of(self, block: Block, path: str, asked: _Asked) -> _Work:
        schema, rows = self._tables.schema, asked.rows
        path = ".".join([path, *(schema.links[link].column for link in block.joins)])
        if isinstance(block, HopBlock):
            path = f"{path}.{hop_name(schema, block.link)}"
        yield path, _BLOCK
        yield path, _ROW * asked.count * (1 + len(block.joins))
        if not isinstance(block, HopBlock):
            yield path, _GATHERED * asked.count * len(block.places)
            return
        for link in block.joins:
            rows = follow(self._tables, link, rows, asked.cutoffs)
        if (there := rows >= 0).any():
            count = asked.count * there.mean()
            yield from self._of_hop(block, path, _Asked(rows[there], asked.cutoffs[there], count))

    def _of_hop(self, hop: HopBlock, path: str, asked: _Asked) -> _Work:
        members = self._tables.members(hop.link, asked.rows)
        starts, stops = members.bounds(asked.cutoffs).T
        moments = np.unique(asked.cutoffs, return_inverse=True)[1] * (not hop.timeless)
        # What each of the sample stands for, now that equal queries are answered once.
        lists = _weights(asked.rows.astype(np.int64), asked.count)
        queries = _weights(asked.rows * np.int64(_SAMPLE) + moments, asked.count).clip(min=lists)
        sizes = stops - starts
        yield path, _BLOCK * 2
        yield path, _SORTED * asked.count
        yield path, _QUERY * queries.sum() * (1 + len(hop.windows) + len(hop.summaries))
        yield path, _OUTPUT * queries.sum() * len(hop.places)
        sharing = queries / lists
        hubs = (sharing >= evaluate.SWEPT_QUERIES) & (sharing * sizes >= evaluate.SWEPT_PAIRS)
        for one in hop.summaries:
            width, listed = len(one.block.places), queries * sizes
            if is_steady(self._tables, one.block):
                listed = lists * sizes
                read = min(queries @ sizes, listed.sum() + _RUNS_A_QUERY * queries.sum())
            else:
                if can_sweep(self._tables, one):
                    listed = np.where(hubs, lists * sizes * _SPELLS, listed)
                    yield path, _SWEPT * listed[hubs].sum() * len(one.outputs)
                read = listed.sum()
            yield path, _READ * read * (width + 2)
            if total := listed.sum():
                drawn = self._rng.choice(len(sizes), min(_SAMPLE, int(total) + 1), p=listed / total)
                rows = members.rows[self._rng.integers(starts[drawn], stops[drawn])]
                inner = replace(asked, rows=rows, cutoffs=asked.cutoffs[drawn], count=total)
                yield from self._of(one.block, path, inner)


def _weights(keys: Int64s, count: float) -> Float64s:
    """For each of a sample of `count` keys, its part in the number of those that are distinct."""
    _, places, repeats = np.unique(keys, return_inverse=True, return_counts=True)
    others, rare = repeats[places] - 1.0, repeats[places] <= 3
    others[rare] = others[rare].mean() if rare.any() else 0  # which alone is mostly chance
    return np.asarray(count / len(keys) / (1 + others * max(count / len(keys), 1)))
