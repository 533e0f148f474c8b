"""One row for each group: its nodes' rows pooled, and beside that the same for each subgroup."""

from functools import partial

import numpy as np

from hopline.specs.model import Pooling
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import MAX_BLOCK_ROWS, create_panels, panel_width
from hopline.storage.graphs.graph import Groups
from hopline.workers.propagate.joining import join
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need


def pooling_bytes(groups: int, nodes: int, columns: int) -> int:
    """One task: a panel of all the groups in float64 with its counts, and a sorted chunk."""
    return (14 * groups + 32 * min(nodes, MAX_BLOCK_ROWS)) * (panel_width(columns) + 1)


def pool(
    context: Context, source: Array, groups: Groups, subgroups: list[str], how: Pooling, key: str
) -> Array:
    """A group with no node in one of `subgroups` has zeros there. Missing values are left out."""
    count, columns = len(groups.ids), source.shape[1]
    places = [None, *(groups.parts.index(p) if p in groups.parts else -2 for p in subgroups)]
    pooled = [create_panels(source.files, f"{key}/{n}", count, columns) for n in range(len(places))]
    tasks = [
        partial(_pool_panel, source, groups, place, how, target, panel)
        for place, target in zip(places, pooled, strict=True)
        for panel in range(source.grid[1])
    ]
    context.here().run("Pooling", tasks, Need(pooling_bytes(count, *source.shape)))
    if not subgroups:
        return pooled[0]
    joined = create_panels(source.files, f"{key}/joined", count, columns * len(pooled))
    join(context, pooled, joined)
    return joined


def _pool_panel(
    source: Array, groups: Groups, subgroup: int | None, how: Pooling, target: Array, panel: int
) -> None:
    combine, start = (np.maximum, -np.inf) if how == "max" else (np.add, 0.0)
    totals = np.full((target.shape[0], source.chunks[1]), start)
    present, sizes = np.zeros(totals.shape, np.int32), np.zeros(len(totals))
    for block in range(source.grid[0]):
        checkpoint()
        span = source.span(block)
        owners = groups.of_node[span]
        wanted = owners >= 0
        if subgroup is not None:
            wanted &= groups.part_of_node[span] == subgroup
        rows = np.flatnonzero(wanted)
        rows = rows[np.argsort(owners[rows], kind="stable")]
        found, starts, counts = np.unique(owners[rows], return_index=True, return_counts=True)
        if len(found):
            values = source.read_chunk((block, panel))[rows].astype(np.float64)
            missing = np.isnan(values)
            values[missing] = start
            present[found] += np.add.reduceat(~missing, starts, dtype=np.int32)
            totals[found] = combine(totals[found], combine.reduceat(values, starts))
            sizes[found] += counts
    totals[present == 0] = np.nan
    if how == "mean":
        totals /= present
    totals[sizes == 0] = 0
    for block in range(target.grid[0]):
        target.write_chunk((block, panel), totals[target.span(block)])
