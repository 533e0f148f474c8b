"""The models that `auto` tries on linked tables, with windows that suit the tables' pace."""

from dataclasses import replace

import numpy as np

from hopline.specs.times import duration_microseconds
from hopline.storage.graphs.graph import Graph, Split
from hopline.workers.kinds.linked.ingest.converting import slices
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.models.auto.candidates import (
    LINEAR_ON_STATISTICS,
    STATISTICS,
    TREES,
    Candidate,
    labelled,
    other_trees,
)

LADDER = ["1h", "6h", "1d", "7d", "30d", "90d", "365d", "1825d"]
_WINDOWS = 3


def _windowed(trees: Candidate, windows: list[str]) -> Candidate:
    return replace(trees.having(leaves=6), propagation={**trees.propagation, "window": windows})


def auto_candidates(graph: Graph) -> list[Candidate]:
    """All read statistics, so that they share few feature sets."""
    timed = graph.manifest.timed
    linear, trees = (Candidate(name, STATISTICS | {"hops": 1}) for name in ("sgc", "trees"))
    windows = suited_windows(graph)
    return [
        linear.always(),
        trees.always(),
        TREES.always(),
        *(_windowed(one, windows) for one in (TREES, trees) if windows),
        LINEAR_ON_STATISTICS,
        *([] if timed else [labelled(linear).after(), labelled(trees).after()]),
        *other_trees(TREES),
        *other_trees(trees),
    ]


def suited_windows(graph: Graph) -> list[str]:
    """The longest few that hold some of the rows that hops reach, and at most half of them.

    Ages are taken at the cutoff of the last training row, and no later row is counted.
    """
    tables = StoredTables.of(graph)
    schema, cutoffs = tables.schema, tables.examples()[1]
    training = cutoffs[graph.split() == Split.TRAIN] if graph.manifest.has_split else cutoffs
    cutoff = int(training.max() if len(training) else cutoffs.min())
    starts = [cutoff - duration_microseconds(window) for window in LADDER]
    seen, within = 0, np.zeros(len(LADDER), np.int64)
    for name, table in schema.tables.items():
        if table.timed and schema.links_from(name) and name != schema.predict:
            times = tables.load(f"{tables.stored.table(name)}/times")
            for known in (table.known(times[span]) for span in slices(len(times))):
                early = known[known <= cutoff]
                seen += len(early)
                within += [np.count_nonzero(early > start) for start in starts]
    suited = [window for window, rows in zip(LADDER, within, strict=True) if 0 < rows <= seen / 2]
    return suited[-_WINDOWS:]
