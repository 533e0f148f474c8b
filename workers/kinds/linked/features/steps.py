"""What a cutoff changes about the steps of a path."""

from collections.abc import Iterator

import numpy as np

from hopline._arrays import Int32s, Int64s, slices
from hopline.workers.kinds.linked.features.blocks import Block, HopBlock
from hopline.workers.kinds.linked.stored import Tables
from hopline.workers.kinds.linked.versions.reading import version_at
from hopline.workers.tables.times import Times


def is_steady(tables: Tables, block: Block) -> bool:
    """Whether a row that is seen has the same features at every cutoff, but for its age."""
    if any(map(tables.leads_later, block.joins)) or meets_versions(tables, block):
        return False
    return block.timeless if isinstance(block, HopBlock) else True


def meets_versions(tables: Tables, block: Block) -> bool:
    """Whether its joins or its hops enter a table whose rows have changed over time."""
    joined = (tables.schema.links[link].target for link in block.joins)
    return any(map(tables.past, joined)) or (
        isinstance(block, HopBlock) and hops_to_versions(tables, block)
    )


def hops_to_versions(tables: Tables, hop: HopBlock) -> bool:
    inner = (meets_versions(tables, one.block) for one in hop.summaries)
    return bool(tables.past(tables.schema.links[hop.link].table)) or any(inner)


def follow(tables: Tables, link: int, rows: Int32s, cutoffs: Times) -> Int32s:
    """A link to a row that is later than the cutoff counts as empty."""
    name = tables.schema.links[link].target
    targets = version_at(tables, name, tables.targets(link, rows), cutoffs)
    if (target := tables.schema.tables[name]).timed:
        targets[target.joinable(tables.times(name, targets)) > cutoffs] = -1
    return targets


def listed(starts: Int64s, stops: Int64s, most: int) -> Iterator[tuple[Int64s, Int64s]]:
    """Every place in some lists, `most` at a time: the number of its list, and the place."""
    ends = np.cumsum(stops - starts)
    for span in slices(int(ends.max(initial=0)), most):
        numbers = np.arange(span.start, span.stop)
        lists = ends.searchsorted(numbers, "right")
        yield lists, numbers + stops[lists] - ends[lists]
