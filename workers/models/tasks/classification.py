"""One class for each node: a softmax, and the cross-entropy."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline._arrays import AnyArray, Float32s, Float64s, Int32s, Mask
from hopline.errors import InputError
from hopline.storage.graphs.graph import ITEM_SEPARATOR
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.training import SplitMetrics
from hopline.workers.models.evaluation import metrics
from hopline.workers.models.predictions.decoders import LEAST_LOGIT, ClassDecoder
from hopline.workers.models.tasks.base import (
    Baseline,
    Calibration,
    Derivatives,
    Evidence,
    Task,
    check_count,
)
from hopline.workers.models.tasks.likeness import Likeness
from hopline.workers.models.tasks.positive import RANKING_METRICS, PositiveClass
from hopline.workers.models.tasks.thresholds import Cuts, choose_threshold
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.spellings import KnownNames

if TYPE_CHECKING:
    from torch import Tensor

MOST_CONFUSED = 200
"""With more classes, the metrics have no confusion matrix."""
THRESHOLD_SHARE, THRESHOLD_POSITIVES = 0.1, 20
"""A class gets a threshold under that share of training, if validation has so many of it."""


class Classification(Task):
    """The classes are those of the training nodes, so that no other label can change the model.

    A target is a place among them. Classes that training never saw come after those.
    """

    options = frozenset({"class_weights", "correct_and_smooth", "positive", "metric", "threshold"})
    stratified = True
    decoder = ClassDecoder
    likeness = Likeness

    @staticmethod
    def baseline(manifest: ModelManifest) -> Baseline:
        val, constant = manifest.metrics["val"], "always the commonest class"
        if "roc_auc" in val.figures and (len(manifest.classes) == 2 or _trades_accuracy(manifest)):
            return Baseline("roc_auc", constant, 0.5)
        if _trades_accuracy(manifest):
            return Baseline("accuracy", "a guess", 1 / len(manifest.classes))
        return Baseline("accuracy", constant, _commonest(val))

    @staticmethod
    def advice(manifest: ModelManifest) -> str | None:
        val = manifest.metrics["val"]
        accuracy = val.figures["accuracy"]
        if _trades_accuracy(manifest) or accuracy > _commonest(val):
            return None
        return (
            "The model ranks better than a guess, but its labels are no more accurate than the "
            f"commonest class: {accuracy:.3f} on the validation split, against "
            f"{_commonest(val):.3f}. Give --threshold f1, or act on the ranking with hopline top."
        )

    def check_labels(self, labelled: int) -> None:
        from hopline.workers.ingest.column_warnings import are_amounts  # slow to load for lookups

        if are_amounts(self._labels.text, labelled):
            raise InputError(
                f"The {labelled:,} labels are {len(self._labels):,} different numbers, so they "
                "look like amounts and not like classes. Give --task regression."
            )

    def prepare(self, train: Int32s, outputs: list[str] | None) -> None:
        labels, spec = self._labels.text, self._spec
        self.outputs = outputs or _classes(labels, train)
        self._places: Int32s = KnownNames(self.outputs).places(labels).astype(np.int32)
        unseen = self._places < 0
        self._places[unseen] = len(self.outputs) + np.arange(unseen.sum())
        self._unseen = labels.filter(from_numpy(unseen))
        self.metric = spec.metric or ("roc_auc" if len(self.outputs) == 2 else "accuracy")
        self._positive = PositiveClass.choose(spec, self.outputs, self.targets(train))
        self.positive = self._positive.name if self._positive else None
        self._weights = None
        if spec.class_weights == "balanced" and outputs is None:
            self._weights = len(train) / (len(self.outputs) * np.bincount(self.targets(train)))

    def targets(self, labels: Int32s) -> Int32s:
        return self._places[labels]

    @property
    def plain_outputs(self) -> int:
        return 1

    def tree_objective(self) -> dict[str, Any]:
        if len(self.outputs) == 2:
            return {"objective": "binary"}
        return {"objective": "multiclass", "num_class": len(self.outputs)}

    def example_weights(self, targets: Int32s) -> Float32s:
        return super().example_weights(targets) if self._weights is None else self._weigh(targets)

    def learnable(self, targets: Int32s) -> Mask:
        return targets < len(self.outputs)

    def losses(self, logits: Float32s, targets: Int32s) -> Float32s:
        shifted = np.array(logits.T, order="C")
        shifted -= shifted.max(0)
        chosen = shifted[targets, np.arange(len(targets))]
        np.exp(np.maximum(shifted, LEAST_LOGIT, out=shifted), out=shifted)
        losses: Float32s = np.log(shifted.sum(0)) - chosen
        return losses if self._weights is None else losses * self._weigh(targets)

    def tensor_losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        losses = -logits.log_softmax(1).gather(1, targets.long()[:, None])[:, 0]
        if self._weights is None:
            return losses
        return losses * logits.new_tensor(self._weights)[targets.long()]

    def derivatives(self, logits: Float32s, targets: Int32s) -> Derivatives:
        true = targets, np.arange(len(targets))
        logits -= logits.max(0)
        chosen = logits[true]
        p = np.exp(np.maximum(logits, LEAST_LOGIT, out=logits), out=logits)
        # The true class's p - 1 is minus the sum of the others, which keeps its digits near p = 1.
        own = p[true]
        p[true] = 0
        others = p.sum(0)
        p[true] = -others
        p /= own + others
        losses, second = np.log(own + others) - chosen, np.abs(p) - p * p
        if self._weights is not None:
            weights = self._weigh(targets)
            losses, p, second = losses * weights, p * weights, second * weights
        return Derivatives(float(losses.sum(dtype=np.float64)), p, second.sum(1))

    def first_bias(self, targets: Int32s) -> Float64s:
        logs = np.log(np.bincount(targets) * (1.0 if self._weights is None else self._weights))
        return np.asarray(logs - logs.mean())

    def constant_logits(self, train: Int32s) -> Float64s:
        count = len(self.outputs)
        return np.asarray(np.log(np.bincount(train, minlength=count)[:count] + 0.5))

    def default_threshold(self, train: Int32s, val: Int32s) -> str | None:
        """The likeliest class is hardly ever a rare one, so that nothing would be flagged."""
        if not self._positive:
            return None
        place = self._positive.place
        is_rare = np.count_nonzero(train == place) < THRESHOLD_SHARE * len(train)
        return "f1" if is_rare and np.count_nonzero(val == place) >= THRESHOLD_POSITIVES else None

    def example_metrics(self, logits: Float32s, targets: Int32s) -> Float64s:
        """Each example's class, and the likeliest. With a positive class, also its log odds and
        the likeliest of the others."""
        columns: list[AnyArray] = [targets, logits.argmax(1)]
        if self._positive:
            columns += [self._positive.log_odds(logits), self._positive.likeliest_other(logits)]
        return np.stack(columns, 1, dtype=np.float64)

    def score(self, example_metrics: Float64s) -> float:
        """Examples that are all positive, or all negative, can't be ranked and go by accuracy."""
        targets, predicted = example_metrics[:, :2].T.astype(np.intp)
        if self._positive and np.ptp((positive := targets == self._positive.place).view(np.int8)):
            log_odds, others = example_metrics[:, 2:].T
            if self.metric in RANKING_METRICS:
                return metrics.ranking(positive, log_odds)[self.metric]
            if (rule := self._spec.threshold) is not None:
                flagged = _flagged(rule, positive, log_odds)
                predicted = np.where(flagged, self._positive.place, others).astype(np.intp)
        if self.metric == "macro_f1":
            return metrics.macro_f1(*self._counts(targets, predicted))
        weighs = self._weights is not None and not self.metric_given
        weights = np.asarray(self._weights)[targets] if weighs else None
        return float(np.average(targets == predicted, weights=weights))

    def calibrate(self, logits: Float32s, targets: Int32s, scale: bool) -> Calibration:
        found = super().calibrate(logits, targets, scale)
        if self._positive is None or (rule := self._spec.threshold) is None:
            return found
        place = self._positive.place
        p = ClassDecoder(self.outputs).activate(logits / found.temperature)[:, place]
        return replace(found, threshold=choose_threshold(rule, targets == place, p))

    def evidence(self, logits: Float32s, targets: Int32s, threshold: float | None) -> Evidence:
        if self._positive is None:
            return {"targets": targets, "predicted": logits.argmax(1).astype(np.int32)}
        decoder = ClassDecoder(self.outputs, threshold, positive=self.positive)
        values = decoder.activate(logits)
        return {
            "targets": targets,
            "predicted": decoder.chosen(values).astype(np.int32),
            "log_odds": self._positive.log_odds(logits),
            "probability": values[:, self._positive.place].copy(),
        }

    def metrics(self, evidence: Evidence) -> dict[str, Any]:
        targets, predicted = evidence["targets"], evidence["predicted"]
        hits, true, claimed = self._counts(targets, predicted)
        size, count, right = len(hits), len(self.outputs), int(hits.sum())
        found: dict[str, Any] = {
            "accuracy": right / len(targets),
            "macro_f1": metrics.macro_f1(hits, true, claimed),
        }
        intervals = {"accuracy": metrics.share_interval(right, len(targets))}
        if self._positive:
            found |= self._positive.metrics(targets, evidence["log_odds"], evidence["probability"])
            intervals |= found.get("intervals", {})
        if self._positive and self._spec.threshold is not None:
            own = int(hits[self._positive.place])
            for name, totals in {"precision": claimed, "recall": true}.items():
                total = int(totals[self._positive.place])
                found[name] = own / max(total, 1)
                intervals[name] = metrics.share_interval(own, total) if total else [0.0, 1.0]
        found["intervals"] = intervals
        found["per_class"] = metrics.per_class(self.outputs, hits, true, claimed)
        shown = np.flatnonzero((np.arange(size) < count) | (true > 0))
        if len(shown) <= MOST_CONFUSED:
            cells = np.searchsorted(shown, targets) * len(shown) + predicted
            counts = np.bincount(cells, minlength=len(shown) ** 2).reshape(len(shown), -1)
            names = self.outputs + self._unseen.take(from_numpy(shown[count:] - count)).to_pylist()
            found["confusion_matrix"] = {"labels": names, "counts": counts.tolist()}
        return {"score": found.get(self.metric, found["accuracy"])} | found

    def _counts(self, targets: AnyArray, predicted: AnyArray) -> list[NDArray[np.intp]]:
        """For each class: the examples rightly given it, those that have it, and all given it."""
        size, hits = len(self.outputs) + len(self._unseen), targets[targets == predicted]
        return [np.bincount(codes, minlength=size) for codes in (hits, targets, predicted)]

    def _weigh(self, targets: Int32s) -> Float32s:
        return np.asarray(self._weights, np.float32)[targets]


