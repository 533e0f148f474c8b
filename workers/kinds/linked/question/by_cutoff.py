"""For the report: how many examples each cutoff has, and what their labels come to."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hopline._arrays import Float64s
from hopline.specs.times import format_moment
from hopline.storage.graphs.graph import Split
from hopline.storage.graphs.question import Answer
from hopline.workers.kinds.linked.question.examples import Examples

MOST_ROWS = 50
"""Of one split. Where it has more cutoffs, a row has several."""


def by_cutoff(answer: Answer, examples: Examples) -> Iterator[dict[str, Any]]:
    times, splits = examples.cutoffs.times, examples.cutoffs.split
    counts = np.bincount(examples.places, minlength=len(times))
    sums = {
        name: np.bincount(examples.places, values[examples.nodes.labels], len(times))
        for name, values in _class_values(answer, examples).items()
    }
    for split in [*Split][1:]:
        own = np.flatnonzero(splits == split)
        for places in np.array_split(own, min(len(own), MOST_ROWS)):
            count = int(counts[places].sum())
            yield {
                "from": format_moment(int(times[places[0]])),
                "to": format_moment(int(times[places[-1]])),
                "split": split.name.lower(),
                "examples": count,
            } | {
                name: float(x[places].sum() / count) if count else None for name, x in sums.items()
            }


def _class_values(answer: Answer, examples: Examples) -> dict[str, Float64s]:
    """What each class adds to a mean, by the name of that mean."""
    if answer == "truth":
        return {"share_true": np.array([0.0, 1.0])}
    if answer in ("number", "list"):
        return {"mean": examples.nodes.classes.numbers[:, 0].astype(np.float64)}
    return {}
