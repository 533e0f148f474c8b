"""Rules that need no model, measured on a question's test examples."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float64s
from hopline.storage.graphs.graph import Graph, Split
from hopline.storage.manifests import ModelManifest
from hopline.workers.kinds.linked.ingest.measures import as_numbers
from hopline.workers.kinds.linked.question.formulas import Asker
from hopline.workers.kinds.linked.question.outcomes import measured
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.models.tasks import TASKS
from hopline.workers.tables.arrow import from_numpy, from_texts, integers

_PERIODS = {"last_period": 1, "last_4_periods": 4}
"""Each answers with the mean of the target over so many horizons before the cutoff."""
_MOST_VALUES = 1 << 20
_LEAST_CHANCE = 1e-6


def with_baselines(graph: Graph, model: ModelManifest) -> ModelManifest:
    """`model` was fitted to the examples of `graph`. A large test split is thinned."""
    examples, asker, test = graph.as_labelled(), Asker.of(graph), model.metrics["test"]
    split, codes, classes = examples.split(), examples.labels(), examples.class_array()
    rows = np.flatnonzero(split == Split.TEST)
    rows = rows[:: len(rows) * len(model.classes) // _MOST_VALUES + 1]
    entities, cutoffs = StoredTables.of(examples).examples()
    entities, cutoffs = entities[rows], cutoffs[rows]
    training = codes[split == Split.TRAIN][: _MOST_VALUES // len(model.classes)]
    usual = np.nanmean(_as_values(model, classes.take(from_numpy(training))), 0)
    labels, periods, found = classes.take(from_numpy(codes[rows])), [], dict(test.baselines)
    for back in range(1, max(_PERIODS.values()) + 1):
        values = _as_values(model, asker.labels(entities, cutoffs - back * asker.horizon))
        periods.append(np.where(np.isnan(values), usual, values))
    guesses = {name: np.mean(periods[:n], 0).astype(np.float32) for name, n in _PERIODS.items()}
    uncut = model.model_copy(update={"threshold": None})

    def scores_in(first: str, last: str) -> dict[str, float | None]:
        """Of each rule, on the examples of those cutoffs."""
        start, end = np.array([first, last], "datetime64[us]").astype(np.int64)
        if not len(own := np.flatnonzero((cutoffs >= start) & (cutoffs <= end))):
            return {}
        true = labels.take(from_numpy(own))
        return {
            name: measured(uncut, true, x[own]).get(model.metric) for name, x in guesses.items()
        }

    found |= {name: dict(measured(uncut, labels, values)) for name, values in guesses.items()}
    by_period = [one | {"baselines": scores_in(one["from"], one["to"])} for one in test.periods]
    metric = "roc_auc" if "roc_auc" in test.figures else model.metric
    scores = {name: score for name, x in found.items() if (score := x.get(metric)) is not None}
    best, warnings = max(scores, key=scores.__getitem__, default=None), [*model.warnings]
    if best and test.figures[metric] <= scores[best]:
        warnings.append(
            f"The model doesn't beat the baseline {best}: on the test split its {metric} is "
            f"{test.figures[metric]:.3f}, against {scores[best]:.3f}."
        )
    test = test.model_copy(update={"baselines": found, "periods": by_period})
    metrics = model.metrics | {"test": test}
    return model.model_copy(update={"metrics": metrics, "warnings": warnings})


def _as_values(model: ModelManifest, labels: pa.Array) -> Float64s:
    """What a model that is sure of these labels would give. NaN for a null or an unknown class."""
    if TASKS[model.task].numeric:
        return as_numbers(labels.cast(pa.float64()), "A label")[:, None]
    places = integers(pc.index_in(labels.cast(pa.large_string()), from_texts(model.classes)), -1)
    sure = np.maximum(places[:, None] == np.arange(len(model.classes)), _LEAST_CHANCE)
    return np.where(places[:, None] < 0, np.nan, sure)
