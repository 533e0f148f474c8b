"""One class for each node: a softmax, and the cross-entropy."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline.errors import InputError
from hopline.storage.graphs import ITEM_SEPARATOR
from hopline.workers.graphs.suspects import are_amounts
from hopline.workers.models import metrics
from hopline.workers.models.decoders import LEAST_LOGIT
from hopline.workers.models.tasks.base import (
    Codes,
    Derivatives,
    Evidence,
    Logits,
    Metrics,
    Task,
    check_count,
)
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.spellings import KnownNames

if TYPE_CHECKING:
    from torch import Tensor

MOST_CONFUSED = 200
"""With more classes, the metrics have no confusion matrix."""


class Classification(Task):
    """The classes are those of the training nodes, so that no other label can change the model.

    A target is a place among them. Classes that training never saw come after those.
    """

    options = frozenset({"class_weights", "correct_and_smooth"})
    stratified = True

    def check_labels(self, labelled: int) -> None:
        if are_amounts(self._labels, labelled):
            raise InputError(
                f"The {labelled:,} labels are {len(self._labels):,} different numbers, so they "
                "look like amounts and not like classes. Give --task regression."
            )

    def prepare(self, train: Codes, outputs: list[str] | None) -> None:
        labels, spec = self._labels, self._spec
        self.outputs = outputs or _classes(labels, train)
        self._places: Codes = KnownNames(self.outputs).places(labels).astype(np.int32)
        unseen = self._places < 0
        self._places[unseen] = len(self.outputs) + np.arange(unseen.sum())
        self._unseen = labels.filter(from_numpy(unseen))
        self.metric = "roc_auc" if len(self.outputs) == 2 else "accuracy"
        self._weights = None
        if spec.class_weights == "balanced" and outputs is None:
            self._weights = len(train) / (len(self.outputs) * np.bincount(self.targets(train)))

    def targets(self, labels: Codes) -> Codes:
        return self._places[labels]

    def example_weights(self, targets: Codes) -> NDArray[np.float32]:
        return super().example_weights(targets) if self._weights is None else self._weigh(targets)

    def learnable(self, targets: Codes) -> NDArray[np.bool_]:
        return targets < len(self.outputs)

    def losses(self, logits: Logits, targets: Codes) -> NDArray[np.float32]:
        shifted = np.array(logits.T, order="C")
        shifted -= shifted.max(0)
        chosen = shifted[targets, np.arange(len(targets))]
        np.exp(np.maximum(shifted, LEAST_LOGIT, out=shifted), out=shifted)
        losses: NDArray[np.float32] = np.log(shifted.sum(0)) - chosen
        return losses if self._weights is None else losses * self._weigh(targets)

    def tensor_losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        losses = -logits.log_softmax(1).gather(1, targets.long()[:, None])[:, 0]
        if self._weights is None:
            return losses
        return losses * logits.new_tensor(self._weights)[targets.long()]

    def derivatives(self, logits: Logits, targets: Codes) -> Derivatives:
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

    def first_bias(self, targets: Codes) -> NDArray[np.float64]:
        logs = np.log(np.bincount(targets) * (1.0 if self._weights is None else self._weights))
        return np.asarray(logs - logs.mean())

    def example_metrics(self, logits: Logits, targets: Codes) -> Metrics:
        """With two classes, also what ranks the examples, and the class of each."""
        most = np.ones(len(targets)) if self._weights is None else self._weights[targets]
        columns = [most * (logits.argmax(1) == targets), most]
        if len(self.outputs) == 2:
            columns += [logits[:, 1] - logits[:, 0], targets]
        return np.stack(columns, 1)

    def score(self, example_metrics: Metrics) -> float:
        if len(self.outputs) == 2 and np.ptp(example_metrics[:, 3]):
            return metrics.ranking(example_metrics[:, 3] == 1, example_metrics[:, 2])["roc_auc"]
        return super().score(example_metrics)

    def evidence(self, logits: Logits, targets: Codes, threshold: float | None) -> Evidence:
        found = {"targets": targets, "predicted": logits.argmax(1).astype(np.int32)}
        return found | ({"margin": logits[:, 1] - logits[:, 0]} if len(self.outputs) == 2 else {})

    def metrics(self, evidence: Evidence) -> dict[str, Any]:
        targets, predicted = evidence["targets"], evidence["predicted"]
        size, right = len(self.outputs) + len(self._unseen), targets == predicted
        hits, true, claimed = (
            np.bincount(codes, minlength=size) for codes in (targets[right], targets, predicted)
        )
        count = len(self.outputs)
        found: dict[str, Any] = {
            "accuracy": float(right.mean()),
            "macro_f1": metrics.macro_f1(hits, true, claimed),
        }
        intervals = {"accuracy": metrics.share_interval(int(right.sum()), len(right))}
        positive = targets == 1
        if count == 2 and 0 < positive.sum() < len(positive):
            found |= metrics.ranking(positive, evidence["margin"])
            found["positive_class"] = self.outputs[1]
            intervals["roc_auc"] = metrics.auc_interval(found["roc_auc"], positive)
        found["intervals"] = intervals
        found["per_class"] = metrics.per_class(self.outputs, hits, true, claimed)
        shown = np.flatnonzero((np.arange(size) < count) | (true > 0))
        if len(shown) <= MOST_CONFUSED:
            cells = np.searchsorted(shown, targets) * len(shown) + predicted
            counts = np.bincount(cells, minlength=len(shown) ** 2).reshape(len(shown), -1)
            names = self.outputs + self._unseen.take(from_numpy(shown[count:] - count)).to_pylist()
            found["confusion_matrix"] = {"labels": names, "counts": counts.tolist()}
        return {"score": found.get(self.metric, found["accuracy"])} | found

    def _weigh(self, targets: Codes) -> NDArray[np.float32]:
        return np.asarray(self._weights, np.float32)[targets]


def _classes(labels: pa.Array, train: Codes) -> list[str]:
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
