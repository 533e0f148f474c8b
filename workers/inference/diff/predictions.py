"""How two versions' predictions differ: node by node, and in their distribution."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from hopline._arrays import AnyArray
from hopline.storage.models.model import Model
from hopline.workers.inference.diff.stability import decile_shares, sample_rows, stability_index
from hopline.workers.models.predictions.base import all_flipped
from hopline.workers.models.tasks import predictions_of
from hopline.workers.runtime.cancellation import checkpoint

_MOST_LABELS = 100


class Version:
    """One version's predictions, with a sample of them."""

    def __init__(self, model: Model) -> None:
        self.model, self.manifest, self.ids = model, model.manifest, model.ids()
        self.predictions = predictions_of(model)
        self.width = self.predictions.array.shape[1]

    @cached_property
    def sample(self) -> AnyArray:
        rows, most = sample_rows(self.manifest.nodes), max((1 << 21) // self.width, 1000)
        return self.predictions.array.read_rows(rows[:: -(-len(rows) // most) or 1])


def common_and_flipped(old: Version, new: Version) -> tuple[int, int]:
    """How many nodes both versions have, and for how many of those the answer changed."""
    before, after = old.predictions, new.predictions
    same_task = old.manifest.task == new.manifest.task
    differs = before.flip_test(after, old.sample) if same_task else all_flipped
    rows = before.rows_to_compare(after)
    common, flipped = before.array.shape[0] - len(rows), 0
    step = max((1 << 20) // max(old.width, new.width, 8), 1)
    # Mapping patched chunks pays only if they are read more than once.
    old_rows, new_rows = (
        x.read if len(rows) > step else x.array.read_rows for x in (before, after)
    )
    for start in range(0, len(rows), step):
        checkpoint()
        some = np.asarray(rows[start : start + step])
        places = np.concatenate([*map(new.ids.find, old.ids.batches(some))])
        kept = places >= 0
        common += int(kept.sum())
        flipped += int(differs(old_rows(some[kept]), new_rows(places[kept])).sum())
    return common, flipped


def compare_scores(old: Version, new: Version) -> dict[str, Any] | None:
    """The distribution of one number for each node. None where the two have no such number."""
    if old.manifest.task != new.manifest.task:
        return None
    positive = new.manifest.positive
    shared = positive if positive in old.manifest.classes else None
    names, scores = zip(*(x.predictions.scores(x.sample, shared) for x in (old, new)), strict=True)
    before, after = (
        {"mean": float(one.mean()), "quantiles": np.quantile(one, np.arange(11) / 10).tolist()}
        for one in scores
    )
    drift = stability_index(*decile_shares(*scores))
    return {"of": names[0], "drift": drift, "old": before, "new": after}


def compare_labels(old: Version, new: Version) -> list[dict[str, Any]]:
    """The share of the nodes that get each label, most frequent first."""
    before, after = (one.predictions.shares(one.sample) for one in (old, new))
    return [
        {"label": label, "old": before.get(label, 0.0), "new": after.get(label, 0.0)}
        for label, _ in (Counter(before) + Counter(after)).most_common(_MOST_LABELS)
    ]
