"""The entities' own path features, which the trees read beside the signals of the filters."""

from dataclasses import replace
from functools import partial

import numpy as np

from hopline._arrays import Int32s
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import create_panels
from hopline.workers.inference.lists.backtests import AskedEdges
from hopline.workers.kinds.linked.features.evaluate import WORK_BYTES, Evaluator
from hopline.workers.kinds.linked.features.rows import plan_features
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.models.ranking.schedule import Period
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need

OWN_FEATURES = PropagationSpec(hops=1, max_features=16)
"""They are the same for all of an entity's candidates, so a few will do."""
FEATURE_BYTES = 2 * (1 + OWN_FEATURES.hops) * WORK_BYTES


def with_features(
    context: Context,
    stored: AskedEdges,
    spec: PropagationSpec,
    periods: dict[int, Period],
    scratch: str,
) -> dict[int, Period]:
    """By cutoff. Only a period's own sources are computed."""
    width, found, tasks = plan_features(stored.graph, spec).selection.width, {}, []
    for cutoff, period in periods.items():
        key = f"{scratch}/features/{cutoff}"
        target = create_panels(context.store.files, key, stored.counts.sources, width)
        found[cutoff] = replace(period, extra=target)
        fill = partial(_fill, stored, spec, cutoff, period.sources, target)
        runs = np.array_split(np.arange(target.grid[0]), context.cluster.threads)
        tasks += [partial(fill, run.tolist()) for run in runs if len(run)]
    context.run("Following paths", tasks, Need(FEATURE_BYTES))
    return found


def _fill(
    stored: AskedEdges,
    spec: PropagationSpec,
    cutoff: int,
    sources: Int32s | None,
    target: Array,
    blocks: list[int],
) -> None:
    evaluator, entities = Evaluator(StoredTables.of(stored.graph)), stored.entities()
    plan = plan_features(stored.graph, spec)
    for block in blocks:
        span = target.span(block)
        own = np.arange(span.start, span.stop)
        values = np.zeros((len(own), target.shape[1]), np.float32)
        if len(own := own if sources is None else own[np.isin(own, sources)]):
            cutoffs = np.full(len(own), cutoff)
            values[own - span.start] = plan.compute(evaluator, entities[own], cutoffs)
        target.write_block(block, values)
