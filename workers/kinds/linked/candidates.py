"""The models that `auto` tries on linked tables."""

from dataclasses import replace

from hopline.storage.graphs.graph import Graph
from hopline.workers.kinds.linked.features.windows import suited_windows
from hopline.workers.models.auto.candidates import (
    LINEAR_ON_STATISTICS,
    STATISTICS,
    TREES,
    Candidate,
    labelled,
    other_trees,
)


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
