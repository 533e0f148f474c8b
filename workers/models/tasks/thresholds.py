"""Where to cut a ranking, as `--threshold` asks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hopline._arrays import Float32s, Float64s, Int64s, Mask
from hopline.errors import InputError
from hopline.workers.models.ties import highest


@dataclass(frozen=True)
class Cuts:
    """Every place at which a threshold can part some examples, from the strictest down."""

    thresholds: Float32s
    """Each lies midway between two probabilities, so that rounding moves no example across."""
    flagged: Int64s
    hits: Int64s
    """The flagged examples that are positive."""

    @classmethod
    def of(cls, positive: Mask, probabilities: Float32s) -> Self:
        distinct, counts = np.unique(probabilities, return_counts=True)
        missed = np.sort(probabilities[positive]).searchsorted(distinct)
        below = np.append(np.float32(0), distinct[:-1])
        # The middle of two neighbouring float32 numbers may round down to the lower.
        middles = (below + distinct) / 2
        thresholds = np.where(middles > below, middles, distinct)
        return cls(thresholds[::-1], counts[::-1].cumsum(), positive.sum() - missed[::-1])

    @property
    def precision(self) -> Float64s:
        return self.hits / self.flagged

    @property
    def recall(self) -> Float64s:
        return np.asarray(self.hits / self.hits[-1])

    def best(self, rule: str) -> int:
        """The cut that meets f1, precision:P or recall:P best. Of near equals, the strictest."""
        goal, _, least = rule.partition(":")
        if goal == "f1":
            return highest(self.hits / (self.flagged + self.hits[-1]))
        precision = self.precision
        if goal == "recall":
            return highest(np.where(self.recall >= float(least), precision, -1))
        reached = precision >= min(float(least), precision.max())
        return highest(np.where(reached, self.recall, -1))


def choose_threshold(rule: float | str, positive: Mask, probabilities: Float32s) -> float:
    """`rule` is a value of --threshold, and the examples are those of the validation split."""
    if not isinstance(rule, str):
        return rule
    if not positive.any():
        raise InputError(
            f"--threshold {rule} is chosen on the validation split, which has no positive "
            "example. Put some there, or give the threshold as a probability."
        )
    cuts = Cuts.of(positive, probabilities)
    best, (goal, _, least) = cuts.best(rule), rule.partition(":")
    if goal == "precision" and cuts.precision[best] < float(least):
        raise InputError(
            f"No threshold reaches a precision of {least} on the validation split, where the best "
            f"is {cuts.precision[best]:.3f}. Lower --threshold, or try --model auto."
        )
    return float(cuts.thresholds[best])
