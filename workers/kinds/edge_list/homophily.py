"""How alike the labels at the two ends of an edge are.

Every edge between two different labelled nodes counts once, whatever its weight or their splits.
Chance is the same measure with the edges' ends paired at random.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hopline._arrays import Int32s
from hopline.storage.graphs.graph import UNLABELLED, Graph
from hopline.workers.ingest.labels.distinct import distinct_labels
from hopline.workers.models.tasks import TASKS
from hopline.workers.models.tasks.likeness import RUN_VALUES
from hopline.workers.runtime.context import Context


def homophily(context: Context, graph: Graph, task: str | None) -> dict[str, Any]:
    """`task` is None where the nodes have no labels."""
    found: dict[str, Any] = dict.fromkeys(["edge_homophily", "chance_homophily", "homophily_is"])
    if task is None:
        return found
    likeness = TASKS[task].likeness(distinct_labels(graph))
    labels = np.where(np.append(likeness.stated, False)[graph.labels()], graph.labels(), UNLABELLED)
    total, ends = 0.0, np.zeros(len(likeness.stated))
    for targets, sources in _edges(context, graph, max(RUN_VALUES // likeness.width, 1)):
        first, second = labels[targets], labels[sources]
        kept = (first != UNLABELLED) & (second != UNLABELLED) & (targets != sources)
        first, second = first[kept], second[kept]
        total += likeness.total(first, second)
        for end in (first, second):
            ends += np.bincount(end, minlength=len(ends))
    if not ends.any():
        return found
    measured, chance = likeness.finish(2 * total / float(ends.sum()), ends / ends.sum())
    return dict(zip(found, (measured, chance, likeness.measure), strict=True))


def _edges(context: Context, graph: Graph, run: int) -> Iterator[tuple[Int32s, Int32s]]:
    adjacency = graph.adjacency("in")
    everyone, firsts = adjacency.indptr(), adjacency.bounds[:-1]
    context.progress.start("Measuring homophily", len(firsts))
    for block, first in enumerate(firsts):
        indptr, indices, _ = adjacency.block(block, everyone)
        rows = np.arange(first, adjacency.bounds[block + 1], dtype=np.int32)
        for start in range(0, len(indices), run):
            lengths = np.diff(indptr.clip(start, start + run))
            yield np.repeat(rows, lengths), indices[start : start + run]
        context.progress.advance()