def _commonest(val: SplitMetrics) -> float:
    return max(label.nodes for label in val.per_class.values()) / val.nodes


def _trades_accuracy(manifest: ModelManifest) -> bool:
    """Whether the user has given accuracy up, for the sake of a rare class."""
    return manifest.threshold is not None or manifest.options.get("class_weights") == "balanced"


def _flagged(rule: float | str, positive: Mask, log_odds: Float64s) -> Mask:
    """What --threshold would flag, before calibration. A rule that can't be met does its best."""
    p = (1 / (1 + np.exp(-np.maximum(log_odds, LEAST_LOGIT)))).astype(np.float32)
    if isinstance(rule, str):
        cuts = Cuts.of(positive, p)
        return np.asarray(p >= cuts.thresholds[cuts.best(rule)])
    return np.asarray(p >= rule)


def _classes(labels: pa.Array, train: Int32s) -> list[str]:
    seen = labels.take(from_numpy(np.flatnonzero(np.bincount(train))))
    if pc.any(pc.match_substring(seen, ITEM_SEPARATOR)).as_py():
        raise InputError(
            "The labels are lists. Give --task multilabel, or --task regression for vectors."
        )
    if len(seen) == 1:
        raise InputError(
            "The training nodes all have one label. Label nodes of at least two classes, or check "
            "--label-column."
        )
    check_count(len(seen), "different labels")
    return list(seen.to_pylist())
