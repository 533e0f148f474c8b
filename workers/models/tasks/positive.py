"""One class against all the others: how well it is ranked, and where a threshold cuts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Float32s, Int32s, Mask
from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.workers.models.evaluation import metrics
from hopline.workers.models.predictions.decoders import LEAST_LOGIT
from hopline.workers.models.tasks.thresholds import Cuts
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import list_names
from hopline.workers.tables.spellings import KnownNames

RANKING_METRICS = ("roc_auc", "pr_auc")
RARE_SHARE = 0.4
"""Of two classes, one that has less than this share of the training nodes is the positive one."""
CURVE_POINTS = 25
"""A curve has up to so many points at even steps of recall, and as many at even steps of the
logarithm of the number flagged."""


@dataclass(frozen=True)
class PositiveClass:
    name: str
    place: int
    """Among the model's classes."""

    @classmethod
    def choose(cls, spec: ModelSpec, classes: list[str], train: Int32s) -> Self | None:
        """Of more than two classes, none is positive unless it is named."""
        if spec.positive is not None:
            place = _place_of(spec.positive, classes)
            return cls(classes[place], place)
        if len(classes) == 2:
            first, second = np.bincount(train, minlength=2)[:2]
            place = 0 if first < RARE_SHARE * (first + second) else 1
            return cls(classes[place], place)
        if spec.threshold is not None or spec.metric in RANKING_METRICS:
            option = f"--metric {spec.metric}" if spec.threshold is None else "--threshold"
            raise InputError(
                f"{option} is about one class, and there are {len(classes):,}. Name it with "
                f"--positive: one of {list_names(classes)}."
            )
        return None

    def log_odds(self, logits: Float32s) -> Float32s:
        """These rank the examples as the probabilities do, and keep their digits near 1."""
        others = np.delete(logits, self.place, 1)
        greatest = others.max(1)
        rest = np.exp(np.maximum(others - greatest[:, None], LEAST_LOGIT)).sum(1)
        return np.asarray(logits[:, self.place] - greatest - np.log(rest))

    def likeliest_other(self, logits: Float32s) -> NDArray[np.intp]:
        best = np.delete(logits, self.place, 1).argmax(1)
        return np.asarray(best + (best >= self.place))

    def metrics(
        self, targets: Int32s, log_odds: Float32s, probabilities: Float32s
    ) -> dict[str, Any]:
        """There are none unless some of the examples are positive, and some are not."""
        positive = targets == self.place
        if positive.all() or not positive.any():
            return {}
        ranking, cuts = metrics.ranking(positive, log_odds), Cuts.of(positive, probabilities)
        return ranking | {
            "precision_top_1_percent": _precision_at_top(cuts, 0.01),
            "positive_class": self.name,
            "intervals": {"roc_auc": metrics.auc_interval(ranking["roc_auc"], positive)},
            "pr_curve": _precision_recall_curve(cuts),
            "calibration": _calibration_by_decile(positive, probabilities),
        }


def _place_of(name: str, classes: list[str]) -> int:
    """1.0 finds the class 1, and True the class true, as labels are spelt by their file's type."""
    place = int(KnownNames(classes).places(from_texts([name]))[0])
    if place >= 0:
        return place
    alike = [at for at, other in enumerate(classes) if other.lower() == name.lower()]
    if name.lower() in ("true", "false") and len(alike) == 1:
        return alike[0]
    raise InputError(
        f"No training node has the label {quote(name)}. Give --positive one of "
        f"{list_names(classes)}."
    )


def _precision_recall_curve(cuts: Cuts) -> list[dict[str, Any]]:
    by_recall = cuts.recall.searchsorted(np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS)
    by_count = cuts.flagged.searchsorted(np.geomspace(1, cuts.flagged[-1], CURVE_POINTS).round())
    places = np.union1d(by_recall, by_count)
    columns = {
        "threshold": cuts.thresholds[places].tolist(),
        "precision": cuts.precision[places].tolist(),
        "recall": cuts.recall[places].tolist(),
        "flagged": cuts.flagged[places].tolist(),
    }
    return [dict(zip(columns, point, strict=True)) for point in zip(*columns.values(), strict=True)]


def _precision_at_top(cuts: Cuts, share: float) -> float:
    """Among that share of the examples, rounded up. Ties at the edge count in proportion."""
    count = np.ceil(share * cuts.flagged[-1])
    return float(np.interp(count, np.append(0, cuts.flagged), np.append(0, cuts.hits)) / count)


def _calibration_by_decile(positive: Mask, probabilities: Float32s) -> list[dict[str, Any]]:
    """For each tenth of the examples, by rising probability: what was predicted, and what came.

    Equal probabilities stay together, so there may be fewer than ten.
    """
    edges = np.quantile(probabilities, np.arange(1, 10) / 10, method="inverted_cdf")
    deciles = edges.searchsorted(probabilities)
    sums = (np.bincount(deciles, weights).tolist() for weights in (None, probabilities, positive))
    return [
        {"nodes": nodes, "predicted": predicted / nodes, "observed": observed / nodes}
        for nodes, predicted, observed in zip(*sums, strict=True)
        if nodes
    ]
