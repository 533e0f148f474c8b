"""A number or a vector for each node: by default, half the squared error."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hopline._arrays import AnyArray, Float32s, Float64s, Floats, Int32s, Mask
from hopline.errors import InputError
from hopline.specs.model import Loss
from hopline.storage.arrays.csr import Csr
from hopline.storage.manifests import ModelManifest
from hopline.workers.models.evaluation import metrics
from hopline.workers.models.predictions.decoders import RegressionDecoder
from hopline.workers.models.tasks.base import (
    Baseline,
    Calibration,
    Derivatives,
    Evidence,
    Task,
    check_count,
)
from hopline.workers.models.tasks.likeness import NumberLikeness
from hopline.workers.tables.bad_values import BadValueError

if TYPE_CHECKING:
    from torch import Tensor

TWEEDIE_POWER = 1.5
"""The variance grows as this power of the mean. It is midway from Poisson to gamma."""
_LONG_TAIL, _OUTLIERS = 2.0, 10.0
"""The skewness from which amounts suit tweedie, and the kurtosis from which any suit absolute."""
_LEAST_AMOUNT = 0.01
"""As a share of the mean. The deviance takes a lesser prediction as this, to stay finite."""


class Regression(Task):
    """Models learn the labels less their mean and over their spread, which calibration undoes."""

    options = frozenset({"log_target", "loss"})
    metric = "r2"
    numeric = True
    decoder = RegressionDecoder
    likeness = NumberLikeness

    @staticmethod
    def baseline(manifest: ModelManifest) -> Baseline:
        return Baseline("r2", "always the mean", 0.0)

    def stated(self) -> Mask:
        try:
            self._values = self._labels.numbers.copy()
        except BadValueError as error:
            raise InputError(f"For regression, the label {error.reason}") from None
        missing = np.isnan(self._values[:, 0])
        self._values[missing] = 0
        if self._spec.log_target:
            if (least := self._values.min(initial=0)) < 0:
                raise InputError(f"The label {least:g} is negative. Leave --log-target out.")
            np.log1p(self._values, out=self._values)
        return np.asarray(~missing)

    def prepare(self, train: Int32s, outputs: list[str] | None) -> None:
        width = self._values.shape[1]
        check_count(width, "numbers in a label")
        if outputs and len(outputs) != width and self._values.any():
            raise InputError(
                f"The labels have {width} numbers, and the model gives {len(outputs)}. Correct "
                "them, or leave them out with --ignore-column."
            )
        names = ["value"] if width == 1 else [f"value_{place}" for place in range(width)]
        self.outputs = outputs or names
        shares = np.bincount(train, minlength=len(self._values)) / max(len(train), 1)
        self._mean = shares @ self._values
        self._spread = float(np.sqrt(shares @ np.square(self._values - self._mean).mean(1))) or 1.0
        self._unit = np.where(self._mean > 0, self._mean, 1)
        self._has_negative = bool(shares @ (self._values < 0).any(1))
        amounts = not self._has_negative and bool((self._mean > 0).all())
        if self._spec.loss == "tweedie" and outputs is None and not amounts:
            raise InputError(
                "--loss tweedie is for labels that are never negative, and not all 0. Leave it out."
            )
        scaled = (self._values[shares > 0] - self._mean) / self._spread
        skewness, kurtosis = (shares[shares > 0] @ (scaled**power).mean(1) for power in (3, 4))
        self._suited: Loss | None = "absolute" if kurtosis > _OUTLIERS else None
        if amounts and skewness > _LONG_TAIL and not self._spec.log_target:
            self._suited = "tweedie"

    def suited_loss(self) -> Loss | None:
        return self._suited

    def tree_objective(self) -> dict[str, Any]:
        if self._spec.loss == "tweedie":
            return {"objective": "tweedie", "tweedie_variance_power": TWEEDIE_POWER}
        return {"objective": "l1" if self._spec.loss == "absolute" else "regression"}

    def exponential_link(self) -> Float64s | None:
        tweedie = self._spec.loss == "tweedie"
        return np.stack([self._unit, -self._mean]) / self._spread if tweedie else None

    def plain_labels(self, targets: Int32s, output: int) -> AnyArray:
        if self._spec.loss == "tweedie":
            return np.asarray(self._values[targets, output].clip(min=0) / self._unit[output])
        return np.asarray((self._values[targets, output] - self._mean[output]) / self._spread)

    def label_table(self, targets: Int32s) -> tuple[list[str], Csr]:
        values, width = self._values[targets].astype(np.float32), self._values.shape[1]
        indices = np.tile(np.arange(width, dtype=np.int32), len(targets))
        name = "log label" if self._spec.log_target else "label"
        names = [name] if width == 1 else [f"{name}[{place}]" for place in range(width)]
        return names, Csr(np.arange(len(targets) + 1) * width, indices, values.ravel())

    def losses(self, logits: Float32s, targets: Int32s) -> Float32s:
        if self._spec.loss == "tweedie":
            guesses = ((logits * self._spread + self._mean) / self._unit).clip(min=_LEAST_AMOUNT)
            amounts = self._values[targets].clip(min=0) / self._unit
            return np.asarray(_deviance(amounts, guesses).sum(1), np.float32)
        errors = np.abs(logits - self._scaled(targets))
        return np.asarray((errors if self._spec.loss == "absolute" else errors**2 / 2).sum(1))

    def tensor_losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits - logits.new_tensor(self._scaled(targets.cpu().numpy()))).square().sum(1) / 2

    def derivatives(self, logits: Float32s, targets: Int32s) -> Derivatives:
        logits -= self._scaled(targets).T
        loss = np.square(logits).sum(0).sum(dtype=np.float64) / 2
        return Derivatives(float(loss), logits, np.full(len(logits), len(targets), np.float32))

    def first_bias(self, targets: Int32s) -> Float64s:
        return np.zeros(len(self.outputs))

    def constant_logits(self, train: Int32s) -> Float64s:
        return np.asarray(
            np.bincount(train, minlength=len(self._values)) @ self._values / len(train)
        )

    def example_metrics(self, logits: Float32s, targets: Int32s) -> Float64s:
        """The squared error that is saved over predicting the training mean."""
        most = np.square(scaled := self._scaled(targets)).sum(1)
        columns = (most - np.square(logits - scaled).sum(1), most)
        return np.stack(columns, 1, dtype=np.float64)

    def temperature(self, logits: Float32s, targets: Int32s) -> float:
        return 1.0

    def calibrate(self, logits: Float32s, targets: Int32s, scale: bool) -> Calibration:
        signed = self._has_negative or (self._values[targets] < 0).any()
        return Calibration(1 / self._spread, self._mean.tolist(), floor=None if signed else 0)

    def evidence(self, logits: Float32s, targets: Int32s, threshold: float | None) -> Evidence:
        errors = logits - self._values[targets]
        squared, absolute = np.square(errors).sum(1), np.abs(errors).sum(1)
        total = np.array([self._total(logits)])
        return {"targets": targets, "squared": squared, "absolute": absolute, "total": total}

    def metrics(self, evidence: Evidence) -> dict[str, Any]:
        """A vector's R² weighs each of its parts by its variance."""
        targets, squared = evidence["targets"], evidence["squared"]
        mean = np.bincount(targets, minlength=len(self._values)) @ self._values / len(targets)
        spread = np.square(self._values - mean).sum(1)[targets]
        r2, interval = metrics.ratio(spread - squared, spread)
        return {
            "score": r2,
            "r2": r2,
            "rmse": float(np.sqrt(squared.mean() / len(mean))),
            "mae": float(evidence["absolute"].mean() / len(mean)),
            "predicted_total": float(evidence["total"].sum()),
            "true_total": self._total(self._values[targets]),
            "intervals": {"r2": [interval[0], min(interval[1], 1.0)]},
        }

    def _total(self, values: Floats) -> float:
        """In the label's own unit."""
        values = values.astype(np.float64)
        return float((np.expm1(values) if self._spec.log_target else values).sum())

    def _scaled(self, targets: Int32s) -> Float32s:
        return np.asarray((self._values[targets] - self._mean) / self._spread, np.float32)


def _deviance(amounts: Floats, guesses: Floats) -> Floats:
    """Half of Tweedie's, which is 0 for a right guess."""
    one, two = 1 - TWEEDIE_POWER, 2 - TWEEDIE_POWER
    return np.asarray(
        amounts**two / (one * two) - amounts * guesses**one / one + guesses**two / two
    )
